// Runs the manual's blocks of C++. Each test declares what its block takes for granted.
#include <gtest/gtest.h>

#include <cstdio>
#include <iostream>
#include <kerf/backend.hpp>
#include <kerf/kerf.hpp>

namespace {

constexpr auto f32 = kerf::data_type::f32;
constexpr auto s32 = kerf::data_type::s32;
using Floats = std::vector<float>;
using Dims = std::vector<int64_t>;

class Manual : public testing::Test {
 protected:
  // y = x * x + x
  void add_square_sum() {
    x = g.input(f32, {4});
    y = g.add("Add", {g.add("Square", {x}), x});
    inputs = {{x, cpu, x_data.data()}};
    outputs = {{y, cpu, y_data.data()}};
  }
  void expect_square_sum(const kerf::executable& model) {
    model.run(stream, inputs, outputs);
    EXPECT_EQ(y_data, (Floats{2, 6, 12, 20}));
  }
  kerf::tensor uploaded(const kerf::logical_tensor& logical, const kerf::engine& gpu) {
    kerf::tensor copy = kerf::tensor::allocate(logical, gpu);
    kerf::stream queue(gpu);
    queue.copy(copy, {logical, cpu, x_data.data()});
    queue.wait();
    return copy;
  }
  const Floats& downloaded(const kerf::tensor& result, kerf::stream& queue) {
    queue.copy({result.logical(), cpu, y_data.data()}, result);
    queue.wait();
    return y_data;
  }

