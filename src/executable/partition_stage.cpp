#include "compiler/compile.hpp"
#include "executable/stage.hpp"
#include "interface/engine.hpp"
#include "interface/profile.hpp"

namespace kerf::impl {
namespace {

class PlannedPartition final : public PlannedStage {
 public:
  PlannedPartition(std::shared_ptr<const Compiled> compiled, const Subgraph& subgraph,
                   const std::vector<State>& foreseen, const Setting& setting)
      : compiled_(std::move(compiled)),
        device_(setting.engine.device),
        constants_(constant_store(), compiled_->plan.prologue(), setting.engine.allocator,
                   setting.family) {
    const Plan& plan = compiled_->plan;
    inputs = compiled_->inputs;
    outputs = compiled_->outputs;
    in_place_pairs = plan.in_place_pairs();
    states = resolved_states(foreseen, subgraph.ops, plan.written_inputs());
    scratch_bytes = plan.scratch_bytes();
    constant_bytes = plan.constant_bytes();
    footprint = plan.footprint();
    description = plan.description();
    records.push_back(
        {.compiled = compiled_, .place = {device_, std::string(setting.engine.backend->name())}});
    for (const StepFacts& facts : plan.steps()) {
      PlannedStep& step = steps.emplace_back(PlannedStep{&facts});
      for (const int32_t position : facts.ops) step.op_ids.push_back(subgraph.ops[position].id);
    }
  }

  void run(const Run& run, const Addresses& at) const override {
    const Plan& plan = compiled_->plan;
    const auto execute = [&](Timeline* timeline) {
      Queue* queue = run.stream.queue.get();
      std::optional<Queue::Execution> execution;
      if (queue != nullptr) execution.emplace(*queue, compiled_);
      if (run.prewarming) return plan.make_constants(queue, at.inputs, constants_);
      if (queue == nullptr)
        return plan.run(at.inputs, at.outputs, at.scratch, constants_, timeline);
      plan.submit(*queue, at.inputs, at.outputs, at.scratch, constants_, timeline);
    };
    if (run.profile == nullptr) return execute(nullptr);
    run.profile->record_part(device_, at.first_step, steps.size(), execute);
  }

  void for_each_plan(std::byte* const* addresses, const PlanVisitor& visit) const override {
    visit(compiled_->plan, addresses);
  }

 private:
  std::shared_ptr<const Compiled> compiled_;
  Device device_;
  ConstantClient constants_;
};

class PartitionStage final : public Stage {
 public:
  PartitionStage(std::shared_ptr<const Partition> source, const Setting& setting)
      : Stage(std::move(source)), setting_(setting) {}

  std::unique_ptr<const PlannedStage> plan(Subgraph subgraph,
                                           const SymbolValues& /*symbols*/) const override {
    const Engine& engine = setting_.engine;
    const CompileRequest request{subgraph,           subgraph.inputs,
                                 subgraph.outputs,   backend_for(*partition, engine),
                                 engine.device.kind, setting_.options.force_large_partition};
    // The process's cache would keep what the executable's limit has dropped.
    return std::make_unique<PlannedPartition>(
        setting_.options.generalised ? compile(request) : compile(request, compile_cache()),
        subgraph, partition->states, setting_);
  }

  bool can_skip_outputs() const override { return true; }

 private:
  const Setting& setting_;
};

}  // namespace

std::unique_ptr<const Stage> make_partition_stage(std::shared_ptr<const Partition> partition,
                                                  const Setting& setting) {
  return std::make_unique<PartitionStage>(std::move(partition), setting);
}

}  // namespace kerf::impl
