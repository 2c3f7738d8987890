cmake_minimum_required(VERSION 3.21)
project(engine CXX)

find_package(xsimd REQUIRED)
set(CMAKE_DISABLE_FIND_PACKAGE_xsimd ON)  # so ropekit must reuse this project's target
set(flags_before "${CMAKE_CXX_FLAGS};${CMAKE_CXX_STANDARD};${CMAKE_BUILD_TYPE}")
add_executable(engine quickstart.cpp)

add_subdirectory(ropekit)
target_link_libraries(engine PRIVATE ropekit::ropekit)

get_property(targets DIRECTORY ropekit PROPERTY BUILDSYSTEM_TARGETS)
get_property(folders DIRECTORY ropekit PROPERTY SUBDIRECTORIES)
get_target_property(options ropekit::ropekit INTERFACE_COMPILE_OPTIONS)
if(NOT targets STREQUAL "ropekit;ropekit_cuda;ropekit_config;ropekit_eigen" OR folders OR options OR
   NOT flags_before STREQUAL "${CMAKE_CXX_FLAGS};${CMAKE_CXX_STANDARD};${CMAKE_BUILD_TYPE}")
  message(FATAL_ERROR "ropekit is not a quiet subproject: ${targets} ${folders} ${options}")
endif()
