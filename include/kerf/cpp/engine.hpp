// Part of <kerf/kerf.hpp>: engines, tensors, events, streams and profiles.
#ifndef KERF_CPP_ENGINE_HPP
#define KERF_CPP_ENGINE_HPP

#include <kerf/cpp/op.hpp>

namespace kerf {

// ---- Engines, tensors, events and streams -----------------------------------------------------

// Must outlive its engine and all that was made with that. Any thread may call it.
class allocator {
 public:
  virtual ~allocator() = default;
  // Fails by returning null or by throwing.
  virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
  virtual void deallocate(void* data, std::size_t bytes) noexcept = 0;
};

struct engine_options {
  std::size_t device_index = 0;
  kerf::allocator* allocator = nullptr;
  void* native_context = nullptr;
};

using device_info = kerf_device_info;

class engine : public detail::handle<kerf_engine, kerf_engine_destroy> {
 public:
  using handle::handle;
  explicit engine(engine_kind kind, const engine_options& options = {})
      : handle(create(kind, options)) {}

  static std::size_t device_count(engine_kind kind) {
    return detail::query<std::size_t>(kerf_engine_get_device_count, kerf_engine_kind(kind));
  }
  static device_info describe_device(engine_kind kind, std::size_t device_index = 0) {
    auto info = detail::sized<device_info>();
    check(kerf_engine_get_device_info(kerf_engine_kind(kind), device_index, &info));
    return info;
  }
  engine_kind kind() const {
    return engine_kind(detail::query<kerf_engine_kind>(kerf_engine_get_kind, get()));
  }

 private:
  static kerf_engine* create(engine_kind kind, const engine_options& options) {
    auto callbacks = detail::sized<kerf_allocator>();
    callbacks.context = options.allocator;
    callbacks.allocate = [](void* context, std::size_t bytes, std::size_t alignment) -> void* {
      try {
        return static_cast<allocator*>(context)->allocate(bytes, alignment);
      } catch (...) {
        return nullptr;
      }
    };
    callbacks.deallocate = [](void* context, void* data, std::size_t bytes) {
      static_cast<allocator*>(context)->deallocate(data, bytes);
    };
    auto raw = detail::sized<kerf_engine_options>();
    raw.device_index = options.device_index;
    raw.native_context = options.native_context;
    raw.allocator = options.allocator != nullptr ? &callbacks : nullptr;
    return detail::create(kerf_engine_create, kerf_engine_kind(kind), &raw);
  }
};

class tensor : public detail::handle<kerf_tensor, kerf_tensor_destroy> {
 public:
  using handle::handle;
  // Wraps the caller's memory. Kerf writes to it only if it is an output or an Assign's target.
  tensor(const logical_tensor& logical, const engine& device, const void* data)
      : handle(detail::create(kerf_tensor_create, &logical.get(), device.get(),
                              const_cast<void*>(data))) {}
  // Owns uninitialised memory from the engine's allocator.
  static tensor allocate(const logical_tensor& logical, const engine& device) {
    return tensor(detail::create(kerf_tensor_allocate, &logical.get(), device.get()));
  }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(detail::query<void*>(kerf_tensor_get_data, get()));
  }
  void set_data(const void* data) { check(kerf_tensor_set_data(get(), const_cast<void*>(data))); }
  logical_tensor logical() const {
    return detail::query<kerf_logical_tensor>(kerf_tensor_get_logical_tensor, get());
  }
};

// ---- Profiles ---------------------------------------------------------------------------------

struct step_info {
  std::string kernel;
  bool auxiliary = false;
  data_type flop_type = data_type::f32;
  double flops = 0;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::vector<std::uint64_t> op_ids;
  std::vector<std::int64_t> dims;
};

