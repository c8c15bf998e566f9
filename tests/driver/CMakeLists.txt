if(NOT TARGET benchdnn_graph)
  return()
endif()

kerf_add_test(driver_test benchdnn_graph_parts nlohmann_json::nlohmann_json kerf_ops)

# Runs the driver. A mistrusted case proves nothing, so it fails here.
function(kerf_add_driver_run name)
  add_test(NAME ${name} COMMAND benchdnn_graph ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS cpu FAIL_REGULAR_EXPRESSION MISTRUSTED)
endfunction()

file(GLOB workloads CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workloads/*.json)
set(ways --policy=max,fusion,debug --force-large-partition=false,true)
if(KERF_SANITIZER)
  # Kernels are some ten times slower there. Smaller tests cover the other ways.
  set(ways --policy=max)
endif()
foreach(workload IN LISTS workloads)
  cmake_path(GET workload STEM name)
  kerf_add_driver_run(workload_${name} --mode=C ${ways} --case=${workload})
endforeach()
kerf_add_driver_run(workloads_are_one_partition --mode=P --fix-times-per-prb=1 --max-ms-per-prb=1
                    --expected-n-partitions=1 --case ${workloads})

# With all of workloads/ as its cases, this script takes minutes.
list(FILTER workloads INCLUDE REGEX "small_mlp|mobilenet|bottlenecks|attention_masked")
add_test(NAME workloads_survive_saving COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/save_and_load.sh
                                               $<TARGET_FILE:benchdnn_graph> ${workloads})
set_tests_properties(workloads_survive_saving PROPERTIES LABELS cpu)

# Attention must never store its 134 MB of scores. A sanitizer's own memory would swamp the figure.
if(NOT KERF_SANITIZER)
  kerf_add_driver_run(causal_attention_peaks_under_80_mb --mode=P --fix-times-per-prb=1
                      --case=${PROJECT_SOURCE_DIR}/workloads/attention_causal_f32.json)
  set_tests_properties(causal_attention_peaks_under_80_mb PROPERTIES ENVIRONMENT OMP_NUM_THREADS=2
                       PASS_REGULAR_EXPRESSION "process: [1-7][0-9]\\.[0-9] MB\ntests:1 passed:1 ")
endif()

# One flipped step spreads through later 8-bit layers, so this workload has the widest limits.
set(deep_int8 --case=${PROJECT_SOURCE_DIR}/workloads/bottlenecks_int8.json)
kerf_add_driver_run(planted_faults_fail_in_deep_int8 --plant-fault=element --fault-size=0.25
                    ${deep_int8} --plant-fault=scale --fault-size=0.02 ${deep_int8})
set_tests_properties(planted_faults_fail_in_deep_int8 PROPERTIES PASS_REGULAR_EXPRESSION
                     "tests:2 passed:0 .* invalid_arguments:0 failed:2 ")

add_test(NAME corpus_test_graph_ci
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_corpus $<TARGET_FILE:benchdnn_graph> test_graph_ci)
set_tests_properties(corpus_test_graph_ci PROPERTIES LABELS corpus SKIP_RETURN_CODE 77)
