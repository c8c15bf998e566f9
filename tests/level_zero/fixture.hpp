// What the tests of the Level Zero back end share. They use the public API and the real loader.
#pragma once

#include <level_zero/ze_api.h>

#include <array>

#include "api/api.hpp"
#include "harness/net.hpp"
#include "level_zero/driver/control.hpp"

namespace harness {

using kerf::native_stream_kind;
using kerf::test_driver::driver;
constexpr auto kLevelZero = kerf::engine_kind::level_zero;
constexpr size_t kResults = 2 * Net::kWidth;

inline void succeed(ze_result_t result) { EXPECT_EQ(result, ZE_RESULT_SUCCESS); }

// What a framework has. It lasts as long as the process.
struct Framework {
  Framework() {
    uint32_t one = 1;
    using InitDrivers = ze_result_t(uint32_t*, ze_driver_handle_t*, void*);
    if (auto* init = reinterpret_cast<InitDrivers*>(dlsym(RTLD_DEFAULT, "zeInitDrivers"))) {
      alignas(void*) std::array<uint32_t, 6> gpus{0x00020021, 0, 0, 0, 1};
      succeed(init(&one, &handle, gpus.data()));
    } else {
      succeed(zeInit(0));
      succeed(zeDriverGet(&one, &handle));
    }
    succeed(zeDeviceGet(handle, &one, &device));
    const ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    succeed(zeContextCreate(handle, &plain, &context));
    const ze_command_queue_desc_t compute{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                          .ordinal = 1};
    succeed(zeCommandQueueCreate(context, device, &compute, &queue));
    succeed(zeCommandListCreateImmediate(context, device, &compute, &list));
    engine = kerf::engine(kLevelZero, {.native_context = context});
  }

  std::vector<kerf::stream> streams() const {
    return {kerf::stream(engine),
            kerf::stream(engine, {native_stream_kind::level_zero_queue, queue}),
            kerf::stream(engine, {native_stream_kind::level_zero_command_list, list})};
  }

  ze_driver_handle_t handle = nullptr;
  ze_device_handle_t device = nullptr;
  ze_context_handle_t context = nullptr;
  ze_command_queue_handle_t queue = nullptr;
  ze_command_list_handle_t list = nullptr;
  kerf::engine engine;
};

inline const Framework& framework() {
  static const auto* const instance = new Framework;
  return *instance;
}

// Each test must leave nothing behind.
class LevelZero : public testing::Test {
 protected:
  void SetUp() override {
    expected_objects = settled_objects();
    stream = kerf::stream(gpu);
  }
  void TearDown() override {
    driver().faults = {};
    stream = {};
    EXPECT_EQ(settled_objects(), expected_objects);
  }
  size_t settled_objects() {
    kerf::clear_cache(kerf::cache::compile);
    for (const kerf::engine& engine : {gpu, small_gpu, framework().engine})
      kerf::stream(engine).wait();
    return driver().live_objects;
  }

  kerf::engine gpu{kLevelZero};
  kerf::engine small_gpu{kLevelZero, {.device_index = 1}};
  kerf::stream stream;
  size_t expected_objects = 0;
};

}  // namespace harness
