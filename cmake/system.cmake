# What differs between Linux, macOS and Windows. quern_console is what only the program needs, and not the library.
add_library(quern_console INTERFACE)
set(own_folder $ORIGIN)
set(module_kind MODULE)
set(module_destination lib/quern)

if(WIN32)
  add_compile_definitions(_POSIX_THREAD_SAFE_FUNCTIONS WIN32_LEAN_AND_MEAN NOMINMAX PCRE2_STATIC UTF8PROC_STATIC)
  link_libraries(advapi32 crypt32 mswsock ws2_32)
  add_compile_definitions(__char_to_wide=quern_widen_path __wide_to_char=quern_narrow_path)
  enable_language(RC)
  target_sources(quern_console INTERFACE ${PROJECT_SOURCE_DIR}/src/cli/windows/quern.rc)
  set(module_destination bin)
  find_file(CURL_DLL libcurl.dll PATH_SUFFIXES bin REQUIRED)
  file(COPY ${CURL_DLL} DESTINATION ${PROJECT_BINARY_DIR})
  install(FILES ${CURL_DLL} DESTINATION bin)
else()
  pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(quern_console INTERFACE PkgConfig::EDIT)
endif()

if(APPLE)
  set(own_folder @loader_path)
  set(module_kind SHARED)
  # CMake asks the building machine whether macOS has run paths, so a cross build would get none.
  foreach(kind SHARED_LIBRARY_RUNTIME_C SHARED_LIBRARY_RUNTIME_CXX EXECUTABLE_RUNTIME_CXX)
    set(CMAKE_${kind}_FLAG -Wl,-rpath,)
  endforeach()
endif()

if(QUERN_CROSS_ROOT)
  install(DIRECTORY ${QUERN_CROSS_ROOT}/usr/share/licenses DESTINATION share/doc/quern)
endif()

if(WIN32 OR APPLE)
  # Boost 1.74 does not know that libc++ has dropped std::result_of.
  add_compile_definitions(BOOST_ASIO_HAS_STD_INVOKE_RESULT)
endif()
