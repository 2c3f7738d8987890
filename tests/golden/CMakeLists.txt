add_library(golden_test_cases OBJECT golden_test.cpp)
target_link_libraries(golden_test_cases PUBLIC ropekit_catch ropekit_reference ropekit::config ropekit::readers
                                               ropekit_formats)
ropekit_light_target(golden_test_cases)
ropekit_test_on_each_isa(golden golden_test golden_test_cases)
if(TARGET portable_kernels)
  ropekit_test_on(portable golden golden_test_cases)
endif()
