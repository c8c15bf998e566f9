// Failures of a GPU in an executable that spans engines. Each is either made good by the next
// engine or reported, and leaves nothing behind.
#include <kerf/backend.hpp>

#include "placement/fixture.hpp"

namespace harness {
namespace {

// y = (x W + 10)^2, where the CPU's callback adds.
class Failures : public Engines {
 protected:
  ~Failures() override { heal(); }

  static void heal() {
    driver().faults = {};
    stand_in::set_device_lost(0, false);
    stand_in::set_memory_limit(SIZE_MAX / 2);
  }

  kerf::executable make(const std::vector<kerf::engine>& engines,
                        const std::vector<kerf::pin>& pins = {}) {
    return {g,
            engines,
            {.constants = {filled(w, cpu, {1})},
             .callbacks = applying(add_ten, engines),
             .shapes = {{.locations = {{x.id(), cpu}, {y.id(), cpu}}}},
             .placement = {pins, kerf::no_minimum, cpu}}};
  }

  void run(const kerf::executable& model) {
    const tensor output = filled(y, cpu, {kNaN});
    model.run(stream, {filled(x, cpu, {1})}, {output});
    EXPECT_TRUE(same(values_of(output), {324}));
  }

  // Fails the first call of the driver, then the second and so on, until `happened` says no.
  // Returns how many failures Kerf reported.
  size_t fail_each_call(const kerf::engine& gpu, const std::function<void(size_t call)>& inject,
                        const std::function<bool()>& happened, status expected,
                        const std::string& word) {
    // A compile for Level Zero is too slow to repeat so often.
    const bool compiles = gpu.kind() == engine_kind::cuda;
    run(make({gpu, cpu}));
    const Counts before = settled_counts(compiles);
    size_t reported = 0;
    for (size_t call = 0; !HasFailure(); ++call) {
      inject(call);
      try {
        run(make({gpu, cpu}));
      } catch (const kerf::error&) {
        ++reported;
        EXPECT_TRUE(fails(expected, {word}, [] { throw; })) << "at call " << call;
      }
      const bool is_last = !happened();
      heal();
      EXPECT_EQ(settled_counts(compiles), before) << "after call " << call << " failed";
      if (is_last) break;
    }
    return reported;
  }

  size_t fail_each_intel_call(bool loses_device, status expected, const std::string& word) {
    const auto inject = [&](size_t call) {
      driver().faults = {.calls_until_failure = call + 1, .failure_loses_device = loses_device};
    };
    const auto happened = [] { return driver().faults.calls_until_failure == 0; };
    return fail_each_call(intel, inject, happened, expected, word);
  }

  Tensor x = g.input(f32, {2, 8}), w = g.constant(f32, {8, 8});
  Tensor hidden = g.add("MatMul", {x, w}), y = g.add("Square", {wildcard(hidden)});
};

TEST_F(Failures, TheNextEngineTakesWhatOneFailsToCompile) {
  stand_in::fail_next_compile();
  driver().faults.builds_left = 0;
  const kerf::executable model = make({cuda, intel, cpu});
  EXPECT_EQ(engine_of(model.plan(), g.producer(hidden)), 2U);
  EXPECT_EQ(engine_of(model.plan(), g.producer(y)), 0U);
  const std::string report = told(model.plan(), g.producer(hidden), kerf::rule::compile_failed);
  for (const char* words :
       {"cuda:0", "an injected failure", "level_zero:0", kerf::test_driver::kInjectedBuildLog}) {
    EXPECT_PRED2(has, report, words);
  }
  run(model);
}

TEST_F(Failures, AnEnginesOwnBackEndTakesWhatAnAttachedOneFailsToCompile) {
  const auto compile = [](const kerf::subgraph&) -> kerf::kernel {
    throw kerf::error(status::runtime_error, "no licence");
  };
  kerf::attach(
      cpu, kerf::backend({.name = "acme", .patterns = {{"p", "Square(x)"}}, .compile = compile}));
  run(make({cpu}, {{g.producer(y), cpu}}));
  EXPECT_TRUE(fails(status::runtime_error, {"acme", "no licence"},
                    [&] { make({cpu}, {{g.producer(y), cpu, "acme"}}); }));
}

TEST_F(Failures, ACompileErrorComesOutIfNothingElseMayTakeTheOps) {
  driver().faults.builds_left = 0;
  EXPECT_TRUE(fails(status::runtime_error, {kerf::test_driver::kInjectedBuildLog},
                    [&] { make({intel, cpu}, {{g.producer(hidden), intel}}); }));
  stand_in::fail_next_compile();
  EXPECT_TRUE(fails(status::runtime_error, {"an injected failure"},
                    [&] { make({cuda, cpu}, {{g.producer(hidden), cuda}}); }));
  stand_in::fail_next_compile();
  EXPECT_TRUE(
      fails(status::runtime_error,
            {"an injected failure", "level_zero:0", kerf::test_driver::kInjectedBuildLog},
            [&] { kerf::executable(g, {cuda, intel}, {.callbacks = applying(add_ten, {})}); }));
}

TEST_F(Failures, AFullDeviceIsNamedAndTheExecutableRunsOnceThereIsRoom) {
  for (const auto& [gpu, name] : {std::pair(cuda, "cuda:0"), std::pair(intel, "level_zero:0")}) {
    const kerf::executable model = make({gpu, cpu});
    stand_in::set_memory_limit(0);
    driver().faults.allocations_left = 0;
    EXPECT_TRUE(fails(status::out_of_memory, {"scratch", name}, [&] { run(model); }));
    EXPECT_TRUE(fails(status::out_of_memory, {"constant", name}, [&] { make({gpu, cpu}); }));
    heal();
    run(model);
  }
}

TEST_F(Failures, AnyCudaCallMayLackMemory) {
  const auto inject = [](size_t call) {
    stand_in::inject_failure("", CUDA_ERROR_OUT_OF_MEMORY, call);
  };
  EXPECT_GT(fail_each_call(cuda, inject, stand_in::clear_failure, status::out_of_memory, ""), 20U);
}

TEST_F(Failures, AnyCudaCallMayLoseTheDevice) {
  const auto inject = [](size_t call) { stand_in::lose_device_later(0, call); };
  EXPECT_GT(fail_each_call(cuda, inject, stand_in::clear_failure, status::runtime_error,
                           "CUDA_ERROR_ILLEGAL_ADDRESS"),
            20U);
}

TEST_F(Failures, AnyLevelZeroCallMayLackMemory) {
  EXPECT_GT(fail_each_intel_call(false, status::out_of_memory, ""), 20U);
}

TEST_F(Failures, AnyLevelZeroCallMayLoseTheDevice) {
  EXPECT_GT(fail_each_intel_call(true, status::runtime_error, "DEVICE_LOST"), 20U);
}

TEST_F(Failures, NoWorkOutlivesARunThatFails) {
  const kerf::executable model(
      g, {cuda, second_cuda},
      {.callbacks = {[](const kerf::op_call&) { throw std::range_error("mine"); }},
       .placement = {.callback_engine = second_cuda}});
  kerf::stream own(second_cuda);
  const tensor input = filled(x, cuda, {1}), weights = filled(w, cuda, {1});
  EXPECT_THROW(model.run(own, {input, weights}, {tensor::allocate(y, cuda)}), std::range_error);
  own.wait();
  EXPECT_EQ(stand_in::queued_work_count(), 0U);
}

}  // namespace
}  // namespace harness
