#include <algorithm>

#include "case/text_file.hpp"
#include "reference/wildcard.hpp"
#include "rewrite/resize.hpp"
#include "run/callbacks.hpp"
#include "run/device_mirrors.hpp"
#include "run/executable.hpp"
#include "run/timing.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn {
namespace {

Buffer make_buffer(const kerf::logical_tensor& port) {
  if (port.layout() == kerf::layout::opaque) return Buffer::opaque(port.id(), port.bytes());
  return Buffer({.id = port.id(),
                 .type = static_cast<kerf_data_type>(port.type()),
                 .dims = port.dims(),
                 .strides = port.strides()});
}

// Reading a result through other strides than the case asks for would test less than was asked.
void require_layout(const Tensor& wanted, const kerf::logical_tensor& port) {
  const Dims dims = port.dims();
  const Dims strides = wanted.strides.empty() ? dense_strides(dims) : wanted.strides;
  bool kept = port.layout() == kerf::layout::strided && strides.size() == dims.size() &&
              port.get().data_type == wanted.type;
  for (size_t axis = 0; kept && axis < dims.size(); ++axis) {
    kept = dims[axis] == 1 || element_count(dims) == 0 || port.get().strides[axis] == strides[axis];
  }
  if (!kept) {
    throw Failure(State::kFailed,
                  concat("tensor ", wanted.id, ": Kerf changed its type or layout"));
  }
}

// The steps, then what was done about each input that is written into.
template <class Compiled>
std::string details_of(const Compiled& compiled) {
  std::string text;
  std::istringstream steps(compiled.description());
  for (std::string line; std::getline(steps, line);) text += "    " + line + '\n';
  for (const kerf::state_info& state : compiled.states()) text += "    " + state.description + '\n';
  return text;
}

PartitionSummary summarize(const kerf::partition& partition,
                           const kerf::compiled_partition& compiled) {
  const kerf::kernel_kind kind = compiled.kernel_kind();
  const std::vector<uint64_t> ids = partition.op_ids();
  PartitionSummary summary{.kernel_kind = kind == kerf::kernel_kind::fused   ? "fused"
                                          : kind == kerf::kernel_kind::dummy ? "dummy"
                                                                             : "large"};
  summary.description = concat(
      partition.backend(), ' ', partition.pattern(), ", ", summary.kernel_kind, " kernel, ",
      compiled.main_step_count(), " steps, ", compiled.scratch_bytes(), " bytes of scratch, ",
      compiled.constant_bytes(), " of constants, ops ", to_text({ids.begin(), ids.end()}), '\n');
  for (const kerf::step_info& step : compiled.steps()) summary.flops += step.flops;
  summary.description += details_of(compiled);
  return summary;
}

kerf::graph symbolic_graph(const Case& graph, const Target& target) {
  if (target.symbolic_path.empty()) return to_kerf(with_symbol(graph, target.resized_places));
  return kerf::graph::from_json(read_text(target.symbolic_path));
}

// Kerf learns of a tap from its options, and not from the graph.
Case without_taps(Case graph, const Target& target) {
  for (const uint64_t id : target.taps) graph.listed_outputs.erase(id);
  return graph;
}

class KerfExecutable final : public Executable {
 public:
  KerfExecutable(const Case& graph, const Buffers& inputs, const Target& target,
                 KeptExecutables& kept)
      : engine_(engine_of(target)),
        stream_(engine_),
        callbacks_(callbacks_for(graph, engine_)),
        results_(graph.results()),
        symbols_(target.symbols) {
    for (const auto& [name, value] : symbols_)
      run_options_.symbols.push_back({name.c_str(), value});
    for (const auto& [id, buffer] : inputs) {
      tensors_.try_emplace(
          id, to_kerf(buffer.tensor()), engine_,
          mirrors_.add(results_.contains(id) ? own_copy(buffer) : buffer, engine_, stream_));
    }
    for (const Op* op : graph.all_ops()) op_names_[op->id] = concat(op->kind, ':', op->id);
    if (!target.load_path.empty()) {
      add_whole(load(target.load_path), target);
      return;
    }
    const Stopwatch watch;
    const bool generalised = target.compilation == Compilation::kGeneralised;
    const Case untapped = without_taps(graph, target);
    kerf::graph source = generalised ? symbolic_graph(untapped, target) : to_kerf(untapped);
    source.set_dump_folder(target.stage_folder);
    if (!target.save_path.empty() || target.compilation != Compilation::kPartitions) {
      add_whole(generalised ? find_or_compile_whole(source, inputs, target, kept)
                            : compile_whole(source, inputs, target),
                target);
      return;
    }
    const auto found =
        source.partition(engine_, static_cast<kerf::policy>(target.policy), target.nesting_limit);
    partition_ms = watch.ms();
    explain = [this, found] {
      std::vector<kerf::compiled_partition> compiled;
      for (const Step& step : steps_) {
        if (step.compiled) compiled.push_back(step.compiled);
      }
      return kerf::explanation(found, compiled);
    };
    for (const kerf::partition& partition : found) {
      if (partition.supported() || !partition.nested_names().empty()) {
        add_step(partition, target);
        continue;
      }
      for (const uint64_t id : partition.op_ids()) {
        const Op& op = *std::ranges::find(graph.ops, id, &Op::id);
        if (op.kind == "End" || is_reversing(op)) continue;
        throw Failure(State::kUnimplemented, op.label() + " is unsupported: " + partition.reason());
      }
      if (!partition.outputs().empty()) add_step(partition, target);
    }
  }

