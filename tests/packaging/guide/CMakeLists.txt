cmake_minimum_required(VERSION 3.21)
project(engine CXX)

find_package(ropekit 0.3 REQUIRED COMPONENTS readers)
add_executable(attention attention.cpp)
target_link_libraries(attention PRIVATE ropekit::ropekit ropekit::readers)
