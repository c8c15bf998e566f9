// Engines, allocators, streams, events, tensors and profiles.
#include "binding.hpp"

namespace kerf::python {
namespace {

// An allocator must not call Kerf, as a collection of garbage would if it found a handle.
template <class Call>
void call_allocator(Call call) {
  const nb::gil_scoped_acquire gil;
  if (!gil) return;  // the interpreter has gone
  const nb::error_scope unwinding;
  const int collecting = PyGC_Disable();
  call();
  if (collecting != 0) PyGC_Enable();
}

void* allocate(void* context, std::size_t bytes, std::size_t alignment) {
  void* data = nullptr;
  call_allocator([&] {
    try {
      const nb::handle allocator = object_at(context);
      data = to_pointer(nb::cast<address>(allocator.attr("allocate")(bytes, alignment)));
    } catch (...) {
      keep_exception();
    }
  });
  return data;
}

void deallocate(void* context, void* data, std::size_t bytes) {
  call_allocator([&] {
    const nb::handle allocator = object_at(context);
    try {
      allocator.attr("deallocate")(to_address(data), bytes);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(allocator);
    }
  });
}

void bind_engine(nb::module_& module) {
  module.def("engine_get_device_count", [](int kind) {
    return query_unlocked<std::size_t>(kerf_engine_get_device_count, kerf_engine_kind(kind));
  });
  module.def("engine_get_device_info", [](int kind, std::size_t index) {
    const auto device = query_unlocked<kerf_device_info>(kerf_engine_get_device_info,
                                                         kerf_engine_kind(kind), index);
    return make_record({{"name", text(device.name)},
                        {"architecture", text(device.architecture)},
                        {"memory_bytes", device.memory_bytes},
                        {"compute_units", device.compute_units},
                        {"reads_host_memory", device.reads_host_memory != 0}});
  });
  module.def("engine_create", [](int kind, std::size_t index,
                                 const std::optional<nb::object>& allocator, address context) {
    const nb::object owner = allocator.value_or(nb::object());
    const kerf_allocator functions{sizeof(functions), owner.ptr(), allocate, deallocate};
    const kerf_engine_options options{.struct_size = sizeof(options),
                                      .device_index = index,
                                      .allocator = allocator ? &functions : nullptr,
                                      .native_context = to_pointer(context)};
    return create(kerf_engine_create, kerf_engine_destroy, owner, kerf_engine_kind(kind), &options);
  });
  module.def("engine_get_kind", [](engine_handle& engine) {
    return int{query<kerf_engine_kind>(kerf_engine_get_kind, engine.pointer)};
  });
  module.def("engine_get_pass_count", [](engine_handle& engine) {
    return query<std::size_t>(kerf_engine_get_pass_count, engine.pointer);
  });
  module.def("engine_get_pass_info", [](engine_handle& engine, std::size_t index) {
    const auto pass = query<kerf_pass_info>(kerf_engine_get_pass_info, engine.pointer, index);
    return make_record({{"name", text(pass.name)},
                        {"description", text(pass.description)},
                        {"stage", int{pass.stage}},
                        {"is_pattern", pass.is_pattern != 0}});
  });
}

void bind_streams(nb::module_& module) {
  module.def("stream_create", [](engine_handle& engine, int kind, address native,
                                 bool disable_replay) {
    const kerf_stream_options options{sizeof(options), kerf_native_stream_kind(kind),
                                      disable_replay, to_pointer(native)};
    return create(kerf_stream_create, kerf_stream_destroy, engine.owner, shared(engine), &options);
  });
  module.def("stream_wait",
             [](stream_handle& stream) { unlocked(kerf_stream_wait, alone(stream)); });
  module.def("stream_get_native", [](stream_handle& stream) {
    return to_address(query<void*>(kerf_stream_get_native, stream.pointer));
  });
  module.def("stream_copy", [](stream_handle& stream, tensor_handle& to, tensor_handle& from) {
    unlocked(kerf_stream_copy, alone(stream), to.pointer, from.pointer);
  });
  module.def("stream_record_event", [](stream_handle& stream, event_handle& event) {
    unlocked(kerf_stream_record_event, alone(stream), alone(event));
  });
  module.def("stream_wait_event", [](stream_handle& stream, event_handle& event) {
    unlocked(kerf_stream_wait_event, alone(stream), shared(event));
  });

  module.def("event_create", [](engine_handle& engine, bool timed) {
    const kerf_event_options options{sizeof(options), timed};
    return create(kerf_event_create, kerf_event_destroy, engine.owner, shared(engine), &options);
  });
  module.def("event_is_reached", [](event_handle& event) {
    return query_unlocked<int>(kerf_event_is_reached, shared(event)) != 0;
  });
  module.def("event_wait", [](event_handle& event) { unlocked(kerf_event_wait, shared(event)); });
  module.def("event_get_elapsed", [](event_handle& start, event_handle& end) {
    return query_unlocked<double>(kerf_event_get_elapsed, shared(start), shared(end));
  });
  module.def("event_get_native", [](event_handle& event) {
    return to_address(query<void*>(kerf_event_get_native, shared(event)));
  });
}

void bind_tensors(nb::module_& module) {
  module.def("tensor_create",
             [](const kerf_logical_tensor& logical, engine_handle& engine, address data) {
               kerf_tensor* made = nullptr;
               check(kerf_tensor_create(&made, &logical, engine.pointer, to_pointer(data)));
               return tensor_handle(made, kerf_tensor_destroy, engine.owner);
             });
  module.def("tensor_allocate", [](const kerf_logical_tensor& logical, engine_handle& engine) {
    return create(kerf_tensor_allocate, kerf_tensor_destroy, engine.owner, &logical,
                  shared(engine));
  });
  module.def("tensor_get_data", [](tensor_handle& tensor) {
    return to_address(query<void*>(kerf_tensor_get_data, tensor.pointer));
  });
  module.def("tensor_set_data", [](tensor_handle& tensor, address data) {
    check(kerf_tensor_set_data(tensor.pointer, to_pointer(data)));
  });
  module.def("tensor_get_logical_tensor", [](tensor_handle& tensor) {
    return query<kerf_logical_tensor>(kerf_tensor_get_logical_tensor, tensor.pointer);
  });
}

void bind_profiles(nb::module_& module) {
  module.def("profile_create", [](engine_handle& engine) {
    return create(kerf_profile_create, kerf_profile_destroy, engine.owner, shared(engine));
  });
  module.def("profile_clear",
             [](profile_handle& profile) { unlocked(kerf_profile_clear, alone(profile)); });
  module.def("profile_get_size", [](profile_handle& profile) {
    return query<std::size_t>(kerf_profile_get_size, shared(profile));
  });
  module.def("profile_get_record", [](profile_handle& profile, std::size_t index) {
    const auto step =
        query_unlocked<kerf_profile_record>(kerf_profile_get_record, shared(profile), index);
    return make_record({{"execution", step.execution},
                        {"step", step.step},
                        {"start_ns", step.start_ns},
                        {"duration_ns", step.duration_ns}});
  });
}

}  // namespace

void bind_engines(nb::module_& module) {
  const nb::class_<engine_handle> engine(module, "Engine");
  const nb::class_<stream_handle> stream(module, "Stream");
  const nb::class_<event_handle> event(module, "Event");
  const nb::class_<tensor_handle> tensor(module, "Tensor");
  const nb::class_<profile_handle> profile(module, "Profile");
  bind_engine(module);
  bind_streams(module);
  bind_tensors(module);
  bind_profiles(module);
}

}  // namespace kerf::python
