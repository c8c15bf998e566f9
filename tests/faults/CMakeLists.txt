kerf_add_test(faults_test kerf_harness)
# These tests spend their time in the library, so a quick build is worth more than quick code.
set_source_files_properties(allocation_test.cpp lifetime_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(faults_test PRIVATE $<$<BOOL:${KERF_SANITIZER}>:KERF_SANITIZER>)
