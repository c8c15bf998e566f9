# Builds and runs a C99 and a Rust program that link the installed libkerf, and nothing of C++.
include(${CMAKE_CURRENT_LIST_DIR}/run.cmake)

set(libdir ${WORK}/prefix/${LIBDIR})
run(${CC} -std=c99 -pedantic-errors ${SOURCE}/examples/linear_layer.c -I${WORK}/prefix/include
    -L${libdir} -lkerf -Wl,-rpath,${libdir} -o ${WORK}/c_program)
run(${WORK}/c_program)

find_program(rustc rustc)
if(NOT rustc)
  message("Skipped: rustc is not installed")
  return()
endif()
run(${rustc} --edition 2021 --deny warnings ${SOURCE}/examples/linear_layer.rs -L ${libdir}
    -C link-arg=-Wl,-rpath,${libdir} -o ${WORK}/rust_program)
run(${WORK}/rust_program)
