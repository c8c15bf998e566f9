// A small graph whose right values follow from a formula, for tests that disturb how it is run.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <kerf/backend.hpp>
#include <kerf/kerf.hpp>
#include <limits>
#include <string>
#include <vector>

namespace faults {

using Tensor = kerf::logical_tensor;
constexpr auto f32 = kerf::data_type::f32;
constexpr int64_t kWidth = 32;

// The tensors are in the host's memory, which the stand-in for CUDA is told to read.
inline bool on_cuda() { return std::getenv("KERF_STAND_IN_HOST_MEMORY") != nullptr; }
inline kerf::engine make_engine(kerf::allocator* allocator = nullptr) {
  return kerf::engine(on_cuda() ? kerf::engine_kind::cuda : kerf::engine_kind::cpu,
                      {.allocator = allocator});
}

inline void clear_caches() {
  kerf::clear_cache(kerf::cache::compile);
  kerf::clear_cache(kerf::cache::constant);
}

// Each element of column n is -(base + n).
struct Weights {
  explicit Weights(int first) { set(first); }
  void set(int first) {
    base = first;
    for (int i = 0; i < kWidth * kWidth; ++i) values[i] = static_cast<float>(-(base + i % kWidth));
  }

  int base = 0;
  std::vector<float> values = std::vector<float>(kWidth * kWidth);
};

enum Parts : unsigned { kPlain = 0, kCallback = 1, kControl = 2, kState = 4, kAllParts = 7 };

// With h = x |W|, y is h plus the largest of h's row. That takes several steps, scratch, folded and
// packed constants, and generated code. Then the callback adds 1, an If negates y and a While
// doubles it twice. As state, `total` gains `step`, which is 1.
struct Network {
  explicit Network(int64_t rows, unsigned chosen = kPlain, uint64_t first_id = 1000)
      : parts(chosen),
        x(first_id, f32, {rows, kWidth}),
        w(Tensor(first_id + 1, f32, {kWidth, kWidth}).with_property(kerf::property::constant)) {
    const Tensor h = graph.add("MatMul", {x, graph.add("Abs", {w})});
    y = graph.add("Add", {h, graph.add("ReduceMax", {h}, {{"axes", {1}}, {"keep_dims", true}})});
    step = graph.input(f32, {1});
    limit = graph.input(f32, {1});
    total = graph.input(f32, {1});
    if (has(kCallback)) {
      const Tensor raised(graph.new_id(), f32, {rows, kWidth});
      graph.add_op({graph.new_id(), "Wildcard", {y}, {raised}, {}, "adds one to each element"});
      y = raised;
    }
    if (has(kControl)) add_control_flow();
    if (has(kState)) graph.assign(total, graph.add("Add", {total, step}));
  }

  bool has(Parts part) const { return (parts & part) != 0; }

  void add_control_flow() {
    using Values = std::vector<Tensor>;
    y = graph.add_if(
        graph.add("Less", {step, limit}), [&](kerf::graph& g) { return g.add("Neg", {y}); },
        [&](kerf::graph& g) { return g.add("Square", {y}); })[0];
    const Values last = graph.add_while(
        {step, y}, [&](kerf::graph& g, const Values& v) { return g.add("Less", {v[0], limit}); },
        [&](kerf::graph& g, const Values& v) {
          return Values{g.add("Add", {v[0], v[0]}), g.add("Add", {v[1], v[1]})};
        });
    counter = last[0];
    y = last[1];
  }

  static void add_one(const kerf::op_call& call) {
    const kerf::engine device = make_engine();
    std::vector<float> values(call.output(0).bytes() / sizeof(float));
    const kerf::tensor on_host(call.output(0), kerf::engine(kerf::engine_kind::cpu), values.data());
    call.stream().copy(on_host, {call.input(0), device, call.input_data(0)});
    call.stream().wait();
    for (float& value : values) value += 1;
    call.stream().copy({call.output(0), device, call.output_data(0)}, on_host);
    call.stream().wait();
  }

  // They bind the weights.
  kerf::executable_options options(const kerf::engine& engine, const Weights& weights,
                                   kerf::compile_mode mode) const {
    return {
        .mode = mode, .constants = {{w, engine, weights.values.data()}}, .callbacks = {add_one}};
  }