  void run() override { run_with({}); }

  void run_on_buffers() override {
    mirrors_.upload(stream_);
    run();
    mirrors_.download(stream_);
  }

  Profile profile(int64_t passes) override {
    Profile profile;
    std::vector<size_t> first_steps;
    for (size_t partition = 0; partition < steps_.size(); ++partition) {
      first_steps.push_back(profile.size());
      for (const kerf::step_info& step : steps_[partition].kernels) {
        profile.push_back({.partition = partition,
                           .kernel = step.kernel,
                           .dims = step.dims,
                           .flop_type = static_cast<kerf_data_type>(step.flop_type),
                           .flops = step.flops,
                           .bytes = static_cast<double>(step.bytes_read + step.bytes_written)});
        for (const uint64_t id : step.op_ids) profile.back().ops.push_back(op_names_.at(id));
      }
    }
    kerf::profile recorder(engine_);
    for (int64_t pass = 0; pass < passes; ++pass) run_with({.profile = &recorder});
    // A step of a nested graph runs any number of times in a pass, which all count as one span.
    std::vector<double> runs(profile.size());
    for (const kerf::profile_record& record : recorder.records()) {
      const size_t index = first_steps[record.execution % steps_.size()] + record.step;
      std::vector<StepProfile::Span>& spans = profile[index].spans;
      spans.resize(record.execution / steps_.size() + 1,
                   {.start_us = static_cast<double>(record.start_ns) / 1e3});
      spans.back().duration_us += static_cast<double>(record.duration_ns) / 1e3;
      ++runs[index];
    }
    for (size_t index = 0; index < profile.size(); ++index) {
      profile[index].flops *= runs[index] / static_cast<double>(passes);
      profile[index].bytes *= runs[index] / static_cast<double>(passes);
    }
    std::erase_if(profile, [](const StepProfile& step) { return step.spans.empty(); });
    return profile;
  }

 private:
  struct Step {
    kerf::compiled_partition compiled;
    kerf::executable executable;  // in its place, for an If, a While or a whole saved model
    std::vector<kerf::step_info> kernels;
    std::vector<kerf::tensor> inputs;
    std::vector<kerf::tensor> outputs;
  };

  void run_with(const kerf::execute_options& options) {
    try {
      for (const Step& step : steps_) {
        if (step.compiled) {
          step.compiled.execute(stream_, step.inputs, step.outputs, options);
        } else {
          run_options_.profile = options.profile;
          step.executable.run(stream_, step.inputs, step.outputs, run_options_);
        }
      }
      stream_.wait();
    } catch (const kerf::error& error) {
      throw Failure(State::kFailed, to_failure(error).what());
    }
  }

