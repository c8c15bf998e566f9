#include "ir/json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ir/json_values.hpp"
#include "ir/limits.hpp"
#include "ir/symbol.hpp"

namespace kerf::impl {
namespace json {

// oneDNN's spelling of an unknown dim or stride. As a shape's only entry it is an unknown rank, so
// Kerf's own -1 is read too, and written for the one unknown dim of a vector.
constexpr int64_t kUnknownInFile = INT64_MIN;
// The release of oneDNN whose format is written.
constexpr const char* kFormatVersion = "3.13.0";
// In the order of kerf_math_mode.
constexpr std::array<std::string_view, 5> kMathModes{"strict", "tf32", "bf16", "f16", "any"};

void fail_expecting(std::string_view what, const Json& found) {
  fail(KERF_INVALID_FORMAT, "expected ", what, ", found ",
       found.is_structured() ? concat("an ", found.type_name()) : found.dump());
}

const Json* find_member(const Json& object, const char* key) {
  if (!object.is_object()) fail_expecting("an object", object);
  const auto found = object.find(key);
  return found != object.end() && !found->is_null() ? &*found : nullptr;
}

std::string read_string(const Json& value) {
  if (!value.is_string()) fail_expecting("a string", value);
  return value.get<std::string>();
}

uint64_t read_id(const Json& value) {
  if (!value.is_number_unsigned()) fail_expecting("an integer from 0 to 2^64 - 1", value);
  return value.get<uint64_t>();
}

int64_t read_integer(const Json& value) {
  if (value.is_string()) return parse_size(read_string(value));
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() && value.get<uint64_t>() > uint64_t{INT64_MAX})) {
    fail_expecting("a signed 64-bit integer", value);
  }
  return value.get<int64_t>();
}

Dims read_integers(const Json& list) { return Dims(read_list<read_integer>(list)); }

// JSON has no number for an infinity or NaN, so those are strings.
float read_real(const Json& value) {
  if (value.is_number()) return value.get<float>();
  const std::string text = value.is_string() ? read_string(value) : "";
  if (text == "nan") return std::numeric_limits<float>::quiet_NaN();
  if (text != "inf" && text != "-inf") fail_expecting("a number", value);
  return std::numeric_limits<float>::infinity() * (text == "inf" ? 1.0F : -1.0F);
}

bool read_boolean(const Json& value) {
  const std::string text = value.is_structured() ? "" : value.dump();
  if (text == "1" || text == "true" || text == R"("true")") return true;
  if (text == "0" || text == "false" || text == R"("false")") return false;
  fail_expecting("0, 1, true or false", value);
}

kerf_math_mode read_math_mode(const Json& value) {
  const auto* found = std::ranges::find(kMathModes, read_string(value));
  if (found == kMathModes.end()) fail_expecting("strict, tf32, bf16, f16 or any", value);
  return static_cast<kerf_math_mode>(found - kMathModes.begin());
}

DataType read_data_type(const Json& value) {
  const std::string name = read_string(value);
  if (const std::optional<DataType> type = data_type_named(name)) return *type;
  if (name.starts_with("f8_")) fail(KERF_UNSUPPORTED, "Kerf has no data type ", name);
  fail_expecting("a data type", value);
}

// "undef" stands for the default, which comes first.
template <class Enum, Enum... kValues>
Enum read_enum(const Json& value) {
  const std::string name = read_string(value);
  for (const Enum candidate : {kValues...}) {
    if (name == "undef" || name == to_text(candidate)) return candidate;
  }
  fail_expecting(concat(concat(kValues, ", ")..., "or undef"), value);
}

LogicalTensor read_tensor(const Json& object) {
  LogicalTensor tensor{.id = member(object, "id", read_id), .dims = {kUnknownInFile}};
  optional_member(object, "dtype", read_data_type, tensor.type);
  optional_member(object, "shape", read_integers, tensor.dims);
  optional_member(object, "layout_type",
                  read_enum<Layout, Layout::strided, Layout::any, Layout::opaque>, tensor.layout);
  optional_member(
      object, "property_type",
      read_enum<Property, Property::variable, Property::constant, Property::host_scalar>,
      tensor.property);
  tensor.has_rank = tensor.dims != Dims{kUnknownInFile};
  if (!tensor.has_rank) tensor.dims.clear();
  if (tensor.layout == Layout::strided) {
    optional_member(object, "stride", read_integers, tensor.strides);
  }
  std::ranges::replace(tensor.dims, kUnknownInFile, kUnknownDim);
  std::ranges::replace(tensor.strides, kUnknownInFile, kUnknownDim);
  if (std::ranges::count(tensor.strides, kUnknownDim) == tensor.strides.rank()) {
    tensor.strides.clear();
  }
  if (tensor.layout == Layout::opaque) {
    // oneDNN does not write which of its opaque layouts it means.
    optional_member(object, "layout_id", read_id, tensor.layout_id);
    if (tensor.layout_id == 0) tensor.layout = Layout::any;
  }
  return tensor;
}

