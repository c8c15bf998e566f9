#include "backend/gpu/cuda/cublas/gemm.hpp"

#include <cublasLt.h>

#include <numeric>

#include "backend/gpu/cuda/staging.hpp"

namespace kerf::impl::cuda::cublas {
namespace {

// The header's functions that fill a descriptor in place are inline wrappers of the _internal ones.
#define KERF_CUBLAS_FUNCTIONS(X)           \
  X(cublasLtCreate)                        \
  X(cublasLtGetStatusName)                 \
  X(cublasLtMatmul)                        \
  X(cublasLtMatmulAlgoGetHeuristic)        \
  X(cublasLtMatmulDescInit_internal)       \
  X(cublasLtMatmulDescSetAttribute)        \
  X(cublasLtMatmulPreferenceInit_internal) \
  X(cublasLtMatmulPreferenceSetAttribute)  \
  X(cublasLtMatrixLayoutInit_internal)     \
  X(cublasLtMatrixLayoutSetAttribute)

struct Api {
  Api() {
    const gpu::SharedLibrary library(concat("libcublasLt.so.", CUBLAS_VER_MAJOR).c_str(),
                                     "KERF_CUBLASLT_LIBRARY", KERF_CUDA_TOOLKIT_LIBRARIES);
    KERF_CUBLAS_FUNCTIONS(KERF_FIND_SYMBOL)
  }
  KERF_CUBLAS_FUNCTIONS(KERF_DECLARE_SYMBOL)
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

void require(cublasStatus_t status, const char* action, kerf_status failure = KERF_UNSUPPORTED) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(failure, "cannot ", action, ": ", api().cublasLtGetStatusName(status));
}

// Each attribute has a type of its own, which the caller spells out.
template <class Value, class Set, class Descriptor, class Attribute>
void set(Set function, Descriptor& descriptor, Attribute attribute,
         std::type_identity_t<Value> value) {
  require(function(&descriptor, attribute, &value, sizeof(value)), "describe a matmul");
}

cudaDataType type_of(DataType type) {
  if (type == DataType::bf16) return CUDA_R_16BF;
  return type == DataType::f16 ? CUDA_R_16F : CUDA_R_32F;
}

// Sums are in f32 in each of these.
cublasComputeType_t compute_type(const Gemm& gemm) {
  if (gemm.a.type != DataType::f32) return CUBLAS_COMPUTE_32F;
  switch (gemm.math) {
    case KERF_MATH_TF32:
      return CUBLAS_COMPUTE_32F_FAST_TF32;
    case KERF_MATH_F16:
      return CUBLAS_COMPUTE_32F_FAST_16F;
    case KERF_MATH_BF16:
    case KERF_MATH_ANY:
      return CUBLAS_COMPUTE_32F_FAST_16BF;
    default:
      return CUBLAS_COMPUTE_32F;
  }
}

// Its ReLU is not used, because it turns NaN into 0.
cublasLtEpilogue_t epilogue_of(const Gemm& gemm) {
  if (gemm.has_gelu) return gemm.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return gemm.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

cublasLtMatrixLayoutOpaque_t layout_of(const Matrix& matrix, int64_t batch) {
  cublasLtMatrixLayoutOpaque_t layout{};
  require(api().cublasLtMatrixLayoutInit_internal(&layout, sizeof(layout), type_of(matrix.type),
                                                  matrix.transposed ? matrix.columns : matrix.rows,
                                                  matrix.transposed ? matrix.rows : matrix.columns,
                                                  matrix.leading),
          "describe a matrix");
  const auto function = api().cublasLtMatrixLayoutSetAttribute;
  set<int32_t>(function, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
  set<int64_t>(function, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  return layout;
}

// The bias's address is part of it, so each call makes its own.
cublasLtMatmulDescOpaque_t operation_of(const Gemm& gemm, const void* bias) {
  cublasLtMatmulDescOpaque_t operation{};
  require(api().cublasLtMatmulDescInit_internal(&operation, sizeof(operation), compute_type(gemm),
                                                CUDA_R_32F),
          "describe a matmul");
  const auto function = api().cublasLtMatmulDescSetAttribute;
  set<int32_t>(function, operation, CUBLASLT_MATMUL_DESC_TRANSA,
               gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(function, operation, CUBLASLT_MATMUL_DESC_TRANSB,
               gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<uint32_t>(function, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm));
  if (gemm.has_bias) set<const void*>(function, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  return operation;
}

cublasLtMatmulPreferenceOpaque_t preference_of(const Gemm& gemm) {
  constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;  // as NVIDIA advises for Hopper
  cublasLtMatmulPreferenceOpaque_t preference{};
  require(api().cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)),
          "describe a matmul");
  const auto function = api().cublasLtMatmulPreferenceSetAttribute;
  set<uint64_t>(function, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  // The other ways to split a sum round its parts to D's type.
  set<uint32_t>(function, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                gemm.d.type == DataType::f32 ? CUBLASLT_REDUCTION_SCHEME_MASK
                                             : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  const auto promise = [&](cublasLtMatmulPreferenceAttributes_t attribute, const Matrix& matrix) {
    const int64_t step = bytes_of(matrix.type, std::gcd(matrix.leading, matrix.batch_stride));
    set<uint32_t>(function, preference, attribute, std::gcd(kLibraryAlignment, step));
  };
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, gemm.a);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, gemm.b);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, gemm.c.value_or(gemm.d));
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, gemm.d);
  return preference;
}

struct Planned {
  CUcontext context;
  cublasLtHandle_t handle;
  Gemm gemm;
  // The library takes them as pointers to non-const, and only reads them.
  mutable cublasLtMatrixLayoutOpaque_t a, b, c, d;
  cublasLtMatmulHeuristicResult_t choice{};

  void operator()(std::span<void*> pointers, void* workspace, CUstream stream) const {
    const SideScope scope(context);  // a first launch may load a kernel
    cublasLtMatmulDescOpaque_t operation = operation_of(gemm, pointers.back());
    require(api().cublasLtMatmul(handle, &operation, &gemm.alpha, pointers[0], &a, pointers[1], &b,
                                 &gemm.beta, pointers[gemm.c ? 3 : 2], &c, pointers[2], &d,
                                 &choice.algo, choice.workspaceSize != 0 ? workspace : nullptr,
                                 choice.workspaceSize, stream),
            "run a matmul with cuBLASLt", KERF_RUNTIME_ERROR);
  }
};

}  // namespace

std::optional<LibraryCall> Library::plan(const Gemm& gemm) const {
  const SideScope scope(device_.context());
  const std::scoped_lock lock(mutex_);
  if (handle_ == nullptr) {
    cublasLtHandle_t created = nullptr;
    require(api().cublasLtCreate(&created), "start it");
    handle_ = created;
  }
  Planned planned{device_.context(),
                  static_cast<cublasLtHandle_t>(handle_),
                  gemm,
                  layout_of(gemm.a, gemm.batch),
                  layout_of(gemm.b, gemm.batch),
                  layout_of(gemm.c.value_or(gemm.d), gemm.batch),
                  layout_of(gemm.d, gemm.batch)};
  // The heuristic only looks at the alignment of the bias's address.
  cublasLtMatmulDescOpaque_t operation =
      operation_of(gemm, reinterpret_cast<const void*>(kLibraryAlignment));
  cublasLtMatmulPreferenceOpaque_t preference = preference_of(gemm);
  int found = 0;
  const cublasStatus_t status = api().cublasLtMatmulAlgoGetHeuristic(
      planned.handle, &operation, &planned.a, &planned.b, &planned.c, &planned.d, &preference, 1,
      &planned.choice, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) require(status, "choose an algorithm");
  if (status != CUBLAS_STATUS_SUCCESS || found == 0 ||
      planned.choice.state != CUBLAS_STATUS_SUCCESS) {
    return std::nullopt;
  }
  const bool rounds = compute_type(gemm) != CUBLAS_COMPUTE_32F;
  return LibraryCall{.kernel = concat("cublaslt matmul", gemm.has_bias ? " + bias" : "",
                                      gemm.c ? " + residual" : "", gemm.has_gelu ? " + gelu" : "",
                                      rounds ? ", rounded" : ""),
                     .workspace_bytes = planned.choice.workspaceSize,
                     .queue = planned};
}

}  // namespace kerf::impl::cuda::cublas
