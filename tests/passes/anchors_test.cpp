// What matmuls and convolutions absorb: epilogues, dequantisation and attention.
#include <gtest/gtest.h>

#include <cmath>

#include "passes/sketch.hpp"

namespace kerf::impl {
namespace {

bool takes_no_epilogue(const Node& node) { return node.operands.empty() || node.expr.size() == 1; }

TEST(Epilogues, TakeOperandsOfEveryBroadcastOnEitherSide) {
  for (AxisMask axes = 0; axes < 16; ++axes) {
    Sketch s;
    const View product = s.matmul(s.input({2, 3, 2, 3}), s.constant({3, 2}));
    Dims dims = product.dims;
    for (int axis = 0; axis < 4; ++axis) dims[axis] = (axes & axis_bit(axis)) != 0 ? dims[axis] : 1;
    s.output(s.relu(s.binary(Opcode::sub, s.input(dims), product)));
    EXPECT_EQ(kinds_of(s.checked()), "matmul");
    EXPECT_EQ(kinds_of(s.checked(takes_no_epilogue)), "matmul map");
  }
}

TEST(UnreadWork, OnlyTheTokenThatIsReadIsComputed) {
  Sketch s;
  const View x = s.input({3, 5, 4});
  const View rows = s.builder.reshape(s.relu(x), {15, 4});
  const View layer = s.builder.reshape(s.matmul(rows, s.constant({4, 4})), {3, 5, 4});
  s.output(slice(s.softmax(s.add(layer, x), 2), 1, 2, 1));
  const Program result = s.checked();
  EXPECT_EQ(kinds_of(result), "map matmul map");
  for (const Node& node : result.nodes) EXPECT_EQ(element_count(node.space), 3 * 4);
}

TEST(UnreadWork, EveryReaderKeepsWhatItNeeds) {
  const auto rows_for = [](int64_t first, int64_t second) {
    Sketch s;
    const View product = s.matmul(s.input({9, 3}), s.constant({3, 4}));
    s.output(s.add(slice(product, 0, first, 1), slice(product, 0, second, 1)));
    s.output(slice(product, 0, 8, 1));
    return s.checked().nodes[0].space[0];
  };
  EXPECT_EQ(rows_for(2, 5), 3);
  EXPECT_EQ(rows_for(7, 5), 4);
  EXPECT_EQ(rows_for(0, 1), 9);
}

TEST(UnreadWork, AReductionKeepsItsWholeAxis) {
  Sketch s;
  s.output(slice(slice(s.softmax(s.input({6, 8}), 1), 1, 3, 1), 0, 1, 2));
  EXPECT_EQ(s.checked().nodes[0].space, (Dims{2, 8}));
}

TEST(RepeatedWork, APaddingMaskIsComputedForOneQuery) {
  const auto mask_space = [](int64_t first_query) {
    Sketch s;
    const Dims dims{6, 8};
    const View shown = s.builder.map(
        dims, {index_view(dims, 0), s.input({8})}, DataType::f32,
        [&](const Terms& t) { return select(t[0] < integer(t[0], first_query), 0, t[1] * t[1]); });
    s.output(s.add(s.matmul(s.input({6, 3}), s.input({3, 8})), s.unary(Opcode::exp, shown)));
    s.output(s.mul(s.input(dims), shown));
    return s.checked().nodes[0].space;
  };
  EXPECT_EQ(mask_space(0), (Dims{1, 8}));
  EXPECT_EQ(mask_space(1), (Dims{6, 8}));
}

TEST(Epilogues, FollowReshapesAndPermutesWhereStridesAllow) {
  const auto with_addend = [](const Dims& dims) {
    Sketch s;
    const View heads = s.builder.reshape(s.matmul(s.input({4, 3}), s.input({3, 6})), {4, 2, 3});
    const Dims order{1, 0, 2};
    s.output(permute(s.add(permute(heads, order), s.input(dims)), order));
    return kinds_of(s.checked());
  };
  EXPECT_EQ(with_addend({2, 1, 3}), "matmul");
  EXPECT_EQ(with_addend({4, 1}), "matmul");
  // It would have to repeat along the matmul's columns.
  EXPECT_EQ(with_addend({3}), "matmul map");
}

TEST(Epilogues, DoNotReadTheResultAtAnotherPoint) {
  Sketch s;
  const View product = s.matmul(s.input({4, 3}), s.input({3, 4}));
  s.output(s.add(product, transpose(product)));
  EXPECT_EQ(kinds_of(s.checked()), "matmul map");
}

TEST(Epilogues, KeepAnIntermediateAsASecondOutput) {
  Sketch s;
  const View product = s.matmul(s.input({4, 3}), s.input({3, 4}));
  s.output(product);
  s.output(s.relu(product));
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "matmul");
  EXPECT_EQ(result.nodes[0].outputs.size(), 2);
}

TEST(Epilogues, AGateEndsInTheLaterMatMul) {
  Sketch s;
  const View x = s.input({2, 4});
  const View gate = s.matmul(x, s.constant({4, 6}));
  const View up = s.matmul(x, s.constant({4, 6}));
  s.output(s.mul(s.mul(gate, s.unary(Opcode::sigmoid, gate)), up));
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "matmul matmul");
  EXPECT_EQ(to_text(result.nodes[1].expr), "{t2=mul(in0,acc) -> t2}");
}

