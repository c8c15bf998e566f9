# What a user of Kerf sees: its link requirements, the installed files, kerf.pc and the archive.
include(CMakePackageConfigHelpers)

# A process holds only the first libstdc++ that it loads, so a program that links Kerf must itself
# name the one that Kerf's dependencies need. Their private copies need none but the system's.
set(runtime_flags "")
if(kerf_runtime_folder)
  set(runtime ${kerf_runtime_folder}/libstdc++.so.6 -Wl,-rpath,${kerf_runtime_folder})
  if(KERF_INSTALL_DEPENDENCIES)
    list(TRANSFORM runtime REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
  else()
    list(JOIN runtime " " runtime_flags)
  endif()
  target_link_libraries(kerf PUBLIC ${runtime})
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kerf)
install(TARGETS kerf EXPORT kerf INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET kerf_dnnl)
  install(TARGETS kerf_dnnl EXPORT kerf)
endif()
install(EXPORT kerf NAMESPACE kerf:: FILE kerf-config.cmake DESTINATION ${config_folder})
write_basic_package_version_file(kerf-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kerf-config-version.cmake DESTINATION ${config_folder})
install(DIRECTORY include/kerf TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(KERF_BUILD_DRIVER)
  install(TARGETS benchdnn_graph)
endif()
if(KERF_INSTALL_DEPENDENCIES)
  install(PROGRAMS ${kerf_private_files} DESTINATION ${CMAKE_INSTALL_LIBDIR}/kerf)
  # libkerf_dnnl.so goes on asking for the oneDNN of the program that it serves.
  set(users ${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:kerf>)
  if(KERF_BUILD_DRIVER)
    list(APPEND users ${CMAKE_INSTALL_BINDIR}/benchdnn_graph)
  endif()
  install(CODE "
    set(renames ${kerf_private_renames})
    foreach(file IN ITEMS ${users})
      cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
      execute_process(COMMAND \"${KERF_PATCHELF}\" \${renames} \"\$ENV{DESTDIR}\${file}\"
                      COMMAND_ERROR_IS_FATAL ANY)
    endforeach()")
endif()

# Paths are relative to the file, so that the prefix can be chosen at install time or moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/kerf.pc.in kerf.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kerf.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_VENDOR Kerf)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  include(CPack)
endif()
