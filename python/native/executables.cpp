// Executables with their callbacks, plans, bound calls and saved models.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <list>

#include "binding.hpp"

namespace kerf::python {
namespace {

using named_values = std::vector<std::pair<std::string, std::int64_t>>;

std::vector<kerf_symbol_value> symbol_values(const named_values& symbols) {
  std::vector<kerf_symbol_value> result;
  result.reserve(symbols.size());
  for (const auto& [name, value] : symbols) result.push_back({name.c_str(), value});
  return result;
}

nb::dict describe(const kerf_symbol_value* symbols, std::size_t count) {
  nb::dict result;
  for (std::size_t i = 0; i < count; ++i) result[symbols[i].name] = symbols[i].value;
  return result;
}

// Owns what a kerf_shapes points to, but for the engines, which its Python object keeps.
struct shapes {
  shapes(logical_tensors input_list, logical_tensors output_list, named_values symbol_list,
         const std::vector<std::pair<std::uint64_t, engine_handle*>>& places)
      : inputs(std::move(input_list)),
        outputs(std::move(output_list)),
        names(std::move(symbol_list)),
        symbols(symbol_values(names)) {
    for (const auto& [id, engine] : places) locations.push_back({id, engine->pointer});
    raw = {sizeof(raw),    inputs.size(),  inputs.data(),    outputs.size(),  outputs.data(),
           symbols.size(), symbols.data(), locations.size(), locations.data()};
  }
  shapes(const shapes&) = delete;

  const logical_tensors inputs;
  const logical_tensors outputs;
  const named_values names;
  const std::vector<kerf_symbol_value> symbols;
  std::vector<kerf_location> locations;
  kerf_shapes raw{};
};

// The same for a kerf_placement, with the first engine.
struct placement {
  placement(std::vector<engine_handle*> all,
            std::vector<std::tuple<std::uint64_t, engine_handle*, std::string>> pin_list,
            std::int64_t min_partition_flops, engine_handle& callback_engine)
      : engines(std::move(all)), raw_engines(pointers(engines)), named(std::move(pin_list)) {
    for (const auto& [id, engine, backend] : named) {
      pins.push_back({id, engine->pointer, backend.c_str()});
    }
    raw = {sizeof(raw), engines.size() - 1,  raw_engines.data() + 1, pins.size(),
           pins.data(), min_partition_flops, callback_engine.pointer};
  }
  placement(const placement&) = delete;

  // Makes an executable that keeps the engines' allocators and `kept`.
  template <class Function, class Source, class Options>
  executable_handle make(Function function, const Source& source, const Options& options,
                         nb::handle kept) const {
    nb::list owners;
    owners.append(kept);
    std::list<use<kerf_engine, false>> used;
    for (engine_handle* engine : engines) {
      owners.append(engine->owner);
      used.emplace_back(engine);
    }
    return create(function, kerf_executable_destroy, owners, source, raw_engines[0], &options);
  }

