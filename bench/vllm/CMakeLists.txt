# vLLM's CPU kernels, compiled where they lie. Of PyTorch and SLEEF they need only the headers.
set(ROPEKIT_VLLM_DIR "" CACHE PATH "An unpacked sdist of vLLM, to benchmark against on x86-64")
find_path(ROPEKIT_TORCH_INCLUDE_DIR torch/csrc/api/include/torch/all.h)
find_path(ROPEKIT_SLEEF_INCLUDE_DIR sleef.h HINTS "${ROPEKIT_TORCH_INCLUDE_DIR}")
if(NOT ROPEKIT_VLLM_DIR)
  message(STATUS "Benchmark peer VLLM: skipped, ROPEKIT_VLLM_DIR is not set")
  return()
endif()
if(NOT EXISTS "${ROPEKIT_VLLM_DIR}/PKG-INFO" OR NOT EXISTS "${ROPEKIT_VLLM_DIR}/csrc/cpu")
  message(FATAL_ERROR "ROPEKIT_VLLM_DIR is not an unpacked sdist of vLLM: ${ROPEKIT_VLLM_DIR}")
endif()
if(NOT ropekit_x86 OR NOT ROPEKIT_TORCH_INCLUDE_DIR OR NOT ROPEKIT_SLEEF_INCLUDE_DIR)
  message(STATUS "Benchmark peer VLLM: skipped, it needs x86-64 and PyTorch's and SLEEF's headers")
  return()
endif()
file(STRINGS "${ROPEKIT_VLLM_DIR}/PKG-INFO" version REGEX "^Version: " LIMIT_COUNT 1)
string(REPLACE "Version: " "" version "${version}")

add_library(ropekit_vllm OBJECT kernels.cpp)
target_link_libraries(ropekit_vllm PRIVATE ropekit::ropekit)
target_include_directories(ropekit_vllm SYSTEM PRIVATE "${ROPEKIT_VLLM_DIR}/csrc"
  "${ROPEKIT_TORCH_INCLUDE_DIR}" "${ROPEKIT_TORCH_INCLUDE_DIR}/torch/csrc/api/include"
  "${ROPEKIT_SLEEF_INCLUDE_DIR}")
# Without OpenMP its loops are serial, and pay nothing for threads.
ropekit_developer_target(ropekit_vllm CPU_FLAGS -O3 -march=native -ffunction-sections)
# These follow vLLM's own build.
set_target_properties(ropekit_vllm PROPERTIES CXX_EXTENSIONS ON)
target_compile_definitions(ropekit_vllm PRIVATE VLLM_CPU_EXTENSION)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 15)
  target_compile_options(ropekit_vllm PRIVATE -fno-tree-pre)
endif()
# Failed checks then throw a standard exception, and the linker drops the operators that take
# tensors. So no library of PyTorch's is linked.
target_compile_definitions(ropekit_vllm PRIVATE STANDALONE_TORCH_HEADER)
target_link_options(ropekit_vllm INTERFACE LINKER:--gc-sections)

target_compile_definitions(ropekit_vllm PUBLIC ROPEKIT_WITH_VLLM
                           INTERFACE "ROPEKIT_VLLM_VERSION=\"${version}\"")
target_link_libraries(ropekit_bench PRIVATE ropekit_vllm)
