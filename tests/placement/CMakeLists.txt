# Where the Level Zero tools are missing, a test in that folder says so.
if(NOT (COMMAND kerf_use_stand_ins AND COMMAND kerf_use_test_driver))
  return()
endif()

kerf_add_test(placement_test kerf_harness kerf_cuda_stand_in kerf_nvrtc_stand_in ${CMAKE_DL_LIBS})
target_sources(placement_test PRIVATE ../api/api.cpp)
# These tests spend their time in the library, so a quick build is worth more than quick code.
target_compile_options(placement_test PRIVATE -O0)
set_source_files_properties(placement_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            "EXAMPLE=\"$<TARGET_FILE:kerf_example_backend>\"")
add_dependencies(placement_test kerf_example_backend kerf_level_zero_driver)

kerf_use_stand_ins(placement_test)
get_test_property(placement_test ENVIRONMENT cuda_environment)
kerf_use_test_driver(placement_test ${cuda_environment} KERF_TEST_DRIVER_NO_SUB_GROUPS=1)
set_tests_properties(placement_test PROPERTIES LABELS "cuda;level_zero")
