#include "backend/gpu/cuda/device.hpp"

#include <array>
#include <bit>

#include "backend/gpu/cuda/compiler.hpp"
#include "backend/gpu/cuda/stream.hpp"

namespace kerf::impl::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(CUcontext context, bool timed) : context_(context) {
    const SideScope scope(context);
    check(driver().cuEventCreate(&event_, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
          "create a CUDA event");
  }
  ~CudaEvent() override { release_quietly(context_, driver().cuEventDestroy, event_); }

  bool reached() const override {
    const SideScope scope(context_);
    const CUresult result = driver().cuEventQuery(event_);
    if (result != CUDA_ERROR_NOT_READY) check(result, "query a CUDA event");
    return result == CUDA_SUCCESS;
  }
  void wait() const override {
    const SideScope scope(context_);
    check(driver().cuEventSynchronize(event_), "wait for a CUDA event");
  }
  double seconds_since(const Event& start) const override {
    const SideScope scope(context_);
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, static_cast<CUevent>(start.native()), event_),
          "time two CUDA events");
    return milliseconds / 1e3;
  }
  void* native() const override { return event_; }

 private:
  CUcontext context_;
  CUevent event_ = nullptr;
};

class CudaModule final : public gpu::Module {
 public:
  CudaModule(CUcontext context, const std::string& binary) : context_(context) {
    const SideScope scope(context);
    check(driver().cuModuleLoadData(&module_, binary.c_str()), "load a CUDA module");
  }
  ~CudaModule() override { release_quietly(context_, driver().cuModuleUnload, module_); }

  // Left to itself, the driver may load a kernel at its first launch, and wait for the device then.
  void* function(const std::string& entry) override {
    const SideScope scope(context_);
    CUfunction function = nullptr;
    check(driver().cuModuleGetFunction(&function, module_, entry.c_str()), "find a CUDA kernel");
    check(driver().cuFuncLoad(function), "load a CUDA kernel");
    return function;
  }

 private:
  CUcontext context_;
  CUmodule module_ = nullptr;
};

gpu::DeviceTraits traits_of(CUdevice device) {
  const auto threads =
      static_cast<unsigned>(attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  return {.dialect = gpu::Dialect::cuda,
          .multiprocessors = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .max_block_threads = static_cast<int>(std::bit_floor(threads)),
          .warp_size = attribute_of(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE)};
}

}  // namespace

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "query the CUDA device");
  return value;
}

int architecture_of(CUdevice device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Device::Device(size_t index, CUdevice handle)
    : gpu::Device("cuda", index, traits_of(handle)),
      handle_(handle),
      architecture_(architecture_of(handle)) {
  check(driver().cuDevicePrimaryCtxRetain(&context_, handle), "open the CUDA device");
  const SideScope scope(context_);
  check(driver().cuStreamCreate(&upload_stream_, CU_STREAM_NON_BLOCKING), "create a CUDA stream");
  set_vendors(make_vendors(*this));
}

std::unique_ptr<Queue> Device::make_queue(const kerf_stream_options& options,
                                          const Allocator& allocator) {
  return make_stream(*this, options, allocator);
}

std::unique_ptr<Event> Device::make_event(bool timed) {
  return std::make_unique<CudaEvent>(context_, timed);
}

void* Device::allocate(size_t bytes) {
  const SideScope scope(context_);
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "allocate CUDA memory");
  return reinterpret_cast<void*>(address);
}

void Device::deallocate(void* data) noexcept {
  release_quietly(context_, driver().cuMemFree, address_of(data));
}

// cuMemcpyHtoD would wait for the default stream, and may return before the bytes have arrived.
void Device::copy_from_host(void* to, const void* from, size_t bytes) {
  const SideScope scope(context_);
  check(driver().cuMemcpyHtoDAsync(address_of(to), from, bytes, upload_stream_),
        "copy to the CUDA device");
  const CUresult result = driver().cuStreamSynchronize(upload_stream_);
  // The caller may free the source after an error too, so the copy must not be left pending.
  if (result != CUDA_SUCCESS) driver().cuStreamSynchronize(upload_stream_);
  check(result, "copy to the CUDA device");
}

std::string Device::compiler_identity() {
  return concat(cuda::compiler_identity(architecture_), " for sm_", architecture_);
}

std::string Device::compile(const std::string& source) {
  return compile_source(source, architecture_);
}

std::unique_ptr<gpu::Module> Device::load(const std::string& binary) {
  return std::make_unique<CudaModule>(context_, binary);
}

void Device::launch(Queue& queue, void* function, uint32_t blocks, uint32_t threads,
                    std::span<void*> pointers) {
  std::array<void*, gpu::kMostKernelArguments> parameters;
  for (size_t i = 0; i < pointers.size(); ++i) parameters[i] = &pointers[i];
  check(driver().cuLaunchKernel(static_cast<CUfunction>(function), blocks, 1, 1, threads, 1, 1, 0,
                                static_cast<CUstream>(queue.target()), parameters.data(), nullptr),
        "launch a CUDA kernel");
}

}  // namespace kerf::impl::cuda
