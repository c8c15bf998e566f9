# The extension module, in the layout of the wheel: build/python/kerf has it, and lib/ beside it.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
find_program(KERF_PATCHELF patchelf HINTS ${python_programs} REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kerf)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH OFF)
set(CMAKE_INSTALL_RPATH "")
include(libraries.cmake)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(kerf_python NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
target_include_directories(kerf_python PRIVATE ${PROJECT_SOURCE_DIR}/include)
# The file, since the target would pass on its dependencies' libstdc++.
target_link_libraries(kerf_python PRIVATE $<TARGET_LINKER_FILE:kerf>)
add_dependencies(kerf_python kerf_python_libraries)
set_target_properties(kerf_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/lib
                                             LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

install(TARGETS kerf_python LIBRARY DESTINATION kerf COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${package}/lib DESTINATION kerf USE_SOURCE_PERMISSIONS COMPONENT python
        EXCLUDE_FROM_ALL)
