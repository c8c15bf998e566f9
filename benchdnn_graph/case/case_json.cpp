#include "case/case_json.hpp"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "case/names.hpp"
#include "case/text_file.hpp"
#include "case/types.hpp"

namespace benchdnn {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestNesting = 64;
constexpr int kDeepestJson = 512;
constexpr int kMostOps = 1'000'000;

// As within(), for the JSON library's errors too.
template <class Read>
auto reading(const std::string& place, const Read& read) {
  try {
    return within(place, read);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    reject(place, ": ", message.substr(message.find("] ") + 2));
  }
}

template <class T>
T pick(const Json& object, const char* key, const char* fallback, const Names<T>& choices) {
  return within(concat("unknown ", key),
                [&] { return value_of(object.value(key, fallback), choices); });
}

// Early versions of oneDNN Graph had "Backprop" for "Backward", and "Filters" for "Weights".
std::string modern_kind(std::string kind) {
  if (kind.ends_with("BackpropFilters")) kind.replace(kind.find("Filters"), kind.size(), "Weights");
  const size_t old = kind.find("Backprop");
  return old == std::string::npos ? kind : kind.replace(old, 8, "Backward");
}

const Json::array_t& as_list(const Json& value) {
  if (!value.is_array()) reject("expected a list, not ", value.type_name());
  return value.get_ref<const Json::array_t&>();
}

// The JSON library would silently truncate 1.5, and wrap what is out of range.
int64_t as_integer(const Json& value) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<int64_t>() < 0)) {
    reject("expected a 64-bit integer, not ", value.is_primitive() ? value.dump() : "a structure");
  }
  return value.get<int64_t>();
}

uint64_t as_id(const Json& value) {
  if (!value.is_number_unsigned()) reject("an id must be a non-negative integer");
  return value.get<uint64_t>();
}

Dims as_integers(const Json& list) {
  Dims values;
  for (const Json& value : as_list(list)) values.push_back(as_integer(value));
  return values;
}

// JSON has no number for an infinity or NaN, so those come as text.
float as_real(const Json& value) {
  if (value == "nan") return NAN;
  if (value == "inf") return HUGE_VALF;
  if (value == "-inf") return -HUGE_VALF;
  return value.get<float>();
}

bool as_flag(const Json& value) {
  if (value == true || value == 1 || value == "true") return true;
  if (value == false || value == 0 || value == "false") return false;
  reject("expected true, false, 0 or 1");
}

Attribute read_attribute(const Json& attribute) {
  const std::string type = attribute.at("type");
  const Json& value = attribute.at("value");
  if (type == "bool") return as_flag(value);
  if (type == "s64") return as_integer(value);
  if (type == "f32") return as_real(value);
  if (type == "string") return value.get<std::string>();
  if (type == "s64[]") return as_integers(value);
  if (type != "f32[]") reject("unknown type \"", type, "\"");
  std::vector<float> values;
  for (const Json& element : as_list(value)) values.push_back(as_real(element));
  return values;
}

Tensor read_tensor(const Json& object) {
  Tensor tensor{.id = as_id(object.at("id"))};
  reading(concat("tensor ", tensor.id), [&] {
    const std::string type = object.value("dtype", "undef");
    tensor.type = type == "undef" ? KERF_TYPE_UNKNOWN : type_named(type);
    tensor.property = pick(object, "property_type", "undef", kPropertyNames);
    tensor.dims = as_integers(object.value("shape", Json::array({KERF_UNKNOWN_DIM})));
    if (tensor.dims.size() > KERF_MAX_RANK) reject("the rank is over ", KERF_MAX_RANK);
    for (int64_t& dim : tensor.dims) dim = std::max<int64_t>(dim, KERF_UNKNOWN_DIM);
    // The format writes an unknown rank as one unknown dim.
    tensor.has_rank = tensor.dims != Dims{KERF_UNKNOWN_DIM};
    if (!tensor.has_rank) tensor.dims.clear();
    // An opaque layout means something only to the process that wrote the file.
    const bool strided =
        pick<bool>(object, "layout_type", "strided",
                   {{"strided", true}, {"any", false}, {"opaque", false}, {"undef", false}});
    const Dims strides = as_integers(object.value("stride", Json::array()));
    const auto unknown = std::ranges::count_if(strides, [](int64_t s) { return s < 0; });
    if (!strided || !tensor.has_rank || unknown == std::ssize(strides)) return;
    if (unknown > 0 || strides.size() != tensor.dims.size()) {
      reject("stride ", to_text(strides), " does not fit shape ", to_text(tensor.dims));
    }
    tensor.strides = strides;
  });
  return tensor;
}

