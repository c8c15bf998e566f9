if(NOT KERF_WITH_LEVEL_ZERO)
  return()
endif()

if(KERF_BUILD_DRIVER)
  add_executable(level_zero_workloads_test ../cuda/workloads/workloads_test.cpp)
  target_link_libraries(level_zero_workloads_test PRIVATE GTest::gtest_main benchdnn_graph_parts)
  target_compile_options(level_zero_workloads_test PRIVATE -O0)
  target_compile_definitions(level_zero_workloads_test
                             PRIVATE KERF_TESTED_ENGINE=KERF_ENGINE_LEVEL_ZERO
                                     KERF_WORKLOADS="${PROJECT_SOURCE_DIR}/workloads")
  set(all_ops driver_test --gtest_filter=*/level_zero)
  set(control_flow benchdnn_graph --engine=level_zero --policy=max,fusion,debug
                   --force-large-partition=false,true --case=${PROJECT_SOURCE_DIR}/tests/flow/loop.json)

  # For the machine's own GPU, with `ctest -C intel_gpu -L intel_gpu`.
  add_test(NAME intel_gpu_ops CONFIGURATIONS intel_gpu COMMAND ${all_ops})
  add_test(NAME intel_gpu_workloads CONFIGURATIONS intel_gpu COMMAND level_zero_workloads_test)
  add_test(NAME intel_gpu_control_flow CONFIGURATIONS intel_gpu COMMAND ${control_flow})
  set_tests_properties(intel_gpu_ops intel_gpu_workloads intel_gpu_control_flow PROPERTIES
                       LABELS intel_gpu FAIL_REGULAR_EXPRESSION "SKIPPED;MISTRUSTED" TIMEOUT 7200)
endif()

option(KERF_REQUIRE_LEVEL_ZERO_TOOLS "Fail, instead of skipping, if the tests lack a tool" OFF)
add_subdirectory(driver)
find_library(KERF_LEVEL_ZERO_LOADER ze_loader)
if(NOT (TARGET kerf_level_zero_driver AND KERF_OPENCL_CPU_ICD AND KERF_LEVEL_ZERO_LOADER))
  add_test(NAME level_zero_tools_are_installed COMMAND sh -c
           "echo 'The loader, ocloc or the OpenCL run time is missing: see doc/level_zero.md'; exit 1")
  set_tests_properties(level_zero_tools_are_installed PROPERTIES LABELS level_zero)
  if(NOT KERF_REQUIRE_LEVEL_ZERO_TOOLS)
    set_tests_properties(level_zero_tools_are_installed PROPERTIES SKIP_RETURN_CODE 1)
  endif()
  return()
endif()

# Makes a test run on the test driver. Further arguments add to its environment or override it.
function(kerf_use_test_driver test)
  # The OpenCL run time needs the libstdc++ beside it, and its idle threads would spin.
  cmake_path(GET KERF_OPENCL_LIBRARY PARENT_PATH libraries)
  set(environment ZE_ENABLE_ALT_DRIVERS=$<TARGET_FILE:kerf_level_zero_driver>
                  ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1
                  OCL_ICD_VENDORS=${KERF_OPENCL_CPU_ICD} LD_PRELOAD=${libraries}/libstdc++.so.6
                  DPCPP_CPU_NUM_CUS=1 KERF_CACHE_DIR= ${ARGN})
  set_tests_properties(${test} PROPERTIES LABELS level_zero ENVIRONMENT "${environment}")
endfunction()

kerf_add_test(level_zero_test kerf_harness ${KERF_LEVEL_ZERO_LOADER} ${CMAKE_DL_LIBS})
target_sources(level_zero_test PRIVATE ../api/api.cpp)
target_include_directories(level_zero_test SYSTEM PRIVATE ${KERF_LEVEL_ZERO_INCLUDE_DIR})
target_compile_options(level_zero_test PRIVATE -O0)
add_dependencies(level_zero_test kerf_level_zero_driver)
kerf_use_test_driver(level_zero_test)

# Adds a test whose kernels are built many at a time, and left in a folder for level_zero_machine_code.
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels)
function(kerf_add_batched_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" CONFIGURATIONS "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} CONFIGURATIONS ${test_CONFIGURATIONS} COMMAND ${test_COMMAND})
  kerf_use_test_driver(${name} KERF_OCLOC_LIBRARY=$<TARGET_FILE:kerf_ocloc_stand_in>
                       KERF_TEST_DRIVER_KERNELS=${kernels} ${test_ENVIRONMENT})
  # A filter that matches nothing means that the engine is missing.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED;MISTRUSTED;] 0 tests"
                       FIXTURES_REQUIRED level_zero_folder TIMEOUT 7200)
  set_property(DIRECTORY APPEND PROPERTY batched_tests ${name})
