// A strict stand-in for the CUDA driver, as libcuda.so.1, which runs generated kernels on the host.
//
// Work runs only when something waits for it, and then only what that depends on, so a missing wait
// gives a wrong result. The host cannot read device memory. A call that breaks a documented rule
// fails and is noted, and a process that ends with such notes unread exits with an error.
//
// The environment describes the machine:
//   KERF_STAND_IN_DEVICES         the architectures, such as "90,80", which is the default
//   KERF_STAND_IN_DRIVER_VERSION  such as 13000
//   KERF_STAND_IN_NVRTC_MINOR     the compiler's minor version, 0 by default
//   KERF_STAND_IN_HOST_MEMORY     if set, kernels may use the host's memory too, as with HMM
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace stand_in {

// What is alive.
struct Resources {
  size_t memory_bytes = 0;
  size_t modules = 0;
  size_t streams = 0;
  size_t events = 0;
  size_t graphs = 0;  // executable ones too
  size_t user_objects = 0;
  bool operator==(const Resources&) const = default;
};
Resources resources();

// The broken rules since the last call.
std::vector<std::string> take_violations();

// Of a function, by its name without a version, or of all for "".
size_t call_count(const std::string& function = "");
// Of the calls that may block until a device has done some of its work.
size_t blocking_call_count();
size_t queued_work_count();
// As if time passed.
void run_all_work();

// After `skipped` more calls of the function, or of any for "", the next one does nothing but
// return `result`. Calls that only release something or put back a thread's state never fail.
void inject_failure(const std::string& function, CUresult result, size_t skipped = 0);
// Returns whether the failure has happened, and cancels it if not.
bool clear_failure();
// As after a fault in a kernel: its work is dropped, and every call in its context fails.
void set_device_lost(int device, bool lost);
// The same, after `skipped` more calls. clear_failure() tells whether it has happened.
void lose_device_later(int device, size_t skipped);
// Of each device.
void set_memory_limit(size_t bytes);

// For stand-ins of other libraries. Queues `work` as a kernel would be, or captures it.
CUresult enqueue(CUstream stream, std::function<void()> work);
// Within such work, where the host can reach these bytes. It throws if a kernel could not.
void* host_view(const void* pointer, size_t bytes);

// In the stand-in for NVRTC, a library of its own, whose binaries hold their source.
size_t compile_count();
void fail_next_compile();

}  // namespace stand_in
#pragma GCC visibility pop
