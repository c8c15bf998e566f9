// Part of <kerf/kerf.hpp>: symbolic sizes, executables and their plans.
#ifndef KERF_CPP_EXECUTABLE_HPP
#define KERF_CPP_EXECUTABLE_HPP

#include <exception>
#include <functional>
#include <kerf/cpp/graph.hpp>
#include <kerf/cpp/saved.hpp>
#include <optional>

namespace kerf {

// ---- Symbolic sizes ---------------------------------------------------------------------------

inline constexpr std::int64_t unbounded = KERF_UNBOUNDED;

// A number, a symbol or a formula of them. It converts to the integer that stands for it in dims
// and attributes, so do arithmetic on it before that.
class size {
 public:
  explicit size(std::int64_t value) : value_(value) {}
  static size symbol(const std::string& name, std::int64_t lowest = 0,
                     std::int64_t highest = unbounded) {
    std::int64_t value = 0;
    check(kerf_size_from_symbol(&value, name.c_str(), lowest, highest));
    return size(value);
  }
  // Such as "min(2*seq[1..512], 64)".
  static size from_text(const std::string& text) {
    std::int64_t value = 0;
    check(kerf_size_from_text(&value, text.c_str()));
    return size(value);
  }

  operator std::int64_t() const { return value_; }
  bool is_symbolic() const { return formula() != nullptr; }
  std::string text() const { return is_symbolic() ? formula() : std::to_string(value_); }

 private:
  template <class T>
  static constexpr bool is_operand = std::is_integral_v<T> || std::is_same_v<T, size>;
  template <class A, class B>
  using result = std::enable_if_t<is_operand<A> && is_operand<B>, size>;

  static size combine(std::int64_t a, const char* sign, std::int64_t b) {
    return from_text("(" + size(a).text() + ")" + sign + "(" + size(b).text() + ")");
  }
  const char* formula() const { return detail::query<const char*>(kerf_size_get_text, value_); }

  template <class A, class B>
  friend result<A, B> operator+(const A& a, const B& b) {
    return combine(a, "+", b);
  }
  template <class A, class B>
  friend result<A, B> operator-(const A& a, const B& b) {
    return combine(a, "-", b);
  }
  template <class A, class B>
  friend result<A, B> operator*(const A& a, const B& b) {
    return combine(a, "*", b);
  }
  template <class A, class B>
  friend result<A, B> operator/(const A& a, const B& b) {
    return combine(a, "/", b);
  }
  template <class A, class B>
  friend result<A, B> operator%(const A& a, const B& b) {
    return combine(a, "%", b);
  }
  friend size operator-(const size& a) { return combine(-1, "*", a); }

  std::int64_t value_;
};

using symbol = kerf_symbol;
using symbol_value = kerf_symbol_value;

// ---- Placement --------------------------------------------------------------------------------

// One engine, or several in priority order.
class engine_list : public std::vector<engine> {
 public:
  engine_list(const engine& only) : vector{only} {}
  engine_list(std::initializer_list<engine> all) : vector(all) {}
  engine_list(std::vector<engine> all) : vector(std::move(all)) {}
};

// Where an op must run.
struct pin {
  std::uint64_t op_id = 0;
  kerf::engine engine;
  std::string backend = {};  // empty: any of the engine's
};

inline constexpr std::int64_t no_minimum = KERF_NO_MINIMUM;

// See kerf_placement.
struct placement {
  std::vector<pin> pins = {};
  std::int64_t min_partition_flops = 0;
  kerf::engine callback_engine = {};  // none: the first
};

// The engine in whose memory a run will have a port.
struct location {
  std::uint64_t tensor_id = 0;
  kerf::engine engine;
};

// The shapes of one run. A port that is left out is as the graph describes it.
struct shapes {
  std::vector<logical_tensor> inputs = {};
  std::vector<logical_tensor> outputs = {};  // to choose a layout, or to ask for a tap
  std::vector<symbol_value> symbols = {};    // that no input's dims tell
  std::vector<location> locations = {};      // of the ports that are not on the first engine
};

// ---- Callbacks --------------------------------------------------------------------------------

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

inline std::vector<kerf_logical_tensor> to_c(const std::vector<logical_tensor>& tensors) {
  std::vector<kerf_logical_tensor> result;
  result.reserve(tensors.size());
  for (const logical_tensor& item : tensors) result.push_back(item.get());
  return result;
}

class raw_shapes {
 public:
  explicit raw_shapes(const shapes& given)
      : inputs_(to_c(given.inputs)),
        outputs_(to_c(given.outputs)),
        raw_{sizeof(kerf_shapes),  inputs_.size(),         inputs_.data(),
             outputs_.size(),      outputs_.data(),        given.symbols.size(),
             given.symbols.data(), given.locations.size(), nullptr} {
    for (const location& item : given.locations) {
      locations_.push_back({item.tensor_id, item.engine.get()});
    }
    raw_.locations = locations_.data();
  }
  raw_shapes(const raw_shapes&) = delete;
  raw_shapes& operator=(const raw_shapes&) = delete;
  const kerf_shapes* get() const { return &raw_; }

