set(configs "${CMAKE_CURRENT_SOURCE_DIR}/configs")
ropekit_add_test(cli_test SOURCES cli_test.cpp porting_test.cpp engine_dumps_test.cpp emit_test.cpp
                                  layers_test.cpp
                 LIBRARIES ropekit::config ropekit::dispatch ropekit::readers ropekit_formats)
set_target_properties(cli_test PROPERTIES UNITY_BUILD ON)
target_compile_options(cli_test PRIVATE -O0)  # half the time to compile
add_dependencies(cli_test ropekit_cli)
string(JOIN " " emulator ${CMAKE_CROSSCOMPILING_EMULATOR})
target_compile_definitions(cli_test PRIVATE
  "ROPEKIT_COMMAND=\"${emulator} '$<TARGET_FILE:ropekit_cli>'\"" "ROPEKIT_CONFIGS=\"${configs}/\"")

foreach(name IN ITEMS nope longrope vision listed_axes layered indexed)
  add_custom_command(
    OUTPUT ${name}_plans.hpp
    COMMAND ropekit_cli emit "${configs}/${name}.json" --namespace emitted::${name} --lenient
            > ${name}_plans.hpp
    DEPENDS ropekit_cli "${configs}/${name}.json"
    VERBATIM)
  list(APPEND headers "${CMAKE_CURRENT_BINARY_DIR}/${name}_plans.hpp")
endforeach()
add_custom_target(ropekit_generated_headers DEPENDS ${headers})
add_dependencies(cli_test ropekit_generated_headers)
target_include_directories(cli_test SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME cli_needs_no_package COMMAND ldd $<TARGET_FILE:ropekit_cli>)
  set_tests_properties(cli_needs_no_package PROPERTIES
                       FAIL_REGULAR_EXPRESSION "lib(z|minizip|fmt|CLI11|ropekit[a-z_]*)\\.so")
endif()