  kerf::engine cpu{kerf::engine_kind::cpu};
  kerf::stream stream{cpu};
  kerf::graph g;
  kerf::logical_tensor x{0};
  kerf::logical_tensor y{0};
  Floats x_data{1, 2, 3, 4};
  Floats y_data = Floats(4);
  std::vector<kerf::tensor> inputs;
  std::vector<kerf::tensor> outputs;
};

TEST_F(Manual, AddingOps) {
#include <api_1.inc>
  EXPECT_EQ(y.dims(), (Dims{kerf::unknown_dim, 3072}));
  EXPECT_EQ(half.type(), kerf::data_type::bf16);
  EXPECT_EQ(norm.size(), 3U);
}

TEST_F(Manual, OwnIds) {
#include <api_2.inc>
  EXPECT_EQ(b.dims(), Dims{2});
}

TEST_F(Manual, Profiling) {
  add_square_sum();
  const auto compiled = g.partition(cpu).at(0).compile(cpu);
#include <api_3.inc>
  EXPECT_EQ(profile.records().size(), 1U);
}

TEST_F(Manual, LoadingABackend) {
  add_square_sum();
#include <backends_1.inc>
  EXPECT_EQ(g.partition(cpu).at(0).backend(), "acme");
  expect_square_sum(model);
}

TEST_F(Manual, CustomOp) {
  x = g.input(f32, {4});
#include <backends_4.inc>
  kerf::executable(g, cpu).run(stream, {{x, cpu, x_data.data()}}, {{y, cpu, y_data.data()}});
  EXPECT_EQ(y_data, (Floats{3, 6, 9, 12}));
}

TEST_F(Manual, Assign) {
  const auto position = g.input(s32, {1});
  const auto key = g.input(f32, {1, 8, 1, 64});
#include <control_flow_1.inc>
  Floats kept(size_t{8} * 4096 * 64);
  const int32_t row = 2;
  const Floats keys(512, 7);
  kerf::executable(g, cpu).run(
      stream, {{cache, cpu, kept.data()}, {position, cpu, &row}, {key, cpu, keys.data()}}, {});
  EXPECT_EQ((Floats{kept[127], kept[128], kept[191], kept[192]}), (Floats{0, 7, 7, 0}));
}

TEST_F(Manual, IfAndWhile) {
  x = g.input(f32, {4, 1});
  const auto w = g.input(f32, {1, 1});
  const auto flag = g.input(kerf::data_type::boolean, {});
  const auto zero = g.input(s32, {});
  const auto one = g.input(s32, {});
  const auto n = g.input(s32, {});
#include <control_flow_2.inc>
  const float factor = 2;
  const bool yes = true;
  std::vector<int32_t> numbers{0, 1, 3, -1};
  Floats powers(4);
  kerf::executable(g, cpu).run(
      stream,
      {{x, cpu, x_data.data()},
       {w, cpu, &factor},
       {flag, cpu, &yes},
       {zero, cpu, numbers.data()},
       {one, cpu, &numbers[1]},
       {n, cpu, &numbers[2]}},
      {{y[0], cpu, y_data.data()}, {last[0], cpu, &numbers[3]}, {last[1], cpu, powers.data()}});
  EXPECT_EQ(y_data, (Floats{2, 4, 6, 8}));
  EXPECT_EQ(powers, (Floats{8, 16, 24, 32}));
}

TEST_F(Manual, GeneralisedExecutable) {
  const Floats ones(size_t{768} * 3072, 1);
  Floats sums(size_t{77} * 3072);
  const float* weights = ones.data();
  const float* data = ones.data();
  float* result = sums.data();
#include <executables_1.inc>
  EXPECT_EQ(output.dims(), (Dims{77, 3072}));
  EXPECT_EQ(sums, Floats(sums.size(), 768));
}

TEST_F(Manual, Symbols) {
#include <executables_2.inc>
  const kerf::executable model(g, cpu, {.mode = kerf::compile_mode::generalised});
  EXPECT_EQ(model.plan({{x.with_dims({3, 5, 768})}}).outputs().at(0).dims(), (Dims{15, 768}));
}

TEST_F(Manual, Explaining) {
  add_square_sum();
  const kerf::executable model(g, cpu);
#include <explain_1.inc>
  EXPECT_NE(explained.to_text().find("Square"), std::string::npos);
}

TEST_F(Manual, Extracting) {
  const auto tensor = [](uint64_t id) { return kerf::logical_tensor(id, f32, {4}); };
  g.add_op({12, "Exp", {tensor(38)}, {tensor(39)}});
  g.add_op({13, "Abs", {tensor(39)}, {tensor(40)}});
  g.add_op({17, "Log", {tensor(40)}, {tensor(41)}});
#include <pipeline_1.inc>
  EXPECT_EQ(block.logical(41).dims(), Dims{4});
  EXPECT_EQ(part.op_ids(), (std::vector<uint64_t>{12, 13}));
}

TEST_F(Manual, SavingAndLoading) {
  add_square_sum();
  const std::vector<kerf::tensor> weights = std::exchange(inputs, {});
#include <saved_models_1.inc>
  EXPECT_EQ(y_data, (Floats{2, 6, 12, 20}));
  EXPECT_EQ(std::remove("model.kerf"), 0);
}

TEST_F(Manual, CudaStream) {
  if (kerf::engine::device_count(kerf::engine_kind::cuda) == 0) GTEST_SKIP() << "no CUDA device";
  x = g.input(f32, {4});
  const auto s = g.host_scalar(f32);
  y = g.add("Multiply", {x, s});
  const kerf::engine device(kerf::engine_kind::cuda);
  const kerf::stream mine(device);
  const kerf::tensor source = uploaded(x, device);
  const kerf::tensor result = kerf::tensor::allocate(y, device);
  void* my_cuda_stream = mine.native();
  void* device_x = source.data();
  void* device_y = result.data();
  const float scale = 3;
#include <cuda_1.inc>
  EXPECT_EQ(downloaded(result, stream), (Floats{3, 6, 9, 12}));
}

TEST_F(Manual, CudaBesideTheCpu) {
  if (kerf::engine::device_count(kerf::engine_kind::cuda) == 0) GTEST_SKIP() << "no CUDA device";
  const auto table = g.constant(f32, {4, 1});
  const auto w = g.constant(f32, {1, 4});
  const auto ids = g.input(s32, {1});
  const int32_t third = 2;
  const int32_t* id_data = &third;
  const float* table_data = x_data.data();
  const float* w_data = x_data.data();
  float* result = y_data.data();
#include <placement_1.inc>
  EXPECT_EQ(y_data, (Floats{3, 6, 9, 12}));
}

}  // namespace
