if(NOT TARGET benchdnn_graph)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(random_graphs ${sources})
target_include_directories(random_graphs PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(random_graphs PRIVATE benchdnn_graph_parts kerf_ops OpenMP::OpenMP_CXX)
# It spends its time in the library and the reference.
target_compile_options(random_graphs PRIVATE -O0)

file(GLOB cases CONFIGURE_DEPENDS cases/*.json)
add_test(NAME random_graphs COMMAND random_graphs --count=1000 --every-op)
add_test(NAME random_graphs_that_once_failed COMMAND random_graphs ${cases})
add_test(NAME random_graphs_shrink_a_wrong_result COMMAND random_graphs --count=16 --plant=order)
add_test(NAME random_graphs_shrink_a_crash COMMAND random_graphs --count=16 --plant=crash)
set_tests_properties(random_graphs_shrink_a_wrong_result PROPERTIES PASS_REGULAR_EXPRESSION
                     "shrunk from [0-9][0-9] ops to Subtract, [^\n]*\n  max: tensor")
set_tests_properties(random_graphs_shrink_a_crash PROPERTIES PASS_REGULAR_EXPRESSION
                     "shrunk from [0-9][0-9] ops to Subtract, [^\n]*\n  max: ended by signal")
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS cpu ENVIRONMENT OMP_WAIT_POLICY=passive)

# Each new kernel costs a run of a compiler.
if(COMMAND kerf_use_stand_ins)
  add_test(NAME random_graphs_on_cuda COMMAND random_graphs --engine=cuda --one-way --count=10)
  kerf_use_stand_ins(random_graphs_on_cuda)
endif()
if(COMMAND kerf_use_test_driver)
  add_test(NAME random_graphs_on_level_zero COMMAND random_graphs --engine=level_zero --one-way --count=3)
  kerf_use_test_driver(random_graphs_on_level_zero)
endif()
