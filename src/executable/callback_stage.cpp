#include <algorithm>

#include "executable/positions.hpp"
#include "executable/stage.hpp"
#include "interface/engine.hpp"
#include "interface/profile.hpp"
#include "ops/inference.hpp"

namespace kerf::impl {
namespace {

// The others are End ops.
const Op& working_op(const Subgraph& subgraph) {
  return *std::ranges::find_if(subgraph.ops, [](const Op& op) { return op.kind != "End"; });
}

// An opaque layout is only an order of the axes, which strides can say too.
kerf_logical_tensor with_strides(LogicalTensor tensor) {
  tensor.strides = concrete_strides(tensor);
  tensor.layout = Layout::strided;
  tensor.layout_id = 0;
  return to_c(tensor);
}

class PlannedCallback final : public PlannedStage {
 public:
  PlannedCallback(const Subgraph& subgraph, const SymbolValues& symbols, const Setting& setting,
                  size_t engine)
      : op_(working_op(subgraph)),
        setting_(setting),
        engine_(engine),
        symbols_(list_values(setting, symbols)) {
    inputs = subgraph.inputs;
    outputs = subgraph.outputs;
    const Positions positions = positions_in(inputs);
    for (const LogicalTensor& input : working_op(subgraph).inputs) {
      ports_.push_back(positions.at(input.id));
      given_.push_back(with_strides(inputs[ports_.back()]));
      facts_.bytes_read += byte_size(inputs[ports_.back()]);
    }
    complete_outputs();
    wanted_.clear();
    for (LogicalTensor& output : outputs) {
      if (output.layout == Layout::any) output.layout = Layout::strided;
      if (output.layout == Layout::strided) output.strides = concrete_strides(output);
      wanted_.push_back(with_strides(output));
      facts_.bytes_written += byte_size(output);
    }
    table_size = ports_.size();
    footprint = sizeof(*this) + (given_.size() + wanted_.size()) * sizeof(kerf_logical_tensor);
    steps.push_back({&facts_, {op_.id}, engine});
    scratch_bytes[engine] = 0;
    description = concat("callback for ", op_, "\n");
    records.emplace_back();
  }

  void run(const Run& run, const Addresses& at) const override {
    if (run.prewarming) return;
    for (size_t i = 0; i < ports_.size(); ++i) at.table[i] = at.inputs[ports_[i]];
    kerf_op_call call = describe_call();
    call.input_data = reinterpret_cast<const void* const*>(at.table);
    call.output_data = reinterpret_cast<void* const*>(at.outputs);
    call.stream = &run.stream_of(engine_);
    call.run_context = run.context;
    const auto execute = [&](Timeline* timeline) {
      mark_outside_work(call.stream->queue.get(), timeline);
      const kerf_op_callbacks& callbacks = setting_.options.callbacks;
      const char* message = nullptr;
      const kerf_status status = callbacks.run(callbacks.context, &call, &message);
      mark_outside_work(call.stream->queue.get(), timeline);
      check(status, message);
    };
    if (run.profile == nullptr) return execute(nullptr);
    run.profile->record_part(setting_.engines[engine_], at.first_step, 1, execute);
  }

 private:
  kerf_op_call describe_call() const {
    return {.struct_size = sizeof(kerf_op_call),
            .op_id = op_.id,
            .op_kind = op_.kind.c_str(),
            .op_name = op_.name.c_str(),
            .input_count = given_.size(),
            .inputs = given_.data(),
            .output_count = wanted_.size(),
            .outputs = wanted_.data(),
            .symbol_count = symbols_.size(),
            .symbols = symbols_.data(),
            .engine_index = engine_};
  }

  void check(kerf_status status, const char* message) const {
    if (status == KERF_SUCCESS) return;
    fail(status, "the callback for ", op_,
         " failed: ", message != nullptr ? message : kerf_status_name(status));
  }

  void complete_outputs() {
    std::vector<const LogicalTensor*> sources;
    for (const size_t port : ports_) sources.push_back(&inputs[port]);
    with_context([&] { infer_outputs(op_, sources, outputs); }, op_);
    const kerf_op_callbacks& callbacks = setting_.options.callbacks;
    if (callbacks.infer != nullptr && !std::ranges::all_of(outputs, &LogicalTensor::is_complete)) {
      for (const LogicalTensor& output : outputs) wanted_.push_back(to_c(output));
      std::vector<kerf_logical_tensor> answers = wanted_;
      const kerf_op_call call = describe_call();
      const char* message = nullptr;
      const kerf_status status =
          callbacks.infer(callbacks.context, &call, answers.data(), &message);
      check(status, message);
      const auto learn = [&] {
        for (size_t i = 0; i < outputs.size(); ++i) {
          const LogicalTensor answer = from_c(answers[i]);
          merge_type(outputs[i], answer, KERF_INVALID_DATA_TYPE);
          merge_dims(outputs[i], answer, KERF_INVALID_SHAPE);
        }
      };
      with_context(learn, "the `infer` callback for ", op_);
    }
    for (const LogicalTensor& output : outputs) {
      if (output.is_complete()) continue;
      fail(output.has_dims() ? KERF_INVALID_DATA_TYPE : KERF_INVALID_SHAPE, op_, ": its output ",
           output, " needs a type and dims, from the graph or from the `infer` callback");
    }
  }

  OpSpec op_;
  const Setting& setting_;
  size_t engine_;
  std::vector<kerf_symbol_value> symbols_;
  std::vector<size_t> ports_;  // of each of the op's inputs, which may repeat
  std::vector<kerf_logical_tensor> given_;
  std::vector<kerf_logical_tensor> wanted_;
  StepFacts facts_{.kernel = "callback", .ops = {0}};
};

class CallbackStage final : public Stage {
 public:
  CallbackStage(std::shared_ptr<const Partition> source, const Setting& setting)
      : Stage(std::move(source), setting), setting_(setting) {}

  std::unique_ptr<const PlannedStage> plan(Subgraph subgraph, const SymbolValues& symbols,
                                           const Site& site,
                                           std::span<const Home> /*inputs*/) const override {
    return std::make_unique<PlannedCallback>(subgraph, symbols, setting_, site.engine);
  }

 private:
  const Setting& setting_;
};

}  // namespace

std::unique_ptr<const Stage> make_callback_stage(std::shared_ptr<const Partition> partition,
                                                 const Setting& setting) {
  auto stage = std::make_unique<CallbackStage>(std::move(partition), setting);
  if (setting.options.callbacks.run == nullptr) {
    fail(KERF_UNSUPPORTED, static_cast<const OpSpec&>(working_op(stage->partition->subgraph)),
         " needs a callback, since no back end takes it: ", stage->partition->reason);
  }
  return stage;
}

}  // namespace kerf::impl