  const std::vector<engine_handle*> engines;
  const std::vector<const kerf_engine*> raw_engines;
  const std::vector<std::tuple<std::uint64_t, engine_handle*, std::string>> named;
  std::vector<kerf_pin> pins;
  kerf_placement raw{};
};

// ---- Callbacks --------------------------------------------------------------------------------

record describe_call(const kerf_op_call& call) {
  return make_record({{"op_id", call.op_id},
                      {"op_kind", text(call.op_kind)},
                      {"op_name", text(call.op_name)},
                      {"inputs", copy(call.inputs, call.input_count)},
                      {"outputs", copy(call.outputs, call.output_count)},
                      {"symbols", describe(call.symbols, call.symbol_count)},
                      {"input_data", addresses(call.input_data, call.input_count)},
                      {"output_data", addresses(call.output_data, call.output_count)},
                      {"engine_index", call.engine_index}});
}

// `context` is a kerf._callbacks.Dispatcher, which the Python executable holds.
kerf_status run_op(void* context, const kerf_op_call* call, const char** message) {
  return call_python(message, [&] {
    const loan stream(stream_handle(call->stream, [](kerf_stream*) {}));
    object_at(context).attr("run")(describe_call(*call), stream.object,
                                   object_at(call->run_context));
  });
}

kerf_status infer_op(void* context, const kerf_op_call* call, kerf_logical_tensor* outputs,
                     const char** message) {
  return call_python(message, [&] {
    // The Python side has checked their number.
    const nb::object inferred = object_at(context).attr("infer")(describe_call(*call));
    std::ranges::copy(nb::cast<logical_tensors>(inferred), outputs);
  });
}

kerf_op_callbacks callbacks_for(const nb::object& dispatcher) {
  return {sizeof(kerf_op_callbacks), dispatcher.ptr(), run_op,
          nb::cast<bool>(dispatcher.attr("infers")) ? infer_op : nullptr};
}

// ---- Making and running -----------------------------------------------------------------------

template <class Source, auto function>
executable_handle create_executable(
    handle<Source>& source, const placement& places, int mode, int policy,
    bool force_large_partition, bool borrow_constants, const tensor_handles& constants,
    const std::vector<std::pair<std::string, std::uint64_t>>& named_taps,
    const std::optional<nb::object>& dispatcher, std::optional<const shapes*> first,
    std::size_t cache_bytes, int nesting_limit) {
  const std::vector<const kerf_tensor*> bound = pointers(constants);
  std::vector<kerf_tap> taps;
  taps.reserve(named_taps.size());
  for (const auto& [name, id] : named_taps) taps.push_back({name.c_str(), id});
  const kerf_op_callbacks callbacks = dispatcher ? callbacks_for(*dispatcher) : kerf_op_callbacks{};
  const kerf_executable_options options{.struct_size = sizeof(options),
                                        .mode = kerf_compile_mode(mode),
                                        .policy = kerf_policy(policy),
                                        .force_large_partition = force_large_partition,
                                        .borrow_constants = borrow_constants,
                                        .constant_count = bound.size(),
                                        .constants = bound.data(),
                                        .tap_count = taps.size(),
                                        .taps = taps.data(),
                                        .callbacks = dispatcher ? &callbacks : nullptr,
                                        .shapes = first ? &(*first)->raw : nullptr,
                                        .cache_bytes = cache_bytes,
                                        .nesting_limit = nesting_limit,
                                        .placement = &places.raw};
  return places.make(function, shared(source), options, nb::none());
}

void run(executable_handle& executable, stream_handle& stream, const tensor_handles& inputs,
         const tensor_handles& outputs, address scratch, std::size_t scratch_bytes,
         std::optional<profile_handle*> profile, const named_values& symbols, nb::handle context) {
  const use<kerf_profile, true> timing(profile.value_or(nullptr));
  const std::vector<kerf_symbol_value> values = symbol_values(symbols);
  const kerf_run_options options{sizeof(options), to_pointer(scratch), scratch_bytes, timing,
                                 values.size(),   values.data(),       context.ptr()};
  unlocked(kerf_executable_run, executable.pointer, alone(stream), pointers(inputs).data(),
           inputs.size(), pointers(outputs).data(), outputs.size(), &options);
}

// Runs one set of shapes on raw addresses. Its Python class holds what it points to.
class bound_call {
 public:
  bound_call(executable_handle& executable, engine_handle& engine, const shapes& ports)
      : executable_(executable.pointer), engine_(engine.pointer), ports_(ports) {}
  bound_call(const bound_call&) = delete;

  void run(stream_handle& stream, const std::vector<address>& inputs,
           const std::vector<address>& outputs, const std::optional<named_values>& symbols,
           nb::handle context) {
    if (inputs.size() != ports_.inputs.size() || outputs.size() != ports_.outputs.size()) {
      fail(KERF_INVALID_ARGUMENT,
           nb::str("the call takes {} inputs and {} outputs, but got {} and {}")
               .format(ports_.inputs.size(), ports_.outputs.size(), inputs.size(), outputs.size())
               .c_str());
    }
    const std::vector<kerf_symbol_value> given =
        symbols ? symbol_values(*symbols) : std::vector<kerf_symbol_value>();
    const std::vector<kerf_symbol_value>& values = symbols ? given : ports_.symbols;
    const kerf_run_options options{.struct_size = sizeof(options),
                                   .symbol_count = values.size(),
                                   .symbols = values.data(),
                                   .run_context = context.ptr()};

    // A call that fails drops its tensors.
    if (idle_.empty()) idle_.push_back(make_tensors());
    std::list<tensor_set> taken;
    taken.splice(taken.end(), idle_, idle_.begin());
    kerf_tensor* const* tensors = taken.front().pointers.data();
    for (std::size_t i = 0; i < inputs.size() + outputs.size(); ++i) {
      const address data = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
      if (const kerf_status status = kerf_tensor_set_data(tensors[i], to_pointer(data))) {
        check(status);
      }
    }
    unlocked(kerf_executable_run, executable_, alone(stream), tensors, inputs.size(),
             tensors + inputs.size(), outputs.size(), &options);
    idle_.splice(idle_.begin(), taken);
  }

