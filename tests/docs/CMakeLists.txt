find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(STATUS "OpenMP not found: the examples in recipes.cpp are left out")
endif()

function(ropekit_add_example name)
  add_executable(${prefix}_${name} "${folder}/${name}.cpp")
  target_link_libraries(${prefix}_${name} PRIVATE ${ARGN})
  ropekit_light_target(${prefix}_${name})
  target_compile_options(${prefix}_${name} PRIVATE ${flags})
  add_test(NAME ${prefix}_${name} COMMAND ${prefix}_${name})
endfunction()

# Builds and runs a folder of the manual's examples. The remaining arguments are compiler flags.
function(ropekit_add_examples prefix folder)
  set(flags ${ARGN})
  ropekit_add_example(quickstart ropekit::ropekit)
  set_tests_properties(${prefix}_quickstart PROPERTIES PASS_REGULAR_EXPRESSION "q.0. = -1.03511")
  ropekit_add_example(dispatch ropekit::dispatch)
  if(ROPEKIT_EXTENDED_TESTS)
    ropekit_add_example(config ropekit::config)
  endif()

  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    ropekit_add_example(recipes ropekit::eigen OpenMP::OpenMP_CXX)
    target_compile_options(${prefix}_recipes PRIVATE ${ropekit_eigen_warnings})
  endif()

  add_executable(${prefix}_from_c "${folder}/from_c.c")
  target_link_libraries(${prefix}_from_c PRIVATE ropekit::c)
  add_test(NAME ${prefix}_from_c COMMAND ${prefix}_from_c "${PROJECT_SOURCE_DIR}/tools/demo")
  set_tests_properties(${prefix}_from_c PROPERTIES PASS_REGULAR_EXPRESSION "cos 1 = 0.5403")
endfunction()

ropekit_add_examples(example "${PROJECT_SOURCE_DIR}/docs/examples" -O0)

add_test(NAME demo COMMAND ropekit_demo "${PROJECT_SOURCE_DIR}/tools/demo")
set_tests_properties(demo PROPERTIES PASS_REGULAR_EXPRESSION "largest error +[1-3]\\.[0-9]e-07")
add_test(NAME docs_snippets COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/snippets.sh" "${PROJECT_SOURCE_DIR}")

add_executable(example_attention "${PROJECT_SOURCE_DIR}/docs/examples/attention.cpp")
target_link_libraries(example_attention PRIVATE ropekit::ropekit ropekit::readers)
ropekit_light_target(example_attention)
target_compile_options(example_attention PRIVATE -O0)
add_test(NAME example_attention COMMAND example_attention "${PROJECT_SOURCE_DIR}/tools/demo")
# From the formula in that file.
set_tests_properties(example_attention PROPERTIES
                     PASS_REGULAR_EXPRESSION "0.116 0.373 0.008 0.000 0.000 0.000 0.035 0.468")

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME docs_transcripts COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/transcripts.sh"
                                         "${PROJECT_SOURCE_DIR}" $<TARGET_FILE_DIR:ropekit_cli>)
endif()
find_program(ROPEKIT_PYTHON python3)
if(ROPEKIT_PYTHON)
  add_test(NAME docs_api COMMAND "${ROPEKIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/api_reference.py"
                                 "${PROJECT_SOURCE_DIR}")
endif()
