#include "backend/gpu/level_zero/platform.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>

#include "backend/gpu/level_zero/device.hpp"

namespace kerf::impl::level_zero {
namespace {

constexpr const char* kQuery = "query the Level Zero devices";

// Calls a function that first gives a count and then fills an array.
template <class Item, class Get, class... Owner>
std::vector<Item> list_of(const Item& blank, Get get, Owner... owner) {
  uint32_t count = 0;
  check(get(owner..., &count, nullptr), kQuery);
  std::vector<Item> items(count, blank);
  if (count != 0) check(get(owner..., &count, items.data()), kQuery);
  items.resize(count);
  return items;
}

DeviceFacts facts_of(const Hardware& gpu) {
  DeviceFacts facts{
      .name = gpu.properties.name,
      .architecture = in_hexadecimal(gpu.properties.deviceId),
      .compute_units = size_t{gpu.properties.numSlices} * gpu.properties.numSubslicesPerSlice};
  for (const auto& memory :
       list_of(ze_device_memory_properties_t{ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES},
               api().zeDeviceGetMemoryProperties, gpu.handle)) {
    facts.memory_bytes += memory.totalSize;
  }
  ze_device_memory_access_properties_t access{ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES};
  check(api().zeDeviceGetMemoryAccessProperties(gpu.handle, &access), kQuery);
  facts.reads_host_memory =
      (access.sharedSystemAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW) != 0;
  return facts;
}

std::vector<Hardware> gpus_of(ze_driver_handle_t driver) {
  ze_driver_properties_t about{ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
  check(api().zeDriverGetProperties(driver, &about), kQuery);
  std::vector<Hardware> gpus;
  for (ze_device_handle_t handle : list_of(ze_device_handle_t{}, api().zeDeviceGet, driver)) {
    Hardware gpu{.driver = driver, .handle = handle, .driver_version = about.driverVersion};
    check(api().zeDeviceGetProperties(handle, &gpu.properties), kQuery);
    if (gpu.properties.type != ZE_DEVICE_TYPE_GPU) continue;
    check(api().zeDeviceGetComputeProperties(handle, &gpu.limits), kQuery);
    const auto groups = list_of(
        ze_command_queue_group_properties_t{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
        api().zeDeviceGetCommandQueueGroupProperties, handle);
    const auto compute = std::ranges::find_if(groups, [](const auto& group) {
      return (group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
    });
    if (compute == groups.end()) continue;
    gpu.compute_ordinal = static_cast<uint32_t>(compute - groups.begin());
    gpu.facts = facts_of(gpu);
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

// A process must not use both zeDriverGet and zeInitDrivers, and frameworks use the second where
// the loader and a driver have it.
std::vector<ze_driver_handle_t> start_drivers() {
  const auto list_new_way = [](uint32_t* count, ze_driver_handle_t* drivers) {
    GpuDriversWanted wanted;
    return api().init_drivers(count, drivers, &wanted);
  };
  uint32_t count = 0;
  if (api().init_drivers != nullptr && list_new_way(&count, nullptr) == ZE_RESULT_SUCCESS &&
      count != 0) {
    return list_of(ze_driver_handle_t{}, list_new_way);
  }
  check(api().zeInit(ZE_INIT_FLAG_GPU_ONLY), "start a Level Zero driver");
  return list_of(ze_driver_handle_t{}, api().zeDriverGet);
}

// Intel gives each family of GPUs a driver, so an integrated and a discrete one are of two.
struct Platform {
  Platform() {
    try {
      for (ze_driver_handle_t driver : start_drivers()) add_gpus_of(driver);
    } catch (const Error& error) {
      why_none = error.what();
    }
  }

  // A driver that fails does not hide the others.
  void add_gpus_of(ze_driver_handle_t driver) {
    try {
      std::ranges::move(gpus_of(driver), std::back_inserter(gpus));
    } catch (const Error& error) {
      why_none = error.what();
    }
  }

  ze_context_handle_t own_context(ze_driver_handle_t driver) {
    ze_context_handle_t& context = own_contexts[driver];
    if (context == nullptr) {
      const ze_context_desc_t description{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
      check(api().zeContextCreate(driver, &description, &context), "create a Level Zero context");
    }
    return context;
  }

  std::vector<Hardware> gpus;
  std::string why_none = "no driver lists a GPU";

  std::mutex mutex;
  std::map<ze_driver_handle_t, ze_context_handle_t> own_contexts;
  std::map<std::pair<size_t, void*>, std::unique_ptr<Device>> opened;
  size_t callers_devices = 0;
};

// Never destroyed: the driver shuts down by itself, and handles may outlive statics.
Platform& platform() {
  static auto* const instance = new Platform;
  return *instance;
}

}  // namespace

Census count_devices() { return {platform().gpus.size(), platform().why_none}; }

const DeviceFacts& device_facts(size_t index) { return platform().gpus[index].facts; }

Accelerator& open_device(size_t index, void* context) {
  Platform& all = platform();
  const std::scoped_lock lock(all.mutex);
  std::unique_ptr<Device>& device = all.opened[{index, context}];
  if (device != nullptr) return *device;
  const Hardware& gpu = all.gpus[index];
  // Modules belong to a context, so each of the caller's counts as one more device.
  device = context == nullptr
               ? std::make_unique<Device>(index, gpu, all.own_context(gpu.driver))
               : std::make_unique<Device>(all.gpus.size() + all.callers_devices++, gpu,
                                          static_cast<ze_context_handle_t>(context));
  return *device;
}

}  // namespace kerf::impl::level_zero
