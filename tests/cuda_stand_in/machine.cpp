// Devices, contexts, and the rules that hold for every call.
#include "cuda_stand_in/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <utility>

namespace stand_in {
namespace {

struct Failure {
  std::string function;
  CUresult result;
  size_t skipped;
  std::optional<int> lost_device;  // in place of the result
};

std::optional<Failure> planned_failure;
pid_t starter = 0;  // the process that called cuInit, whose forks cannot use the driver

std::map<std::string, size_t>& call_counts() {
  static auto* const counts = new std::map<std::string, size_t>;
  return *counts;
}

constexpr size_t kDeepestContextStack = 16;
thread_local Device* context_stack[kDeepestContextStack];
thread_local size_t context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

const char* setting(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : otherwise;
}

[[gnu::destructor]] void report_violations() {
  const std::vector<std::string> violations = take_violations();
  if (violations.empty()) return;
  for (const std::string& text : violations)
    std::fprintf(stderr, "CUDA stand-in: %s\n", text.c_str());
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

// As the documentation of cuThreadExchangeStreamCaptureMode has it.
void check_beside_captures() {
  if (capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const std::shared_ptr<Capture>& capture : machine().captures) {
    const bool forbids = capture->thread == std::this_thread::get_id()
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    capture->invalidated = capture->invalidated || forbids;
    require(!forbids, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is not allowed beside a capture");
  }
}

void fail_if_planned(const std::string& function) {
  if (!planned_failure) return;
  if (!planned_failure->function.empty() && planned_failure->function != function) return;
  if (planned_failure->skipped-- != 0) return;
  const Failure failure = *planned_failure;
  planned_failure.reset();
  if (!failure.lost_device) throw Refusal(failure.result);
  set_device_lost(*failure.lost_device, true);
}

Device& device_at(CUdevice ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(machine().devices), CUDA_ERROR_INVALID_DEVICE,
          "there is no such device");
  return machine().devices[ordinal];
}

int attribute_of(const Device& device, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return device.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return device.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return device.architecture >= 90 ? 132 : 108;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
      return machine().reads_host_memory ? 1 : 0;
    default:
      throw Refusal(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks this attribute");
  }
}

void push_context(CUcontext context) {
  const auto found = std::ranges::find(machine().devices, context, context_of);
  require(found != machine().devices.end() && found->retained, CUDA_ERROR_INVALID_CONTEXT,
          "there is no such context");
  require(context_depth < kDeepestContextStack, CUDA_ERROR_INVALID_VALUE,
          "contexts are never popped");
  context_stack[context_depth++] = &*found;
}

}  // namespace

Machine::Machine() : reads_host_memory(std::getenv("KERF_STAND_IN_HOST_MEMORY") != nullptr) {
  std::istringstream list(setting("KERF_STAND_IN_DEVICES", "90,80"));
  for (std::string item; std::getline(list, item, ',');) {
    Device& device = devices.emplace_back(Device{.architecture = std::stoi(item)});
    device.default_stream = std::make_shared<Stream>(device, true);
  }
}

Machine& machine() {
  static auto* const one = new Machine;
  return *one;
}

uintptr_t new_handle() {
  static uintptr_t last = 0x1000;
  return last += 16;
}

CUcontext context_of(Device& device) { return reinterpret_cast<CUcontext>(&device); }

Device& current_device() {
  require(context_depth != 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  return *context_stack[context_depth - 1];
}

CUresult call(const char* function, unsigned traits, const std::function<void()>& body) {
  const auto has = [&](Traits trait) { return (traits & trait) == trait; };
  Machine& state = machine();
  const std::scoped_lock lock(state.mutex);
  const std::string_view versioned = function;
  const std::string name(versioned.substr(0, versioned.find("_v")));
  ++call_counts()[name];
  ++call_counts()[""];
  if (has(kBlocking)) ++state.blocking_calls;
  try {
    if (state.initialized && getpid() != starter) throw Refusal(CUDA_ERROR_NOT_INITIALIZED);
    require(!state.in_callback, CUDA_ERROR_NOT_PERMITTED, "a callback may not call the driver");
    require(has(kNoInit) || state.initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit comes first");
    const Device* device = has(kNoContext) ? nullptr : &current_device();
    if (has(kUnsafe)) check_beside_captures();
    if (!has(kCleanUp)) fail_if_planned(name);
    if (device == nullptr || !device->lost || has(kCleanUp)) body();
    return device != nullptr && device->lost ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (*refusal.what() != '\0') state.violations.push_back(name + ": " + refusal.what());
    return refusal.result;
  }
}

Resources resources() {
  const std::scoped_lock lock(machine().mutex);
  return machine().resources;
}

std::vector<std::string> take_violations() {
  const std::scoped_lock lock(machine().mutex);
  return std::exchange(machine().violations, {});
}

size_t call_count(const std::string& function) {
  const std::scoped_lock lock(machine().mutex);
  return call_counts()[function];
}

size_t blocking_call_count() {
  const std::scoped_lock lock(machine().mutex);
  return machine().blocking_calls;
}

void inject_failure(const std::string& function, CUresult result, size_t skipped) {
  const std::scoped_lock lock(machine().mutex);
  planned_failure = {function, result, skipped};
}

void lose_device_later(int device, size_t skipped) {
  const std::scoped_lock lock(machine().mutex);
  planned_failure = {"", CUDA_SUCCESS, skipped, device};
}

bool clear_failure() {
  const std::scoped_lock lock(machine().mutex);
  return !std::exchange(planned_failure, std::nullopt);
}

void set_device_lost(int device, bool lost) {
  const std::scoped_lock lock(machine().mutex);
  machine().devices.at(device).lost = lost;
  if (lost) run_all_work();
}

void set_memory_limit(size_t bytes) {
  const std::scoped_lock lock(machine().mutex);
  machine().memory_limit = bytes;
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuInit(unsigned flags) {
  return call(__func__, kNoInit, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (machine().devices.empty()) throw Refusal(CUDA_ERROR_NO_DEVICE);
    machine().initialized = true;
    starter = getpid();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, kNoInit,
              [&] { *version = std::stoi(setting("KERF_STAND_IN_DRIVER_VERSION", "13000")); });
}

// The real NVRTC looks for the driver's cache through this, and does without.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define KERF_NAME(result) \
  case result:            \
    *name = #result;      \
    return CUDA_SUCCESS;
  switch (error) {
    KERF_NAME(CUDA_ERROR_INVALID_VALUE)
    KERF_NAME(CUDA_ERROR_OUT_OF_MEMORY)
    KERF_NAME(CUDA_ERROR_NOT_INITIALIZED)
    KERF_NAME(CUDA_ERROR_NO_DEVICE)
    KERF_NAME(CUDA_ERROR_INVALID_IMAGE)
    KERF_NAME(CUDA_ERROR_INVALID_HANDLE)
    KERF_NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    KERF_NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
    KERF_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    default:
      *name = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  const CUresult result = cuGetErrorName(error, text);
  if (result == CUDA_SUCCESS) *text = "from the stand-in driver";
  return result;
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, kNoContext, [&] { *count = static_cast<int>(machine().devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, kNoContext, [&] {
    device_at(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, kNoContext, [&] {
    std::snprintf(name, length, "Stand-in for sm_%d", device_at(device).architecture);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call(__func__, kNoContext, [&] {
    device_at(device);
    *bytes = machine().memory_limit;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, kNoContext, [&] { *value = attribute_of(device_at(device), attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, kNoContext, [&] {
    device_at(device).retained = true;
    *context = context_of(device_at(device));
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, kNoContext | kCleanUp,
              [&] { *context = context_depth != 0 ? context_of(current_device()) : nullptr; });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, kNoContext | kCleanUp, [&] { push_context(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(__func__, kNoContext | kCleanUp, [&] {
    CUcontext popped = context_of(current_device());
    --context_depth;
    if (context != nullptr) *context = popped;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, kNoContext | kCleanUp, [&] { std::swap(*mode, capture_mode); });
}
