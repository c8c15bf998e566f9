// Clean-up, simplification, and what happens among maps and copies.
#include <gtest/gtest.h>

#include "passes/sketch.hpp"
#include "support/program_interpreter.hpp"

namespace kerf::impl {
namespace {

std::string only_expression(const Program& program) {
  const std::vector<Node> body = body_of(program);
  return body.size() == 1 ? to_text(body[0].expr) : listing(program);
}

TEST(CleanUp, DropsDeadAndEmptyNodesAndUnusedOutputs) {
  Sketch s;
  const View x = s.input({4});
  s.unary(Opcode::tanh, s.relu(x));
  s.output(s.relu(s.input({0, 3})));
  s.output(s.builder.map_reduce({4}, 0, {x}, {{}, {}}, [](const Terms& t) {
    return Terms{apply(Opcode::exp, t[0]), -t[0]};
  })[1]);
  const Program result = optimized(s.program, false);
  ASSERT_EQ(kinds_of(result), "map map");
  EXPECT_EQ(to_text(result.nodes[0].expr), "{t1=neg(in0) -> t1}");
}

TEST(CleanUp, MarksOnlyTemporariesComputedFromConstants) {
  Sketch s;
  const View folded = s.relu(s.constant({4}));
  const View mixed = s.builder.concatenate({folded, s.input({4})}, 0);
  const View unread = s.builder.map({4}, {}, DataType::f32, [](const Terms&) { return 1.0F; });
  for (const View& value : {folded, mixed, unread}) s.output(value);
  const Program result = optimized(s.program, false);
  EXPECT_TRUE(result.is_constant(folded));
  EXPECT_FALSE(result.is_constant(mixed));
  EXPECT_FALSE(result.is_constant(unread));
  EXPECT_EQ(result.nodes.size() - body_of(result).size(), 1);
}

TEST(Simplify, AppliesOnlyExactIdentities) {
  const auto simplified = [](Opcode opcode, float number) {
    Sketch s;
    s.output(s.relu(s.binary(opcode, s.input({4}), s.number(number))));
    return only_expression(s.checked());
  };
  const std::string plain = "{t2=max(in0,0) -> t2}";
  EXPECT_EQ(simplified(Opcode::mul, 1), plain);
  EXPECT_EQ(simplified(Opcode::sub, 0), plain);
  EXPECT_EQ(simplified(Opcode::add, -0.0F), plain);
  EXPECT_NE(simplified(Opcode::add, 0).find("add(in0,0)"), std::string::npos);
  EXPECT_NE(simplified(Opcode::mul, 0).find("mul(in0,0)"), std::string::npos);
  EXPECT_NE(simplified(Opcode::div, 8).find("mul(in0,0.125)"), std::string::npos);
  EXPECT_NE(simplified(Opcode::div, 3).find("div(in0,3)"), std::string::npos);
}

TEST(Simplify, DropsOnlyTheRoundingThatAStoreRepeats) {
  Sketch s;
  s.output(s.cast(s.unary(Opcode::exp, s.cast(s.input({8}), DataType::f16)), DataType::bf16));
  EXPECT_EQ(only_expression(s.checked()), "{t1=round_to_f16(in0) t2=exp(t1) -> t2}");
}

// x = exp(input) in bf16, with no cast, so that only a store rounds it.
View narrow_exp(Sketch& s, const View& input) {
  return s.builder.map(input.dims, {input}, DataType::bf16,
                       [](const Terms& t) { return apply(Opcode::exp, t[0]); });
}

TEST(SharedRounding, AFusedReaderSeesWhatIsStored) {
  Sketch s;
  const View x = narrow_exp(s, s.input({6, 8}));
  const View row_peaks = s.reduce(Opcode::reduce_max, x, axis_bit(1));
  const View column_peaks = s.reduce(Opcode::reduce_max, x, axis_bit(0));
  s.output(s.binary(Opcode::sub, x, row_peaks));
  s.output(s.binary(Opcode::sub, x, column_peaks));
  EXPECT_EQ(kinds_of(s.checked()), "map map");
}

TEST(SharedRounding, AnInlinedReaderSeesWhatIsStored) {
  Sketch s;
  const View quantized = s.input({8, 8}, DataType::s8);
  const View x = s.builder.map({8, 8}, {quantized}, DataType::bf16,
                               [](const Terms& t) { return t[0] * 0.3F; });
  s.output(s.add(s.matmul(s.input({8, 8}), s.input({8, 8})), x));
  s.output(x);
  s.checked();
}

TEST(SharedRounding, AStoredPeakRoundsItsSource) {
  Sketch s;
  const View x = narrow_exp(s, s.input({6, 8}));
  const View peaks = s.builder.map_reduce(
      x.dims, axis_bit(1), {x}, {{.type = DataType::bf16, .reduced = true}},
      [](const Terms& t) { return Terms{apply(Opcode::reduce_max, t[0])}; })[0];
  s.output(peaks);
  s.output(s.binary(Opcode::equal, x, peaks));
  EXPECT_EQ(kinds_of(s.checked()), "map");
}

TEST(SharedRounding, AConstantIsAlwaysRounded) {
  Sketch s;
  s.output(s.unary(Opcode::neg, narrow_exp(s, s.constant({8}))));
  s.checked();
}

TEST(Simplify, RoundsNumbersAsAStoreWould) {
  for (const DataType type : {DataType::bf16, DataType::f16}) {
    for (const float number : {0.1F, -1e9F, 257.0F, 259.0F, 2049.0F, 2051.0F, 65519.0F, 65520.0F,
                               0x1p-25F, 0x3p-25F, 0x1.ffp127F, 0x3p-134F}) {
      Sketch s;
      const View x = s.input({4});
      s.output(s.builder.map(x.dims, {x}, DataType::boolean, [&](const Terms& t) {
        const Term varying = select(t[0] < 100.0F, number, t[0]);
        return equal(convert(select(t[0] < 100.0F, number, 0.0F), type), convert(varying, type));
      }));
      const std::string text = only_expression(s.checked());
      EXPECT_EQ(text.find("round_to"), text.rfind("round_to")) << text;
    }
  }
}

TEST(SharedRounding, NoneIsLeftIfEveryReaderIsFused) {
  Sketch s;
  const View x = narrow_exp(s, s.input({8}));
  s.output(s.mul(x, s.unary(Opcode::sigmoid, x)));
  EXPECT_EQ(only_expression(optimized(s.program)),
            "{t1=exp(in0) t2=sigmoid(t1) t3=mul(t1,t2) -> t3}");
}

TEST(Merging, AQuantizedZeroHasNoSign) {
  Sketch s;
  const View zero = s.dequantize(s.quantize(s.input({16}), 100, 0, DataType::s8), {s.number(1)});
  s.output(s.binary(Opcode::div, s.number(1), zero));
  EXPECT_EQ(kinds_of(s.checked()), "map");
}

TEST(Merging, AnIntegerStillWrapsToItsType) {
  Sketch s;
  const View wide = s.input({1}, DataType::s64);
  s.output(s.cast(s.cast(wide, DataType::s32), DataType::s64));
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "map");
  Memory memory = allocate_memory(result);
  store_wide_integer(memory[wide.buffer].data(), DataType::s64, 0, (int64_t{1} << 32) + 5);
  interpret(result, memory);
  EXPECT_EQ(load_view(memory, result.nodes[0].outputs[0]), std::vector<double>{5});
}

TEST(Merging, ASpelledOutNormIsOneNode) {
  Sketch s;
  const View x = s.add(s.input({3, 8}), s.input({3, 8}));
  const View centred =
      s.binary(Opcode::sub, x, s.mul(s.reduce(Opcode::reduce_sum, x, 2), s.number(0.125F)));
  const View deviation =
      s.unary(Opcode::sqrt, s.reduce(Opcode::reduce_sum, s.mul(centred, centred), 2));
  s.output(
      s.unary(Opcode::tanh, s.mul(s.binary(Opcode::div, centred, deviation), s.constant({8}))));
  s.output(deviation);
  const Program result = s.checked();
  ASSERT_EQ(kinds_of(result), "map");
  EXPECT_EQ(result.nodes[0].outputs.size(), 2);
}

TEST(Merging, SiblingsShareOnePass) {
  Sketch s;
  const View x = s.input({4, 6});
  s.output(s.reduce(Opcode::reduce_sum, x, 2));
  s.output(s.reduce(Opcode::reduce_max, x, 2));
  s.output(s.relu(transpose(x)));
  EXPECT_EQ(kinds_of(s.checked()), "map");
}

TEST(Merging, ReductionsOverOtherAxesStayApart) {
  Sketch s;
  s.output(s.softmax(s.softmax(s.input({4, 4}), 0), 1));
  EXPECT_EQ(kinds_of(s.checked()), "map map");
}

TEST(Merging, SplitsAxesToCrossAReshape) {
  Sketch s;
  const View flat = s.builder.reshape(s.add(s.input({4, 6}), s.input({6})), {24});
  s.output(s.reduce(Opcode::reduce_sum, s.builder.reshape(s.relu(flat), {2, 12}), 2));
  EXPECT_EQ(kinds_of(s.checked()), "map");
}

TEST(Merging, DoesNotRepeatExpensiveWorkUnderABroadcast) {
  Sketch s;
  s.output(s.add(s.input({5, 6}), s.unary(Opcode::exp, s.input({6}))));
  EXPECT_EQ(kinds_of(s.checked()), "map map");
}

TEST(Merging, LeavesConstantWorkOutOfEachCall) {
  Sketch s;
  s.output(s.add(s.input({5, 6}), s.unary(Opcode::exp, s.constant({5, 6}))));
  EXPECT_EQ(only_expression(s.checked()), "{t2=add(in0,in1) -> t2}");
}

TEST(Merging, LongChainsAndWideGraphsBecomeNodesOfBoundedSize) {
  Sketch s;
  const View x = s.input({2});
  View chain = x;
  for (int i = 0; i < 2000; ++i) chain = s.add(s.unary(Opcode::tanh, chain), s.input({2}));
  s.output(chain);
  for (int i = 0; i < 2000; ++i) s.output(s.mul(x, s.number(static_cast<float>(i))));
  const Program result = s.checked();
  EXPECT_LT(result.nodes.size(), 400);
  for (const Node& node : result.nodes) {
    EXPECT_LE(node.expr.size(), 96);
    EXPECT_LE(node.inputs.size(), 20);
    EXPECT_LE(node.outputs.size(), 8);
  }
}

TEST(Hoisting, MovesRepeatedWorkToSmallNodes) {
  for (const bool constant : {false, true}) {
    Sketch s;
    const View variance = s.input({64}, DataType::f32, constant);
    s.output(s.builder.map({80, 64}, {s.input({80, 64}), variance}, DataType::f32,
                           [](const Terms& t) { return t[0] * apply(Opcode::exp, t[1]); }));
    const Program result = s.checked();
    ASSERT_EQ(result.nodes.size(), 2);
    EXPECT_EQ(result.nodes[0].space, (Dims{1, 64}));
    EXPECT_EQ(result.is_constant(result.nodes[0].outputs[0]), constant);
    EXPECT_EQ(to_text(result.nodes[1].expr), "{t2=mul(in0,in1) -> t2}");
  }
}

TEST(Copies, ProducersWriteIntoNestedConcatenations) {
  Sketch s;
  const View x = s.input({4, 4});
  const View first = s.matmul(x, s.input({4, 2}));
  const View inner = s.builder.concatenate({first, s.matmul(x, s.input({4, 3}))}, 1);
  s.output(s.builder.concatenate({inner, s.relu(x)}, 1));
  EXPECT_EQ(kinds_of(s.checked()), "matmul matmul map");
}

TEST(Copies, AnOutputIsReadWhereItIsWritten) {
  Sketch s;
  const View first = s.matmul(s.input({4, 4}), s.input({4, 4}));
  s.output(first);
  s.output(s.matmul(first, first));
  EXPECT_EQ(kinds_of(s.checked()), "matmul matmul");
}

TEST(Copies, AMatMulKeepsContiguousRows) {
  Sketch s;
  s.output(transpose(s.matmul(s.input({4, 4}), s.input({4, 4}))));
  EXPECT_EQ(kinds_of(s.checked()), "matmul map");
}

}  // namespace
}  // namespace kerf::impl
