#include "interface/outside/callbacks.hpp"

#include <algorithm>

namespace kerf::impl {
namespace {

std::vector<kerf_logical_tensor> to_c(const std::vector<LogicalTensor>& tensors) {
  std::vector<kerf_logical_tensor> result;
  result.reserve(tensors.size());
  for (const LogicalTensor& tensor : tensors) result.push_back(impl::to_c(tensor));
  return result;
}

}  // namespace

void check_answer(kerf_status status, const char* message) {
  if (status == KERF_SUCCESS) return;
  const bool is_known = std::string_view(kerf_status_name(status)) != "unknown";
  const std::string plain = is_known
                                ? concat("it gave the status ", kerf_status_name(status))
                                : concat("it gave the unknown status ", static_cast<int>(status));
  fail(is_known ? status : KERF_RUNTIME_ERROR, message != nullptr ? message : plain);
}

std::string read_name(const char* name, const char* field) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  const std::string_view text = required_text(name, field);
  if (text.empty() || text.find_first_not_of(kAllowed) != std::string_view::npos) {
    fail(KERF_INVALID_ARGUMENT, "`", field,
         "` must be of ASCII letters, digits, '_', '-' and '.', not \"", text, "\"");
  }
  return std::string(text);
}

bool serves(uint32_t engine_kinds, kerf_engine_kind kind) {
  return engine_kinds == 0 ? kind == KERF_ENGINE_CPU : (engine_kinds & KERF_ENGINE_BIT(kind)) != 0;
}

ShownSubgraph::ShownSubgraph(Subgraph subgraph, const kerf_target& target, std::string pattern)
    : ops_(std::move(subgraph.ops)),
      inputs_(to_c(subgraph.inputs)),
      outputs_(to_c(subgraph.outputs)),
      target_(target),
      pattern_(std::move(pattern)),
      shown_{.struct_size = sizeof(kerf_subgraph),
             .target = &target_,
             .pattern = pattern_.empty() ? nullptr : pattern_.c_str(),
             .op_count = ops_.pointers.size(),
             .ops = ops_.pointers.data(),
             .input_count = inputs_.size(),
             .inputs = inputs_.data(),
             .output_count = outputs_.size(),
             .outputs = outputs_.data(),
             .math_mode = subgraph.math.mode,
             .math_applies_to_int = subgraph.math.apply_to_int ? 1 : 0} {}

Subgraph subgraph_of(const Graph& graph, std::span<const OpIndex> ops,
                     std::span<const TensorIndex> inputs) {
  // What another partition makes from constants arrives anew on every run.
  const auto facts_of = [&](TensorIndex index) {
    LogicalTensor facts = graph.tensor(index).facts;
    if (graph.tensor(index).producer != kNoOp) facts.property = Property::variable;
    return facts;
  };
  Subgraph subgraph{.math = graph.math};
  for (const OpIndex index : ops) {
    Op& op = subgraph.ops.emplace_back(Op{static_cast<const OpSpec&>(graph.op(index))});
    for (const TensorIndex input : graph.op(index).inputs) op.inputs.push_back(facts_of(input));
    for (const TensorIndex output : graph.op(index).outputs) op.outputs.push_back(facts_of(output));
  }
  for (const TensorIndex input : inputs) subgraph.inputs.push_back(facts_of(input));
  subgraph.outputs = subgraph.ops.front().outputs;
  return subgraph;
}

}  // namespace kerf::impl
