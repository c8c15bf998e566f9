#include "run/to_kerf.hpp"

#include <kerf/backend.hpp>

#include "rewrite/syntax.hpp"

namespace benchdnn {

kerf::logical_tensor to_kerf(const Tensor& tensor) {
  const auto type = static_cast<kerf::data_type>(tensor.type);
  return (tensor.has_rank ? kerf::logical_tensor(tensor.id, type, tensor.dims, tensor.strides)
                          : kerf::logical_tensor(tensor.id, type))
      .with_property(static_cast<kerf::property>(tensor.property));
}

kerf::op to_kerf(const Op& op) {
  kerf::op added(op.id, op.kind, {}, {}, {}, op.name);
  for (const Tensor& input : op.inputs) added.add_input(to_kerf(input));
  for (const Tensor& output : op.outputs) added.add_output(to_kerf(output));
  for (const auto& entry : op.attributes) {
    std::visit([&](const auto& value) { added.set_attr({entry.first, value}); }, entry.second);
  }
  const auto converted = [](const std::vector<Tensor>& tensors) {
    std::vector<kerf::logical_tensor> result;
    result.reserve(tensors.size());
    for (const Tensor& tensor : tensors) result.push_back(to_kerf(tensor));
    return result;
  };
  for (const auto& [name, nested] : op.graphs) {
    kerf::graph inner;
    for (const Op& each : nested.ops) inner.add_op(to_kerf(each));
    added.set_graph(name, inner, converted(nested.parameters), converted(nested.results));
  }
  return added;
}

kerf::graph to_kerf(const Case& graph) {
  kerf::graph result;
  kerf::check(kerf_graph_set_math_mode(result.get(), graph.math_mode,
                                       graph.math_mode_covers_integers ? 1 : 0));
  for (const Op& op : graph.ops) {
    result.add_op(to_kerf(op));
  }
  for (const auto& [id, tensor] : graph.results()) {
    if (graph.listed_outputs.contains(id)) kerf::check(kerf_graph_mark_output(result.get(), id));
  }
  for (const std::string& name : graph.disabled_passes) result.disable_pass(name);
  return result;
}

kerf::engine engine_of(const Target& target) {
  kerf::engine engine(static_cast<kerf::engine_kind>(target.engine),
                      {.device_index = target.device});
  if (target.backends.empty()) return engine;
  for (const std::string& file : split(target.backends, ':')) {
    kerf::attach(engine, kerf::backend::load(file));
  }
  return engine;
}

Failure to_failure(const kerf::error& error) {
  const std::string name = kerf::status_name(error.status());
  State state = name.starts_with("invalid") ? State::kInvalidArguments : State::kFailed;
  if (error.status() == kerf::status::unsupported) state = State::kUnimplemented;
  return {state, concat("Kerf: ", name, ": ", error.what())};
}

}  // namespace benchdnn
