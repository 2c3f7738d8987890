string(REGEX MATCH "x86_64|AMD64|amd64" ropekit_x86 "${CMAKE_SYSTEM_PROCESSOR}")
if(MSVC)
  set(ropekit_avx2_flags /arch:AVX2)
  set(ropekit_avx512_flags /arch:AVX512)
else()
  set(ropekit_avx2_flags -mavx2 -mfma -mf16c)
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC spills wide vectors with aligned moves, to a stack that Windows aligns to 16 bytes only.
    list(APPEND ropekit_avx2_flags -Wa,-muse-unaligned-vector-move)
  endif()
  set(ropekit_avx512_flags ${ropekit_avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw
                           -mavx512vl)
endif()

# Flags for ropekit's own programs. None of them reaches a consumer.
# CPU_FLAGS replaces ROPEKIT_CPU_FLAGS for this target.
function(ropekit_developer_target target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" CPU_FLAGS)
  if(NOT DEFINED arg_CPU_FLAGS AND NOT "CPU_FLAGS" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    separate_arguments(arg_CPU_FLAGS NATIVE_COMMAND "${ROPEKIT_CPU_FLAGS}")
  endif()
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE ${arg_CPU_FLAGS})
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
                           $<$<BOOL:${ROPEKIT_WERROR}>:-Werror>)
  endif()
endfunction()

# For code that is no kernel: -O3 would double the time to compile it, and gain nothing.
function(ropekit_light_target target)
  ropekit_developer_target(${target} ${ARGN})
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release,RelWithDebInfo>:-O1>)
  endif()
endfunction()

# Whatever the parent's flags: the C interface catches, and CLI11 throws.
function(ropekit_with_exceptions target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -fexceptions -frtti)
  endif()
endfunction()

if(ropekit_x86 AND NOT MSVC)
  # These come after, and so undo, a parent's -march and -mavx2. All wider vectors need SSE3.
  set(ropekit_baseline -march=x86-64 -mno-sse3 -mno-bmi -mno-bmi2)
endif()
set(ropekit_src "${PROJECT_SOURCE_DIR}/src")
set(ropekit_headers "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
