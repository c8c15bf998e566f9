add_library(kerf_faulty_backend MODULE faulty.c)
target_link_libraries(kerf_faulty_backend PRIVATE kerf::kerf)

kerf_add_test(backends_test kerf_harness ${CMAKE_DL_LIBS})
target_sources(backends_test PRIVATE ../api/api.cpp ../api/heap_counter.cpp)
# These tests spend their time in the library, so a quick build is worth more than quick code.
target_compile_options(backends_test PRIVATE -O0)
set_source_files_properties(library_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "EXAMPLE=\"$<TARGET_FILE:kerf_example_backend>\";FAULTY=\"$<TARGET_FILE:kerf_faulty_backend>\";PLAIN=\"$<TARGET_FILE:kerf>\"")
add_dependencies(backends_test kerf_example_backend kerf_faulty_backend)

if(TARGET benchdnn_graph)
  add_test(NAME driver_attaches_a_backend COMMAND benchdnn_graph --mode=CP --fix-times-per-prb=3
           --profile --backend=$<TARGET_FILE:kerf_example_backend> --policy=max,fusion
           --compile=partitions,exact --case=${CMAKE_CURRENT_SOURCE_DIR}/dense.json)
  set_tests_properties(driver_attaches_a_backend PROPERTIES LABELS cpu
                       PASS_REGULAR_EXPRESSION "example:dense_relu.*tests:4 passed:4")
endif()
