cmake_minimum_required(VERSION 3.21)
project(engine CXX)

add_executable(engine quickstart.cpp)

include(FetchContent)
FetchContent_Declare(ropekit GIT_REPOSITORY ${ROPEKIT_URL} GIT_TAG main)
FetchContent_MakeAvailable(ropekit)
target_link_libraries(engine PRIVATE ropekit::ropekit)
