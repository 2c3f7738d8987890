# Programs and stored files of each release, built against today's library. Never edit a release's
# folder: a failure here means that users' code or data would break.
set(release "${CMAKE_CURRENT_SOURCE_DIR}/0.1.0")
ropekit_add_examples(released "${release}" -O0)

# The C header of that release, with today's compiled library.
add_executable(released_c_test "${release}/c_test.c")
target_link_libraries(released_c_test PRIVATE ropekit::c m)
add_test(NAME released_c_test COMMAND released_c_test "${PROJECT_SOURCE_DIR}/tools/demo/config.json")
foreach(program released_c_test released_from_c)
  target_include_directories(${program} BEFORE PRIVATE "${release}/include")
endforeach()

get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS released)
