find_package(GTest REQUIRED)

# Every C++ test program, and nothing that only the end-to-end tests need.
add_custom_target(unit_tests)

# Makes the test program <name>_test from every source file under tests/<name>, linked to the remaining arguments.
function(quern_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest GTest::gtest_main)
  # Most tests take far longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE $<IF:$<IN_LIST:${name},kernels$<SEMICOLON>engine>,-O1,-O0>)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

quern_test(base quern_base)
quern_test(formats quern_formats)
quern_test(gguf quern_gguf)
quern_test(program quern_models tiny_models)
quern_test(tokenizer quern_text)
quern_test(chat quern_text)
quern_test(grammar quern_text)
quern_test(hub quern_hub)
quern_test(kernels quern_backends)
quern_test(engine quern_engine quern_models quern_backends tiny_models)
quern_test(server quern_server quern_models quern_backends tiny_models)
quern_test(library libquern quern_text tiny_models)

file(GLOB software_isas CONFIGURE_DEPENDS kernels/software/*.cpp)
set_source_files_properties(${software_isas} PROPERTIES COMPILE_DEFINITIONS QUERN_NO_UNROLL
  COMPILE_OPTIONS "-Wno-psabi;-Wno-unused-function;-fno-sanitize=all" HEADER_FILE_ONLY ${CMAKE_CROSSCOMPILING})

file(GLOB recipes CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} support/recipes/*.h)
list(TRANSFORM recipes REPLACE ".+" "#include \"\\0\"\n")
list(JOIN recipes "" recipes)
file(CONFIGURE OUTPUT generated/recipes.h CONTENT "${recipes}")
add_library(tiny_models STATIC support/tiny_models.cpp)
target_include_directories(tiny_models PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(tiny_models PUBLIC quern_gguf)
target_compile_options(tiny_models PRIVATE -O1)

add_subdirectory(fuzz)

# The end-to-end tests build the examples against an installed library. This is for the warnings and the linter.
add_library(examples OBJECT ../examples/many_questions.cpp)
target_link_libraries(examples PRIVATE libquern)

# GPU modules whose device is emulated, in a folder where a copy of the program finds them in place of the real ones.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(Boost REQUIRED CONFIG COMPONENTS context)
  set(emulated ${PROJECT_BINARY_DIR}/gpu-emulated)
  function(quern_emulator vendor warp_lanes)
    add_library(quern-${vendor} MODULE gpu_emulator/block.cpp gpu_emulator/graph.cpp gpu_emulator/module.cpp)
    set_target_properties(quern-${vendor} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulated} CXX_VISIBILITY_PRESET hidden)
    target_include_directories(quern-${vendor} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
    target_compile_definitions(quern-${vendor} PRIVATE QUERN_WARP_LANES=${warp_lanes})
    target_compile_options(quern-${vendor} PRIVATE -fno-strict-aliasing $<$<BOOL:${QUERN_SANITIZE}>:-O1>)
    target_link_libraries(quern-${vendor} PRIVATE Boost::context)
  endfunction()
  quern_emulator(cuda 32)
  quern_emulator(hip 64)
  add_subdirectory(gpu_emulator/metal)
  add_custom_target(gpu_emulated ALL COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:quern> ${emulated})
  add_dependencies(gpu_emulated quern quern-cuda quern-hip quern-metal)

  quern_test(gpu quern_engine quern_models quern_backends tiny_models)
  add_dependencies(gpu_test quern-cuda quern-hip)
endif()

# Programs that the end-to-end tests drive, one for each file in tools/.
function(quern_tool name)
  add_executable(${name} tools/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

quern_tool(encode_texts quern_text)
quern_tool(render_template quern_text)
quern_tool(walk_schema quern_text)
quern_tool(decode_tensors quern_gguf)
quern_tool(write_pixels quern_models)
quern_tool(library_chat libquern nlohmann_json::nlohmann_json)
quern_tool(library_pictures libquern)
quern_tool(write_tiny_models tiny_models)
quern_tool(dump_logits quern_engine quern_models quern_backends)
if(TARGET vulkan_headers)
  quern_tool(compile_shaders quern_shaders vulkan_headers)
endif()

# What is compared between architectures.
add_custom_target(portability_tests)
add_dependencies(portability_tests quern dump_logits kernels_test)

# What `make races` runs.
add_custom_target(threaded_tests)
add_dependencies(threaded_tests base_test engine_test server_test library_test)
if(QUERN_SANITIZE_THREADS)
  # ThreadSanitizer is too slow for all of the engine's tests. These cover each use of threads.
  set_tests_properties(engine PROPERTIES ENVIRONMENT "GTEST_FILTER=*OnAnyThreads*:EngineTest.*:*PipelineState*:CpuWork.*")
else()
  # The engine's tests take the longest by far, so they run as two halves side by side.
  add_test(NAME engine_second_half COMMAND engine_test WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(engine PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=0")
  set_tests_properties(engine_second_half PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1")
endif()
