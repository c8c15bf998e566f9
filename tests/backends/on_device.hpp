// A back end from outside on a GPU, for the tests of each kind of GPU.
#pragma once

#include <kerf/backend.hpp>

#include "harness/net.hpp"

namespace harness {

using DeviceCopy = std::function<void(void* stream, void* to, const void* from, size_t bytes)>;

// The back end concatenates a variable and a packed constant by queueing copies, between two
// partitions of the engine's own. Its output is wanted in another layout than it writes.
inline void check_outside_backend(kerf::engine gpu, kerf::stream& stream, const DeviceCopy& copy,
                                  const std::function<void(const kerf_target&)>& check_target) {
  constexpr size_t kHalf = 4 * sizeof(float);
  auto state = std::make_shared<int>(0);  // counts the runs
  const std::weak_ptr<int> runs = state;
  kerf::backend_def def{.name = "copier", .patterns = {{"join", "Concat(a, b)"}}};
  def.engine_kinds = {gpu.kind()};
  def.compile = [&](const kerf::subgraph& ops) {
    check_target(ops.target());
    const auto run = [&copy, count = std::move(state)](const kerf::kernel_call& call) {
      copy(call.native_stream(), call.output(), call.input(0), kHalf);
      copy(call.native_stream(), call.output<char>() + kHalf, call.packed(), kHalf);
      ++*count;
    };
    const auto pack = [&copy](const kerf::kernel_call& call) {
      copy(call.native_stream(), call.packed(), call.input(1), kHalf);
    };
    return kerf::kernel{.run = run, .pack = pack, .packed_bytes = kHalf};
  };
  kerf::attach(gpu, kerf::backend(def));

  kerf::graph g;
  const Tensor x = g.input(f32, {1, 4});
  const Tensor w = g.constant(f32, {1, 4});
  const Tensor y = g.add("Concat", {g.add("Square", {x}), w}, {{"axis", 0}}).with_strides({1, 2});
  const Values weights{5, 6, 7, 8};
  kerf::executable model(g, gpu,
                         {.constants = {{w, kerf::engine(kerf::engine_kind::cpu), weights.data()}},
                          .shapes = kerf::shapes{.outputs = {y}}});
  const kerf::tensor input = kerf::tensor::allocate(x, gpu);
  const kerf::tensor output = kerf::tensor::allocate(y, gpu);
  kerf::profile profile(gpu);
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    fill(stream, input, {value});
    kerf::run_options options;
    if (value == 1) options.profile = &profile;
    model.run(stream, {input}, {output}, options);
    const float square = value * value;
    EXPECT_EQ(fetch(stream, output), (Values{square, 5, square, 6, square, 7, square, 8}));
  }
  EXPECT_EQ(profile.records().size(), 3U);
  EXPECT_EQ(*runs.lock(), 4) << "its work must not be replayed";

  model.run(stream, {input}, {output});
  model = {};
  EXPECT_FALSE(runs.expired()) << "queued work needs the kernel";
  stream.wait();
  EXPECT_TRUE(runs.expired());
}

}  // namespace harness
