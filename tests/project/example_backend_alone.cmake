# Builds a copy of the example back end, away from Kerf's sources, against the installed files.
include(${CMAKE_CURRENT_LIST_DIR}/run.cmake)

file(COPY ${SOURCE}/examples/backend DESTINATION ${WORK})
run(${CMAKE_COMMAND} -S ${WORK}/backend -B ${WORK}/backend/build -G ${GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_C_COMPILER=${CC} -DCMAKE_CXX_COMPILER=${CXX}
    -DCMAKE_PREFIX_PATH=${WORK}/prefix)
run(${CMAKE_COMMAND} --build ${WORK}/backend/build --config Debug)
run(${CMAKE_CTEST_COMMAND} --test-dir ${WORK}/backend/build -C Debug --output-on-failure
    --no-tests=error)
