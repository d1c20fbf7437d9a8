# libquern, and the files by which CMake and pkg-config find it. Those name no folder, so an installation can be moved.
file(GLOB library_sources CONFIGURE_DEPENDS src/capi/*.cpp)
add_library(libquern SHARED ${library_sources})
target_include_directories(libquern PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(libquern PRIVATE quern_server)
if(WIN32)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/quern.h)
  file(READ include/quern.h header)
  string(REGEX MATCHALL "quern_[a-z0-9_]+\\(" functions "${header}")
  list(REMOVE_DUPLICATES functions)
  string(REPLACE "(" "\n" functions ${functions})
  file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${functions}")
  target_sources(libquern PRIVATE ${PROJECT_BINARY_DIR}/exports.def)
elseif(NOT APPLE)
  set(exports ${PROJECT_SOURCE_DIR}/src/capi/exports.map)
  target_link_options(libquern PRIVATE LINKER:--version-script=${exports})
  set_target_properties(libquern PROPERTIES LINK_DEPENDS ${exports})
endif()
set_target_properties(
  libquern
  PROPERTIES OUTPUT_NAME quern EXPORT_NAME quern VERSION ${PROJECT_VERSION} SOVERSION 0
             BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${own_folder};${own_folder}/quern" INSTALL_NAME_DIR @rpath
             BUILD_WITH_INSTALL_NAME_DIR ON)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(quern-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/quern.pc.in quern.pc @ONLY)

install(TARGETS libquern EXPORT quern RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(FILES include/quern.h include/quern.hpp DESTINATION include)
install(EXPORT quern NAMESPACE quern:: DESTINATION lib/cmake/quern FILE quern-config.cmake)
install(FILES ${PROJECT_BINARY_DIR}/quern-config-version.cmake DESTINATION lib/cmake/quern)
install(FILES ${PROJECT_BINARY_DIR}/quern.pc DESTINATION lib/pkgconfig)

# What `make` builds and `make install` installs.
add_custom_target(product)
add_dependencies(product quern libquern)
