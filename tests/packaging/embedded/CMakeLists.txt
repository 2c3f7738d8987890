cmake_minimum_required(VERSION 3.21)
project(engine CXX)

if(EXISTS "${PROJECT_SOURCE_DIR}/ropekit")
  add_subdirectory(ropekit)
else()
  find_package(ropekit REQUIRED COMPONENTS cli)
endif()
add_executable(engine engine.cpp)
target_link_libraries(engine PRIVATE ropekit::ropekit)

ropekit_embed_plan(engine CONFIG config.json HEADER llama_plans.hpp NAMESPACE llama)
ropekit_embed_plan(engine CONFIG odd.json HEADER odd_plans.hpp NAMESPACE odd
                   LIKE cohere IGNORE rope_mode rope_level)
