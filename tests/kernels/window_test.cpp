// Convolutions and pooling.
#include <algorithm>
#include <cmath>

#include "kernels/epilogues.hpp"

namespace kerf::impl {
namespace {

using enum DataType;

// Adds the source, channels first or last, and sets all of the space but its channels.
Window add_source(Case& c, int64_t channels, DataType type, int64_t most_pixels, bool overhangs) {
  const int64_t rank = c.one_of({1, 2, 2, 2, 3});
  Window window;
  Dims dims{c.between(1, 2)};
  c.node.space = dims;
  const auto longest = static_cast<int64_t>(std::pow(most_pixels, 1.0 / static_cast<double>(rank)));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t taps = c.one_of<int64_t>({1, 2, 3, 3, rank == 3 ? 1 : 5});
    const int64_t stride = c.one_of({1, 1, 1, 2, 3});
    const int64_t dilation = c.one_of({1, 1, 1, 2});
    const int64_t reach = (taps - 1) * dilation + 1;
    const int64_t before = c.one_in(3) ? 0 : c.below(reach + 1);
    const int64_t after = c.one_in(3) ? 0 : c.below(reach + 1);
    dims.push_back(std::max(c.between(1, longest + 1), reach - before - after));
    const int64_t room = dims.back() + before + after - reach;
    c.node.space.push_back(1 + (overhangs ? ceil_div(room, stride) : room / stride));
    window.kernel.push_back(taps);
    window.strides.push_back(stride);
    window.dilations.push_back(dilation);
    window.pads_begin.push_back(before);
    window.pads_end.push_back(after);
  }
  Dims order = identity_order(dims.rank() + 1);
  dims.push_back(channels);
  if (c.one_in(4)) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  const View stored =
      c.tensor(permuted(dims, order), type, c.one_in(2) ? Layout::dense : Layout::any);
  c.node.operands = {permute(stored, inverse_order(order))};
  if (c.one_in(8)) c.node.operands[0].strides[c.below(dims.rank())] = 0;
  return window;
}

// The counts of channels are those of one group.
void check_convolution(Case& c, int64_t groups, int64_t inputs, int64_t outputs, int64_t work) {
  const DataType type = c.one_in(3) ? c.one_of({u8, s8}) : c.floating_type();
  const int64_t pixels = work / (groups * std::max<int64_t>(inputs, 4) * outputs * 9) + 1;
  Convolution convolution{add_source(c, groups * inputs, type, pixels, false), groups};
  if (is_quantized(type)) convolution.source_zero_point = c.one_of({0, 7, type == u8 ? 255 : -128});
  Dims dims = convolution.window.kernel;
  dims.insert(dims.end(), {inputs, groups * outputs});
  c.node.operands.push_back(c.tensor(dims, is_quantized(type) ? s8 : type, Layout::any));
  if (c.one_in(8)) c.node.operands[1].strides[c.below(dims.rank())] = 0;
  c.node.primitive = convolution;
  c.node.space.push_back(groups * outputs);
  if (c.one_in(4)) c.program.math.mode = KERF_MATH_BF16;
  if (is_floating(type) && c.one_in(5))
    c.plant(c.node.operands[0], c.one_of<double>({NAN, INFINITY}));
  if (is_floating(type) && c.one_in(2)) {
    write_random_epilogue(c);
  } else {
    c.write(c.accumulator(), f32, Layout::any);
  }
  c.check();
}

TEST(Convolution, PlainAndGrouped) {
  for_seeds(300, [](Case& c) {
    const int64_t groups = c.one_of({1, 1, 1, 2, 3});
    const int64_t inputs = c.one_of({1, 2, 3, 4, 5, 8, 16, 19});
    const int64_t outputs = c.one_of({1, 2, 5, 16, 24, 70});
    check_convolution(c, groups, inputs, outputs, c.one_in(10) ? 1000000 : 40000);
  });
}

// Libraries merge few channels with the taps, and cut sums into tiles of 32 or 64.
TEST(Convolution, ChannelsAroundTheEdgesOfTiles) {
  for_seeds(100, [](Case& c) {
    const DataType type = c.one_of({f32, bf16, bf16, bf16, f16, u8, s8});
    const int64_t groups = c.one_of({1, 1, 1, 2});
    const int64_t inputs = c.one_of({3, 6, 8, 10, 14, 18, 31, 32, 34, 48, 66});
    const int64_t outputs = groups * c.one_of({8, 17});
    const int64_t taps = inputs < 16 ? c.one_of({3, 5, 7}) : c.one_of({1, 1, 3});
    const int64_t stride = c.between(1, 2);
    const Dims kernel{c.one_of<int64_t>({1, taps}), taps};
    const Dims pads{kernel[0] / 2, taps / 2};
    const View x = c.tensor({1, 3, c.one_of({7, 16, 35}), groups * inputs}, type, Layout::any);
    Convolution convolution{{kernel, {stride, stride}, {1, 1}, pads, pads}, groups};
    if (is_quantized(type)) convolution.source_zero_point = c.one_of({0, 7});
    c.node = {.primitive = convolution,
              .operands = {x, c.tensor({kernel[0], taps, inputs, outputs},
                                       is_floating(type) ? type : s8)},
              .space = {1, ceil_div(x.dims[1], stride), ceil_div(x.dims[2], stride), outputs}};
    if (c.one_in(2)) c.program.math.mode = KERF_MATH_BF16;
    // Where a kernel that reads past the end of the pixel before finds them.
    for (int i = 0; i < 2 && is_floating(type); ++i) c.plant(slice(x, 3, 0, 1), NAN);
    if (is_floating(type) && c.one_in(3)) {
      write_random_epilogue(c);
    } else {
      c.write(c.accumulator());
    }
    c.check();
  });
}

TEST(Convolution, SumsOverSeveralBlocks) {
  for_seeds(24, [](Case& c) {
    const int64_t inputs = c.one_of({100, 200, 515, 1100});
    check_convolution(c, 1, inputs, c.one_of({3, 9}), 100000);
  });
}

TEST(Convolution, Depthwise) {
  for_seeds(120, [](Case& c) {
    const int64_t groups = c.one_of({2, 7, 16, 33, 64, 100, 270});
    check_convolution(c, groups, 1, 1, c.one_in(8) ? 800000 : 80000);
  });
}

// Only dense tensors let a library's kernel do the addition.
TEST(Convolution, DilatedDepthwiseWithABiasOrResidual) {
  for_seeds(40, [](Case& c) {
    const DataType type = c.floating_type();
    const int64_t channels = c.one_of({3, 16, 19, 64});
    const int64_t gap = c.between(1, 3);
    const Dims dims{1, 5, c.between(4, 14), channels};
    const Window window{{3, 3}, {1, 1}, {gap, gap}, {gap, gap}, {gap, gap}};
    c.node = {.primitive = Convolution{window, channels},
              .operands = {c.tensor(dims, type), c.tensor({3, 3, 1, channels}, type)},
              .space = dims};
    const View added =
        c.tensor(c.one_in(2) ? dims : Dims{channels}, c.one_of({type, f32, bf16, s8}));
    c.write(c.accumulator() + c.read(added), c.one_of({type, f32}));
    c.check();
  });
}

TEST(Pool, EveryKind) {
  for_seeds(200, [](Case& c) {
    const int64_t channels = c.one_of({1, 3, 16, 17, 40, 64, 100, 270});
    const DataType type = c.floating_type();
    const int64_t pixels = (c.one_in(10) ? 20000 : 1500) / channels;
    const Pool pool{add_source(c, channels, type, pixels, c.one_in(2)),
                    static_cast<Pool::Kind>(c.below(3))};
    c.node.primitive = pool;
    c.node.space.push_back(channels);
    if (c.one_in(3)) c.plant(c.node.operands[0], c.one_of<double>({NAN, INFINITY, -INFINITY}));
    if (pool.kind == Pool::Kind::max && c.one_in(2)) {
      write_random_epilogue(c);
    } else {
      c.write(c.accumulator(), f32, Layout::any);
    }
    c.check();
  });
}

TEST(Pool, OverPaddingAlone) {
  for (const int kind : {0, 1, 2}) {
    for (const DataType type : {f32, bf16}) {
      Case c;
      const Pool pool{{{2, 2}, {1, 1}, {1, 1}, {1, 0}, {1, 0}}, static_cast<Pool::Kind>(kind)};
      c.node = {
          .primitive = pool, .operands = {c.tensor({2, 0, 4, 5}, type)}, .space = {2, 1, 3, 5}};
      c.write(c.accumulator());
      c.check();
    }
  }
}

// A maximum has no error that could excuse a reciprocal.
TEST(Pool, QuantizingAMaximumRoundsTiesToEven) {
  for (const float scale : {0.1F, 0.3F, 6.0F, 14.0F, 82.0F}) {
    Case c;
    const View x = c.tensor({1, 1, 250});
    c.fill(x, [&](int64_t i) { return (static_cast<double>(i) + 0.5) * scale; });
    c.node = {.primitive = Pool{{{1}, {1}, {1}, {0}, {0}}}, .operands = {x}, .space = x.dims};
    c.write(c.accumulator() / scale, u8);
    c.check();
  }
}

}  // namespace
}  // namespace kerf::impl
