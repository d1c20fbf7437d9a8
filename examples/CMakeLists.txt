# A project of its own, which finds an installed Quern.
cmake_minimum_required(VERSION 3.22)
project(quern_examples LANGUAGES C CXX)

find_package(quern 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(chat chat.c)
target_link_libraries(chat PRIVATE quern::quern)

add_executable(many_questions many_questions.cpp)
target_compile_features(many_questions PRIVATE cxx_std_17)
target_link_libraries(many_questions PRIVATE quern::quern Threads::Threads)
