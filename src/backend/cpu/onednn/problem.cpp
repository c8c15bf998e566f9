#include "backend/cpu/onednn/problem.hpp"

#include <algorithm>

#include "backend/cpu/gemm/products.hpp"
#include "backend/cpu/onednn/processor.hpp"
#include "backend/cpu/window_step.hpp"

namespace kerf::impl::cpu::onednn {
namespace {

constexpr bool kAllowEmpty = true;
constexpr auto kInference = dnnl::prop_kind::forward_inference;
// Of a row of an AMX tile, which runs along the depth of a product.
constexpr int64_t kTileBytes = 64;

bool has_tiles_for(DataType type) {
  if (type == DataType::f16) return this_processor().has_amx_f16;
  return type != DataType::f32 && this_processor().has_amx;
}

// Of a source of this type. An f32 one is rounded to 16 bits.
int64_t tile_depth(DataType type) { return is_floating(type) ? kTileBytes / 2 : kTileBytes; }

// Where a sum ends inside a tile, oneDNN reads on into the next row and counts on zeros among the
// weights. That spreads NaN and infinity, and 8-bit weights that it packs at run time may lack the
// zeros. So both operands get zeros of their own, up to `depth` on these of oneDNN's axes.
void pad_depth(Problem& problem, int source_axis, int weights_axis, int64_t depth) {
  const auto pad = [&](Operand& operand, int axis) {
    const auto dim = operand.shape.begin() + operand.order[axis];
    const int64_t added = depth - *dim;
    // The view lacks the axes of size 1.
    const auto inner = std::count_if(dim + 1, operand.shape.end(), [](int64_t n) { return n > 1; });
    Dims after(operand.view.rank(), 0);
    after.end()[-1 - inner] = added;
    operand.padding = Staging{.type = operand.type, .after = after};
    *dim += added;
  };
  pad(problem.source, source_axis);
  pad(*problem.weights, weights_axis);
}

Operand in_order(int id, const View& view, DataType type, const Dims& shape) {
  return {id, squeezed(view), type, shape, identity_order(shape.rank())};
}

// oneDNN numbers the axes [N, C, spatial...] whatever their layout.
Operand channels_last(int id, const View& view, DataType type, const Dims& shape) {
  Operand operand = in_order(id, view, type, shape);
  std::rotate(operand.order.begin() + 1, operand.order.end() - 1, operand.order.end());
  return operand;
}

// oneDNN's preferred layout of weights varies with the count of rows. Asking for one count only
// lets the plans for all counts share one packed copy.
dnnl::primitive_desc find_packed_matmul(const Problem& problem, const Desc& result,
                                        const dnnl::primitive_attr& attributes) {
  constexpr int64_t kTypicalRows = 256;
  Operand source = problem.source;
  Operand sums = problem.result;
  source.shape.end()[-2] = sums.shape.end()[-2] = kTypicalRows;
  dnnl_primitive_attr_t copy = nullptr;
  dnnl::error::wrap_c_api(dnnl_primitive_attr_clone(&copy, attributes.get()),
                          "could not copy attributes");
  dnnl::primitive_attr plain(copy);
  plain.set_post_ops({});
  const dnnl::matmul::primitive_desc typical(engine(), source.desc(), problem.weights->any_desc(),
                                             sums.desc(), plain, kAllowEmpty);
  const auto find = [&](const Desc& weights) -> dnnl::primitive_desc {
    return dnnl::matmul::primitive_desc(engine(), problem.source.desc(), weights, result,
                                        attributes, kAllowEmpty);
  };
  dnnl::primitive_desc preferred = find(problem.weights->any_desc());
  if (!preferred || !typical) return preferred;
  // Sharing is not worth losing the tiles, or an optimised kernel.
  const dnnl::primitive_desc shared = find(typical.weights_desc());
  const bool is_as_good = shared && is_optimized(shared) &&
                          (is_named(shared, {"amx"}) || !is_named(preferred, {"amx"}));
  return is_as_good ? shared : preferred;
}

dnnl::primitive_desc find_plain_matmul(const Problem& problem, const Desc& result,
                                       const dnnl::primitive_attr& attributes) {
  return dnnl::matmul::primitive_desc(engine(), problem.source.desc(), problem.weights->desc(),
                                      result, attributes, kAllowEmpty);
}

bool add_weight_quantization(Problem& problem, const Node& node, int64_t group) {
  const View& scales = node.operands[2];
  problem.weights->type = node.operands[1].type;
  // oneDNN reads 4-bit weights only as they are.
  if (bits_of(problem.weights->type) == 4) problem.find_primitive = find_plain_matmul;
  problem.parameters = {
      in_order(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, scales, DataType::f32, scales.dims)};
  std::optional<DataType> zero_point_type;
  if (node.operands.size() > 3) {
    const View& zero_points = node.operands[3];
    if (!is_quantized(zero_points.type)) return false;
    zero_point_type = bits_of(zero_points.type) == 4 ? DataType::s8 : zero_points.type;
    problem.parameters.push_back(in_order(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS, zero_points,
                                          *zero_point_type, zero_points.dims));
  }
  const bool grouped = scales.dims[0] > 1;
  // oneDNN gives one scale to each block of the depth that is shorter than a group, even if two
  // groups meet in it. Its blocks are either one tile deep or deeper than the largest group here.
  // With transposed weights it also gets groups such as 48 wrong within a block.
  constexpr int64_t kGroupStep = 32;
  constexpr int64_t kLargestGroup = 256;
  if (grouped && (group % kGroupStep != 0 || group > kLargestGroup)) return false;
  problem.describe_parameters = [=](dnnl::primitive_attr& attributes) {
    const auto mask = static_cast<int>(axis_bit(1) | (grouped ? axis_bit(0) : 0));
    const Dims groups = grouped ? Dims{group, 1} : Dims{};
    attributes.set_scales(DNNL_ARG_WEIGHTS, mask, groups);
    if (zero_point_type) {
      attributes.set_zero_points(DNNL_ARG_WEIGHTS, mask, groups, to_onednn(*zero_point_type));
    }
  };
  // Rows of 4-bit weights must be whole bytes in either order.
  const Dims& shape = problem.weights->shape;
  return bits_of(problem.weights->type) == 8 || (shape[0] % 2 == 0 && shape[1] % 2 == 0);
}

std::optional<Problem> state_matmul(const Program& program, const Node& node, DataType type,
                                    DataType weights_type) {
  const MatMul& matmul = *node.as<MatMul>();
  View weights = node.operands[1];
  const int first_row = first_row_axis(node);
  Dims batches;
  Dims matrices;
  for (int axis = 0; axis < node.space.rank() - 2; ++axis) {
    if (weights.strides[axis] == 0) weights.dims[axis] = 1;
    if (axis >= first_row || node.space[axis] == 1) continue;
    batches.push_back(node.space[axis]);
    matrices.push_back(weights.dims[axis]);
  }
  if (!batches.empty() && batches == matrices) batches = matrices = {element_count(batches)};
  const auto stack = [](Dims dims, int64_t rows, int64_t cols) {
    dims.insert(dims.end(), {rows, cols});
    return dims;
  };
  const int64_t m = element_count({node.space.begin() + first_row, node.space.end() - 1});
  const int64_t k = node.operands[0].dims.back();
  const int64_t n = node.space.back();

  Problem problem{
      .source = in_order(DNNL_ARG_SRC, node.operands[0], type, stack(batches, m, k)),
      .weights = in_order(DNNL_ARG_WEIGHTS, weights, weights_type, stack(matrices, k, n)),
      .result = in_order(DNNL_ARG_DST, {}, DataType::f32, stack(batches, m, n)),
      .source_zero_point = matmul.source_zero_point,
      .find_primitive = program.is_constant(weights) ? find_packed_matmul : find_plain_matmul};
  if (!is_row_major(weights) && is_row_major(transpose(weights))) {
    problem.weights =
        in_order(DNNL_ARG_WEIGHTS, transpose(weights), weights_type, stack(matrices, n, k));
    std::iter_swap(problem.weights->order.end() - 2, problem.weights->order.end() - 1);
  }
  if (matmul.weight_quantization &&
      !add_weight_quantization(problem, node, matmul.weight_quantization->group)) {
    return std::nullopt;
  }

  if (!has_tiles_for(type) || k % tile_depth(type) == 0) return problem;
  // It masks only the last tile of rows. A batch that shares its weights counts as more rows.
  const bool is_tall =
      m * (element_count(matrices) == 1 ? element_count(batches) : 1) > kAmxTileRows;
  // Compressed weights cannot be padded, nor can an axis of size 1, which the views lack.
  if (matmul.weight_quantization || k == 1) return is_tall ? std::nullopt : std::optional(problem);
  // It has no packed layout for more than one batch axis.
  const bool is_packed = program.is_constant(weights) && batches.rank() <= 1;
  // Packed weights are treated alike for any count of rows, to be shared.
  if (is_floating(type) ? is_tall || is_packed : is_tall && !is_packed)
    pad_depth(problem, batches.rank() + 1, batches.rank(), round_up(k, tile_depth(type)));
  return problem;
}

// oneDNN counts the gaps between taps.
Dims gaps_of(const Window& window) {
  Dims gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;
  return gaps;
}

// [kernel..., C / groups, O] as [groups, O / groups, C / groups, kernel...], without the first
// axis for one group.
Operand convolution_weights(const View& weights, int64_t groups, DataType type) {
  Dims dims = weights.dims;
  dims.back() /= groups;
  const int spatial = weights.rank() - 2;
  Dims order = identity_order(spatial);
  order.insert(order.begin(), {spatial + 1, spatial});
  if (groups > 1) {
    dims.insert(dims.end() - 1, groups);
    order.insert(order.begin() + 1, spatial + 2);
  }
  const View arranged = permute(try_reshape(weights, dims).value(), order);
  const Dims stored_order = memory_order(arranged);
  const View stored = permute(arranged, stored_order);
  return {DNNL_ARG_WEIGHTS, squeezed(stored), type, stored.dims, inverse_order(stored_order)};
}

// How far the last window reaches past the source's end, on a spatial axis.
int64_t overhang(const Node& node, const Window& window, int axis) {
  return (node.space[1 + axis] - 1) * window.strides[axis] +
         (window.kernel[axis] - 1) * window.dilations[axis] + 1 - window.pads_begin[axis] -
         node.operands[0].dims[1 + axis];
}

Problem window_problem(const Node& node, DataType type) {
  const View& source = node.operands[0];
  return {.source = channels_last(DNNL_ARG_SRC, source, type, source.dims),
          .result = channels_last(DNNL_ARG_DST, {}, DataType::f32, node.space)};
}

// Moves the window's padding into a copy of the source.
void pad_source(Problem& problem, const Node& node, Window& window) {
  Operand& source = problem.source;
  Staging padding{.type = source.type,
                  .before = Dims(source.shape.rank(), 0),
                  .after = Dims(source.shape.rank(), 0),
                  .fill = static_cast<float>(problem.source_zero_point)};
  for (int i = 0; i < window.kernel.rank(); ++i) {
    padding.before[1 + i] = window.pads_begin[i];
    padding.after[1 + i] = std::max<int64_t>(overhang(node, window, i), 0);
    window.pads_begin[i] = window.pads_end[i] = 0;
    source.shape[1 + i] += padding.before[1 + i] + padding.after[1 + i];
  }
  if (source.shape == node.operands[0].dims) return;
  source.view = node.operands[0];
  source.padding = padding;
}

// Whether some window has taps on both sides of the source, and none in it.
bool straddles_source(const Node& node, const Window& window) {
  for (int i = 0; i < window.kernel.rank(); ++i) {
    const int64_t size = node.operands[0].dims[1 + i];
    const int64_t gap = window.dilations[i];
    for (int64_t result = 0; gap > size && result < node.space[1 + i]; ++result) {
      const int64_t first = result * window.strides[i] - window.pads_begin[i];
      if (first >= 0) break;
      const int64_t tap = ceil_div(-first, gap);
      if (tap < window.kernel[i] && first + tap * gap >= size) return true;
    }
  }
  return false;
}

bool is_unsafe_convolution(const Node& node, DataType type) {
  // The kernel for tiles crashes on that.
  if (this_processor().has_amx && straddles_source(node, window_of(node))) return true;
  if (type == DataType::f32 || is_depthwise(node)) return false;
  const Convolution& convolution = *node.as<Convolution>();
  const Dims& source = node.operands[0].dims;
  const int64_t channels = source.back() / convolution.groups;
  // Where channels are few, oneDNN merges them with the kernel's width. It then takes a volume of
  // one slice for an image, whatever the kernel's depth.
  const Dims& kernel = convolution.window.kernel;
  if (kernel.rank() == 3 && source[1] == 1 && kernel[0] > 1) return true;
  if (is_floating(type)) return false;
  // After that merge it can read past its compensation for a sign or a zero point.
  constexpr int64_t kFewestUnmergedOnAmx = 32;
  return channels == 1 || (this_processor().has_amx && convolution.source_zero_point != 0 &&
                           channels < kFewestUnmergedOnAmx);
}

// Whether oneDNN may merge few channels with the taps of a row, or of a whole image kernel, into a
// sum that ends inside a tile other than its first.
bool merges_past_a_tile(const Dims& kernel, int64_t channels, int64_t tile) {
  if (channels >= tile / 2) return false;
  const auto is_ragged = [&](int64_t depth) { return depth > tile && depth % tile != 0; };
  const auto fill = [&](int64_t depth) {
    return static_cast<double>(depth) / static_cast<double>(round_up(depth, tile));
  };
  const int64_t row = kernel.back() * channels;
  const int64_t whole = element_count(kernel) * channels;
  // It prefers rows unless the whole kernel fills its tiles well, and better.
  constexpr double kGoodFill = 0.7;
  const bool may_merge_whole =
      kernel.rank() == 2 && (kernel.back() == 1 || fill(whole) > std::max(fill(row), kGoodFill));
  return is_ragged(row) || (may_merge_whole && is_ragged(whole));
}

// The fewest channels, from those given, at which no sum takes in the next pixel's values. They
// would be multiplied by 0, which spreads NaN and infinity to results that do not depend on them.
int64_t safe_channels(const Dims& kernel, int64_t channels, DataType type, bool on_tiles) {
  const int64_t tile = tile_depth(type);
  // With a single tap, oneDNN reads the source as a matmul does.
  if (on_tiles && element_count(kernel) == 1 && channels > tile) return round_up(channels, tile);
  if (type == DataType::f32) return channels;
  // It reads 16-bit channels in pairs.
  int64_t safe = round_up(channels, 2);
  while (on_tiles && merges_past_a_tile(kernel, safe, tile)) safe += 2;
  return safe;
}

std::optional<Problem> state_convolution(const MathMode& math, const Node& node, DataType type,
                                         DataType weights_type) {
  const Convolution& convolution = *node.as<Convolution>();
  if (is_unsafe_convolution(node, type)) return std::nullopt;
  Problem problem = window_problem(node, type);
  problem.weights = convolution_weights(node.operands[1], convolution.groups, weights_type);
  problem.source_zero_point = convolution.source_zero_point;
  // oneDNN's compensation for a sign or a zero point is wrong at some borders.
  Window window = convolution.window;
  if (type == DataType::s8 || problem.source_zero_point != 0) pad_source(problem, node, window);
  if (is_floating(type) && !is_depthwise(node)) {
    const bool on_tiles = type == DataType::f32
                              ? this_processor().has_amx && may_round_f32(math, this_processor())
                              : has_tiles_for(type);
    const int64_t channels = node.operands[0].dims.back() / convolution.groups;
    const int64_t safe = safe_channels(window.kernel, channels, type, on_tiles);
    if (safe != channels) {
      // Only the tiles repay a copy.
      if (!on_tiles || convolution.groups > 1 || channels == 1) return std::nullopt;
      pad_depth(problem, 1, 1, safe);
    }
  }
  problem.find_primitive = [window](const Problem& self, const Desc& result,
                                    const dnnl::primitive_attr& attributes) {
    return dnnl::convolution_forward::primitive_desc(
        engine(), kInference, dnnl::algorithm::convolution_direct, self.source.desc(),
        self.weights->any_desc(), result, window.strides, gaps_of(window), window.pads_begin,
        window.pads_end, attributes, kAllowEmpty);
  };
  return problem;
}

std::optional<Problem> state_pool(const Node& node, DataType type) {
  const Pool& pool = *node.as<Pool>();
  // oneDNN's maximum drops NaN, and turns -inf into the lowest finite number.
  if (pool.kind == Pool::Kind::max || !is_floating(type)) return std::nullopt;
  const bool counts_padding = pool.kind == Pool::Kind::average_with_padding;
  Window window = pool.window;
  for (int i = 0; i < window.kernel.rank(); ++i) {
    const int64_t past_end = overhang(node, window, i);
    // oneDNN has no window that reaches past the padding, and divides by 0 inside the padding.
    if (counts_padding && past_end > window.pads_end[i]) return std::nullopt;
    window.pads_end[i] = std::max<int64_t>(past_end, 0);
    if (std::max(window.pads_begin[i], past_end) >= window.kernel[i]) return std::nullopt;
  }
  Problem problem = window_problem(node, type);
  problem.find_primitive = [=](const Problem& self, const Desc& result,
                               const dnnl::primitive_attr& attributes) {
    return dnnl::pooling_forward::primitive_desc(
        engine(), kInference,
        counts_padding ? dnnl::algorithm::pooling_avg_include_padding
                       : dnnl::algorithm::pooling_avg_exclude_padding,
        self.source.desc(), result, window.strides, window.kernel, gaps_of(window),
        window.pads_begin, window.pads_end, attributes, kAllowEmpty);
  };
  return problem;
}

bool fits_integer_sums(const Node& node) {
  const auto* matmul = node.as<MatMul>();
  return sums_fit_s32(
      node.operands[0].type, depth_of(node),
      matmul != nullptr ? matmul->source_zero_point : node.as<Convolution>()->source_zero_point);
}

}  // namespace

MathMode math_mode_of(const Program& program, const Node& node) {
  const bool is_f32 = node.operands[0].type == DataType::f32 &&
                      (node.as<Pool>() != nullptr || node.operands[1].type != DataType::f16);
  return is_f32 ? program.math : MathMode{};
}

bool may_round_f32(const MathMode& math, const Processor& processor) {
  return math.mode == KERF_MATH_BF16 || math.mode == KERF_MATH_ANY ||
         (math.mode == KERF_MATH_F16 && processor.has_amx_f16);
}

int64_t depth_of(const Node& node) {
  if (const auto* pool = node.as<Pool>()) return element_count(pool->window.kernel);
  if (node.as<MatMul>() != nullptr) return node.operands[0].dims.back();
  return node.operands[1].count() / node.space.back();
}

std::optional<Problem> state_problem(const Program& program, const Node& node, DataType type) {
  if (!is_floating(type) && !is_quantized(type)) return std::nullopt;
  if (node.as<Pool>() != nullptr) return state_pool(node, type);
  const bool is_integer = is_quantized(node.operands[0].type);
  if (is_integer && !fits_integer_sums(node)) return std::nullopt;
  const DataType weights_type = is_integer ? DataType::s8 : type;
  // Only a conversion to f32 loses nothing, and it would not remove a zero point.
  const bool converts = is_floating(node.operands[1].type) && node.operands[1].type != type;
  if (type == DataType::f32 ? is_integer : converts) return std::nullopt;
  if (node.as<MatMul>() != nullptr) return state_matmul(program, node, type, weights_type);
  return state_convolution(math_mode_of(program, node), node, type, weights_type);
}

}  // namespace kerf::impl::cpu::onednn
