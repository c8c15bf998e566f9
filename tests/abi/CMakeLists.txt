find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME abi COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/abi.py
                          $<TARGET_FILE:kerf> --compiler=${CMAKE_C_COMPILER})
set_tests_properties(abi PROPERTIES LABELS cpu)
