// CUDA graphs: those that the caller captures, and those that Kerf replays.
#include <thread>

#include "api/on_device.hpp"
#include "cuda/captured_graph.hpp"

namespace harness {
namespace {

using kerf::tensor;

class Capture : public Cuda {
 protected:
  void TearDown() override {
    capturing = {};
    native.reset();
    Cuda::TearDown();
  }
  CapturedGraph capture(const std::function<void()>& work) const { return {native->get(), work}; }

  std::optional<NativeStream> native{std::in_place};
  kerf::stream capturing = native->wrap(gpu);
};

TEST_F(Capture, OfAFirstExecutionLeavesNoHalfMadeConstants) {
  const Net net(gpu);
  const CapturedGraph graph = capture([&] { net.run(capturing); });
  stand_in::run_all_work();
  EXPECT_TRUE(same(fetch(stream, net.y), {0}));
  net.run(stream);
  EXPECT_TRUE(same(fetch(stream, net.y), {64}));
  for (const float x : {2, 3}) {
    fill(stream, net.x, {x});
    graph.launch(stream);
    EXPECT_TRUE(same(fetch(stream, net.y), {64 * x}));
  }
}

TEST_F(Capture, AfterAWarmUpHoldsTheBodyAloneAndWaitsForTheConstants) {
  const Net net(gpu);
  Net warm_up = net;
  warm_up.y = tensor::allocate(net.y.logical(), gpu);
  for (int i = 0; i < 3; ++i) warm_up.run(capturing);
  const Calls launches("cuLaunchKernel");
  const CapturedGraph graph = capture([&] { net.run(capturing); });
  EXPECT_EQ(launches.count(), net.compiled.main_step_count());
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, net.y), {64}));
}

TEST_F(Capture, RefusesALoopThatRunsInPlaceOtherwise) {
  kerf::graph g;
  const Tensor rows = g.input(f32, {3, 2}), start = g.input(f32, {1});
  const auto number = [](kerf::graph& in, float value) {
    return in.add("Fill", {}, {{"shape", {1}}, {"value", value}});
  };
  // Row i gets the value i, from `start` on.
  const std::vector<Tensor> last = g.add_while(
      {start, rows}, [&](auto& in, auto& now) { return in.add("Less", {now[0], number(in, 3)}); },
      [&](auto& in, auto& now) {
        const Tensor index = in.add("TypeCast", {now[0]}, {}, kerf::data_type::s32);
        const Tensor row = in.add("Broadcast", {now[0]}, {{"shape", {1, 2}}});
        return std::vector{in.add("Add", {now[0], number(in, 1)}),
                           in.add("Scatter", {now[1], index, row})};
      });
  g.assign(start, last[0]);
  g.assign(rows, last[1]);
  const kerf::executable loop(g, gpu);
  for (const kerf::state_info& state : loop.plan().states()) EXPECT_TRUE(state.in_place);
  const std::vector<tensor> state{tensor::allocate(rows, gpu), tensor::allocate(start, gpu)};
  fill(stream, state[0], {7});
  fill(stream, state[1], {1});
  loop.run(stream, state, {});
  EXPECT_TRUE(same(fetch(stream, state[0]), {7, 7, 1, 1, 2, 2}));
  EXPECT_TRUE(same(fetch(stream, state[1]), {3}));
  capture([&] {
    EXPECT_TRUE(fails(status::unsupported, {"captured"}, [&] { loop.run(capturing, state, {}); }));
  });
}

TEST_F(Capture, KeepsEachHostScalarAsItWas) {
  const Net first(gpu);
  Net second = first;
  second.y = tensor::allocate(first.y.logical(), gpu);
  const CapturedGraph graph = capture([&] {
    *first.s.data<float>() = 2;
    first.run(capturing);
    *first.s.data<float>() = 3;
    second.run(capturing);
  });
  *first.s.data<float>() = 4;
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, first.y), {128}));
  EXPECT_TRUE(same(fetch(stream, second.y), {192}));
}

