find_package(benchmark REQUIRED)

add_executable(grammar_bench grammar_bench.cpp)
target_link_libraries(grammar_bench PRIVATE quern_text benchmark::benchmark)

add_executable(random_lfm2 random_lfm2.cpp)
target_link_libraries(random_lfm2 PRIVATE quern_gguf)
