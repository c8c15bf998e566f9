// Reads the C API's options for an executable.
#include "executable/constants.hpp"
#include "executable/handle.hpp"
#include "interface/conversions.hpp"
#include "interface/partition.hpp"

namespace kerf::impl {
namespace {

BoundConstant bind_constant(const kerf_tensor& tensor, bool borrows, ConstantMover& mover) {
  if (tensor.data == nullptr && tensor.format.bytes != 0) {
    fail(KERF_INVALID_ARGUMENT, "the constant ", tensor.logical, " has no data");
  }
  const Device home = mover.home_of(tensor.logical);
  if (tensor.device != home && (borrows || tensor.device != Device())) {
    fail(KERF_INVALID_ARGUMENT, "the constant ", tensor.logical, " is in the memory of ",
         tensor.device, ", but must be in that of ", home);
  }
  return borrows ? BoundConstant{tensor.logical, tensor.data}
                 : mover.copy(tensor.logical, tensor.data);
}

}  // namespace

Shapes read_shapes(const kerf_shapes* given) {
  const kerf_shapes chosen = read_options(given, "shapes");
  Shapes shapes{read_tensors(chosen.inputs, chosen.input_count, "inputs"),
                read_tensors(chosen.outputs, chosen.output_count, "outputs")};
  require_array(chosen.symbols, chosen.symbol_count, "symbols");
  for (const auto& [name, value] : std::span(chosen.symbols, chosen.symbol_count)) {
    shapes.symbols.emplace_back(required_text(name, "a symbol's name"), value);
  }
  return shapes;
}

ExecutableOptions read_executable_options(const kerf_executable_options* given, const Graph& graph,
                                          const Engine& engine) {
  const kerf_executable_options chosen = read_options(given, "options");
  ExecutableOptions options{
      .generalised = checked_enum(chosen.mode, KERF_COMPILE_GENERALISED, "a compile mode") ==
                     KERF_COMPILE_GENERALISED,
      .policy = static_cast<Policy>(checked_enum(chosen.policy, KERF_POLICY_DEBUG, "a policy")),
      .force_large_partition = chosen.force_large_partition != 0,
      .cache_bytes = chosen.cache_bytes,
      .callbacks = read_options(chosen.callbacks, "callbacks"),
      .nesting_limit = read_nesting_limit(chosen.nesting_limit)};
  check_reserved(chosen.reserved);
  const kerf_placement placement = read_options(chosen.placement, "placement");
  if (placement.further_engine_count != 0 || placement.pin_count != 0) {
    fail(KERF_UNSUPPORTED, "an executable takes one engine, and no pins");
  }
  if (chosen.shapes != nullptr) options.shapes = read_shapes(chosen.shapes);
  require_array(chosen.taps, chosen.tap_count, "taps");
  for (const auto& [name, id] : std::span(chosen.taps, chosen.tap_count)) {
    options.taps.push_back({std::string(required_text(name, "a tap's name")), id});
  }
  require_array(chosen.constants, chosen.constant_count, "constants");
  ConstantMover mover(graph, engine);
  for (const kerf_tensor* tensor : std::span(chosen.constants, chosen.constant_count)) {
    options.constants.push_back(
        bind_constant(required(tensor, "a constant"), chosen.borrow_constants != 0, mover));
  }
  return options;
}

}  // namespace kerf::impl
