find_package(GTest CONFIG REQUIRED)

# conda's GoogleTest needs the libstdc++ beside it, which may be newer than the system's.
get_target_property(gtest_library GTest::gtest LOCATION)
cmake_path(REPLACE_FILENAME gtest_library libstdc++.so.6 OUTPUT_VARIABLE gtest_runtime)
if(EXISTS ${gtest_runtime})
  target_link_libraries(GTest::gtest INTERFACE ${gtest_runtime})
endif()

# One test program from every .cpp file of the calling folder.
function(kerf_add_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARGN})
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS cpu)
endfunction()

file(GLOB test_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(test_list IN LISTS test_lists)
  cmake_path(GET test_list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

foreach(program IN ITEMS benchdnn_graph driver_test extra_ops_test level_zero_machine_code
                         level_zero_test level_zero_workloads_test pitfalls_test placement_test
                         random_graphs threads_of_level_zero threads_of_placement)
  if(KERF_SANITIZER AND TARGET ${program})
    target_sources(${program} PRIVATE shallow_dlopen.c)
  endif()
endforeach()
