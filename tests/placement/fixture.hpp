// The CPU, two GPUs of the CUDA stand-in and one of the Level Zero test driver.
#pragma once

#include <algorithm>
#include <array>

#include "api/api.hpp"
#include "cuda_stand_in/stand_in.hpp"
#include "harness/net.hpp"
#include "level_zero/driver/control.hpp"

namespace harness {

using kerf::engine_kind;
using kerf::tensor;
using kerf::test_driver::driver;

// Each test must break no driver's rules, and leave nothing behind on any device.
class Engines : public Api {
 protected:
  using Counts = std::array<size_t, 7>;

  void TearDown() override {
    stream = {};
    EXPECT_EQ(settled_counts(), before_);
    EXPECT_EQ(stand_in::take_violations(), std::vector<std::string>());
  }

  // Of what is alive on the devices, once they have no more work.
  Counts settled_counts(bool clears_compile_cache = true) const {
    if (clears_compile_cache) kerf::clear_cache(kerf::cache::compile);
    stand_in::run_all_work();
    for (const kerf::engine& engine : {cuda, second_cuda, intel}) kerf::stream(engine).wait();
    const stand_in::Resources alive = stand_in::resources();
    return {alive.memory_bytes,
            alive.modules,
            alive.streams,
            alive.events,
            alive.graphs,
            driver().live_objects,
            driver().live_device_bytes};
  }

  Tensor wildcard(const Tensor& input) {
    const Tensor result = input.with_id(g.new_id());
    g.add_op({g.new_id(), "Wildcard", {input}, {result}});
    return result;
  }

  // The values are those of its memory, from its first element to its last.
  static tensor filled(const Tensor& port, const kerf::engine& engine, const Values& values) {
    const tensor result = tensor::allocate(port, engine);
    kerf::stream own(engine);
    Values source = values;
    source.resize(port.bytes() / sizeof(float), values.at(0));
    own.copy(result, {port, kerf::engine(engine_kind::cpu), source.data()});
    own.wait();
    return result;
  }
  static Values read(const tensor& source, const kerf::engine& engine) {
    Values values(source.logical().bytes() / sizeof(float), kNaN);
    kerf::stream own(engine);
    own.copy({source.logical(), kerf::engine(engine_kind::cpu), values.data()}, source);
    own.wait();
    return values;
  }

  // For a Wildcard that applies `function` to each element of a dense matrix, on any engine.
  kerf::op_callbacks applying(float (*function)(float), const std::vector<kerf::engine>& engines) {
    return {[=, this](const kerf::op_call& call) {
      const Tensor input = call.input(0), output = call.output(0);
      const kerf::engine& engine = engines.at(call.engine_index());
      Values before(input.bytes() / sizeof(float)), after(before.size());
      call.stream().copy({input, cpu, before.data()}, {input, engine, call.input_data(0)});
      call.stream().wait();
      const Dims from = input.strides(), to = output.strides();
      for (int64_t row = 0; row < input.dims()[0]; ++row) {
        for (int64_t column = 0; column < input.dims()[1]; ++column) {
          after[row * to[0] + column * to[1]] = function(before[row * from[0] + column * from[1]]);
        }
      }
      call.stream().copy({output, engine, call.output_data(0)}, {output, cpu, after.data()});
      call.stream().wait();
    }};
  }

  // The position of the engine whose step does the op's work.
  static size_t engine_of(const kerf::plan& plan, uint64_t op_id) {
    const std::vector<kerf::step_info> steps = plan.steps();
    for (size_t step = 0; step < steps.size(); ++step) {
      if (std::ranges::count(steps[step].op_ids, op_id) != 0) return plan.step_engines()[step];
    }
    return SIZE_MAX;
  }
  // What the explanation says of each back end that this rule kept from the op.
  static std::string told(const kerf::plan& plan, uint64_t op_id, kerf::rule rule) {
    std::string text;
    for (const kerf::reason& reason : kerf::explanation(plan).reasons()) {
      if (reason.op_id == op_id && reason.rule == rule) text += reason.text + "\n";
    }
    return text;
  }
  static size_t copy_count(const kerf::plan& plan) {
    return std::ranges::count_if(plan.steps(), [](const kerf::step_info& step) {
      return step.kernel.starts_with("copy of tensor");
    });
  }

  kerf::engine cuda{engine_kind::cuda};
  kerf::engine second_cuda{engine_kind::cuda, {.device_index = 1}};
  kerf::engine intel{engine_kind::level_zero};

 private:
  Counts before_ = settled_counts();
};

inline bool has(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

inline float add_ten(float x) { return x + 10; }

}  // namespace harness
