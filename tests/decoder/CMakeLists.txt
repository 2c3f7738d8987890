# Eigen must have the same flags in all of these, since they pass its matrices to each other.
add_library(ropekit_decoder STATIC block.cpp checkpoint.cpp decoder.cpp matrix.cpp
                                   self_attention.cpp step.cpp)
target_link_libraries(ropekit_decoder PUBLIC ropekit::config ropekit::readers ropekit::dispatch
                                             ropekit::eigen ropekit_formats)
ropekit_light_target(ropekit_decoder)
set_target_properties(ropekit_decoder PROPERTIES UNITY_BUILD ON)
set_source_files_properties(matrix.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
target_compile_options(ropekit_decoder PUBLIC ${ropekit_eigen_warnings})

ropekit_add_test(decoder_test SOURCES decoder_test.cpp LIBRARIES ropekit_decoder LABELS decoder)

set(checkpoints "${CMAKE_CURRENT_SOURCE_DIR}/checkpoints")
add_executable(decode decode.cpp)
target_link_libraries(decode PRIVATE ropekit_decoder)
ropekit_light_target(decode)

if(NOT ROPEKIT_EXTENDED_TESTS)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "MPI not found: the decoder's two-process tests are left out")
  return()
endif()
add_executable(sharded sharded.cpp)
target_link_libraries(sharded PRIVATE ropekit_decoder MPI::MPI_CXX)
ropekit_light_target(sharded)
if(NOT ROPEKIT_EXHAUSTIVE_TESTS)
  return()  # decoder_test runs the same stages and ranks in one process
endif()

# Open MPI's settings: run in a container, on few cores, over shared memory alone.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_btl=^tcp,openib OMPI_MCA_mpi_yield_when_idle=1
    ASAN_OPTIONS=detect_leaks=0)
function(ropekit_add_mpi_test name mode first second)
  set(rank ${MPIEXEC_NUMPROC_FLAG} 1 $<TARGET_FILE:sharded> ${mode})
  add_test(NAME mpi_${name} COMMAND ${MPIEXEC_EXECUTABLE} ${rank} "${checkpoints}/${first}"
                                    : ${rank} "${checkpoints}/${second}")
  set_tests_properties(mpi_${name} PROPERTIES LABELS "decoder;mpi" TIMEOUT 120
                       ENVIRONMENT "${environment}" RESOURCE_LOCK mpi ${ARGN})
endfunction()

foreach(mode pipeline tensor)
  foreach(name llama-llama3 qwen3-linear qwen3_moe-llama3 qwen3_vl llama4_text)
    ropekit_add_mpi_test(${mode}_${name} ${mode} ${name} ${name})
  endforeach()
  ropekit_add_mpi_test(${mode}_mismatch ${mode} qwen3 qwen3-linear
                       PASS_REGULAR_EXPRESSION "error: the ranks have different RoPE plans"
                       FAIL_REGULAR_EXPRESSION "logits within")
endforeach()