 private:
  struct tensor_set {
    std::vector<tensor_handle> owned;
    std::vector<kerf_tensor*> pointers;
  };

  tensor_set make_tensors() const {
    tensor_set made;
    for (const logical_tensors* side : {&ports_.inputs, &ports_.outputs}) {
      for (const kerf_logical_tensor& port : *side) {
        kerf_tensor* tensor = nullptr;
        const auto place = std::ranges::find(ports_.locations, port.id, &kerf_location::tensor_id);
        const kerf_engine* engine = place != ports_.locations.end() ? place->engine : engine_;
        check(kerf_tensor_create(&tensor, &port, engine, nullptr));
        made.owned.emplace_back(tensor, kerf_tensor_destroy);
        made.pointers.push_back(tensor);
      }
    }
    return made;
  }

  const kerf_executable* executable_;
  const kerf_engine* engine_;
  const shapes& ports_;
  std::list<tensor_set> idle_;  // one for each thread that has run at once; the GIL guards it
};

record describe_executable(executable_handle& executable) {
  const auto info = query<kerf_executable_info>(kerf_executable_get_info, executable.pointer);
  nb::dict taps;
  for (std::size_t i = 0; i < info.tap_count; ++i) {
    taps[text(info.taps[i].name)] = info.taps[i].tensor_id;
  }
  nb::dict symbols;
  for (std::size_t i = 0; i < info.symbol_count; ++i) {
    symbols[info.symbols[i].name] = nb::make_tuple(info.symbols[i].lowest, info.symbols[i].highest);
  }
  return make_record({{"mode", int{info.mode}},
                      {"inputs", copy(info.inputs, info.input_count)},
                      {"outputs", copy(info.outputs, info.output_count)},
                      {"taps", taps},
                      {"symbols", symbols},
                      {"partition_count", info.partition_count}});
}

void bind_executable(nb::module_& module) {
  module.def("executable_create", create_executable<kerf_graph, kerf_executable_create>);
  module.def("executable_create_from_partition",
             create_executable<kerf_partition, kerf_executable_create_from_partition>);
  module.def("executable_get_info", describe_executable);
  module.def("executable_get_tap", [](executable_handle& executable, const char* name) {
    return query<kerf_logical_tensor>(kerf_executable_get_tap, executable.pointer, name);
  });
  module.def("executable_get_partition", [](executable_handle& executable, std::size_t index) {
    return partition_handle(
        query<kerf_partition*>(kerf_executable_get_partition, executable.pointer, index),
        kerf_partition_destroy, executable.owner);
  });
  module.def("executable_get_cache_info", [](executable_handle& executable) {
    return python::describe(
        query_unlocked<kerf_cache_info>(kerf_executable_get_cache_info, executable.pointer));
  });
  module.def("executable_run", run);
  module.def("executable_prewarm",
             [](executable_handle& executable, stream_handle& stream, const shapes& ports) {
               unlocked(kerf_executable_prewarm, executable.pointer, alone(stream), &ports.raw);
             });
  nb::class_<bound_call>(module, "BoundCall")
      .def(nb::init<executable_handle&, engine_handle&, const shapes&>(), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("run", &bound_call::run);
}

void bind_plans(nb::module_& module) {
  module.def("executable_plan", [](executable_handle& executable, const shapes& ports) {
    return plan_handle(
        query_unlocked<kerf_plan*>(kerf_executable_plan, executable.pointer, &ports.raw),
        kerf_plan_destroy, executable.owner);
  });
  module.def("plan_get_info", [](plan_handle& plan) {
    const auto info = query<kerf_plan_info>(kerf_plan_get_info, plan.pointer);
    return make_record(
        {{"inputs", copy(info.inputs, info.input_count)},
         {"outputs", copy(info.outputs, info.output_count)},
         {"symbols", describe(info.symbols, info.symbol_count)},
         {"inplace_pairs", python::describe(info.inplace_pairs, info.inplace_pair_count)},
         {"scratch_bytes", info.scratch_bytes},
         {"constant_bytes", info.constant_bytes},
         {"step_count", info.step_count},
         {"step_engines", copy(info.step_engines, info.step_count)},
         {"description", text(info.description)}});
  });
  module.def("plan_get_logical_tensor", [](plan_handle& plan, std::uint64_t id) {
    return query<kerf_logical_tensor>(kerf_plan_get_logical_tensor, plan.pointer, id);
  });
  module.def("plan_get_states", [](plan_handle& plan) {
    return take_states(query<kerf_state_list*>(kerf_plan_get_states, plan.pointer));
  });
  module.def("plan_get_step_info", [](plan_handle& plan, std::size_t index) {
    return python::describe(query<kerf_step_info>(kerf_plan_get_step_info, plan.pointer, index));
  });
}

void bind_saved_models(nb::module_& module) {
  module.def("executable_save",
             [](executable_handle& executable, const nb::bytes& path, bool portable_only) {
               const kerf_save_options options{sizeof(options), portable_only};
               unlocked(kerf_executable_save, executable.pointer, path.c_str(), &options);
             });
  module.def("executable_save_to_blob", [](executable_handle& executable, bool portable_only) {
    const kerf_save_options options{sizeof(options), portable_only};
    return take_blob(
        query_unlocked<kerf_blob*>(kerf_executable_save_to_blob, executable.pointer, &options));
  });
  module.def("saved_model_open", [](const nb::bytes& path, int mode) {
    const kerf_open_options options{sizeof(options), kerf_open_mode(mode)};
    return create(kerf_saved_model_open, kerf_saved_model_destroy, {}, path.c_str(), &options);
  });
  module.def("saved_model_open_buffer",
             [](address data, std::size_t size, int mode, const nb::object& buffer) {
               const kerf_open_options options{sizeof(options), kerf_open_mode(mode)};
               return create(kerf_saved_model_open_buffer, kerf_saved_model_destroy, buffer,
                             to_pointer(data), size, &options);
             });
  module.def("saved_model_get_info", [](model_handle& model) {
    const auto info = query<kerf_saved_model_info>(kerf_saved_model_get_info, model.pointer);
    return make_record({{"format_version", info.format_version},
                        {"engine_kind", int{info.engine_kind}},
                        {"saved_by", text(info.saved_by)},
                        {"constants", copy(info.constants, info.constant_count)},
                        {"constant_data", addresses(info.constant_data, info.constant_count)}});
  });
  module.def("saved_model_get_graph", [](model_handle& model) {
    return graph_handle(query_unlocked<kerf_graph*>(kerf_saved_model_get_graph, model.pointer),
                        kerf_graph_destroy);
  });
  module.def("saved_model_has_cache_for", [](model_handle& model, engine_handle& engine) {
    return query_unlocked<int>(kerf_saved_model_has_cache_for, model.pointer, shared(engine)) != 0;
  });
  module.def("executable_load", [](model_handle& model, const placement& places,
                                   const std::optional<nb::object>& dispatcher, bool drop_pins) {
    const kerf_op_callbacks callbacks =
        dispatcher ? callbacks_for(*dispatcher) : kerf_op_callbacks{};
    const kerf_load_options options{sizeof(options), dispatcher ? &callbacks : nullptr, &places.raw,
                                    drop_pins};
    return places.make(kerf_executable_load, model.pointer, options, model.owner);
  });
}

}  // namespace

void bind_executables(nb::module_& module) {
  const nb::class_<executable_handle> executable(module, "Executable");
  const nb::class_<plan_handle> plan(module, "Plan");
  const nb::class_<model_handle> model(module, "SavedModel");
  nb::class_<shapes>(module, "Shapes")
      .def(nb::init<logical_tensors, logical_tensors, named_values,
                    const std::vector<std::pair<std::uint64_t, engine_handle*>>&>(),
           nb::keep_alive<1, 5>());
  nb::class_<placement>(module, "Placement")
      .def(nb::init<std::vector<engine_handle*>,
                    std::vector<std::tuple<std::uint64_t, engine_handle*, std::string>>,
                    std::int64_t, engine_handle&>(),
           nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(), nb::keep_alive<1, 5>());
  bind_executable(module);
  bind_plans(module);
  bind_saved_models(module);
}

}  // namespace kerf::python
