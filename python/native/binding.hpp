// What the parts of kerf._native share. The module has one function for each of the C API, without
// the prefix: enums are ints, options are arguments, and an info struct is a dict.
#pragma once

#include <kerf/kerf.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <utility>

namespace kerf::python {

namespace nb = nanobind;

using address = std::uintptr_t;
using logical_tensors = std::vector<kerf_logical_tensor>;
using ids = std::vector<std::uint64_t>;
using any_tuple = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
using record = nb::typed<nb::dict, nb::str, nb::any>;

// ---- Errors -----------------------------------------------------------------------------------

[[noreturn]] void fail(kerf_status status, const char* message);
// Raises what a callback raised, or else the status's exception.
void check(kerf_status status);
// In a callback's catch block: keeps the exception for the check that follows, and gives its text.
const char* keep_exception();
void forget_exception();

// ---- The GIL ----------------------------------------------------------------------------------

class without_gil {
 public:
  without_gil() : state_(PyEval_SaveThread()) {}
  without_gil(const without_gil&) = delete;
  ~without_gil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, Python ends a daemon thread here by unwinding it, which would abort.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

// The body of a callback from the library.
template <class Call>
kerf_status call_python(const char** message, Call call) {
  const nb::gil_scoped_acquire gil;
  if (!gil) {
    *message = "Python has ended";
    return KERF_RUNTIME_ERROR;
  }
  try {
    call();
    return KERF_SUCCESS;
  } catch (...) {
    *message = keep_exception();
    return KERF_RUNTIME_ERROR;
  }
}

// A Python object for a pointer that stays the library's. That is null once the loan ends.
template <class T>
class loan {
 public:
  explicit loan(T value) : object(nb::cast(std::move(value))), lent_(nb::cast<T*>(object)) {}
  loan(const loan&) = delete;
  ~loan() { lent_->pointer = nullptr; }

  const nb::object object;

 private:
  T* lent_;
};

inline nb::handle object_at(void* context) { return static_cast<PyObject*>(context); }

// ---- Handles ----------------------------------------------------------------------------------

// Who is in a call with a handle. The GIL guards it.
struct usage {
  int readers = 0;
  int writers = 0;  // more than one where a callback uses its caller's stream
  unsigned long writer = 0;

  void enter(bool writing);
  void leave(bool writing) { --(writing ? writers : readers); }
};

template <class T>
struct handle {
  handle(T* owned, void (*destroyer)(T*), nb::object kept = {})
      : pointer(owned), destroy(destroyer), owner(kept.is_valid() ? std::move(kept) : nb::none()) {}
  handle(handle&& other) noexcept
      : pointer(std::exchange(other.pointer, nullptr)),
        destroy(other.destroy),
        owner(std::move(other.owner)) {}
  ~handle() {
    if (pointer == nullptr) return;
    // It may wait for a thread that needs the GIL for a callback.
    const without_gil released;
    destroy(pointer);
  }

  T* pointer;
  void (*destroy)(T*);
  nb::object owner;  // what must outlive it: its engines' allocators, or a buffer
  usage users;
};

// A handle's pointer for the length of a call. Breaking the C API's rule on threads raises.
template <class T, bool writing>
class use {
 public:
  explicit use(handle<T>* used) : used_(used) {
    if (used_ != nullptr) used_->users.enter(writing);
  }
  use(const use&) = delete;
  ~use() {
    if (used_ != nullptr) used_->users.leave(writing);
  }
  operator T*() const { return used_ != nullptr ? used_->pointer : nullptr; }

 private:
  handle<T>* used_;
};
template <class T>
use<T, false> shared(handle<T>& used) {
  return use<T, false>(&used);
}
template <class T>
use<T, true> alone(handle<T>& used) {
  return use<T, true>(&used);
}

using compiled_handle = handle<kerf_compiled_partition>;
using engine_handle = handle<kerf_engine>;
using event_handle = handle<kerf_event>;
using executable_handle = handle<kerf_executable>;
using graph_handle = handle<kerf_graph>;
using model_handle = handle<kerf_saved_model>;
using op_handle = handle<kerf_op>;
using partition_handle = handle<kerf_partition>;
using plan_handle = handle<kerf_plan>;
using profile_handle = handle<kerf_profile>;
using stream_handle = handle<kerf_stream>;
using tensor_handle = handle<kerf_tensor>;
using tensor_handles = std::vector<tensor_handle*>;

// ---- Calls ------------------------------------------------------------------------------------

// Calls without the GIL: for all that may take long, take a lock or call back.
template <class Function, class... Arguments>
void unlocked(Function function, const Arguments&... arguments) {
  kerf_status status = KERF_SUCCESS;
  {
    const without_gil released;
    status = function(arguments...);
  }
  check(status);
}

// For a function whose last parameter is its result.
template <class Result, class Function, class... Arguments>
Result query(Function function, const Arguments&... arguments) {
  Result result{};
  if constexpr (requires { result.struct_size; }) result.struct_size = sizeof(result);
  check(function(arguments..., &result));
  return result;
}
template <class Result, class Function, class... Arguments>
Result query_unlocked(Function function, const Arguments&... arguments) {
  Result result{};
  if constexpr (requires { result.struct_size; }) result.struct_size = sizeof(result);
  unlocked(function, arguments..., &result);
  return result;
}
// For a function whose first parameter is a new handle.
template <class T, class Function, class... Arguments>
handle<T> create(Function function, void (*destroy)(T*), nb::object owner,
                 const Arguments&... arguments) {
  T* made = nullptr;
  unlocked(function, &made, arguments...);
  return {made, destroy, std::move(owner)};
}

// ---- Values -----------------------------------------------------------------------------------

// Bytes that are not UTF-8, as a path in a message may have, are escaped.
nb::str text(const char* characters);
nb::bytes take_blob(kerf_blob* blob);
// Empty if `data` is null.
nb::list addresses(const void* const* data, std::size_t count);
record describe(const kerf_step_info& step);
record describe(const kerf_cache_info& cache);
nb::list describe(const kerf_inplace_pair* pairs, std::size_t count);
std::vector<record> take_states(kerf_state_list* states);

template <class T>
std::vector<const T*> pointers(const std::vector<handle<T>*>& handles) {
  std::vector<const T*> result;
  result.reserve(handles.size());
  for (const handle<T>* item : handles) result.push_back(item != nullptr ? item->pointer : nullptr);
  return result;
}
template <class T>
nb::object copy(const T* items, std::size_t count) {
  return nb::cast(std::vector<T>(items, items + count));
}
inline void* to_pointer(address value) {
  return reinterpret_cast<void*>(value);  // NOLINT(performance-no-int-to-ptr)
}
inline address to_address(const void* pointer) { return reinterpret_cast<address>(pointer); }

struct field {
  template <class T>
  field(const char* key, T&& item) : name(key), value(nb::cast(std::forward<T>(item))) {}
  const char* name;
  nb::object value;
};
record make_record(std::initializer_list<field> fields);

void bind_arrays(nb::module_& module);
void bind_backends(nb::module_& module);
void bind_engines(nb::module_& module);
void bind_executables(nb::module_& module);
void bind_explanations(nb::module_& module);
void bind_graphs(nb::module_& module);

}  // namespace kerf::python
