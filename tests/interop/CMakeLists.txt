ropekit_add_test(interop_test SOURCES eigen_test.cpp table_test.cpp
                 LIBRARIES ropekit::eigen ropekit::dispatch ropekit_reference)
target_compile_options(interop_test PRIVATE ${ropekit_eigen_warnings})

add_executable(c_test c_test.c)
target_link_libraries(c_test PRIVATE ropekit::c m)
set_target_properties(c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_test PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Werror)
add_test(NAME c_test COMMAND c_test "${PROJECT_SOURCE_DIR}/tools/demo/config.json")
