#include "interface/device.hpp"

#include <unistd.h>

#include <array>
#include <thread>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/isa.hpp"
#include "interface/boundary.hpp"
#include "interface/outside/custom_op.hpp"
#include "patterns/partitioner.hpp"
#ifdef KERF_WITH_CUDA
#include "backend/gpu/cuda/platform.hpp"
#endif
#ifdef KERF_WITH_LEVEL_ZERO
#include "backend/gpu/level_zero/platform.hpp"
#endif

namespace kerf::impl {
namespace {

const DeviceFacts& cpu_facts(size_t /*index*/) {
  static const auto* const facts = new DeviceFacts{
      .name = "CPU",
      .architecture = to_text(cpu::machine_isa()),
      .memory_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
      .compute_units = std::thread::hardware_concurrency(),
      .reads_host_memory = true};
  return *facts;
}

// The functions are null for a kind that this build lacks.
struct Platform {
  const char* name = nullptr;
  Census (*count_devices)() = nullptr;
  const DeviceFacts& (*facts)(size_t index) = nullptr;
  Accelerator& (*open)(size_t index, void* context) = nullptr;  // null for the CPU
};

// In the order of kerf_engine_kind.
constexpr std::array kPlatforms{
    Platform{"cpu", [] { return Census{1}; }, cpu_facts},
#ifdef KERF_WITH_CUDA
    Platform{
        "cuda", cuda::count_devices, cuda::device_facts,
        [](size_t index, void* /*context*/) -> Accelerator& { return cuda::open_device(index); }},
#else
    Platform{"cuda"},
#endif
#ifdef KERF_WITH_LEVEL_ZERO
    Platform{"level_zero", level_zero::count_devices, level_zero::device_facts,
             level_zero::open_device},
#else
    Platform{"level_zero"},
#endif
};

const Platform& platform_of(kerf_engine_kind kind) {
  return kPlatforms[checked_enum(kind, KERF_ENGINE_LEVEL_ZERO, "an engine kind")];
}

// Throws if there is no such device.
const Platform& platform_with(const Device& device) {
  const Platform& platform = platform_of(device.kind);
  if (platform.count_devices == nullptr) {
    fail(KERF_UNSUPPORTED, "this build of Kerf has no ", platform.name, " back end");
  }
  const Census census = platform.count_devices();
  if (census.count == 0) {
    fail(KERF_UNSUPPORTED, "there is no ", platform.name, " device: ", census.why_none);
  }
  if (device.index >= census.count) {
    fail(KERF_INVALID_ARGUMENT, "there is no device ", device, "; the device count is ",
         census.count);
  }
  return platform;
}

}  // namespace

const char* engine_name(kerf_engine_kind kind) { return platform_of(kind).name; }

std::string to_text(const Device& device) {
  return concat(engine_name(device.kind), ":", device.index,
                device.context != nullptr ? " in a caller's context" : "");
}

size_t device_count(kerf_engine_kind kind) {
  const Platform& platform = platform_of(kind);
  return platform.count_devices != nullptr ? platform.count_devices().count : 0;
}

const DeviceFacts& device_facts(const Device& device) {
  return platform_with(device).facts(device.index);
}

Engine open_device(const Device& device, const Allocator* allocator) {
  const Platform& platform = platform_with(device);
  Engine engine{device, &cpu_backend(), allocator != nullptr ? *allocator : host_allocator()};
  if (platform.open != nullptr) {
    Accelerator& accelerator = platform.open(device.index, device.context);
    DeviceMemory memory = accelerator.memory(allocator);
    engine = {device, &accelerator.backend(), memory.allocator, &accelerator,
              std::move(memory.lease)};
  }
  engine.custom_kernels = &custom_kernels_for(engine);
  return engine;
}

std::vector<const Backend*> backends_of(const Engine& engine) {
  std::vector<const Backend*> backends;
  backends.reserve(engine.attached.size() + 2);
  for (const auto& backend : engine.attached) backends.push_back(backend.get());
  backends.push_back(engine.backend);
  backends.push_back(engine.custom_kernels);
  return backends;
}

std::vector<const Offer*> offers_of(const Engine& engine) {
  std::vector<const Offer*> offers;
  for (const Backend* backend : backends_of(engine)) offers.push_back(&backend->offer());
  return offers;
}

const Backend& backend_for(const Partition& partition, const Engine& engine) {
  for (const Backend* backend : backends_of(engine)) {
    if (backend->offer().backend == partition.backend) return *backend;
  }
  fail(KERF_INVALID_ARGUMENT, "the partition of ", partition.subgraph.ops.front(),
       " was cut for the back end ", partition.backend, ", which is not attached to this engine");
}

}  // namespace kerf::impl
