#include "backend/gpu/cuda/driver.hpp"

#include "ir/error.hpp"

namespace kerf::impl::cuda {

Driver::Driver() {
  const gpu::SharedLibrary library("libcuda.so.1", "KERF_CUDA_LIBRARY");
  decltype(&::cuDriverGetVersion) get_version = nullptr;
  library.find("cuDriverGetVersion", get_version);
  // Any driver of a major version runs what the NVRTC of that version makes.
  constexpr int kMajor = CUDA_VERSION / 1000;
  if (int version = 0; get_version(&version) == CUDA_SUCCESS && version / 1000 < kMajor) {
    fail(KERF_UNSUPPORTED, "the NVIDIA driver supports CUDA ", version / 1000, ".",
         version % 1000 / 10, ", but Kerf needs ", kMajor, ".0");
  }
  KERF_CUDA_DRIVER_FUNCTIONS(KERF_FIND_SYMBOL)
}

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

void fail_with(CUresult result, const char* action) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? KERF_OUT_OF_MEMORY : KERF_RUNTIME_ERROR, "cannot ",
       action, ": ", name != nullptr ? name : concat("CUDA error ", static_cast<int>(result)),
       meaning != nullptr ? concat(" (", meaning, ")") : "",
       result == CUDA_ERROR_NOT_INITIALIZED
           ? "; a process cannot use CUDA if it was forked from one that had started it"
           : "");
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "query the CUDA context");
  if (current == context) return;
  check(driver().cuCtxPushCurrent(context), "make the CUDA context current");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

SideScope::SideScope(CUcontext context) : context_(context) {
  check(driver().cuThreadExchangeStreamCaptureMode(&mode_), "relax the CUDA capture mode");
}

SideScope::~SideScope() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }

}  // namespace kerf::impl::cuda
