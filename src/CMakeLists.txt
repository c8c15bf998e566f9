# One static library for each layer, so that a unit test links only what it needs.
function(kerf_add_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT KERF_WITH_ONEDNN)
    list(FILTER sources EXCLUDE REGEX "/backend/cpu/onednn/")
  endif()
  if(NOT KERF_WITH_CUDNN)
    list(FILTER sources EXCLUDE REGEX "/backend/gpu/cuda/cudnn/")
  endif()
  # Each folder under gpu/ is a layer of its own.
  list(FILTER sources EXCLUDE REGEX "/${folder}/(codegen|cuda|level_zero)/")
  if(NOT sources)
    add_library(kerf_${name} INTERFACE)
    return()
  endif()
  add_library(kerf_${name} STATIC ${sources})
  target_include_directories(kerf_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                 ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(kerf_${name} PUBLIC ${ARGN})
  target_compile_options(kerf_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  if(NOT folder MATCHES "^backend/")
    target_compile_options(kerf_${name} PRIVATE ${kerf_fuzz_coverage})
  endif()
endfunction()

kerf_add_layer(ir ir nlohmann_json::nlohmann_json)
kerf_add_layer(ops ops kerf_ir)
kerf_add_layer(patterns patterns kerf_ops kerf_ir)
kerf_add_layer(compiler compiler kerf_patterns kerf_ir)
kerf_add_layer(cpu backend/cpu kerf_compiler kerf_ir hwy::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
               $<TARGET_NAME_IF_EXISTS:xbyak::xbyak> $<$<BOOL:${KERF_WITH_ONEDNN}>:DNNL::dnnl>)
target_compile_definitions(kerf_cpu PRIVATE $<$<BOOL:${KERF_WITH_ONEDNN}>:KERF_WITH_ONEDNN>)
if(KERF_SANITIZER)
  # That check reads a signature before the function, which generated code lacks.
  set_source_files_properties(backend/cpu/jit/generated_tape.cpp
                              PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
endif()
kerf_add_layer(codegen backend/gpu/codegen kerf_ir)
if(KERF_WITH_CUDA OR KERF_WITH_LEVEL_ZERO)
  find_package(Threads REQUIRED)
  kerf_add_layer(gpu backend/gpu kerf_codegen kerf_compiler Threads::Threads ${CMAKE_DL_LIBS})
endif()
if(KERF_WITH_LEVEL_ZERO)
  kerf_add_layer(level_zero backend/gpu/level_zero kerf_gpu)
  target_include_directories(kerf_level_zero SYSTEM PRIVATE ${KERF_LEVEL_ZERO_INCLUDE_DIR})
endif()
if(KERF_WITH_CUDA)
  # NVIDIA's libraries are loaded at run time, so only their headers are needed here.
  kerf_add_layer(cuda backend/gpu/cuda kerf_gpu)
  target_include_directories(kerf_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(kerf_cuda
                             PRIVATE KERF_CUDA_TOOLKIT_LIBRARIES="${kerf_cuda_libraries}")
endif()
if(KERF_WITH_CUDNN)
  target_include_directories(kerf_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR}
                                                      ${CUDNN_FRONTEND_INCLUDE_DIR})
  set_source_files_properties(backend/gpu/cuda/vendors.cpp
                              PROPERTIES COMPILE_DEFINITIONS KERF_WITH_CUDNN)
  # It only describes graphs, and would take minutes to optimise.
  set_source_files_properties(backend/gpu/cuda/cudnn/frontend.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

file(GLOB interface_sources CONFIGURE_DEPENDS interface/*.cpp interface/outside/*.cpp
     executable/*.cpp saved/*.cpp explain/*.cpp)
# It is slow to optimise, and gains little from it.
set_source_files_properties(explain/json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/interface/exports.map)
# A sanitizer's functions come from the program.
if(NOT KERF_SANITIZER)
  set(no_undefined LINKER:--no-undefined)
endif()
add_library(kerf SHARED ${interface_sources})
add_library(kerf::kerf ALIAS kerf)
target_include_directories(kerf PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(kerf SYSTEM PRIVATE ${KERF_XXHASH_INCLUDE_DIR})
target_link_libraries(kerf PRIVATE kerf_cpu kerf_compiler kerf_patterns kerf_ops kerf_ir
                                   ${CMAKE_DL_LIBS})
if(KERF_WITH_CUDA)
  target_link_libraries(kerf PRIVATE kerf_cuda)
  set_source_files_properties(interface/device.cpp PROPERTIES COMPILE_DEFINITIONS KERF_WITH_CUDA)
endif()
if(KERF_WITH_LEVEL_ZERO)
  target_link_libraries(kerf PRIVATE kerf_level_zero)
  set_property(SOURCE interface/device.cpp APPEND PROPERTY COMPILE_DEFINITIONS KERF_WITH_LEVEL_ZERO)
endif()
target_compile_options(kerf PRIVATE $<$<CONFIG:Release>:-O2> ${kerf_fuzz_coverage})
target_link_options(kerf PRIVATE LINKER:--version-script=${exports} ${no_undefined})
# A saved model uses its cache only in the build that wrote it.
target_link_options(kerf PRIVATE LINKER:--build-id)
set_target_properties(kerf PROPERTIES VERSION ${PROJECT_VERSION}
                                      SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})

# The drop-in defines functions that older headers do not declare.
if(KERF_WITH_ONEDNN AND dnnl_VERSION VERSION_GREATER_EQUAL 3.13)
  add_subdirectory(compat)
endif()
