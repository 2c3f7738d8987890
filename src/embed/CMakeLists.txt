# The program behind ropekit_embed_plan, for a subproject that does not build the command line.
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json CONFIG REQUIRED)
endif()
add_executable(ropekit_emit main.cpp ../cli/emit.cpp ../readers/readers.cpp)
target_include_directories(ropekit_emit PRIVATE ../cli ../../include)
target_link_libraries(ropekit_emit PRIVATE nlohmann_json::nlohmann_json)
ropekit_light_target(ropekit_emit CPU_FLAGS)
