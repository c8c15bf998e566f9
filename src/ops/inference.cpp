#include "ops/inference.hpp"

#include <algorithm>

#include "ops/control_flow.hpp"
#include "ops/op_context.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

using Inputs = std::span<const LogicalTensor* const>;

void check_type(const OpDef& def, const PortDef& port, const LogicalTensor& tensor, Inputs inputs) {
  if (tensor.type == DataType::unknown) return;
  if ((port.types & type_bit(tensor.type)) == 0) {
    fail(KERF_INVALID_DATA_TYPE, port.name, " is ", tensor, " but its type must be ",
         type_names(port.types));
  }
  if (port.same_as == PortDef::kNoPort) return;
  const LogicalTensor& model = *inputs[port.same_as];
  if (model.type != DataType::unknown && model.type != tensor.type) {
    fail(KERF_INVALID_DATA_TYPE, port.name, " is ", tensor, " but must have the type of ",
         def.inputs[port.same_as].name, ", which is ", model);
  }
}

void check_types_mix(const LogicalTensor& a, const LogicalTensor& b) {
  if (a.type == DataType::unknown || b.type == DataType::unknown) return;
  if (a.type != b.type && !(is_floating(a.type) && is_floating(b.type))) {
    fail(KERF_INVALID_DATA_TYPE, a, " and ", b, " must have one type, or both be floating");
  }
}

DataType followed_type(const PortDef& port, const LogicalTensor& output, Inputs inputs) {
  const LogicalTensor* previous = nullptr;
  DataType common = DataType::unknown;
  for (size_t i = 0; (port.follows >> i) != 0; ++i) {
    if ((port.follows >> i & 1U) == 0) continue;
    const LogicalTensor& input = *inputs[i];
    check_types_mix(input, output);
    if (previous != nullptr) check_types_mix(*previous, input);
    if (previous == nullptr || input.type == DataType::unknown) {
      common = input.type;
    } else if (common != DataType::unknown && common != input.type) {
      common = DataType::f32;
    }
    previous = &input;
  }
  return common;
}

DataType natural_type(const PortDef& port, const LogicalTensor& output, Inputs inputs) {
  if (port.same_as != PortDef::kNoPort) return inputs[port.same_as]->type;
  return port.follows != 0 ? followed_type(port, output, inputs) : port.default_type;
}

void apply_shape_rule(const OpDef& def, const OpSpec& op, Inputs inputs,
                      std::span<LogicalTensor> outputs) {
  if (def.infer) {
    if (!has_symbolic_attributes(op)) def.infer(op, inputs, outputs);
    return;
  }
  ShapeContext context(def, op.attrs, inputs, outputs);
  if (!has_symbolic_attributes(op)) return def.shape(context);
  for (size_t i = 0; i < outputs.size(); ++i) context.set(i, outline_of_outputs(op, inputs));
}

// To a shape rule, a symbolic dim is unknown.
void apply_without_symbols(const OpDef& def, const OpSpec& op, Inputs inputs,
                           std::span<LogicalTensor> outputs) {
  std::vector<LogicalTensor> plain(outputs.begin(), outputs.end());
  for (const LogicalTensor* input : inputs) plain.push_back(*input);
  std::vector<const LogicalTensor*> plain_inputs;
  for (size_t i = 0; i < plain.size(); ++i) {
    substitute(plain[i], {});
    if (i >= outputs.size()) plain_inputs.push_back(&plain[i]);
  }
  apply_shape_rule(def, op, plain_inputs, std::span(plain).first(outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A symbolic dim stays, to be checked when a plan infers its number again.
    for (int axis = 0; axis < outputs[i].rank(); ++axis) {
      if (is_symbolic(outputs[i].dims[axis])) plain[i].dims[axis] = kUnknownDim;
    }
    outputs[i].type = plain[i].type;
    merge_dims(outputs[i], plain[i], KERF_INVALID_SHAPE);
  }
}

}  // namespace

void infer_outputs(const OpSpec& op, Inputs inputs, std::span<LogicalTensor> outputs) {
  const OpDef& def = def_of(op);
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_type(def, port_at(def.inputs, i), *inputs[i], inputs);
  }
  if (def.fusion_class == FusionClass::control) infer_control_flow(op, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const PortDef& port = port_at(def.outputs, i);
    const DataType natural = natural_type(port, outputs[i], inputs);
    if (outputs[i].type == DataType::unknown) outputs[i].type = natural;
    check_type(def, port, outputs[i], inputs);
  }
  if ((def.shape == nullptr && !def.infer) ||
      !std::ranges::all_of(inputs, &LogicalTensor::has_rank))
    return;
  const bool symbolic =
      std::ranges::any_of(inputs, [](const LogicalTensor* it) { return any_symbolic(it->dims); }) ||
      std::ranges::any_of(outputs, [](const LogicalTensor& it) { return any_symbolic(it.dims); });
  (symbolic ? apply_without_symbols : apply_shape_rule)(def, op, inputs, outputs);
}

}  // namespace kerf::impl
