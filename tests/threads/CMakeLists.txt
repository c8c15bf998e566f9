# `./dev tsan` builds this target, and runs the tests with the label `threads`.
add_custom_target(threaded_tests)

# Call it after whatever else sets the test's labels.
function(kerf_mark_threaded test program)
  set_property(TEST ${test} APPEND PROPERTY LABELS threads)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT OMP_NUM_THREADS=2)
  add_dependencies(threaded_tests ${program} ${ARGN})
endfunction()

kerf_add_test(threads_test kerf::kerf)
# These tests spend their time in the library, so a quick build is worth more than quick code.
target_compile_options(threads_test PRIVATE -O0)
kerf_mark_threaded(threads_test threads_test)
if(COMMAND kerf_use_stand_ins)
  add_test(NAME cuda_threads_test COMMAND threads_test)
  kerf_use_stand_ins(cuda_threads_test KERF_STAND_IN_HOST_MEMORY=1)
  kerf_mark_threaded(cuda_threads_test threads_test kerf_cuda_stand_in kerf_nvrtc_stand_in)
endif()

if(NOT KERF_SANITIZER STREQUAL "thread")
  return()
endif()

# The threaded tests of other folders. Their whole programs would take minutes more to build.
function(kerf_add_excerpt name filter)
  cmake_parse_arguments(PARSE_ARGV 2 excerpt "" "" "SOURCES;LIBRARIES")
  list(TRANSFORM excerpt_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/tests/)
  add_executable(${name} EXCLUDE_FROM_ALL ${excerpt_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${excerpt_LIBRARIES})
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "] 0 tests")
endfunction()

kerf_add_excerpt(threads_of_api *Thread*
                 SOURCES api/executable_test.cpp api/graph_test.cpp api/api.cpp api/heap_counter.cpp
                 LIBRARIES kerf_harness)
kerf_mark_threaded(threads_of_api threads_of_api)

kerf_add_excerpt(threads_of_constants *Thread*
                 SOURCES compiler/constant_store_test.cpp compiler/fake_backend.cpp
                 LIBRARIES kerf_compiler kerf_ops)
kerf_mark_threaded(threads_of_constants threads_of_constants)

kerf_add_excerpt(threads_of_pitfalls *Thread*/cpu_*
                 SOURCES pitfalls/state_test.cpp pitfalls/pitfall.cpp
                 LIBRARIES kerf_harness OpenMP::OpenMP_CXX)
target_compile_definitions(threads_of_pitfalls PRIVATE LOCALE_FOLDER="")
kerf_mark_threaded(threads_of_pitfalls threads_of_pitfalls)

if(COMMAND kerf_use_stand_ins)
  kerf_add_excerpt(threads_of_cuda *Thread*
                   SOURCES cuda/graph_test.cpp cuda/stream_test.cpp cuda/fixture.cpp api/api.cpp
                   LIBRARIES kerf_harness kerf_cuda_stand_in kerf_nvrtc_stand_in)
  kerf_use_stand_ins(threads_of_cuda)
  kerf_mark_threaded(threads_of_cuda threads_of_cuda)
endif()

if(COMMAND kerf_use_test_driver)
  kerf_add_excerpt(threads_of_level_zero *Thread* SOURCES level_zero/stream_test.cpp api/api.cpp
                   LIBRARIES kerf_harness ${KERF_LEVEL_ZERO_LOADER} ${CMAKE_DL_LIBS})
  target_include_directories(threads_of_level_zero SYSTEM PRIVATE ${KERF_LEVEL_ZERO_INCLUDE_DIR})
  kerf_use_test_driver(threads_of_level_zero)
  kerf_mark_threaded(threads_of_level_zero threads_of_level_zero kerf_level_zero_driver)
endif()

if(TARGET placement_test)
  kerf_add_excerpt(threads_of_placement *Thread* SOURCES placement/placement_test.cpp api/api.cpp
                   LIBRARIES kerf_harness kerf_cuda_stand_in kerf_nvrtc_stand_in ${CMAKE_DL_LIBS})
  target_compile_definitions(threads_of_placement
                             PRIVATE EXAMPLE="$<TARGET_FILE:kerf_example_backend>")
  kerf_use_stand_ins(threads_of_placement)
  get_test_property(threads_of_placement ENVIRONMENT cuda_environment)
  kerf_use_test_driver(threads_of_placement ${cuda_environment} KERF_TEST_DRIVER_NO_SUB_GROUPS=1)
  kerf_mark_threaded(threads_of_placement threads_of_placement kerf_example_backend
                     kerf_level_zero_driver)
endif()
