#include "compiler/compile.hpp"
#include "executable/stage.hpp"
#include "interface/engine.hpp"
#include "interface/profile.hpp"

namespace kerf::impl {
namespace {

// For a step's description and the bindings of its constants.
constexpr size_t kFootprintOfSharedStep = 1536;

class PlannedPartition final : public PlannedStage {
 public:
  PlannedPartition(CodeSlot::Code code, const Subgraph& subgraph,
                   const std::vector<State>& foreseen, const Setting& setting, size_t engine)
      : compiled_(std::move(code.compiled)),
        engine_(setting.engines[engine]),
        engine_index_(engine),
        constants_(constant_store(), compiled_->plan.prologue(), engine_.allocator,
                   setting.family) {
    const Plan& plan = compiled_->plan;
    inputs = compiled_->inputs;
    outputs = compiled_->outputs;
    for (size_t port = 0; port < inputs.size(); ++port) inputs[port].id = subgraph.inputs[port].id;
    for (size_t port = 0; port < outputs.size(); ++port)
      outputs[port].id = subgraph.outputs[port].id;
    in_place_pairs = plan.in_place_pairs();
    states = resolved_states(foreseen, subgraph.ops, plan.written_inputs());
    scratch_bytes[engine] = plan.scratch_bytes();
    constant_bytes = plan.constant_bytes();
    footprint = code.is_shared ? plan.steps().size() * kFootprintOfSharedStep : plan.footprint();
    description = plan.description();
    records.push_back({.compiled = compiled_});
    for (const StepFacts& facts : plan.steps()) {
      PlannedStep& step = steps.emplace_back(PlannedStep{.facts = &facts, .engine = engine});
      for (const int32_t position : facts.ops) step.op_ids.push_back(subgraph.ops[position].id);
    }
  }

  void run(const Run& run, const Addresses& at) const override {
    const Plan& plan = compiled_->plan;
    const auto execute = [&](Timeline* timeline) {
      Queue* queue = run.stream_of(engine_index_).queue.get();
      std::byte* scratch = at.scratch[engine_index_];
      std::optional<Queue::Execution> execution;
      if (queue != nullptr) execution.emplace(*queue, compiled_);
      if (run.prewarming) return plan.make_constants(queue, at.inputs, constants_);
      if (queue == nullptr) return plan.run(at.inputs, at.outputs, scratch, constants_, timeline);
      plan.submit(*queue, at.inputs, at.outputs, scratch, constants_, timeline);
    };
    if (run.profile == nullptr) return execute(nullptr);
    run.profile->record_part(engine_, at.first_step, steps.size(), execute);
  }

  void for_each_plan(std::byte* const* addresses, const PlanVisitor& visit) const override {
    visit(compiled_->plan, engine_, addresses);
  }

 private:
  std::shared_ptr<const Compiled> compiled_;
  const Engine& engine_;
  size_t engine_index_;
  ConstantClient constants_;
};

class PartitionStage final : public Stage {
 public:
  PartitionStage(std::shared_ptr<const Partition> source, const Setting& setting)
      : Stage(std::move(source), setting), setting_(setting) {
    const Subgraph& subgraph = partition->subgraph;
    if (setting.options.generalised && subgraph.pipeline.dump_folder.empty())
      slot_ = setting.code_slots.slot_for(subgraph);
  }

  std::unique_ptr<const PlannedStage> plan(Subgraph subgraph, const SymbolValues& /*symbols*/,
                                           const Site& site,
                                           std::span<const Home> /*inputs*/) const override {
    const Engine& engine = setting_.engines[site.engine];
    const CompileRequest request{subgraph,           subgraph.inputs,
                                 subgraph.outputs,   *site.backend,
                                 engine.device.kind, setting_.options.force_large_partition};
    CodeSlot::Code code;
    if (!setting_.options.generalised) {
      // For a generalised one, the process's cache would keep what its limit has dropped.
      code.compiled = compile(request, compile_cache());
    } else if (slot_ == nullptr || site.offer->is_outside) {
      code.compiled = compile(request);
    } else {
      code = slot_->find_or_compile(request, partition->subgraph);
    }
    return std::make_unique<PlannedPartition>(std::move(code), subgraph, partition->states,
                                              setting_, site.engine);
  }

  bool can_skip_outputs() const override { return true; }

 private:
  const Setting& setting_;
  std::shared_ptr<CodeSlot> slot_;  // null if it shares no code
};

}  // namespace

std::unique_ptr<const Stage> make_partition_stage(std::shared_ptr<const Partition> partition,
                                                  const Setting& setting) {
  return std::make_unique<PartitionStage>(std::move(partition), setting);
}

}  // namespace kerf::impl
