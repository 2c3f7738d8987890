cmake_minimum_required(VERSION 3.21)
project(engine C CXX)

find_package(ropekit REQUIRED COMPONENTS config eigen dispatch readers c)

add_executable(engine dispatch.cpp)
target_link_libraries(engine PRIVATE ropekit::dispatch)

add_executable(c_engine from_c.c)
target_link_libraries(c_engine PRIVATE ropekit::c)

add_executable(cpp17_engine cpp17.cpp)
set_target_properties(cpp17_engine PROPERTIES CXX_STANDARD 17)
target_link_libraries(cpp17_engine PRIVATE ropekit::c)

add_executable(extras extras.cpp)
target_link_libraries(extras PRIVATE ropekit::config ropekit::eigen ropekit::readers)
