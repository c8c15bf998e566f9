// The test driver's objects, and the rules for their lifetimes. One lock guards all of them.
#pragma once

#include <level_zero/ze_ddi.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "level_zero/driver/control.hpp"

extern "C" [[gnu::visibility("default")]] kerf::test_driver::Control kerf_test_driver_control;

namespace kerf::test_driver {

inline Control& control() { return kerf_test_driver_control; }

void require(bool condition, const char* rule);
bool reads_host_memory();

struct Object {
  virtual ~Object() = default;
  // Lets the host's processor, which stands for the device, touch it.
  virtual void expose(bool /*open*/) {}

  const void* context = nullptr;
  const void* device = nullptr;
  std::shared_ptr<Object> parent;  // which must outlive it
  size_t* census = &control().live_objects;
  int children = 0;
  int pending_uses = 0;
  bool alive = true;
};

std::map<const void*, std::shared_ptr<Object>>& objects();

template <class Kind>
std::shared_ptr<Kind> get(const void* handle) {
  const auto found = objects().find(handle);
  auto object = found != objects().end() ? std::dynamic_pointer_cast<Kind>(found->second) : nullptr;
  require(object != nullptr, "a handle is of a live object of its type");
  return object;
}

// `key` is the object's own address unless it is given.
void* add(const std::shared_ptr<Object>& object, void* key = nullptr);
void remove(const void* handle);

// Null for memory that the driver did not allocate.
std::shared_ptr<Object> memory_at(const void* address, size_t bytes);

std::mutex& the_lock();
void drop_queued_work();

enum class Call : uint8_t { infallible, waiting, creating };
// What the switches make of a call.
ze_result_t injected_result(Call call);

// Turns a function that returns nothing or a result into an entry point that takes the lock.
template <auto kFunction, Call kCall = Call::infallible>
constexpr auto kEntry = [](auto... arguments) -> ze_result_t {
  const std::scoped_lock lock(the_lock());
  if (const ze_result_t result = injected_result(kCall); result != ZE_RESULT_SUCCESS) return result;
  if constexpr (std::is_void_v<decltype(kFunction(arguments...))>) {
    kFunction(arguments...);
    return ZE_RESULT_SUCCESS;
  } else {
    return kFunction(arguments...);
  }
};
template <auto kFunction>
constexpr auto kWaitingEntry = kEntry<kFunction, Call::waiting>;
template <auto kFunction>
constexpr auto kFallibleEntry = kEntry<kFunction, Call::creating>;

template <class Kind>
void destroy(const void* handle) {
  get<Kind>(handle);
  remove(handle);
}

struct Context : Object {
  uint32_t driver = 0;
};
// The device may be null.
std::shared_ptr<Context> context_for(ze_context_handle_t handle, ze_device_handle_t device);

inline constexpr uint32_t kComputeOrdinal = 1;
inline constexpr uint64_t kTicksPerSecond = 19'200'000;
inline constexpr uint32_t kTimestampBits = 36;

// What a launch needs of a kernel, with its arguments as they are now.
struct Launch {
  std::function<void()> run;
  std::vector<std::shared_ptr<Object>> uses;
};
Launch prepare_launch(ze_kernel_handle_t handle, const ze_group_count_t& groups);

}  // namespace kerf::test_driver

// Defines the function through which the loader reads one table of entry points.
#define KERF_TABLE(name, type)                                                                     \
  static void fill_##name(type& table, uint32_t version);                                          \
  ZE_DLLEXPORT ze_result_t ZE_APICALL name##ProcAddrTable(ze_api_version_t version, type* table) { \
    fill_##name(*table, version);                                                                  \
    return ZE_RESULT_SUCCESS;                                                                      \
  }                                                                                                \
  static void fill_##name(type& table, [[maybe_unused]] uint32_t version)
