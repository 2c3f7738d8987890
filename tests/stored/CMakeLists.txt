# What each release wrote for the files in configs/. Never edit a release's folder: a failure here
# means that the files which users have stored would break.
ropekit_add_test(stored_test SOURCES stored_test.cpp LIBRARIES ropekit::dispatch LABELS stored)

find_program(ROPEKIT_PYTHON python3)
if(ROPEKIT_PYTHON AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME stored_files COMMAND "${ROPEKIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/stored_files.py"
                                     $<TARGET_FILE:ropekit_cli>)
  set_tests_properties(stored_files PROPERTIES LABELS stored)
endif()
