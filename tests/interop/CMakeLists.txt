ropekit_add_test(interop_test SOURCES eigen_test.cpp mlx_test.cpp table_test.cpp
                 LIBRARIES ropekit::eigen ropekit::dispatch ropekit_reference)
set_target_properties(interop_test PROPERTIES UNITY_BUILD ON)
target_compile_options(interop_test PRIVATE ${ropekit_eigen_warnings})

add_executable(c_test c_test.c)
target_link_libraries(c_test PRIVATE ropekit::c m)
set_target_properties(c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_test PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Werror)
add_test(NAME c_test COMMAND c_test "${PROJECT_SOURCE_DIR}")

# The examples in other languages load the shared library, whatever ropekit::c is.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND ROPEKIT_EXTENDED_TESTS)
  ropekit_add_c_library(ropekit_c_shared SHARED)
  set_target_properties(ropekit_c_shared PROPERTIES OUTPUT_NAME ropekit_c)
  foreach(check exports python rust)
    add_test(NAME shared_${check} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/shared_library.sh" ${check}
                                          $<TARGET_FILE:ropekit_c_shared>)
    set_tests_properties(shared_${check} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()

# ggml_ROOT in the environment adds a place to look, and nothing else is taken from there.
find_path(ROPEKIT_GGML_INCLUDE_DIR ggml-cpu.h HINTS "$ENV{ggml_ROOT}/include")
find_library(ROPEKIT_ggml-cpu_LIBRARY ggml-cpu HINTS "$ENV{ggml_ROOT}/lib")
find_library(ROPEKIT_ggml-base_LIBRARY ggml-base HINTS "$ENV{ggml_ROOT}/lib")
if(NOT ROPEKIT_GGML_INCLUDE_DIR OR NOT ROPEKIT_ggml-cpu_LIBRARY OR NOT ROPEKIT_ggml-base_LIBRARY)
  message(STATUS "ggml not found: the comparison with its op is left out")
  return()
endif()
add_library(ggml_cxx17 OBJECT ggml_cxx17.cpp)
set_target_properties(ggml_cxx17 PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_options(ggml_cxx17 PRIVATE -O0 -fno-exceptions -fno-rtti -Wall -Wextra -Wpedantic -Wconversion
                                          -Wshadow -Werror)
target_include_directories(ggml_cxx17 SYSTEM PUBLIC "${ROPEKIT_GGML_INCLUDE_DIR}")
target_link_libraries(ggml_cxx17 PUBLIC ropekit::c ${ROPEKIT_ggml-cpu_LIBRARY} ${ROPEKIT_ggml-base_LIBRARY})
ropekit_add_test(ggml_test SOURCES ggml_test.cpp LIBRARIES ggml_cxx17)
# CI's ggml has no offset, no switch for truncation and no bfloat16 in its rope op.
file(STRINGS "${ROPEKIT_GGML_INCLUDE_DIR}/ggml.h" is_new REGEX ggml_rope_set_truncate)
if(is_new)
  target_compile_definitions(ggml_test PRIVATE ROPEKIT_NEW_GGML)
endif()
