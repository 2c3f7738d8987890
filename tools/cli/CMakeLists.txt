add_library(ropekit_safetensors STATIC safetensors.cpp write_file.cpp)
target_include_directories(ropekit_safetensors PUBLIC .)
target_link_libraries(ropekit_safetensors PUBLIC ropekit::ropekit PRIVATE ropekit::config)
ropekit_developer_target(ropekit_safetensors)

add_executable(ropekit_cli apply.cpp arguments.cpp choose_plan.cpp emit.cpp load.cpp main.cpp
                           plan.cpp plan_svg.cpp positions.cpp table.cpp)
set_target_properties(ropekit_cli PROPERTIES OUTPUT_NAME ropekit)
target_link_libraries(ropekit_cli PRIVATE ropekit::config ropekit_safetensors)
ropekit_developer_target(ropekit_cli)
# These share headers that take longer to compile than they do.
set_target_properties(ropekit_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(apply.cpp table.cpp PROPERTIES UNITY_GROUP kernels)
set_source_files_properties(arguments.cpp choose_plan.cpp emit.cpp main.cpp plan.cpp plan_svg.cpp
                            PROPERTIES UNITY_GROUP text)
