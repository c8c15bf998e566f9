// Dense, aligned and large cases, which reach the paths that random ones seldom do.
#include <sys/mman.h>

#include <cmath>

#include "codegen/check.hpp"
#include "host_kernels/host_module.hpp"

namespace kerf::impl {
namespace {

using enum DataType;
using enum Opcode;
constexpr gpu::DeviceTraits kLarge;
constexpr gpu::DeviceTraits kSmall{.multiprocessors = 1};

View matrix(Case& c, const Dims& dims, DataType type, bool transposed) {
  return c.tensor(dims, type, transposed ? Layout::transposed : Layout::dense);
}

void write_accumulator(Case& c, DataType type) {
  c.write(c.integer(0), type);
  c.node.expr.results = {c.node.expr.add({.opcode = accumulator, .domain = domain_of(type)})};
}

TEST(Paths, VectorsOfEveryType) {
  for (const DataType type : {f32, bf16, f16, s8, u8, s4, u4, s32, s64, boolean}) {
    for (const bool transposed : {false, true}) {
      Case c;
      c.node.space = {80, 416};
      const Term x = c.read(matrix(c, c.node.space, type, transposed));
      c.write(x + c.read(c.tensor({416}, type)), type);
      check_on(kSmall, c, transposed ? "transposing" : "elementwise");
    }
  }
}

TEST(Paths, ThreadsThatShareAByteTakeTurns) {
  for (const Dims& space : {Dims{7, 9}, Dims{7, 6}, Dims{63}, Dims{64}}) {
    // Three times, so that one of them also runs on unaligned pointers.
    for (const DataType type : {s4, u4, s4}) {
      Case c;
      c.node.space = space;
      const Term x = c.read(c.tensor(space)) + 1.0F;
      c.write(x);  // in place, where that is allowed
      c.write(x * c.read(c.tensor({space.back()})), type);
      check_on(kSmall, c, space.back() % 2 != 0 ? "elementwise elementwise" : "elementwise");
    }
  }
}

TEST(Paths, TransposesOfSeveralInputsAndOfNarrowTiles) {
  for (const Dims& space : {Dims{2, 70, 130}, Dims{3, 2000}, Dims{2000, 3}}) {
    Case c;
    c.node.space = space;
    Term sum = 0.0F;
    for (const DataType type : {s64, f32, bf16, s32, u8})
      sum = c.read(matrix(c, space, type, true)) + sum;
    c.write(sum);
    check_on(kLarge, c, "transposing");
  }
}

TEST(Paths, NormsOfRowsAndColumnsOfEveryLength) {
  struct Row {
    Dims space;
    int axis;
    const gpu::DeviceTraits& device;
    std::string kinds;
  };
  const std::string by_rows = "row_reduction row_reduction ";
  const std::string by_columns = "column_reduction column_reduction ";
  for (const Row& row :
       {Row{{37, 24}, 1, kSmall, "row_reduction"}, Row{{5, 768}, 1, kSmall, "row_reduction"},
        Row{{2, 4096}, 1, kSmall, "row_reduction"}, Row{{2, 40008}, 1, kSmall, "row_reduction"},
        Row{{1, 131080}, 1, kLarge, by_rows + by_rows + "elementwise"},
        Row{{50, 200}, 0, kSmall, "column_reduction"},
        Row{{2100, 48}, 0, kLarge, by_columns + by_columns + "elementwise"}}) {
    Case c;
    c.node = {.primitive = Map{axis_bit(row.axis)}, .space = row.space};
    const Term x = c.read(c.tensor(row.space, bf16));
    const Term centred = x - apply(reduce_max, x);
    const Term total = apply(reduce_sum, centred);
    c.write(centred * c.read(c.tensor({row.space[1]}, bf16)) + apply(reduce_min, x), bf16);
    c.write(total, f32, Layout::dense, axis_bit(row.axis));
    check_on(row.device, c, row.kinds);
  }
}

void multiply(Case& c, const Dims& mkn, DataType source, DataType weights, int transposes) {
  c.node = {.primitive = MatMul{.source_zero_point = source == u8 ? 100 : 0},
            .operands = {matrix(c, {mkn[0], mkn[1]}, source, transposes / 2 != 0),
                         matrix(c, {mkn[1], mkn[2]}, weights, transposes % 2 != 0)},
            .space = {mkn[0], mkn[2]}};
  c.write(c.accumulator() + c.read(c.tensor({mkn[2]})), source == bf16 ? bf16 : f32);
}

TEST(Paths, TilesOfEveryShapeAndOrientation) {
  int transposes = 0;
  for (const DataType type : {f32, bf16, f16, u8}) {
    for (const Dims& mkn : {Dims{136, 40, 72}, Dims{16, 48, 136}, Dims{72, 16, 16},
                            Dims{24, 72, 40}, Dims{64, 32, 64}}) {
      Case c;
      multiply(c, mkn, type, type == u8 ? s8 : type, transposes++ % 4);
      check_on(kSmall, c, "tiled_matmul");
    }
  }
}

TEST(Paths, ALongProductIsSplit) {
  for (const DataType type : {f32, bf16}) {
    Case c;
    multiply(c, {8, 1000, 24}, type, type, 0);
    check_on(kLarge, c, "tiled_matmul column_reduction");
  }
}

TEST(Paths, QuantizedWeightsInVectors) {
  for (const DataType type : {u4, s4, s8}) {
    for (const int64_t rows : {1, 3, 16}) {
      for (const int along_depth : {0, 1}) {
        Case c;
        multiply(c, {rows, 384, 96}, bf16, type, along_depth);
        c.node.primitive = MatMul{WeightQuantization{64}};
        c.node.operands.push_back(c.tensor({6, 96}, bf16));
        c.fill(c.node.operands[2], [&](int64_t) { return c.one_of({0.5, 1.0, -0.5}); });
        if (type != s4) c.node.operands.push_back(c.tensor({6, 96}, type));
        check_on(kSmall, c, rows > 4 ? "tiled_matmul" : "matrix_vector");
      }
    }
  }
}

TEST(Paths, ALongMatrixVectorProductIsSplit) {
  for (const int along_depth : {0, 1}) {
    Case c;
    multiply(c, {2, 8200, 16}, bf16, bf16, along_depth);
    check_on(kLarge, c, "matrix_vector column_reduction");
  }
}

TEST(Paths, ConvolutionsOfWholeVectors) {
  for (const DataType type : {f32, bf16, u8}) {
    for (const int64_t groups : {1, 2, 32}) {
      Case c;
      const Window window{{3, 3}, {1, 2}, {1, 1}, {1, 1}, {1, 1}};
      c.node = {.primitive = Convolution{window, groups, type == u8 ? 7 : 0},
                .operands = {c.tensor({2, 6, 9, 32}, type),
                             c.tensor({3, 3, 32 / groups, 32}, type == u8 ? s8 : type)},
                .space = {2, 6, 5, 32}};
      c.write(c.accumulator());
      const std::string split = type == f32 && groups == 1 ? " column_reduction" : "";
      check_on(kSmall, c, groups == 32 ? "direct_convolution" : "tiled_convolution" + split);
    }
  }
}

TEST(Paths, CausalAttentionWithSharedHeads) {
  for (const DataType type : {f32, bf16}) {
    for (const auto& [queries, depth] : {std::pair(1, 128), {2, 264}, {3, 256}, {72, 64}}) {
      constexpr int64_t kKeys = 200;
      Case c;
      const int64_t heads = queries < 8 ? 5 : 1;
      Node scores{.space = {heads, queries, kKeys}};
      const auto position = [&](int axis) {
        return Term(scores.expr, scores.read(index_view(scores.space, axis)));
      };
      const Term product(scores.expr, scores.expr.accumulator());
      const Term visible = position(2) <= position(1) + Term(scores.expr, scores.expr.integer(60));
      scores.expr.results = {impl::select(visible, product * 0.125F, -INFINITY).id_in(scores.expr)};
      const auto shared = [&] {
        return broadcast(c.tensor({kKeys, depth}, type), {heads, kKeys, depth});
      };
      c.node = {.primitive = Attention{scores.expr},
                .operands = {c.tensor({heads, queries, depth}, type), shared(), shared()},
                .space = {heads, queries, depth}};
      c.node.operands.insert(c.node.operands.end(), scores.inputs.begin(), scores.inputs.end());
      c.write(c.accumulator());
      const bool decodes = queries < 8 && depth <= 256;
      // Only the tiles round their probabilities.
      const double rounding = type == bf16 && !decodes ? kBf16Rounding : 0;
      check_on(kLarge, c, decodes ? "decoding_attention column_reduction" : "tiled_attention",
               {.absolute = 2 * (rounding + 2 * kKeys * kF32Rounding)});
    }
  }
}

TEST(Paths, ALongScanIsSplit) {
  for (const DataType type : {f32, s64}) {
    Case c;
    const View source = c.tensor({2, 40008}, type);
    c.node = {
        .primitive = Scan{type == s64, type == f32}, .operands = {source}, .space = source.dims};
    write_accumulator(c, type);
    check_on(kLarge, c, "scan scan scan");
  }
}

TEST(Paths, LongRankingsAreMerged) {
  for (const DataType type : {bf16, s64}) {
    for (const int64_t count : {1, 50, 17000}) {
      Case c;
      const View source = c.tensor({2, 17000}, type);
      c.node = {.primitive = Ranking{type == bf16}, .operands = {source}, .space = {2, count}};
      write_accumulator(c, s32);
      check_on(kLarge, c,
               count == 1 ? "first_in_order first_in_order" : "sort merge merge merge merge");
    }
  }
}

TEST(Paths, RowsOfATableAreGatheredAndScatteredAsVectors) {
  const auto indices = [](Case& c) {
    const View view = c.tensor({40, 1}, s32);
    c.fill(view, [&](int64_t) { return c.between(-10, 9); });
    return broadcast(view, {40, 64});
  };
  Case gather;
  const View table = broadcast(transpose(gather.tensor({9, 64}, bf16)), {40, 64, 9});
  gather.node = {.primitive = Gather{}, .operands = {table, indices(gather)}, .space = {40, 64}};
  write_accumulator(gather, bf16);
  check_on(kLarge, gather, "gather");

  Case scatter;
  scatter.node = {.primitive = Scatter{0, true},
                  .operands = {scatter.tensor({40, 64}), indices(scatter)},
                  .space = {9, 64}};
  scatter.write(scatter.read(scatter.tensor({9, 64})));
  check_on(kLarge, scatter, "elementwise scatter");
}

TEST(Paths, OffsetsBeyond32Bits) {
  constexpr int64_t kStride = (int64_t{1} << 32) + 8;
  constexpr size_t kBytes = (kStride + 4) * sizeof(float);
  auto* far = static_cast<float*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(far, MAP_FAILED);
  for (int i = 0; i < 8; ++i) far[i / 4 * kStride + i % 4] = static_cast<float>(i);
  const View source = make_view(0, f32, {2, 4}, {kStride, 1});
  const View dense = make_view(1, f32, {2, 2}, {2, 1});
  Node sums{.primitive = Map{axis_bit(1)},
            .space = {2, 4},
            .outputs = {make_view(1, f32, {2, 4}, {1, 0})}};
  sums.expr.results = {sums.expr.apply(reduce_sum, sums.read(source))};
  Node copy{.space = {2, 2}, .outputs = {dense}};
  copy.expr.results = {copy.read(slice(source, 1, 2, 2))};
  Node product{.primitive = MatMul{},
               .operands = {source, transpose(source)},
               .space = {2, 2},
               .outputs = {dense}};
  product.expr.results = {product.expr.accumulator()};

  // Each stride fits 32 bits, but not its multiples.
  constexpr int64_t kShorter = kStride / 4 + 1;
  for (int i = 1; i < 4; ++i) far[i * kShorter] = static_cast<float>(i);
  Node rows = product;
  rows.operands = {make_view(0, f32, {4, 1}, {kShorter, 0}), make_view(0, f32, {1, 1}, {0, 0}, 2)};
  rows.space = {4, 1};
  rows.outputs = {make_view(1, f32, rows.space, {1, 0})};

  using Floats = std::vector<float>;
  for (const auto& [node, expected] : {std::pair(sums, Floats{6, 22, 0, 0}),
                                       {copy, {2, 3, 6, 7}},
                                       {product, {14, 38, 38, 126}},
                                       {rows, {0, 2, 4, 6}}}) {
    const gpu::Launch launch = gpu::generate(node, {}, kLarge).launches.at(0);
    Floats result(4);
    std::vector<void*> pointers;
    for (const gpu::Argument& argument : launch.arguments) {
      pointers.push_back(argument.buffer == 0 ? far : result.data());
    }
    const auto& module = host::HostModule::compile(gpu::module_source({&launch.kernel, 1}, kLarge));
    host::HostModule::launch(*module.find(launch.kernel.entry), launch.blocks, launch.threads,
                             pointers.data());
    EXPECT_EQ(result, expected);
  }
  munmap(far, kBytes);
}

}  // namespace
}  // namespace kerf::impl
