set(routes subdirectory installed compiled embedded_installed c_static guide)
if(ROPEKIT_EXHAUSTIVE_TESTS)
  list(APPEND routes fetch_content cpack pkg_config embedded_subdirectory c_shared)
  if(ROPEKIT_BUILD_CUDA)
    list(APPEND routes cuda)
  endif()
endif()
foreach(route ${routes})
  add_test(NAME packaging_${route}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/consume.sh" ${route} "${PROJECT_BINARY_DIR}")
  string(JOIN : prefixes ${CMAKE_PREFIX_PATH} "${PROJECT_BINARY_DIR}/deps/usr")
  set_tests_properties(packaging_${route} PROPERTIES LABELS packaging
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_PREFIX_PATH=${prefixes}")
endforeach()
