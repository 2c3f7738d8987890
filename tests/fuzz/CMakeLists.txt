set(sanitizers address,undefined)

# The command line's own library serves the fuzzers too, so it is compiled only once.
target_compile_options(ropekit_formats PRIVATE -fsanitize=fuzzer-no-link,${sanitizers}
                                               -fno-sanitize-recover=all)
target_link_options(ropekit_formats INTERFACE -fsanitize=${sanitizers})

# ropekit_add_fuzzer(<name> LIBRARY <target> RUNS <count> [SEEDS <glob under tests/>...])
# Its test is a brief run, with a fixed seed and count so that a failure can be repeated.
function(ropekit_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LIBRARY;RUNS" SEEDS)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARY})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer,${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer,${sanitizers})
  ropekit_light_target(${name})

  set(flags -seed=1 -runs=${arg_RUNS} -timeout=60)
  if(arg_SEEDS)
    list(TRANSFORM arg_SEEDS PREPEND "${PROJECT_SOURCE_DIR}/tests/")
    file(GLOB seeds CONFIGURE_DEPENDS ${arg_SEEDS})
    if(NOT seeds)
      message(FATAL_ERROR "${name} has no seeds at ${arg_SEEDS}")
    endif()
    list(JOIN seeds , seeds)
    list(APPEND flags "-seed_inputs=${seeds}")
  else()
    list(APPEND flags -len_control=0)  # it would else begin with inputs too short to say anything
  endif()
  add_test(NAME ${name} COMMAND ${name} ${flags})
  set_tests_properties(${name} PROPERTIES LABELS fuzz)
endfunction()

ropekit_add_fuzzer(config_fuzzer LIBRARY ropekit::config RUNS 400 SEEDS stored/configs/*.json)
# These seeds use the token ids of request_fuzzer.cpp. With others, no picture would be placed.
ropekit_add_fuzzer(request_fuzzer LIBRARY ropekit::config RUNS 1000 SEEDS fuzz/seeds/requests/*)
ropekit_add_fuzzer(gguf_fuzzer LIBRARY ropekit::ropekit RUNS 1000 SEEDS read/gguf/files/*.gguf)
ropekit_add_fuzzer(safetensors_fuzzer LIBRARY ropekit_formats RUNS 2000
                   SEEDS fuzz/seeds/header.json stored/0.2.0/tables/*)
ropekit_add_fuzzer(numpy_fuzzer LIBRARY ropekit_formats RUNS 5000
                   SEEDS cli/dumps/*.npz cli/dumps/loose/*.npy)
ropekit_add_fuzzer(views_fuzzer LIBRARY ropekit::ropekit RUNS 3000)
