# ropekit::c holds all that it needs, and asks for no package and no C++ standard.
add_library(ropekit_c_objects OBJECT "${ropekit_src}/c/attention.cpp" "${ropekit_src}/c/calls.cpp"
            "${ropekit_src}/c/fields.cpp" "${ropekit_src}/c/plans.cpp"
            "${ropekit_src}/c/positions.cpp")
target_include_directories(ropekit_c_objects PRIVATE ${ropekit_headers})
set_target_properties(ropekit_c_objects PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON)
ropekit_light_target(ropekit_c_objects CPU_FLAGS ${ropekit_baseline})
ropekit_with_exceptions(ropekit_c_objects)
# Each decoded token passes through this file.
set_source_files_properties("${ropekit_src}/c/calls.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<$<AND:$<CONFIG:Release,RelWithDebInfo>,$<NOT:$<BOOL:${MSVC}>>>:-O2>")

# What a C compiler lacks to link the static library.
set(ropekit_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER ropekit_cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m|pthread)$")
list(REMOVE_DUPLICATES ropekit_cxx_runtime)

function(ropekit_export_only_c target)
  set(file "${PROJECT_BINARY_DIR}/ropekit_c_exports")
  if(WIN32)
    file(READ "${PROJECT_SOURCE_DIR}/include/ropekit/interop/c_api.h" header)
    string(REGEX MATCHALL "ropekit_[a-z_]+\\(" names "${header}")
    string(REGEX REPLACE "\\(;?" "\n" names "${names}")
    file(CONFIGURE OUTPUT "${file}.def" CONTENT "EXPORTS\n${names}")
    target_sources(${target} PRIVATE "${file}.def")
  elseif(APPLE)
    file(CONFIGURE OUTPUT "${file}" CONTENT "_ropekit_*\n")
    target_link_options(${target} PRIVATE "LINKER:-exported_symbols_list,${file}")
  else()
    file(CONFIGURE OUTPUT "${file}" CONTENT "{ global: ropekit_*; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${file}")
  endif()
endfunction()

# The remaining argument may be SHARED or STATIC.
function(ropekit_add_c_library target)
  add_library(${target} ${ARGN} $<TARGET_OBJECTS:ropekit_c_objects>
              $<TARGET_OBJECTS:ropekit_readers_object> ${ropekit_dispatch_objects})
  target_include_directories(${target} INTERFACE ${ropekit_headers})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    # Programs load the library by this number, which the manual names.
    set_target_properties(${target} PROPERTIES SOVERSION 1)
    ropekit_export_only_c(${target})
  else()
    target_link_libraries(${target} INTERFACE ${ropekit_cxx_runtime})
  endif()
endfunction()

ropekit_add_c_library(ropekit_c)
add_library(ropekit::c ALIAS ropekit_c)
