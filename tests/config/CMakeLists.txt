ropekit_add_test(config_test SOURCES families_test.cpp diagnostics_test.cpp other_isa.cpp
                 LIBRARIES ropekit::config)
# Another ROPEKIT_ISA in the same program, built without exceptions.
set_source_files_properties(other_isa.cpp PROPERTIES
  COMPILE_OPTIONS "-fno-exceptions;-O0" COMPILE_DEFINITIONS ROPEKIT_ISA=isa_other_part)
