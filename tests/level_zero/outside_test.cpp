#include "backends/on_device.hpp"
#include "level_zero/fixture.hpp"

namespace harness {
namespace {

TEST_F(LevelZero, RunsABackEndFromOutsideOnEveryKindOfStream) {
  const auto copy = [](void* list, void* to, const void* from, size_t bytes) {
    succeed(zeCommandListAppendMemoryCopy(static_cast<ze_command_list_handle_t>(list), to, from,
                                          bytes, nullptr, 0, nullptr));
  };
  for (kerf::stream& each : framework().streams()) {
    const kerf::engine own(kLevelZero, {.native_context = framework().context});
    check_outside_backend(own, each, copy, [](const kerf_target& target) {
      EXPECT_EQ(target.native_context, framework().context);
      EXPECT_EQ(target.native_device, framework().device);
    });
  }
}

}  // namespace
}  // namespace harness
