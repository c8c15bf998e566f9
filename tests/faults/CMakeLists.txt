kerf_add_test(faults_test kerf_harness)
# These tests spend their time in the library, so a quick build is worth more than quick code.
set_source_files_properties(allocation_test.cpp lifetime_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(faults_test PRIVATE $<$<BOOL:${KERF_SANITIZER}>:KERF_SANITIZER>)

# An executable is mostly made of what the other cases try, so one kind of shortage is enough there.
set_tests_properties(faults_test PROPERTIES ENVIRONMENT
                     "OMP_NUM_THREADS=2;GTEST_FILTER=*Allocations*:-*Executable/lasting:*Loading/lasting")
add_test(NAME faults_lifetimes COMMAND faults_test --gtest_filter=-*Allocations*)
add_test(NAME faults_from_every_caller CONFIGURATIONS full
         COMMAND faults_test --gtest_filter=*Allocations*)
set_tests_properties(faults_lifetimes faults_from_every_caller PROPERTIES LABELS cpu
                     ENVIRONMENT "OMP_NUM_THREADS=2;KERF_FAILED_ALLOCATIONS=callers")
add_test(NAME faults_of_each_allocation COMMAND faults_test
         --gtest_filter=*.Compiling/brief:*.ExecutingAndDestroying/*:*.Explaining/brief)
add_test(NAME faults_of_all_allocations CONFIGURATIONS full
         COMMAND faults_test --gtest_filter=*Allocations*)
set_tests_properties(faults_of_each_allocation faults_of_all_allocations PROPERTIES LABELS cpu
                     ENVIRONMENT "OMP_NUM_THREADS=2;KERF_FAILED_ALLOCATIONS=all")

if(COMMAND kerf_use_stand_ins)
  set(cases First* *.Compiling/lasting *Destroying* *SeededOrders Callbacks.* LateCalls.*)
  list(JOIN cases : cases)
  add_test(NAME cuda_faults COMMAND faults_test --gtest_filter=${cases})
  add_test(NAME cuda_all_faults CONFIGURATIONS full COMMAND faults_test --gtest_filter=-FlatMemory.*)
  kerf_use_stand_ins(cuda_faults KERF_STAND_IN_HOST_MEMORY=1)
  kerf_use_stand_ins(cuda_all_faults KERF_STAND_IN_HOST_MEMORY=1)
  add_dependencies(faults_test kerf_cuda_stand_in kerf_nvrtc_stand_in)
endif()