  kerf::shapes shapes(int64_t rows) const { return {{x.with_dims({rows, kWidth})}}; }

  kerf::compiled_partition compile(const kerf::partition& part, const kerf::engine& engine,
                                   int64_t rows) const {
    return part.compile(engine, {x.with_dims({rows, kWidth}), w}, {y.with_dims({rows, kWidth})});
  }

  unsigned parts;
  kerf::graph graph;
  Tensor x, w, y, step, limit, total, counter;
};

// The data of one run. Each element of x's row r is first + r.
class Call {
 public:
  Call(const Network& net, const kerf::engine& engine, const Weights& weights, int64_t rows,
       int first = 1)
      : parts_(net.parts), weights_(weights), first_(first), x_(rows * kWidth), y_(x_) {
    for (int64_t row = 0; row < rows; ++row) {
      std::fill_n(&x_[row * kWidth], kWidth, static_cast<float>(first + row));
    }
    inputs = {{net.x.with_dims({rows, kWidth}), engine, x_.data()}};
    outputs = {{net.y.with_dims({rows, kWidth}), engine, y_.data()}};
    if (net.has(kControl) || net.has(kState)) inputs.emplace_back(net.step, engine, &step_);
    if (net.has(kState)) inputs.emplace_back(net.total, engine, &total_);
    if (net.has(kControl)) {
      inputs.emplace_back(net.limit, engine, &limit_);
      outputs.emplace_back(net.counter, engine, &counter_);
    }
    with_weights = inputs;
    with_weights.emplace_back(net.w, engine, weights.values.data());
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  void execute(const kerf::compiled_partition& compiled, kerf::stream& stream,
               kerf::profile* profile = nullptr) {
    reset(stream);
    compiled.execute(stream, with_weights, outputs, {.profile = profile});
    stream.wait();
  }

  void run(const kerf::executable& model, kerf::stream& stream, kerf::profile* profile = nullptr) {
    reset(stream);
    model.run(stream, inputs, outputs, {.profile = profile});
    stream.wait();
  }

  testing::AssertionResult is_right() const {
    for (int i = 0; i < std::ssize(y_); ++i) {
      int64_t right =
          kWidth * (first_ + i / kWidth) * (2 * weights_.base + i % kWidth + kWidth - 1);
      if ((parts_ & kCallback) != 0) right += 1;
      if ((parts_ & kControl) != 0) right *= -4;
      if (y_[i] == static_cast<float>(right)) continue;
      return testing::AssertionFailure() << "element " << i << " is " << y_[i] << ", not " << right;
    }
    if ((parts_ & kControl) != 0 && counter_ != 4) {
      return testing::AssertionFailure() << "the counter is " << counter_;
    }
    if ((parts_ & kState) != 0 && total_ != 11) {
      return testing::AssertionFailure() << "the total is " << total_;
    }
    return testing::AssertionSuccess();
  }

  std::vector<kerf::tensor> inputs, with_weights, outputs;

 private:
  // A run that failed may have queued some of its work.
  void reset(kerf::stream& stream) {
    stream.wait();
    std::ranges::fill(y_, std::numeric_limits<float>::quiet_NaN());
    counter_ = 0;
    total_ = 10;
  }

  unsigned parts_;
  const Weights& weights_;
  int first_;
  std::vector<float> x_, y_;
  float step_ = 1, limit_ = 3, total_ = 0, counter_ = 0;
};

// y = 2 x, for a dense f32 tensor.
inline kerf::custom_op doubling_op(const std::string& kind) {
  return {.kind = kind,
          .infer = [](const kerf::op_view& op) { return std::vector{op.input(0)}; },
          .run =
              [](const kerf::kernel_call& call) {
                const size_t count = call.subgraph().output().bytes() / sizeof(float);
                for (size_t i = 0; i < count; ++i)
                  call.output<float>()[i] = 2 * call.input<float>(0)[i];
              }};
}

// What an op of this kind makes of 21.
inline float apply(const std::string& kind) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  kerf::stream stream(cpu);
  const Tensor x(0, f32, {1}), y(1, f32, {1});
  float input = 21, output = 0;
  kerf::partition(kerf::op(2, kind, {x}, {y}), cpu)
      .compile(cpu)
      .execute(stream, {{x, cpu, &input}}, {{y, cpu, &output}});
  return output;
}

}  // namespace faults
