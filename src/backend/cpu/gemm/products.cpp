#include "backend/cpu/gemm/products.hpp"

#include <algorithm>

#include "backend/cpu/bf16_dot.hpp"
#include "backend/cpu/gemm/gemm_step.hpp"
#include "backend/cpu/gemm/winograd_step.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl::cpu {
namespace {

// With more rows than this, expanding compact weights once beats decoding them for each tile.
constexpr int64_t kMostRowsDecodedInRegisters = 12;
// No sum of this many products of 8-bit numbers, less a zero point, overflows s32.
constexpr int64_t kLongestIntegerSum = 65536;

bool is_integer_product(const Node& node) { return is_quantized(node.operands[0].type); }

Dot choose_dot(const Schedule& schedule, const Node& node, int64_t depth, int32_t zero_point) {
  const Isa isa = schedule.machine().isa;
  const DataType source = node.operands[0].type;
  const DataType weights = node.operands[1].type;
  if (is_integer_product(node)) {
    const bool fits = sums_fit_s32(source, depth, zero_point);
    // Older processors' 8-bit multiply saturates; f32 holds every product exactly.
    return isa >= Isa::avx512_vnni && fits ? Dot::int8 : Dot::f32;
  }
  if (!uses_bf16_dot(isa)) return Dot::f32;
  if (source == DataType::bf16 && (weights == DataType::bf16 || is_quantized(weights)))
    return Dot::bf16;
  const MathMode& math = schedule.program().math;
  const bool may_round = (math.mode == KERF_MATH_BF16 || math.mode == KERF_MATH_ANY) &&
                         source == DataType::f32 && (math.apply_to_int || !is_quantized(weights));
  return may_round ? Dot::bf16 : Dot::f32;
}

// The format for an uncompacted product, and the form that its source must have.
std::pair<PackedFormat, Staging> plain_forms(Dot dot, DataType source, int32_t zero_point) {
  PackedFormat format{.dot = dot, .bits = static_cast<int>(32 / values_per_word(dot))};
  if (dot != Dot::int8) {
    return {format,
            {dot == Dot::bf16 ? DataType::bf16 : DataType::f32, static_cast<float>(-zero_point)}};
  }
  const int32_t shift = source == DataType::s8 ? 128 : 0;
  format.source_zero_point = zero_point + shift;
  return {format,
          {.type = DataType::u8,
           .shift = static_cast<float>(shift),
           .fill = static_cast<float>(format.source_zero_point)}};
}

View strides_only(const Dims& dims, Dims strides) {
  return make_view(kNoBuffer, DataType::s64, dims, std::move(strides));
}

// Splits an axis in two, with `groups` steps of the first.
View in_groups(const View& view, int axis, int64_t groups) {
  return split_axis(view, axis, view.dims[axis] / groups);
}

// A matmul's weights without their broadcast batches, whose count depends on the source's shape.
WeightViews matmul_weights(const Node& node) {
  const View& weights = node.operands[1];
  WeightViews views{.weights = {weights.buffer, weights.type, weights.offset}};
  for (int axis = 0; axis < weights.rank(); ++axis) {
    if (axis < weights.rank() - 2 && weights.strides[axis] == 0) continue;
    views.weights.dims.push_back(weights.dims[axis]);
    views.weights.strides.push_back(weights.strides[axis]);
  }
  views.matrix_axes = views.weights.rank() - 2;
  if (node.operands.size() > 2) {
    views.scales = node.operands[2];
    views.weights = in_groups(views.weights, views.matrix_axes, views.scales->dims[0]);
  }
  if (node.operands.size() > 3) views.zero_points = node.operands[3];
  return views;
}

}  // namespace

int first_row_axis(const Node& matmul) {
  int axis = matmul.space.rank() - 2;
  while (axis > 0 && matmul.operands[1].strides[axis - 1] == 0) --axis;
  return axis;
}

bool sums_fit_s32(DataType source, int64_t depth, int32_t zero_point) {
  const IntegerRange range = range_of(source);
  return depth <= kLongestIntegerSum && zero_point >= range.lowest && zero_point <= range.highest;
}

bool gemm_takes(const Node& node) {
  if (is_integer_product(node)) {
    return bits_of(node.operands[0].type) == 8 && node.operands[1].type == DataType::s8;
  }
  const auto* matmul = node.as<MatMul>();
  if (matmul == nullptr || !matmul->weight_quantization) return true;
  // A group must end where a word does.
  const int64_t group = matmul->weight_quantization->group;
  const DataType type = node.operands[1].type;
  return is_quantized(type) &&
         (group == node.operands[0].dims.back() || group % (32 / bits_of(type)) == 0);
}

