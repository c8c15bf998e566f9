// Part of <kerf/kerf.hpp>: executables and their plans.
#ifndef KERF_CPP_EXECUTABLE_HPP
#define KERF_CPP_EXECUTABLE_HPP

#include <kerf/cpp/cache.hpp>
#include <kerf/cpp/callbacks.hpp>
#include <kerf/cpp/graph.hpp>
#include <kerf/cpp/placement.hpp>
#include <kerf/cpp/saved.hpp>
#include <optional>

namespace kerf {

// The shapes of one run. A port that is left out is as the graph describes it.
struct shapes {
  std::vector<logical_tensor> inputs = {};
  std::vector<logical_tensor> outputs = {};  // to choose a layout, or to ask for a tap
  std::vector<symbol_value> symbols = {};    // that no input's dims tell
  std::vector<location> locations = {};      // of the ports that are not on the first engine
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
  std::vector<partition> partitions() const {
    std::vector<partition> all(info().partition_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = partition(detail::query<kerf_partition*>(kerf_executable_get_partition, get(), i));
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