TEST(Epilogues, ConstantStepsBecomeOneScaleAndShift) {
  Sketch s;
  const View bias = s.constant({4}, DataType::bf16);
  View y = s.convolution(s.input({1, 3, 3, 2}), s.constant({3, 3, 2, 4}), &bias);
  y = s.binary(Opcode::div, s.binary(Opcode::sub, y, s.constant({4})), s.constant({4}));
  y = s.binary(Opcode::sub, s.number(3), s.binary(Opcode::sub, s.constant({1}), y));
  s.output(s.relu(s.add(y, s.input(y.dims))));
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "convolution");
  const Node& node = result.nodes.back();
  EXPECT_EQ(to_text(node.expr), "{t3=mul_add(acc,in0,in1) t5=add(t3,in2) t7=max(t5,0) -> t7}");
  for (const int i : {0, 1}) {
    EXPECT_TRUE(result.is_constant(node.inputs[i]));
    EXPECT_EQ(node.inputs[i].type, DataType::f32);
    EXPECT_EQ(node.inputs[i].strides, (Dims{0, 0, 0, 1}));
  }
}

TEST(Epilogues, QuantizationKeepsItsDivision) {
  Sketch s;
  s.output(s.quantize(s.matmul(s.input({2, 4}), s.input({4, 6})), 3, 5, DataType::u8));
  EXPECT_EQ(to_text(s.checked().nodes.at(0).expr),
            "{t3=div(acc,3) t4=add(t3,5) t7=saturate(t4,0,255) -> t7}");
}

TEST(Dequantization, GroupsOfWeightsStayQuantizedInEitherLayout) {
  for (const bool transposed : {false, true}) {
    Sketch s;
    const Dims order = transposed ? Dims{2, 0, 1} : Dims{0, 1, 2};
    const Dims groups = permuted({3, 1, 5}, order);
    const View weights = s.dequantize(s.constant(permuted({3, 4, 5}, order), DataType::u4),
                                      {s.constant(groups), s.constant(groups, DataType::u8)});
    const View matrix = s.builder.reshape(permute(weights, inverse_order(order)), {12, 5});
    s.output(s.matmul(s.input({2, 2, 12}), s.cast(matrix, DataType::bf16)));
    const Program result = s.checked();
    ASSERT_EQ(result.nodes.size(), 1);
    EXPECT_EQ(
        result.nodes[0].as<MatMul>()->weight_quantization.value_or(WeightQuantization{}).group, 4);
    EXPECT_EQ(result.nodes[0].operands.at(3).dims, (Dims{3, 5}));
    const auto floating = [](const Node& node) { return node.operands.size() <= 2; };
    EXPECT_TRUE(is_floating(s.checked(floating).nodes.back().operands.at(1).type));
  }
}