TEST_F(Capture, OwnsItsKernelsScratchAndConstantsUntilItsLastLaunchEnds) {
  for (const bool warm : {false, true}) {
    Net small(gpu), large(gpu, 64);
    {
      if (warm) small.run(capturing);
      const CapturedGraph graph = capture([&] {
        small.run(capturing);
        large.run(capturing);
      });
      small.compiled = large.compiled = {};
      capturing = native->wrap(gpu);
      settle();
      fill(stream, small.x, {2});
      graph.launch(stream);
    }
    kerf::stream(gpu).wait();
    EXPECT_TRUE(same(fetch(stream, small.y), {128}));
    EXPECT_TRUE(same(fetch(stream, large.y), {64}));
    EXPECT_EQ(stand_in::resources().modules, 0U);
  }
}

TEST_F(Capture, OfAnExecutableOwnsItsBoundConstants) {
  kerf::graph g;
  const Tensor x = g.input(f32, {8}), w = g.constant(f32, {8}), y = g.add("Add", {x, w});
  const tensor input = tensor::allocate(x, gpu), output = tensor::allocate(y, gpu);
  const Values weights(8, 2);
  const CapturedGraph graph = capture([&] {
    const kerf::engine cpu(kerf::engine_kind::cpu);
    kerf::executable(g, gpu, {.constants = {{w, cpu, weights.data()}}})
        .run(capturing, {input}, {output});
  });
  settle();
  fill(stream, input, {3});
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, output), {5}));
}

TEST_F(Capture, OfAPrewarmOwnsTheEventThatItWaitsFor) {
  std::optional<Layer> layer(std::in_place, gpu);
  const auto prewarm = [&](kerf::stream& on) {
    layer->model.prewarm(on, {{layer->x.with_dims({3, 8})}});
  };
  {
    kerf::stream short_lived(gpu);
    prewarm(short_lived);
  }
  const Calls waits("cuStreamWaitEvent");
  const CapturedGraph graph = capture([&] { prewarm(capturing); });
  EXPECT_GT(waits.count(), 0U);
  layer.reset();
  settle();
  graph.launch(stream);
}

TEST_F(Capture, SurvivesCompilingAllocatingAndDestroyingOnAnyThread) {
  std::optional<Net> net, doomed(std::in_place, gpu, 4);
  doomed->run(stream);
  const auto busy = [&] {
    const Net other(gpu, 16);
    for (int i = 0; i < 3; ++i) other.run(stream);
    EXPECT_TRUE(same(fetch(stream, other.y), {64}));
  };
  const CapturedGraph graph = capture([&] {
    net.emplace(gpu);
    net->run(capturing);
    doomed.reset();
    busy();
    kerf::clear_cache(kerf::cache::compile);
    std::thread(busy).join();
  });
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, net->y), {64}));
}

TEST_F(Capture, OfAKernelThatIsCompiledOnFirstUse) {
  const kerf::compiled_partition square = compile_unary(gpu, "Square", 64);
  const tensor memory = tensor::allocate({0, f32, {65}}, gpu);
  const tensor x(square.port(1), gpu, memory.data<float>() + 1),
      y = tensor::allocate(square.port(2), gpu);
  const Calls loads("cuModuleLoadData");
  const CapturedGraph graph = capture([&] { square.execute(capturing, {x}, {y}); });
  EXPECT_EQ(loads.count(), 1U);
  fill(stream, memory, {3});
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, y), {9}));
}

TEST_F(Capture, ForksAndJoinsThroughEvents) {
  const Net first(gpu), second(gpu);
  kerf::event fork(gpu), join(gpu);
  const CapturedGraph graph = capture([&] {
    first.run(capturing);
    capturing.record(fork);
    stream.wait_for(fork);
    stream.copy(second.x, first.y);
    second.run(stream);
    stream.record(join);
    capturing.wait_for(join);
  });
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, second.y), {64 * 64}));
}

