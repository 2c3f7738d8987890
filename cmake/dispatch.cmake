# ropekit::dispatch: one object for each instruction set, and one that picks among them.
set(ropekit_dispatch_dir "${ropekit_src}/dispatch")

# The remaining arguments are CPU flags.
function(ropekit_add_baseline_object target source)
  add_library(${target} OBJECT "${ropekit_dispatch_dir}/${source}")
  target_link_libraries(${target} PRIVATE ropekit)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  ropekit_developer_target(${target} CPU_FLAGS ${ropekit_baseline} ${ARGN})
endfunction()

function(ropekit_add_kernel_object target table)
  ropekit_add_baseline_object(${target} kernels.cpp ${ARGN})
  target_compile_definitions(${target} PRIVATE ROPEKIT_KERNELS=${table}_kernels)
endfunction()

ropekit_add_baseline_object(ropekit_select select.cpp)
set(ropekit_dispatch_objects $<TARGET_OBJECTS:ropekit_select>)
set(ropekit_tables baseline)
if(ropekit_x86)
  list(APPEND ropekit_tables avx2 avx512)
endif()
foreach(table IN LISTS ropekit_tables)
  ropekit_add_kernel_object(ropekit_kernels_${table} ${table} ${ropekit_${table}_flags})
  list(APPEND ropekit_dispatch_objects $<TARGET_OBJECTS:ropekit_kernels_${table}>)
endforeach()

add_library(ropekit_dispatch ${ropekit_dispatch_objects})
add_library(ropekit::dispatch ALIAS ropekit_dispatch)
target_link_libraries(ropekit_dispatch PUBLIC ropekit)
