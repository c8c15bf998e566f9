// Ops, graphs, partitions and compiled partitions.
#include "binding.hpp"

namespace kerf::python {
namespace {

std::vector<partition_handle> take_partitions(kerf_partition_list* list, const nb::object& owner) {
  const handle<kerf_partition_list> owned(list, kerf_partition_list_destroy);
  const auto count = query<std::size_t>(kerf_partition_list_get_size, list);
  std::vector<partition_handle> result;
  result.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    result.emplace_back(query<kerf_partition*>(kerf_partition_list_get, list, i),
                        kerf_partition_destroy, owner);
  }
  return result;
}

void bind_ops(nb::module_& module) {
  module.def("op_create", [](std::uint64_t id, const char* kind, const char* name) {
    kerf_op* made = nullptr;
    check(kerf_op_create(&made, id, kind, *name != 0 ? name : nullptr));
    return op_handle(made, kerf_op_destroy);
  });
  module.def("op_add_input", [](op_handle& op, const kerf_logical_tensor& tensor) {
    check(kerf_op_add_input(alone(op), &tensor));
  });
  module.def("op_add_output", [](op_handle& op, const kerf_logical_tensor& tensor) {
    check(kerf_op_add_output(alone(op), &tensor));
  });
  module.def("op_set_attr_bool", [](op_handle& op, const char* name, bool value) {
    check(kerf_op_set_attr_bool(alone(op), name, value));
  });
  module.def("op_set_attr_int", [](op_handle& op, const char* name, std::int64_t value) {
    check(kerf_op_set_attr_int(alone(op), name, value));
  });
  module.def("op_set_attr_float", [](op_handle& op, const char* name, double value) {
    check(kerf_op_set_attr_float(alone(op), name, static_cast<float>(value)));
  });
  module.def("op_set_attr_string", [](op_handle& op, const char* name, const char* value) {
    check(kerf_op_set_attr_string(alone(op), name, value));
  });
  module.def("op_set_attr_ints",
             [](op_handle& op, const char* name, const std::vector<std::int64_t>& values) {
               check(kerf_op_set_attr_ints(alone(op), name, values.data(), values.size()));
             });
  module.def("op_set_attr_floats",
             [](op_handle& op, const char* name, const std::vector<double>& values) {
               const std::vector<float> rounded(values.begin(), values.end());
               check(kerf_op_set_attr_floats(alone(op), name, rounded.data(), rounded.size()));
             });
  module.def("op_set_graph", [](op_handle& op, const char* name, graph_handle& graph,
                                const logical_tensors& parameters, const logical_tensors& results) {
    check(kerf_op_set_graph(alone(op), name, shared(graph), parameters.data(), parameters.size(),
                            results.data(), results.size()));
  });
}

void bind_graph(nb::module_& module) {
  module.def("graph_create", [] { return create(kerf_graph_create, kerf_graph_destroy, {}); });
  module.def("graph_create_from_json", [](const nb::bytes& json) {
    return create(kerf_graph_create_from_json, kerf_graph_destroy, {}, json.c_str(), json.size());
  });
  module.def("graph_create_from_partition", [](partition_handle& partition) {
    return create(kerf_graph_create_from_partition, kerf_graph_destroy, {}, partition.pointer);
  });
  module.def("graph_to_json", [](graph_handle& graph) {
    return take_blob(query_unlocked<kerf_blob*>(kerf_graph_to_json, shared(graph)));
  });
  module.def("graph_set_math_mode", [](graph_handle& graph, int mode, bool apply_to_int) {
    check(kerf_graph_set_math_mode(alone(graph), kerf_math_mode(mode), apply_to_int));
  });
  module.def("graph_set_pass_enabled", [](graph_handle& graph, const char* name, bool enabled) {
    check(kerf_graph_set_pass_enabled(alone(graph), name, enabled));
  });
  module.def("graph_set_dump_folder", [](graph_handle& graph, const nb::bytes& folder) {
    check(kerf_graph_set_dump_folder(alone(graph), folder.c_str()));
  });
  module.def("graph_add_op", [](graph_handle& graph, op_handle& op) {
    check(kerf_graph_add_op(alone(graph), shared(op)));
  });
  module.def("graph_mark_output", [](graph_handle& graph, std::uint64_t id) {
    check(kerf_graph_mark_output(alone(graph), id));
  });
  module.def("graph_get_logical_tensor", [](graph_handle& graph, std::uint64_t id) {
    return query<kerf_logical_tensor>(kerf_graph_get_logical_tensor, shared(graph), id);
  });
  module.def("graph_get_producer", [](graph_handle& graph, std::uint64_t id) {
    return query<std::uint64_t>(kerf_graph_get_producer, shared(graph), id);
  });
  module.def("graph_new_id", [](graph_handle& graph) {
    return query<std::uint64_t>(kerf_graph_new_id, alone(graph));
  });
  module.def("graph_get_states", [](graph_handle& graph) {
    return take_states(query_unlocked<kerf_state_list*>(kerf_graph_get_states, shared(graph)));
  });
  module.def("graph_partition", [](graph_handle& graph, engine_handle& engine, int policy,
                                   int nesting_limit) {
    const kerf_partition_options options{sizeof(options), kerf_policy(policy), nesting_limit};
    return take_partitions(query_unlocked<kerf_partition_list*>(kerf_graph_partition, shared(graph),
                                                                shared(engine), &options),
                           engine.owner);
  });
  module.def("graph_extract_graph", [](graph_handle& graph, const ids& ops, const ids& outputs) {
    const kerf_extract_options options{sizeof(options), outputs.size(), outputs.data()};
    return graph_handle(query_unlocked<kerf_graph*>(kerf_graph_extract_graph, shared(graph),
                                                    ops.data(), ops.size(), &options),
                        kerf_graph_destroy);
  });
  module.def("graph_extract_partition",
             [](graph_handle& graph, engine_handle& engine, const ids& ops, const ids& outputs) {
               const kerf_extract_options options{sizeof(options), outputs.size(), outputs.data()};
               return partition_handle(query_unlocked<kerf_partition*>(
                                           kerf_graph_extract_partition, shared(graph),
                                           shared(engine), ops.data(), ops.size(), &options),
                                       kerf_partition_destroy, engine.owner);
             });
}

void bind_partitions(nb::module_& module) {
  module.def("partition_create_from_op", [](op_handle& op, engine_handle& engine) {
    return create(kerf_partition_create_from_op, kerf_partition_destroy, engine.owner, shared(op),
                  shared(engine));
  });
  module.def("partition_get_info", [](partition_handle& partition) {
    const auto info = query<kerf_partition_info>(kerf_partition_get_info, partition.pointer);
    return make_record(
        {{"supported", info.supported != 0},
         {"engine_kind", int{info.engine_kind}},
         {"backend", text(info.backend)},
         {"pattern", text(info.pattern)},
         {"reason", text(info.reason)},
         {"op_ids", copy(info.op_ids, info.op_count)},
         {"inputs", copy(info.inputs, info.input_count)},
         {"outputs", copy(info.outputs, info.output_count)},
         {"written_input_ids", copy(info.written_input_ids, info.written_input_count)},
         {"nested_names", copy(info.nested_names, info.nested_count)}});
  });
  module.def("partition_get_nested", [](partition_handle& partition, const char* name) {
    return take_partitions(
        query<kerf_partition_list*>(kerf_partition_get_nested, partition.pointer, name),
        partition.owner);
  });
  module.def("partition_compile", [](partition_handle& partition, engine_handle& engine,
                                     const logical_tensors& inputs, const logical_tensors& outputs,
                                     bool force_large_partition) {
    const kerf_compile_options options{sizeof(options), force_large_partition};
    return compiled_handle(
        query_unlocked<kerf_compiled_partition*>(kerf_partition_compile, partition.pointer,
                                                 shared(engine), inputs.data(), inputs.size(),
                                                 outputs.data(), outputs.size(), &options),
        kerf_compiled_partition_destroy, engine.owner);
  });
}

void bind_compiled_partitions(nb::module_& module) {
  module.def("compiled_partition_get_info", [](compiled_handle& compiled) {
    const auto info =
        query<kerf_compiled_partition_info>(kerf_compiled_partition_get_info, compiled.pointer);
    return make_record({{"kernel_kind", int{info.kernel_kind}},
                        {"step_count", info.step_count},
                        {"main_step_count", info.main_step_count},
                        {"scratch_bytes", info.scratch_bytes},
                        {"constant_bytes", info.constant_bytes},
                        {"inputs", copy(info.inputs, info.input_count)},
                        {"outputs", copy(info.outputs, info.output_count)},
                        {"inplace_pairs", describe(info.inplace_pairs, info.inplace_pair_count)},
                        {"description", text(info.description)}});
  });
  module.def("compiled_partition_get_logical_tensor",
             [](compiled_handle& compiled, std::uint64_t id) {
               return query<kerf_logical_tensor>(kerf_compiled_partition_get_logical_tensor,
                                                 compiled.pointer, id);
             });
  module.def("compiled_partition_get_step_info", [](compiled_handle& compiled, std::size_t index) {
    return describe(
        query<kerf_step_info>(kerf_compiled_partition_get_step_info, compiled.pointer, index));
  });
  module.def("compiled_partition_get_states", [](compiled_handle& compiled) {
    return take_states(
        query<kerf_state_list*>(kerf_compiled_partition_get_states, compiled.pointer));
  });
  module.def("compiled_partition_execute",
             [](compiled_handle& compiled, stream_handle& stream, const tensor_handles& inputs,
                const tensor_handles& outputs, address scratch, std::size_t scratch_bytes,
                std::optional<profile_handle*> profile) {
               const use<kerf_profile, true> timing(profile.value_or(nullptr));
               const kerf_execute_options options{sizeof(options), to_pointer(scratch),
                                                  scratch_bytes, timing};
               unlocked(kerf_compiled_partition_execute, compiled.pointer, alone(stream),
                        pointers(inputs).data(), inputs.size(), pointers(outputs).data(),
                        outputs.size(), &options);
             });
}

}  // namespace

void bind_graphs(nb::module_& module) {
  const nb::class_<op_handle> op(module, "Op");
  const nb::class_<graph_handle> graph(module, "Graph");
  const nb::class_<partition_handle> partition(module, "Partition");
  const nb::class_<compiled_handle> compiled(module, "CompiledPartition");
  bind_ops(module);
  bind_graph(module);
  bind_partitions(module);
  bind_compiled_partitions(module);
}

}  // namespace kerf::python
