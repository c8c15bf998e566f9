// All that GPUs have in common. A back end adds its driver's calls, below, and its Stream.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "backend/gpu/kernel_library.hpp"
#include "backend/gpu/reclaimer.hpp"
#include "backend/gpu/schedule.hpp"
#include "compiler/accelerator.hpp"

namespace kerf::impl::gpu {

// 4 KB of parameters.
inline constexpr size_t kMostKernelArguments = 512;

class Device : public Accelerator, private Backend {
 public:
  const Backend& backend() const final { return *this; }
  DeviceMemory memory(const Allocator* callers) final;
  void after_queued_work(std::function<void()> release) final {
    reclaimer_.retire({std::move(release)});
  }

  const DeviceTraits& traits() const { return traits_; }
  Reclaimer& reclaimer() { return reclaimer_; }
  KernelLibrary& kernels() { return kernels_; }

  // Null if there is no room.
  virtual void* allocate(size_t bytes) = 0;
  virtual void deallocate(void* data) noexcept = 0;
  // Returns when the bytes have arrived, and waits for no stream's work.
  virtual void copy_from_host(void* to, const void* from, size_t bytes) = 0;

  // The compiler, its options and the device: all that a binary depends on, but for its source.
  virtual std::string compiler_identity() = 0;
  virtual std::string compile(const std::string& source) = 0;
  virtual std::unique_ptr<Module> load(const std::string& binary) = 0;
  // Within an execution of the queue.
  virtual void launch(Queue& queue, void* function, uint32_t blocks, uint32_t threads,
                      std::span<void*> pointers) = 0;

 protected:
  // `index` tells it from the other devices of the back end `name`.
  Device(std::string name, size_t index, const DeviceTraits& traits);
  // In priority order, and before the device is first used.
  void set_vendors(Vendors vendors) { vendors_ = std::move(vendors); }

 private:
  std::string_view name() const final { return name_; }
  const Offer& offer() const final { return *offer_; }
  Target target() const final;
  bool takes(const Program& program, const Node& node) const final;
  std::vector<Job> schedule(Program& program, const Target& target) const final;
  bool is_device() const final { return true; }
  Block upload(Block bytes) const final;
  std::unique_ptr<Timeline> make_timeline() const final;
  std::string fingerprint() const final { return self_.compiler_identity(); }
  void import_binaries(const std::shared_ptr<const Binaries>& binaries) const final {
    self_.kernels_.import_binaries(binaries);
  }

  Device& self_ = *this;  // Backend's functions are const, and all that they change is thread-safe
  std::string name_;
  size_t index_;
  DeviceTraits traits_;
  std::shared_ptr<const Offer> offer_;
  Reclaimer reclaimer_;
  DeviceMemory own_memory_;
  KernelLibrary kernels_{*this};
  Vendors vendors_;
};

}  // namespace kerf::impl::gpu
