# Installs Kerf, and builds and runs the examples against its archive, unpacked somewhere else.
include(${CMAKE_CURRENT_LIST_DIR}/run.cmake)

file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --config ${CONFIG} --prefix ${WORK}/first)
cmake_path(REPLACE_FILENAME CMAKE_COMMAND cpack OUTPUT_VARIABLE cpack)
run(${cpack} --config ${BUILD}/CPackConfig.cmake -C ${CONFIG} -B ${WORK}
    -DCPACK_PACKAGE_FILE_NAME=prefix -G TGZ -DCPACK_ARCHIVE_COMPRESSION_LEVEL=1)
file(ARCHIVE_EXTRACT INPUT ${WORK}/prefix.tar.gz DESTINATION ${WORK})
run(diff -r ${WORK}/first ${WORK}/prefix)
file(REMOVE_RECURSE ${WORK}/first ${WORK}/_CPack_Packages ${WORK}/prefix.tar.gz)

if(SELF_CONTAINED)
  file(GLOB binaries ${WORK}/prefix/bin/* ${WORK}/prefix/${LIBDIR}/libkerf.so)
  file(GLOB descriptions ${WORK}/prefix/${LIBDIR}/pkgconfig/* ${WORK}/prefix/${LIBDIR}/cmake/*/*)
  execute_process(COMMAND ldd ${binaries} OUTPUT_VARIABLE loaded COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND cat ${descriptions} OUTPUT_VARIABLE named COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE ${WORK}/prefix "" text "${loaded}${named}")
  foreach(unwanted IN ITEMS ${SOURCE}/ ${BUILD}/ "=> not found")
    string(FIND "${text}" "${unwanted}" at)
    if(at GREATER -1)
      message(FATAL_ERROR "The installed files depend on ${unwanted}:\n${text}")
    endif()
  endforeach()
endif()

run(${CMAKE_COMMAND} -S ${SOURCE}/examples -B ${WORK}/examples -G ${GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_C_COMPILER=${CC} -DCMAKE_CXX_COMPILER=${CXX}
    -DCMAKE_PREFIX_PATH=${WORK}/prefix)
run(${CMAKE_COMMAND} --build ${WORK}/examples --config Debug)
run(${CMAKE_CTEST_COMMAND} --test-dir ${WORK}/examples -C Debug --output-on-failure
    --no-tests=error)
if(DROP_IN_USER)
  run(${CMAKE_COMMAND} -E env LD_PRELOAD=${WORK}/prefix/${LIBDIR}/libkerf_dnnl.so
      SERVED_BY=libkerf_dnnl ${DROP_IN_USER})
endif()
if(DRIVER)
  run(${WORK}/prefix/bin/benchdnn_graph --mode=C --case=${SOURCE}/workloads/small_mlp_f32.json)
endif()