AttrValue read_attribute(const Json& object) {
  const std::string type = member(object, "type", read_string);
  if (type == to_text(AttrType::boolean)) return member(object, "value", read_boolean);
  if (type == to_text(AttrType::integer)) return member(object, "value", read_integer);
  if (type == to_text(AttrType::real)) return member(object, "value", read_real);
  if (type == to_text(AttrType::string)) return member(object, "value", read_string);
  if (type == to_text(AttrType::integers)) return member(object, "value", read_integers);
  if (type == to_text(AttrType::reals)) return member(object, "value", read_list<read_real>);
  fail_expecting("the type bool, s64, f32, string, s64[] or f32[]", type);
}

Attributes read_attributes(const Json& object) {
  if (!object.is_object()) fail_expecting("an object", object);
  kAttributeLimit.check(object.size(), KERF_INVALID_FORMAT);
  Attributes attrs;
  for (auto item = object.begin(); item != object.end(); ++item) {
    attrs.set(item.key(), with_context([&] { return read_attribute(*item); }, item.key()));
  }
  return attrs;
}

std::vector<Op> read_ops(const Json& holder, int depth);

std::vector<NestedGraph> read_graphs(const Json& object, int depth) {
  if (depth > kDeepestNesting) {
    fail(KERF_INVALID_FORMAT, "graphs may be nested at most ", kDeepestNesting, " deep");
  }
  if (!object.is_object()) fail_expecting("an object", object);
  std::vector<NestedGraph> graphs;
  for (auto item = object.begin(); item != object.end(); ++item) {
    NestedGraph& graph = graphs.emplace_back(NestedGraph{.name = item.key()});
    const auto read = [&] {
      optional_member(*item, "parameters", read_list<read_tensor>, graph.parameters);
      graph.results = member(*item, "results", read_list<read_tensor>);
      graph.ops = std::make_shared<std::vector<Op>>(read_ops(*item, depth));
    };
    with_context(read, item.key());
  }
  return graphs;
}

Op read_op(const Json& object, int depth) {
  Op op{{.id = member(object, "id", read_id), .kind = member(object, "kind", read_string)}};
  const auto read_rest = [&] {
    optional_member(object, "name", read_string, op.name);
    optional_member(object, "attrs", read_attributes, op.attrs);
    const auto read_nested = [&](const Json& graphs) { return read_graphs(graphs, depth + 1); };
    optional_member(object, "graphs", read_nested, op.graphs);
    op.inputs = member(object, "inputs", read_list<read_tensor>);
    op.outputs = member(object, "outputs", read_list<read_tensor>);
  };
  with_context(read_rest, op);
  return op;
}

std::vector<Op> read_ops(const Json& holder, int depth) {
  const auto read_one = [&](const Json& object) { return read_op(object, depth); };
  return member(holder, "graph", [&](const Json& list) { return read_items(list, read_one); });
}

// A parsed document takes many times the memory of its text, so the limits are checked before.
// Whether the text is JSON at all is the parser's to say.
static void check_limits(std::string_view text) {
  kJsonSizeLimit.check(text.size(), KERF_INVALID_FORMAT);
  size_t depth = 0;
  size_t ops = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '[' || text[at] == '{') {
      kJsonDepthLimit.check(++depth, KERF_INVALID_FORMAT);
    } else if ((text[at] == ']' || text[at] == '}') && depth > 0) {
      --depth;
    } else if (text[at] == '"') {
      const size_t begin = ++at;
      while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
      // An op lies 3 levels deep, and 4 more for each graph around it.
      if (depth % 4 != 3 || text.substr(begin, at - begin) != "kind") continue;
      const size_t next = text.find_first_not_of(" \t\r\n", at + 1);
      if (next < text.size() && text[next] == ':') kOpLimit.check(++ops, KERF_INVALID_FORMAT);
    }
  }
}

Json parse(std::string_view text) {
  check_limits(text);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail(KERF_INVALID_FORMAT, "it is UTF-16; save it as UTF-8");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    // The library's own error code comes first, in brackets.
    fail(KERF_INVALID_FORMAT, message.substr(message.find(' ') + 1));
  }
}

