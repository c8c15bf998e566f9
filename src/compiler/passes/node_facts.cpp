#include "compiler/passes/node_facts.hpp"

#include <algorithm>
#include <bit>

namespace kerf::impl {

// Copies and other ops that simplify to nothing add no term, yet each is listed by the node.
constexpr size_t kMaxOps = 256;

bool is_within_limits(const Node& node) {
  return node.ops.size() <= kMaxOps && node.expr.size() <= kMaxTerms &&
         node.inputs.size() <= kMaxInputs && node.outputs.size() <= kMaxOutputs;
}

const Refusal& over_the_limits() {
  // Never destroyed, so that Kerf still works in the destructors of the caller's static objects.
  static const auto* const text =
      new std::string(concat("one expression would have over ", kMaxTerms, " terms, ", kMaxInputs,
                             " inputs, ", kMaxOutputs, " outputs or ", kMaxOps, " ops"));
  static const Refusal refusal{KERF_RULE_SIZE_LIMIT, *text};
  return refusal;
}

AxisMask reduced_axes(const Node& node) { return is_anchor(node) ? 0 : node.as<Map>()->reduced; }

Composite composite_of(const Node& node) {
  return is_anchor(node) ? Composite::none : node.as<Map>()->composite;
}

bool is_softmax(const Node& node) {
  const Composite composite = composite_of(node);
  return composite == Composite::softmax || composite == Composite::softmax_inf_as_zero;
}

void forget_composite(Node& node) {
  if (!is_anchor(node)) node.primitive = Map{reduced_axes(node)};
}

bool is_elementwise(const Node& node) {
  return !is_anchor(node) && !node.outputs.empty() && reduced_axes(node) == 0 &&
         !node.expr.has_reduction();
}

bool is_copy(const Node& node) {
  return is_elementwise(node) && node.outputs.size() == 1 && node.inputs.size() == 1 &&
         node.expr[node.expr.results[0]].opcode == Opcode::input && !node.inputs[0].is_index() &&
         node.inputs[0].type == node.outputs[0].type;
}

bool has_contiguous_rows(const View& view) {
  return view.dims.back() == 1 || view.strides.back() == 1;
}

std::optional<float> literal_value(const Program& program, const View& view) {
  if (view.is_index()) return std::nullopt;
  const std::vector<float>& values = program.buffers[view.buffer].values;
  if (values.empty()) return std::nullopt;
  const float first = values[view.offset];
  const auto same = [&](float value) {
    return std::bit_cast<uint32_t>(value) == std::bit_cast<uint32_t>(first);
  };
  if (view.is_uniform() || std::ranges::all_of(values, same)) return first;
  return std::nullopt;
}

TermId as_stored(Expr& expr, TermId term, DataType type) {
  if (type == DataType::s32) return expr.apply(Opcode::wrap_to_s32, term);
  // A narrow integer has no -0, but rounding can give one.
  const Opcode opcode = expr[term].opcode;
  if (is_quantized(type) && opcode != Opcode::input) {
    return expr.apply(Opcode::add, term, expr.real(0));
  }
  return term;
}

}  // namespace kerf::impl
