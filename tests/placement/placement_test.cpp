// Where the ops of an executable with several engines run, and what is copied for them.
#include <kerf/backend.hpp>
#include <thread>

#include "placement/fixture.hpp"

namespace harness {
namespace {

constexpr int64_t kWidth = 8;
const Dims kRows{2, kWidth};
const Dims kWeights{kWidth, kWidth};

Values product(const Values& x, const Values& w) {
  return generate({std::ssize(x)}, [&](int64_t i) {
    float sum = 0;
    for (int64_t k = 0; k < kWidth; ++k) sum += x[i - i % kWidth + k] * w[k * kWidth + i % kWidth];
    return sum;
  });
}

size_t cuda_launches() {
  return stand_in::call_count("cuLaunchKernel") + stand_in::call_count("cuGraphLaunch");
}

// y = (ReLU(x W) W + 10)^2 - x, with each of five runners doing one step of it.
class FiveRunners : public Engines {
 protected:
  FiveRunners() { kerf::attach(cpu, kerf::backend::load(EXAMPLE)); }

  kerf::op_callbacks callbacks() {
    return {[this, apply = applying(add_ten, engines).run](const kerf::op_call& call) {
      ++callback_count;
      apply(call);
    }};
  }

  kerf::executable make() {
    return {g,
            engines,
            {.mode = kerf::compile_mode::generalised,
             .constants = {{w, cpu, weights.data()}},
             .taps = {{"second", second.id()}},
             .callbacks = callbacks(),
             .placement = {{{g.producer(second), cuda}, {g.producer(squared), intel}}}}};
  }

  void check(const kerf::executable& model, int64_t rows, const kerf::engine& leader,
             const kerf::engine& source, const kerf::engine& sink) {
    const Dims dims{rows, kWidth};
    const Values given = noise(dims, ++seed);
    Values hidden = product(given, weights);
    for (float& value : hidden) value = std::max(value, 0.0F);
    hidden = product(hidden, weights);

    const tensor input = tensor::allocate(x.with_dims(dims), source);
    const tensor output = filled(y.with_dims(dims), sink, {kNaN});
    const tensor tap = filled(second.with_dims(dims), source, {kNaN});
    // The run must wait for this copy, which nothing else makes the device perform.
    kerf::stream feeder(source), own(leader);
    kerf::event fed(source);
    fill(feeder, input, given);
    feeder.record(fed);
    own.wait_for(fed);
    const size_t on_cuda = cuda_launches(), on_intel = driver().finished_launches;
    const size_t on_framework = callback_count;
    model.run(own, {input}, {output, tap});
    own.wait();
    EXPECT_GT(cuda_launches(), on_cuda);
    EXPECT_GT(driver().finished_launches, on_intel);
    EXPECT_EQ(callback_count, on_framework + 1);
    EXPECT_TRUE(same(read(tap, source), hidden));
    const auto expected = [&](int64_t i) { return (hidden[i] + 10) * (hidden[i] + 10) - given[i]; };
    EXPECT_TRUE(same(read(output, sink), generate(dims, expected), 1e-6F));
  }

