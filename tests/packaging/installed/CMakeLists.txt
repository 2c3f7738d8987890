cmake_minimum_required(VERSION 3.21)
project(engine CXX)

add_executable(engine quickstart.cpp)

find_package(ropekit 0.1 REQUIRED)
target_link_libraries(engine PRIVATE ropekit::ropekit)
