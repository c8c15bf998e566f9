// Part of level_zero_test, which has a context and a queue as a framework would.
#include "level_zero/fixture.hpp"

namespace harness {
namespace {

TEST_F(LevelZero, RunsTheManualsBlock) {
  const kerf::engine& device = framework().engine;
  kerf::graph g;
  const auto x = g.input(f32, {4});
  const auto y = g.add("Square", {x});
  const auto block = g.partition(device).at(0).compile(device);
  const kerf::tensor source = kerf::tensor::allocate(x, device);
  const kerf::tensor result = kerf::tensor::allocate(y, device);
  kerf::stream own(device);
  fill(own, source, {1, 2, 3, 4});
  own.wait();
  void* my_context = framework().context;
  void* my_queue = framework().queue;
  void* usm_x = source.data();
  void* usm_y = result.data();
#include <level_zero_1.inc>
  EXPECT_EQ(fetch(stream, result), (Values{1, 4, 9, 16}));
}

}  // namespace
}  // namespace harness
