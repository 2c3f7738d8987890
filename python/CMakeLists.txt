find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
ropekit_find(nlohmann_json REQUIRED)
if(NOT TARGET ropekit_cli)
  add_subdirectory("${ropekit_src}/cli" cli)
endif()

# These hold no kernel, and compile faster at -O1.
set(model_sources native/diagnose.cpp native/model.cpp native/multimodal.cpp native/state.cpp
                  "${ropekit_src}/cli/pictures.cpp" "${ropekit_src}/cli/summary.cpp")
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS native/layer.cpp
                    native/module.cpp ${model_sources} ${ropekit_dispatch_objects})
target_include_directories(_native PRIVATE "${ropekit_src}/cli")
target_link_libraries(_native PRIVATE ropekit::config ropekit_cli_findings ropekit_readers_object
                                      Threads::Threads)
ropekit_link_package(_native fmt)
ropekit_developer_target(_native CPU_FLAGS ${ropekit_baseline})
set_source_files_properties(${model_sources} PROPERTIES COMPILE_OPTIONS -O1)

# The standard library's templates stay visible whatever the compiler is told, and the loader could
# then mix ours with another module's.
if(APPLE)
  target_link_options(_native PRIVATE "LINKER:-exported_symbol,_PyInit__native")
elseif(NOT WIN32)
  file(CONFIGURE OUTPUT exports CONTENT "{ global: PyInit__native; local: *; };\n")
  target_link_options(_native PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports")
endif()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION ropekit)
  install(TARGETS ropekit_cli RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