  // Of an input that the case writes into, since other runs share the inputs.
  const Buffer& own_copy(const Buffer& input) {
    const Buffer& copy = written.emplace(input.tensor().id, input.tensor()).first->second;
    std::copy_n(input.data(), input.bytes(), copy.data());
    return copy;
  }

  // Returns the outputs as they were compiled.
  std::vector<kerf::logical_tensor> compile(const kerf::partition& partition, const Target& target,
                                            const kerf::shapes& ports, Step& step) {
    const Stopwatch watch;
    if (partition.supported()) {
      step.compiled = partition.compile(engine_, ports.inputs, ports.outputs,
                                        {.force_large_partition = target.force_large_partition});
      compile_ms += watch.ms();
      step.kernels = step.compiled.steps();
      partitions.push_back(summarize(partition, step.compiled));
      return step.compiled.outputs();
    }
    step.executable = kerf::executable(partition, engine_,
                                       {.policy = static_cast<kerf::policy>(target.policy),
                                        .force_large_partition = target.force_large_partition,
                                        .callbacks = callbacks_,
                                        .shapes = ports,
                                        .nesting_limit = target.nesting_limit});
    compile_ms += watch.ms();
    const kerf::plan plan = step.executable.plan();
    step.kernels = plan.steps();
    partitions.push_back({.kernel_kind = "control",
                          .description = concat("control flow, ", plan.scratch_bytes(),
                                                " bytes of scratch\n", details_of(plan))});
    return plan.outputs();
  }

  void add_step(const kerf::partition& partition, const Target& target) {
    Step step;
    std::vector<kerf::logical_tensor> inputs;
    std::vector<kerf::logical_tensor> outputs;
    for (const kerf::logical_tensor& port : partition.inputs()) {
      if (!tensors_.contains(port.id())) {
        throw Failure(State::kFailed, concat("tensor ", port.id(), " is read before it is made"));
      }
      step.inputs.push_back(tensors_.at(port.id()));
      inputs.push_back(step.inputs.back().logical());
    }
    for (const kerf::logical_tensor& port : partition.outputs()) {
      outputs.push_back(results_.contains(port.id()) ? to_kerf(results_.at(port.id()))
                                                     : port.with_layout(kerf::layout::any));
    }
    add_outputs(compile(partition, target, {inputs, outputs}, step), step);
    steps_.push_back(std::move(step));
  }

  void add_outputs(const std::vector<kerf::logical_tensor>& ports, Step& step) {
    for (const kerf::logical_tensor& port : ports) {
      if (results_.contains(port.id())) require_layout(results_.at(port.id()), port);
      const Buffer& buffer = written.emplace(port.id(), make_buffer(port)).first->second;
      step.outputs.emplace_back(port, engine_, mirrors_.add(buffer, engine_, stream_));
      tensors_.emplace(port.id(), step.outputs.back());
    }
  }

  // With the case's constants inside.
  kerf::executable compile_whole(const kerf::graph& source, const Buffers& inputs,
                                 const Target& target) {
    const bool generalised = target.compilation == Compilation::kGeneralised;
    // A generalised one outlives the case's buffers.
    kerf::executable_options options{
        .mode = generalised ? kerf::compile_mode::generalised : kerf::compile_mode::exact,
        .policy = static_cast<kerf::policy>(target.policy),
        .force_large_partition = target.force_large_partition,
        .borrow_constants = !generalised,
        .callbacks = callbacks_,
        .cache_bytes = target.cache_bytes,
        .nesting_limit = target.nesting_limit};
    for (const uint64_t id : target.taps) options.taps.push_back({concat(id), id});
    for (const auto& [id, buffer] : inputs) {
      if (buffer.tensor().property == KERF_PROPERTY_CONSTANT) {
        options.constants.push_back(tensors_.at(id));
      }
    }
    stream_.wait();
    const Stopwatch watch;
    kerf::executable whole(source, engine_, options);
    compile_ms = watch.ms();
    return whole;
  }

