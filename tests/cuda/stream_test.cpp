// Devices, streams, events and copies; and that execution never waits.
#include <thread>

#include "cuda/fixture.hpp"

namespace harness {
namespace {

using kerf::tensor;

TEST_F(Cuda, DevicesAreListedAndDescribed) {
  ASSERT_EQ(kerf::engine::device_count(kCuda), 4U);
  const kerf::device_info second = kerf::engine::describe_device(kCuda, 1);
  EXPECT_STREQ(second.name, "Stand-in for sm_80");
  EXPECT_STREQ(second.architecture, "sm_80");
  EXPECT_EQ(second.compute_units, 108U);
  EXPECT_EQ(second.memory_bytes, size_t{80} << 30);
  EXPECT_EQ(second.reads_host_memory, 0);
  EXPECT_TRUE(fails(status::unsupported, {"cuda:2", "sm_75", "sm_80 or later"},
                    [] { kerf::engine(kCuda, {.device_index = 2}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"cuda:4", "count is 4"},
                    [] { kerf::engine(kCuda, {.device_index = 4}); }));
}

// The last one is newer than the compiler, and so gets PTX.
TEST_F(Cuda, SeveralDevicesPassWorkAlong) {
  const Net first(gpu);
  first.run(stream);
  kerf::event done(gpu);
  stream.record(done);
  for (const size_t index : {1, 3}) {
    const kerf::engine other(kCuda, {.device_index = index});
    kerf::stream other_stream(other);
    const Net second(other);
    other_stream.wait_for(done);
    other_stream.copy(second.x, first.y);
    second.run(other_stream);
    EXPECT_TRUE(same(fetch(other_stream, second.y), {64 * 64}));
    EXPECT_TRUE(fails(status::invalid_argument, {"stream", "cuda:0"}, [&] { second.run(stream); }));
    EXPECT_TRUE(fails(status::invalid_argument, {"belongs to the engine cuda:0"}, [&] {
      second.compiled.execute(other_stream, {first.x, second.w, second.s}, {second.y});
    }));
    EXPECT_TRUE(
        fails(status::invalid_argument, {"event", "cuda:0"}, [&] { other_stream.record(done); }));
  }
}

TEST_F(Cuda, TheCallersStreamAndPointers) {
  const NativeStream native;
  const kerf::compiled_partition square = compile_unary(gpu, "Square", 64);
  for (CUstream handle : {native.get(), CUstream{}}) {
    kerf::stream wrapped(gpu, {kerf::native_stream_kind::cuda, handle});
    EXPECT_EQ(wrapped.native(), handle);
    // The second offset takes the kernel for pointers that are aligned only to an element.
    for (const size_t offset : {0, 4}) {
      Values values(64, 3);
      CUdeviceptr memory = 0;
      ASSERT_EQ(cuMemAlloc(&memory, 256 + offset), CUDA_SUCCESS);
      void* data = reinterpret_cast<void*>(memory + offset);
      cuMemcpyHtoDAsync(memory + offset, values.data(), 256, handle);
      square.execute(wrapped, {{square.port(1), gpu, data}}, {{square.port(2), gpu, data}});
      cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(values.data()), memory + offset, 256, handle);
      cuStreamSynchronize(handle);
      EXPECT_TRUE(same(values, {9}));
      cuMemFree(memory);
    }
  }
}

TEST_F(Cuda, AnotherContextOfTheCallersStaysCurrentAndItsStreamIsRefused) {
  const NativeStream foreign(1);
  CUcontext before = nullptr, after = nullptr;
  cuCtxGetCurrent(&before);
  const Net net(gpu);
  net.run(stream);
  EXPECT_TRUE(same(fetch(stream, net.y), {64}));
  EXPECT_TRUE(fails(status::invalid_argument, {"primary context"}, [&] { foreign.wrap(gpu); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"cpu:0", "CUDA stream"},
                    [&] { foreign.wrap(kerf::engine(kerf::engine_kind::cpu)); }));
  cuCtxGetCurrent(&after);
  EXPECT_EQ(after, before);
}

// This covers first use, growing scratch, recording and replay, and constants that are dropped.
TEST_F(Cuda, NoExecutionWaitsForTheDevice) {
  const Net small(gpu), large(gpu, 64);
  const size_t blocking_calls = stand_in::blocking_call_count();
  for (const size_t capacity : {size_t{0}, size_t{1} << 30}) {
    kerf::set_cache_capacity(kerf::cache::constant, capacity);
    for (int i = 0; i < 4; ++i) {
      small.run(stream);
      large.run(stream);
      // What was retired is now due, but to free it might wait for other work.
      stand_in::run_all_work();
    }
  }
  small.run(stream);
  EXPECT_EQ(stand_in::blocking_call_count(), blocking_calls);
  EXPECT_GT(stand_in::queued_work_count(), 0U);
  EXPECT_TRUE(same(fetch(stream, small.y), {64}));
  EXPECT_TRUE(same(fetch(stream, large.y), {64}));
}

TEST_F(Cuda, AWarmCallMakesFourCallsOfTheDriver) {
  const NativeStream context;
  const kerf::compiled_partition relu = compile_unary(gpu, "ReLU", 64);
  const tensor x = tensor::allocate(relu.port(1), gpu), y = tensor::allocate(relu.port(2), gpu);
  relu.execute(stream, {x}, {y});
  const Calls all(""), contexts("cuCtxGetCurrent"), launches("cuLaunchKernel"),
      records("cuEventRecord");
  relu.execute(stream, {x}, {y});
  EXPECT_EQ(launches.count(), 1U);
  EXPECT_EQ(records.count(), 1U);
  EXPECT_EQ(contexts.count(), 1U);
  EXPECT_EQ(all.count(), 4U);
}

TEST_F(Cuda, EventsOrderStreamsAndMeasureTime) {
  const Net net(gpu);
  kerf::event start(gpu, {.timed = true}), end(gpu, {.timed = true}), plain(gpu);
  EXPECT_TRUE(end.reached());
  EXPECT_TRUE(
      fails(status::invalid_argument, {"never recorded"}, [&] { end.seconds_since(start); }));
  stream.record(start);
  net.run(stream);
  stream.record(end);
  stream.record(plain);
  EXPECT_FALSE(end.reached());

  kerf::stream reader(gpu);
  EXPECT_TRUE(same(fetch(reader, net.y), {0})) << "the stand-in runs work too early";
  reader.wait_for(end);
  EXPECT_FALSE(end.reached());
  EXPECT_TRUE(same(fetch(reader, net.y), {64}));
  EXPECT_TRUE(end.reached());
  EXPECT_GT(end.seconds_since(start), 0);
  EXPECT_TRUE(fails(status::invalid_argument, {"timed"}, [&] { plain.seconds_since(start); }));

  // A CPU stream has no queue, so it waits at once.
  EXPECT_FALSE(plain.reached());
  kerf::stream(kerf::engine(kerf::engine_kind::cpu)).wait_for(plain);
  EXPECT_TRUE(plain.reached());
}

TEST_F(Cuda, CopiesAreChecked) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  const Tensor matrix(0, f32, {2, 3});
  const tensor a = tensor::allocate(matrix, gpu);
  const auto copy_from = [&](const Tensor& source) {
    return [&, source] { stream.copy(a, tensor::allocate(source, cpu)); };
  };
  EXPECT_TRUE(fails(status::invalid_shape, {"dims"}, copy_from(matrix.with_dims({3, 2}))));
  EXPECT_TRUE(fails(status::invalid_shape, {"layouts"}, copy_from(matrix.with_strides({1, 2}))));
  EXPECT_TRUE(fails(status::invalid_data_type, {"types"}, copy_from(matrix.with_type(f16))));
  EXPECT_TRUE(
      fails(status::invalid_argument, {"null"}, [&] { stream.copy(a, {matrix, cpu, nullptr}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"overlap"},
                    [&] { stream.copy(a, {matrix, gpu, a.data<float>() + 5}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"cpu:0", "cannot reach"},
                    [&] { kerf::stream(cpu).copy(tensor::allocate(matrix, cpu), a); }));
}

TEST_F(Cuda, HostScalarsOfEveryWidthAreReadAtOnce) {
  using enum kerf::data_type;
  // Each type with the bits of a number in it.
  const std::vector<std::tuple<kerf::data_type, uint64_t, float>> scalars{
      {u8, 200, 200}, {bf16, 0x4040, 3}, {f32, 0x40a00000, 5}, {s64, uint64_t{7} << 32, 0x7p32F}};
  for (auto [type, bits, value] : scalars) {
    kerf::graph g;
    const Tensor s = g.host_scalar(type), y = g.add("TypeCast", {s}, {}, type == f32 ? bf16 : f32);
    const Tensor wide = type == f32 ? g.add("TypeCast", {y}, {}, f32) : y;
    const kerf::compiled_partition compiled = g.partition(gpu).at(0).compile(gpu);
    const tensor result = tensor::allocate(wide, gpu);
    compiled.execute(stream, {{s, gpu, &bits}}, {result});
    bits = 0;
    EXPECT_TRUE(same(fetch(stream, result), {value}));

    const tensor on_device = tensor::allocate(s.with_property(kerf::property::variable), gpu);
    EXPECT_TRUE(fails(status::invalid_argument, {"host scalar"},
                      [&] { compiled.execute(stream, {on_device}, {result}); }));
  }
}

TEST_F(Cuda, ProfilesTimeEachStepWithoutWaiting) {
  const Net net(gpu);
  kerf::profile profile(gpu);
  const size_t blocking_calls = stand_in::blocking_call_count();
  for (int i = 0; i < 3; ++i) net.run(stream, {.profile = &profile});
  EXPECT_EQ(stand_in::blocking_call_count(), blocking_calls);
  const std::vector<kerf::profile_record> records = profile.records();
  ASSERT_EQ(records.size(), 3 * net.compiled.steps().size());
  int64_t end = 0;
  for (const kerf::profile_record& record : records) {
    EXPECT_GE(record.start_ns, end);
    EXPECT_GT(record.duration_ns, 0);
    end = record.start_ns + record.duration_ns;
  }
  EXPECT_TRUE(same(fetch(stream, net.y), {64}));
}

// Every call of the driver fails there, as it does once the driver has shut down at exit.
TEST_F(Cuda, AForkIsToldWhyItFailsAndMayDestroyItsHandles) {
  std::optional<Net> net(std::in_place, gpu);
  for (int i = 0; i < 3; ++i) net->run(stream);
  const auto in_the_fork = [&] {
    const bool is_told = fails(status::runtime_error, {"forked"}, [&] { net->run(stream); });
    net.reset();
    stream = {};
    kerf::clear_cache(kerf::cache::compile);
    std::_Exit(is_told ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(in_the_fork(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(same(fetch(stream, net->y), {64}));
}

TEST_F(Cuda, ThreadsShareACompiledPartitionAndItsConstants) {
  const Net shared(gpu);
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&, t] {
      kerf::stream own(gpu);
      for (int i = 0; i < 20; ++i) {
        Net net = shared;
        net.x = tensor::allocate(shared.x.logical(), gpu);
        net.y = tensor::allocate(shared.y.logical(), gpu);
        fill(own, net.x, {static_cast<float>(t)});
        for (int run = 0; run < 3; ++run) net.run(own);
        net.x = {};
        if (t == 1) kerf::clear_cache(kerf::cache::constant);
        EXPECT_TRUE(same(fetch(own, net.y), {64.F * t}));
      }
    });
  }
}

}  // namespace
}  // namespace harness
