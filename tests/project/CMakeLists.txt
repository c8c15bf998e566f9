# Checks of the project as its users meet it.
function(kerf_add_script_test name)
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/work -DLIBDIR=${CMAKE_INSTALL_LIBDIR} ${ARGN}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cmake)
  set_tests_properties(${name} PROPERTIES LABELS cpu SKIP_REGULAR_EXPRESSION "Skipped: ")
endfunction()

kerf_add_script_test(layers)
kerf_add_script_test(type_names)
kerf_add_script_test(readme_example)
find_package(Python3 3.9 COMPONENTS Interpreter)
if(TARGET benchdnn_graph AND Python3_FOUND)
  add_test(NAME manual COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/manual.py
                               $<TARGET_FILE:benchdnn_graph>)
else()
  add_test(NAME manual COMMAND ${CMAKE_COMMAND} -E echo "Skipped: it needs Python and the driver")
endif()
set_tests_properties(manual PROPERTIES LABELS cpu SKIP_REGULAR_EXPRESSION "Skipped: ")
if(KERF_SANITIZER)
  add_test(NAME install_and_find_package
           COMMAND ${CMAKE_COMMAND} -E echo "Skipped: outside programs lack the sanitizer's run time")
  set_tests_properties(install_and_find_package PROPERTIES LABELS cpu SKIP_REGULAR_EXPRESSION "Skipped: ")
  return()
endif()
set(tools "-DGENERATOR=${CMAKE_GENERATOR}" -DMAKE=${CMAKE_MAKE_PROGRAM} -DCC=${CMAKE_C_COMPILER}
          -DCXX=${CMAKE_CXX_COMPILER})
kerf_add_script_test(install_and_find_package -DCONFIG=$<CONFIG> ${tools}
                     -DDRIVER=${KERF_BUILD_DRIVER} -DSELF_CONTAINED=${KERF_INSTALL_DEPENDENCIES}
                     "-DDROP_IN_USER=$<$<TARGET_EXISTS:compat_test>:${PROJECT_BINARY_DIR}/bin/compat_test>")
kerf_add_script_test(pkg_config -DCC=${CMAKE_C_COMPILER} -DCXX=${CMAKE_CXX_COMPILER})
kerf_add_script_test(example_backend_alone ${tools})
kerf_add_script_test(other_languages -DCC=${CMAKE_C_COMPILER})
set_tests_properties(install_and_find_package PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(pkg_config example_backend_alone other_languages
                     PROPERTIES FIXTURES_REQUIRED installed)
