#include "executable/schedule.hpp"

#include <algorithm>

#include "compiler/memory_planner.hpp"
#include "compiler/stages/stages.hpp"
#include "executable/part.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

class PlannedSchedule final : public PlannedStage {
 public:
  void run(const Run& run, const Addresses& at) const override {
    for (const Part& part : parts) part.run(run, at, offsets);
  }

  void for_each_plan(std::byte* const* addresses, const PlanVisitor& visit) const override {
    for (const Part& part : parts) part.for_each_plan(addresses, visit);
  }

  std::vector<Part> parts;
  std::vector<int64_t> offsets;
};

class SchedulePlanner {
 public:
  SchedulePlanner(std::vector<LogicalTensor> inputs, std::vector<LogicalTensor> outputs,
                  const std::unordered_map<uint64_t, int>& last_reader, SymbolValues& symbols)
      : last_reader_(last_reader), symbols_(symbols), checks_(symbols) {
    for (size_t port = 0; port < inputs.size(); ++port) {
      values_[inputs[port].id] = {inputs[port], {Place::Kind::input, port}};
    }
    for (size_t port = 0; port < outputs.size(); ++port) {
      values_[outputs[port].id] = {outputs[port], {Place::Kind::output, port}};
    }
    result_->inputs = std::move(inputs);
    result_->outputs = std::move(outputs);
  }

  void add(const Stage& stage) {
    const int position = static_cast<int>(result_->parts.size());
    learn_symbols_before(*stage.partition);
    Part part{stage.plan(concrete_subgraph(stage), symbols_)};
    const PlannedStage& planned = *part.stage;
    learn_symbols_after(stage.partition->subgraph, planned);
    for (const LogicalTensor& input : planned.inputs) {
      part.ports.push_back(values_.at(input.id).place);
    }
    for (const LogicalTensor& output : planned.outputs) {
      const auto [entry, is_inner] = values_.try_emplace(output.id);
      PlacedTensor& value = entry->second;
      value.facts = output;
      if (is_inner) {
        value.place.index = reserve(position, last_use(output.id, position), byte_size(output));
      } else {
        result_->outputs[value.place.index] = output;
      }
      part.ports.push_back(value.place);
    }
    part.scratch = reserve(position, position, static_cast<int64_t>(planned.scratch_bytes));
    keep_in_place_pairs(part, position);
    // Later stages find an assigned value in its target.
    for (const State& state : planned.states) {
      PlacedTensor value = values_.at(state.tensor_id);
      value.facts.id = state.value_id;
      values_.try_emplace(state.value_id, std::move(value));
      result_->states.push_back(state);
    }

    StageRecord& record = result_->records.emplace_back(planned.records.front());
    record.partition = stage.partition;
    record.planned = &planned;

    part.join(*result_);
    result_->description += planned.description;
    result_->parts.push_back(std::move(part));
  }

  std::unique_ptr<const PlannedStage> finish() {
    checks_.finish();
    ArenaLayout arena = plan_arena(lifetimes_);
    result_->offsets = std::move(arena.offsets);
    result_->scratch_bytes = arena.bytes;
    return std::move(result_);
  }

 private:
  Subgraph concrete_subgraph(const Stage& stage) const {
    Subgraph subgraph = stage.partition->subgraph;
    substitute(subgraph, symbols_);
    for (LogicalTensor& input : subgraph.inputs) input = values_.at(input.id).facts;
    std::erase_if(subgraph.outputs, [&](const LogicalTensor& output) {
      return !values_.contains(output.id) &&
             std::ranges::count(stage.partition->states, output.id, &State::value_id) != 0;
    });
    if (stage.can_skip_outputs()) {
      std::erase_if(subgraph.outputs, [&](const LogicalTensor& output) {
        return !values_.contains(output.id) && !last_reader_.contains(output.id);
      });
    }
    for (LogicalTensor& output : subgraph.outputs) {
      if (const auto wanted = values_.find(output.id); wanted != values_.end()) {
        const LogicalTensor declared = std::exchange(output, wanted->second.facts);
        const auto merge_facts = [&] {
          merge_type(output, declared, KERF_INVALID_DATA_TYPE);
          merge_dims(output, declared, KERF_INVALID_SHAPE);
        };
        with_context(merge_facts, "the graph and the given output differ");
      } else {
        output.layout = Layout::any;
        output.strides.clear();
        output.layout_id = 0;
      }
      // Constants are known by their address, which says nothing of what a run has just written.
      output.property = Property::variable;
    }
    return subgraph;
  }

