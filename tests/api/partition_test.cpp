// Partitions, compiling and executing, and the errors that bad arguments get.
#include <algorithm>

#include "api/api.hpp"

namespace harness {
namespace {

using Ids = std::vector<uint64_t>;

Ids sorted_ids(const std::vector<Tensor>& ports) {
  Ids ids;
  for (const Tensor& port : ports) ids.push_back(port.id());
  std::ranges::sort(ids);
  return ids;
}

TEST_F(Api, EnginesThatAreThereAndNot) {
  EXPECT_EQ(cpu.kind(), kerf::engine_kind::cpu);
  EXPECT_EQ(kerf::engine::device_count(cpu.kind()), 1U);
  EXPECT_TRUE(fails(status::invalid_argument, {"cpu:1"},
                    [&] { kerf::engine(cpu.kind(), {.device_index = 1}); }));
  for (const auto kind : {kerf::engine_kind::cuda, kerf::engine_kind::level_zero}) {
    if (kerf::engine::device_count(kind) != 0) continue;
    const char* name = kind == kerf::engine_kind::cuda ? "cuda" : "level_zero";
    EXPECT_TRUE(fails(status::unsupported, {name}, [&] { kerf::engine{kind}; }));
  }
}

TEST_F(Api, PoliciesGiveLargerOrSmallerPartitions) {
  EXPECT_TRUE(g.partition(cpu).empty());
  Tensor x = g.input(f32, {4, 4});
  for (int i = 0; i < 2; ++i) x = g.add("ReLU", {g.add("MatMul", {x, g.constant(f32, {4, 4})})});
  EXPECT_EQ(g.partition(cpu).size(), 1U);
  EXPECT_EQ(g.partition(cpu, kerf::policy::fusion).size(), 2U);
  EXPECT_EQ(g.partition(cpu, kerf::policy::debug).size(), 4U);

  const kerf::partition earlier = g.partition(cpu).at(0);
  g.add("Tanh", {x});
  EXPECT_EQ(g.partition(cpu).at(0).op_ids().size(), 5U);
  EXPECT_EQ(earlier.op_ids().size(), 4U);
}

TEST_F(Api, APartitionDescribesItself) {
  const Tensor x(1, f32, {2, 2});
  g.add_op({10, "MatMul", {x, x.with_id(2)}, {x.with_id(3)}});
  g.add_op({11, "ReLU", {x.with_id(3)}, {x.with_id(4)}});
  g.add_op({12, "Wildcard", {x.with_id(4)}, {x.with_id(5)}, {}, "my_sort"});
  g.mark_output(3);
  const auto partitions = g.partition(cpu, kerf::policy::fusion);
  ASSERT_EQ(partitions.size(), 2U);
  const kerf::partition &ours = partitions[0], &theirs = partitions[1];
  EXPECT_TRUE(ours.supported());
  EXPECT_EQ(ours.engine_kind(), kerf::engine_kind::cpu);
  EXPECT_EQ(ours.backend(), "cpu");
  EXPECT_NE(ours.pattern().find("matmul"), std::string::npos) << ours.pattern();
  EXPECT_EQ(ours.reason(), "");
  EXPECT_EQ(ours.op_ids(), (Ids{10, 11}));
  EXPECT_EQ(sorted_ids(ours.inputs()), (Ids{1, 2}));
  EXPECT_EQ(sorted_ids(ours.outputs()), (Ids{3, 4}));

  EXPECT_FALSE(theirs.supported());
  EXPECT_EQ(theirs.backend() + theirs.pattern(), "");
  EXPECT_EQ(sorted_ids(theirs.inputs()), Ids{4});
  EXPECT_NE(theirs.reason(), "");
  EXPECT_TRUE(
      fails(status::unsupported, {"my_sort", theirs.reason()}, [&] { theirs.compile(cpu); }));
}

TEST_F(Api, APartitionOfOneOp) {
  const Tensor a(1, f32, {2}), b(2, f32, {2});
  const auto compiled = kerf::partition({0, "Subtract", {a, b}, {Tensor(3)}}, cpu).compile(cpu);
  const Values left{5, 7}, right{1, 2};
  const kerf::tensor y = kerf::tensor::allocate(compiled.port(3), cpu);
  compiled.execute(stream, {{b, cpu, right.data()}, {a, cpu, left.data()}}, {y});
  stream.wait();
  EXPECT_TRUE(same(values_of(y), {4, 5}));
  EXPECT_FALSE(kerf::partition({0, "Wildcard", {a}, {b}}, cpu).supported());
  EXPECT_TRUE(fails(status::invalid_op, {"Subtract", "missing"},
                    [&] { kerf::partition({0, "Subtract", {a}, {b}}, cpu); }));
}

TEST_F(Api, KernelKinds) {
  const Tensor x = g.input(f32, {kerf::unknown_dim, 8}), w = g.input(f32, {8, 8});
  const Tensor y = g.add("Add", {g.add("MatMul", {x, w}), g.input(f32, {8})});
  const kerf::partition partition = g.partition(cpu).at(0);
  const auto compile = [&](int64_t rows, bool force) {
    std::vector<Tensor> inputs = partition.inputs();
    *std::ranges::find(inputs, x.id(), &Tensor::id) = x.with_dims({rows, 8});
    return partition.compile(cpu, inputs, {y}, {.force_large_partition = force});
  };
  const auto fused = compile(4, false), forced = compile(4, true), dummy = compile(0, false);
  EXPECT_EQ(fused.kernel_kind(), kerf::kernel_kind::fused) << fused.description();
  EXPECT_EQ(fused.main_step_count(), 1U);
  EXPECT_NE(fused.description(), "");
  EXPECT_EQ(forced.kernel_kind(), kerf::kernel_kind::large_partition);
  EXPECT_GE(forced.main_step_count(), 2U);
  EXPECT_EQ(dummy.kernel_kind(), kerf::kernel_kind::dummy);
  EXPECT_EQ(dummy.main_step_count() + dummy.scratch_bytes(), 0U);
  EXPECT_EQ(TwoLayers(cpu).compiled.kernel_kind(), kerf::kernel_kind::large_partition);

  EXPECT_EQ(fused.port(y).dims(), (Dims{4, 8}));
  EXPECT_EQ(fused.port(y).strides(), (Dims{8, 1}));
  EXPECT_EQ(sorted_ids(fused.inputs()), sorted_ids(partition.inputs()));
  EXPECT_EQ(partition.outputs().at(0).dims(), (Dims{kerf::unknown_dim, 8}));
}

TEST_F(Api, AnOutputTakesTheStridesThatCompileIsGiven) {
  const Tensor x = g.input(f32, {2, 2}), y = g.add("MatMul", {x, x});
  const auto compiled = g.partition(cpu).at(0).compile(cpu, {x}, {y.with_strides({1, 3})});
  const Values input{1, 2, 3, 4};
  Values output(5, -1);
  compiled.execute(stream, {{x, cpu, input.data()}}, {{compiled.port(y), cpu, output.data()}});
  stream.wait();
  EXPECT_TRUE(same(output, {7, 15, -1, 10, 22}));
}

TEST_F(Api, AChosenLayoutGoesBackThroughAReorder) {
  Model m;
  const Tensor x = m.random({2, 16, 5, 5}), w = m.random({16, 16, 3, 3});
  const Tensor y = m.convolution({x, w}, 1), any = y.with_layout(kerf::layout::any);
  Runner plain(m, {});
  plain.execute();

  const auto convolution = m.partition(cpu).at(0).compile(cpu, {x, w}, {any});
  const Tensor chosen = convolution.port(y), dense = y.with_id(m.new_id());
  ASSERT_NE(chosen.layout(), kerf::layout::any);
  EXPECT_EQ(chosen.layout_id() != 0, chosen.layout() == kerf::layout::opaque);
  const auto reorder = kerf::partition({0, "Reorder", {chosen}, {dense}}, cpu).compile(cpu);
  const auto between = zeros({chosen}, cpu), result = zeros({dense}, cpu);
  convolution.execute(stream, {{x, cpu, plain.data(x)}, {w, cpu, plain.data(w)}}, between);
  reorder.execute(stream, between, result);
  stream.wait();
  EXPECT_TRUE(same(values_of(result[0]), plain.read(y)));
  EXPECT_TRUE(
      fails(status::invalid_argument, {"layout"}, [&] { kerf::tensor::allocate(any, cpu); }));
}

TEST_F(Api, TensorsWrapOrOwnTheirData) {
  const Tensor x = g.input(f32, {2}), y = g.add("Square", {x});
  const auto compiled = g.partition(cpu).at(0).compile(cpu);
  kerf::tensor input(x, cpu, nullptr);
  const kerf::tensor output = kerf::tensor::allocate(y, cpu);
  EXPECT_EQ(input.data(), nullptr);
  EXPECT_EQ(input.logical().id(), x.id());
  for (const Values& values : {Values{2, 3}, Values{4, 5}}) {
    input.set_data(values.data());
    EXPECT_EQ(input.data<const float>(), values.data());
    compiled.execute(stream, {input}, {output});
    stream.wait();
    EXPECT_TRUE(same(values_of(output), {values[0] * values[0], values[1] * values[1]}));
  }
  const char* odd = output.data<char>() + 1;
  EXPECT_TRUE(fails(status::invalid_argument, {"aligned"}, [&] { input.set_data(odd); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"aligned"}, [&] { kerf::tensor(x, cpu, odd); }));
}

TEST_F(Api, CompileRefusesWrongPorts) {
  const Tensor a(101, f32, {kerf::unknown_dim, 3}), b(102, f32, {kerf::unknown_dim, 3}), y(103);
  g.add_op({777, "Add", {a, b}, {y}});
  const kerf::partition partition = g.partition(cpu).at(0);
  const auto refused = [&](status expected, const char* word, const std::vector<Tensor>& inputs,
                           const std::vector<Tensor>& outputs) {
    return fails(expected, {word}, [&] { partition.compile(cpu, inputs, outputs); });
  };
  const Tensor a2 = a.with_dims({2, 3}), b2 = b.with_dims({2, 3});
  EXPECT_TRUE(refused(status::invalid_argument, "102", {a2}, {y}));
  EXPECT_TRUE(refused(status::invalid_argument, "103", {a2, b2}, {}));
  EXPECT_TRUE(refused(status::invalid_argument, "555", {a2, b2, a2.with_id(555)}, {y}));
  EXPECT_TRUE(refused(status::invalid_argument, "101", {a2, b2, a.with_dims({4, 3})}, {y}));
  EXPECT_TRUE(refused(status::invalid_shape, "102", {a2, b}, {y}));
  EXPECT_TRUE(refused(status::invalid_shape, "102", {a2, b.with_dims({2, 4})}, {y}));
  EXPECT_TRUE(refused(status::invalid_shape, "777", {a2, b.with_dims({5, 3})}, {y}));
  EXPECT_TRUE(refused(status::invalid_shape, "103", {a2, b2}, {y.with_dims({4, 3})}));
  EXPECT_TRUE(refused(status::invalid_shape, "103", {a2, b2}, {y.with_dims({2, 3}, {0, 1})}));
  EXPECT_TRUE(refused(status::invalid_data_type, "102", {a2, b2.with_type(f16)}, {y}));
  const auto compiled = partition.compile(cpu, {b2, a2}, {y});
  EXPECT_EQ(compiled.port(y).dims(), (Dims{2, 3}));
  EXPECT_TRUE(fails(status::invalid_argument, {"555"}, [&] { compiled.port(555); }));
}

TEST_F(Api, ExecuteRefusesWrongTensorsAndWritesNothing) {
  const Tensor a(101, f32, {2, 3}), b = a.with_id(102), y = a.with_id(103);
  const auto compiled = kerf::partition({0, "Add", {a, b}, {y}}, cpu).compile(cpu);
  const Values ones(6, 1);
  Values output(6, 7);
  const auto in = [&](const Tensor& port) { return kerf::tensor(port, cpu, ones.data()); };
  const kerf::tensor out(y, cpu, output.data());
  const auto refused = [&](status expected, const char* word,
                           const std::vector<kerf::tensor>& inputs) {
    return fails(expected, {word}, [&] { compiled.execute(stream, inputs, {out}); });
  };
  EXPECT_TRUE(refused(status::invalid_argument, "102", {in(a)}));
  EXPECT_TRUE(refused(status::invalid_argument, "101", {in(a), in(a)}));
  EXPECT_TRUE(refused(status::invalid_argument, "555", {in(a), in(b.with_id(555))}));
  EXPECT_TRUE(refused(status::invalid_argument, "102", {in(a), {b, cpu, nullptr}}));
  EXPECT_TRUE(refused(status::invalid_argument, "null", {in(a), {}}));
  EXPECT_TRUE(refused(status::invalid_shape, "102", {in(a), in(b.with_dims({3, 2}))}));
  EXPECT_TRUE(refused(status::invalid_shape, "102", {in(a), in(b.with_strides({1, 2}))}));
  EXPECT_TRUE(refused(status::invalid_data_type, "102", {in(a), in(b.with_type(f16))}));
  EXPECT_TRUE(fails(status::invalid_argument, {"103"},
                    [&] { compiled.execute(stream, {in(a), in(b)}, {}); }));
  stream.wait();
  EXPECT_TRUE(same(output, {7}));
  compiled.execute(stream, {in(b), in(a)}, {out});
  stream.wait();
  EXPECT_TRUE(same(output, {2}));
}

TEST_F(Api, AnElementwiseOpOffersToRunInPlace) {
  const Tensor x = g.input(f32, {3}), y = g.add("ReLU", {x});
  const auto compiled = g.partition(cpu).at(0).compile(cpu);
  ASSERT_EQ(compiled.inplace_pairs().size(), 1U);
  EXPECT_EQ(compiled.inplace_pairs()[0].input_id, x.id());
  EXPECT_EQ(compiled.inplace_pairs()[0].output_id, y.id());
  Values data{-1, 2, -3};
  compiled.execute(stream, {{x, cpu, data.data()}}, {{y, cpu, data.data()}});
  stream.wait();
  EXPECT_TRUE(same(data, {0, 2, 0}));
}

TEST_F(Api, AFormulaThatCannotBeCheckedLeavesTheResultRight) {
  const kerf::size half = kerf::size::symbol("n") / 2;
  const Tensor a = g.input(f32, {half});
  const Tensor b = g.input(f32, {half});
  const Tensor y = g.add("Subtract", {a, b});
  const kerf::compiled_partition compiled =
      g.partition(cpu)[0].compile(cpu, {a.with_dims({1}), b.with_dims({3})}, {y});
  const Values values{1, 2, 4};
  const std::vector<kerf::tensor> results = zeros(compiled.outputs(), cpu);
  compiled.execute(stream,
                   {{compiled.port(a), cpu, values.data()}, {compiled.port(b), cpu, values.data()}},
                   results);
  EXPECT_EQ(values_of(results[0]), (Values{0, -1, -3}));
}

}  // namespace
}  // namespace harness
