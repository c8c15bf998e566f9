// One GPU in one Level Zero context.
#pragma once

#include <optional>

#include "backend/gpu/device.hpp"
#include "backend/gpu/level_zero/event.hpp"

namespace kerf::impl::level_zero {

struct Hardware {
  ze_driver_handle_t driver = nullptr;
  ze_device_handle_t handle = nullptr;
  uint32_t driver_version = 0;
  uint32_t compute_ordinal = 0;  // of the first group of queues that runs kernels
  // With this type, the timer's resolution is in ticks a second.
  ze_device_properties_t properties{.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
                                    .type = ZE_DEVICE_TYPE_GPU};
  ze_device_compute_properties_t limits{ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
  DeviceFacts facts;

  ze_command_queue_desc_t queue_description(ze_command_queue_mode_t mode) const {
    return {
        .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .ordinal = compute_ordinal, .mode = mode};
  }
};

struct Allocation {
  std::optional<uint64_t> id;          // none unless it is USM of the context
  ze_device_handle_t owner = nullptr;  // null unless it is a device's own memory
};

class Device final : public gpu::Device {
 public:
  Device(size_t number, const Hardware& hardware, ze_context_handle_t context);

  const Hardware& hardware() const { return hardware_; }
  ze_context_handle_t context() const { return context_; }
  SignalPool& signals() { return signals_; }

  std::unique_ptr<Queue> make_queue(const kerf_stream_options& options,
                                    const Allocator& allocator) override;
  std::unique_ptr<Event> make_event(bool timed) override;
  void* native_context() const override { return context_; }
  void* native_device() const override { return hardware_.handle; }
  void order_work(Queue& queue) const override;

  void* allocate(size_t bytes) override;
  void deallocate(void* data) noexcept override;
  Allocation allocation_at(const void* data) const;
  // Throws if it is USM that the device cannot reach.
  bool is_usm(const void* data) const;
  void copy_from_host(void* to, const void* from, size_t bytes) override;
  // Between USM and the host's other memory. It blocks, but waits for no stream's work.
  void copy_through_staging(std::byte* to, const std::byte* from, size_t bytes, bool to_host);

  std::string compiler_identity() override;
  std::string compile(const std::string& source) override;
  std::unique_ptr<gpu::Module> load(const std::string& binary) override;
  void launch(Queue& queue, void* function, uint32_t blocks, uint32_t threads,
              std::span<void*> pointers) override;

 private:
  Owned<ze_module_handle_t> make_module(ze_module_format_t format, const std::string& bytes) const;

  const Hardware& hardware_;
  ze_context_handle_t context_;
  SignalPool signals_;
  std::mutex staging_mutex_;
  Owned<ze_command_list_handle_t> staging_list_{nullptr, nullptr};  // synchronous
  void* staging_ = nullptr;
};

}  // namespace kerf::impl::level_zero