GraphFile read_file(std::string_view text) {
  const Json root = parse(text);
  GraphFile file{.ops = read_ops(root, 0)};
  optional_member(root, "fpmath_mode", read_math_mode, file.math.mode);
  optional_member(root, "fpmath_mode_apply_to_int", read_boolean, file.math.apply_to_int);
  optional_member(root, "output_ports", read_list<read_id>, file.output_ids);
  optional_member(root, "disabled_passes", read_list<read_string>, file.disabled_passes);
  kDisabledPassLimit.check(file.disabled_passes.size(), KERF_INVALID_FORMAT);
  return file;
}

Json written(bool value) { return value ? 1 : 0; }
Json written(int64_t value) {
  return is_symbolic(value) ? Json(symbolic_text(value)) : Json(value);
}
Json written(const std::string& value) { return value; }

Json written(float value) {
  if (std::isnan(value)) return "nan";
  return std::isinf(value) ? Json(value > 0 ? "inf" : "-inf") : Json(value);
}

template <class Number>
Json written(const std::vector<Number>& values) {
  Json list = Json::array();
  for (const Number value : values) list.push_back(written(value));
  return list;
}

Json written_dims(Dims dims) {
  if (dims.rank() > 1) std::ranges::replace(dims, kUnknownDim, kUnknownInFile);
  return written(dims);
}

Json written_tensor(const LogicalTensor& tensor) {
  const Json unknown = Json::array({kUnknownInFile});
  Json object;
  object["id"] = tensor.id;
  object["dtype"] = to_text(tensor.type);
  object["shape"] = tensor.has_rank ? written_dims(tensor.dims) : unknown;
  const bool has_strides = !tensor.strides.empty() || tensor.rank() == 0;
  object["stride"] = has_strides ? written_dims(tensor.strides) : unknown;
  const bool undefined = tensor.layout == Layout::strided && !has_strides;
  object["layout_type"] = undefined ? "undef" : to_text(tensor.layout);
  if (tensor.layout == Layout::opaque) object["layout_id"] = tensor.layout_id;
  object["property_type"] = to_text(tensor.property);
  return object;
}

Json written_ports(const std::vector<LogicalTensor>& ports) {
  Json list = Json::array();
  for (const LogicalTensor& tensor : ports) list.push_back(written_tensor(tensor));
  return list;
}

Json written_op(const Op& op) {
  Json object;
  object["id"] = op.id;
  object["name"] = op.name;
  object["kind"] = op.kind;
  object["attrs"] = Json::object();
  for (const auto& [name, value] : op.attrs) {
    Json& attr = object["attrs"][name];
    attr["type"] = to_text(type_of(value));
    attr["value"] = std::visit([](const auto& held) { return written(held); }, value);
  }
  object["inputs"] = written_ports(op.inputs);
  object["outputs"] = written_ports(op.outputs);
  for (const NestedGraph& graph : op.graphs) {
    Json& nested = object["graphs"][graph.name];
    nested["parameters"] = written_ports(graph.parameters);
    nested["results"] = written_ports(graph.results);
    nested["graph"] = Json::array();
    for (const Op& inner : *graph.ops) nested["graph"].push_back(written_op(inner));
  }
  return object;
}

// A name may be any bytes, but JSON is UTF-8.
std::string op_line(const Op& op) {
  return written_op(op).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace json

using namespace json;

GraphFile parse_graph_json(std::string_view text) {
  return with_context([&] { return read_file(text); }, "cannot read the graph's JSON");
}

std::string to_json(const Graph& graph) {
  std::vector<uint64_t> inputs;
  std::vector<uint64_t> outputs;
  for (TensorIndex index = 0; index < graph.tensor_count(); ++index) {
    const GraphTensor& tensor = graph.tensor(index);
    if (tensor.producer == kNoOp) inputs.push_back(tensor.facts.id);
    if (tensor.marked || tensor.consumers.empty()) outputs.push_back(tensor.facts.id);
  }
  std::ranges::sort(inputs);
  std::ranges::sort(outputs);
  Json head;
  head["version"] = kFormatVersion;
  head["engine_kind"] = "cpu";  // oneDNN requires one; a Kerf graph has none
  head["fpmath_mode"] = kMathModes.at(graph.math.mode);
  head["fpmath_mode_apply_to_int"] = graph.math.apply_to_int ? "true" : "false";
  head["input_ports"] = inputs;
  head["output_ports"] = outputs;
  if (!graph.pipeline.disabled.empty()) head["disabled_passes"] = graph.pipeline.disabled;
  std::string text = head.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.pop_back();  // the closing brace
  text += R"(,"graph":[)";
  for (const OpIndex index : graph.topological_order()) {
    text += text.ends_with('[') ? "\n" : ",\n";
    text += op_line(graph.described_op(index));
  }
  text += "\n]}\n";
  return text;
}

}  // namespace kerf::impl
