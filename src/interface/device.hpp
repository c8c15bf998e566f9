// The kinds of engine, and the back ends of each.
#pragma once

#include <kerf/kerf.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "compiler/accelerator.hpp"

namespace kerf::impl {

struct Partition;

// Engines of one device and context may share tensors, streams and compiled partitions.
struct Device {
  kerf_engine_kind kind = KERF_ENGINE_CPU;
  size_t index = 0;
  void* context = nullptr;  // the caller's
  bool operator==(const Device&) const = default;
};

const char* engine_name(kerf_engine_kind kind);
// "cpu:0"
std::string to_text(const Device& device);

// A plain value. Whatever is made with an engine copies it, so handles may go in any order.
struct Engine {
  Device device;
  const Backend* backend = nullptr;  // its own
  Allocator allocator;
  Accelerator* accelerator = nullptr;                    // null for the CPU
  std::shared_ptr<void> lease;                           // see DeviceMemory
  std::vector<std::shared_ptr<const Backend>> attached;  // from outside, in priority order
  const Backend* custom_kernels = nullptr;  // takes the custom ops that have a kernel for it
};

// In priority order: the attached ones, its own, and the kernels of custom ops. To compile a
// partition for one, name it in a CompileRequest. It throws an Error if it does not take the
// partition whole, or fails.
std::vector<const Backend*> backends_of(const Engine& engine);
// In the same order.
std::vector<const Offer*> offers_of(const Engine& engine);
// The one that a supported partition was cut for. Throws if the engine has none of that name.
const Backend& backend_for(const Partition& partition, const Engine& engine);

size_t device_count(kerf_engine_kind kind);
const DeviceFacts& device_facts(const Device& device);
// With the device's own allocator, if `allocator` is null.
Engine open_device(const Device& device, const Allocator* allocator);

}  // namespace kerf::impl
