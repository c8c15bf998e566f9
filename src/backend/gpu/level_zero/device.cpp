#include "backend/gpu/level_zero/device.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "backend/gpu/level_zero/options.hpp"
#include "backend/gpu/level_zero/spirv.hpp"
#include "backend/gpu/level_zero/stream.hpp"

namespace kerf::impl::level_zero {
namespace {

constexpr const char* kQueryMemory = "query Level Zero memory";

// Its arguments are state of the handle, so threads take turns from setting them to the launch.
struct KernelObject {
  std::mutex mutex;
  Owned<ze_kernel_handle_t> handle{nullptr, nullptr};
  bool has_group_size = false;
};

class LoadedModule final : public gpu::Module {
 public:
  explicit LoadedModule(Owned<ze_module_handle_t> module) : module_(std::move(module)) {}

  void* function(const std::string& entry) override {
    KernelObject& kernel = kernels_[entry];
    const ze_kernel_desc_t description{.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                       .pKernelName = entry.c_str()};
    kernel.handle = create("find a Level Zero kernel", api().zeKernelDestroy, api().zeKernelCreate,
                           module_.get(), &description);
    return &kernel;
  }

 private:
  Owned<ze_module_handle_t> module_;
  std::map<std::string, KernelObject> kernels_;  // destroyed before their module
};

gpu::DeviceTraits traits_of(const Hardware& gpu) {
  constexpr uint32_t kSubGroup = 16;
  // Larger groups leave the compiler no choice of register file.
  constexpr uint32_t kMostThreads = 512;
  const ze_device_compute_properties_t& limits = gpu.limits;
  const uint32_t threads = std::min({limits.maxTotalGroupSize, limits.maxGroupSizeX, kMostThreads});
  if (threads < kMostThreads / 2 || limits.maxSharedLocalMemory < gpu::kMaxSharedBytes) {
    fail(KERF_UNSUPPORTED, gpu.facts.name, " has groups of ", threads, " with ",
         limits.maxSharedLocalMemory, " bytes of local memory, but Kerf needs ", kMostThreads / 2,
         " and ", gpu::kMaxSharedBytes);
  }
  const bool has_sub_groups =
      std::ranges::count(std::span(limits.subGroupSizes, limits.numSubGroupSizes), kSubGroup) != 0;
  return {.dialect = gpu::Dialect::opencl,
          .multiprocessors = std::max(static_cast<int>(gpu.facts.compute_units), 1),
          .max_block_threads = static_cast<int>(std::bit_floor(threads)),
          .warp_size = has_sub_groups ? int{kSubGroup} : 1};
}

std::string text_of(ze_module_build_log_handle_t log) {
  size_t size = 0;
  if (log == nullptr || api().zeModuleBuildLogGetString(log, &size, nullptr) != ZE_RESULT_SUCCESS) {
    return {};
  }
  std::string text(size, '\0');
  api().zeModuleBuildLogGetString(log, &size, text.data());
  std::erase(text, '\0');
  return text;
}

}  // namespace

Device::Device(size_t number, const Hardware& hardware, ze_context_handle_t context)
    : gpu::Device("level_zero", number, traits_of(hardware)),
      hardware_(hardware),
      context_(context),
      signals_(context) {
  const auto description = hardware.queue_description(ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
  staging_list_ =
      create("open the Level Zero device", api().zeCommandListDestroy,
             api().zeCommandListCreateImmediate, context, hardware.handle, &description);
}

std::unique_ptr<Queue> Device::make_queue(const kerf_stream_options& options,
                                          const Allocator& allocator) {
  return make_stream(*this, options, allocator);
}

std::unique_ptr<Event> Device::make_event(bool timed) {
  return std::make_unique<MovingEvent>(context_, hardware_.properties, timed);
}

void* Device::allocate(size_t bytes) {
  const ze_relaxed_allocation_limits_exp_desc_t beyond_limit{
      .stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
      .flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
  const ze_device_mem_alloc_desc_t description{
      .stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
      .pNext = bytes > hardware_.properties.maxMemAllocSize ? &beyond_limit : nullptr};
  void* data = nullptr;
  const ze_result_t result = api().zeMemAllocDevice(context_, &description, bytes, kBufferAlignment,
                                                    hardware_.handle, &data);
  if (result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ||
      result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE) {
    return nullptr;
  }
  check(result, "allocate Level Zero memory");
  return data;
}

void Device::deallocate(void* data) noexcept { api().zeMemFree(context_, data); }

Allocation Device::allocation_at(const void* data) const {
  ze_device_handle_t owner = nullptr;
  ze_memory_allocation_properties_t properties{ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
  check(api().zeMemGetAllocProperties(context_, data, &properties, &owner), kQueryMemory);
  if (properties.type == ZE_MEMORY_TYPE_UNKNOWN) return {};
  return {properties.id, properties.type == ZE_MEMORY_TYPE_DEVICE ? owner : nullptr};
}

bool Device::is_usm(const void* data) const {
  const Allocation allocation = allocation_at(data);
  if (allocation.owner != nullptr && allocation.owner != hardware_.handle) {
    ze_bool_t is_peer = 0;
    check(api().zeDeviceCanAccessPeer(hardware_.handle, allocation.owner, &is_peer), kQueryMemory);
    if (is_peer == 0) {
      fail(KERF_UNSUPPORTED, "these two devices cannot reach each other; copy through the host");
    }
  }
  return allocation.id.has_value();
}

void Device::copy_from_host(void* to, const void* from, size_t bytes) {
  copy_through_staging(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes,
                       false);
}

// The specification lets a copy name only memory that the device can reach, and what malloc gives
// may not be.
void Device::copy_through_staging(std::byte* to, const std::byte* from, size_t bytes,
                                  bool to_host) {
  constexpr size_t kStagingBytes = size_t{4} << 20;
  constexpr const char* kAction = "copy between the host and the Level Zero device";
  const std::scoped_lock lock(staging_mutex_);
  if (staging_ == nullptr) {
    const ze_host_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void* fresh = nullptr;
    check(api().zeMemAllocHost(context_, &description, kStagingBytes, kBufferAlignment, &fresh),
          kAction);
    staging_ = fresh;
  }
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t piece = std::min(bytes - done, kStagingBytes);
    if (!to_host) std::memcpy(staging_, from + done, piece);
    // Only an event or a fence makes the device's caches and the host agree.
    const std::shared_ptr<const Signal> copied = signals_.take();
    check(api().zeCommandListAppendMemoryCopy(staging_list_.get(), to_host ? staging_ : to + done,
                                              to_host ? from + done : staging_, piece,
                                              copied->event.get(), 0, nullptr),
          kAction);
    copied->wait();
    if (to_host) std::memcpy(to + done, staging_, piece);
  }
}

std::string Device::compiler_identity() {
  return concat(ocloc_identity(), ", driver ", hardware_.driver_version, " for device ",
                hardware_.facts.architecture, " ", kBuildFlags);
}

Owned<ze_module_handle_t> Device::make_module(ze_module_format_t format,
                                              const std::string& bytes) const {
  const ze_module_desc_t description{.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                     .format = format,
                                     .inputSize = bytes.size(),
                                     .pInputModule = reinterpret_cast<const uint8_t*>(bytes.data()),
                                     .pBuildFlags = kBuildFlags};
  ze_module_handle_t module = nullptr;
  ze_module_build_log_handle_t log = nullptr;
  const ze_result_t result =
      api().zeModuleCreate(context_, hardware_.handle, &description, &module, &log);
  const Owned<ze_module_build_log_handle_t> owned_log(log, api().zeModuleBuildLogDestroy);
  if (result != ZE_RESULT_SUCCESS) fail_with(result, "build a Level Zero module", text_of(log));
  return {module, api().zeModuleDestroy};
}

std::string Device::compile(const std::string& source) {
  constexpr const char* kAction = "read a Level Zero module's binary";
  const auto module = make_module(ZE_MODULE_FORMAT_IL_SPIRV, compile_to_spirv(source));
  size_t size = 0;
  check(api().zeModuleGetNativeBinary(module.get(), &size, nullptr), kAction);
  std::string binary(size, '\0');
  check(
      api().zeModuleGetNativeBinary(module.get(), &size, reinterpret_cast<uint8_t*>(binary.data())),
      kAction);
  return binary;
}

std::unique_ptr<gpu::Module> Device::load(const std::string& binary) {
  return std::make_unique<LoadedModule>(make_module(ZE_MODULE_FORMAT_NATIVE, binary));
}

void Device::order_work(Queue& queue) const {
  append_barrier(static_cast<ze_command_list_handle_t>(queue.target()));
}

void Device::launch(Queue& queue, void* function, uint32_t blocks, uint32_t threads,
                    std::span<void*> pointers) {
  constexpr const char* kAction = "launch a Level Zero kernel";
  // Intel's driver takes any address. The kernel then faults, or reads zeros and writes nothing.
  for (const void* pointer : pointers) {
    if (hardware_.facts.reads_host_memory || is_usm(pointer)) continue;
    fail(KERF_INVALID_ARGUMENT,
         "a tensor or the scratch is not in USM of the engine's context, and ",
         hardware_.facts.name, " reads no other memory");
  }
  auto* list = static_cast<ze_command_list_handle_t>(queue.target());
  append_barrier(list);
  KernelObject& kernel = *static_cast<KernelObject*>(function);
  const std::scoped_lock lock(kernel.mutex);
  if (!kernel.has_group_size) {
    check(api().zeKernelSetGroupSize(kernel.handle.get(), threads, 1, 1), kAction);
    kernel.has_group_size = true;
  }
  for (uint32_t i = 0; i < pointers.size(); ++i) {
    check(api().zeKernelSetArgumentValue(kernel.handle.get(), i, sizeof(void*),
                                         static_cast<const void*>(&pointers[i])),
          kAction);
  }
  const ze_group_count_t groups{blocks, 1, 1};
  check(api().zeCommandListAppendLaunchKernel(list, kernel.handle.get(), &groups, nullptr, 0,
                                              nullptr),
        kAction);
}

}  // namespace kerf::impl::level_zero
