# It uses only the public API, so it also runs on a real GPU.
kerf_add_test(cuda_vendors_test benchdnn_graph_parts)
target_sources(cuda_vendors_test PRIVATE ../../driver/sketch.cpp)
target_compile_options(cuda_vendors_test PRIVATE -O0)
target_compile_definitions(cuda_vendors_test PRIVATE KERF_WORKLOADS="${PROJECT_SOURCE_DIR}/workloads")

find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 REQUIRED
             HINTS ${CUDNN_INCLUDE_DIR}/../lib ${kerf_cuda_libraries})
find_library(CUBLASLT_LIBRARY NAMES cublasLt libcublasLt.so.13 REQUIRED
             HINTS ${kerf_cuda_libraries})
add_library(kerf_cublaslt_stand_in MODULE stand_ins/cublaslt.cpp)
add_library(kerf_cudnn_stand_in MODULE stand_ins/cudnn.cpp stand_ins/cudnn_graph.cpp)
foreach(stand_in IN ITEMS kerf_cublaslt_stand_in kerf_cudnn_stand_in)
  target_link_libraries(${stand_in} PRIVATE kerf_cuda_stand_in kerf_test_support)
  target_compile_options(${stand_in} PRIVATE $<$<CONFIG:Release>:-O1>)
  set_target_properties(${stand_in} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(kerf_cublaslt_stand_in PRIVATE ${CUBLASLT_LIBRARY})
target_include_directories(kerf_cudnn_stand_in SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_compile_definitions(kerf_cudnn_stand_in PRIVATE KERF_REAL_CUDNN="${CUDNN_LIBRARY}")

set(library_stand_ins KERF_CUBLASLT_LIBRARY=$<TARGET_FILE:kerf_cublaslt_stand_in>
                      KERF_CUDNN_LIBRARY=$<TARGET_FILE:kerf_cudnn_stand_in>)
set(library_stand_ins ${library_stand_ins} PARENT_SCOPE)
kerf_use_stand_ins(cuda_vendors_test ${library_stand_ins})

add_test(NAME cuda_without_cublaslt
         COMMAND benchdnn_graph --engine=cuda -v --case=${PROJECT_SOURCE_DIR}/workloads/small_mlp_f32.json)
kerf_use_stand_ins(cuda_without_cublaslt KERF_CUDA_KERNELS=vendor KERF_CUBLASLT_LIBRARY=absent.so)
set_tests_properties(cuda_without_cublaslt PROPERTIES PASS_REGULAR_EXPRESSION
                     "cuBLASLt declined: cannot load absent.so.*tests:1 passed:1 ")
