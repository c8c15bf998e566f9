#include "rewrite/rewrite.hpp"

#include <algorithm>

#include "case/case_json.hpp"
#include "case/mentions.hpp"
#include "rewrite/resize.hpp"
#include "rewrite/shapes.hpp"
#include "rewrite/syntax.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn {
namespace {

std::vector<Op>::iterator find_op(Case& graph, uint64_t id) {
  const auto found = std::ranges::find(graph.ops, id, &Op::id);
  if (found == graph.ops.end()) reject("the graph has no op with id ", id);
  return found;
}

template <class Value>
void set_by_id(Case& graph, const std::map<uint64_t, Value>& values, Value Tensor::* field) {
  std::map<uint64_t, Value> unused = values;
  for_each_mention(graph.ops, [&](Tensor& tensor) {
    if (values.contains(tensor.id)) tensor.*field = values.at(tensor.id);
    unused.erase(tensor.id);
  });
  if (!unused.empty()) reject("the graph has no tensor with id ", unused.begin()->first);
}

void set_attributes(Op& op, const std::map<std::string, std::string>& texts) {
  for (const auto& entry : texts) {
    within(concat(op.label(), ": ", entry.first), [&] {
      const auto& [name, text] = entry;
      if (text != "-") {
        op.attributes[name] = parse_attribute(op, name, text);
      } else if (op.attributes.erase(name) == 0) {
        reject("there is no such attribute to remove");
      }
    });
  }
}

// Its readers get its only input, or the only one that another op makes.
void remove_op(Case& graph, std::vector<Op>::iterator op) {
  std::vector<Tensor> passed = op->inputs;
  const std::map<uint64_t, Tensor> inputs = graph.inputs();
  if (passed.size() > 1)
    std::erase_if(passed, [&](const Tensor& t) { return inputs.contains(t.id); });
  if (passed.size() != 1 || op->outputs.size() != 1) {
    reject("cannot remove ", op->label(), ": no single input could take its result's place");
  }
  const uint64_t result = op->outputs[0].id;
  graph.ops.erase(op);
  for_each_mention(graph.ops, [&](Tensor& tensor) {
    if (tensor.id == result) tensor = passed[0];
  });
  if (graph.listed_outputs.erase(result) > 0) graph.listed_outputs.insert(passed[0].id);
  if (graph.results().empty()) reject("no op is left to produce a result");
}

// Parameters and statistics, which stay f32 beside data of any type.
std::set<uint64_t> tensors_of_fixed_type(const Case& graph) {
  std::set<uint64_t> ids;
  for (const Op* each : graph.all_ops()) {
    const Op& op = *each;
    const bool is_norm = op.kind.find("Norm") != std::string::npos;
    if (!is_norm && op.kind != "SoftMax" && op.kind != "Dropout") continue;
    const size_t data_inputs = op.kind.ends_with("Backward") ? 2 : 1;
    for (size_t i = data_inputs; i < op.inputs.size(); ++i) ids.insert(op.inputs[i].id);
    for (size_t i = 1; i < op.outputs.size(); ++i) ids.insert(op.outputs[i].id);
  }
  return ids;
}

void set_floating_type(Case& graph, kerf_data_type type) {
  for (const Op* op : graph.all_ops()) {
    if (op->kind == "TypeCast" || op->kind.ends_with("uantize")) {
      reject(op->label(), " mixes types, so each tensor needs its own, as ID:TYPE");
    }
  }
  const std::set<uint64_t> fixed = tensors_of_fixed_type(graph);
  for_each_mention(graph.ops, [&](Tensor& tensor) {
    const bool floating = tensor.type == KERF_TYPE_F32 || tensor.type == KERF_TYPE_BF16 ||
                          tensor.type == KERF_TYPE_F16;
    if (floating && !fixed.contains(tensor.id)) tensor.type = type;
  });
}

}  // namespace

Case rewritten(Case graph, const Rewrite& rewrite) {
  if (rewrite.resizing) within("--resize", [&] { resize(graph, *rewrite.resizing); });
  within("--op-attrs", [&] {
    for (const auto& [id, texts] : rewrite.attributes) set_attributes(*find_op(graph, id), texts);
  });
  within("--dt", [&] {
    if (rewrite.floating_type) set_floating_type(graph, *rewrite.floating_type);
    set_by_id(graph, rewrite.types, &Tensor::type);
  });
  within("--tensor-property", [&] { set_by_id(graph, rewrite.properties, &Tensor::property); });
  // A flag may name a tensor that only a removed op reads.
  Rewrite remaining = rewrite;
  std::map<uint64_t, Tensor> dropped = graph.inputs();
  within("--op-kind", [&] {
    for (const auto& [id, kind] : rewrite.kinds) {
      const auto op = find_op(graph, id);
      if (kind == "undef") {
        remove_op(graph, op);
      } else {
        op->kind = kind;
      }
    }
  });
  for (const auto& [id, tensor] : graph.inputs()) dropped.erase(id);
  for (const auto& [id, tensor] : dropped) remaining.shapes.erase(id);
  if (rewrite.math_mode) {
    graph.math_mode = *rewrite.math_mode;
    graph.math_mode_covers_integers = rewrite.math_mode_covers_integers;
  }
  graph.disabled_passes.insert(rewrite.disabled_passes.begin(), rewrite.disabled_passes.end());
  reshape(graph, remaining);
  if (rewrite.extracted_ops.empty()) return graph;
  return parse_case(calling_kerf([&] {
    return to_kerf(graph).extract_graph(rewrite.extracted_ops, rewrite.extracted_outputs).to_json();
  }));
}

}  // namespace benchdnn
