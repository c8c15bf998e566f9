if(NOT TARGET kerf_dnnl)
  return()
endif()

# One program, written for oneDNN Graph, must meet the same expectations on libdnnl itself, with
# the drop-in preloaded, and with the drop-in linked first.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(compat_cases OBJECT ${sources} ../api/heap_counter.cpp)
target_include_directories(compat_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(compat_cases PUBLIC GTest::gtest_main DNNL::dnnl ${CMAKE_DL_LIBS})
target_compile_options(compat_cases PRIVATE -O0) # quick to build
add_executable(compat_test)
target_link_libraries(compat_test PRIVATE compat_cases)
add_executable(compat_linked_test)
target_link_libraries(compat_linked_test PRIVATE kerf::dnnl compat_cases)
add_dependencies(compat_test kerf_dnnl)

function(kerf_add_compat_test name program served_by)
  add_test(NAME ${name} COMMAND ${program})
  set_tests_properties(${name} PROPERTIES LABELS cpu ENVIRONMENT "SERVED_BY=${served_by};${ARGN}")
endfunction()
kerf_add_compat_test(compat_on_onednn compat_test libdnnl)
kerf_add_compat_test(compat_preloaded compat_test libkerf_dnnl LD_PRELOAD=$<TARGET_FILE:kerf_dnnl>)
kerf_add_compat_test(compat_linked_first compat_linked_test libkerf_dnnl)
# libdnnl has leaks of its own, and a preloaded library keeps the sanitizer from naming functions.
set_tests_properties(compat_on_onednn compat_preloaded PROPERTIES
                     ENVIRONMENT_MODIFICATION ASAN_OPTIONS=string_append::detect_leaks=0)

add_test(NAME compat_exports
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:kerf_dnnl>
                 "-DINCLUDES=$<TARGET_PROPERTY:DNNL::dnnl,INTERFACE_INCLUDE_DIRECTORIES>"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
set_tests_properties(compat_exports PROPERTIES LABELS cpu)
