// Reads the C API's options for an executable.
#include "executable/handle.hpp"
#include "interface/boundary.hpp"
#include "interface/engine.hpp"
#include "interface/partition.hpp"
#include "interface/tensor.hpp"

namespace kerf::impl {
namespace {

BoundConstant read_constant(const kerf_tensor& tensor, bool borrows) {
  if (tensor.data == nullptr && tensor.format.bytes != 0) {
    fail(KERF_INVALID_ARGUMENT, "the constant ", tensor.logical, " has no data");
  }
  using enum BoundConstant::Hold;
  return {tensor.logical, tensor.data, nullptr, tensor.device, borrows ? borrowed : copied};
}

size_t read_engine(const kerf_engine* given, Engines engines, const std::string& what) {
  const Device& device = required(given, what.c_str()).engine.device;
  if (const std::optional<size_t> index = find_engine(engines, device)) return *index;
  fail(KERF_INVALID_ARGUMENT, what, " is ", device, ", but must be ", names_of(engines));
}

}  // namespace

std::vector<Engine> read_engines(const kerf_engine* first, const kerf_placement* given) {
  std::vector<Engine> engines{required(first, "engine").engine};
  const kerf_placement chosen = read_options(given, "placement");
  require_array(chosen.further_engines, chosen.further_engine_count, "further_engines");
  for (const kerf_engine* each : std::span(chosen.further_engines, chosen.further_engine_count)) {
    const Engine& engine = required(each, "a further engine").engine;
    if (find_engine(engines, engine.device)) {
      fail(KERF_INVALID_ARGUMENT, "two of the executable's engines are of ", engine.device);
    }
    engines.push_back(engine);
  }
  return engines;
}

PlacementOptions read_placement(const kerf_placement* given, Engines engines) {
  const kerf_placement chosen = read_options(given, "placement");
  if (chosen.min_partition_flops < KERF_NO_MINIMUM) {
    fail(KERF_INVALID_ARGUMENT, chosen.min_partition_flops, " is not a minimum partition size");
  }
  PlacementOptions options{.min_partition_flops = chosen.min_partition_flops};
  if (chosen.callback_engine != nullptr) {
    options.callback_engine = read_engine(chosen.callback_engine, engines, "the callbacks' engine");
  }
  require_array(chosen.pins, chosen.pin_count, "pins");
  for (const auto& [id, engine, backend] : std::span(chosen.pins, chosen.pin_count)) {
    options.pins.push_back({id, read_engine(engine, engines, concat("the engine of op ", id)),
                            backend != nullptr ? backend : ""});
  }
  return options;
}

Shapes read_shapes(const kerf_shapes* given, Engines engines) {
  const kerf_shapes chosen = read_options(given, "shapes");
  Shapes shapes{read_tensors(chosen.inputs, chosen.input_count, "inputs"),
                read_tensors(chosen.outputs, chosen.output_count, "outputs")};
  require_array(chosen.symbols, chosen.symbol_count, "symbols");
  for (const auto& [name, value] : std::span(chosen.symbols, chosen.symbol_count)) {
    shapes.symbols.emplace_back(required_text(name, "a symbol's name"), value);
  }
  require_array(chosen.locations, chosen.location_count, "locations");
  for (const auto& [id, engine] : std::span(chosen.locations, chosen.location_count)) {
    shapes.locations.push_back(
        {id, read_engine(engine, engines, concat("the engine of tensor ", id))});
  }
  return shapes;
}

ExecutableOptions read_executable_options(const kerf_executable_options& chosen, Engines engines) {
  ExecutableOptions options{
      .generalised = checked_enum(chosen.mode, KERF_COMPILE_GENERALISED, "a compile mode") ==
                     KERF_COMPILE_GENERALISED,
      .policy = static_cast<Policy>(checked_enum(chosen.policy, KERF_POLICY_DEBUG, "a policy")),
      .force_large_partition = chosen.force_large_partition != 0,
      .cache_bytes = chosen.cache_bytes,
      .callbacks = read_options(chosen.callbacks, "callbacks"),
      .nesting_limit = read_nesting_limit(chosen.nesting_limit)};
  check_reserved(chosen.reserved);
  options.placement = read_placement(chosen.placement, engines);
  if (chosen.shapes != nullptr) options.shapes = read_shapes(chosen.shapes, engines);
  require_array(chosen.taps, chosen.tap_count, "taps");
  for (const auto& [name, id] : std::span(chosen.taps, chosen.tap_count)) {
    options.taps.push_back({std::string(required_text(name, "a tap's name")), id});
  }
  require_array(chosen.constants, chosen.constant_count, "constants");
  for (const kerf_tensor* tensor : std::span(chosen.constants, chosen.constant_count)) {
    options.constants.push_back(
        read_constant(required(tensor, "a constant"), chosen.borrow_constants != 0));
  }
  return options;
}

}  // namespace kerf::impl