void schedule_matmul(Schedule& schedule, const Node& node) {
  const MatMul& matmul = *node.as<MatMul>();
  const View& weights = node.operands[1];
  const int rank = node.space.rank();
  const int64_t depth = node.operands[0].dims.back();
  const int first_row = first_row_axis(node);
  const int64_t rows = element_count({node.space.begin() + first_row, node.space.end() - 1});

  const Dot dot = choose_dot(schedule, node, depth, matmul.source_zero_point);
  auto [format, staging] = plain_forms(dot, node.operands[0].type, matmul.source_zero_point);
  const WeightViews views = matmul_weights(node);
  format.cols = node.space.back();
  format.depth = depth;
  if (views.scales) {
    format.bits = bits_of(weights.type);
    format.segments = views.scales->dims[0];
    format.depth /= format.segments;
    // Centred zero points of the weights' own sign are at most 128, which bf16 holds exactly.
    const bool small_zero_points = !views.zero_points || views.zero_points->type == weights.type ||
                                   (format.bits == 4 && is_quantized(views.zero_points->type));
    format.header_rows = views.scales->type == DataType::bf16 && small_zero_points ? 1 : 2;
    format.has_zero_points = views.zero_points || range_of(views.weights.type).lowest == 0;
  } else if (dot == Dot::f32 && weights.type == DataType::bf16 &&
             schedule.program().is_constant(weights)) {
    format.bits = 16;
  }
  choose_panels(format, schedule.machine().isa);

  Gemm gemm{.format = format,
            .decodes_in_registers = format.is_compact() && rows <= kMostRowsDecodedInRegisters,
            .run_offsets = {0},
            .run_depth = format.segments * format.padded_depth()};
  if (gemm.decodes_in_registers && format.bits != 4) staging.type = DataType::f32;
  staging.after = Dims(rank, 0);
  staging.after.back() = gemm.run_depth - depth;
  gemm.packed = pack_weights(schedule, format, views);
  gemm.source = schedule.in_form(node.operands[0], staging);

  Dims matrices = without_broadcast(weights).dims;
  matrices[rank - 2] = matrices[rank - 1] = 1;
  Dims result_rows = node.space;
  result_rows.back() = 1;
  gemm.batches = Axes(node.space, 0, first_row,
                      {gemm.source, strides_only(matrices, dense_strides(matrices)),
                       strides_only(result_rows, dense_strides(result_rows)),
                       strides_only(node.space, Dims(rank, 0))});
  gemm.rows = Axes(node.space, first_row, rank - 1, {gemm.source});
  add_gemm_job(schedule, node, gemm);
}

void schedule_convolution(Schedule& schedule, const Node& node) {
  const Convolution& convolution = *node.as<Convolution>();
  const Window& window = convolution.window;
  const int spatial = window.kernel.rank();
  const int64_t groups = convolution.groups;
  const int64_t taps = element_count(window.kernel);
  const int64_t channels = node.operands[0].dims.back() / groups;

  const Dot dot = choose_dot(schedule, node, taps * channels, convolution.source_zero_point);
  if (const int64_t side = dot == Dot::f32 ? choose_winograd_side(schedule, node) : 0; side != 0) {
    return schedule_winograd(schedule, node, side);
  }
  auto [format, staging] = plain_forms(dot, node.operands[0].type, convolution.source_zero_point);
  format.segments = taps;
  format.depth = channels;
  format.cols = node.space.back() / groups;
  choose_panels(format, schedule.machine().isa);

  // [groups, kernel..., C / groups, O / groups]
  Dims order = identity_order(spatial + 3);
  std::rotate(order.begin(), order.begin() + spatial + 1, order.begin() + spatial + 2);
  Gemm gemm{.format = format, .run_depth = format.padded_depth()};
  gemm.packed = pack_weights(schedule, format,
                             {permute(in_groups(node.operands[1], spatial + 1, groups), order), 1});

  // A padded copy costs little beside the products, and spares the kernel every test for an edge.
  const View grouped = in_groups(node.operands[0], spatial + 1, groups);
  staging.before = staging.after = Dims(spatial + 3, 0);
  staging.after.back() = format.padded_depth() - channels;
  for (int i = 0; i < spatial; ++i) {
    const int64_t reach = (node.space[1 + i] - 1) * window.strides[i] +
                          (window.kernel[i] - 1) * window.dilations[i] + 1;
    staging.before[1 + i] = window.pads_begin[i];
    staging.after[1 + i] = std::max<int64_t>(0, reach - window.pads_begin[i] - grouped.dims[1 + i]);
  }
  gemm.source = schedule.in_form(grouped, staging);

  Dims row_strides(gemm.source.strides.begin(), gemm.source.strides.begin() + spatial + 1);
  Dims tap_strides(spatial);
  for (int i = 0; i < spatial; ++i) {
    tap_strides[i] = row_strides[1 + i] * window.dilations[i];
    row_strides[1 + i] *= window.strides[i];
  }
  const Dims row_dims(node.space.begin(), node.space.end() - 1);
  gemm.rows = Axes(row_dims, 0, spatial + 1, {strides_only(row_dims, row_strides)});
  // Taps that lie side by side are one run.
  Axes runs(window.kernel, 0, spatial, {strides_only(window.kernel, tap_strides)});
  if (!runs.list().empty() && runs.list().back().strides[0] == gemm.run_depth) {
    gemm.run_depth *= runs.take_innermost().size;
  }
  for (int64_t run = 0; run < runs.count(); ++run) gemm.run_offsets.push_back(runs.offset(run, 0));
  const auto by_group = [&](int64_t stride) { return strides_only({groups}, {stride}); };
  gemm.batches = Axes({groups}, 0, 1,
                      {by_group(gemm.source.strides[spatial + 1]), by_group(1), by_group(0),
                       by_group(format.cols)});
  add_gemm_job(schedule, node, gemm);
}

}  // namespace kerf::impl::cpu
