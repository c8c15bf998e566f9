# pyproject.toml includes this before the rest, to get the dependencies as ./dev does.
option(KERF_FETCH_DEPENDENCIES "Install the pinned dependencies into .deps, and use them" ON)
if(KERF_FETCH_DEPENDENCIES)
  set(deps ${PROJECT_SOURCE_DIR}/deps)
  set(prefix ${PROJECT_SOURCE_DIR}/.deps)
  # pip's own would hide every installed package from the Python programs that these run.
  set(plainly ${CMAKE_COMMAND} -E env --unset=PYTHONPATH)
  execute_process(COMMAND ${plainly} ${deps}/install ${deps}/build.txt ${prefix}
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${plainly} ${deps}/install_headers ${deps}/headers.txt ${prefix}
                  COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH ${prefix})
endif()