  std::vector<kerf::engine> engines{cpu, cuda, intel};
  Values weights = noise(kWeights, 1);
  Tensor x = g.input(f32, {kerf::size::symbol("rows", 0, 4), kWidth}),
         w = g.constant(f32, kWeights);
  Tensor first = g.add("ReLU", {g.add("MatMul", {x, w})}), second = g.add("MatMul", {first, w});
  Tensor shifted = wildcard(second.with_dims(x.dims())), squared = g.add("Square", {shifted});
  Tensor y = g.add("Subtract", {squared, x});
  size_t callback_count = 0;
  unsigned seed = 1;
};

TEST_F(FiveRunners, EachDoesItsPartWithTheStreamAndThePortsOnAnyEngine) {
  const kerf::executable model = make();
  for (const kerf::engine& leader : engines) {
    for (const kerf::engine& source : engines) {
      for (const kerf::engine& sink : engines) check(model, 2, leader, source, sink);
    }
  }
  check(model, 3, cuda, intel, cpu);
  EXPECT_EQ(model.cache_info().misses, 10U);

  // A profile has a record only of what ran.
  const Tensor input = x.with_dims(kRows);
  const kerf::plan plan = model.plan({{input}});
  kerf::profile profile(cpu);
  model.run(stream, {filled(input, cpu, {1})}, zeros(plan.outputs(), cpu), {.profile = &profile});
  std::vector<std::pair<uint64_t, size_t>> ran;
  std::vector<std::string> kernels;
  for (const kerf::profile_record& record : profile.records()) {
    const kerf::step_info step = plan.steps().at(record.step);
    EXPECT_GE(record.duration_ns, 0);
    if (step.auxiliary) continue;
    ran.emplace_back(std::ranges::max(step.op_ids), plan.step_engines().at(record.step));
    kernels.push_back(step.kernel);
  }
  const decltype(ran) expected{{g.producer(first), 0},
                               {g.producer(second), 1},
                               {g.producer(shifted), 0},
                               {g.producer(squared), 2},
                               {g.producer(y), 0}};
  ASSERT_EQ(ran, expected);
  EXPECT_TRUE(kernels[0].starts_with("example:dense_relu")) << kernels[0];
  EXPECT_EQ(kernels[2], "callback");
  EXPECT_EQ(copy_count(plan), 4U);
  EXPECT_PRED2(has, told(plan, g.producer(squared), kerf::rule::pinned), "pinned to level_zero:0");
  std::vector<uint64_t> copied;
  for (const auto& copy : kerf::explanation(plan).copies()) copied.push_back(copy.tensor_id);
  EXPECT_EQ(copied, (std::vector{first.id(), w.id(), second.id(), shifted.id(), squared.id()}));

  const kerf::plan empty = model.plan({{x.with_dims({0, kWidth})}});
  EXPECT_EQ(copy_count(empty), 0U);
  model.run(stream, zeros(empty.inputs(), cpu), zeros(empty.outputs(), cpu));
}

TEST_F(FiveRunners, ASavedPinFindsItsEngineByKind) {
  const kerf::executable original = make();
  check(original, 2, cpu, cpu, cpu);
  const std::string bytes = original.save_to_buffer();
  const auto saved = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  for (const kerf::engine& engine : engines) EXPECT_TRUE(saved.has_cache_for(engine));

  engines = {cpu, intel, second_cuda};
  check({saved, engines, {.callbacks = callbacks()}}, 2, second_cuda, intel, cpu);

  engines = {cpu, cuda};
  kerf::load_options options{.callbacks = callbacks()};
  const auto engines_of_pinned_ops = [&] {
    const kerf::plan plan = kerf::executable(saved, engines, options).plan({{x.with_dims(kRows)}});
    return std::vector{engine_of(plan, g.producer(second)), engine_of(plan, g.producer(squared))};
  };
  EXPECT_TRUE(fails(status::invalid_argument, {"pin", "level_zero"}, engines_of_pinned_ops));
  options.placement.pins = {{g.producer(squared), cpu}};
  EXPECT_EQ(engines_of_pinned_ops(), (std::vector<size_t>{1, 0}));
  options.drop_saved_pins = true;
  EXPECT_EQ(engines_of_pinned_ops(), (std::vector<size_t>{0, 0}));
}

TEST_F(FiveRunners, ThreadsRunAtOnce) {
  engines = {cpu, cuda};
  const kerf::executable model(g, engines,
                               {.mode = kerf::compile_mode::generalised,
                                .constants = {filled(w, cpu, {1})},
                                .callbacks = applying(add_ten, engines),
                                .placement = {{{g.producer(second), cuda}}}});
  std::vector<std::jthread> threads;
  for (const float value : {1, 2, 3}) {
    threads.emplace_back([&, value] {
      kerf::stream own(cpu);
      for (int call = 0; call < 50; ++call) {
        const tensor output = filled(y.with_dims(kRows), cpu, {kNaN});
        model.run(own, {filled(x.with_dims(kRows), cpu, {value})}, {output});
        EXPECT_TRUE(same(values_of(output), {(64 * value + 10) * (64 * value + 10) - value}));
      }
    });
  }
}

TEST_F(FiveRunners, APinMayNameABackEnd) {
  engines = {cuda, cpu};
  const uint64_t relu = g.producer(first);
  const uint64_t matmul = kerf::ops(g).front().id();
  const auto backends = [&](const std::vector<kerf::pin>& pins) {
    const kerf::executable model(
        g, engines,
        {.mode = kerf::compile_mode::generalised, .callbacks = callbacks(), .placement = {pins}});
    std::string names;
    for (const kerf::partition& part : model.partitions()) names += part.backend() + ";";
    return names;
  };
  EXPECT_EQ(backends({}), "cuda;;cuda;");
  EXPECT_EQ(backends({{matmul, cpu}, {relu, cpu}}), "example;cuda;;cuda;");
  EXPECT_EQ(backends({{matmul, cpu, "example"}, {relu, cpu}}), "example;cuda;;cuda;");
  EXPECT_EQ(backends({{matmul, cpu}, {relu, cpu, "cpu"}}), "cpu;cuda;;cuda;");
  EXPECT_TRUE(fails(status::unsupported, {"pin", "example", "Square"},
                    [&] { backends({{g.producer(squared), cpu, "example"}}); }));
}

TEST_F(Engines, ASmallPartitionRunsWhereItsDataIs) {
  const Tensor x = g.input(f32, {kerf::size::symbol("rows"), kWidth});
  const Tensor w = g.constant(f32, kWeights), y = g.add("MatMul", {x, w});
  const auto chosen = [&](int64_t rows, const kerf::engine& ports, const kerf::placement& rules) {
    const kerf::executable model(g, {cuda, cpu},
                                 {.mode = kerf::compile_mode::generalised,
                                  .constants = {filled(w, cpu, {1})},
                                  .placement = rules});
    const kerf::plan plan =
        model.plan({{x.with_dims({rows, kWidth})}, {}, {}, {{x.id(), ports}, {y.id(), ports}}});
    return std::pair(engine_of(plan, g.producer(y)), copy_count(plan));
  };
  using Choice = std::pair<size_t, size_t>;
  EXPECT_EQ(chosen(2, cpu, {}), Choice(1, 0));
  EXPECT_EQ(chosen(2, cuda, {}), Choice(0, 0));
  EXPECT_EQ(chosen(2, cpu, {.min_partition_flops = kerf::no_minimum}), Choice(0, 2));
  EXPECT_EQ(chosen(2, cpu, {.min_partition_flops = 200}), Choice(0, 2));
  EXPECT_EQ(chosen(2, cpu, {.min_partition_flops = 300}), Choice(1, 0));
  EXPECT_EQ(chosen(2, cpu, {{{g.producer(y), cuda}}}), Choice(0, 2));
  EXPECT_EQ(chosen(50'000, cpu, {}), Choice(0, 2));
}

TEST_F(Engines, ACrumbBetweenCallbacksStaysWithThem) {
  const Tensor x = g.input(f32, kRows), crumb = g.add("Square", {wildcard(x)});
  const Tensor y = wildcard(crumb);
  for (const size_t place : {0, 1}) {
    const std::vector engines{cuda, cpu};
    const kerf::executable model(g, engines,
                                 {.callbacks = applying(add_ten, engines),
                                  .placement = {.callback_engine = engines[place]}});
    EXPECT_EQ(engine_of(model.plan(), g.producer(crumb)), place);
    EXPECT_EQ(
        has(told(model.plan(), g.producer(crumb), kerf::rule::too_small), "minimum of 5000000"),
        place == 1);
    const tensor output = tensor::allocate(y, cuda);
    model.run(stream, {filled(x, cuda, {1})}, {output});
    EXPECT_TRUE(same(read(output, cuda), {131}));
  }
}

TEST_F(Engines, OnlyConstantsThatCannotChangeAreCopiedOnce) {
  const Tensor x = g.input(f32, kRows), w = g.constant(f32, kWeights);
  const Tensor first = g.add("MatMul", {x, w}), y = g.add("MatMul", {first, w});
  const tensor input = filled(x, cpu, {1}), output = tensor::allocate(y, cpu);
  enum Way { kBound, kBorrowed, kPassed };
  for (const Way way : {kBound, kBorrowed, kPassed}) {
    Values weights(kWidth * kWidth, 1);
    const std::vector<tensor> constants{{w, cpu, weights.data()}};
    const kerf::executable model(g, {cpu, cuda},
                                 {.constants = way == kPassed ? std::vector<tensor>() : constants,
                                  .borrow_constants = way == kBorrowed,
                                  .taps = {{"first", first.id()}},
                                  .placement = {{{g.producer(y), cuda}}}});
    std::vector inputs{input};
    if (way == kPassed) inputs.push_back(constants[0]);
    model.run(stream, inputs, {output});
    EXPECT_TRUE(same(values_of(output), {64}));

    std::ranges::fill(weights, 2);
    kerf::invalidate_constants(weights.data(), w.bytes());
    const size_t copies = stand_in::call_count("cuMemcpyAsync");
    const size_t allocations = stand_in::call_count("cuMemAlloc");
    // The tap makes a second plan.
    model.run(stream, inputs, {output, tensor::allocate(first, cpu)});
    EXPECT_TRUE(same(values_of(output), {way == kBound ? 64.0F : 256.0F})) << way;
    EXPECT_EQ(stand_in::call_count("cuMemcpyAsync") - copies, way == kBound ? 2U : 3U) << way;
    EXPECT_EQ(stand_in::call_count("cuMemAlloc"), allocations) << way;
  }
}

TEST_F(Engines, AConstantGoesOnlyWhereItIsRead) {
  const Tensor x = g.input(f32, kRows), w = g.constant(f32, kWeights);
  const Tensor squares = g.add("Square", {w}), y = g.add("MatMul", {x, squares});
  const tensor weights = filled(w, intel, {2});
  const kerf::shapes on_host{.locations = {{x.id(), cpu}, {y.id(), cpu}}};
  const size_t bytes = stand_in::resources().memory_bytes;
  const kerf::executable model(g, {cuda, cpu, intel},
                               {.constants = {weights},
                                .shapes = on_host,
                                .placement = {{{g.producer(squares), cpu}, {g.producer(y), cpu}}}});
  const tensor output = tensor::allocate(y, cpu);
  model.run(stream, {filled(x, cpu, {1})}, {output});
  EXPECT_TRUE(same(values_of(output), {32}));
  EXPECT_EQ(stand_in::resources().memory_bytes, bytes);
  EXPECT_EQ(copy_count(model.plan()), 0U);
  EXPECT_EQ(model.cache_info().misses, 1U);

  // Folding does not take a pinned op along to its reader.
  const kerf::executable apart(
      g, {cuda, cpu, intel}, {.constants = {weights}, .placement = {{{g.producer(squares), cpu}}}});
  ASSERT_EQ(apart.partitions().size(), 2U);
  EXPECT_EQ(apart.partitions()[1].op_ids(), std::vector{g.producer(y)});
  model.run(stream, {filled(x, cuda, {2})}, {output});
  EXPECT_TRUE(same(values_of(output), {64}));
  apart.run(stream, {filled(x, cpu, {3})}, {output});
  EXPECT_TRUE(same(values_of(output), {96}));
}

TEST_F(Engines, TheBytesBetweenAnOutputsElementsStayAndAHostScalarIsNotCopied) {
  const Tensor x = g.input(f32, {2}), scale = g.host_scalar(f32);
  const Tensor y = g.add("Multiply", {x, scale}).with_strides({3});
  const kerf::executable model(g, {cuda, cpu},
                               {.shapes = {{{}, {y}}}, .placement = {{{g.producer(y), cuda}}}});
  const tensor output = filled(y, cpu, {7});
  const float factor = 3;
  model.run(stream, {filled(x, cuda, {1, 2}), {scale, cpu, &factor}}, {output});
  EXPECT_EQ(read(output, cpu), (Values{3, 7, 7, 6}));
}

TEST_F(Engines, TwoCudaDevicesWaitForEachOtherWithoutTheHost) {
  const Tensor x = g.input(f32, kRows), middle = g.add("Square", {g.add("Square", {x})});
  const Tensor y = g.add("Square", {middle});
  const kerf::executable model(g, {cuda, second_cuda},
                               {.placement = {{{g.producer(middle), second_cuda}}}});
  const tensor input = tensor::allocate(x, cuda);
  const std::array outputs{tensor::allocate(y, cuda), tensor::allocate(y, cuda)};
  for (const kerf::engine& leader : {cuda, second_cuda}) {
    kerf::stream own(leader);
    const size_t blocking = stand_in::blocking_call_count();
    for (const size_t call : {0, 1}) {
      fill(own, input, {call + 2.0F});
      model.run(own, {input}, {outputs[call]});
    }
    EXPECT_EQ(stand_in::blocking_call_count(), blocking);
    EXPECT_TRUE(same(fetch(own, outputs[0]), {256}));
    EXPECT_TRUE(same(fetch(own, outputs[1]), {6561}));
    for (const tensor& output : outputs) fill(own, output, {kNaN});
    own.wait();
  }
}

TEST_F(Engines, AnotherEngineWaitsForTheStreamsEarlierWork) {
  const Tensor x = g.input(f32, kRows), y = g.add("Square", {x});
  const tensor source = filled(x, cuda, {3});
  for (const kerf::engine& other : {cpu, second_cuda}) {
    const tensor input = filled(x, other, {kNaN}), output = tensor::allocate(y, other);
    kerf::stream own(cuda);
    own.copy(input, source);
    kerf::executable(g, {other, cuda}).run(own, {input}, {output});
    own.wait();
    EXPECT_TRUE(same(read(output, other), {9}));
  }
}

TEST_F(Engines, AStateIsNotWrittenBeforeAnotherDeviceHasFetchedIt) {
  const Tensor x = g.input(f32, kRows), y = g.add("Subtract", {x, g.input(f32, kRows)});
  g.assign(x, g.add("Square", {x}));
  const kerf::executable model(g, {cuda, second_cuda},
                               {.placement = {{{g.producer(y), second_cuda}}}});
  const tensor state = filled(x, cuda, {3}), output = tensor::allocate(y, second_cuda);
  kerf::stream own(cuda);
  model.run(own, {state, filled(model.inputs()[1], second_cuda, {1})}, {output});
  EXPECT_TRUE(same(fetch(own, output), {2}));
  EXPECT_TRUE(same(fetch(own, state), {9}));
}

TEST_F(Engines, APinOnALoopHoldsForItsGraphs) {
  using Tensors = std::vector<Tensor>;
  const Tensor x = g.input(f32, {1}), limit = g.constant(f32, {1});
  uint64_t less = 0, square = 0, add = 0;
  const Tensor y = g.add_while(
      {x},
      [&](kerf::graph& in, const Tensors& now) {
        const Tensor holds = in.add("Less", {now[0], limit});
        less = in.producer(holds);
        return holds;
      },
      [&](kerf::graph& in, const Tensors& now) {
        const Tensor squared = in.add("Square", {now[0]}), sum = in.add("Add", {squared, limit});
        square = in.producer(squared);
        add = in.producer(sum);
        return sum;
      })[0];
  const kerf::executable model(g, {cpu, cuda},
                               {.constants = {filled(limit, cpu, {0.5F})},
                                .placement = {{{g.producer(y), cuda}, {add, cpu}}}});
  EXPECT_EQ(engine_of(model.plan(), less), 1U);
  EXPECT_EQ(engine_of(model.plan(), square), 1U);
  EXPECT_EQ(engine_of(model.plan(), add), 0U);
  EXPECT_PRED2(has, told(model.plan(), square, kerf::rule::pinned), "pinned to cuda:0");
  model.prewarm(stream);
  const tensor output = tensor::allocate(y, cpu);
  model.run(stream, {filled(x, cpu, {0.25F})}, {output});
  EXPECT_EQ(values_of(output), Values{0.5625F});
  EXPECT_TRUE(fails(status::invalid_argument, {"While", "not to a back end"}, [&] {
    kerf::executable(g, cpu, {.placement = {{{g.producer(y), cpu, "cpu"}}}});
  }));
}

TEST_F(Engines, RefusesWhatCannotHold) {
  const Tensor x = g.input(f32, kRows), y = g.add("Square", {x});
  const uint64_t op = g.producer(y), end = g.new_id();
  g.add_op({end, "End", {y}});
  const auto refused = [&](const char* words, const kerf::executable_options& options) {
    EXPECT_TRUE(fails(status::invalid_argument, {words},
                      [&] { kerf::executable(g, {cpu, cuda}, options); }));
  };
  refused("no such op", {.placement = {{{999, cpu}}}});
  refused("pinned twice", {.placement = {{{op, cpu}, {op, cuda}}}});
  refused("cannot be pinned", {.placement = {{{end, cpu}}}});
  refused("must be cpu:0 or cuda:0", {.placement = {{{op, intel}}}});
  refused("is null", {.placement = {{{op, {}}}}});
  refused("which cuda:0 does not have", {.placement = {{{op, cuda, "cpu"}}}});
  refused("minimum", {.placement = {.min_partition_flops = -2}});
  refused("callbacks' engine", {.placement = {.callback_engine = intel}});
  refused("not a port", {.shapes = {{.locations = {{999, cpu}}}}});
  refused("two locations", {.shapes = {{.locations = {{x.id(), cpu}, {x.id(), cuda}}}}});
  EXPECT_TRUE(fails(status::invalid_argument, {"two", "cpu:0"},
                    [&] { kerf::executable(g, {cpu, cuda, cpu}); }));

  const kerf::executable model(g, {cuda, cpu});
  const tensor input = filled(x, cuda, {2}), output = tensor::allocate(y, cuda);
  kerf::stream foreign(intel), own(cuda);
  EXPECT_TRUE(fails(status::invalid_argument, {"stream", "level_zero:0"},
                    [&] { model.run(foreign, {input}, {output}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"tensor", "level_zero:0"},
                    [&] { model.run(own, {input}, {tensor::allocate(y, intel)}); }));

  CUcontext context = nullptr;
  CUgraph graph = nullptr;
  const auto native = static_cast<CUstream>(own.native());
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxPushCurrent(context);
  ASSERT_EQ(cuStreamBeginCapture(native, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  model.run(own, {input}, {output});
  EXPECT_TRUE(fails(status::unsupported, {"captured"},
                    [&] { model.run(own, {input}, {tensor::allocate(y, cpu)}); }));
  EXPECT_EQ(cuStreamEndCapture(native, &graph), CUDA_SUCCESS);
  cuGraphDestroy(graph);
  cuCtxPopCurrent(nullptr);
}

}  // namespace
}  // namespace harness
