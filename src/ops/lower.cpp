// Lowers a subgraph to a Program for concrete shapes.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "ops/inference.hpp"
#include "ops/op_context.hpp"
#include "ops/specialize.hpp"
#include "ops/state.hpp"
#include "ops/subgraph.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// The given tensors, in the order of the ports.
std::vector<LogicalTensor> match_ports(const std::vector<LogicalTensor>& ports,
                                       std::span<const LogicalTensor> given,
                                       std::string_view side) {
  std::unordered_map<uint64_t, const LogicalTensor*> by_id;
  for (const LogicalTensor& port : ports) by_id.emplace(port.id, nullptr);
  for (const LogicalTensor& tensor : given) {
    const auto found = by_id.find(tensor.id);
    if (found == by_id.end()) {
      fail(KERF_INVALID_ARGUMENT, "tensor ", tensor.id, " is not an ", side, " of the partition");
    }
    if (found->second != nullptr && *found->second != tensor) {
      fail(KERF_INVALID_ARGUMENT, "one ", side, " is given both as ", *found->second, " and as ",
           tensor);
    }
    validate(tensor);
    found->second = &tensor;
  }
  std::vector<LogicalTensor> matched;
  matched.reserve(ports.size());
  for (const LogicalTensor& port : ports) {
    const LogicalTensor* tensor = by_id.at(port.id);
    if (tensor == nullptr) {
      fail(KERF_INVALID_ARGUMENT, "the partition's ", side, " tensor ", port.id, " was not given");
    }
    matched.push_back(*tensor);
  }
  return matched;
}

// Keeps the given layout.
void merge_declared(LogicalTensor& given, const LogicalTensor& declared) {
  const auto merge_facts = [&] {
    merge_type(given, declared, KERF_INVALID_DATA_TYPE);
    merge_dims(given, declared, KERF_INVALID_SHAPE);
    merge_property(given, declared, KERF_INVALID_ARGUMENT);
  };
  with_context(merge_facts, "the graph and the given tensor differ");
  validate(given);
}

// Returns the strides, which an opaque tensor does not show.
Dims settle_layout(LogicalTensor& tensor, const Dims& order_if_any) {
  if (tensor.layout == Layout::any) {
    const bool row_major =
        order_if_any == identity_order(tensor.rank()) || element_count(tensor.dims) == 0;
    tensor.layout = row_major ? Layout::strided : Layout::opaque;
    if (!row_major) tensor.layout_id = opaque_layout_id(order_if_any);
  }
  Dims strides = concrete_strides(tensor);
  if (tensor.layout == Layout::strided) tensor.strides = strides;
  return strides;
}

class SubgraphLowering {
 public:
  explicit SubgraphLowering(Program& program) : program_(program), builder_(program) {}

  void add_ports(Lowered& given, const Subgraph& declared) {
    for (int port = 0; port < std::ssize(declared.inputs); ++port) {
      add_input(port, given.inputs[port], declared.inputs[port]);
    }
    for (int port = 0; port < std::ssize(declared.outputs); ++port) {
      expect_output(given.outputs[port], declared.outputs[port]);
    }
  }

  void add_input(int port, LogicalTensor& given, const LogicalTensor& declared) {
    if (!given.is_complete()) {
      fail(given.has_dims() ? KERF_INVALID_DATA_TYPE : KERF_INVALID_SHAPE, "the input ", given,
           " needs a type and dims to be compiled");
    }
    merge_declared(given, declared);
    const Dims strides = settle_layout(given, identity_order(given.rank()));
    const bool constant = given.property == Property::constant;
    values_[given.id] = {given, builder_.input(port, given.type, given.dims, strides, constant)};
  }

  // A given type takes part in inference, since some ops can give more than one.
  void expect_output(LogicalTensor& given, const LogicalTensor& declared) {
    merge_declared(given, declared);
    if (given.property == Property::host_scalar) {
      fail(KERF_INVALID_ARGUMENT, "the output ", given, " cannot be a host scalar");
    }
    values_[given.id] = {given};
  }

