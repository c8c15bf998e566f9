if(NOT TARGET benchdnn_graph)
  return()
endif()

add_library(fuzz_targets OBJECT api_calls.cpp driver_flags.cpp graph_json.cpp saved_model.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(fuzz_targets SYSTEM PRIVATE ${KERF_XXHASH_INCLUDE_DIR})
target_compile_definitions(fuzz_targets PUBLIC KERF_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(fuzz_targets PUBLIC benchdnn_graph_parts kerf_ops)
# They spend their time in the library and the driver.
target_compile_options(fuzz_targets PUBLIC -O0)

add_executable(fuzz_replay replay.cpp)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)
add_test(NAME fuzz_replay COMMAND fuzz_replay)
set_tests_properties(fuzz_replay PROPERTIES LABELS cpu)

if(KERF_SANITIZER STREQUAL "address")
  file(GLOB sources CONFIGURE_DEPENDS fuzzer/*.cpp ../random/builder.cpp ../random/*recipes.cpp)
  add_executable(fuzzer EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # They take no part in what is tested, and run before each input.
  file(GLOB mutators fuzzer/*.cpp)
  set_source_files_properties(${mutators} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
