find_package(benchmark REQUIRED)

add_executable(grammar_bench grammar_bench.cpp)
target_link_libraries(grammar_bench PRIVATE quern_text benchmark::benchmark)
