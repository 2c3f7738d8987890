# One libFuzzer program for each *_fuzzer.cpp; docs/architecture.md has the commands.
set(cli "${PROJECT_SOURCE_DIR}/tools/cli")
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS fuzzers)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_include_directories(${name} PRIVATE "${cli}" "${cli}/formats")
  target_link_libraries(${name} PRIVATE ropekit::config)
  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${flags})
  target_link_options(${name} PRIVATE ${flags})
  ropekit_light_target(${name})
endforeach()

# Compiled again, with the fuzzer's instrumentation.
target_sources(safetensors_fuzzer PRIVATE "${cli}/formats/safetensors.cpp"
                                          "${cli}/formats/write_file.cpp")
target_sources(numpy_fuzzer PRIVATE "${cli}/formats/npy.cpp" "${cli}/formats/npz.cpp"
                                    "${cli}/formats/safetensors.cpp" "${cli}/formats/write_file.cpp")
target_sources(request_fuzzer PRIVATE "${cli}/positions.cpp")
find_package(ZLIB REQUIRED)
target_link_libraries(numpy_fuzzer PRIVATE ZLIB::ZLIB)
target_compile_definitions(numpy_fuzzer PRIVATE ROPEKIT_WITH_ZLIB)
