# For ropekit's own CUDA programs. ropekit::cuda itself needs none of this.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80)
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

function(ropekit_cuda_program target)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>
                         $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${ROPEKIT_WERROR}>>:-Werror=all-warnings>)
  # The linters read the emulated build of the same sources.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()
