find_package(CLI11 2.3 CONFIG REQUIRED)

# Everything but main(), so that tests can call the parts.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources main.cpp run/onednn_executable.cpp)
add_library(benchdnn_graph_parts STATIC ${sources})
target_include_directories(benchdnn_graph_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(benchdnn_graph_parts PUBLIC kerf
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
target_compile_options(benchdnn_graph_parts PRIVATE $<$<CONFIG:Release>:-O2>)
# These are of no use unless they are optimised, in any build type.
set_source_files_properties(reference/product.cpp profile/peaks.cpp PROPERTIES COMPILE_OPTIONS
                            "-O3;-ffp-contract=fast")
# These touch every element. Without contraction, their bits are the same on every processor.
set_source_files_properties(case/types.cpp check/expectation.cpp data/fill.cpp reference/evaluate.cpp
                            PROPERTIES COMPILE_OPTIONS
                            "-O3;-fno-trapping-math;-ffp-contract=off")
# These are slow to optimise and gain nothing from it.
set_source_files_properties(flags.cpp inspect.cpp options.cpp case/case_json.cpp profile/profile_report.cpp
                            report/files.cpp report/perf_template.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)
if(KERF_SANITIZER)
  # Checked, the reference's products would take most of the tests' time.
  set_property(SOURCE reference/product.cpp profile/peaks.cpp APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize=all)
  set(readers ${sources})
  list(FILTER readers EXCLUDE REGEX "^(check|data|profile|reference)/|types.cpp")
  set_property(SOURCE ${readers} APPEND PROPERTY COMPILE_OPTIONS ${kerf_fuzz_coverage})
endif()

if(KERF_WITH_ONEDNN)
  get_target_property(onednn_includes DNNL::dnnl INTERFACE_INCLUDE_DIRECTORIES)
  find_file(onednn_header_path oneapi/dnnl/dnnl_graph.hpp HINTS ${onednn_includes} REQUIRED NO_CACHE)
  file(READ ${onednn_header_path} onednn_header)
  # Lists the members of an enum in that header as {"name", scope::name} pairs.
  function(list_onednn_enum result scope)
    string(REGEX REPLACE ".*::" "" enum ${scope})
    string(REGEX MATCH "class ${ARGN}[ :].*" body "${onednn_header}")
    string(REGEX MATCH "enum class ${enum} {[^}]*}" body "${body}")
    string(REGEX REPLACE "//[^\n]*" "" body "${body}")
    string(REGEX MATCHALL "[A-Za-z0-9_]+[ \n]*=" names "${body}")
    list(TRANSFORM names REPLACE "([A-Za-z0-9_]+)[ \n]*=" "{\"\\1\", ${scope}::\\1}")
    list(JOIN names ",\n" pairs)
    set(${result} "${pairs}" PARENT_SCOPE)
  endfunction()
  list_onednn_enum(onednn_kinds dnnl::graph::op::kind op)
  list_onednn_enum(onednn_attributes dnnl::graph::op::attr op)
  list_onednn_enum(onednn_types dnnl::graph::logical_tensor::data_type logical_tensor)
  configure_file(run/onednn_names.hpp.in generated/onednn_names.hpp @ONLY)

  target_sources(benchdnn_graph_parts PRIVATE run/onednn_executable.cpp)
  target_include_directories(benchdnn_graph_parts SYSTEM
                             PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_compile_definitions(benchdnn_graph_parts PUBLIC KERF_WITH_ONEDNN)
  target_link_libraries(benchdnn_graph_parts PRIVATE DNNL::dnnl)
endif()

add_executable(benchdnn_graph main.cpp)
target_link_libraries(benchdnn_graph PRIVATE benchdnn_graph_parts)
