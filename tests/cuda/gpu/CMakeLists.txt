ropekit_add_cuda_suite(cuda_gpu ropekit_cuda_program CUDA::cudart_static)

add_executable(example_cuda "${PROJECT_SOURCE_DIR}/docs/examples/cuda.cu")
target_link_libraries(example_cuda PRIVATE ropekit::cuda)
ropekit_cuda_program(example_cuda)
add_test(NAME example_cuda COMMAND example_cuda)

add_custom_target(ropekit_gpu_tests)
add_dependencies(ropekit_gpu_tests cuda_gpu_test cuda_gpu_kernel_test_cases cuda_gpu_exact_bits_cases
                 example_cuda)

add_test(NAME cuda_machine_code
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/machine_code.sh" "${CMAKE_CUDA_COMPILER}"
                 "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}/main_kernels.cu")
set_tests_properties(example_cuda cuda_machine_code PROPERTIES SKIP_RETURN_CODE 77)
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS "cuda;gpu")