std::vector<Tensor> read_tensors(const Json& list) {
  std::vector<Tensor> tensors;
  for (const Json& port : as_list(list)) tensors.push_back(read_tensor(port));
  return tensors;
}

Op read_op(const Json& object, int depth);

// Adds the tensors that the graph takes from outside to `outer`.
Nested read_nested(const Json& object, int depth, std::map<uint64_t, Tensor>& outer) {
  if (depth > kDeepestNesting) reject("graphs may be nested at most ", kDeepestNesting, " deep");
  Case inner;
  for (const Json& op : as_list(object.at("graph"))) inner.ops.push_back(read_op(op, depth));
  sort_ops(inner);
  Nested nested{.parameters = read_tensors(object.value("parameters", Json::array())),
                .results = read_tensors(object.at("results"))};
  for (const Tensor& result : nested.results) inner.ops.push_back({.inputs = {result}});
  std::map<uint64_t, Tensor> entering = inner.inputs();
  for (const Tensor& parameter : nested.parameters) entering.erase(parameter.id);
  outer.merge(entering);
  inner.ops.resize(inner.ops.size() - nested.results.size());
  nested.ops = std::move(inner.ops);
  return nested;
}

// A file need not list the outer tensors among the op's inputs.
void read_graphs(const Json& graphs, int depth, Op& op) {
  std::map<uint64_t, Tensor> outer;
  size_t operands = 1;
  for (const auto& item : graphs.items()) {
    const Nested& nested = op.graphs[item.key()] =
        reading("graph " + item.key(), [&] { return read_nested(item.value(), depth, outer); });
    operands = std::max(operands, nested.parameters.size());
  }
  if (op.inputs.size() < operands) reject("it needs at least ", operands, " inputs");
  for (size_t port = operands; port < op.inputs.size(); ++port) outer.erase(op.inputs[port].id);
  for (const auto& [id, tensor] : outer) op.inputs.push_back(tensor);
}

Op read_op(const Json& object, int depth) {
  Op op{.id = as_id(object.at("id")),
        .kind = modern_kind(object.at("kind")),
        .name = object.value("name", "")};
  reading(op.label(), [&] {
    if (object.contains("attrs")) {
      for (const auto& item : object.at("attrs").items()) {
        op.attributes[item.key()] =
            reading("attribute " + item.key(), [&] { return read_attribute(item.value()); });
      }
    }
    op.inputs = read_tensors(object.at("inputs"));
    op.outputs = read_tensors(object.at("outputs"));
    if (object.contains("graphs")) read_graphs(object.at("graphs"), depth + 1, op);
  });
  return op;
}

// `range` is such as "1..512", and either end may be missing.
void check_range(const std::string& name, int64_t value, const std::string& range) {
  const std::string highest = range.substr(range.find("..") + 2);
  if (value < std::strtoll(range.c_str(), nullptr, 10) ||
      (!highest.empty() && value > std::strtoll(highest.c_str(), nullptr, 10))) {
    reject("--symbols: the symbol ", name, " is ", value, ", which is outside its range, ", range);
  }
}

// Of a formula such as "2*seq[1..512]+1". Kerf does the arithmetic.
int64_t size_of(std::string formula, bool is_extent, const Symbols& symbols,
                std::set<std::string>& used) {
  static const std::string kInNames =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  int64_t size = 0;
  if (kerf_size_from_text(&size, formula.c_str()) != KERF_SUCCESS) reject(kerf_last_error());
  std::erase(formula, ' ');
  std::string numbers;
  for (size_t at = 0; at < formula.size();) {
    const size_t end = std::clamp(formula.find_first_not_of(kInNames, at), at + 1, formula.size());
    std::string word = formula.substr(at, end - at);
    at = end;
    const bool is_name = kInNames.find(word[0], 10) != std::string::npos;
    if (is_name && formula[at] != '(') {
      if (!symbols.contains(word)) reject("the symbol ", word, " needs a value from --symbols");
      if (formula[at] == '[') {
        const size_t close = formula.find(']', at);
        check_range(word, symbols.at(word), formula.substr(at + 1, close - at - 1));
        at = close + 1;
      }
      used.insert(word);
      word = concat(symbols.at(word));
    }
    numbers += word;
  }
  if (kerf_size_from_text(&size, numbers.c_str()) != KERF_SUCCESS) reject(kerf_last_error());
  const bool has_symbols = numbers != formula;
  if (is_extent && has_symbols && size < 0) reject("--symbols: the size ", formula, " is ", size);
  return size;
}

