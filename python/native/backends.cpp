// Back ends and custom ops, from a library or in Python, and the ops that they read.
#include <kerf/backend.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "binding.hpp"

namespace kerf::python {
namespace {

using backend_handle = handle<kerf_backend>;

// ---- Reading ops ------------------------------------------------------------------------------

nb::object value_of(const kerf_attr& attr) {
  switch (attr.type) {
    case KERF_ATTR_BOOL:
      return nb::bool_(attr.integer != 0);
    case KERF_ATTR_INT:
      return nb::int_(attr.integer);
    case KERF_ATTR_FLOAT:
      return nb::float_(attr.real);
    case KERF_ATTR_STRING:
      return text(attr.string);
    case KERF_ATTR_INTS:
      return copy(attr.integers, attr.count);
    case KERF_ATTR_FLOATS:
      return copy(attr.reals, attr.count);
    default:
      return nb::none();
  }
}

record describe_op(const kerf_op* op) {
  const auto info = query<kerf_op_info>(kerf_op_get_info, op);
  const auto ports = [&](auto get, std::size_t count) {
    logical_tensors result;
    for (std::size_t i = 0; i < count; ++i) {
      result.push_back(query<kerf_logical_tensor>(get, op, i));
    }
    return result;
  };
  nb::dict attrs;
  for (std::size_t i = 0; i < info.attr_count; ++i) {
    const auto attr = query<kerf_attr>(kerf_op_get_attr, op, i);
    attrs[text(attr.name)] = value_of(attr);
  }
  return make_record({{"id", info.id},
                      {"kind", text(info.kind)},
                      {"name", text(info.name)},
                      {"inputs", ports(kerf_op_get_input, info.input_count)},
                      {"outputs", ports(kerf_op_get_output, info.output_count)},
                      {"attrs", attrs}});
}

std::vector<record> describe_ops(const kerf_op* const* ops, std::size_t count) {
  std::vector<record> result(count);
  std::transform(ops, ops + count, result.begin(), describe_op);
  return result;
}

std::vector<record> take_ops(kerf_op_list* list) {
  const handle<kerf_op_list> owned(list, kerf_op_list_destroy);
  const kerf_op* const* ops = nullptr;
  const auto count = query<std::size_t>(kerf_op_list_get_data, list, &ops);
  return describe_ops(ops, count);
}

record describe_subgraph(const kerf_subgraph& part) {
  return make_record(
      {{"engine_kind", int{part.target->engine_kind}},
       {"device_index", part.target->device_index},
       {"native_context", to_address(part.target->native_context)},
       {"native_device", to_address(part.target->native_device)},
       {"pattern", part.pattern != nullptr ? nb::object(text(part.pattern)) : nb::none()},
       {"ops", describe_ops(part.ops, part.op_count)},
       {"inputs", copy(part.inputs, part.input_count)},
       {"outputs", copy(part.outputs, part.output_count)},
       {"math_mode", int{part.math_mode}},
       {"math_applies_to_int", part.math_applies_to_int != 0},
       {"saved",
        part.saved != nullptr ? nb::object(nb::bytes(part.saved, part.saved_bytes)) : nb::none()}});
}

// ---- Callbacks, whose context or state is an object of kerf._backends or kerf._kernels --------

void release(void* context) {
  if (const nb::gil_scoped_acquire gil; gil) object_at(context).dec_ref();
}

kerf_status run_kernel(void* state, const kerf_kernel_call* call, const char** message) {
  return call_python(message, [&] {
    const kerf_subgraph& part = *call->subgraph;
    object_at(state).attr("run")(
        addresses(call->inputs, part.input_count), addresses(call->outputs, part.output_count),
        to_address(call->workspace), to_address(call->packed), to_address(call->native_stream));
  });
}

kerf_status pack_kernel(void* state, const kerf_kernel_call* call, const char** message) {
  return call_python(message, [&] {
    object_at(state).attr("pack")(addresses(call->inputs, call->subgraph->input_count),
                                  to_address(call->packed), to_address(call->native_stream));
  });
}

kerf_status save_kernel(void* state, kerf_write_function write, void* sink, const char** message) {
  return call_python(message, [&] {
    const nb::bytes saved(object_at(state).attr("kernel").attr("save")());
    check(write(sink, saved.data(), saved.size()));
  });
}

kerf_status compile_kernel(void* context, const kerf_subgraph* part, const kerf_kernel** result,
                           const char** message) {
  thread_local kerf_kernel made;
  thread_local std::string name;
  thread_local std::string format;
  return call_python(message, [&] {
    nb::object state = object_at(context).attr("compile")(describe_subgraph(*part));
    const nb::object kernel = state.attr("kernel");
    name = nb::cast<std::string>(kernel.attr("name"));
    format = nb::cast<std::string>(kernel.attr("packed_format"));
    made = {.struct_size = sizeof(made),
            .run = run_kernel,
            .destroy = release,
            .name = name.empty() ? nullptr : name.c_str(),
            .workspace_bytes = nb::cast<std::size_t>(kernel.attr("workspace_bytes")),
            .flops = nb::cast<double>(kernel.attr("flops")),
            .pack = kernel.attr("pack").is_none() ? nullptr : pack_kernel,
            .packed_bytes = nb::cast<std::size_t>(kernel.attr("packed_bytes")),
            .packed_format = format.c_str(),
            .save = kernel.attr("save").is_none() ? nullptr : save_kernel};
    made.state = state.release().ptr();
    *result = &made;
  });
}

// An exception declines the ops, and is the reason.
const char* declines(void* context, const kerf_subgraph* part) {
  thread_local std::string reason;
  const char* message = nullptr;
  const kerf_status status = call_python(&message, [&] {
    reason = nb::cast<std::string>(object_at(context).attr("declines")(describe_subgraph(*part)));
  });
  if (status == KERF_SUCCESS) return reason.empty() ? nullptr : reason.c_str();
  forget_exception();
  return message;
}

using rewrite_handle = handle<kerf_rewrite>;

kerf_status run_pass(void* context, const char* name, const kerf_subgraph* part,
                     kerf_rewrite* rewrite, const char** message) {
  return call_python(message, [&] {
    const loan changes(rewrite_handle(rewrite, [](kerf_rewrite*) {}));
    object_at(context).attr("run_pass")(text(name), describe_subgraph(*part), changes.object);
  });
}

kerf_status infer_outputs(void* context, const kerf_op* op, kerf_logical_tensor* outputs,
                          const char** message) {
  return call_python(message, [&] {
    // The Python side has checked their number.
    std::ranges::copy(nb::cast<logical_tensors>(object_at(context).attr("infer")(describe_op(op))),
                      outputs);
  });
}

// ---- Definitions ------------------------------------------------------------------------------

template <class T>
std::vector<const T*> pointers_to(const std::vector<T>& items) {
  std::vector<const T*> result;
  for (const T& item : items) result.push_back(&item);
  return result;
}

backend_handle create_backend(
    const nb::object& dispatcher, const char* name, const char* version, std::uint32_t engine_kinds,
    const std::vector<std::tuple<std::string, std::string>>& pattern_list, bool takes_single_ops,
    const std::vector<std::tuple<std::string, std::string, int>>& pass_list, bool takes_strides) {
  std::vector<kerf_pattern> patterns;
  for (const auto& [title, tree] : pattern_list) {
    patterns.push_back({sizeof(kerf_pattern), title.c_str(), tree.c_str(), declines});
  }
  std::vector<kerf_pass> passes;
  for (const auto& [title, about, stage] : pass_list) {
    passes.push_back(
        {sizeof(kerf_pass), title.c_str(), about.c_str(), kerf_stage(stage), 0, run_pass});
  }
  const auto pattern_pointers = pointers_to(patterns);
  const auto pass_pointers = pointers_to(passes);
  const kerf_backend_def def{.struct_size = sizeof(def),
                             .interface_version = KERF_BACKEND_INTERFACE_VERSION,
                             .engine_kinds = engine_kinds,
                             .name = name,
                             .version = version,
                             .context = dispatcher.ptr(),
                             .compile = compile_kernel,
                             .pattern_count = patterns.size(),
                             .patterns = pattern_pointers.data(),
                             .declines = takes_single_ops ? declines : nullptr,
                             .pass_count = passes.size(),
                             .passes = pass_pointers.data(),
                             .takes_strides = takes_strides,
                             .destroy = release};
  backend_handle backend = create(kerf_backend_create, kerf_backend_destroy, {}, &def);
  dispatcher.inc_ref();
  return backend;
}

// The attributes of `samples` give each one's name, type and default.
void register_op(const nb::object& dispatcher, const char* kind, const char* version,
                 std::size_t input_count, std::size_t optional_input_count,
                 std::size_t output_count, op_handle& samples,
                 const std::vector<std::string>& required, bool infers_unknown_dims,
                 bool takes_strides, std::uint32_t engine_kinds, bool has_kernel) {
  std::vector<kerf_attr> values(query<kerf_op_info>(kerf_op_get_info, samples.pointer).attr_count);
  std::vector<kerf_custom_attr> attrs;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = query<kerf_attr>(kerf_op_get_attr, samples.pointer, i);
    attrs.push_back(
        {sizeof(kerf_custom_attr), &values[i], std::ranges::count(required, values[i].name) > 0});
  }
  const auto attr_pointers = pointers_to(attrs);
  const kerf_custom_op op{.struct_size = sizeof(op),
                          .kind = kind,
                          .version = version,
                          .context = dispatcher.ptr(),
                          .input_count = input_count,
                          .optional_input_count = optional_input_count,
                          .output_count = output_count,
                          .attr_count = attrs.size(),
                          .attrs = attr_pointers.data(),
                          .infer = infer_outputs,
                          .infers_unknown_dims = infers_unknown_dims,
                          .takes_strides = takes_strides,
                          .engine_kinds = engine_kinds,
                          .compile = has_kernel ? compile_kernel : nullptr};
  unlocked(kerf_custom_op_register, &op);
  dispatcher.inc_ref();  // for good
}

record describe_backend(const kerf_backend_info& info) {
  return make_record({{"name", text(info.name)}, {"version", text(info.version)}});
}

}  // namespace

