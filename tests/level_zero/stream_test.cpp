// Devices, streams and events.
#include <thread>

#include "level_zero/fixture.hpp"

namespace harness {
namespace {

TEST_F(LevelZero, DescribesItsDevicesAndRefusesWhatDoesNotFit) {
  ASSERT_EQ(kerf::engine::device_count(kLevelZero), 3U);
  const kerf::device_info info = kerf::engine::describe_device(kLevelZero, 1);
  EXPECT_STREQ(info.name, "Small test GPU");
  EXPECT_STREQ(info.architecture, "0x1002");
  EXPECT_EQ(info.compute_units, 2U);
  EXPECT_EQ(info.memory_bytes, size_t{2} << 30);
  EXPECT_TRUE(fails(status::out_of_memory, {},
                    [&] { kerf::tensor::allocate(Tensor(1, f32, {1 << 30}), gpu); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"native_context"}, [&] {
    kerf::stream(gpu, {native_stream_kind::level_zero_queue, framework().queue});
  }));
  EXPECT_TRUE(fails(status::invalid_argument, {"null"}, [&] {
    kerf::stream(framework().engine, {native_stream_kind::level_zero_command_list});
  }));
  EXPECT_TRUE(fails(status::invalid_argument, {"native_context"}, [&] {
    kerf::engine(kerf::engine_kind::cpu, {.native_context = framework().context});
  }));
}

TEST_F(LevelZero, FindsItsDriverInTheWayThatItsLoaderPrefers) {
  const bool is_new = dlsym(RTLD_DEFAULT, "zeInitDrivers") != nullptr;
  EXPECT_EQ(driver().calls_of_driver_get == 0, is_new);
}

TEST_F(LevelZero, AGpuOfAnotherDriverHasAContextOfItsOwn) {
  const size_t before = driver().live_objects;
  const kerf::engine foreign(kLevelZero, {.device_index = 2});
  expected_objects += driver().live_objects - before;  // an open device stays
  const Net net(foreign);
  kerf::stream own(foreign);
  kerf::event done(foreign);
  net.run(own);
  own.record(done);
  stream.wait_for(done);
  EXPECT_TRUE(done.reached());
  EXPECT_EQ(fetch(own, net.y), Values(kResults, 64));
  EXPECT_TRUE(fails(status::invalid_argument, {"cannot reach"}, [&] { fetch(stream, net.y); }));
}

TEST_F(LevelZero, RefusesToLaunchOnMemoryThatTheDeviceCannotReach) {
  Net net(gpu);
  Values on_host(kResults);
  const kerf::tensor elsewhere = kerf::tensor::allocate(net.y.logical(), framework().engine);
  for (void* data : {static_cast<void*>(on_host.data()), elsewhere.data()}) {
    net.y = kerf::tensor(net.y.logical(), gpu, data);
    // The second call would record a list, and the third replay it.
    for (int call = 0; call < 3; ++call) {
      EXPECT_TRUE(fails(status::invalid_argument, {"USM"}, [&] { net.run(stream); }));
    }
  }
}

TEST_F(LevelZero, QueuesWorkInOrderOnEveryKindOfStream) {
  const Net net(framework().engine);
  EXPECT_TRUE(fails(status::invalid_argument, {"context"}, [&] { net.run(stream); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"context"}, [&] { fetch(stream, net.y); }));
  for (kerf::stream& each : framework().streams()) {
    fill(each, net.x, {1});
    const size_t finished = driver().finished_launches;
    for (const float scale : {2.0F, 0.25F, 4.0F}) {
      *net.s.data<float>() = scale;
      net.run(each);
      each.copy(net.x, net.y);
    }
    *net.s.data<float>() = 0;
    EXPECT_EQ(driver().finished_launches, finished);
    EXPECT_EQ(fetch(each, net.x), Values(kResults, 2 * 64 * 64 * 64));
  }
}

TEST_F(LevelZero, TakesTheCallersMemoryAndGivesItsEvents) {
  Net net(framework().engine);
  const ze_host_mem_alloc_desc_t plain{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void* memory = nullptr;
  succeed(zeMemAllocHost(framework().context, &plain, (kResults + 1) * sizeof(float), 0, &memory));
  float* unaligned = static_cast<float*>(memory) + 1;
  net.y = kerf::tensor(net.y.logical(), framework().engine, unaligned);
  kerf::stream queue = framework().streams()[1];
  EXPECT_EQ(queue.native(), framework().queue);
  kerf::event done(framework().engine);
  net.run(queue);
  queue.record(done);
  succeed(zeEventHostSynchronize(static_cast<ze_event_handle_t>(done.native()), UINT64_MAX));
  EXPECT_EQ(Values(unaligned, unaligned + kResults), Values(kResults, 64));
  succeed(zeMemFree(framework().context, memory));
}

// That is also more than the device allocates unless it is asked to pass its limit.
TEST_F(LevelZero, CopiesMoreOfTheHostsMemoryThanItStagesAtOnce) {
  constexpr int64_t kCount = (5 << 20) / 2 + 3;
  const kerf::tensor on_gpu = kerf::tensor::allocate(Tensor(1, f32, {kCount}), gpu);
  const Values values = generate({kCount}, [](int64_t i) { return i; });
  fill(stream, on_gpu, values);
  EXPECT_TRUE(fetch(stream, on_gpu) == values);
}

TEST_F(LevelZero, AnEngineThatFailedToOpenSharesNoPlansWithAnother) {
  const ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t first = nullptr, second = nullptr;
  const size_t before = driver().live_objects;
  succeed(zeContextCreate(framework().handle, &plain, &first));
  succeed(zeContextCreate(framework().handle, &plain, &second));
  driver().faults.calls_until_failure = 1;
  EXPECT_TRUE(fails(status::out_of_memory, {},
                    [&] { kerf::engine(kLevelZero, {.native_context = first}); }));
  const std::vector<kerf::engine> engines{kerf::engine(kLevelZero, {.native_context = second}),
                                          kerf::engine(kLevelZero, {.native_context = first})};
  expected_objects += driver().live_objects - before;  // an open device stays
  for (const kerf::engine& engine : engines) {
    kerf::stream own(engine);
    const Net net(engine);
    net.run(own);
    EXPECT_EQ(fetch(own, net.y), Values(kResults, 64));
  }
}

TEST_F(LevelZero, ReplaysOneCommandListWhenItIsIdle) {
  const Net net(gpu);
  for (int call = 1; call <= 100; ++call) {
    const size_t appended = driver().appended_launches;
    *net.s.data<float>() = static_cast<float>(call);
    net.run(stream);
    ASSERT_EQ(driver().appended_launches == appended, call > 2) << call;
    ASSERT_EQ(fetch(stream, net.y), Values(kResults, 64.0F * static_cast<float>(call)));
  }
  const size_t objects = driver().live_objects + driver().live_events;
  for (int call = 0; call < 100; ++call) {
    net.run(stream);
    stream.wait();
  }
  EXPECT_EQ(driver().live_objects + driver().live_events, objects);
}

TEST_F(LevelZero, RecordsAnewWhenTheCallerAllocatesAgainAtTheSameAddress) {
  const Framework& own = framework();
  Net net(own.engine);
  kerf::stream queue = own.streams()[1];
  const ze_device_mem_alloc_desc_t plain{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  std::array<void*, 2> addresses{};
  for (void*& memory : addresses) {
    succeed(
        zeMemAllocDevice(own.context, &plain, kResults * sizeof(float), 0, own.device, &memory));
    net.y = kerf::tensor(net.y.logical(), own.engine, memory);
    size_t appended = 0;
    for (int call = 0; call < 3; ++call) {
      appended = driver().appended_launches;
      net.run(queue);
      EXPECT_EQ(fetch(queue, net.y), Values(kResults, 64));
    }
    EXPECT_EQ(driver().appended_launches, appended) << "the last call is a replay";
    succeed(zeMemFree(own.context, memory));
  }
  EXPECT_EQ(addresses[0], addresses[1]);
}

TEST_F(LevelZero, EventsOrderAndTimeStreamsOfAnyDeviceOrContext) {
  const Net near(gpu), far(small_gpu);
  kerf::stream other(small_gpu);
  kerf::event start(small_gpu, {.timed = true}), end(small_gpu, {.timed = true});
  EXPECT_TRUE(end.reached());
  other.record(start);
  far.run(other);
  other.record(end);
  EXPECT_FALSE(end.reached());
  stream.wait_for(end);
  // The wait is for the event as it was.
  other.record(end);
  stream.copy(near.x, far.y);
  near.run(stream);
  EXPECT_EQ(fetch(stream, near.y), Values(kResults, 64 * 64));
  EXPECT_FALSE(end.reached());
  kerf::stream(framework().engine).wait_for(end);
  EXPECT_TRUE(end.reached());
  EXPECT_DOUBLE_EQ(end.seconds_since(start), 2e-3) << "two readings of the timer later";
  EXPECT_TRUE(fails(status::unsupported, {"through the host"}, [&] { other.copy(far.x, near.y); }));
}

TEST_F(LevelZero, HandlesMayGoWhileTheirWorkIsQueued) {
  kerf::stream other(gpu);
  kerf::tensor y;
  {
    const Net net(gpu);
    for (int call = 0; call < 3; ++call) net.run(other);
    y = net.y;
  }
  kerf::clear_cache(kerf::cache::compile);
  other = {};
  EXPECT_EQ(fetch(stream, y), Values(kResults, 64));
}

TEST_F(LevelZero, ThreadsShareKernels) {
  const auto work = [&](Net net, float x) {
    kerf::stream own(gpu, {.disable_replay = true});
    for (kerf::tensor* tensor : {&net.x, &net.y})
      *tensor = kerf::tensor::allocate(tensor->logical(), gpu);
    fill(own, net.x, {x});
    for (int call = 0; call < 30; ++call) {
      net.run(own);
      ASSERT_EQ(fetch(own, net.y), Values(kResults, 64 * x));
    }
  };
  const Net net(gpu);
  const std::jthread first(work, net, 1.0F), second(work, net, 2.0F), third(work, net, 3.0F);
}

}  // namespace
}  // namespace harness
