if(NOT KERF_BUILD_PYTHON)
  add_test(NAME python COMMAND ${CMAKE_COMMAND} -E echo "Skipped: KERF_BUILD_PYTHON is off")
  set_tests_properties(python PROPERTIES LABELS python SKIP_REGULAR_EXPRESSION "Skipped: ")
  return()
endif()

set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_BINARY_DIR}/python
                # Without its bytecode, PyTorch takes seconds longer to import.
                PYTHONDONTWRITEBYTECODE=
                KERF_EXAMPLE_BACKEND=$<TARGET_FILE:kerf_example_backend>
                KERF_RUN_MODEL=$<TARGET_FILE:example_run_model>)
if(KERF_WITH_CUDA)
  # Only the tests that want the stand-ins give these to Kerf.
  list(APPEND environment KERF_CUDA_STAND_IN=$<TARGET_SONAME_FILE:kerf_cuda_stand_in>
                          KERF_NVRTC_STAND_IN=$<TARGET_FILE:kerf_nvrtc_stand_in>)
endif()

function(kerf_add_pytest name)
  add_test(NAME ${name} COMMAND ${kerf_python_executable} -m pytest --quiet ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS python ENVIRONMENT "${environment}")
endfunction()

kerf_add_pytest(python tests/python --ignore tests/python/wheel_test.py)

file(GLOB_RECURSE files CONFIGURE_DEPENDS ../torch/*_test.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  kerf_add_pytest(torch_${name} ${file})
endforeach()

# With the same compiler and options, the wheel's objects all come from the compiler's cache.
set(options -DKERF_FETCH_DEPENDENCIES=OFF)
foreach(name IN ITEMS CMAKE_C_COMPILER CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER
                      CMAKE_PREFIX_PATH KERF_WARNINGS_AS_ERRORS KERF_WITH_CUDA KERF_WITH_CUDNN
                      KERF_WITH_LEVEL_ZERO KERF_WITH_ONEDNN KERF_PATCHELF)
  string(APPEND options " '-D${name}=${${name}}'")
endforeach()
string(REPLACE ";" "\\;" options "${options}")
list(APPEND environment "CMAKE_ARGS=${options}" CMAKE_EXECUTABLE=${CMAKE_COMMAND}
                        KERF_WHEEL_BUILD=${PROJECT_BINARY_DIR}-wheel)
kerf_add_pytest(python_wheel tests/python/wheel_test.py)
