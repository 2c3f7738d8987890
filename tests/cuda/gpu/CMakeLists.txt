ropekit_add_cuda_suite(cuda_gpu ropekit_cuda_program "${ROPEKIT_EXHAUSTIVE_TESTS}" CUDA::cudart_static)

add_executable(example_cuda "${PROJECT_SOURCE_DIR}/docs/examples/cuda.cu")
target_link_libraries(example_cuda PRIVATE ropekit::cuda)
ropekit_cuda_program(example_cuda)
# Engines include libcu++, which has a namespace `cuda` too.
target_compile_options(example_cuda PRIVATE --pre-include=cuda/std/array)
add_test(NAME example_cuda COMMAND example_cuda)

get_property(programs DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(ropekit_gpu_tests)
add_dependencies(ropekit_gpu_tests ${programs})

find_program(ROPEKIT_PYTHON python3)
find_program(ROPEKIT_NVDISASM nvdisasm HINTS "${CUDAToolkit_BIN_DIR}")
if(ROPEKIT_PYTHON AND ROPEKIT_NVDISASM)
  foreach(arch sm_80 sm_90)
    add_test(NAME cuda_machine_code_${arch}
             COMMAND "${ROPEKIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/machine_code.py" ${arch}
                     "${CMAKE_CUDA_COMPILER}" "${ROPEKIT_NVDISASM}")
  endforeach()
else()
  message(STATUS "The test of the CUDA kernels' machine code needs python3 and nvdisasm: skipped")
endif()
set_tests_properties(example_cuda PROPERTIES SKIP_RETURN_CODE 77)
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS "cuda;gpu")
