# Builds as part of Kerf, or alone against an installed Kerf:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(kerf_examples LANGUAGES C CXX)

if(NOT TARGET kerf::kerf)
  find_package(kerf 0.1 REQUIRED)
endif()
enable_testing()

# The oldest languages that the headers promise.
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

foreach(source IN ITEMS linear_layer.c attention.cpp framework_loop.cpp changing_shapes.cpp
                        generate.cpp optimizer.cpp inspect_graph.cpp saved_model.cpp)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE kerf::kerf)
  target_compile_options(example_${name} PRIVATE -pedantic-errors)
  add_test(NAME example_${name} COMMAND example_${name})
  set_tests_properties(example_${name} PROPERTIES LABELS cpu)
endforeach()
# It needs a model, which tests/torch gives it.
add_executable(example_run_model run_model.c)
target_link_libraries(example_run_model PRIVATE kerf::kerf)
target_compile_options(example_run_model PRIVATE -pedantic-errors)
# Outside Kerf's build, that folder is a project of its own.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_subdirectory(backend)
endif()
