#include "ops/add_op.hpp"

#include <algorithm>
#include <functional>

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

}  // namespace kerf::impl
