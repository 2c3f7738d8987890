string(REGEX MATCH "x86_64|AMD64|amd64" ropekit_x86 "${CMAKE_SYSTEM_PROCESSOR}")
set(ropekit_avx2_flags -mavx2 -mfma -mf16c)
set(ropekit_avx512_flags ${ropekit_avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)

# Flags for ropekit's own programs. None of them reaches a consumer.
# CPU_FLAGS replaces ROPEKIT_CPU_FLAGS for this target.
function(ropekit_developer_target target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" CPU_FLAGS)
  if(NOT DEFINED arg_CPU_FLAGS AND NOT "CPU_FLAGS" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    separate_arguments(arg_CPU_FLAGS NATIVE_COMMAND "${ROPEKIT_CPU_FLAGS}")
  endif()
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
                         $<$<BOOL:${ROPEKIT_WERROR}>:-Werror> ${arg_CPU_FLAGS})
endfunction()