  void learn_symbols_before(const Partition& partition) {
    const Subgraph& declared = partition.subgraph;
    if (!has_symbols(declared)) return;
    std::vector<LogicalTensor> ports;
    for (const LogicalTensor& input : declared.inputs) {
      checks_.add(input, ports.emplace_back(values_.at(input.id).facts));
    }
    // Any other partition is one op, whose outputs are seen when it has been planned.
    if (!partition.supported()) return;
    for (const LogicalTensor& output : declared.outputs) {
      const auto wanted = values_.find(output.id);
      if (wanted != values_.end()) ports.push_back(wanted->second.facts);
    }
    checks_.add_produced(declared.ops, ports);
  }

  void learn_symbols_after(const Subgraph& declared, const PlannedStage& planned) {
    for (const LogicalTensor& output : declared.outputs) {
      if (!any_symbolic(output.dims)) continue;
      const auto found = std::ranges::find(planned.outputs, output.id, &LogicalTensor::id);
      if (found != planned.outputs.end()) checks_.add(output, *found);
    }
  }

  int last_use(uint64_t id, int otherwise) const {
    const auto found = last_reader_.find(id);
    return found != last_reader_.end() ? found->second : otherwise;
  }

  size_t reserve(int first, int last, int64_t bytes) {
    lifetimes_.push_back({first, last, bytes});
    return lifetimes_.size() - 1;
  }

  void keep_in_place_pairs(const Part& part, int position) {
    const PlannedStage& planned = *part.stage;
    for (const auto& [input, output] : planned.in_place_pairs) {
      const Place& from = part.ports[input];
      const Place& to = part.ports[planned.inputs.size() + output];
      if (from.kind == Place::Kind::input && to.kind == Place::Kind::output &&
          result_->inputs[from.index].id == planned.inputs[input].id &&
          last_use(planned.inputs[input].id, position) == position) {
        result_->in_place_pairs.push_back(
            {static_cast<int>(from.index), static_cast<int>(to.index)});
      }
    }
  }

  const std::unordered_map<uint64_t, int>& last_reader_;
  SymbolValues& symbols_;
  SymbolChecks checks_;
  std::unique_ptr<PlannedSchedule> result_ = std::make_unique<PlannedSchedule>();
  std::unordered_map<uint64_t, PlacedTensor> values_;
  std::vector<Lifetime> lifetimes_;
};

std::unique_ptr<const Stage> make_stage(std::shared_ptr<const Partition> partition,
                                        const Setting& setting, int nesting_limit) {
  if (partition->supported()) return make_partition_stage(std::move(partition), setting);
  if (!partition->nested.empty()) {
    return make_control_stage(std::move(partition), setting, nesting_limit);
  }
  return make_callback_stage(std::move(partition), setting);
}

std::vector<Partition> partitions_of(const Graph& graph, const Setting& setting, int nesting_limit,
                                     std::span<const BoundConstant> bound) {
  const ExecutableOptions& options = setting.options;
  const std::vector<const Offer*> offers = offers_of(setting.engine);
  check_disabled_names(graph.pipeline, offers);
  if (options.force_large_partition) return partition(graph, offers, options.policy, nesting_limit);
  std::vector<uint64_t> constant_ids;
  for (const BoundConstant& constant : bound) constant_ids.push_back(constant.logical.id);
  return optimize_and_partition(graph, constant_ids, offers, options.policy, nesting_limit);
}

}  // namespace

Schedule::Schedule(const Graph& graph, const Setting& setting, int nesting_limit,
                   std::span<const BoundConstant> bound) {
  for (Partition& part : partitions_of(graph, setting, nesting_limit, bound)) {
    const auto is_end = [](const Op& op) { return op.kind == "End"; };
    if (std::ranges::all_of(part.subgraph.ops, is_end)) continue;
    for (const LogicalTensor& input : part.subgraph.inputs) {
      last_reader_[input.id] = static_cast<int>(stages_.size());
    }
    stages_.push_back(
        make_stage(std::make_shared<const Partition>(std::move(part)), setting, nesting_limit));
  }
}

std::unique_ptr<const PlannedStage> Schedule::plan(std::vector<LogicalTensor> inputs,
                                                   std::vector<LogicalTensor> outputs,
                                                   SymbolValues& symbols) const {
  SchedulePlanner planner(std::move(inputs), std::move(outputs), last_reader_, symbols);
  for (const std::unique_ptr<const Stage>& stage : stages_) planner.add(*stage);
  return planner.finish();
}

}  // namespace kerf::impl
