// What the parts of kerf._native share. The module has one function for each of the C API, without
// the prefix: enums are ints, options are arguments, and an info struct is a dict.
#pragma once

#include <kerf/kerf.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <utility>

namespace kerf::python {

namespace nb = nanobind;

using address = std::uintptr_t;
using logical_tensors = std::vector<kerf_logical_tensor>;
using ids = std::vector<std::uint64_t>;
using record = nb::typed<nb::dict, nb::str, nb::any>;

// ---- Errors -----------------------------------------------------------------------------------

[[noreturn]] void fail(kerf_status status, const char* message);
// Raises what a callback raised, or else the status's exception.
void check(kerf_status status);
// In a callback's catch block: keeps the exception for the check that follows.
kerf_status keep_exception();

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
      : pointer(owned), destroy(destroyer), owner(std::move(kept)) {}
  handle(handle&& other) noexcept
      : pointer(std::exchange(other.pointer, nullptr)),
        destroy(other.destroy),
        owner(std::move(other.owner)) {}
  ~handle() {
    if (pointer == nullptr) return;
    if (!owner.is_valid() || owner.is_none()) {
      destroy(pointer);
    } else {
      // It may wait for a thread that needs the GIL to call the allocator.
      const nb::gil_scoped_release released;
      destroy(pointer);
    }
  }

  T* pointer;
  void (*destroy)(T*);
  nb::object owner;  // what must outlive it: its engine's allocator, or a buffer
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
    const nb::gil_scoped_release released;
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
std::vector<const kerf_tensor*> pointers(const tensor_handles& tensors);
record describe(const kerf_step_info& step);
record describe(const kerf_cache_info& cache);
nb::list describe(const kerf_inplace_pair* pairs, std::size_t count);
std::vector<record> take_states(kerf_state_list* states);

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
void bind_engines(nb::module_& module);
void bind_executables(nb::module_& module);
void bind_graphs(nb::module_& module);

}  // namespace kerf::python
