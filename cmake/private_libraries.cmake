# Fills ${kerf_private_folder} with all that libkerf needs beyond the system's C and C++ run times.
# The patchelf arguments in ${kerf_private_renames} make a binary ask for these copies.
#
# - oneDNN and Highway get private names, so that another version in the process is never taken.
# - OpenMP keeps its name, so that the process has one: the framework's, if that is loaded first.
# - libstdc++ is the system's, since a process holds only the first that it loads. conda's libraries
#   ask for a later one, so they get cxx_runtime.c in its place.
get_filename_component(python_programs "${Python_EXECUTABLE}" DIRECTORY)
find_program(KERF_PATCHELF patchelf HINTS ${python_programs} REQUIRED)
set(kerf_private_folder ${PROJECT_BINARY_DIR}/private)
set(kerf_private_renames "")
set(copies "")

# Adds the copy to `copies`. Further arguments go to patchelf.
macro(kerf_copy_library source folder name)
  add_custom_command(OUTPUT ${folder}/${name} DEPENDS ${source} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND ${KERF_PATCHELF} --set-soname ${name} --set-rpath $ORIGIN ${ARGN}
                             --output ${name} ${source}
                     # A process that has the old file loaded keeps it.
                     COMMAND ${CMAKE_COMMAND} -E rename ${name} ${folder}/${name})
  list(APPEND copies ${folder}/${name})
endmacro()

set(versions "GLIBCXX_3.4 {};\nCXXABI_1.3 {};\nCXXABI_1.3.15 { __cxa_call_terminate; };\n")
foreach(minor RANGE 1 30)
  string(APPEND versions "GLIBCXX_3.4.${minor} {};\n")
  if(minor LESS 15)
    string(APPEND versions "CXXABI_1.3.${minor} {};\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT cxx_runtime.map CONTENT "${versions}")
add_library(kerf_cxx_runtime SHARED cmake/cxx_runtime.c)
target_link_options(kerf_cxx_runtime PRIVATE LINKER:--no-as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/cxx_runtime.map)
target_link_libraries(kerf_cxx_runtime PRIVATE stdc++)
set_target_properties(kerf_cxx_runtime PROPERTIES SKIP_BUILD_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY $<1:${kerf_private_folder}>)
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
      kerf_copy_library(${library} ${kerf_private_folder} ${private} ${use_system_cxx})
      list(APPEND kerf_private_renames --replace-needed ${soname} ${private})
    endif()
  endif()
endforeach()
# Clang brings an OpenMP of its own, beside the one that oneDNN was built for.
foreach(library IN ITEMS ${OpenMP_gomp_LIBRARY} ${OpenMP_omp_LIBRARY})
  execute_process(COMMAND ${KERF_PATCHELF} --print-soname ${library} OUTPUT_VARIABLE soname
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  kerf_copy_library(${library} ${kerf_private_folder} ${soname})
endforeach()

add_custom_target(kerf_private_libraries ALL DEPENDS ${copies})
add_dependencies(kerf_private_libraries kerf_cxx_runtime)
set(kerf_private_files ${copies} ${kerf_private_folder}/libkerf_cxx_runtime.so)
