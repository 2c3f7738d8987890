set(examples "${PROJECT_SOURCE_DIR}/docs/examples")

# ropekit_add_example(<name> LIBRARIES ... [ARGUMENTS ...] [PRINTS <regex>])
function(ropekit_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PRINTS "LIBRARIES;ARGUMENTS")
  add_executable(example_${name} "${examples}/${name}.cpp")
  target_link_libraries(example_${name} PRIVATE ${arg_LIBRARIES})
  ropekit_light_target(example_${name})
  target_compile_options(example_${name} PRIVATE -O0)
  add_test(NAME example_${name} COMMAND example_${name} ${arg_ARGUMENTS})
  if(DEFINED arg_PRINTS)
    set_tests_properties(example_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${arg_PRINTS}")
  endif()
endfunction()

ropekit_add_example(quickstart LIBRARIES ropekit::ropekit PRINTS "q.0. = -1.03511")
ropekit_add_example(dispatch LIBRARIES ropekit::dispatch)
# The numbers come from the formula in that file.
ropekit_add_example(attention LIBRARIES ropekit::ropekit ropekit::readers
                    ARGUMENTS "${PROJECT_SOURCE_DIR}/tools/demo"
                    PRINTS "0.116 0.373 0.008 0.000 0.000 0.000 0.035 0.468")
# A short prompt takes LongRoPE's short factors, though the cache is longer than they serve: this is
# the softmax of 1.5 x 64 cos((7 - t) / 20) / 2. Gemma 3's is that of 16 cos(7 - t) / 12, in its window.
function(ropekit_test_guide name weights)
  add_test(NAME example_attention_${name}
           COMMAND example_attention "${CMAKE_CURRENT_SOURCE_DIR}/configs/${name}.json")
  set_tests_properties(example_attention_${name} PROPERTIES PASS_REGULAR_EXPRESSION "0: ${weights}\n")
endfunction()
ropekit_test_guide(longrope "0.013 0.029 0.055 0.094 0.143 0.192 0.230 0.244")
ropekit_test_guide(gemma3 "0.089 0.320 0.591")
if(ROPEKIT_EXTENDED_TESTS)
  ropekit_add_example(config LIBRARIES ropekit::config)
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  ropekit_add_example(recipes LIBRARIES ropekit::eigen OpenMP::OpenMP_CXX)
  target_compile_options(example_recipes PRIVATE ${ropekit_eigen_warnings})
else()
  message(STATUS "OpenMP not found: the examples in recipes.cpp are left out")
endif()

add_executable(example_from_c "${examples}/from_c.c")
target_link_libraries(example_from_c PRIVATE ropekit::c)
add_test(NAME example_from_c COMMAND example_from_c "${PROJECT_SOURCE_DIR}/tools/demo")
set_tests_properties(example_from_c PROPERTIES PASS_REGULAR_EXPRESSION "cos 1 = 0.5403")

add_test(NAME demo COMMAND ropekit_demo "${PROJECT_SOURCE_DIR}/tools/demo")
set_tests_properties(demo PROPERTIES PASS_REGULAR_EXPRESSION "largest error +[1-3]\\.[0-9]e-07")
add_test(NAME docs_snippets COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/snippets.sh" "${PROJECT_SOURCE_DIR}")

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME docs_transcripts COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/transcripts.sh"
                                         "${PROJECT_SOURCE_DIR}" $<TARGET_FILE_DIR:ropekit_cli>)
endif()
find_program(ROPEKIT_PYTHON python3)
if(ROPEKIT_PYTHON)
  add_test(NAME docs_api COMMAND "${ROPEKIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/api_reference.py"
                                 "${PROJECT_SOURCE_DIR}")
  add_test(NAME docs_links COMMAND "${ROPEKIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/links.py"
                                   "${PROJECT_SOURCE_DIR}")
endif()
