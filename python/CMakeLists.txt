# The extension module, in the layout of the wheel: build/python/kerf has it, and lib/ beside it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kerf)
set(kerf_python_executable ${Python_EXECUTABLE} PARENT_SCOPE)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH OFF)
set(CMAKE_INSTALL_RPATH "")
set(copies "")
kerf_copy_library($<TARGET_FILE:kerf> ${package}/lib libkerf.so.${PROJECT_VERSION_MAJOR}
                  ${kerf_private_renames})
add_custom_target(kerf_python_libraries DEPENDS ${copies} VERBATIM
                  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${kerf_private_files} ${package}/lib)
add_dependencies(kerf_python_libraries kerf kerf_private_libraries)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(kerf_python NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
target_include_directories(kerf_python PRIVATE ${PROJECT_SOURCE_DIR}/include)
# The file, since the target would pass on its dependencies' libstdc++.
target_link_libraries(kerf_python PRIVATE $<TARGET_LINKER_FILE:kerf>)
add_dependencies(kerf_python kerf_python_libraries)
set_target_properties(kerf_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/lib
                                             LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

# The stub is checked in, so that mypy needs no build. This target writes it again.
add_custom_target(kerf_python_stub DEPENDS kerf_python WORKING_DIRECTORY ${package} VERBATIM
                  COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen --quiet --import . --module _native
                          --output-file ${CMAKE_CURRENT_SOURCE_DIR}/kerf/_native.pyi)

# With this, PyTorch finds the back end in a build tree too.
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry_point REGEX "^kerf = ")
string(REPLACE "\"" "" entry_point "${entry_point}")
set(metadata kerf_graph-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
     CONTENT "[torch_dynamo_backends]\n${entry_point}\n")
file(CONFIGURE OUTPUT ${metadata}/METADATA
     CONTENT "Metadata-Version: 2.1\nName: kerf-graph\nVersion: ${PROJECT_VERSION}\n")

install(TARGETS kerf_python LIBRARY DESTINATION kerf COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${package}/lib DESTINATION kerf USE_SOURCE_PERMISSIONS COMPONENT python
        EXCLUDE_FROM_ALL)