  void add_op(const Op& op, int32_t position) {
    const OpDef& def = def_of(op);
    if (def.fusion_class == FusionClass::end) return;
    if (def.fusion_class == FusionClass::assign) return add_write(op, position);
    if (def.lower == nullptr) fail(KERF_UNSUPPORTED, "only the caller can run it");
    const std::vector<LogicalTensor> outputs = inferred_outputs(op);
    std::vector<View> views;
    for (const LogicalTensor& input : op.inputs) views.push_back(values_.at(input.id).view);
    Lowering lowering{builder_, op.attrs, std::move(views), outputs};
    def.lower(lowering);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const View& result = lowering.results.at(i);
      if (result.dims != outputs[i].dims || result.type != outputs[i].type) {
        fail(KERF_INTERNAL_ERROR, "its lowering gives ", result, " for ", outputs[i]);
      }
      values_[outputs[i].id] = {outputs[i], result};
    }
  }

  void add_output(int port, LogicalTensor& tensor) {
    const Value& value = values_.at(tensor.id);
    tensor = value.facts;
    if (share_write(port, tensor)) return;
    builder_.output(port, value.view, settle_output(tensor, memory_order(value.view)));
  }

  // These two stand in for add_op and add_output where nothing is lowered.
  void complete_op(Op& op) {
    op.outputs = inferred_outputs(op);
    for (LogicalTensor& input : op.inputs) input = values_.at(input.id).facts;
    for (const LogicalTensor& output : op.outputs) values_[output.id] = {output};
  }
  void complete_output(LogicalTensor& tensor) const {
    tensor = values_.at(tensor.id).facts;
    settle_output(tensor, identity_order(tensor.rank()));
  }

 private:
  struct Value {
    LogicalTensor facts;
    View view;
  };

  std::vector<LogicalTensor> inferred_outputs(const Op& op) const {
    std::vector<const LogicalTensor*> inputs;
    inputs.reserve(op.inputs.size());
    for (const LogicalTensor& input : op.inputs) inputs.push_back(&values_.at(input.id).facts);
    std::vector<LogicalTensor> outputs = op.outputs;
    for (LogicalTensor& output : outputs) {
      const auto given = values_.find(output.id);
      // The layout of an inner tensor is Kerf's to choose.
      if (given == values_.end()) {
        output.strides.clear();
      } else {
        output = given->second.facts;
      }
    }
    infer_outputs(op, inputs, outputs);
    for (const LogicalTensor& output : outputs) validate(output);
    for (const LogicalTensor& output : outputs) {
      if (output.has_dims()) continue;
      fail(KERF_INVALID_SHAPE, "the dims of ", output,
           " do not follow from the inputs' dims and the attributes, so they must be declared");
    }
    return outputs;
  }

  static Dims settle_output(LogicalTensor& tensor, const Dims& order_if_any) {
    Dims strides = settle_layout(tensor, order_if_any);
    if (!has_distinct_elements(make_view(kNoBuffer, tensor.type, tensor.dims, strides))) {
      fail(KERF_INVALID_SHAPE, "the strides of the output ", tensor, " make its elements overlap");
    }
    return strides;
  }

  void add_write(const Op& op, int32_t position) {
    const Value& target = values_.at(op.inputs[0].id);
    const Value& value = values_.at(op.inputs[1].id);
    const std::array inputs{&target.facts, &value.facts};
    infer_outputs(op, inputs, {});
    check_writable(target.facts);
    if (!has_distinct_elements(target.view)) {
      fail(KERF_INVALID_SHAPE, "the strides of its target ", target.facts,
           " make its elements overlap");
    }
    builder_.output(-1, value.view, target.view.strides);
    View written = target.view;
    written.buffer = static_cast<BufferId>(program_.buffers.size() - 1);
    writes_of_value_.emplace(value.facts.id, program_.writes.size());
    program_.writes.push_back({.input = target.view.buffer, .value = written, .op = position});
  }

  // An output that is also assigned can stay in its target's memory, if it is laid out alike.
  bool share_write(int port, LogicalTensor& tensor) {
    const auto [first, last] = writes_of_value_.equal_range(tensor.id);
    for (auto entry = first; entry != last; ++entry) {
      InputWrite& write = program_.writes[entry->second];
      LogicalTensor settled = tensor;
      if (settled.layout == Layout::any) {
        settled.layout = Layout::strided;
        settled.strides = write.value.strides;
      }
      const Dims strides = settle_layout(settled, {});
      if (make_view(write.value.buffer, settled.type, settled.dims, strides) != write.value)
        continue;
      tensor = std::move(settled);
      write.output_port = port;
      return true;
    }
    return false;
  }

  Program& program_;
  ProgramBuilder builder_;
  std::unordered_multimap<uint64_t, size_t> writes_of_value_;
  std::unordered_map<uint64_t, Value> values_;
};

