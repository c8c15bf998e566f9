// One NVIDIA GPU, in its primary context, which the CUDA runtime and so the frameworks use too.
#pragma once

#include "backend/gpu/cuda/driver.hpp"
#include "backend/gpu/device.hpp"

namespace kerf::impl::cuda {

int attribute_of(CUdevice device, CUdevice_attribute attribute);
// Such as 90.
int architecture_of(CUdevice device);

class Device final : public gpu::Device {
 public:
  Device(size_t index, CUdevice handle);

  CUdevice handle() const { return handle_; }
  CUcontext context() const { return context_; }
  int architecture() const { return architecture_; }

  std::unique_ptr<Queue> make_queue(const kerf_stream_options& options,
                                    const Allocator& allocator) override;
  std::unique_ptr<Event> make_event(bool timed) override;
  void* native_context() const override { return context_; }
  void call_aside(const std::function<void()>& call) const override {
    const SideScope scope(context_);
    call();
  }

  void* allocate(size_t bytes) override;
  void deallocate(void* data) noexcept override;
  void copy_from_host(void* to, const void* from, size_t bytes) override;

  std::string compiler_identity() override;
  std::string compile(const std::string& source) override;
  std::unique_ptr<gpu::Module> load(const std::string& binary) override;
  void launch(Queue& queue, void* function, uint32_t blocks, uint32_t threads,
              std::span<void*> pointers) override;

 private:
  CUdevice handle_;
  int architecture_;
  CUcontext context_ = nullptr;
  CUstream upload_stream_ = nullptr;
};

// Where a step queues its work. The device's context is current. While a large partition is being
// recorded this is not the caller's stream, so ask on every run.
inline CUstream stream_of(const Frame& frame) {
  return static_cast<CUstream>(frame.queue->target());
}

// The vendors' libraries that are offered the device's nodes, in priority order.
gpu::Vendors make_vendors(Device& device);

}  // namespace kerf::impl::cuda