void bind_backends(nb::module_& module) {
  const nb::class_<backend_handle> backend(module, "Backend");
  nb::class_<rewrite_handle>(module, "Rewrite")
      .def("remove_op",
           [](rewrite_handle& rewrite, std::uint64_t id) {
             check(kerf_rewrite_remove_op(rewrite.pointer, id));
           })
      .def("add_op", [](rewrite_handle& rewrite,
                        op_handle& op) { check(kerf_rewrite_add_op(rewrite.pointer, shared(op))); })
      .def("new_id", [](rewrite_handle& rewrite) {
        return query<std::uint64_t>(kerf_rewrite_new_id, rewrite.pointer);
      });

  module.def("graph_get_ops", [](graph_handle& graph) {
    return take_ops(query_unlocked<kerf_op_list*>(kerf_graph_get_ops, shared(graph)));
  });
  module.def("partition_get_ops", [](partition_handle& partition) {
    return take_ops(query_unlocked<kerf_op_list*>(kerf_partition_get_ops, partition.pointer));
  });

  module.def("backend_load", [](const nb::bytes& path, const char* settings) {
    return create(kerf_backend_load, kerf_backend_destroy, {}, path.c_str(), settings);
  });
  module.def("backend_create", create_backend);
  module.def("backend_get_info", [](backend_handle& asked) {
    return describe_backend(query<kerf_backend_info>(kerf_backend_get_info, asked.pointer));
  });
  module.def("engine_attach_backend", [](engine_handle& engine, backend_handle& attached) {
    check(kerf_engine_attach_backend(alone(engine), attached.pointer));
  });
  module.def("saved_model_get_backends", [](model_handle& model) {
    std::vector<record> result(
        query<std::size_t>(kerf_saved_model_get_backend_count, model.pointer));
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = describe_backend(
          query<kerf_backend_info>(kerf_saved_model_get_backend_info, model.pointer, i));
    }
    return result;
  });
  module.def("custom_op_register", register_op);
}

}  // namespace kerf::python
