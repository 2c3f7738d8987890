# ropekit::dispatch holds one object for each instruction set; ropekit::c is built on it.
set(ropekit_dispatch_dir "${PROJECT_SOURCE_DIR}/tools/dispatch")
add_library(ropekit_dispatch "${ropekit_dispatch_dir}/select.cpp")
add_library(ropekit::dispatch ALIAS ropekit_dispatch)
target_link_libraries(ropekit_dispatch PUBLIC ropekit)

# The remaining arguments are CPU flags.
function(ropekit_add_kernel_object target table)
  add_library(${target} OBJECT "${ropekit_dispatch_dir}/kernels.cpp")
  target_link_libraries(${target} PRIVATE ropekit)
  target_compile_definitions(${target} PRIVATE ROPEKIT_KERNELS=${table}_kernels)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  ropekit_developer_target(${target} CPU_FLAGS ${ropekit_baseline} ${ARGN})
endfunction()

set(ropekit_tables baseline)
if(ropekit_x86)
  # These come after, and so undo, a parent's -march and -mavx2. All wider vectors need SSE3.
  set(ropekit_baseline -march=x86-64 -mno-sse3 -mno-bmi -mno-bmi2)
  list(APPEND ropekit_tables avx2 avx512)
endif()
foreach(table IN LISTS ropekit_tables)
  ropekit_add_kernel_object(ropekit_kernels_${table} ${table} ${ropekit_${table}_flags})
  target_sources(ropekit_dispatch PRIVATE $<TARGET_OBJECTS:ropekit_kernels_${table}>)
endforeach()
ropekit_developer_target(ropekit_dispatch CPU_FLAGS ${ropekit_baseline})
set_target_properties(ropekit_dispatch PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Without C++20 in its interface, so that C and C++17 targets keep their own standard.
if(TARGET nlohmann_json::nlohmann_json)
  add_library(ropekit_c "${ropekit_dispatch_dir}/c_api.cpp")
  add_library(ropekit::c ALIAS ropekit_c)
  target_link_libraries(ropekit_c PRIVATE ropekit_dispatch "$<BUILD_INTERFACE:ropekit_config>")
  target_include_directories(ropekit_c PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                              "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  ropekit_developer_target(ropekit_c CPU_FLAGS ${ropekit_baseline})
  set_target_properties(ropekit_c PROPERTIES POSITION_INDEPENDENT_CODE ON INSTALL_RPATH "$ORIGIN")
endif()
