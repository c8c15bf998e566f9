#include "backend/cpu/onednn/post_ops.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/loop/epilogue_form.hpp"

namespace kerf::impl::cpu::onednn {
namespace {

using dnnl::algorithm;

constexpr float kLargestByte = 255;

// oneDNN's relu and clip turn NaN into the lower bound. That is right only where the bound is a
// u8's 0, which is also what Kerf makes of NaN; the saturation must then imply the whole clamp.
bool keeps_nan_rule(const SimpleEpilogue& simple) {
  if (is_floating(simple.output_type)) return simple.low == -INFINITY && simple.high == INFINITY;
  const auto quantized = [&](float value) {
    return std::nearbyint(value * simple.output_scale + simple.output_bias);
  };
  return simple.output_type == DataType::u8 && quantized(simple.low) <= 0 &&
         quantized(simple.high) >= kLargestByte;
}

bool is_moderate(float scale) { return std::abs(scale) > 0x1p-30F && std::abs(scale) < 0x1p30F; }

void add_linear(PostOps& ops, float scale, float bias) {
  if (scale != 1 || bias != 0) ops.chain.append_eltwise(algorithm::eltwise_linear, scale, bias);
}

// Takes an input that is whole or has one value for each column, where oneDNN is fast.
bool add_binary(PostOps& ops, algorithm operation, const View& view, Operand like_result) {
  const bool is_byte = view.type == DataType::s8 || view.type == DataType::u8;
  if (view.is_index() || !(is_floating(view.type) || is_byte)) return false;
  View distinct = view;
  if (std::all_of(view.strides.begin(), view.strides.end() - 1, std::logical_not())) {
    std::fill(distinct.dims.begin(), distinct.dims.end() - 1, 1);
    std::fill(like_result.shape.begin(), like_result.shape.end() - 1, 1);
  }
  if (!is_row_major(distinct)) return false;
  ops.inputs.push_back({DNNL_ARG_ATTR_MULTIPLE_POST_OP(ops.chain.len()) | DNNL_ARG_SRC_1, distinct,
                        view.type, like_result.shape, like_result.order});
  ops.chain.append_binary(operation, ops.inputs.back().desc());
  return true;
}

}  // namespace

std::optional<PostOps> as_post_ops(const Node& node, const Operand& result) {
  const std::optional<EpilogueForm> form = match_simple_epilogue(node);
  if (!form || !is_row_major(node.outputs[0]) || !keeps_nan_rule(form->simple)) return std::nullopt;
  const SimpleEpilogue& simple = form->simple;
  // No post-op scales its input, so the sum is taken in the residual's units. That rounds a little
  // more, and may overflow sooner, neither of which shows in a byte.
  const float unit = simple.residual_scale;
  const bool scales_residual = unit != 1 || simple.residual_bias != 0;
  if (scales_residual &&
      !(simple.output_type == DataType::u8 && is_moderate(unit) &&
        is_moderate(simple.output_scale) && is_quantized(node.inputs[form->residual].type))) {
    return std::nullopt;
  }

  PostOps ops;
  const auto add_input = [&](algorithm operation, int input) {
    return input < 0 || add_binary(ops, operation, node.inputs[input], result);
  };
  if (!add_input(algorithm::binary_mul, form->scale)) return std::nullopt;
  add_linear(ops, simple.uniform_scale, simple.uniform_bias);
  if (!add_input(algorithm::binary_add, form->bias)) return std::nullopt;
  add_linear(ops, 1 / unit, 0);
  if (!add_input(algorithm::binary_add, form->residual)) return std::nullopt;
  if (simple.output_type == DataType::u8) {
    add_linear(ops, unit * simple.output_scale,
               simple.residual_bias * simple.output_scale + simple.output_bias);
    ops.chain.append_eltwise(algorithm::eltwise_clip, 0, kLargestByte);
  }
  return ops;
}

}  // namespace kerf::impl::cpu::onednn
