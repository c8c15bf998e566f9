find_package(benchmark CONFIG REQUIRED)

# One program for each file.
file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE kerf::kerf benchmark::benchmark_main)
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# The public API does not show the memory planner on its own.
target_link_libraries(scaling_benchmark PRIVATE kerf_compiler)

if(TARGET kerf_dnnl)
  add_subdirectory(race)
endif()
