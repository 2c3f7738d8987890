ropekit_find(benchmark REQUIRED)
ropekit_find(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_executable(ropekit_bench main.cpp workload.cpp agreement.cpp floor.cpp rotations.cpp shapes.cpp
                             variants.cpp entry_points.cpp step.cpp plain_step.cpp slots.cpp
                             setup.cpp peers.cpp ggml.cpp onnxruntime.cpp vllm.cpp)
target_link_libraries(ropekit_bench PRIVATE ropekit::config ropekit::readers ropekit::dispatch
                                            ropekit::c benchmark::benchmark Threads::Threads)
target_include_directories(ropekit_bench PRIVATE "${PROJECT_SOURCE_DIR}/tests")
ropekit_developer_target(ropekit_bench)
# This lets the plain loop take its square roots as vectors.
set_source_files_properties(plain_step.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)
target_compile_definitions(ropekit_bench PRIVATE
  "ROPEKIT_EXAMPLE_CONFIG=\"${PROJECT_SOURCE_DIR}/tools/demo/config.json\""
  "ROPEKIT_SECONDS_SUFFIX=\"$<$<VERSION_GREATER_EQUAL:${benchmark_VERSION},1.8>:s>\"")

# Found by their files, since not every build of either installs a CMake package.
function(ropekit_add_peer name header)
  find_path(ROPEKIT_${name}_INCLUDE_DIR ${header}
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  set(needed ${ROPEKIT_${name}_INCLUDE_DIR})
  foreach(library IN LISTS ARGN)
    find_library(ROPEKIT_${library}_LIBRARY ${library})
    list(APPEND needed ${ROPEKIT_${library}_LIBRARY})
  endforeach()
  if(needed MATCHES NOTFOUND)
    message(STATUS "Benchmark peer ${name}: skipped, not installed")
    return()
  endif()
  list(POP_FRONT needed include)
  target_include_directories(ropekit_bench SYSTEM PRIVATE ${include})
  target_link_libraries(ropekit_bench PRIVATE ${needed})
  target_compile_definitions(ropekit_bench PRIVATE ROPEKIT_WITH_${name})
endfunction()

ropekit_add_peer(GGML ggml-cpu.h ggml-cpu ggml-base)
ropekit_add_peer(ONNXRUNTIME onnxruntime_cxx_api.h onnxruntime)
add_subdirectory(vllm)

if(ROPEKIT_GGML_INCLUDE_DIR AND ROPEKIT_ggml-cpu_LIBRARY AND ROPEKIT_ggml-base_LIBRARY)
  file(STRINGS "${ROPEKIT_GGML_INCLUDE_DIR}/ggml.h" is_new REGEX ggml_rope_set_truncate)
  if(is_new)
    target_compile_definitions(ropekit_bench PRIVATE ROPEKIT_NEW_GGML)
  endif()
  add_executable(ropekit_in_model in_model.cpp)
  target_include_directories(ropekit_in_model SYSTEM PRIVATE "${ROPEKIT_GGML_INCLUDE_DIR}")
  target_link_libraries(ropekit_in_model PRIVATE ropekit::c ${ROPEKIT_ggml-cpu_LIBRARY}
                                                 ${ROPEKIT_ggml-base_LIBRARY})
  ropekit_developer_target(ropekit_in_model)
endif()
