# A test says so if one of these is missing.
set(runtime ${PROJECT_SOURCE_DIR}/.deps-level-zero)
find_path(KERF_OPENCL_INCLUDE_DIR CL/cl.h HINTS ${runtime}/include NO_DEFAULT_PATH)
find_library(KERF_OPENCL_LIBRARY OpenCL HINTS ${runtime}/lib NO_DEFAULT_PATH)
find_file(KERF_OPENCL_CPU_ICD intel-ocl-cpu.icd HINTS ${runtime}/etc/OpenCL/vendors NO_DEFAULT_PATH)
find_library(KERF_OCLOC_LIBRARY ocloc)
if(NOT (KERF_OPENCL_INCLUDE_DIR AND KERF_OPENCL_LIBRARY AND KERF_OCLOC_LIBRARY))
  return()
endif()

# The loader insists on a function for every table that its headers declare, even an empty one.
set(getters "")
foreach(header IN ITEMS ze_ddi.h zes_ddi.h zet_ddi.h)
  file(STRINGS ${KERF_LEVEL_ZERO_INCLUDE_DIR}/level_zero/${header} names
       REGEX "^ze[st]?Get[A-Za-z]+ProcAddrTable")
  foreach(name IN LISTS names)
    string(APPEND getters "[[gnu::weak, gnu::visibility(\"default\")]] int ${name}) { return 0; }\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT empty_tables.cpp CONTENT "extern \"C\" {\n${getters}}\n")

add_library(kerf_level_zero_compiler OBJECT compiler.cpp)
target_include_directories(kerf_level_zero_compiler PUBLIC ${PROJECT_SOURCE_DIR}/tests
                                                    PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kerf_level_zero_compiler PUBLIC ${KERF_OCLOC_LIBRARY})
target_compile_options(kerf_level_zero_compiler PUBLIC -O0 -fPIC)

add_executable(level_zero_machine_code machine_code.cpp)
target_link_libraries(level_zero_machine_code PRIVATE kerf_level_zero_compiler)

add_library(kerf_ocloc_stand_in MODULE ocloc_stand_in.cpp)
add_library(kerf_level_zero_driver MODULE commands.cpp objects.cpp programs.cpp
                                          ${CMAKE_CURRENT_BINARY_DIR}/empty_tables.cpp)
target_include_directories(kerf_level_zero_driver SYSTEM PRIVATE ${KERF_LEVEL_ZERO_INCLUDE_DIR}
                                                                 ${KERF_OPENCL_INCLUDE_DIR})
target_link_libraries(kerf_level_zero_driver PRIVATE ${KERF_OPENCL_LIBRARY} kerf_level_zero_compiler)
add_dependencies(kerf_level_zero_driver kerf_ocloc_stand_in)
set_target_properties(kerf_level_zero_driver kerf_ocloc_stand_in
                      PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
