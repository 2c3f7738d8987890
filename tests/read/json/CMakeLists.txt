ropekit_add_test(config_test SOURCES families_test.cpp diagnostics_test.cpp observed_test.cpp
                 engines_test.cpp manual_test.cpp snapshot_test.cpp LIBRARIES ropekit::config)
target_sources(config_test PRIVATE attention_test.cpp dialects_test.cpp others_test.cpp)
# The config headers take longer to compile than the tests, so those share one translation unit.
set_target_properties(config_test PROPERTIES UNITY_BUILD ON)
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT ROPEKIT_EXTENDED_TESTS AND NOT CMAKE_CROSSCOMPILING)
  target_compile_options(config_test PRIVATE -O0)  # half the time to compile
endif()

find_program(ROPEKIT_LOCALEDEF localedef)
if(ROPEKIT_EXTENDED_TESTS AND ROPEKIT_LOCALEDEF AND EXISTS /usr/share/i18n/locales/ps_AF)
  add_test(NAME config_locales COMMAND sh -ec [=[
      for name in de_DE ps_AF; do "$0" -i $name -f UTF-8 ./$name.UTF-8; done
      LOCPATH=$PWD "$1" "[locale]"]=] "${ROPEKIT_LOCALEDEF}" $<TARGET_FILE:config_test>)
endif()
