ropekit_add_test(golden_test SOURCES golden_test.cpp
                 LIBRARIES ropekit::config ropekit::dispatch ropekit_reference ropekit_safetensors)
