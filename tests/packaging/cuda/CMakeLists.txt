cmake_minimum_required(VERSION 3.21)
project(engine LANGUAGES CXX CUDA)

find_package(ropekit 0.1 REQUIRED COMPONENTS cuda)
add_executable(engine cuda.cu)
target_link_libraries(engine PRIVATE ropekit::cuda)