// In these a negative number is a code, such as a reshape's -1, which a formula must not give.
bool holds_extents(std::string_view key) {
  return key.ends_with("shape") || key == "sizes" || key == "k";
}

Json without_symbols(Json document, const Symbols& symbols) {
  struct Place {
    Json* value;
    bool holds_sizes;
    bool holds_extents;
  };
  std::set<std::string> used;
  std::vector<Place> pending{{&document, false, false}};
  while (!pending.empty()) {
    const auto [value, sizes, extents] = pending.back();
    pending.pop_back();
    if (value->is_string() && sizes) *value = size_of(*value, extents, symbols, used);
    if (!value->is_structured()) continue;
    // As for Kerf, a member that is null is absent.
    if (auto* members = value->get_ptr<Json::object_t*>())
      std::erase_if(*members, [](const auto& member) { return member.second.is_null(); });
    const bool is_integer_attribute =
        value->contains("type") && ((*value)["type"] == "s64" || (*value)["type"] == "s64[]");
    for (auto item = value->begin(); item != value->end(); ++item) {
      if (value->is_array()) {
        pending.push_back({&*item, sizes, extents});
      } else if (is_integer_attribute) {
        pending.push_back({&*item, item.key() == "value", extents});
      } else {
        pending.push_back({&*item, item.key() == "shape", holds_extents(item.key())});
      }
    }
  }
  for (const auto& [name, value] : symbols) {
    if (!used.contains(name)) reject("--symbols: the graph has no symbol ", name);
  }
  return document;
}

// The JSON library copies values by recursion, and takes 70 bytes for each bracket.
void check_limits(std::string_view text) {
  int depth = 0;
  int ops = 0;
  const char* string = nullptr;  // where the open one begins
  std::string_view key;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    if (string != nullptr) {
      if (*at == '"') key = {std::exchange(string, nullptr), at};
      if (*at == '\\' && at + 1 < end) ++at;
    } else if (*at == '"') {
      string = at + 1;
    } else if (*at == ']' || *at == '}') {
      --depth;
    } else if ((*at == '[' || *at == '{') && ++depth > kDeepestJson) {
      reject("over the limit of ", kDeepestJson, " levels of JSON arrays and objects");
    } else if (*at == ':' && key == "kind" && depth % 4 == 3 && ++ops > kMostOps) {
      // An op lies 3 levels deep, and 4 more for each graph around it.
      reject("over the limit of ", kMostOps, " ops");
    }
  }
}

Case read_graph(const Json& document) {
  Case graph;
  for (const Json& op : as_list(document.at("graph"))) graph.ops.push_back(read_op(op, 0));
  graph.math_mode = pick(document, "fpmath_mode", "strict", kMathModeNames);
  graph.math_mode_covers_integers = as_flag(document.value("fpmath_mode_apply_to_int", Json(0)));
  const Json outputs = document.value("output_ports", Json::array());
  for (const Json& id : as_list(outputs)) graph.listed_outputs.insert(as_id(id));
  graph.disabled_passes = document.value("disabled_passes", graph.disabled_passes);
  sort_ops(graph);
  if (graph.results().empty()) reject("no op produces a result");
  return graph;
}

}  // namespace

Case parse_case(std::string_view text, const Symbols& symbols) {
  return reading("not a valid graph", [&] {
    check_limits(text);
    return read_graph(without_symbols(Json::parse(text), symbols));
  });
}

Case read_case(const std::filesystem::path& path, const Symbols& symbols) {
  return parse_case(read_text(path), symbols);
}

}  // namespace benchdnn
