# Tests that run the compiler.
set(folders "$<TARGET_PROPERTY:ropekit_eigen,INTERFACE_INCLUDE_DIRECTORIES>"
            "$<TARGET_PROPERTY:ropekit_config,INTERFACE_INCLUDE_DIRECTORIES>")
set(dependency_folders "$<FILTER:${folders},EXCLUDE,^(/usr|${PROJECT_SOURCE_DIR})/include$>")
set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 "-I${PROJECT_SOURCE_DIR}/include"
            "$<$<BOOL:${dependency_folders}>:-isystem$<JOIN:${dependency_folders},$<SEMICOLON>-isystem>>")

function(ropekit_add_misuse name message)
  if(NOT ROPEKIT_EXTENDED_TESTS)
    return()
  endif()
  string(TOUPPER ${name} macro)
  add_test(NAME misuse_${name} COMMAND_EXPAND_LISTS
           COMMAND "${compile}" -fsyntax-only -DMISUSE_${macro} "${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp")
  set_tests_properties(misuse_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}" LABELS compile)
endfunction()

add_library(misuse_free OBJECT misuse.cpp lifetimes.cpp)
target_link_libraries(misuse_free PRIVATE ropekit::ropekit)
ropekit_light_target(misuse_free)
ropekit_add_misuse(invalid_spec "result_holds_an_error")
ropekit_add_misuse(element_type "elements must be float")
ropekit_add_misuse(no_scale "an fp8 output needs scaled")
ropekit_add_misuse(eight_bit_input "can only be written")
ropekit_add_misuse(two_outputs "already has an output")
ropekit_add_misuse(two_norms "already has a norm")
ropekit_add_misuse(tensor_after_part "then at most one Part")
ropekit_add_misuse(five_tensors "from 1 to 4 writable tensors")
ropekit_add_misuse(strided_ids "(convert|conversion).*Integers")
ropekit_add_misuse(column_major "a token must be contiguous")
ropekit_add_misuse(expression "has no memory")
ropekit_add_misuse(temporary "a temporary matrix")

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_test(NAME lifetimes COMMAND_EXPAND_LISTS COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/lifetimes.sh"
                                                       "${CMAKE_CURRENT_SOURCE_DIR}/lifetimes.cpp" "${compile}")
  set_tests_properties(lifetimes PROPERTIES LABELS compile)
endif()

if(ROPEKIT_EXTENDED_TESTS)
  add_test(NAME headers_alone COMMAND_EXPAND_LISTS
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/headers_alone.sh" "${PROJECT_SOURCE_DIR}/include" "${compile}")
  set_tests_properties(headers_alone PROPERTIES LABELS compile)
endif()

function(ropekit_add_cxx17_test name header)
  add_test(NAME ${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/one_error.sh" "needs C++20" ${ARGN}
           -std=c++17 "-I${PROJECT_SOURCE_DIR}/include" -c "${PROJECT_SOURCE_DIR}/include/ropekit/${header}")
  set_tests_properties(${name} PROPERTIES LABELS compile)
endfunction()
if(ROPEKIT_EXTENDED_TESTS)
  ropekit_add_cxx17_test(cxx17 ropekit.hpp "${CMAKE_CXX_COMPILER}" -x c++)
endif()

find_program(ROPEKIT_NVCC nvcc)
if(ROPEKIT_NVCC AND ROPEKIT_EXTENDED_TESTS)
  add_test(NAME nvcc COMMAND "${ROPEKIT_NVCC}" -std=c++20 -arch=sm_80 -Werror all-warnings
           "-I${PROJECT_SOURCE_DIR}/include" -c "${CMAKE_CURRENT_SOURCE_DIR}/device.cu" -o device.o)
  add_test(NAME nvcc_debug COMMAND "${ROPEKIT_NVCC}" -std=c++20 -arch=sm_80 -G -rdc=true
           "-I${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}/debug.cu" -o debug)
  set_tests_properties(nvcc nvcc_debug PROPERTIES LABELS compile)
  ropekit_add_cxx17_test(nvcc_cxx17 cuda.cuh "${ROPEKIT_NVCC}" -x cu)
  ropekit_add_cxx17_test(nvcc_cxx17_device_plan cuda/device_plan.hpp "${ROPEKIT_NVCC}" -x cu)
endif()
