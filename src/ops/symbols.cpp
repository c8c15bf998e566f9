#include "ops/symbols.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/inference.hpp"
#include "ops/op_context.hpp"

namespace kerf::impl {
namespace {

// The attributes that may be symbolic, of whichever op has them. Patterns read none of them.
constexpr auto kSizeAttributes =
    std::to_array<std::string_view>({"shape", "starts", "ends", "sizes", "k", "start", "step",
                                     "integer_value", "src_shape", "dst_shape", "weights_shape"});

// Kerf does not know what these ops' integers mean.
bool takes_any_sizes(const OpSpec& op) {
  const FusionClass fusion_class = def_of(op).fusion_class;
  return fusion_class == FusionClass::wildcard || fusion_class == FusionClass::custom;
}

bool is_size_attribute(const OpSpec& op, std::string_view name) {
  return takes_any_sizes(op) || (op.kind == "Pad" && name.starts_with("pads_")) ||
         std::ranges::find(kSizeAttributes, name) != kSizeAttributes.end();
}

// In these, a negative number is an error or a code, such as a reshape's -1.
bool holds_extents(std::string_view name) {
  return name.ends_with("shape") || name == "sizes" || name == "k";
}

std::string first_without_value(int64_t size, const SymbolValues& values) {
  std::vector<Symbol> symbols;
  collect_symbols(size, symbols);
  std::erase_if(symbols, [&](const Symbol& it) { return values.evaluate(make_symbol(it)); });
  // A name may have one value only by two ranges together.
  return symbols.empty() ? symbolic_text(size) : symbols.front().name;
}

void replace_in_attributes(OpSpec& op, const auto& value_of) {
  const Attributes before = op.attrs;
  for (const auto& [name, value] : before) {
    const std::span<const int64_t> sizes = integers_of(value);
    if (!any_symbolic(sizes)) continue;
    Dims numbers(sizes.begin(), sizes.end());
    for (int64_t& size : numbers) {
      if (is_symbolic(size)) size = value_of(name, size);
    }
    op.attrs.set(name, type_of(value) == AttrType::integer ? AttrValue(numbers[0]) : numbers);
  }
}

void substitute(Op& op, const SymbolValues& values) {
  for (LogicalTensor& tensor : op.inputs) substitute(tensor, values);
  for (LogicalTensor& tensor : op.outputs) substitute(tensor, values);
  for (NestedGraph& nested : op.graphs) {
    for (LogicalTensor& tensor : nested.parameters) substitute(tensor, values);
    for (LogicalTensor& tensor : nested.results) substitute(tensor, values);
    auto ops = std::make_shared<std::vector<Op>>(*nested.ops);
    for (Op& inner : *ops) substitute(inner, values);
    nested.ops = std::move(ops);
  }
  if (!has_symbolic_attributes(op)) return;
  const auto value_of = [&](const std::string& name, int64_t size) {
    const std::optional<int64_t> value = values.evaluate(size);
    if (!value) {
      fail(KERF_INVALID_SHAPE, "the attribute '", name, "' needs the symbol ",
           first_without_value(size, values), ", which no input's dims tell; give its value");
    }
    if (*value < 0 && !takes_any_sizes(op) && holds_extents(name)) {
      fail(KERF_INVALID_SHAPE, "the size ", symbolic_text(size), " in the attribute '", name,
           "' is ", *value);
    }
    return *value;
  };
  const auto replace = [&] {
    replace_in_attributes(op, value_of);
    if (const auto check = def_of(op).check) check(op);
  };
  with_context(replace, static_cast<const OpSpec&>(op));
}

}  // namespace

std::span<const int64_t> integers_of(const AttrValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return {number, 1};
  if (const auto* numbers = std::get_if<Dims>(&value)) return *numbers;
  return {};
}

bool has_symbolic_attributes(const OpSpec& op) {
  return std::ranges::any_of(op.attrs, [](const Attributes::Entry& attr) {
    return any_symbolic(integers_of(attr.second));
  });
}

bool has_symbols(const Subgraph& subgraph) {
  const auto is_named = [](const LogicalTensor& tensor) { return any_symbolic(tensor.dims); };
  return std::ranges::any_of(subgraph.ops, [&](const Op& op) {
    return has_symbolic_attributes(op) || std::ranges::any_of(op.inputs, is_named) ||
           std::ranges::any_of(op.outputs, is_named);
  });
}

void collect_symbols(const Op& op, std::vector<Symbol>& symbols) {
  for (const std::vector<LogicalTensor>* side : {&op.inputs, &op.outputs}) {
    for (const LogicalTensor& tensor : *side) {
      for (const int64_t dim : tensor.dims) collect_symbols(dim, symbols);
    }
  }
  for (const auto& [name, value] : op.attrs) {
    for (const int64_t size : integers_of(value)) collect_symbols(size, symbols);
  }
  for (const NestedGraph& nested : op.graphs) {
    Op ports;
    ports.inputs = nested.parameters;
    ports.outputs = nested.results;
    collect_symbols(ports, symbols);
    for (const Op& inner : *nested.ops) collect_symbols(inner, symbols);
  }
}

Op with_sample_sizes(Op op) {
  replace_in_attributes(op, [&](const std::string& name, int64_t size) {
    const std::string& text = symbolic_text(size);
    if (is_size_attribute(op, name)) return 1;
    fail(KERF_INVALID_OP, "the attribute '", name, "' must hold numbers, not the symbolic ", text);
  });
  return op;
}

Dims outline_of_outputs(const OpSpec& op, std::span<const LogicalTensor* const> inputs) {
  const int source_rank = inputs.empty() ? 0 : inputs.front()->rank();
  if (!op.attrs.has("shape")) return Dims(source_rank, kUnknownDim);
  Dims dims = op.attrs.integers("shape");
  if (op.kind == "Broadcast") return Dims(std::max(source_rank, dims.rank()), kUnknownDim);
  const bool copies_zeros = op.attrs.has("special_zero") && op.attrs.boolean("special_zero");
  for (int64_t& dim : dims) {
    if (dim < 0 || (dim == 0 && copies_zeros)) dim = kUnknownDim;
  }
  return dims;
}

void substitute(LogicalTensor& tensor, const SymbolValues& values) {
  for (int64_t& dim : tensor.dims) {
    if (!is_symbolic(dim)) continue;
    const std::optional<int64_t> value = values.evaluate(dim);
    if (value && *value < 0) {
      fail(KERF_INVALID_SHAPE, "the dim ", symbolic_text(dim), " of tensor ", tensor.id, " is ",
           *value);
    }
    dim = value.value_or(kUnknownDim);
  }
}

void substitute(Subgraph& subgraph, const SymbolValues& values) {
  for (LogicalTensor& tensor : subgraph.inputs) substitute(tensor, values);
  for (LogicalTensor& tensor : subgraph.outputs) substitute(tensor, values);
  for (Op& op : subgraph.ops) substitute(op, values);
}

void SymbolChecks::add(const LogicalTensor& declared, const LogicalTensor& actual) {
  if (!any_symbolic(declared.dims)) return;
  values_.bind({&declared, 1}, {&actual, 1});
  declared_.push_back(declared);
  actual_.push_back(actual);
}

void SymbolChecks::add_produced(std::span<const Op> ops, std::span<const LogicalTensor> ports) {
  const auto names_a_dim = [](const Op& op) {
    return std::ranges::any_of(op.outputs,
                               [](const LogicalTensor& it) { return any_symbolic(it.dims); });
  };
  while (!ops.empty() && !names_a_dim(ops.back())) ops = ops.first(ops.size() - 1);
  if (ops.empty()) return;
  std::unordered_map<uint64_t, LogicalTensor> facts;
  for (const LogicalTensor& port : ports) facts[port.id] = port;
  for (const Op& declared : ops) {
    Op op = declared;
    // Without their symbols' values, so that a conflict is found by the check that names them.
    for (LogicalTensor& output : op.outputs) substitute(output, {});
    substitute(op, values_);
    std::vector<const LogicalTensor*> inputs;
    inputs.reserve(op.inputs.size());
    for (const LogicalTensor& input : op.inputs) inputs.push_back(&facts.at(input.id));
    for (LogicalTensor& output : op.outputs) {
      const auto given = facts.find(output.id);
      if (given != facts.end() && output.type == DataType::unknown) {
        output.type = given->second.type;
      }
    }
    with_context([&] { infer_outputs(op, inputs, op.outputs); }, op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      add(declared.outputs[i], op.outputs[i]);
      LogicalTensor& known = facts[op.outputs[i].id] = declared.outputs[i];
      substitute(known, values_);
      known.type = op.outputs[i].type;
      merge_dims(known, op.outputs[i], KERF_INVALID_SHAPE);
    }
  }
}

void SymbolChecks::finish() {
  values_.bind(declared_, actual_);
  for (const LogicalTensor& tensor : declared_) {
    for (const int64_t dim : tensor.dims) {
      if (values_.evaluate(dim)) continue;
      fail(KERF_INVALID_SHAPE, "the dim ", symbolic_text(dim), " of tensor ", tensor.id,
           " needs the symbol ", first_without_value(dim, values_),
           ", which no dims tell; give its value");
    }
  }
}

}  // namespace kerf::impl
