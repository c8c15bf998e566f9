find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  add_test(NAME abi COMMAND ${CMAKE_COMMAND} -E echo "Skipped: Python is not installed")
  set_tests_properties(abi PROPERTIES LABELS cpu SKIP_REGULAR_EXPRESSION "Skipped: ")
  return()
endif()
add_test(NAME abi COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/abi.py
                          $<TARGET_FILE:kerf> --compiler=${CMAKE_C_COMPILER})
set_tests_properties(abi PROPERTIES LABELS cpu)
