add_library(kernel_test_cases OBJECT accuracy_test.cpp batch_test.cpp memory_test.cpp
                                     properties_test.cpp refusals_test.cpp sweep_test.cpp)
target_link_libraries(kernel_test_cases PUBLIC ropekit_catch ropekit_reference)
ropekit_test_code(kernel_test_cases CPU_FLAGS)

function(ropekit_add_kernel_test name program)
  add_test(NAME kernels_${name} COMMAND ${program})
  set_tests_properties(kernels_${name} PROPERTIES LABELS kernels SKIP_RETURN_CODE 77
                                                  ENVIRONMENT "${ARGN}")
endfunction()

add_executable(kernel_tests select_isa.cpp)
target_link_libraries(kernel_tests PRIVATE kernel_test_cases ropekit::dispatch)
ropekit_test_code(kernel_tests CPU_FLAGS)
if(ropekit_x86)
  foreach(isa sse2 avx2 avx512)
    ropekit_add_kernel_test(${isa} kernel_tests ROPEKIT_TEST_ISA=${isa})
  endforeach()
else()
  ropekit_add_kernel_test(${CMAKE_SYSTEM_PROCESSOR} kernel_tests)
endif()

# The same cases on builds of the kernels that ropekit::dispatch does not hold.
function(ropekit_add_special_kernels name)
  ropekit_add_kernel_object(kernels_${name}_object baseline ${ARGN})
  add_executable(kernel_tests_${name} only_kernels.cpp)
  target_include_directories(kernel_tests_${name} PRIVATE "${ropekit_dispatch_dir}")
  target_link_libraries(kernel_tests_${name} PRIVATE kernel_test_cases kernels_${name}_object)
  ropekit_test_code(kernel_tests_${name} CPU_FLAGS)
  ropekit_add_kernel_test(${name} kernel_tests_${name})
endfunction()

if(ropekit_x86 AND ROPEKIT_EXTENDED_TESTS)
  ropekit_add_special_kernels(portable -mavx)
  ropekit_add_special_kernels(fast_math_sse2 -ffast-math)
  ropekit_add_special_kernels(fast_math_avx2 -ffast-math ${ropekit_avx2_flags})
endif()

add_executable(exact_bits exact_bits.cpp)
target_link_libraries(exact_bits PRIVATE ropekit_reference ropekit::dispatch)
ropekit_test_code(exact_bits CPU_FLAGS)
add_test(NAME exact_bits
         COMMAND exact_bits verify "${PROJECT_SOURCE_DIR}/tests/golden/exact_bits.txt")
set_tests_properties(exact_bits PROPERTIES LABELS kernels SKIP_RETURN_CODE 77)

ropekit_add_test(ways_in_test SOURCES ways_in_test.cpp LIBRARIES ropekit_reference ropekit::dispatch
                 LABELS kernels)
