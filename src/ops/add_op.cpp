#include "ops/add_op.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/json.hpp"
#include "ops/control_flow.hpp"
#include "ops/inference.hpp"
#include "ops/op_def.hpp"
#include "ops/state.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

template <class Items, class Name = std::identity>
std::string listed(const Items& items, Name name = {}) {
  std::string text;
  for (const auto& item : items) text += concat(text.empty() ? "" : ", ", std::invoke(name, item));
  return text.empty() ? "none" : text;
}

void check_port_count(const std::vector<PortDef>& ports, size_t count, std::string_view side) {
  if (count < ports.size() && ports[count].count == PortDef::Count::one) {
    fail(KERF_INVALID_OP, side, " ", count, " (", ports[count].name, ") is missing");
  }
  if (count > ports.size() && (ports.empty() || ports.back().count != PortDef::Count::any)) {
    fail(KERF_INVALID_OP, "too many ", side, "s: it has ", count, ", and takes ",
         listed(ports, &PortDef::name));
  }
}

void check_output_types_follow(const OpDef& def, const Op& op) {
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const PortDef& port = port_at(def.outputs, i);
    if (op.outputs[i].type == DataType::unknown && port.same_as == PortDef::kNoPort &&
        port.follows == 0 && port.default_type == DataType::unknown) {
      fail(KERF_INVALID_DATA_TYPE, port.name, " is ", op.outputs[i],
           " but its type cannot be inferred; give one of ", type_names(port.types));
    }
  }
}

// oneDNN documents "same_upper" and takes "SAME_UPPER", so case is ignored.
std::string matching_choice(const AttrDef& def, const std::string& text) {
  const auto lowered = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (const std::string_view choice : def.choices) {
    if (std::ranges::equal(choice, text, {}, lowered, lowered)) return std::string(choice);
  }
  fail(KERF_INVALID_OP, "the attribute '", def.name, "' must be one of ", listed(def.choices),
       ", not \"", text, "\"");
}

AttrValue converted(const AttrDef& def, const AttrValue& value) {
  if (type_of(value) == def.type) {
    return def.choices.empty() ? value : matching_choice(def, std::get<std::string>(value));
  }
  if (const auto* number = std::get_if<int64_t>(&value)) {
    if (def.type == AttrType::real && !is_symbolic(*number)) return static_cast<float>(*number);
    if (def.type == AttrType::boolean && (*number == 0 || *number == 1)) return *number == 1;
  }
  const auto* numbers = std::get_if<Dims>(&value);
  if (numbers != nullptr && def.type == AttrType::reals && !any_symbolic(*numbers)) {
    return Floats(numbers->begin(), numbers->end());
  }
  fail(KERF_INVALID_OP, "the attribute '", def.name, "' must be of type ", def.type, ", not ",
       type_of(value));
}

Attributes completed_attributes(const OpDef& def, const Attributes& given) {
  for (const auto& [name, value] : given) {
    if (std::ranges::find(def.attrs, name, &AttrDef::name) == def.attrs.end()) {
      fail(KERF_INVALID_OP, "unknown attribute '", name, "'; it takes ",
           listed(def.attrs, &AttrDef::name));
    }
  }
  Attributes attrs;
  for (const AttrDef& attr : def.attrs) {
    if (const AttrValue* value = given.find(attr.name)) {
      attrs.set(attr.name, converted(attr, *value));
    } else if (attr.default_value) {
      attrs.set(attr.name, *attr.default_value);
    } else if (attr.required) {
      fail(KERF_INVALID_OP, "the required attribute '", attr.name, "' (", attr.type,
           ") is missing");
    }
  }
  return attrs;
}

// Puts them in the definition's order.
void check_graph_names(const OpDef& def, std::vector<NestedGraph>& graphs) {
  for (const NestedGraph& graph : graphs) {
    if (std::ranges::count(def.graphs, graph.name) == 0) {
      fail(KERF_INVALID_OP, "unknown graph '", graph.name, "'; it takes ", listed(def.graphs));
    }
  }
  for (size_t i = 0; i < def.graphs.size(); ++i) {
    const auto found = std::ranges::find(graphs, def.graphs[i], &NestedGraph::name);
    if (found == graphs.end()) fail(KERF_INVALID_OP, "the graph '", def.graphs[i], "' is missing");
    std::swap(*found, graphs[i]);
  }
}

void check_and_complete(const OpDef& def, Op& op) {
  check_graph_names(def, op.graphs);
  if (def.fusion_class == FusionClass::wildcard) return;
  check_port_count(def.inputs, op.inputs.size(), "input");
  check_port_count(def.outputs, op.outputs.size(), "output");
  op.attrs = completed_attributes(def, op.attrs);
  const std::optional<Op> sample =
      has_symbolic_attributes(op) ? std::optional(with_sample_sizes(op)) : std::nullopt;
  if (def.check != nullptr) def.check(sample ? *sample : op);
  if (def.fusion_class == FusionClass::control) return complete_control_flow(op);
  if (def.fusion_class != FusionClass::custom) check_output_types_follow(def, op);
}

// A file repeats a tensor's shape at each use, and oneDNN's tools go by the producer's alone, so
// the copies in a file that was edited may be stale.
void drop_stale_shapes(std::vector<Op>& ops) {
  std::unordered_map<uint64_t, const LogicalTensor*> produced;
  for (const Op& op : ops) {
    for (const LogicalTensor& output : op.outputs) {
      if (output.has_dims()) produced.emplace(output.id, &output);
    }
  }
  for (Op& op : ops) {
    for (LogicalTensor& input : op.inputs) {
      const auto found = produced.find(input.id);
      if (found != produced.end() && input.dims != found->second->dims) {
        input = {.id = input.id, .type = input.type, .property = input.property};
      }
    }
  }
}

// Early files of oneDNN say Backprop for Backward, and Filters for Weights.
void rename_old_kind(std::string& kind) {
  if (find_op_def(kind) != nullptr) return;
  for (const auto& [old_word, word] :
       {std::pair<std::string_view, const char*>{"Backprop", "Backward"}, {"Filters", "Weights"}}) {
    if (const size_t at = kind.find(old_word); at != std::string::npos) {
      kind.replace(at, old_word.size(), word);
    }
  }
}

}  // namespace

void add_op(Graph& graph, Op op) {
  const OpDef& def = def_of(op);
  with_context([&] { check_and_complete(def, op); }, op);
  with_context([&] { check_state_rules(graph, op); }, op);
  const std::optional<uint64_t> wanted =
      def.fusion_class == FusionClass::end ? std::optional(op.inputs.front().id) : std::nullopt;
  graph.insert(std::move(op), infer_outputs);
  if (wanted) graph.mark_output(*wanted);
}

Graph graph_from_json(std::string_view text) {
  GraphFile file = parse_graph_json(text);
  drop_stale_shapes(file.ops);
  Graph graph;
  graph.math = file.math;
  for (const std::string& name : file.disabled_passes) graph.pipeline.set_allowed(name, false);
  for (Op& op : file.ops) {
    rename_old_kind(op.kind);
    add_op(graph, std::move(op));
  }
  for (const uint64_t id : file.output_ids) {
    // Files that were edited after oneDNN wrote them may list a tensor that is gone.
    if (graph.find_tensor(id)) graph.mark_output(id);
  }
  return graph;
}

}  // namespace kerf::impl
