add_executable(ropekit_cuda_bench main.cu ropekit.cu)
target_link_libraries(ropekit_cuda_bench PRIVATE ropekit::cuda)
ropekit_cuda_program(ropekit_cuda_bench)

# Each peer is an object of its own, with the flags of its own build. The rest are its folders.
function(ropekit_add_cuda_peer name)
  if(ARGN MATCHES NOTFOUND)
    message(STATUS "Benchmark peer ${name}: skipped, not installed")
    return()
  endif()
  add_library(peer_${name} OBJECT ${name}.cu)
  target_include_directories(peer_${name} PRIVATE ${ARGN})
  target_link_libraries(peer_${name} PRIVATE ropekit::cuda)  # for C++20
  target_compile_options(peer_${name} PRIVATE -O3 -use_fast_math --expt-relaxed-constexpr -w)
  set_target_properties(peer_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  string(TOUPPER ${name} macro)
  target_compile_definitions(ropekit_cuda_bench PRIVATE ROPEKIT_WITH_${macro})
  target_link_libraries(ropekit_cuda_bench PRIVATE peer_${name})
endfunction()

# They are looked for as their wheels unpack, under CMAKE_PREFIX_PATH.
find_path(ROPEKIT_FLASHINFER_DIR include/flashinfer/pos_enc.cuh PATH_SUFFIXES flashinfer/data)
set(data "${ROPEKIT_FLASHINFER_DIR}")
ropekit_add_cuda_peer(flashinfer "${data}/include" "${data}/cccl/libcudacxx/include"
                      "${data}/cccl/cub" "${data}/cccl/thrust")

find_path(ROPEKIT_SGLANG_DIR csrc/elementwise/rope.cuh PATH_SUFFIXES sglang/kernels/jit)
find_path(ROPEKIT_TVM_FFI_DIR tvm/ffi/c_api.h PATH_SUFFIXES tvm_ffi/include)
ropekit_add_cuda_peer(sglang "${ROPEKIT_SGLANG_DIR}/csrc" "${ROPEKIT_SGLANG_DIR}/include"
                      "${ROPEKIT_TVM_FFI_DIR}")
if(TARGET peer_sglang)
  target_sources(peer_sglang PRIVATE sglang_fp8_cache.cu)
  # Its dependent launch needs sm_90, and its headers one named architecture.
  set_target_properties(peer_sglang PROPERTIES CUDA_ARCHITECTURES 90)
  target_compile_definitions(peer_sglang PRIVATE SGL_CUDA_ARCH=900)
endif()
