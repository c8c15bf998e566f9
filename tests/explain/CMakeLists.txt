kerf_add_test(explain_test kerf_harness)
target_sources(explain_test PRIVATE ../api/api.cpp)
# These tests spend their time in the library, so a quick build is worth more than quick code.
target_compile_options(explain_test PRIVATE -O0)

find_package(Python3 3.11 COMPONENTS Interpreter)
if(TARGET benchdnn_graph AND Python3_FOUND)
  add_test(NAME driver_explains COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/driver.py
                                        $<TARGET_FILE:benchdnn_graph> ${PROJECT_SOURCE_DIR})
  set_tests_properties(driver_explains PROPERTIES LABELS cpu SKIP_RETURN_CODE 77)
endif()
