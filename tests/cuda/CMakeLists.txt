if(NOT KERF_WITH_CUDA)
  return()
endif()

# Makes a test run on the stand-ins. Further arguments add to its environment or override it.
function(kerf_use_stand_ins test)
  set(environment KERF_CUDA_LIBRARY=$<TARGET_SONAME_FILE:kerf_cuda_stand_in>
                  KERF_NVRTC_LIBRARY=$<TARGET_FILE:kerf_nvrtc_stand_in> KERF_CACHE_DIR=
                  KERF_CUDA_KERNELS=own ${ARGN})
  set_tests_properties(${test} PROPERTIES LABELS cuda ENVIRONMENT "${environment}")
endfunction()

kerf_add_test(cuda_test kerf_harness kerf_cuda_stand_in kerf_nvrtc_stand_in)
target_sources(cuda_test PRIVATE ../api/api.cpp)
# These tests spend their time in the library, so a quick build is worth more than quick code.
target_compile_options(cuda_test PRIVATE -O0)
set_source_files_properties(loading_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            KERF_TOOLKIT_LIBRARIES="${kerf_cuda_libraries}")

# The pitfalls put their tensors between guard pages of their own, in the host's memory.
# Each new graph costs a run of the host's compiler, so the sweeps over variants take one policy.
set(sweeps *EveryPattern* *AttributesOf* *OperandsOf* *AxesOf* *GroupsOf* *AMaskOfEvery*
           *MaskedTiles* *EdgesOfTiles* *AttentionCompiles* *WidensItsAnchor* *EveryOrder*)
list(JOIN sweeps : sweeps)
add_test(NAME cuda_pitfalls COMMAND pitfalls_test --gtest_filter=*/cuda_max)
add_test(NAME cuda_pitfalls_other_policies COMMAND pitfalls_test
         --gtest_filter=*/cuda_*-*/cuda_max:${sweeps})
kerf_use_stand_ins(cuda_pitfalls KERF_STAND_IN_HOST_MEMORY=1)
kerf_use_stand_ins(cuda_pitfalls_other_policies KERF_STAND_IN_HOST_MEMORY=1)
add_test(NAME cuda_kv_cache COMMAND extra_ops_test --gtest_filter=*DecodingReadsOnly*/cuda_max)
kerf_use_stand_ins(cuda_kv_cache KERF_STAND_IN_HOST_MEMORY=1)

if(KERF_BUILD_DRIVER)
  add_test(NAME cuda_ops COMMAND driver_test --gtest_filter=*/cuda)
  kerf_use_stand_ins(cuda_ops)
  add_test(NAME cuda_driver_run COMMAND benchdnn_graph --engine=cuda --mode=CP --fix-times-per-prb=3
           --profile --policy=max,debug --case=${PROJECT_SOURCE_DIR}/workloads/small_mlp_f32.json)
  kerf_use_stand_ins(cuda_driver_run)
  add_subdirectory(workloads)
  if(KERF_WITH_CUDNN)
    add_subdirectory(vendors)
  endif()
endif()
kerf_use_stand_ins(cuda_test KERF_STAND_IN_DEVICES=90,80,75,130 ${library_stand_ins})
