ropekit_add_test(gguf_test SOURCES gguf_test.cpp snapshot_test.cpp model_list_test.cpp
                 LIBRARIES ropekit_reference)