TEST_F(Capture, IsNotBrokenByWhatKerfRefuses) {
  const Net net(gpu);
  kerf::profile profile(gpu);
  const CapturedGraph graph = capture([&] {
    EXPECT_TRUE(fails(status::invalid_argument, {"capturing"}, [&] { capturing.wait(); }));
    EXPECT_TRUE(fails(status::unsupported, {"profiled"},
                      [&] { net.run(capturing, {.profile = &profile}); }));
    net.run(capturing);
  });
  graph.launch(stream);
  EXPECT_TRUE(same(fetch(stream, net.y), {64}));
}

TEST_F(Capture, NeverCallsAnAllocatorAfterItsLastHandle) {
  CountingAllocator allocator;
  auto net = std::make_optional<Net>(kerf::engine(kCuda, {.allocator = &allocator}));
  const CapturedGraph graph = capture([&] { net->run(capturing); });
  net.reset();
  EXPECT_EQ(allocator.live_bytes, 0U);
}

TEST_F(Cuda, ALargePartitionIsReplayedFromItsSecondRunOnTheSameAddresses) {
  const NativeStream context;
  kerf::stream default_stream(gpu, {kerf::native_stream_kind::cuda, nullptr});
  for (kerf::stream* queue : {&stream, &default_stream}) {
    const Net first(gpu), second(gpu);
    ASSERT_EQ(first.compiled.kernel_kind(), kerf::kernel_kind::large_partition);
    const Calls recordings("cuGraphInstantiateWithFlags"), replays("cuGraphLaunch");
    for (const float round : {1, 2, 3, 4}) {
      const Calls launches("cuLaunchKernel");
      *first.s.data<float>() = round;
      fill(*queue, second.x, {round + 1});
      first.run(*queue);
      second.run(*queue);
      EXPECT_TRUE(same(fetch(*queue, first.y), {64 * round}));
      EXPECT_TRUE(same(fetch(*queue, second.y), {64 * (round + 1)}));
      EXPECT_EQ(launches.count() == 0, round > 2);
    }
    EXPECT_EQ(recordings.count(), 2U);
    EXPECT_EQ(replays.count(), 6U);
  }
}

TEST_F(Cuda, AReplayNeverUsesOldConstantsOrOldScratch) {
  const Net net(gpu), large(gpu, 64);
  for (int i = 0; i < 3; ++i) net.run(stream);
  fill(stream, net.w, {2});
  for (int i = 0; i < 3; ++i) net.run(stream);
  large.run(stream);
  stream.wait();
  fill(stream, net.x, {2});
  net.run(stream);
  EXPECT_TRUE(same(fetch(stream, net.y), {2 * 64 * 16}));
}

TEST_F(Cuda, ReplayCanBeSwitchedOff) {
  const Net net(gpu);
  kerf::stream plain(gpu, {.disable_replay = true});
  const Calls captures("cuStreamBeginCapture");
  for (int i = 0; i < 3; ++i) net.run(plain);
  EXPECT_EQ(captures.count(), 0U);
  EXPECT_TRUE(same(fetch(plain, net.y), {64}));
}

TEST_F(Cuda, MoreBindingsThanFitAreNotRecordedAgainAndAgain) {
  constexpr int kBindings = 300;
  Net net(gpu);
  const Tensor result = net.y.logical();
  const tensor memory = tensor::allocate({9, f32, {kBindings, 16}}, gpu);
  const Calls recordings("cuGraphInstantiateWithFlags");
  for (int i = 0; i < 5 * kBindings; ++i) {
    net.y = {result, gpu, memory.data<float>() + i % kBindings * 16};
    net.run(stream);
  }
  EXPECT_EQ(recordings.count(), 256U);
  EXPECT_TRUE(same(fetch(stream, memory), {64}));
}

}  // namespace
}  // namespace harness
