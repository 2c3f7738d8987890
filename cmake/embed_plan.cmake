# ropekit_embed_plan(<target> CONFIG <config, GGUF file or folder> [HEADER <name>] [NAMESPACE <name>]
#                    [LIKE <type>] [IGNORE <key>...] [LENIENT])
#
# Gives <target> a header (default: ropekit_plans.hpp) with the checkpoint's constexpr plans, made
# at build time and again when the config changes. A bad config fails the build with its error.
# The last three are the command line's --like, --ignore and --lenient.
# When cross-compiling, set ROPEKIT_EXECUTABLE to a `ropekit` that runs on the build machine.
function(ropekit_embed_plan target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LENIENT" "CONFIG;HEADER;NAMESPACE;LIKE" "IGNORE")
  if(NOT arg_CONFIG OR arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR
            "usage: ropekit_embed_plan(<target> CONFIG <file> [HEADER <name>] [NAMESPACE <name>] "
            "[LIKE <type>] [IGNORE <key>...] [LENIENT])")
  endif()
  get_filename_component(config "${arg_CONFIG}" ABSOLUTE)
  if(EXISTS "${config}/config.json")
    string(APPEND config /config.json)
  endif()
  if(NOT arg_HEADER)
    set(arg_HEADER ropekit_plans.hpp)
  endif()

  if(ROPEKIT_EXECUTABLE)
    set(tool "${ROPEKIT_EXECUTABLE}")
    set(tool_dependency "${tool}")
  else()
    set(tool_dependency ropekit::cli)
    if(NOT TARGET ropekit::cli AND TARGET ropekit_config)
      # A subproject builds only `emit`, which needs no CLI11, and only now that it is asked for.
      set(tool_dependency ropekit_emit)
      if(NOT TARGET ropekit_emit)
        get_target_property(source ropekit_config SOURCE_DIR)
        get_target_property(binary ropekit_config BINARY_DIR)
        add_subdirectory("${source}/src/embed" "${binary}/embed" EXCLUDE_FROM_ALL)
      endif()
    endif()
    if(NOT TARGET ${tool_dependency})
      message(FATAL_ERROR "ropekit was installed without its command line; set ROPEKIT_EXECUTABLE")
    endif()
    set(tool "$<TARGET_FILE:${tool_dependency}>")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_plans")
  list(JOIN arg_IGNORE "$<SEMICOLON>" ignored)
  add_custom_command(
    OUTPUT "${folder}/${arg_HEADER}"
    COMMAND "${CMAKE_COMMAND}" "-DTOOL=${tool}" "-DCONFIG=${config}" "-DNAMESPACE=${arg_NAMESPACE}"
            "-DLIKE=${arg_LIKE}" "-DIGNORE=${ignored}" "-DLENIENT=${arg_LENIENT}"
            "-DHEADER=${folder}/${arg_HEADER}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/write_plans.cmake"
    DEPENDS "${config}" ${tool_dependency}
    COMMENT "Embedding the RoPE plans of ${config}"
    VERBATIM)
  target_sources(${target} PRIVATE "${folder}/${arg_HEADER}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