  kerf::executable find_or_compile_whole(const kerf::graph& source, const Buffers& inputs,
                                         const Target& target, KeptExecutables& kept) {
    std::string identity = source.to_json();
    for (const auto& [id, buffer] : inputs) {
      if (buffer.tensor().property != KERF_PROPERTY_CONSTANT) continue;
      identity += concat(' ', to_text(buffer.tensor().dims), buffer.checksum());
    }
    for (const uint64_t id : target.taps) identity += concat(" tap ", id);
    if (kept.source != identity) kept = {identity};
    auto& whole = kept.by_target[concat(target.engine, ' ', target.device, ' ', target.policy, ' ',
                                        target.force_large_partition, ' ', target.cache_bytes, ' ',
                                        target.nesting_limit, ' ', target.backends)];
    if (whole == nullptr) {
      whole = std::make_shared<kerf::executable>(compile_whole(source, inputs, target));
    }
    return *whole;
  }

  kerf::executable load(const std::string& path) {
    const Stopwatch watch;
    const kerf::saved_model model = kerf::saved_model::open(path);
    kerf::executable whole(model, engine_, {callbacks_});
    compile_ms = watch.ms();
    note = model.has_cache_for(engine_) ? "loaded with its cache"
                                        : "loaded without a cache for this machine and build";
    return whole;
  }

  void add_whole(const kerf::executable& whole, const Target& target) {
    Step step{.executable = whole};
    kerf::shapes ports{.symbols = run_options_.symbols};
    for (const kerf::logical_tensor& port : whole.inputs()) {
      ports.inputs.push_back(step.inputs.emplace_back(tensors_.at(port.id())).logical());
    }
    for (const kerf::logical_tensor& port : whole.outputs()) {
      ports.outputs.push_back(to_kerf(results_.at(port.id())));
    }
    for (const uint64_t id : target.taps) {
      if (std::ranges::count(ports.outputs, id, &kerf::logical_tensor::id) != 0) continue;
      ports.outputs.push_back(to_kerf(results_.at(id)));
    }
    const Stopwatch watch;
    const kerf::plan plan = whole.plan(ports);
    if (target.prewarms) {
      whole.prewarm(stream_, ports);
      stream_.wait();
    }
    compile_ms += watch.ms();
    explain = [plan] { return kerf::explanation(plan); };
    add_outputs(plan.outputs(), step);
    step.kernels = plan.steps();
    PartitionSummary& summary = partitions.emplace_back(PartitionSummary{
        .kernel_kind = "executable",
        .description =
            concat("the whole graph in ", whole.partitions().size(), " partitions, plan ",
                   whole.cache_info().misses, ", ", plan.scratch_bytes(), " bytes of scratch, ",
                   whole.cache_info().entry_count, " plans kept, ",
                   kerf::get_cache_info(kerf::cache::constant).used_bytes,
                   " bytes of constants ready\n", details_of(plan))});
    for (const kerf::step_info& kernel : step.kernels) summary.flops += kernel.flops;
    steps_.push_back(std::move(step));
    if (target.save_path.empty()) return;
    whole.save(target.save_path);
    note += note.empty() ? "saved" : ", and saved again";
  }

  kerf::engine engine_;
  kerf::stream stream_;
  kerf::op_callbacks callbacks_;
  DeviceMirrors mirrors_;
  std::map<uint64_t, Tensor> results_;
  Symbols symbols_;
  kerf::run_options run_options_;
  std::map<uint64_t, kerf::tensor> tensors_;
  std::map<uint64_t, std::string> op_names_;
  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<Executable> compile_with_kerf(const Case& graph, const Buffers& inputs,
                                              const Target& target, KeptExecutables* kept) {
  return calling_kerf([&] {
    KeptExecutables unshared;
    // Each case starts cold, so that its compile time and memory do not depend on earlier ones.
    if (target.compilation != Compilation::kGeneralised) {
      kerf::check(kerf_cache_clear(KERF_CACHE_COMPILE));
      kerf::check(kerf_cache_clear(KERF_CACHE_CONSTANT));
    }
    return std::make_unique<KerfExecutable>(graph, inputs, target,
                                            kept != nullptr ? *kept : unshared);
  });
}

}  // namespace benchdnn
