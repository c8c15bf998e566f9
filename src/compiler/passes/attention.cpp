#include "compiler/passes/attention.hpp"

#include <algorithm>

#include "compiler/passes/dataflow.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl {
namespace {

// The softmax's input at each point of `probabilities`, if each row of those is one of its rows.
std::optional<View> scores_behind(const Node& softmax, const View& probabilities) {
  const View& written = softmax.outputs[0];
  const AxisMask reduced = reduced_axes(softmax);
  if (!is_one_to_one(written, probabilities) ||
      count_along(softmax.space, reduced) != probabilities.dims.back()) {
    return std::nullopt;
  }
  const std::optional<View> rows = reindex(held_along(written, reduced), written, probabilities);
  if (!rows || rows->strides.back() != 0) return std::nullopt;
  return reindex(softmax.inputs[0], written, probabilities);
}

// `why` means nothing unless the first operand comes from a softmax.
std::optional<Node> attention_ending_in(const Dataflow& flow, const Node& second, Refusal& why) {
  const auto refuse = [&](kerf_rule rule, std::string_view text) {
    why = {rule, text};
    return std::nullopt;
  };
  constexpr std::string_view kSharedProbabilities = "the probabilities are wanted elsewhere too";
  const std::optional<Origin> probabilities =
      trace(flow, second.operands[0], {.through_rounding = true, .only_unshared = true});
  if (!probabilities || !is_softmax(flow[probabilities->node])) {
    return refuse(KERF_RULE_READ_ELSEWHERE, kSharedProbabilities);
  }
  int reads = 0;
  second.for_each_read(
      [&](const View& view) { reads += view.buffer == second.operands[0].buffer ? 1 : 0; });
  const Node& softmax = flow[probabilities->node];
  const std::optional<View> softmax_input = scores_behind(softmax, probabilities->view);
  if (reads != 1) return refuse(KERF_RULE_READ_ELSEWHERE, kSharedProbabilities);
  if (!softmax_input) return refuse(KERF_RULE_GUARD, "the softmax is not along the keys");
  const std::optional<Origin> scores = trace(flow, *softmax_input, {.only_unshared = true});
  if (!scores) {
    return refuse(KERF_RULE_READ_ELSEWHERE, "the scores are an input, or are wanted elsewhere too");
  }
  const Node& first = flow[scores->node];
  if (!is_floating_matmul(first) || !is_floating(scores->view.type) ||
      !is_one_to_one(first.outputs[0], scores->view) ||
      flow.is_constant(scores->node) != flow.program().is_constant(second.outputs[0])) {
    return refuse(KERF_RULE_GUARD, "the scores are not the whole result of a floating matmul");
  }

  Node node = second;
  View read = scores->view;
  std::optional<std::vector<View>> operands = score_operands(first, first.outputs[0], read);
  if (!operands && refine_space(node, read, first.outputs[0]))
    operands = score_operands(first, first.outputs[0], read);
  if (!operands) return refuse(kNoCommonLoop.rule, kNoCommonLoop.text);
  operands->insert(operands->begin() + 2, node.operands[1]);
  node.operands = std::move(*operands);
  add_ops(node.ops, probabilities->ops);
  add_ops(node.ops, scores->ops);
  node.primitive = Attention{first.expr, composite_of(softmax) == Composite::softmax_inf_as_zero};
  return node;
}

}  // namespace

bool is_floating_matmul(const Node& node) {
  return node.as<MatMul>() != nullptr && is_floating(node.operands[0].type) &&
         is_floating(node.operands[1].type);
}

std::optional<View> vectors_along(const View& vectors, View starts, int axis) {
  const int rows = starts.rank() - 2;
  if (starts.strides[axis == rows ? rows + 1 : rows] != 0) return std::nullopt;
  if (axis != rows) starts = transpose(starts);
  starts.dims.back() = vectors.dims.back();
  starts.strides.back() = vectors.strides.back();
  return starts;
}

std::optional<std::vector<View>> score_operands(const Node& matmul, const View& own,
                                                const View& scores) {
  const int last = matmul.space.rank() - 1;
  const std::vector<View> sides{matmul.operands[0], transpose(matmul.operands[1])};
  std::vector<View> views{held_along(matmul.operands[0], axis_bit(last)),
                          held_along(matmul.operands[1], axis_bit(last - 1))};
  for (View& starts : views) starts.dims = matmul.space;
  views.insert(views.end(), matmul.inputs.begin(), matmul.inputs.end());
  std::optional<std::vector<View>> moved = reindex(views, own, scores);
  if (!moved) return std::nullopt;
  // The queries are the second operand if the scores are transposed on the way.
  for (const int side : {0, 1}) {
    std::optional<View> queries = vectors_along(sides[side], (*moved)[side], scores.rank() - 2);
    std::optional<View> keys =
        vectors_along(sides[1 - side], (*moved)[1 - side], scores.rank() - 1);
    if (!queries || !keys) continue;
    (*moved)[0] = std::move(*queries);
    (*moved)[1] = std::move(*keys);
    return moved;
  }
  return std::nullopt;
}

void form_attention(Program& program, const Backend& backend, FusionLog& log) {
  Dataflow flow(program);
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (!is_floating_matmul(flow[id])) continue;
    Refusal why = kKernelDeclined;
    std::optional<Node> attention = attention_ending_in(flow, flow[id], why);
    if (attention && backend.takes(program, *attention)) {
      flow.replace(id, std::move(*attention));
    } else if (log.is_on()) {
      const View& weights = flow[id].operands[0];
      const std::optional<Origin> origin = trace(flow, weights, {.through_rounding = true});
      if (!origin || !is_softmax(flow[origin->node])) continue;
      log.note({flow[flow.sole_writer(weights)], flow[id], true}, why);
    }
  }
}

}  // namespace kerf::impl