 private:
  std::vector<kerf_logical_tensor> inputs_;
  std::vector<kerf_logical_tensor> outputs_;
  std::vector<kerf_location> locations_;
  kerf_shapes raw_;
};

class raw_placement {
 public:
  raw_placement(const engine_list& engines, const placement& given) {
    if (engines.empty()) throw error(status::invalid_argument, "an executable needs an engine");
    for (const engine& item : engines) engines_.push_back(item.get());
    for (const pin& item : given.pins) {
      pins_.push_back({item.op_id, item.engine.get(), item.backend.c_str()});
    }
    raw_.further_engine_count = engines_.size() - 1;
    raw_.further_engines = engines_.data() + 1;
    raw_.pin_count = pins_.size();
    raw_.pins = pins_.data();
    raw_.min_partition_flops = given.min_partition_flops;
    raw_.callback_engine = given.callback_engine.get();
  }
  raw_placement(const raw_placement&) = delete;
  raw_placement& operator=(const raw_placement&) = delete;
  const kerf_engine* first_engine() const { return engines_.front(); }
  const kerf_placement* get() const { return &raw_; }

 private:
  std::vector<const kerf_engine*> engines_;
  std::vector<kerf_pin> pins_;
  kerf_placement raw_ = sized<kerf_placement>();
};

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

// ---- Plans ------------------------------------------------------------------------------------

// What an executable does for one set of shapes. The taps that were asked for follow its outputs.
class plan
    : public detail::compiled<kerf_plan, kerf_plan_destroy, kerf_plan_info, kerf_plan_get_info,
                              kerf_plan_get_logical_tensor, kerf_plan_get_states> {
 public:
  using compiled::compiled;

  // The names are valid while the plan lives.
  std::vector<symbol_value> symbols() const {
    const auto all = info();
    return {all.symbols, all.symbols + all.symbol_count};
  }
  std::vector<step_info> steps() const {
    return detail::query_steps(kerf_plan_get_step_info, get(), info().step_count);
  }
  // For each step, its engine's position among the executable's.
  std::vector<std::size_t> step_engines() const {
    const auto all = info();
    return {all.step_engines, all.step_engines + all.step_count};
  }
};

// ---- Executables ------------------------------------------------------------------------------

enum class compile_mode { exact = KERF_COMPILE_EXACT, generalised = KERF_COMPILE_GENERALISED };

struct tap {
  std::string name;
  std::uint64_t tensor_id = 0;
};

struct executable_options {
  compile_mode mode = compile_mode::exact;
  kerf::policy policy = kerf::policy::max;
  bool force_large_partition = false;
  std::vector<tensor> constants = {};  // they leave the input list
  bool borrow_constants = false;       // instead of copying their data
  std::vector<tap> taps = {};
  op_callbacks callbacks = {};
  std::optional<kerf::shapes> shapes = {};
  std::size_t cache_bytes = 0;
  int nesting_limit = 0;  // as in graph::partition
  kerf::placement placement = {};
};

// See kerf_load_options.
struct load_options {
  op_callbacks callbacks = {};
  kerf::placement placement = {};
  bool drop_saved_pins = false;
};

struct run_options {
  void* scratch = nullptr;  // null: the stream keeps its own
  std::size_t scratch_bytes = 0;
  kerf::profile* profile = nullptr;
  std::vector<symbol_value> symbols = {};  // that no input's dims tell
};

// Its ports are by ascending id, and complete if the compile is exact.
class executable : public detail::with_ports<kerf_executable, kerf_executable_destroy,
                                             kerf_executable_info, kerf_executable_get_info> {
 public:
  using with_ports::with_ports;
  executable(const graph& source, const engine_list& engines,
             const executable_options& options = {})
      : executable(kerf_executable_create, source.get(), engines, options) {}
  executable(const partition& source, const engine_list& engines,
             const executable_options& options = {})
      : executable(kerf_executable_create_from_partition, source.get(), engines, options) {}

  executable(const saved_model& source, const engine_list& engines,
             const load_options& options = {})
      : callbacks_(std::make_shared<op_callbacks>(options.callbacks)) {
    const kerf_op_callbacks callbacks = detail::to_c(*callbacks_);
    const detail::raw_placement where(engines, options.placement);
    const kerf_load_options raw{sizeof(raw), &callbacks, where.get(), options.drop_saved_pins, 0};
    kerf_executable* result = nullptr;
    detail::check_with_callbacks(
        kerf_executable_load(&result, source.get(), where.first_engine(), &raw));
    handle::operator=(handle(result));
  }
  static executable load(const std::string& path, const engine_list& engines,
                         const load_options& options = {}) {
    return {saved_model::open(path), engines, options};
  }

  // Replaces the file in one step.
  void save(const std::string& path, const save_options& options = {}) const {
    const kerf_save_options raw{sizeof(raw), options.portable_only, 0};
    check(kerf_executable_save(get(), path.c_str(), &raw));
  }
  std::string save_to_buffer(const save_options& options = {}) const {
    const kerf_save_options raw{sizeof(raw), options.portable_only, 0};
    return detail::take_text(detail::query<kerf_blob*>(kerf_executable_save_to_blob, get(), &raw));
  }

  compile_mode mode() const { return compile_mode(info().mode); }
  std::size_t engine_count() const { return info().engine_count; }
  std::vector<kerf::tap> taps() const {
    const auto all = info();
    std::vector<kerf::tap> result(all.tap_count);
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = {all.taps[i].name, all.taps[i].tensor_id};
    }
    return result;
  }
  // The tap's tensor, as the graph describes it.
  logical_tensor tap(const std::string& name) const {
    return detail::query<kerf_logical_tensor>(kerf_executable_get_tap, get(), name.c_str());
  }
  // The names are valid while the executable lives.
  std::vector<symbol> symbols() const {
    const auto all = info();
    return {all.symbols, all.symbols + all.symbol_count};
  }
  // In the order in which they run. An unsupported one without nested ones goes to the callbacks.
  std::vector<partition> stages() const {
    std::vector<partition> all(info().stage_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = partition(detail::query<kerf_partition*>(kerf_executable_get_stage, get(), i));
    }
    return all;
  }
  kerf::cache_info cache_info() const {
    return detail::query_info<kerf::cache_info>(kerf_executable_get_cache_info, get());
  }

