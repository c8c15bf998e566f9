// Matrix products, and the epilogues that every primitive shares.
#include <cmath>

#include "kernels/epilogues.hpp"

namespace kerf::impl {
namespace {

using enum DataType;

struct Sizes {
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
  Dims batch;
};

Dims matrices(Dims batch, int64_t rows, int64_t cols) {
  batch.insert(batch.end(), {rows, cols});
  return batch;
}

// With no more than about `work` products, which sets the interpreter's time.
Sizes random_sizes(Case& c, int64_t work) {
  Sizes sizes{.k = c.one_of({1, 2, 3, 4, 7, 16, 33, 64, 130, 513, 1030, 2100}),
              .n = c.one_of({1, 2, 7, 16, 17, 32, 47, 64, 65, 100, 130, 200})};
  while (sizes.batch.rank() < 3 && c.one_in(2)) sizes.batch.push_back(c.between(1, 3));
  const int64_t most_rows =
      work / (std::max<int64_t>(sizes.k, 40) * sizes.n * element_count(sizes.batch));
  sizes.m =
      std::min(c.one_of<int64_t>({1, 2, 3, 5, 6, 7, 8, 12, 13, 25, 49, 100, 300}), most_rows + 1);
  return sizes;
}

// Libraries cut a product into tiles of 16 rows and columns, and a depth of 32 or 64.
Sizes sizes_around_tiles(Case& c) {
  Sizes sizes{
      .m = c.one_of({15, 16, 17, 18, 33}),
      .k = c.one_of({32, 32, 64, 64, 96, 128}) + c.one_of({-27, -14, -1, 0, 0, 1, 2, 2, 16}),
      .n = c.one_of({7, 16, 17, 48, 66, 100})};
  while (sizes.batch.rank() < 2 && c.one_in(4)) sizes.batch.push_back(2);
  return sizes;
}

// Where a kernel that reads past the end of the row before finds them.
void start_rows_with_nan(Case& c, const View& matrix) {
  for (int i = 0; i < 3; ++i) c.plant(slice(matrix, matrix.rank() - 1, 0, 1), NAN);
}

// Each batch axis may be broadcast in either operand.
void multiply(Case& c, const Sizes& sizes, DataType source, DataType weights, MatMul matmul = {}) {
  const auto operand = [&](int64_t rows, int64_t cols, DataType type) {
    const View view = c.tensor(matrices(c.thinned(sizes.batch), rows, cols), type, Layout::any);
    return broadcast(c.one_in(2) ? c.constant(view) : view, matrices(sizes.batch, rows, cols));
  };
  c.node = {.primitive = matmul,
            .operands = {operand(sizes.m, sizes.k, source), operand(sizes.k, sizes.n, weights)},
            .space = matrices(sizes.batch, sizes.m, sizes.n)};
}

TEST(MatMul, Floating) {
  for_seeds(300, [](Case& c) {
    const DataType type = c.floating_type();
    const Sizes sizes = random_sizes(c, c.one_in(6) ? 1000000 : 100000);
    multiply(c, sizes, type, c.one_in(5) ? c.floating_type() : type);
    if (c.one_in(3)) c.program.math.mode = KERF_MATH_BF16;
    if (c.one_in(5)) c.plant(c.node.operands[c.below(2)], c.one_of<double>({NAN, INFINITY}));
    c.write(c.accumulator(), f32, Layout::any);
    c.check();
  });
}

TEST(MatMul, AroundTheEdgesOfTiles) {
  for_seeds(120, [](Case& c) {
    const DataType type = c.one_of({f32, bf16, bf16, f16, u8, s8});
    if (is_floating(type)) {
      multiply(c, sizes_around_tiles(c), type, type);
      if (c.one_in(2)) c.program.math.mode = KERF_MATH_BF16;
      start_rows_with_nan(c, c.node.operands[0]);
    } else {
      multiply(c, sizes_around_tiles(c), type, s8, {.source_zero_point = c.one_of({0, 5})});
    }
    if (is_floating(type) && c.one_in(2)) {
      write_random_epilogue(c);
    } else {
      c.write(c.accumulator(), f32, Layout::any);
    }
    c.check();
  });
}

TEST(MatMul, OperandsBroadcastWithinAMatrix) {
  for_seeds(60, [](Case& c) {
    const DataType type = c.floating_type();
    multiply(c, random_sizes(c, 30000), type, type);
    for (View& operand : c.node.operands) operand.strides[operand.rank() - 1 - c.below(2)] = 0;
    c.write(c.accumulator());
    c.check();
  });
}

TEST(MatMul, ManyThreadsAndWeightsBeyondTheCache) {
  for_seeds(4, [](Case& c) {
    const DataType type = c.floating_type();
    multiply(c, c.one_of<Sizes>({{9, 1100, 270}, {270, 1050, 17}, {530, 40, 70}}), type, type);
    c.write(c.accumulator());
    c.check({}, {1, 3, 64});
  });
}

TEST(MatMul, LosesPrecisionOnlyWhereTheMathModeAllows) {
  for (const kerf_math_mode mode :
       {KERF_MATH_STRICT, KERF_MATH_TF32, KERF_MATH_F16, KERF_MATH_BF16, KERF_MATH_ANY}) {
    for_seeds(12, [&](Case& c) {
      constexpr int64_t kDepth = 9;
      c.data = Data::rough;
      c.program.math.mode = mode;
      const DataType source = c.floating_type();
      multiply(c, {c.between(1, 20), kDepth, 37}, source, c.floating_type());
      c.write(c.accumulator());
      const double rounding = mode == KERF_MATH_STRICT                          ? 0
                              : mode == KERF_MATH_TF32 || mode == KERF_MATH_F16 ? 0x1p-11
                                                                                : kBf16Rounding;
      c.check({.absolute = kDepth * (2 * rounding + kDepth * kF32Rounding)});
    });
  }
}

// Where f32 does the sums, they are exact up to 2^24, which random signs keep far away.
TEST(MatMul, Int8WithZeroPoints) {
  for_seeds(150, [](Case& c) {
    const DataType type = c.one_of({u8, s8});
    const IntegerRange range = range_of(type);
    const auto zero_point =
        static_cast<int32_t>(c.one_of({range.lowest, range.highest, int64_t{0}, int64_t{5}}));
    multiply(c, random_sizes(c, c.one_in(8) ? 2000000 : 100000), type, s8,
             {.source_zero_point = zero_point});
    c.write(c.accumulator(), f32, Layout::any);
    c.check();
  });
}

TEST(MatMul, Int8AtItsExtremesNeitherSaturatesNorOverflows) {
  for (const int64_t depth : {64, 65536, 70000}) {
    for (const DataType type : {u8, s8}) {
      Case c;
      const IntegerRange range = range_of(type);
      multiply(c, {2, depth, 3}, type, s8,
               {.source_zero_point = static_cast<int32_t>(range.lowest)});
      c.fill(c.node.operands[0], [&](int64_t) { return static_cast<double>(range.highest); });
      c.fill(c.node.operands[1], [](int64_t i) { return i % 3 == 0 ? 64 : -128; });
      c.write(c.accumulator());
      // Without integer instructions, or beyond their range, the sum is in f32.
      c.check({.relative = depth > 64 ? static_cast<double>(depth) * kF32Rounding : 0});
    }
  }
}

// A group of 0 is chosen at random.
void multiply_by_quantized(Case& c, Sizes sizes, DataType source, int64_t group = 0,
                           Layout layout = Layout::any) {
  const DataType type = c.one_of({s4, u4, s8, u8});
  if (group == 0) group = c.one_in(3) ? sizes.k : c.one_of({8, 24, 32, 128});
  sizes.k = round_up(sizes.k, group);
  const View weights = c.constant(c.tensor({sizes.k, sizes.n}, type, layout));
  c.node = {.primitive = MatMul{WeightQuantization{group}},
            .operands = {c.tensor(matrices(sizes.batch, sizes.m, sizes.k), source, Layout::any),
                         broadcast(weights, matrices(sizes.batch, sizes.k, sizes.n))},
            .space = matrices(sizes.batch, sizes.m, sizes.n)};
  const Dims groups{sizes.k / group, sizes.n};
  const auto add_parameter = [&](DataType parameter_type) {
    const View view = c.tensor(c.thinned(groups), parameter_type, Layout::any);
    c.node.operands.push_back(broadcast(view, groups));
    return view;
  };
  // Powers of two, and differences from the zero point of at most 256, are exact even in bf16.
  c.fill(add_parameter(c.floating_type()), [&](int64_t) { return c.one_of({0.5, 1.0, -0.5}); });
  if (c.one_in(3)) return;
  const View zero_points = add_parameter(c.one_of({type, type, s8, s32, f32}));
  if (zero_points.type != type) c.fill(zero_points, [&](int64_t) { return c.between(0, 100); });
}

TEST(MatMul, QuantizedWeights) {
  for_seeds(250, [](Case& c) {
    const Sizes sizes = random_sizes(c, c.one_in(8) ? 600000 : 60000);
    multiply_by_quantized(c, sizes, c.floating_type());
    if (c.one_in(4)) c.program.math = {KERF_MATH_BF16, true};
    if (c.one_in(6)) c.plant(c.node.operands[0], NAN);
    c.write(c.accumulator(), f32, Layout::any);
    c.check();
  });
}

TEST(MatMul, QuantizedWeightsInGroupsThatTilesAndBlocksCut) {
  for_seeds(300, [](Case& c) {
    const int64_t group = c.one_in(30) ? 768 : c.one_of({16, 34, 48, 48, 48, 64, 80, 80, 96, 160});
    const int64_t groups = group % 8 == 0 ? c.between(1, 3) : 1;
    const Sizes sizes{c.one_of({5, 16, 17, 33}), groups * group, c.one_of({2, 6, 16, 18})};
    const DataType source = c.one_of({f32, bf16, bf16, bf16, f16});
    multiply_by_quantized(c, sizes, source, group, c.one_of({Layout::dense, Layout::transposed}));
    if (c.one_in(2)) c.program.buffers[c.node.operands[1].buffer].constant = false;
    if (c.one_in(4)) c.program.math = {KERF_MATH_BF16, true};
    start_rows_with_nan(c, c.node.operands[0]);
    c.write(c.accumulator());
    c.check();
  });
}

TEST(MatMul, QuantizedWeightsWithManyRowsAndSeveralBlocks) {
  for_seeds(6, [](Case& c) {
    multiply_by_quantized(c, c.one_of<Sizes>({{300, 520, 5}, {13, 1100, 70}}), c.floating_type());
    c.write(c.accumulator());
    c.check();
  });
}

TEST(MatMul, QuantizedWeightsKeepTheSourceInF32UnlessTheModeAppliesToThem) {
  for_seeds(12, [](Case& c) {
    constexpr int64_t kDepth = 8;
    c.data = Data::rough;
    c.program.math = {KERF_MATH_BF16, false};
    multiply_by_quantized(c, {c.one_of({2, 20}), kDepth, 20}, f32);
    c.fill(c.node.operands[0], [&, depth = c.node.operands[0].dims.back()](int64_t i) {
      return i % depth < kDepth ? 1 / static_cast<double>(c.between(3, 9)) : 0;
    });
    c.write(c.accumulator());
    c.check({.absolute = kDepth * kDepth * 256 * kF32Rounding});
  });
}

TEST(Epilogues, EveryFormAndItsNearMisses) {
  for_seeds(1200, [](Case& c) {
    Sizes sizes{c.one_of({1, 3, 9}), 3, c.one_of({1, 5, 16, 37, 64, 83})};
    while (sizes.batch.rank() < 2 && c.one_in(3)) sizes.batch.push_back(2);
    multiply(c, sizes, f32, f32);
    if (c.one_in(4)) c.plant(c.node.operands[0], c.one_of<double>({NAN, INFINITY, -INFINITY}));
    write_random_epilogue(c);
    c.check();
  });
}

TEST(Epilogues, NanBoundsPropagate) {
  for (const Opcode opcode : {Opcode::min, Opcode::max}) {
    Case c;
    multiply(c, {3, 3, 20}, f32, f32);
    c.write(apply(opcode, c.accumulator(), NAN));
    c.check();
  }
}

}  // namespace
}  // namespace kerf::impl
