# One suite, built for the emulator everywhere and for a GPU where nvcc is installed.
set(suite "${CMAKE_CURRENT_SOURCE_DIR}")

# `backend` is a function(target) that makes the suite's sources compile. `with_cpu_suite` adds the
# CPU's own tests and random calls, which take long to emulate, and longer for nvcc to compile.
function(ropekit_add_cuda_suite name backend with_cpu_suite)
  add_executable(${name}_test "${suite}/cuda_test.cu")
  target_link_libraries(${name}_test PRIVATE ropekit_catch ropekit_reference ropekit::dispatch
                                             ropekit::cuda)
  cmake_language(CALL ${backend} ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
  if(NOT with_cpu_suite)
    return()
  endif()
  target_sources(${name}_test PRIVATE "${suite}/mixed_test.cu")

  add_library(${name}_as_dispatch OBJECT "${suite}/as_dispatch.cu")
  target_include_directories(${name}_as_dispatch PRIVATE "${suite}/.." "${ropekit_dispatch_dir}")
  target_link_libraries(${name}_as_dispatch PRIVATE ropekit::cuda)
  cmake_language(CALL ${backend} ${name}_as_dispatch)
  foreach(cases kernel_test_cases exact_bits_cases)
    add_executable(${name}_${cases} $<TARGET_OBJECTS:${name}_as_dispatch>)
    target_link_libraries(${name}_${cases} PRIVATE ${cases} ropekit_kernels_baseline ${ARGN})
  endforeach()
  add_test(NAME ${name}_kernels COMMAND ${name}_kernel_test_cases "[cuda]")
  add_test(NAME ${name}_exact_bits COMMAND ${name}_exact_bits_cases verify
                                           "${PROJECT_SOURCE_DIR}/tests/golden/exact_bits.txt")
  set_tests_properties(${name}_kernels ${name}_exact_bits PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
endfunction()

add_subdirectory(emulator)
if(ROPEKIT_BUILD_CUDA)
  add_subdirectory(gpu)
endif()
