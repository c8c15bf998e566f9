#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "backend/cpu/isa.hpp"
#include "backend/cpu/onednn/processor.hpp"
#include "onednn/trial.hpp"

namespace kerf::impl {
namespace {

using enum DataType;
using Primitives = OnednnTest;

View as_real(Sketch& s, const View& x, float zero_point = 0) {
  return is_floating(x.type) ? x : s.dequantize(x, {s.number(0.125F), s.number(zero_point)});
}

DataType weights_for(DataType source) { return is_floating(source) ? source : s8; }

TEST_F(Primitives, MatMulOfEachTypeAndBatchForm) {
  const std::vector<std::pair<Dims, Dims>> shapes{
      {{1, 1}, {1, 1}},           {{1, 67}, {67, 35}},          {{37, 129}, {129, 1}},
      {{2, 3, 9, 33}, {33, 70}},  {{2, 3, 5, 8}, {2, 3, 8, 7}}, {{2, 3, 5, 8}, {2, 1, 8, 7}},
      {{2, 3, 5, 8}, {3, 8, 17}}, {{5, 8}, {4, 8, 17}},         {{70, 130}, {130, 130}},
      {{3, 1, 67}, {3, 67, 35}},  {{3, 9, 33}, {3, 33, 1}},     {{9, 1}, {1, 20}},
      {{2, 33}, {33, 2}}};
  for (const DataType type : {f32, bf16, f16, u8, s8}) {
    for (const auto& [source, weights] : shapes) {
      for (const int form : {0, 1, 2, 3}) {
        const bool transposed = form >= 2;
        Sketch s;
        Dims stored = weights;
        if (transposed) std::iter_swap(stored.end() - 2, stored.end() - 1);
        const View a = s.input(source, type);
        const View b = as_real(s, s.input(stored, weights_for(type), form % 2 == 1));
        s.output(s.matmul(as_real(s, a, 7), transposed ? transpose(b) : b));
        Trial trial(s);
        // Just past the end of another row or column, where a kernel might read too far.
        if (is_floating(type) && a.count() > source.back()) trial.set(a, source.back(), NAN);
        if (is_floating(type) && b.count() > stored.back()) trial.set(b, stored.back(), NAN);
        SCOPED_TRACE(concat(type, source, weights, " form ", form));
        EXPECT_TRUE(is_right_on_onednn(trial));
      }
    }
  }
}

TEST_F(Primitives, MatMulOfStridedAndMixedOperands) {
  Sketch s;
  const View a = transpose(slice(s.input({40, 21}, bf16), 1, 2, 17));
  s.output(transpose(s.matmul(a, slice(s.constant({40, 50}), 1, 3, 33))));
  EXPECT_TRUE(is_right_on_onednn(Trial(s)));
}

TEST_F(Primitives, MatMulWithQuantizedWeights) {
  for (const DataType source : {f32, bf16}) {
    for (const DataType type : {s8, u8, s4, u4}) {
      for (const int64_t groups : {1, 4}) {
        for (const bool shifted : {false, true}) {
          Sketch s;
          const View weights = s.constant({groups, 128 / groups, 80}, type);
          const View scales = s.constant({groups, 1, 80});
          std::vector<View> parameters{scales};
          if (shifted) parameters.push_back(s.constant({groups, 1, 80}, type));
          const View real = s.builder.reshape(s.dequantize(weights, parameters), {128, 80});
          s.output(s.matmul(s.input({5, 128}, source), real));
          Trial trial(s);
          // Powers of two keep each weight exact in bf16.
          for (int i = 0; i < scales.count(); ++i) trial.set(scales, i, std::ldexp(1, i % 3 - 2));
          SCOPED_TRACE(concat(source, " ", type, " groups ", groups, shifted ? " shifted" : ""));
          EXPECT_TRUE(is_right_on_onednn(trial));
          const bool has_bf16 = cpu::allowed_isa() >= cpu::Isa::avx512_bf16;
          EXPECT_EQ(trial.jobs().back().node.operands[0].type, has_bf16 ? source : f32);
        }
      }
    }
  }
}

// With a NaN in the source, which must reach its own group and window and no other.
TEST_F(Primitives, RandomConvolutions) {
  constexpr int kCases = 400;
  std::mt19937 random(2);
  const auto pick = [&](std::initializer_list<int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  int on_onednn = 0;
  for (int i = 0; i < kCases; ++i) {
    const DataType type = std::array{f32, bf16, f16, u8, s8}[i % 5];
    const auto rank = static_cast<int>(pick({1, 2, 2, 2, 3}));
    const int64_t groups = pick({1, 1, 2, 8, 19});
    const int64_t channels = groups > 2 ? pick({1, 1, 2, 4, 8}) : pick({1, 3, 6, 16, 21});
    const int64_t outputs = groups > 2 ? pick({1, channels}) : pick({1, 5, 32});
    Window window =
        square_window(rank, pick({1, 2, 3}), pick({1, 2}), pick({0, 1}), pick({1, 1, 2}));
    window.pads_end.back() = pick({0, 1, 3});
    Dims source(rank + 2, rank == 3 ? 5 : pick({6, 11}));
    source.front() = pick({1, 2});
    source.back() = groups * channels;
    Dims stored = window.kernel;
    stored.insert(stored.begin(), {groups * outputs, channels});
    Dims order = identity_order(rank + 2);
    std::rotate(order.begin(), order.begin() + 2, order.end());
    std::iter_swap(order.end() - 2, order.end() - 1);

    Sketch s;
    const View x = s.input(source, type);
    const View weights = as_real(s, s.input(stored, weights_for(type), i % 3 != 0));
    const auto zero_point = static_cast<float>(pick({0, 9}));
    s.output(convolve(s, as_real(s, x, zero_point), permute(weights, order), window));
    Trial trial(s);
    if (is_floating(type)) trial.set(x, static_cast<int64_t>(random()) % x.count(), NAN);
    EXPECT_EQ(trial.fault(), "") << listing(optimized(s.program));
    on_onednn += trial.runs_onednn() ? 1 : 0;
  }
  EXPECT_GT(on_onednn, kCases * 2 / 3);
}

// oneDNN 3.13 gets each of these wrong, or reads past a buffer, if it is given them as they are.
TEST_F(Primitives, IntegerConvolutionsThatOnednnGetsWrong) {
  struct Row {
    DataType type;
    float zero_point;
    Dims source, weights, strides, pads_begin, pads_end;
    bool on_onednn;
  };
  const std::vector<Row> table{
      {s8, 7, {1, 4, 6, 64}, {1, 5, 1, 64}, {3, 1}, {1, 0}, {0, 0}, true},
      {u8, 7, {1, 7, 8, 16}, {1, 1, 1, 16}, {1, 2}, {1, 0}, {0, 0}, true},
      {s8, -128, {2, 3, 1, 35}, {1, 1, 35, 24}, {1, 2}, {0, 1}, {0, 0}, true},
      {s8, 0, {1, 3, 2, 2}, {3, 3, 1, 140}, {2, 1}, {0, 0}, {0, 2}, false},
      {u8, 7, {1, 1, 5, 3}, {1, 5, 1, 210}, {3, 1}, {1, 0}, {0, 0}, false},
      {u8, 0, {2, 1, 3, 1, 1}, {2, 1, 2, 1, 24}, {1, 2, 1}, {1, 0, 0}, {1, 0, 1}, false},
  };
  for (const Row& row : table) {
    const Dims kernel(row.weights.begin(), row.weights.end() - 2);
    Sketch s;
    s.output(convolve(s, as_real(s, s.input(row.source, row.type), row.zero_point),
                      as_real(s, s.constant(row.weights, s8)),
                      {kernel, row.strides, Dims(kernel.rank(), 1), row.pads_begin, row.pads_end}));
    const Trial trial(s);
    SCOPED_TRACE(concat(row.source, row.weights));
    EXPECT_EQ(trial.fault(), "");
    EXPECT_EQ(trial.runs_onednn(), row.on_onednn);
  }
}

// On AMX, oneDNN 3.13 reads on into the next row where a sum ends inside a tile.
TEST_F(Primitives, MatMulsWhoseSumsEndInsideATile) {
  for (const DataType type : {bf16, u8, s8}) {
    for (const int64_t depth : {5, 34, 66}) {
      for (const bool constant : {false, true}) {
        Sketch s;
        const View a = s.input({33, depth}, type);
        const View b = s.input({depth, 100}, weights_for(type), constant);
        s.output(s.matmul(as_real(s, a), as_real(s, b)));
        Trial trial(s);
        if (is_floating(type)) trial.set(a, depth, NAN);
        EXPECT_TRUE(is_right_on_onednn(trial)) << concat(type, " ", depth, " ", constant);
      }
    }
  }
}

TEST_F(Primitives, OuterProductsKeepNanInItsRow) {
  for (const int threads : {1, 16}) {
    Sketch s;
    const View a = s.input({3, 70, 1}, bf16);
    s.output(s.matmul(a, s.constant({3, 1, 520}, bf16)));
    Trial trial(s, "onednn", threads);
    for (int64_t row = 1; row < a.count(); row += 17) trial.set(a, row, NAN);
    EXPECT_EQ(trial.fault(), "") << threads;
  }
}

TEST_F(Primitives, QuantizedWeightsThatOnednnGetsWrong) {
  for (const auto& [groups, group] : {std::pair<int64_t, int64_t>{3, 48}, {1, 34}, {2, 768}}) {
    Sketch s;
    const View source = s.input({33, groups * group}, bf16);
    const View scales = s.constant({groups, 1, 16});
    const View weights = s.dequantize(s.constant({groups, group, 16}, s4), {scales});
    s.output(s.matmul(source, s.builder.reshape(weights, {groups * group, 16})));
    Trial trial(s);
    for (int i = 0; i < scales.count(); ++i) trial.set(scales, i, std::ldexp(1, i % 3 - 2));
    trial.set(source, groups * group, NAN);
    EXPECT_EQ(trial.fault(), "") << group;
  }
}

// Given to oneDNN 3.13 as they are, these spread NaN, fail or crash on AMX.
TEST_F(Primitives, FloatConvolutionsThatOnednnGetsWrong) {
  struct Row {
    DataType type;
    kerf_math_mode mode;
    Dims source;
    Window window;
  };
  const std::vector<Row> table{
      {bf16, KERF_MATH_STRICT, {1, 5, 17, 34}, square_window(2, 1, 1, 0)},
      {bf16, KERF_MATH_STRICT, {1, 35, 8}, square_window(1, 7, 1, 0)},
      {bf16, KERF_MATH_STRICT, {1, 3, 5, 2}, {{3, 3}, {3, 3}, {1, 1}, {1, 1}, {0, 2}}},
      {f32, KERF_MATH_STRICT, {1, 7, 17, 1}, square_window(2, 3, 1, 1)},
      {f32, KERF_MATH_BF16, {1, 8, 17, 130}, square_window(2, 1, 2, 0)},
      {f32, KERF_MATH_BF16, {2, 1, 5, 8}, square_window(2, 2, 1, 1, 2)},
  };
  for (const Row& row : table) {
    Sketch s;
    s.program.math.mode = row.mode;
    Dims weights = row.window.kernel;
    weights.insert(weights.end(), {row.source.back(), 16});
    const View x = s.input(row.source, row.type);
    s.output(s.cast(convolve(s, x, s.constant(weights, row.type), row.window), bf16));
    Trial trial(s);
    for (int64_t pixel = 2; pixel < x.count() / x.dims.back(); pixel += 9)
      trial.set(x, pixel * x.dims.back(), NAN);
    EXPECT_EQ(trial.fault(), "") << concat(row.source);
  }
}

TEST_F(Primitives, StemsOfThreeChannelsKeepTheTiles) {
  if (!cpu::onednn::this_processor().has_amx) GTEST_SKIP() << "this processor has no AMX";
  for (const int64_t taps : {3, 5, 7}) {
    Sketch s;
    const View x = s.input({1, 12, 32, 3}, bf16);
    s.output(
        convolve(s, x, s.constant({taps, taps, 3, 16}, bf16), square_window(2, taps, 2, taps / 2)));
    Trial trial(s);
    for (int64_t i = 0; i < x.count(); i += 201) trial.set(x, i, NAN);
    EXPECT_EQ(trial.fault(), "") << taps;
    EXPECT_TRUE(trial.runs("amx")) << trial.kernels();
  }
}

TEST_F(Primitives, ConstantIntegerWeightsWithTwoBatchAxes) {
  Sketch s;
  s.output(s.matmul(as_real(s, s.input({2, 2, 33, 130}, u8)),
                    as_real(s, s.constant({2, 130, 100}, s8))));
  EXPECT_TRUE(is_right_on_onednn(Trial(s)));
}

TEST_F(Primitives, ConvolutionWithChannelsFirst) {
  Sketch s;
  const View x = permute(s.input({2, 18, 9, 9}), {0, 2, 3, 1});
  s.output(permute(s.convolution(x, s.constant({3, 3, 18, 20})), {0, 3, 1, 2}));
  EXPECT_TRUE(is_right_on_onednn(Trial(s)));
}

TEST_F(Primitives, AveragePooling) {
  for (const DataType type : {f32, bf16, f16}) {
    for (const auto kind :
         {Pool::Kind::average_with_padding, Pool::Kind::average_without_padding}) {
      for (const bool rounds_up : {false, true}) {
        Sketch s;
        const View x = s.input({2, 8, 8, 19}, type);
        const Window window = square_window(2, 3, 2, 1);
        Dims space = space_under(x, window, 19);
        if (rounds_up) space[1] = space[2] = 5;
        s.output(s.builder.pool(x, {window, kind}, space, f32));
        Trial trial(s);
        trial.set(x, 200, NAN);
        EXPECT_EQ(trial.runs_onednn(), !rounds_up || kind != Pool::Kind::average_with_padding);
        EXPECT_EQ(trial.fault(3e-7), "");
      }
    }
  }
}

TEST_F(Primitives, MaxPoolingKeepsNaNAndSoStaysOnKerf) {
  Sketch s;
  const View x = s.input({1, 4, 4, 16});
  s.output(s.builder.pool(x, {square_window(2, 2, 2, 0)}, {1, 2, 2, 16}, f32));
  Trial trial(s);
  trial.set(x, 0, NAN);
  EXPECT_FALSE(trial.runs_onednn());
  EXPECT_EQ(trial.fault(), "");
}

}  // namespace
}  // namespace kerf::impl
