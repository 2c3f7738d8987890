add_library(kernel_test_cases OBJECT accuracy_test.cpp batch_test.cpp layer_test.cpp long_test.cpp
                                     padding_test.cpp properties_test.cpp refusals_test.cpp step_test.cpp
                                     sweep_test.cpp)
if(UNIX AND NOT EMSCRIPTEN)
  target_sources(kernel_test_cases PRIVATE memory_test.cpp)  # it needs mprotect
endif()
target_link_libraries(kernel_test_cases PUBLIC ropekit_catch ropekit_reference)
ropekit_light_target(kernel_test_cases CPU_FLAGS)
set_target_properties(kernel_test_cases PROPERTIES UNITY_BUILD ON)

function(ropekit_add_kernel_test name program)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES LABELS kernels SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
endfunction()

add_library(select_isa OBJECT select_isa.cpp)
target_link_libraries(select_isa PUBLIC ropekit::dispatch)
ropekit_light_target(select_isa CPU_FLAGS)

# Runs `cases` with each set of kernels that ropekit::dispatch holds.
function(ropekit_test_on_each_isa name program cases)
  add_executable(${program} $<TARGET_OBJECTS:select_isa>)
  target_link_libraries(${program} PRIVATE ${cases} ropekit::dispatch)
  if(ropekit_x86)
    foreach(isa sse2 avx2 avx512)
      ropekit_add_kernel_test(${name}_${isa} ${program} ROPEKIT_TEST_ISA=${isa})
    endforeach()
  else()
    ropekit_add_kernel_test(${name}_${CMAKE_SYSTEM_PROCESSOR} ${program})
  endif()
endfunction()

# Runs `cases` with a special build of the kernels.
function(ropekit_test_on build name cases)
  add_executable(${name}_${build} $<TARGET_OBJECTS:only_kernels>)
  target_link_libraries(${name}_${build} PRIVATE ${cases} ${build}_kernels)
  ropekit_add_kernel_test(${name}_${build} ${name}_${build})
endfunction()

function(ropekit_add_special_kernels build)
  ropekit_add_kernel_object(${build}_kernels baseline ${ARGN})
  ropekit_test_on(${build} kernels kernel_test_cases)
endfunction()

ropekit_test_on_each_isa(kernels kernel_tests kernel_test_cases)
if(ropekit_x86 AND ROPEKIT_EXTENDED_TESTS)
  add_library(only_kernels OBJECT only_kernels.cpp)
  target_include_directories(only_kernels PRIVATE "${ropekit_dispatch_dir}")
  target_link_libraries(only_kernels PRIVATE ropekit::ropekit)
  ropekit_light_target(only_kernels CPU_FLAGS)
  ropekit_add_special_kernels(portable -mavx)
  ropekit_add_special_kernels(fast_math_sse2 -ffast-math)
  ropekit_add_special_kernels(fast_math_avx2 -ffast-math ${ropekit_avx2_flags})
endif()

if(ropekit_x86 AND ROPEKIT_EXTENDED_TESTS)
  # Kernels that return one NaN must fail each kind of comparison.
  add_executable(kernels_with_nan planted_nan.cpp)
  target_include_directories(kernels_with_nan PRIVATE "${ropekit_dispatch_dir}")
  target_link_libraries(kernels_with_nan PRIVATE kernel_test_cases ropekit_kernels_baseline)
  ropekit_light_target(kernels_with_nan CPU_FLAGS)
  foreach(words "cos and sin keep" "transformers numerics take" "each pair keeps" "shifts compose")
    string(MAKE_C_IDENTIFIER "${words}" name)
    add_test(NAME nan_fails_${name} COMMAND kernels_with_nan "${words}*")
    set_tests_properties(nan_fails_${name} PROPERTIES PASS_REGULAR_EXPRESSION "nan <=")
  endforeach()
endif()

# Some xsimd versions do not fuse under -mavxvnni. These kernels use none of its instructions.
if(ropekit_x86 AND ROPEKIT_EXTENDED_TESTS)
  add_executable(fused_with_vnni fused.cpp)
  target_link_libraries(fused_with_vnni PRIVATE ropekit::ropekit)
  ropekit_light_target(fused_with_vnni CPU_FLAGS ${ropekit_avx2_flags} -mavxvnni -ffp-contract=off)
  ropekit_add_kernel_test(fused_with_vnni fused_with_vnni)
endif()

add_executable(stack_test stack_test.cpp)
target_link_libraries(stack_test PRIVATE ropekit_catch ropekit::ropekit)
ropekit_developer_target(stack_test)
target_compile_options(stack_test PRIVATE -O0)
add_test(NAME stack_test COMMAND stack_test)
set_tests_properties(stack_test PROPERTIES SKIP_RETURN_CODE 77)

add_library(exact_bits_cases OBJECT exact_bits.cpp)
target_link_libraries(exact_bits_cases PUBLIC ropekit_reference)
ropekit_light_target(exact_bits_cases CPU_FLAGS)
add_executable(exact_bits $<TARGET_OBJECTS:exact_bits_cases>)
target_link_libraries(exact_bits PRIVATE ropekit_reference ropekit::dispatch)
add_test(NAME exact_bits
         COMMAND exact_bits verify "${PROJECT_SOURCE_DIR}/tests/golden/exact_bits.txt")
set_tests_properties(exact_bits PROPERTIES LABELS kernels SKIP_RETURN_CODE 77)

ropekit_add_test(ways_in_test SOURCES ways_in_test.cpp LIBRARIES ropekit_reference ropekit::dispatch
                 LABELS kernels)
set_tests_properties(ways_in_test PROPERTIES SKIP_RETURN_CODE 77)

add_executable(forms_test forms_test.cpp)
target_link_libraries(forms_test PRIVATE ropekit_catch ropekit_reference ropekit::dispatch)
ropekit_light_target(forms_test CPU_FLAGS ${ropekit_baseline})
ropekit_add_kernel_test(forms_test forms_test)
