include(CMakePackageConfigHelpers)

set(ropekit_targets ropekit ropekit_config ropekit_cuda ropekit_eigen)
if(ROPEKIT_BUILD_TOOLS)
  list(APPEND ropekit_targets ropekit_cli)
endif()
foreach(target ropekit_dispatch ropekit_readers ropekit_c)
  if(TARGET ${target})
    list(APPEND ropekit_targets ${target})
  endif()
endforeach()
foreach(target IN LISTS ropekit_targets)
  string(REPLACE ropekit_ "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()

set(ropekit_cmake_dir "${CMAKE_INSTALL_DATADIR}/cmake/ropekit")
install(TARGETS ${ropekit_targets} EXPORT ropekit_targets)
install(EXPORT ropekit_targets NAMESPACE ropekit:: FILE ropekit-targets.cmake
        DESTINATION "${ropekit_cmake_dir}")
install(DIRECTORY include/ropekit TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

write_basic_package_version_file(ropekit-config-version.cmake COMPATIBILITY SameMajorVersion
                                 ARCH_INDEPENDENT)
install(FILES cmake/ropekit-config.cmake cmake/embed_plan.cmake cmake/write_plans.cmake
              cmake/link_xsimd.cmake
              "${PROJECT_BINARY_DIR}/ropekit-config-version.cmake"
        DESTINATION "${ropekit_cmake_dir}")

# A path from the file's own folder, so that the installed tree can move.
file(RELATIVE_PATH ropekit_pc_to_include "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/ropekit.pc.in ropekit.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/ropekit.pc" DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")

if(TARGET ropekit_c)
  file(RELATIVE_PATH ropekit_c_pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
       "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  if(NOT BUILD_SHARED_LIBS)
    list(TRANSFORM ropekit_cxx_runtime PREPEND -l OUTPUT_VARIABLE ropekit_c_pc_runtime)
    list(JOIN ropekit_c_pc_runtime " " ropekit_c_pc_runtime)
  endif()
  configure_file(cmake/ropekit-c.pc.in ropekit-c.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/ropekit-c.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
