ropekit_find(Catch2 REQUIRED)
ropekit_find(Eigen3 REQUIRED)
find_package(Threads REQUIRED)

add_library(ropekit_catch STATIC support/catch_main.cpp)
target_link_libraries(ropekit_catch PUBLIC Catch2::Catch2 Threads::Threads)
target_compile_features(ropekit_catch PUBLIC cxx_std_20)
target_compile_options(ropekit_catch PRIVATE -O0)  # a third of the time to compile
target_include_directories(ropekit_catch PUBLIC .)
target_compile_definitions(ropekit_catch PUBLIC
  "ROPEKIT_CATCH_VERSION=$<IF:$<STREQUAL:$<TARGET_PROPERTY:Catch2::Catch2,TYPE>,INTERFACE_LIBRARY>,2,3>"
  "ROPEKIT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

# GCC 12 warns falsely inside its own AVX-512 intrinsics, as Eigen uses them.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(ropekit_eigen_warnings -Wno-maybe-uninitialized -Wno-uninitialized)
endif()

# Test code gains nothing from -O3, which doubles the time to compile it.
function(ropekit_test_code target)
  ropekit_developer_target(${target} ${ARGN})
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

add_library(ropekit_reference STATIC support/reference.cpp)
target_include_directories(ropekit_reference PUBLIC .)
target_link_libraries(ropekit_reference PUBLIC ropekit::ropekit)
ropekit_test_code(ropekit_reference CPU_FLAGS)

# ropekit_add_test(<name> SOURCES ... [LIBRARIES ...] [LABELS ...])
function(ropekit_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ropekit_catch ropekit::ropekit ${arg_LIBRARIES})
  ropekit_test_code(${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}")
endfunction()

add_subdirectory(plan)
add_subdirectory(positions)
add_subdirectory(kernels)
add_subdirectory(golden)
add_subdirectory(interop)
add_subdirectory(decoder)
add_subdirectory(docs)
add_subdirectory(released)
add_subdirectory(compile)
if(ROPEKIT_EXTENDED_TESTS AND ROPEKIT_INSTALL)
  add_subdirectory(packaging)
endif()
if(ropekit_x86 AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(linking)
endif()
add_subdirectory(config)
add_subdirectory(cli)
if(ROPEKIT_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
