// Devices, contexts, memory and modules.
#include "level_zero/driver/objects.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "level_zero/driver/programs.hpp"

kerf::test_driver::Control kerf_test_driver_control;

namespace kerf::test_driver {
namespace {

struct Gpu {
  const char* name;
  uint32_t cores;
  uint32_t group_size;
  uint32_t sub_group_size;
  uint32_t driver;
};
constexpr std::array kGpus{Gpu{"Test GPU", 32, 1024, 16, 0}, Gpu{"Small test GPU", 2, 256, 8, 0},
                           Gpu{"Test GPU of another family", 4, 256, 8, 1}};
// A driver's handle points to its number.
constexpr std::array<uint32_t, 2> kDrivers{0, 1};
constexpr uint32_t kLocalBytes = 64 << 10;
constexpr uint32_t kMostArguments = 256;
constexpr size_t kMemoryBytes = size_t{2} << 30;
// So small that tests pass it.
constexpr size_t kLargestPlainAllocation = size_t{8} << 20;

const Gpu& gpu_of(const void* handle) {
  require(std::ranges::any_of(kGpus, [&](const Gpu& gpu) { return &gpu == handle; }),
          "a device is the driver's");
  return *static_cast<const Gpu*>(handle);
}

uint32_t number_of(ze_driver_handle_t driver) { return *reinterpret_cast<const uint32_t*>(driver); }

// False if none is left.
bool spend(size_t& left) {
  if (left == 0) return false;
  if (left != kUnlimited) --left;
  return true;
}

// Calls `describe` for as many of the items as the caller has room for.
template <class Item, class Describe>
void enumerate(uint32_t total, uint32_t* count, Item* items, Describe describe) {
  *count = *count == 0 ? total : std::min(*count, total);
  for (uint32_t i = 0; items != nullptr && i < *count; ++i) describe(items[i], i);
}

void list_drivers(uint32_t* count, ze_driver_handle_t* drivers) {
  enumerate(kDrivers.size(), count, drivers, [](auto& driver, uint32_t i) {
    driver = reinterpret_cast<ze_driver_handle_t>(const_cast<uint32_t*>(&kDrivers[i]));
  });
}

void get_drivers(uint32_t* count, ze_driver_handle_t* drivers) {
  ++control().calls_of_driver_get;
  list_drivers(count, drivers);
}

// The description is a type, a null pointer and flags.
void init_drivers(uint32_t* count, ze_driver_handle_t* drivers, const uint32_t* description) {
  require(description[0] == 0x00020021, "a description has its type");
  if ((description[4] & 1) != 0) list_drivers(count, drivers);
}

void get_devices(ze_driver_handle_t driver, uint32_t* count, ze_device_handle_t* devices) {
  const auto gpus = std::ranges::equal_range(kGpus, number_of(driver), {}, &Gpu::driver);
  enumerate(gpus.size(), count, devices, [&](auto& device, uint32_t i) {
    device = reinterpret_cast<ze_device_handle_t>(const_cast<Gpu*>(&gpus[i]));
  });
}

void describe_device(ze_device_handle_t device, ze_device_properties_t* out) {
  const bool in_ticks = out->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
  *out = {.stype = out->stype,
          .type = ZE_DEVICE_TYPE_GPU,
          .deviceId = 0x1000 + gpu_of(device).cores,
          .maxMemAllocSize = kLargestPlainAllocation,
          .numSubslicesPerSlice = gpu_of(device).cores / 2,
          .numSlices = 2,
          .timerResolution = in_ticks ? kTicksPerSecond : 1'000'000'000 / kTicksPerSecond,
          .timestampValidBits = kTimestampBits};
  std::snprintf(out->name, sizeof(out->name), "%s", gpu_of(device).name);
}

void describe_limits(ze_device_handle_t device, ze_device_compute_properties_t* out) {
  out->maxTotalGroupSize = out->maxGroupSizeX = gpu_of(device).group_size;
  out->maxGroupCountX = UINT32_MAX;
  out->maxSharedLocalMemory = kLocalBytes;
  out->numSubGroupSizes = std::getenv("KERF_TEST_DRIVER_NO_SUB_GROUPS") != nullptr ? 0 : 1;
  out->subGroupSizes[0] = gpu_of(device).sub_group_size;
}

void describe_queues(ze_device_handle_t /*device*/, uint32_t* count,
                     ze_command_queue_group_properties_t* groups) {
  enumerate(2, count, groups, [](auto& group, uint32_t i) {
    group.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                  (i == kComputeOrdinal ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
    group.maxMemoryFillPatternSize = sizeof(uint32_t);
    group.numQueues = 1;
  });
}

void describe_memory(ze_device_handle_t /*device*/, uint32_t* count,
                     ze_device_memory_properties_t* memories) {
  enumerate(1, count, memories, [](auto& memory, uint32_t) { memory.totalSize = kMemoryBytes; });
}

void describe_access(ze_device_handle_t /*device*/, ze_device_memory_access_properties_t* out) {
  out->sharedSystemAllocCapabilities = reads_host_memory() ? ZE_MEMORY_ACCESS_CAP_FLAG_RW : 0;
}

// The first GPU can reach the second's memory, but not the other way round.
void describe_peer(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t* reaches) {
  require(gpu_of(device).driver == gpu_of(peer).driver, "peers are of one driver");
  *reaches = static_cast<ze_bool_t>(&gpu_of(device) <= &gpu_of(peer));
}

void create_context(ze_driver_handle_t driver, const ze_context_desc_t* /*description*/,
                    ze_context_handle_t* out) {
  const auto context = std::make_shared<Context>();
  context->driver = number_of(driver);
  *out = static_cast<ze_context_handle_t>(add(context));
}

// It begins as NaN, and ends as near to a guard page as its alignment allows. It takes the place of
// the one that was freed last, if that had as many pages.
struct Memory : Object {
  static constexpr size_t kPage = 4096;
  // Still mapped, so that no other thread can take the place.
  static inline std::span<char> freed_last;
  static inline uint64_t count = 0;

  Memory(size_t size, size_t alignment)
      : bytes(size),
        usable((size + kPage - 1) / kPage * kPage),
        mapping(map(usable + 2 * kPage)),
        data(mapping + kPage + (usable - size) / alignment * alignment) {
    require(mapping != MAP_FAILED, "the host has the memory");
    mprotect(mapping + kPage, usable, PROT_READ | PROT_WRITE);
    std::memset(data, 0xFF, size);
  }
  static char* map(size_t size) {
    if (size == freed_last.size()) return std::exchange(freed_last, {}).data();
    return static_cast<char*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  void unmap() const {
    if (!freed_last.empty()) munmap(freed_last.data(), freed_last.size());
    mprotect(mapping + kPage, usable, PROT_NONE);
    freed_last = {mapping, usable + 2 * kPage};
  }
  void expose(bool open) override {
    if (device != nullptr)
      mprotect(mapping + kPage, usable, open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  uint64_t id = ++count;
  size_t bytes;
  size_t usable;
  char* mapping;
  char* data;
};

size_t limit_under(const void* description) {
  const auto* relaxed = static_cast<const ze_relaxed_allocation_limits_exp_desc_t*>(
      static_cast<const ze_base_desc_t*>(description)->pNext);
  const bool is_relaxed = relaxed != nullptr &&
                          relaxed->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC &&
                          relaxed->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  return is_relaxed ? kMemoryBytes : kLargestPlainAllocation;
}

ze_result_t allocate(ze_context_handle_t context, const void* description, size_t bytes,
                     size_t alignment, ze_device_handle_t device, void** out) {
  if (bytes == 0 || bytes > limit_under(description)) return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  if (device != nullptr && !spend(control().faults.allocations_left)) {
    return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  const auto memory = std::make_shared<Memory>(bytes, std::max<size_t>(alignment, 64));
  memory->parent = context_for(context, device);
  memory->context = context;
  memory->device = device;
  if (device == nullptr) memory->census = nullptr;
  if (device != nullptr) control().live_device_bytes += bytes;
  memory->expose(false);
  *out = add(memory, memory->data);
  return ZE_RESULT_SUCCESS;
}

ze_result_t allocate_on_host(ze_context_handle_t context, const void* description, size_t bytes,
                             size_t alignment, void** out) {
  return allocate(context, description, bytes, alignment, nullptr, out);
}

void free_memory(ze_context_handle_t context, void* data) {
  const auto memory = get<Memory>(data);
  require(memory->context == context, "memory is freed in its own context");
  if (memory->device != nullptr) control().live_device_bytes -= memory->bytes;
  remove(data);
  memory->unmap();
}

void describe_allocation(ze_context_handle_t context, const void* data,
                         ze_memory_allocation_properties_t* out, ze_device_handle_t* device) {
  const auto memory = std::static_pointer_cast<Memory>(memory_at(data, 1));
  out->type = ZE_MEMORY_TYPE_UNKNOWN;
  if (memory == nullptr || memory->context != context) return;
  out->id = memory->id;
  out->type = memory->device != nullptr ? ZE_MEMORY_TYPE_DEVICE : ZE_MEMORY_TYPE_HOST;
  if (device != nullptr)
    *device = static_cast<ze_device_handle_t>(const_cast<void*>(memory->device));
}

struct Module : Object {
  std::optional<CpuProgram> program;
};
struct BuildLog : Object {
  std::string text;
};
struct Kernel : Object {
  LazyKernel code;
  std::vector<void*> arguments;  // null until they are set
  size_t group_size = 0;
};

ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t* description, ze_module_handle_t* out,
                          ze_module_build_log_handle_t* log_out) {
  const auto module = std::make_shared<Module>();
  const auto log = std::make_shared<BuildLog>();
  module->parent = context_for(context, device);
  module->context = context;
  module->device = &gpu_of(device);
  if (log_out != nullptr) *log_out = static_cast<ze_module_build_log_handle_t>(add(log));
  const std::string bytes(description->pInputModule,
                          description->pInputModule + description->inputSize);
  const bool is_spirv = description->format == ZE_MODULE_FORMAT_IL_SPIRV;
  const std::string_view flags =
      description->pBuildFlags != nullptr ? description->pBuildFlags : "";
  require(!is_spirv || flags.find("-ze-opt-greater-than-4GB-buffer-required") != std::string::npos,
          "kernels are built for allocations beyond the plain limit");
  try {
    if (!spend(control().faults.builds_left)) throw std::runtime_error(kInjectedBuildLog);
    module->program.emplace(bytes, is_spirv);
  } catch (const std::runtime_error& error) {
    log->text = error.what();
    return is_spirv ? ZE_RESULT_ERROR_MODULE_BUILD_FAILURE : ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
  }
  control().spirv_builds += is_spirv ? 1 : 0;
  *out = static_cast<ze_module_handle_t>(add(module));
  return ZE_RESULT_SUCCESS;
}

void give_bytes(const std::string& bytes, size_t* size, void* out) {
  if (out != nullptr) std::memcpy(out, bytes.data(), std::min(*size, bytes.size()));
  *size = bytes.size();
}

void get_binary(ze_module_handle_t module, size_t* size, uint8_t* out) {
  give_bytes(get<Module>(module)->program->binary(), size, out);
}

void get_log(ze_module_build_log_handle_t log, size_t* size, char* out) {
  give_bytes(get<BuildLog>(log)->text + '\0', size, out);
}

void create_kernel(ze_module_handle_t handle, const ze_kernel_desc_t* description,
                   ze_kernel_handle_t* out) {
  const auto module = get<Module>(handle);
  const auto kernel = std::make_shared<Kernel>();
  kernel->parent = module;
  kernel->context = module->context;
  kernel->device = module->device;
  kernel->code = module->program->kernel(description->pKernelName);
  *out = static_cast<ze_kernel_handle_t>(add(kernel));
}

void set_group_size(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
  const auto kernel = get<Kernel>(handle);
  require(y == 1 && z == 1 && x <= gpu_of(kernel->device).group_size, "a group fits");
  kernel->group_size = x;
}

void set_argument(ze_kernel_handle_t handle, uint32_t index, size_t size, const void* value) {
  const auto kernel = get<Kernel>(handle);
  require(index < kMostArguments && size == sizeof(void*), "a kernel's arguments fit");
  if (index >= kernel->arguments.size()) kernel->arguments.resize(index + 1);
  kernel->arguments[index] = *static_cast<void* const*>(value);
}

}  // namespace

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "The Level Zero test driver requires that %s.\n", rule);
  std::abort();
}

std::shared_ptr<Context> context_for(ze_context_handle_t handle, ze_device_handle_t device) {
  auto context = get<Context>(handle);
  require(device == nullptr || gpu_of(device).driver == context->driver,
          "a context serves the devices of its own driver");
  return context;
}

bool reads_host_memory() { return std::getenv("KERF_TEST_DRIVER_HOST_MEMORY") != nullptr; }

std::mutex& the_lock() {
  static std::mutex mutex;
  return mutex;
}

ze_result_t injected_result(Call call) {
  Faults& faults = control().faults;
  if (call == Call::creating && faults.calls_until_failure != 0) {
    --faults.calls_until_failure;
    if (faults.calls_until_failure == 0) {
      if (!faults.failure_loses_device) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
      faults.device_lost = true;
    }
  }
  if (!faults.device_lost) return ZE_RESULT_SUCCESS;
  drop_queued_work();
  return call == Call::infallible ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_DEVICE_LOST;
}

std::map<const void*, std::shared_ptr<Object>>& objects() {
  static auto* const all = new std::map<const void*, std::shared_ptr<Object>>;
  return *all;
}

void* add(const std::shared_ptr<Object>& object, void* key) {
  if (key == nullptr) key = object.get();
  objects()[key] = object;
  if (object->census != nullptr) ++*object->census;
  if (object->parent != nullptr) ++object->parent->children;
  return key;
}

void remove(const void* handle) {
  const std::shared_ptr<Object> object = objects().extract(handle).mapped();
  require(object->pending_uses == 0, "nothing is destroyed while queued work uses it");
  require(object->children == 0, "nothing is destroyed before what was made from it");
  object->alive = false;
  if (object->census != nullptr) --*object->census;
  if (object->parent != nullptr) --object->parent->children;
}

std::shared_ptr<Object> memory_at(const void* address, size_t bytes) {
  const auto after = objects().upper_bound(address);
  if (after == objects().begin()) return nullptr;
  const auto memory = std::dynamic_pointer_cast<Memory>(std::prev(after)->second);
  const auto* first = static_cast<const char*>(address);
  if (memory == nullptr || first >= memory->data + memory->bytes) return nullptr;
  require(first + bytes <= memory->data + memory->bytes, "an access ends within its allocation");
  return memory;
}

Launch prepare_launch(ze_kernel_handle_t handle, const ze_group_count_t& groups) {
  const auto kernel = get<Kernel>(handle);
  const CpuKernel& code = kernel->code();
  require(code.local_bytes <= kLocalBytes, "a kernel's local memory fits");
  require(kernel->arguments.size() == code.argument_count, "the arguments are the kernel's");
  require(kernel->group_size == code.group_size, "a group has the size that its kernel requires");
  require(groups.groupCountX > 0 && groups.groupCountY == 1 && groups.groupCountZ == 1,
          "a grid has one dimension");
  Launch launch{[kernel, arguments = kernel->arguments, groups] {
                  kernel->code().run(arguments, groups.groupCountX);
                  ++control().finished_launches;
                },
                {kernel}};
  for (const void* argument : kernel->arguments) {
    const std::shared_ptr<Object> memory = memory_at(argument, 1);
    require(memory != nullptr || (argument != nullptr && reads_host_memory()),
            "a kernel's argument is memory that the driver allocated");
    if (memory == nullptr) continue;
    require(memory->device == nullptr || memory->device == kernel->device,
            "a kernel uses no other device's memory");
    launch.uses.push_back(memory);
  }
  ++control().appended_launches;
  return launch;
}

}  // namespace kerf::test_driver

using namespace kerf::test_driver;

KERF_TABLE(zeGetGlobal, ze_global_dditable_t) {
  table.pfnInit = [](ze_init_flags_t) { return ZE_RESULT_SUCCESS; };
  // From API 1.10 on the table has a second entry, which older headers lack.
  if (version < ZE_MAKE_VERSION(1, 10)) return;
  ze_result_t (*const entry)(uint32_t*, ze_driver_handle_t*, const uint32_t*) =
      kEntry<init_drivers>;
  std::memcpy(reinterpret_cast<char*>(&table) + sizeof(table.pfnInit),
              static_cast<const void*>(&entry), sizeof(entry));
}
KERF_TABLE(zeGetDriver, ze_driver_dditable_t) {
  table.pfnGet = kEntry<get_drivers>;
  table.pfnGetProperties = [](ze_driver_handle_t, ze_driver_properties_t* out) {
    out->driverVersion = 1;
    return ZE_RESULT_SUCCESS;
  };
}
KERF_TABLE(zeGetDevice, ze_device_dditable_t) {
  table.pfnGet = kEntry<get_devices>;
  table.pfnGetProperties = kEntry<describe_device>;
  table.pfnGetComputeProperties = kEntry<describe_limits>;
  table.pfnGetCommandQueueGroupProperties = kEntry<describe_queues>;
  table.pfnGetMemoryProperties = kEntry<describe_memory>;
  table.pfnGetMemoryAccessProperties = kEntry<describe_access>;
  table.pfnCanAccessPeer = kEntry<describe_peer>;
}
KERF_TABLE(zeGetContext, ze_context_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_context>;
}
KERF_TABLE(zeGetMem, ze_mem_dditable_t) {
  table.pfnAllocDevice = kFallibleEntry<allocate>;
  table.pfnAllocHost = kFallibleEntry<allocate_on_host>;
  table.pfnFree = kEntry<free_memory>;
  table.pfnGetAllocProperties = kEntry<describe_allocation>;
}
KERF_TABLE(zeGetModule, ze_module_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_module>;
  table.pfnDestroy = kEntry<destroy<Module>>;
  table.pfnGetNativeBinary = kFallibleEntry<get_binary>;
}
KERF_TABLE(zeGetModuleBuildLog, ze_module_build_log_dditable_t) {
  table.pfnDestroy = kEntry<destroy<BuildLog>>;
  table.pfnGetString = kEntry<get_log>;
}
KERF_TABLE(zeGetKernel, ze_kernel_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_kernel>;
  table.pfnDestroy = kEntry<destroy<Kernel>>;
  table.pfnSetGroupSize = kFallibleEntry<set_group_size>;
  table.pfnSetArgumentValue = kFallibleEntry<set_argument>;
}
