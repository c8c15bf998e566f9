// The Level Zero loader, which is loaded when it is first needed. API 1.4 is enough.
#pragma once

#include <level_zero/ze_api.h>

#include <memory>
#include <type_traits>

#include "backend/gpu/shared_library.hpp"

namespace kerf::impl::level_zero {

#define KERF_LEVEL_ZERO_FUNCTIONS(X)         \
  X(zeCommandListAppendBarrier)              \
  X(zeCommandListAppendLaunchKernel)         \
  X(zeCommandListAppendMemoryCopy)           \
  X(zeCommandListAppendMemoryFill)           \
  X(zeCommandListAppendWaitOnEvents)         \
  X(zeCommandListAppendWriteGlobalTimestamp) \
  X(zeCommandListClose)                      \
  X(zeCommandListCreate)                     \
  X(zeCommandListCreateImmediate)            \
  X(zeCommandListDestroy)                    \
  X(zeCommandListReset)                      \
  X(zeCommandQueueCreate)                    \
  X(zeCommandQueueDestroy)                   \
  X(zeCommandQueueExecuteCommandLists)       \
  X(zeContextCreate)                         \
  X(zeDeviceCanAccessPeer)                   \
  X(zeDeviceGet)                             \
  X(zeDeviceGetCommandQueueGroupProperties)  \
  X(zeDeviceGetComputeProperties)            \
  X(zeDeviceGetMemoryAccessProperties)       \
  X(zeDeviceGetMemoryProperties)             \
  X(zeDeviceGetProperties)                   \
  X(zeDriverGet)                             \
  X(zeDriverGetProperties)                   \
  X(zeEventCreate)                           \
  X(zeEventDestroy)                          \
  X(zeEventHostReset)                        \
  X(zeEventHostSynchronize)                  \
  X(zeEventPoolCreate)                       \
  X(zeEventPoolDestroy)                      \
  X(zeEventQueryStatus)                      \
  X(zeFenceCreate)                           \
  X(zeFenceDestroy)                          \
  X(zeFenceHostSynchronize)                  \
  X(zeFenceQueryStatus)                      \
  X(zeFenceReset)                            \
  X(zeInit)                                  \
  X(zeKernelCreate)                          \
  X(zeKernelDestroy)                         \
  X(zeKernelSetArgumentValue)                \
  X(zeKernelSetGroupSize)                    \
  X(zeMemAllocDevice)                        \
  X(zeMemAllocHost)                          \
  X(zeMemFree)                               \
  X(zeMemGetAllocProperties)                 \
  X(zeModuleBuildLogDestroy)                 \
  X(zeModuleBuildLogGetString)               \
  X(zeModuleCreate)                          \
  X(zeModuleDestroy)                         \
  X(zeModuleGetNativeBinary)

// API 1.10's ze_init_driver_type_desc_t, asking for GPUs.
struct GpuDriversWanted {
  uint32_t stype = 0x00020021;
  const void* next = nullptr;
  uint32_t flags = 1;
};

struct Loader {
  Loader();
  KERF_LEVEL_ZERO_FUNCTIONS(KERF_DECLARE_SYMBOL)
  // zeInitDrivers, or null before API 1.10.
  ze_result_t (*init_drivers)(uint32_t*, ze_driver_handle_t*, GpuDriversWanted*) = nullptr;
};

// Throws KERF_UNSUPPORTED if it cannot be loaded.
const Loader& api();

std::string in_hexadecimal(uint32_t number);

// `action` completes "cannot ...".
[[noreturn]] void fail_with(ze_result_t result, const std::string& action,
                            const std::string& log = {});
inline void check(ze_result_t result, const char* action) {
  if (result != ZE_RESULT_SUCCESS) fail_with(result, action);
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, ze_result_t (*)(Handle)>;

// Calls a function whose last parameter receives a new handle.
template <class Handle, class Create, class... Arguments>
Owned<Handle> create(const char* action, ze_result_t (*destroy)(Handle), Create make,
                     Arguments... arguments) {
  Handle handle = nullptr;
  check(make(arguments..., &handle), action);
  return {handle, destroy};
}

}  // namespace kerf::impl::level_zero
