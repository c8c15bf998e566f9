# Builds as part of Kerf, or alone against an installed Kerf:
#   cmake -S examples/backend -B build-backend -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(kerf_example_backend LANGUAGES C CXX)

if(NOT TARGET kerf::kerf)
  find_package(kerf 0.1 REQUIRED)
endif()
enable_testing()

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(kerf_example_backend MODULE backend.c dense_relu.c)
target_link_libraries(kerf_example_backend PRIVATE kerf::kerf)
target_compile_options(kerf_example_backend PRIVATE -pedantic-errors)

add_executable(example_use_backend use_backend.cpp)
target_link_libraries(example_use_backend PRIVATE kerf::kerf)
target_compile_options(example_use_backend PRIVATE -pedantic-errors)
add_dependencies(example_use_backend kerf_example_backend)
add_test(NAME example_backend COMMAND example_use_backend $<TARGET_FILE:kerf_example_backend>)
set_tests_properties(example_backend PROPERTIES LABELS cpu)
