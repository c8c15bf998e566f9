#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "compiler/passes/dataflow.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl {
namespace {

// The longest sum of 8-bit products that cannot overflow 32 bits.
constexpr int64_t kMaxIntegerSum = INT32_MAX / (255 * 128);

// An operand that is (values - zero point) * scale.
struct Dequantized {
  View operand;  // as a view of `result`'s buffer
  View result;
  View values;                   // with the operand's dims
  std::vector<View> parameters;  // the scale and any zero point, with the result's dims
  OpPositions ops;
};

std::optional<Dequantized> find_dequantized(const Dataflow& flow, const View& operand) {
  const std::optional<Origin> origin = trace(flow, operand, {.through_rounding = true});
  if (!origin || composite_of(flow[origin->node]) != Composite::dequantize) return std::nullopt;
  const Node& node = flow[origin->node];
  const std::optional<View> values = reindex(node.inputs[0], node.outputs[0], origin->view);
  if (!values || !is_quantized(values->type) || !is_floating(node.inputs[1].type)) {
    return std::nullopt;
  }
  std::vector<View> parameters(node.inputs.begin() + 1, node.inputs.end());
  if (parameters.size() > 1 && literal_value(flow.program(), parameters[1]) == 0.0F) {
    parameters.pop_back();
  }
  return Dequantized{origin->view, node.outputs[0], *values, std::move(parameters), origin->ops};
}

std::optional<int32_t> source_zero_point(const Program& program, const Dequantized& source) {
  if (source.parameters.size() == 1) return 0;
  const std::optional<float> value = literal_value(program, source.parameters[1]);
  const IntegerRange range = range_of(source.values.type);
  if (!value || *value != std::trunc(*value) || *value < static_cast<float>(range.lowest) ||
      *value > static_cast<float>(range.highest)) {
    return std::nullopt;
  }
  return static_cast<int32_t>(*value);
}

// Both operands as integers, with their scales applied to the accumulator.
std::optional<Node> with_integer_operands(const Program& program, Node node,
                                          const Dequantized& source, const Dequantized& weights) {
  if (bits_of(source.values.type) != 8 || weights.values.type != DataType::s8 ||
      weights.parameters.size() > 1) {
    return std::nullopt;
  }
  const std::optional<float> source_scale = literal_value(program, source.parameters[0]);
  const std::optional<int32_t> zero_point = source_zero_point(program, source);
  const std::optional<View> scale = reindex(weights.parameters[0], weights.result, weights.operand);
  if (!source_scale || !zero_point || !scale) return std::nullopt;

  const int last = scale->rank() - 1;
  MatMul* matmul = std::get_if<MatMul>(&node.primitive);
  const AxisMask summed = matmul != nullptr ? axis_bit(last - 1) : axis_bit(last) - 1;
  if ((moving_axes(*scale) & summed) != 0 || count_along(scale->dims, summed) > kMaxIntegerSum) {
    return std::nullopt;
  }
  (matmul != nullptr ? matmul->source_zero_point
                     : std::get<Convolution>(node.primitive).source_zero_point) = *zero_point;
  node.operands = {source.values, weights.values};
  add_ops(node.ops, source.ops);

  const Expr old = std::exchange(node.expr, {});
  const TermId weight_scale = node.read(broadcast(without_broadcast(*scale), node.space));
  const TermId both = node.expr.apply(Opcode::mul, weight_scale, node.expr.real(*source_scale));
  const TermId scaled = node.expr.apply(Opcode::mul, node.expr.accumulator(), both);
  node.expr.results = node.expr.import(old, old.results, [&](TermId term) {
    return old[term].opcode == Opcode::accumulator ? scaled : kNoTerm;
  });
  return node;
}

// The sizes that a group along K could have, largest first.
std::vector<int64_t> possible_groups(const View& matrix, const View& result) {
  std::vector<int64_t> groups{matrix.dims[0]};
  for (const int64_t stride : result.strides) {
    if (stride == 0 || matrix.strides[0] == 0 || stride % matrix.strides[0] != 0) continue;
    const int64_t group = stride / matrix.strides[0];
    if (matrix.dims[0] % group == 0) groups.push_back(group);
  }
  std::ranges::sort(groups, std::greater());
  return groups;
}

std::optional<Node> with_quantized_weights(Node node, const Dequantized& weights) {
  const View& operand = weights.operand;
  const int rows = operand.rank() - 2;
  if (node.as<MatMul>() == nullptr || (moving_axes(operand) & (axis_bit(rows) - 1)) != 0) {
    return std::nullopt;
  }
  const View matrix =
      make_view(operand.buffer, operand.type, {operand.dims[rows], operand.dims.back()},
                {operand.strides[rows], operand.strides.back()}, operand.offset);
  for (const int64_t group : possible_groups(matrix, weights.result)) {
    const std::optional<std::vector<View>> parameters =
        reindex(weights.parameters, weights.result, split_axis(matrix, 0, group));
    const auto varies_in_group = [](const View& view) { return view.strides[1] != 0; };
    if (!parameters || std::ranges::any_of(*parameters, varies_in_group)) continue;
    node.primitive = MatMul{WeightQuantization{group}};
    node.operands[1] = weights.values;
    for (const View& view : *parameters) {
      node.operands.push_back(make_view(view.buffer, view.type, {view.dims[0], view.dims[2]},
                                        {view.strides[0], view.strides[2]}, view.offset));
    }
    return node;
  }
  return std::nullopt;
}

constexpr Refusal kFloatingWeights{KERF_RULE_GUARD, "the weights are not quantised"};
constexpr Refusal kUnfitScales{
    KERF_RULE_GUARD, "the types, scales and zero points fit no integer or compressed kernel"};

// For each operand that is still dequantised in memory.
void note_dequantized(const Dataflow& flow, NodeId id, const Refusal& why, FusionLog& log) {
  for (const View& operand : flow[id].operands) {
    if (!find_dequantized(flow, operand)) continue;
    log.note({flow[flow.sole_writer(operand)], flow[id], true}, why);
  }
}

}  // namespace

void absorb_dequantization(Program& program, const Backend& backend, FusionLog& log) {
  Dataflow flow(program);
  for (NodeId id = 0; id < flow.size(); ++id) {
    const Node& node = flow[id];
    if (node.as<MatMul>() == nullptr && node.as<Convolution>() == nullptr) continue;
    const std::optional<Dequantized> weights = find_dequantized(flow, node.operands[1]);
    if (!weights) {
      if (log.is_on()) note_dequantized(flow, id, kFloatingWeights, log);
      continue;
    }
    Refusal why = kUnfitScales;
    const auto adopt = [&](std::optional<Node> proposal) {
      if (!proposal) return false;
      if (!backend.takes(program, *proposal)) {
        why = kKernelDeclined;
        return false;
      }
      add_ops(proposal->ops, weights->ops);
      flow.replace(id, std::move(*proposal));
      return true;
    };
    const std::optional<Dequantized> source = find_dequantized(flow, node.operands[0]);
    if (source && adopt(with_integer_operands(program, node, *source, *weights))) continue;
    adopt(with_quantized_weights(node, *weights));
    if (log.is_on()) note_dequantized(flow, id, why, log);
  }
}

}  // namespace kerf::impl
