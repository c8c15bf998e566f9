// The module, its errors, and the values that its parts share.
#include <algorithm>
#include <cstring>
#include <exception>
#include <string>

#include "binding.hpp"

namespace kerf::python {
namespace {

thread_local std::exception_ptr callback_exception;

using sizes = std::vector<std::int64_t>;

kerf_logical_tensor make_logical(std::uint64_t id, int type, int layout, int property,
                                 const std::optional<sizes>& dims,
                                 const std::optional<sizes>& strides, std::uint64_t layout_id) {
  if (strides && (!dims || strides->size() != dims->size())) {
    fail(KERF_INVALID_SHAPE, nb::str("tensor {} has {} dims but {} strides")
                                 .format(id, dims ? dims->size() : 0, strides->size())
                                 .c_str());
  }
  kerf_logical_tensor tensor;
  check(kerf_logical_tensor_init(&tensor, id, kerf_data_type(type),
                                 dims ? static_cast<std::int32_t>(dims->size()) : KERF_UNKNOWN_RANK,
                                 dims ? dims->data() : nullptr,
                                 strides ? strides->data() : nullptr));
  tensor.layout = kerf_layout(layout);
  tensor.property = kerf_property(property);
  tensor.layout_id = layout_id;
  return tensor;
}

void bind_values(nb::module_& module) {
  nb::class_<kerf_logical_tensor>(module, "LogicalTensor")
      .def("fields", [](const kerf_logical_tensor& tensor) -> any_tuple {
        const auto rank = static_cast<std::size_t>(std::max(tensor.rank, 0));
        return nb::make_tuple(tensor.id, int{tensor.data_type}, int{tensor.layout},
                              int{tensor.property}, tensor.rank, copy(tensor.dims, rank),
                              copy(tensor.strides, rank), tensor.layout_id);
      });
  module.def("logical_tensor_init", make_logical);
  module.def("logical_tensor_get_bytes", [](const kerf_logical_tensor& tensor) {
    return query<std::size_t>(kerf_logical_tensor_get_bytes, &tensor);
  });

  module.def("size_from_symbol", [](const char* name, std::int64_t lowest, std::int64_t highest) {
    std::int64_t size = 0;
    check(kerf_size_from_symbol(&size, name, lowest, highest));
    return size;
  });
  module.def("size_from_text", [](const char* formula) {
    std::int64_t size = 0;
    check(kerf_size_from_text(&size, formula));
    return size;
  });
  module.def("size_get_text", [](std::int64_t size) -> std::optional<nb::str> {
    const char* formula = query<const char*>(kerf_size_get_text, size);
    if (formula == nullptr) return std::nullopt;
    return text(formula);
  });

  module.def("version", kerf_version);
}

void bind_caches(nb::module_& module) {
  module.def("cache_set_capacity", [](int cache, std::size_t bytes) {
    unlocked(kerf_cache_set_capacity, kerf_cache(cache), bytes);
  });
  module.def("cache_get_info", [](int cache) {
    return describe(query_unlocked<kerf_cache_info>(kerf_cache_get_info, kerf_cache(cache)));
  });
  module.def("cache_clear", [](int cache) { unlocked(kerf_cache_clear, kerf_cache(cache)); });
  module.def("constant_cache_invalidate", [](address data, std::size_t bytes) {
    unlocked(kerf_constant_cache_invalidate, to_pointer(data), bytes);
  });
}

}  // namespace

void fail(kerf_status status, const char* message) {
  const nb::str reason = text(message);
  const nb::object type = nb::module_::import_("kerf._errors").attr("class_of")(int{status});
  PyErr_SetObject(type.ptr(), reason.ptr());
  throw nb::python_error();
}

void check(kerf_status status) {
  const std::exception_ptr raised = std::exchange(callback_exception, nullptr);
  if (status == KERF_SUCCESS) return;
  if (!raised) fail(status, kerf_last_error());
  try {
    std::rethrow_exception(raised);
  } catch (const nb::python_error& error) {
    // The library's message names the op.
    error.value().attr("add_note")(text(kerf_last_error()));
    throw;
  }
}

const char* keep_exception() {
  thread_local std::string message;
  callback_exception = std::current_exception();
  try {
    throw;
  } catch (const nb::python_error& error) {
    const nb::object shown = nb::steal(PyObject_ASCII(error.value().ptr()));
    PyErr_Clear();
    message = shown.is_valid() ? nb::str(shown).c_str() : "a Python exception";
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    for (;;) pause();  // as in without_gil
  }
  return message.c_str();
}

void forget_exception() { callback_exception = nullptr; }

void usage::enter(bool writing) {
  const unsigned long thread = PyThread_get_thread_ident();
  if ((writers > 0 && writer != thread) || (writing && readers > 0)) {
    fail(KERF_INVALID_ARGUMENT,
         "another call is using the object: a stream serves one thread at a time, and an engine, "
         "graph, op, event or profile cannot change while another thread uses it");
  }
  if (writing) writer = thread;
  ++(writing ? writers : readers);
}

nb::str text(const char* characters) {
  PyObject* decoded = PyUnicode_DecodeUTF8(
      characters, static_cast<Py_ssize_t>(std::strlen(characters)), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::bytes take_blob(kerf_blob* blob) {
  const handle<kerf_blob> owned(blob, kerf_blob_destroy);
  const char* data = nullptr;
  const auto size = query<std::size_t>(kerf_blob_get_data, blob, &data);
  return nb::bytes(data, size);
}

nb::list addresses(const void* const* data, std::size_t count) {
  nb::list result;
  for (std::size_t i = 0; data != nullptr && i < count; ++i) result.append(to_address(data[i]));
  return result;
}

record make_record(std::initializer_list<field> fields) {
  nb::dict result;
  for (const field& item : fields) result[item.name] = item.value;
  return result;
}

record describe(const kerf_step_info& step) {
  return make_record({{"kernel", text(step.kernel)},
                      {"auxiliary", step.auxiliary != 0},
                      {"flop_type", int{step.flop_type}},
                      {"flops", step.flops},
                      {"bytes_read", step.bytes_read},
                      {"bytes_written", step.bytes_written},
                      {"op_ids", copy(step.op_ids, step.op_count)},
                      {"dims", copy(step.dims, step.rank)}});
}

record describe(const kerf_cache_info& cache) {
  return make_record({{"capacity_bytes", cache.capacity_bytes},
                      {"used_bytes", cache.used_bytes},
                      {"entry_count", cache.entry_count},
                      {"hits", cache.hits},
                      {"misses", cache.misses}});
}

nb::list describe(const kerf_inplace_pair* pairs, std::size_t count) {
  nb::list result;
  for (std::size_t i = 0; i < count; ++i) {
    result.append(nb::make_tuple(pairs[i].input_id, pairs[i].output_id));
  }
  return result;
}

std::vector<record> take_states(kerf_state_list* states) {
  const handle<kerf_state_list> owned(states, kerf_state_list_destroy);
  std::vector<record> result(query<std::size_t>(kerf_state_list_get_size, states));
  for (std::size_t i = 0; i < result.size(); ++i) {
    const auto state = query<kerf_state_info>(kerf_state_list_get_info, states, i);
    result[i] = make_record({{"tensor_id", state.tensor_id},
                             {"value_id", state.value_id},
                             {"op_id", state.op_id},
                             {"conflict", int{state.conflict}},
                             {"in_place", state.in_place != 0},
                             {"reader_ids", copy(state.reader_ids, state.reader_count)},
                             {"description", text(state.description)}});
  }
  return result;
}

}  // namespace kerf::python

NB_MODULE(_native, module) {
  using namespace kerf::python;
  // Handles that a program holds until it exits are no leak.
  nb::set_leak_warnings(false);
  bind_values(module);
  bind_caches(module);
  bind_arrays(module);
  bind_engines(module);
  bind_graphs(module);
  bind_executables(module);
  bind_backends(module);
  bind_explanations(module);
}