namespace detail {

template <class Function, class Owner>
std::vector<step_info> query_steps(Function function, const Owner* owner, std::size_t count) {
  std::vector<step_info> all(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto raw = query_info<kerf_step_info>(function, owner, i);
    all[i] = {raw.kernel,
              raw.auxiliary != 0,
              data_type(raw.flop_type),
              raw.flops,
              raw.bytes_read,
              raw.bytes_written,
              {raw.op_ids, raw.op_ids + raw.op_count},
              {raw.dims, raw.dims + raw.rank}};
  }
  return all;
}

}  // namespace detail

using profile_record = kerf_profile_record;

// Collects the time of each step of the executions that it is given to.
class profile : public detail::handle<kerf_profile, kerf_profile_destroy> {
 public:
  using handle::handle;
  explicit profile(const engine& device)
      : handle(detail::create(kerf_profile_create, device.get())) {}

  void clear() { check(kerf_profile_clear(get())); }
  // Waits until the steps have run.
  std::vector<profile_record> records() const {
    std::vector<profile_record> all(detail::query<std::size_t>(kerf_profile_get_size, get()));
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = detail::query_info<profile_record>(kerf_profile_get_record, get(), i);
    }
    return all;
  }
};

struct event_options {
  bool timed = false;
};

class event : public detail::handle<kerf_event, kerf_event_destroy> {
 public:
  using handle::handle;
  explicit event(const engine& device, const event_options& options = {})
      : handle(create(device, options)) {}

  bool reached() const { return detail::query<int>(kerf_event_is_reached, get()) != 0; }
  void wait() const { check(kerf_event_wait(get())); }
  // Waits for both.
  double seconds_since(const event& start) const {
    return detail::query<double>(kerf_event_get_elapsed, start.get(), get());
  }
  void* native() const { return detail::query<void*>(kerf_event_get_native, get()); }

 private:
  static kerf_event* create(const engine& device, const event_options& options) {
    auto raw = detail::sized<kerf_event_options>();
    raw.timed = options.timed;
    return detail::create(kerf_event_create, device.get(), &raw);
  }
};

enum class native_stream_kind {
  none = KERF_NATIVE_STREAM_NONE,
  cuda = KERF_NATIVE_STREAM_CUDA,
  level_zero_queue = KERF_NATIVE_STREAM_LEVEL_ZERO_QUEUE,
  level_zero_command_list = KERF_NATIVE_STREAM_LEVEL_ZERO_COMMAND_LIST
};

struct stream_options {
  native_stream_kind native_kind = native_stream_kind::none;
  void* native = nullptr;
  bool disable_replay = false;
};

class stream : public detail::handle<kerf_stream, kerf_stream_destroy> {
 public:
  using handle::handle;
  explicit stream(const engine& device, const stream_options& options = {})
      : handle(create(device, options)) {}

  void wait() { check(kerf_stream_wait(get())); }
  void record(event& point) { check(kerf_stream_record_event(get(), point.get())); }
  // Makes later work wait for the event.
  void wait_for(const event& point) { check(kerf_stream_wait_event(get(), point.get())); }
  void copy(const tensor& destination, const tensor& source) {
    check(kerf_stream_copy(get(), destination.get(), source.get()));
  }
  void* native() const { return detail::query<void*>(kerf_stream_get_native, get()); }

 private:
  friend class compiled_partition;
  friend class executable;
  friend class op_call;

  const kerf_tensor* const* list_arguments(array_ref<tensor> inputs, array_ref<tensor> outputs) {
    arguments_.clear();
    for (const tensor& input : inputs) arguments_.push_back(input.get());
    for (const tensor& output : outputs) arguments_.push_back(output.get());
    return arguments_.data();
  }

  static kerf_stream* create(const engine& device, const stream_options& options) {
    auto raw = detail::sized<kerf_stream_options>();
    raw.native_kind = kerf_native_stream_kind(options.native_kind);
    raw.native = options.native;
    raw.disable_replay = options.disable_replay;
    return detail::create(kerf_stream_create, device.get(), &raw);
  }

  std::vector<const kerf_tensor*> arguments_;  // kept, so that a warm execution allocates nothing
};

}  // namespace kerf

#endif  // KERF_CPP_ENGINE_HPP
