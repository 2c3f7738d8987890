add_subdirectory(../src/cli cli)
add_executable(ropekit::cli ALIAS ropekit_cli)

if(ropekit_IS_TOP_LEVEL)
  add_executable(ropekit_demo demo/demo.cpp)
  target_link_libraries(ropekit_demo PRIVATE ropekit::ropekit ropekit_readers_object)
  ropekit_developer_target(ropekit_demo)
  # One target, because make builds those that it is given one after the other.
  add_custom_target(ropekit_run)
  add_dependencies(ropekit_run ropekit_cli ropekit_demo)
endif()
