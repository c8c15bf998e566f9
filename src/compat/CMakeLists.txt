# libkerf_dnnl.so: oneDNN Graph's C ABI on Kerf's public API.
get_target_property(onednn_includes DNNL::dnnl INTERFACE_INCLUDE_DIRECTORIES)
find_path(onednn_headers dnnl_graph.hpp HINTS ${onednn_includes} PATH_SUFFIXES oneapi/dnnl
          REQUIRED NO_CACHE)
set(kerf_header ${PROJECT_SOURCE_DIR}/include/kerf/c/base.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kerf_header})

# Op kinds, attributes and types correspond by name, so the tables come from the headers.
file(READ ${onednn_headers}/dnnl_graph.hpp text)
string(REGEX MATCHALL "[A-Z][A-Za-z0-9]*[ \n]*= dnnl_graph_op_[a-z0-9_]+" kinds "${text}")
list(TRANSFORM kinds REPLACE "([A-Za-z0-9]+)[ \n]*= (.+)" "{\\2, \"\\1\"}")
string(REGEX MATCHALL "= dnnl_graph_op_attr_[a-z0-9_]+" attributes "${text}")
list(TRANSFORM attributes REPLACE "= (dnnl_graph_op_attr_(.+))" "{\\1, \"\\2\"}")
file(READ ${onednn_headers}/dnnl_common_types.h text)
file(STRINGS ${kerf_header} kerf_types REGEX "^  KERF_TYPE_")
set(types "")
foreach(line IN LISTS kerf_types)
  if(line MATCHES "^  (KERF_TYPE_([A-Z0-9_]+))")
    set(kerf_type ${CMAKE_MATCH_1})
    string(TOLOWER "dnnl_${CMAKE_MATCH_2}" onednn_type)
    if(text MATCHES " ${onednn_type} = ")
      list(APPEND types "{${onednn_type}, ${kerf_type}}")
    endif()
  endif()
endforeach()
foreach(table IN ITEMS kinds attributes types)
  list(JOIN ${table} ",\n" ${table})
endforeach()
configure_file(names.hpp.in generated/compat_names.hpp @ONLY)
add_library(kerf_dnnl_names INTERFACE)
target_include_directories(kerf_dnnl_names INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(kerf_dnnl_names SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(kerf_dnnl SHARED ${sources})
add_library(kerf::dnnl ALIAS kerf_dnnl)
target_include_directories(kerf_dnnl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kerf_dnnl PRIVATE kerf kerf_dnnl_names DNNL::dnnl
                                        nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(kerf_dnnl PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_options(kerf_dnnl PRIVATE LINKER:--version-script=${exports} ${no_undefined})
set_source_files_properties(dump.cpp PROPERTIES COMPILE_OPTIONS -O0) # slow to optimise
# oneDNN's headers do not mark their functions as visible; the version script hides the rest.
set_target_properties(kerf_dnnl PROPERTIES CXX_VISIBILITY_PRESET default EXPORT_NAME dnnl
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINK_DEPENDS ${exports})
