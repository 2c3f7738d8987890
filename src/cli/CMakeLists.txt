# The files of tensors, for the command line, the tests and the fuzzers.
add_library(ropekit_formats STATIC formats/npy.cpp formats/npz.cpp formats/safetensors.cpp
                                   formats/tensor_file.cpp formats/write_file.cpp)
target_include_directories(ropekit_formats PUBLIC formats)
target_link_libraries(ropekit_formats PUBLIC ropekit::ropekit PRIVATE ropekit::config)
ropekit_link_package(ropekit_formats fmt)
ropekit_link_package(ropekit_formats minizip)
set_target_properties(ropekit_formats PROPERTIES UNITY_BUILD ON)
ropekit_light_target(ropekit_formats)

# There are two groups of sources, since their headers take longer to compile than they do. As
# libraries, they need not wait for the kernels.
add_library(ropekit_cli_tensors OBJECT apply.cpp examine.cpp inputs.cpp table.cpp)
ropekit_light_target(ropekit_cli_tensors)

# This group loops over no tensor, and without optimisation it compiles in half the time.
add_library(ropekit_cli_text OBJECT arguments.cpp check.cpp diff.cpp emit.cpp layouts.cpp load.cpp
                                    main.cpp outputs.cpp pictures.cpp plan.cpp positions.cpp
                                    summary.cpp vectors.cpp)
ropekit_link_package(ropekit_cli_text CLI11)
ropekit_developer_target(ropekit_cli_text CPU_FLAGS ${ropekit_baseline})
ropekit_with_exceptions(ropekit_cli_text)
target_compile_options(ropekit_cli_text PRIVATE -O0)

# The kernels are linked in, so that the installed command needs no shared library of ours.
add_executable(ropekit_cli ${ropekit_dispatch_objects})
set_target_properties(ropekit_cli PROPERTIES OUTPUT_NAME ropekit LINKER_LANGUAGE CXX)
target_link_libraries(ropekit_cli PRIVATE ropekit_formats ropekit_readers_object ropekit_cli_tensors
                                          ropekit_cli_text)

# Python's module shares the diagnosis. Without it, a group of its own would only cost time.
if(ROPEKIT_BUILD_PYTHON)
  add_library(ropekit_cli_findings OBJECT findings.cpp)
  target_link_libraries(ropekit_cli_findings PRIVATE ropekit::ropekit)
  set_target_properties(ropekit_cli_findings PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                        CXX_VISIBILITY_PRESET hidden)
  ropekit_light_target(ropekit_cli_findings CPU_FLAGS ${ropekit_baseline})
  target_link_libraries(ropekit_cli PRIVATE ropekit_cli_findings)
else()
  target_sources(ropekit_cli_tensors PRIVATE findings.cpp)
endif()

foreach(target IN ITEMS ropekit_cli_tensors ropekit_cli_text)
  target_include_directories(${target} PRIVATE formats)
  target_link_libraries(${target} PRIVATE ropekit::config)
  ropekit_link_package(${target} fmt)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
