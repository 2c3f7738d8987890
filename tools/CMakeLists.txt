add_subdirectory(cli)
if(TARGET ropekit_cli)
add_executable(ropekit::cli ALIAS ropekit_cli)
endif()