TEST(Dequantization, AResidualBlockRunsOnIntegers) {
  Sketch s;
  const View x = s.dequantize(s.input({1, 3, 3, 2}, DataType::u8), {s.number(0.5F), s.number(3)});
  const View scales = s.builder.literal({0.25F, 0.125F}, {2});
  const View weights = s.dequantize(s.constant({3, 3, 2, 2}, DataType::s8), {scales, s.number(0)});
  s.output(s.quantize(s.relu(s.add(s.convolution(x, weights), x)), 3, 0, DataType::u8));
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "convolution");
  const Node& node = result.nodes.back();
  EXPECT_EQ(node.as<Convolution>()->source_zero_point, 3);
  EXPECT_EQ(node.operands[1].type, DataType::s8);
  EXPECT_EQ(node.inputs.back().type, DataType::u8);
}

TEST(Dequantization, ASumThatCouldOverflowIsNotDoneInIntegers) {
  Sketch s;
  const View x = s.dequantize(s.input({1, 70000}, DataType::u8), {s.number(0.5F)});
  s.output(s.matmul(x, s.dequantize(s.constant({70000, 1}, DataType::s8), {s.number(0.5F)})));
  EXPECT_EQ(optimized(s.program).nodes.back().operands.at(0).type, DataType::f32);
}

class AttentionBlock : public testing::Test, public Sketch {
 protected:
  View scores(const Dims& queries, const Dims& keys) {
    const View product = matmul(input(queries), transpose(input(keys)));
    return mul(product, constant({1}));
  }
};

TEST_F(AttentionBlock, ShowsItsCausalMaskAndWritesMergedHeads) {
  const View masked = causal(scores({1, 2, 3, 4, 5}, {1, 2, 1, 4, 5}), number(-HUGE_VALF));
  const View heads = matmul(softmax(masked, 4, true), input({1, 2, 1, 4, 6}));
  output(builder.reshape(permute(heads, {0, 3, 1, 2, 4}), {1, 4, 36}));
  const Program result = checked();
  ASSERT_EQ(kinds_of(result), "attention");
  const Node& node = result.nodes[0];
  EXPECT_TRUE(node.as<Attention>()->inf_as_zero);
  EXPECT_EQ(to_text(node.as<Attention>()->scores),
            "{t2=mul(acc,in0) t5=less_equal(in1,in2) t7=select(t5,t2,-inf) -> t7}");
  EXPECT_EQ(node.operands.at(4), index_view(masked.dims, 4));
  EXPECT_EQ(node.operands.at(5), index_view(masked.dims, 3));
  const auto no_attention = [](const Node& other) { return other.as<Attention>() == nullptr; };
  EXPECT_EQ(kinds_of(checked(no_attention)), "matmul map matmul");
}

TEST_F(AttentionBlock, SplitsFlattenedBatchesForItsMask) {
  const View heads = builder.reshape(scores({6, 4, 5}, {6, 4, 5}), {2, 3, 4, 4});
  const View flat = builder.reshape(add(heads, input({2, 1, 1, 4})), {6, 4, 4});
  output(matmul(softmax(flat, 2), input({6, 4, 5})));
  EXPECT_EQ(kinds_of(checked()), "attention");
}

TEST_F(AttentionBlock, LooksThroughACastOfTheProbabilities) {
  const View probabilities = cast(softmax(scores({4, 5}, {3, 5}), 1), DataType::bf16);
  output(matmul(probabilities, input({3, 5}, DataType::bf16)));
  EXPECT_EQ(kinds_of(optimized(program)), "attention");
}

TEST_F(AttentionBlock, NeedsTheSoftmaxOnTheLastAxis) {
  for (const int axis : {0, 1}) {
    output(matmul(softmax(scores({3, 3, 3}, {3, 3, 3}), axis), input({3, 3, 3})));
  }
  EXPECT_EQ(kinds_of(checked()), "matmul map matmul matmul map matmul");
}

TEST_F(AttentionBlock, NeedsItsProbabilitiesToItself) {
  const View probabilities = softmax(scores({4, 5}, {4, 5}), 1);
  output(matmul(probabilities, input({4, 5})));
  output(probabilities);
  EXPECT_EQ(kinds_of(checked()), "matmul map matmul");
}

}  // namespace
}  // namespace kerf::impl
