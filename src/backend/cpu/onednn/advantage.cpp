#include "backend/cpu/onednn/advantage.hpp"

#include "backend/cpu/gemm/products.hpp"
#include "backend/cpu/onednn/problem.hpp"
#include "backend/cpu/window_step.hpp"

namespace kerf::impl::cpu::onednn {
namespace {

// A call of oneDNN costs about a microsecond before any arithmetic.
constexpr double kLeastWork = 1 << 18;
constexpr int64_t kFewRows = 4;
// Kerf's vectors run along the columns, so this few leave them nearly empty.
constexpr int64_t kFewColumns = 4;
// oneDNN's vectors then run along the dot product, and must be summed at its end.
constexpr int64_t kShortestDot = 4 * kMaxLanes;

int64_t rows_of(const Node& node) {
  const int first = node.as<MatMul>() != nullptr ? first_row_axis(node) : 0;
  return element_count({node.space.begin() + first, node.space.end() - 1});
}

bool has_quantized_weights(const Node& node) { return node.operands.size() > 2; }

bool runs_on_amx(const MathMode& math, const Node& node, const Processor& processor) {
  // Tiles are no help to channels that never meet, nor while memory is the limit.
  if (!processor.has_amx || is_depthwise(node)) return false;
  if (rows_of(node) < (has_quantized_weights(node) ? kAmxTileRows : 2)) return false;
  const DataType type = node.operands[0].type;
  if (type == DataType::f16) return processor.has_amx_f16;
  if (type != DataType::f32) return true;
  if (has_quantized_weights(node) && !math.apply_to_int) return false;
  return may_round_f32(math, processor);
}

// Without AVX-512, Kerf multiplies 8-bit integers as f32.
bool runs_on_narrow_vnni(const Node& node, const Processor& processor) {
  return is_quantized(node.operands[0].type) && processor.has_vnni &&
         processor.isa < Isa::avx512_vnni;
}

bool wins_matmul(const Program& program, const Node& node) {
  if (has_quantized_weights(node)) return false;
  if (node.space.back() <= kFewColumns) return depth_of(node) >= kShortestDot;
  // Kerf packs variable weights on every call, which few rows do not repay, and which is slow for
  // integers.
  return !program.is_constant(node.operands[1]) &&
         (rows_of(node) <= kFewRows || is_quantized(node.operands[0].type));
}

bool wins_convolution(const Node& node) {
  // Kerf's depthwise kernel needs a copy of the source in f32.
  if (is_depthwise(node)) return node.operands[0].type != DataType::f32;
  return has_narrow_groups(node) || node.space.back() <= kFewColumns;
}

}  // namespace

double work_of(const Node& node) {
  return static_cast<double>(element_count(node.space)) * static_cast<double>(depth_of(node));
}

// Kerf gives each group vectors of its own.
bool has_narrow_groups(const Node& node) {
  const auto* convolution = node.as<Convolution>();
  return convolution != nullptr && convolution->groups > 1 && !is_depthwise(node) &&
         node.space.back() / convolution->groups <= 2 * kMaxLanes;
}

bool has_advantage(const Program& program, const Node& node, const Processor& processor) {
  if (work_of(node) < kLeastWork) return false;
  if (processor.is_arm || node.as<Pool>() != nullptr) return true;
  if (runs_on_amx(program.math, node, processor) || runs_on_narrow_vnni(node, processor))
    return true;
  return node.as<MatMul>() != nullptr ? wins_matmul(program, node) : wins_convolution(node);
}

}  // namespace kerf::impl::cpu::onednn
