# Makes an interface target depend on whichever xsimd target exists. If none does, it is missed
# only when something links that target.
function(ropekit_link_xsimd target)
  set(xsimd xsimd::xsimd)
  if(TARGET xsimd)
    set(xsimd xsimd)
  endif()
  set(libraries "")
  if(TARGET ${xsimd})
    get_target_property(libraries ${xsimd} INTERFACE_LINK_LIBRARIES)
  endif()
  if(libraries STREQUAL "xtl" AND NOT TARGET xtl)
    # Debian 12's package names a library that it neither finds nor needs, and the link would fail.
    get_target_property(folders ${xsimd} INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(${target} SYSTEM INTERFACE "$<BUILD_INTERFACE:${folders}>")
  else()
    target_link_libraries(${target} INTERFACE "$<BUILD_INTERFACE:${xsimd}>")
  endif()
endfunction()