  // Finds or makes the plan, which tells the outputs' shapes before a run.
  kerf::plan plan(const shapes& given = {}) const {
    kerf_plan* result = nullptr;
    detail::check_with_callbacks(
        kerf_executable_plan(get(), detail::raw_shapes(given).get(), &result));
    return kerf::plan(result);
  }
  // Does ahead of time what the first run of these shapes on this stream would.
  void prewarm(stream& queue, const shapes& given = {}) const {
    detail::check_with_callbacks(
        kerf_executable_prewarm(get(), queue.get(), detail::raw_shapes(given).get()));
  }
  // Queues one run. It takes every input and output and any of the taps, matched by id.
  void run(stream& queue, array_ref<tensor> inputs, array_ref<tensor> outputs,
           const run_options& options = {}) const {
    const kerf_tensor* const* arguments = queue.list_arguments(inputs, outputs);
    auto raw = detail::sized<kerf_run_options>();
    raw.scratch = options.scratch;
    raw.scratch_bytes = options.scratch_bytes;
    if (options.profile != nullptr) raw.profile = options.profile->get();
    raw.symbol_count = options.symbols.size();
    raw.symbols = options.symbols.data();
    raw.run_context = &queue;
    detail::check_with_callbacks(kerf_executable_run(get(), queue.get(), arguments, inputs.size(),
                                                     arguments + inputs.size(), outputs.size(),
                                                     &raw));
  }

 private:
  template <class Source>
  executable(kerf_status (*create)(kerf_executable**, const Source*, const kerf_engine*,
                                   const kerf_executable_options*),
             Source* source, const engine_list& engines, const executable_options& options)
      : callbacks_(std::make_shared<op_callbacks>(options.callbacks)) {
    std::vector<const kerf_tensor*> constants;
    constants.reserve(options.constants.size());
    for (const tensor& constant : options.constants) constants.push_back(constant.get());
    std::vector<kerf_tap> taps;
    taps.reserve(options.taps.size());
    for (const kerf::tap& item : options.taps) taps.push_back({item.name.c_str(), item.tensor_id});
    const kerf_op_callbacks callbacks = detail::to_c(*callbacks_);
    const detail::raw_placement where(engines, options.placement);
    std::optional<detail::raw_shapes> first;

    auto raw = detail::sized<kerf_executable_options>();
    raw.mode = kerf_compile_mode(options.mode);
    raw.policy = kerf_policy(options.policy);
    raw.force_large_partition = options.force_large_partition;
    raw.borrow_constants = options.borrow_constants;
    raw.constant_count = constants.size();
    raw.constants = constants.data();
    raw.tap_count = taps.size();
    raw.taps = taps.data();
    raw.callbacks = &callbacks;
    if (options.shapes) raw.shapes = first.emplace(*options.shapes).get();
    raw.cache_bytes = options.cache_bytes;
    raw.nesting_limit = options.nesting_limit;
    raw.placement = where.get();
    kerf_executable* result = nullptr;
    detail::check_with_callbacks(create(&result, source, where.first_engine(), &raw));
    handle::operator=(handle(result));
  }

  std::shared_ptr<op_callbacks> callbacks_;
};

}  // namespace kerf

#endif  // KERF_CPP_EXECUTABLE_HPP
