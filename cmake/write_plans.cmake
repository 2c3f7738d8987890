# The build step of ropekit_embed_plan. Unlike a shell redirection, it leaves no header on failure.
if(NAMESPACE)
  set(options --namespace "${NAMESPACE}")
endif()
execute_process(COMMAND "${TOOL}" emit "${CONFIG}" ${options} OUTPUT_VARIABLE text
                RESULT_VARIABLE failed)
if(failed)
  file(REMOVE "${HEADER}")
  message(FATAL_ERROR "ropekit could not make plans from ${CONFIG}")
endif()
file(WRITE "${HEADER}" "${text}")
