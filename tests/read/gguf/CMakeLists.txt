ropekit_add_test(gguf_test
                 SOURCES gguf_test.cpp attention_test.cpp ollama_test.cpp other_rotations_test.cpp
                         snapshot_test.cpp model_list_test.cpp
                 LIBRARIES ropekit_reference)

ropekit_add_test(readers_test SOURCES readers_test.cpp LIBRARIES ropekit::readers)
ropekit_add_test(readers_without_json_test
                 SOURCES readers_test.cpp "${ropekit_src}/readers/readers.cpp")
target_compile_definitions(readers_without_json_test PRIVATE ROPEKIT_WITHOUT_JSON)
