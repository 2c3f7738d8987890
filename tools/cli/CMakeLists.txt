add_library(ropekit_formats STATIC formats/npy.cpp formats/npz.cpp formats/safetensors.cpp
                                   formats/safetensors_header.cpp formats/tensor_file.cpp
                                   formats/write_file.cpp)
target_include_directories(ropekit_formats PUBLIC formats)
target_link_libraries(ropekit_formats PUBLIC ropekit::ropekit PRIVATE ropekit::config)
set_target_properties(ropekit_formats PROPERTIES UNITY_BUILD ON)
ropekit_light_target(ropekit_formats)
find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  target_link_libraries(ropekit_formats PRIVATE ZLIB::ZLIB)
  target_compile_definitions(ropekit_formats PUBLIC ROPEKIT_WITH_ZLIB)
else()
  message(STATUS "ropekit: without zlib, the command line refuses a compressed .npz")
endif()

ropekit_find(CLI11 REQUIRED)
add_library(ropekit_arguments OBJECT arguments.cpp)
target_link_libraries(ropekit_arguments PRIVATE ropekit::ropekit CLI11::CLI11)
ropekit_developer_target(ropekit_arguments)
ropekit_with_exceptions(ropekit_arguments)
target_compile_options(ropekit_arguments PRIVATE -O0)  # a third of the time to compile

set(numbers apply.cpp examine.cpp heads.cpp table.cpp tensor_names.cpp)
set(text check.cpp check_svg.cpp diff.cpp emit.cpp load.cpp main.cpp outputs.cpp plan.cpp plan_svg.cpp
         positions.cpp vectors.cpp)
# The kernels are linked in, so that the installed command needs no shared library of ours.
add_executable(ropekit_cli ${numbers} ${text} ${ropekit_dispatch_objects})
set_target_properties(ropekit_cli PROPERTIES OUTPUT_NAME ropekit)
target_link_libraries(ropekit_cli PRIVATE ropekit::config ropekit_arguments ropekit_formats
                                          ropekit_readers_object)
ropekit_light_target(ropekit_cli)
# Each group shares headers that take longer to compile than it does.
set_target_properties(ropekit_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${numbers} PROPERTIES UNITY_GROUP numbers)
set_source_files_properties(${text} PROPERTIES UNITY_GROUP text)
