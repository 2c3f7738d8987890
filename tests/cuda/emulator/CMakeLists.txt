add_library(cuda_emulator STATIC fibers.cpp runtime.cpp)
target_include_directories(cuda_emulator PUBLIC . ../..)
ropekit_light_target(cuda_emulator CPU_FLAGS)

set_source_files_properties("${suite}/cuda_test.cu" "${suite}/mixed_test.cu" "${suite}/as_dispatch.cu"
                            PROPERTIES LANGUAGE CXX)
function(ropekit_emulate target)
  target_link_libraries(${target} PRIVATE cuda_emulator)
  # GPU code reads memory as words of any type.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing)
  ropekit_light_target(${target} CPU_FLAGS)
endfunction()

ropekit_add_cuda_suite(cuda_emulated ropekit_emulate "${ROPEKIT_EXTENDED_TESTS}" cuda_emulator)
target_sources(cuda_emulated_test PRIVATE launch_test.cpp)

# Builds the suite with one line of a header changed, and expects it to fail with these words.
function(ropekit_plant_fault name header right wrong words)
  set(source "${PROJECT_SOURCE_DIR}/include/ropekit/cuda/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  file(READ "${source}" text)
  string(REPLACE "${right}" "${wrong}" spoilt "${text}")
  if(spoilt STREQUAL text)
    message(FATAL_ERROR "${header} no longer has `${right}`")
  endif()
  file(GENERATE OUTPUT "${name}/ropekit/cuda/${header}" CONTENT "${spoilt}")
  add_executable(cuda_with_${name} "${suite}/cuda_test.cu")
  target_include_directories(cuda_with_${name} BEFORE PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  target_link_libraries(cuda_with_${name} PRIVATE ropekit_catch ropekit_reference ropekit::dispatch)
  ropekit_emulate(cuda_with_${name})
  target_compile_options(cuda_with_${name} PRIVATE -O0)
  set_target_properties(cuda_with_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME cuda_catches_${name} COMMAND cuda_with_${name} "[quick]" --abort)
  set_tests_properties(cuda_catches_${name} PROPERTIES LABELS cuda PASS_REGULAR_EXPRESSION "${words}")
endfunction()

if(ROPEKIT_EXHAUSTIVE_TESTS)
  ropekit_plant_fault(missing_barrier token.cuh "__syncwarp();  // The angles" "// The angles"
                      "FAILED:.*x.bytes == cpu.bytes")
  ropekit_plant_fault(wrong_lane head.cuh "(whole_warp, sum, distance)" "(whole_warp, sum, 32 * distance)"
                      "a shuffle takes a lane outside its mask")
  ropekit_plant_fault(overrun head.cuh "return head_ <" "return head_ <=" "FAILED:.*matches_cpu")
  ropekit_plant_fault(short_of_memory grid.cuh "warp_floats += staged" "warp_floats += staged - 4"
                      "a block writes past its shared memory")
  ropekit_plant_fault(misalignment storage.cuh "const uint4*>(source)" "const uint4*>(source + 4)"
                      "a wide access is not aligned")
endif()
