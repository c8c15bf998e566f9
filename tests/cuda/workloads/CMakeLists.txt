kerf_add_test(cuda_workloads_test benchdnn_graph_parts)
target_compile_definitions(cuda_workloads_test
                           PRIVATE KERF_WORKLOADS="${PROJECT_SOURCE_DIR}/workloads")
kerf_use_stand_ins(cuda_workloads_test GTEST_FILTER=-*OtherPolicies*)
