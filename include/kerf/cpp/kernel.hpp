// Part of <kerf/backend.hpp>: what back ends and custom ops are given, and the kernels they make.
#ifndef KERF_CPP_KERNEL_HPP
#define KERF_CPP_KERNEL_HPP

#include <kerf/backend.h>

#include <cstdio>
#include <functional>
#include <kerf/cpp/inspect.hpp>

namespace kerf {

// A view of a kerf_subgraph, which says how its ops and ports are ordered and how long it is valid.
class subgraph {
 public:
  explicit subgraph(const kerf_subgraph& raw) : raw_(&raw) {}

  const kerf_target& target() const { return *raw_->target; }
  kerf::engine_kind engine_kind() const { return kerf::engine_kind(target().engine_kind); }
  // Empty unless it is a match.
  std::string_view pattern() const { return raw_->pattern != nullptr ? raw_->pattern : ""; }
  std::size_t op_count() const { return raw_->op_count; }
  std::size_t input_count() const { return raw_->input_count; }
  std::size_t output_count() const { return raw_->output_count; }
  op_view op(std::size_t index = 0) const { return op_view(raw_->ops[index]); }
  logical_tensor input(std::size_t port) const { return raw_->inputs[port]; }
  logical_tensor output(std::size_t port = 0) const { return raw_->outputs[port]; }
  kerf::math_mode math_mode() const { return kerf::math_mode(raw_->math_mode); }
  // What the kernel saved, in a compile for a loaded model; else empty.
  std::string_view saved() const {
    return {static_cast<const char*>(raw_->saved), raw_->saved_bytes};
  }
  const kerf_subgraph& get() const { return *raw_; }

 private:
  const kerf_subgraph* raw_;
};

// A view of a kerf_kernel_call.
class kernel_call {
 public:
  explicit kernel_call(const kerf_kernel_call& raw) : raw_(&raw) {}

  kerf::subgraph subgraph() const { return kerf::subgraph(*raw_->subgraph); }
  template <class T = void>
  const T* input(std::size_t port) const {
    return static_cast<const T*>(raw_->inputs[port]);
  }
  template <class T = void>
  T* output(std::size_t port = 0) const {
    return static_cast<T*>(raw_->outputs[port]);
  }
  template <class T = void>
  T* workspace() const {
    return static_cast<T*>(raw_->workspace);
  }
  template <class T = void>
  T* packed() const {
    return static_cast<T*>(raw_->packed);
  }
  void* native_stream() const { return raw_->native_stream; }

 private:
  const kerf_kernel_call* raw_;
};

using run_function = std::function<void(const kernel_call&)>;

// As kerf_kernel.
struct kernel {
  run_function run = {};
  std::string name = {};
  std::size_t workspace_bytes = 0;
  double flops = 0;
  run_function pack = {};
  std::size_t packed_bytes = 0;
  std::string packed_format = {};
  std::function<std::string()> save = {};
};

using compile_function = std::function<kernel(const subgraph&)>;

namespace detail {

// A plain array, since a thread-local object with a destructor would keep a library loaded.
inline const char* keep_message(const char* text) {
  thread_local char buffer[2048];
  std::snprintf(buffer, sizeof(buffer), "%s", text);
  return buffer;
}

template <class Work>
kerf_status report_failure(const char** message, Work work) noexcept {
  try {
    work();
    return KERF_SUCCESS;
  } catch (const error& failure) {
    *message = keep_message(failure.what());
    return failure.status() != status::success ? kerf_status(failure.status()) : KERF_RUNTIME_ERROR;
  } catch (const std::bad_alloc&) {
    return KERF_OUT_OF_MEMORY;
  } catch (const std::exception& failure) {
    *message = keep_message(failure.what());
    return KERF_RUNTIME_ERROR;
  } catch (...) {
    *message = "it threw an unknown exception";
    return KERF_RUNTIME_ERROR;
  }
}

inline std::uint32_t engine_bits(const std::vector<engine_kind>& kinds) {
  std::uint32_t bits = 0;
  for (const engine_kind kind : kinds) bits |= KERF_ENGINE_BIT(static_cast<unsigned>(kind));
  return bits;
}

// A kerf_run_function for a state that has the function as a member.
template <class State, auto Member>
kerf_status run_member(void* state, const kerf_kernel_call* call, const char** message) {
  return report_failure(message,
                        [&] { (static_cast<State*>(state)->*Member)(kernel_call(*call)); });
}

struct kernel_state : kernel {
  explicit kernel_state(kernel made) : kernel(std::move(made)) {
    raw.state = this;
    raw.destroy = [](void* state) { delete static_cast<kernel_state*>(state); };
    raw.name = name.empty() ? nullptr : name.c_str();
    raw.workspace_bytes = workspace_bytes;
    raw.flops = flops;
    raw.packed_bytes = packed_bytes;
    raw.packed_format = packed_format.c_str();
    if (run) raw.run = run_member<kernel_state, &kernel::run>;
    if (pack) raw.pack = run_member<kernel_state, &kernel::pack>;
    if (!save) return;
    raw.save = [](void* state, kerf_write_function write, void* sink, const char** message) {
      return report_failure(message, [&] {
        const std::string bytes = static_cast<kernel_state*>(state)->save();
        check(write(sink, bytes.data(), bytes.size()));
      });
    };
  }

  kerf_kernel raw = sized<kerf_kernel>();
};

// A kerf_compile_function for a context that has a member `compile`.
template <class Context>
kerf_status compile_member(void* context, const kerf_subgraph* ops, const kerf_kernel** result,
                           const char** message) {
  return report_failure(message, [&] {
    *result = &(new kernel_state(static_cast<Context*>(context)->compile(subgraph(*ops))))->raw;
  });
}

template <class Item>
std::vector<const Item*> addresses(const std::vector<Item>& items) {
  std::vector<const Item*> all;
  all.reserve(items.size());
  for (const Item& item : items) all.push_back(&item);
  return all;
}

}  // namespace detail

}  // namespace kerf

#endif  // KERF_CPP_KERNEL_HPP
