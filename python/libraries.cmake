# Fills ${package}/lib with libkerf and all that it needs beyond the system's C and C++ run times.
#
# - oneDNN and Highway get private names, so that another version in the process is never taken.
# - OpenMP keeps its name, so that the process has one: PyTorch's, if that is installed.
# - libstdc++ is the system's, since Python may have loaded that already. conda's libraries ask for
#   a later one, so they get native/cxx_runtime.c in its place.
set(copies "")
set(renames "")

# Further arguments go to patchelf.
macro(kerf_copy_library source name)
  add_custom_command(OUTPUT ${package}/lib/${name} DEPENDS ${source} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/lib
                     COMMAND ${KERF_PATCHELF} --set-soname ${name} --set-rpath $ORIGIN ${ARGN}
                             --output ${name} ${source}
                     # A process that has the old file loaded keeps it.
                     COMMAND ${CMAKE_COMMAND} -E rename ${name} ${package}/lib/${name})
  list(APPEND copies ${package}/lib/${name})
endmacro()

set(versions "GLIBCXX_3.4 {};\nCXXABI_1.3 {};\nCXXABI_1.3.15 { __cxa_call_terminate; };\n")
foreach(minor RANGE 1 30)
  string(APPEND versions "GLIBCXX_3.4.${minor} {};\n")
  if(minor LESS 15)
    string(APPEND versions "CXXABI_1.3.${minor} {};\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT cxx_runtime.map CONTENT "${versions}")
add_library(kerf_cxx_runtime SHARED native/cxx_runtime.c)
target_link_options(kerf_cxx_runtime PRIVATE LINKER:--no-as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/cxx_runtime.map)
target_link_libraries(kerf_cxx_runtime PRIVATE stdc++)
set_target_properties(kerf_cxx_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${package}/lib>)
if(kerf_runtime_folder)
  set(use_system_cxx --replace-needed libstdc++.so.6 libkerf_cxx_runtime.so)
endif()

foreach(dependency IN ITEMS hwy::hwy DNNL::dnnl)
  if(TARGET ${dependency})
    get_target_property(library ${dependency} LOCATION)
    get_target_property(type ${dependency} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      execute_process(COMMAND ${KERF_PATCHELF} --print-soname ${library} OUTPUT_VARIABLE soname
                      OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
      string(REGEX REPLACE "^lib" libkerf_private_ private ${soname})
      kerf_copy_library(${library} ${private} ${use_system_cxx})
      list(APPEND renames --replace-needed ${soname} ${private})
    endif()
  endif()
endforeach()
if(OpenMP_gomp_LIBRARY)
  kerf_copy_library(${OpenMP_gomp_LIBRARY} libgomp.so.1)
endif()
kerf_copy_library($<TARGET_FILE:kerf> libkerf.so.${PROJECT_VERSION_MAJOR} ${renames})

add_custom_target(kerf_python_libraries DEPENDS ${copies})
add_dependencies(kerf_python_libraries kerf kerf_cxx_runtime)
