// A strict Level Zero driver for tests, which the real loader loads through ZE_ENABLE_ALT_DRIVERS.
//
// Of its three GPUs, the first has sub-groups of 16 and the last a driver handle of its own. Work
// runs only when the host waits for it, on an OpenCL CPU run time, and backwards between barriers.
// The host cannot touch device memory. A call that breaks the specification ends the process.
//
// KERF_TEST_DRIVER_HOST_MEMORY: if set, kernels may use what malloc gives.
// KERF_TEST_DRIVER_NO_SUB_GROUPS: if set, no GPU has them.
// KERF_TEST_DRIVER_EMULATE_SUB_GROUPS: if set, kernels that came through ocloc's stand-in shuffle
// through local memory, and build much sooner.
// KERF_TEST_DRIVER_KERNELS: a folder for the source of each kernel that came through ocloc's
// stand-in, which level_zero_machine_code reads.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

namespace kerf::test_driver {

inline constexpr size_t kUnlimited = SIZE_MAX;

// Switches, for all GPUs. `Faults{}` turns all of them off.
struct Faults {
  // After so many more, every allocation of device memory finds no room.
  size_t allocations_left = kUnlimited;
  // After so many more, every module fails to build, with kInjectedBuildLog.
  size_t builds_left = kUnlimited;
  // Queued work is dropped, and every call that creates, queues or waits for something says so.
  bool device_lost = false;
  // If not 0, the call that creates or queues something and counts this down to 0 lacks memory...
  size_t calls_until_failure = 0;
  // ...or sets `device_lost` instead.
  bool failure_loses_device = false;
};
inline constexpr const char* kInjectedBuildLog = "error: the test driver was told to refuse this";

struct Control {
  Faults faults;

  // Kerf releases what is due when a stream is waited for or destroyed, and its compile cache holds
  // modules until it is cleared.
  size_t live_objects = 0;  // but for events, their pools and host memory, which Kerf keeps
  size_t live_device_bytes = 0;
  size_t live_events = 0;

  size_t appended_launches = 0;
  size_t finished_launches = 0;
  size_t spirv_builds = 0;
  size_t calls_of_driver_get = 0;
};

// For a test that runs on the driver. Use it only while no other thread calls Level Zero.
inline Control& driver() {
  static void* const found = [] {
    const char* file = std::getenv("ZE_ENABLE_ALT_DRIVERS");
    return dlsym(dlopen(file, RTLD_NOW | RTLD_LOCAL), "kerf_test_driver_control");
  }();
  if (found == nullptr) throw std::runtime_error("ZE_ENABLE_ALT_DRIVERS must name the test driver");
  return *static_cast<Control*>(found);
}

}  // namespace kerf::test_driver
