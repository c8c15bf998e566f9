// Part of <kerf/kerf.hpp>: the caller's functions for ops that no back end takes.
#ifndef KERF_CPP_CALLBACKS_HPP
#define KERF_CPP_CALLBACKS_HPP

#include <exception>
#include <functional>
#include <kerf/cpp/engine.hpp>
#include <kerf/cpp/size.hpp>

namespace kerf {

// One op that no back end takes. It is valid until the callback returns.
class op_call {
 public:
  explicit op_call(const kerf_op_call& call) : call_(call) {}

  std::uint64_t id() const { return call_.op_id; }
  std::string_view kind() const { return call_.op_kind; }
  std::string_view name() const { return call_.op_name; }
  std::size_t input_count() const { return call_.input_count; }
  std::size_t output_count() const { return call_.output_count; }
  logical_tensor input(std::size_t port) const { return call_.inputs[port]; }
  logical_tensor output(std::size_t port) const { return call_.outputs[port]; }
  array_ref<symbol_value> symbols() const { return {call_.symbols, call_.symbol_count}; }
  // The position among the executable's engines of the one that has the data and the stream.
  std::size_t engine_index() const { return call_.engine_index; }

  // These are for `run` alone.
  template <class T = void>
  const T* input_data(std::size_t port) const {
    return static_cast<const T*>(call_.input_data[port]);
  }
  template <class T = void>
  T* output_data(std::size_t port) const {
    return static_cast<T*>(call_.output_data[port]);
  }
  kerf::stream& stream() const {
    auto& given = *static_cast<kerf::stream*>(call_.run_context);
    if (given.get() == call_.stream) return given;
    other_stream_.borrow(call_.stream);
    return other_stream_;
  }

 private:
  const kerf_op_call& call_;
  mutable kerf::stream other_stream_;  // of another engine than the run's
};

// What they throw comes out of the call that planned or ran.
struct op_callbacks {
  std::function<void(const op_call&)> run = {};
  // Gives the outputs' types and dims, where the graph does not.
  std::function<std::vector<logical_tensor>(const op_call&)> infer = {};
};

namespace detail {

// An exception may not cross the C API, so it waits here until the call has returned.
inline std::exception_ptr& callback_failure() {
  thread_local std::exception_ptr failure;
  return failure;
}

template <class Work>
kerf_status catch_failure(Work work) noexcept {
  try {
    work();
    return KERF_SUCCESS;
  } catch (...) {
    callback_failure() = std::current_exception();
    return KERF_RUNTIME_ERROR;
  }
}

inline void check_with_callbacks(kerf_status code) {
  if (code == KERF_SUCCESS) return;
  if (callback_failure()) std::rethrow_exception(std::exchange(callback_failure(), nullptr));
  check(code);
}

inline kerf_op_callbacks to_c(op_callbacks& given) {
  auto raw = sized<kerf_op_callbacks>();
  raw.context = &given;
  if (given.run) {
    raw.run = [](void* context, const kerf_op_call* call, const char**) {
      return catch_failure([&] { static_cast<op_callbacks*>(context)->run(op_call(*call)); });
    };
  }
  if (given.infer) {
    raw.infer = [](void* context, const kerf_op_call* call, kerf_logical_tensor* outputs,
                   const char**) {
      return catch_failure([&] {
        const auto answers = static_cast<op_callbacks*>(context)->infer(op_call(*call));
        if (answers.size() != call->output_count) {
          throw error(
              status::invalid_argument,
              "`infer` must give one tensor for each output of op " + std::to_string(call->op_id));
        }
        for (const logical_tensor& answer : answers) *outputs++ = answer.get();
      });
    };
  }
  return raw;
}

}  // namespace detail

}  // namespace kerf

#endif  // KERF_CPP_CALLBACKS_HPP
