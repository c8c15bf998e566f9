// Executables in a device's own memory, for the tests of each kind of GPU.
#pragma once

#include "harness/net.hpp"

namespace harness {

// Each value of y is 64 x. The callback copies.
struct Layer {
  explicit Layer(const kerf::engine& engine) {
    const kerf::size rows = kerf::size::symbol("rows", 1, 4);
    kerf::graph g;
    x = g.input(f32, {rows, 8});
    const Tensor w = g.constant(f32, {8, 8});
    const Tensor hidden = g.add("MatMul", {x, g.add("Square", {w})});
    const Tensor copied(g.new_id(), f32, {rows, 8});
    g.add_op({g.new_id(), "Wildcard", {hidden}, {copied}});
    y = g.add("Add", {copied, hidden});
    const Values weights(64, 2);
    model =
        kerf::executable(g, engine,
                         {.mode = kerf::compile_mode::generalised,
                          .constants = {{w, kerf::engine(kerf::engine_kind::cpu), weights.data()}},
                          .callbacks = {copy_on(engine)}});
  }

  static std::function<void(const kerf::op_call&)> copy_on(const kerf::engine& engine) {
    return [engine](const kerf::op_call& call) {
      call.stream().copy({call.output(0), engine, call.output_data(0)},
                         {call.input(0), engine, call.input_data(0)});
    };
  }

  void expect_right(const kerf::engine& engine, kerf::stream& stream, int64_t rows,
                    kerf::profile* profile = {}) const {
    const kerf::tensor input = kerf::tensor::allocate(x.with_dims({rows, 8}), engine);
    const kerf::tensor output = kerf::tensor::allocate(y.with_dims({rows, 8}), engine);
    fill(stream, input, {static_cast<float>(rows)});
    model.run(stream, {input}, {output}, {.profile = profile});
    EXPECT_TRUE(same(fetch(stream, output), {64 * static_cast<float>(rows)}));
  }

  Tensor x, y;
  kerf::executable model;
};

inline void check_constants_are_shared_among_shapes(const kerf::engine& gpu, kerf::stream& stream) {
  const Layer layer(gpu);
  layer.model.prewarm(stream, {{layer.x.with_dims({3, 8})}});
  const uint64_t packings = kerf::get_cache_info(kerf::cache::constant).misses;
  kerf::profile profile(gpu);
  for (const int64_t rows : {3, 2, 3, 3})
    layer.expect_right(gpu, stream, rows, rows == 2 ? &profile : nullptr);
  EXPECT_EQ(layer.model.cache_info().misses, 2U);
  EXPECT_EQ(kerf::get_cache_info(kerf::cache::constant).misses, packings);
  EXPECT_EQ(profile.records().size(),
            layer.model.plan({{layer.x.with_dims({2, 8})}}).steps().size());
}

// From `start` up to 4, row i becomes i where i is below 2, and else -i.
inline void check_loop_with_a_branch(const kerf::engine& gpu, std::vector<kerf::stream> streams) {
  using Tensors = std::vector<Tensor>;
  kerf::graph g;
  const Tensor rows = g.input(f32, {4, 1}), start = g.input(f32, {1});
  const auto number = [](kerf::graph& in, float value) {
    return in.add("Fill", {}, {{"shape", {1}}, {"value", value}});
  };
  const Tensors last = g.add_while(
      {start, rows}, [&](auto& in, auto& now) { return in.add("Less", {now[0], number(in, 4)}); },
      [&](kerf::graph& in, const Tensors& now) {
        const Tensors value = in.add_if(
            in.add("Less", {now[0], number(in, 2)}), [&](kerf::graph&) { return Tensors{now[0]}; },
            [&](kerf::graph& other) {
              return Tensors{other.add("Subtract", {number(other, 0), now[0]})};
            });
        const Tensor index = in.add("TypeCast", {now[0]}, {}, kerf::data_type::s32);
        const Tensor row = in.add("Broadcast", {value[0]}, {{"shape", {1, 1}}});
        return Tensors{in.add("Add", {now[0], number(in, 1)}),
                       in.add("Scatter", {now[1], index, row})};
      });
  g.assign(start, last[0]);
  g.assign(rows, last[1]);

  const kerf::executable loop(g, gpu);
  const std::vector state{kerf::tensor::allocate(rows, gpu), kerf::tensor::allocate(start, gpu)};
  for (kerf::stream& each : streams) {
    for (const auto& [first, expected] :
         {std::pair(1.0F, Values{7, 1, -2, -3}), {4.0F, {7, 7, 7, 7}}, {0.0F, {0, 1, -2, -3}}}) {
      fill(each, state[0], {7});
      fill(each, state[1], {first});
      loop.run(each, state, {});
      EXPECT_EQ(fetch(each, state[0]), expected);
      EXPECT_EQ(fetch(each, state[1]), Values{4});
    }
  }
}

}  // namespace harness