Lowered with_ports(const Subgraph& source, std::span<const LogicalTensor> inputs,
                   std::span<const LogicalTensor> outputs) {
  Lowered lowered{.program = {.math = source.math}};
  lowered.inputs = match_ports(source.inputs, inputs, "input");
  lowered.outputs = match_ports(source.outputs, outputs, "output");
  return lowered;
}

// The symbols take their values from the dims that the ports were given.
Subgraph without_symbols(Subgraph subgraph, Lowered& lowered) {
  SymbolValues values;
  values.bind(subgraph.inputs, lowered.inputs);
  values.bind(subgraph.outputs, lowered.outputs);
  // Incomplete inputs are refused later. No value can be asked for here, so nothing is finished.
  if (std::ranges::all_of(lowered.inputs, &LogicalTensor::is_complete)) {
    std::vector<LogicalTensor> ports = lowered.inputs;
    ports.insert(ports.end(), lowered.outputs.begin(), lowered.outputs.end());
    SymbolChecks(values).add_produced(subgraph.ops, ports);
  }
  substitute(subgraph, values);
  for (LogicalTensor& output : lowered.outputs) substitute(output, values);
  return subgraph;
}

}  // namespace

Lowered lower(const Subgraph& source, std::span<const LogicalTensor> inputs,
              std::span<const LogicalTensor> outputs) {
  Lowered lowered = with_ports(source, inputs, outputs);
  const std::optional<Subgraph> concrete =
      has_symbols(source) ? std::optional(without_symbols(source, lowered)) : std::nullopt;
  const Subgraph& subgraph = concrete ? *concrete : source;
  SubgraphLowering lowering(lowered.program);
  lowering.add_ports(lowered, subgraph);
  std::vector<Node>& nodes = lowered.program.nodes;
  size_t credited = 0;
  const auto credit_new_nodes = [&](int32_t op) {
    while (credited < nodes.size()) nodes[credited++].ops = {op};
  };
  std::unordered_map<uint64_t, int32_t> producers;
  for (int32_t position = 0; position < std::ssize(subgraph.ops); ++position) {
    const Op& op = subgraph.ops[position];
    with_context([&] { lowering.add_op(op, position); }, op);
    credit_new_nodes(position);
    for (const LogicalTensor& output : op.outputs) producers[output.id] = position;
  }
  for (int port = 0; port < std::ssize(subgraph.outputs); ++port) {
    lowering.add_output(port, lowered.outputs[port]);
    credit_new_nodes(producers.at(lowered.outputs[port].id));
  }
  return lowered;
}

Subgraph specialize(const Subgraph& source, std::span<const LogicalTensor> inputs,
                    std::span<const LogicalTensor> outputs) {
  Lowered ports = with_ports(source, inputs, outputs);
  Subgraph subgraph = has_symbols(source) ? without_symbols(source, ports) : source;
  SubgraphLowering lowering(ports.program);
  lowering.add_ports(ports, subgraph);
  for (Op& op : subgraph.ops) with_context([&] { lowering.complete_op(op); }, op);
  for (LogicalTensor& output : ports.outputs) lowering.complete_output(output);
  subgraph.inputs = std::move(ports.inputs);
  subgraph.outputs = std::move(ports.outputs);
  return subgraph;
}

}  // namespace kerf::impl
