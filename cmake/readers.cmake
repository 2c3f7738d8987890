# ropekit::readers: the config and GGUF readers, compiled once for every program here.
add_library(ropekit_readers_object OBJECT "${ropekit_src}/readers/readers.cpp")
target_include_directories(ropekit_readers_object PRIVATE ${ropekit_headers})
set_target_properties(ropekit_readers_object PROPERTIES POSITION_INDEPENDENT_CODE ON)
ropekit_light_target(ropekit_readers_object CPU_FLAGS ${ropekit_baseline})
# GCC then compiles it in two thirds of the time, and a load still takes under a millisecond.
target_compile_options(ropekit_readers_object PRIVATE
                       $<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release,RelWithDebInfo>>:-Og>)
ropekit_with_exceptions(ropekit_readers_object)
if(TARGET nlohmann_json::nlohmann_json)
  target_link_libraries(ropekit_readers_object PRIVATE nlohmann_json::nlohmann_json)
else()
  message(STATUS "ropekit: without nlohmann_json, ropekit::readers and ropekit::c read only GGUF")
  target_compile_definitions(ropekit_readers_object PRIVATE ROPEKIT_WITHOUT_JSON)
endif()

add_library(ropekit_readers $<TARGET_OBJECTS:ropekit_readers_object>)
add_library(ropekit::readers ALIAS ropekit_readers)
target_include_directories(ropekit_readers INTERFACE ${ropekit_headers})
target_compile_features(ropekit_readers INTERFACE cxx_std_20)