endfunction()
add_test(NAME level_zero_empty_folder COMMAND sh -c "rm -rf \"$0\" && mkdir \"$0\"" ${kernels})
set_tests_properties(level_zero_empty_folder PROPERTIES LABELS level_zero
                                                        FIXTURES_SETUP level_zero_folder)

# The dynamic linker would only warn if a library to preload were missing.
cmake_path(GET KERF_OPENCL_LIBRARY PARENT_PATH libraries)
set(newer_loader ${libraries}/libze_loader.so.1)
if(KERF_SANITIZER)
  # A sanitizer's dlopen does not search beside the library that calls it.
  set(its_layers LD_LIBRARY_PATH=${libraries})
endif()
kerf_add_batched_test(level_zero_newer_loader
                      COMMAND sh -c "ls \"$0\" && exec \"$1\" --gtest_filter=LevelZero.*"
                              ${newer_loader} $<TARGET_FILE:level_zero_test>
                      ENVIRONMENT LD_PRELOAD=${libraries}/libstdc++.so.6:${newer_loader} ${its_layers})

set(emulated KERF_TEST_DRIVER_EMULATE_SUB_GROUPS=1)
# These put their tensors between guard pages of their own, in the host's memory.
set(on_host KERF_TEST_DRIVER_HOST_MEMORY=1 ${emulated})
set(sweeps *Every* *AttributesOf* *OperandsOf* *AxesOf* *GroupsOf* *MaskedTiles* *EdgesOfTiles*
           *LevelsOff*)
list(JOIN sweeps : sweeps)
kerf_add_batched_test(level_zero_pitfalls ENVIRONMENT ${on_host}
                      COMMAND pitfalls_test --gtest_filter=*/level_zero_*:-${sweeps})
kerf_add_batched_test(level_zero_all_pitfalls CONFIGURATIONS full ENVIRONMENT ${on_host}
                      COMMAND pitfalls_test --gtest_filter=*/level_zero_*)

kerf_add_batched_test(level_zero_kv_cache ENVIRONMENT ${on_host}
                      COMMAND extra_ops_test --gtest_filter=*DecodingReadsOnly*/level_zero_max)

if(KERF_BUILD_DRIVER)
  kerf_add_batched_test(level_zero_ops COMMAND driver_test --gtest_filter=*OnceEach/level_zero)
  kerf_add_batched_test(level_zero_all_ops CONFIGURATIONS full ENVIRONMENT ${emulated}
                        COMMAND ${all_ops})
  kerf_add_batched_test(level_zero_control_flow ENVIRONMENT ${emulated} COMMAND ${control_flow})
  kerf_add_batched_test(level_zero_workloads ENVIRONMENT ${emulated}
                        COMMAND level_zero_workloads_test)
  # Between them, these have tiles of each kind, products with a vector and reductions.
  set(sample attention_causal_f32 attention_decode_bf16 gated_mlp_decode_int4 unet_block_f32
             bert_layer_bf16)
  list(TRANSFORM sample PREPEND *OnePartition/)
  list(JOIN sample : sample)
  kerf_add_batched_test(level_zero_with_sub_groups
                        COMMAND level_zero_workloads_test --gtest_filter=${sample})
  kerf_add_batched_test(level_zero_without_sub_groups ENVIRONMENT KERF_TEST_DRIVER_NO_SUB_GROUPS=1
                        COMMAND level_zero_workloads_test --gtest_filter=${sample})
endif()

add_test(NAME level_zero_machine_code COMMAND level_zero_machine_code ${kernels} 96)
add_test(NAME level_zero_all_machine_code CONFIGURATIONS full
         COMMAND level_zero_machine_code ${kernels})
get_directory_property(batched_tests batched_tests)
set_tests_properties(level_zero_machine_code level_zero_all_machine_code PROPERTIES
                     LABELS level_zero DEPENDS "${batched_tests}" TIMEOUT 7200)
# Intel's compiler gives operator delete a wrong size for some of its own objects.
set_tests_properties(level_zero_machine_code level_zero_all_machine_code PROPERTIES
                     ENVIRONMENT_MODIFICATION ASAN_OPTIONS=string_append::new_delete_type_mismatch=0)
