if(NOT KERF_WITH_ONEDNN)
  return()
endif()

kerf_add_test(onednn_test kerf_cpu kerf_ops kerf_test_support)
target_sources(onednn_test PRIVATE ../passes/sketch.cpp)
set_tests_properties(onednn_test PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

# A program that loaded GCC's OpenMP first gives oneDNN that one, while Kerf keeps Clang's.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT KERF_SANITIZER)
  add_test(NAME onednn_with_two_openmps COMMAND onednn_test --gtest_filter=*Thread*)
  set_tests_properties(onednn_with_two_openmps PROPERTIES LABELS cpu
                       ENVIRONMENT "LD_PRELOAD=libgomp.so.1;OMP_WAIT_POLICY=passive")
endif()

# Other tests again, with oneDNN's primitives wherever they apply.
function(kerf_add_onednn_run name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS cpu
                       ENVIRONMENT "KERF_CPU_KERNELS=onednn;OMP_WAIT_POLICY=passive"
                       FAIL_REGULAR_EXPRESSION MISTRUSTED)
endfunction()

kerf_add_onednn_run(pitfalls_on_onednn pitfalls_test --gtest_filter=*/cpu_max)
kerf_add_onednn_run(cpu_test_on_onednn cpu_test
                    --gtest_filter=MatMul.*:Epilogues.*:Convolution.*:Pool.*)
if(TARGET benchdnn_graph)
  foreach(name IN ITEMS small_mlp_f32 bert_layer_bf16 bottlenecks_int8)
    kerf_add_onednn_run(workload_${name}_on_onednn benchdnn_graph --mode=C
                        --case=${PROJECT_SOURCE_DIR}/workloads/${name}.json)
  endforeach()
endif()
