#include "explain/collect.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "explain/steps.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// Where a list of partitions hangs.
struct Scope {
  size_t parent = KERF_NO_INDEX;
  std::string graph_name;
};

EngineName name_of(const Device& device) { return {device.kind, device.index}; }

kerf_runner runner_of(const Partition& partition) {
  if (partition.supported()) return KERF_RUNNER_BACKEND;
  return partition.nested.empty() ? KERF_RUNNER_CALLER : KERF_RUNNER_CONTROL;
}

class Collector {
 protected:
  size_t latest() const { return result_.partitions.size() - 1; }

  // As it was cut.
  ExplainedPartition& open(const Partition& source, const Scope& scope, EngineName engine) {
    ExplainedPartition& partition = result_.partitions.emplace_back(
        ExplainedPartition{scope.parent, scope.graph_name, runner_of(source), engine,
                           source.backend, source.pattern, result_.ops.size()});
    partition.inputs = source.subgraph.inputs;
    partition.outputs = source.subgraph.outputs;
    for (const Op& op : source.subgraph.ops) {
      partition.op_ids.push_back(op.id);
      add_op(op, latest(), KERF_FATE_NOT_COMPILED);
    }
    if (!source.supported()) add_refusal(source);
    // Ops on constants may have left it, or come to it, since.
    const std::unordered_set<uint64_t> inside(partition.op_ids.begin(), partition.op_ids.end());
    for (const Cut& cut : source.cuts) {
      if (!inside.contains(cut.op_id) || inside.contains(cut.producer_id)) continue;
      result_.reasons.push_back({KERF_DECISION_CUT, cut.why.rule, latest(), cut.op_id,
                                 cut.producer_id, cut.pattern, std::string(cut.why.text)});
    }
    return partition;
  }

  void not_taken(uint64_t op_id, kerf_rule rule, const std::string& backend, std::string text) {
    result_.reasons.push_back(
        {KERF_DECISION_NOT_TAKEN, rule, latest(), op_id, op_id, backend, std::move(text)});
  }

  void add_copies_into_inputs(const std::vector<State>& states) {
    const ExplainedPartition& partition = result_.partitions.back();
    for (const State& state : states) {
      if (state.in_place) continue;
      const auto target = std::ranges::find(partition.inputs, state.tensor_id, &LogicalTensor::id);
      if (target == partition.inputs.end()) continue;
      result_.copies.push_back({latest(), state.tensor_id, static_cast<size_t>(byte_size(*target)),
                                partition.engine, partition.engine, explain(state)});
    }
  }

  void add_removed_ops(const Partition& source) {
    if (source.removed_ops == nullptr || !removals_.insert(source.removed_ops.get()).second) return;
    for (const auto& [op, pass] : *source.removed_ops) {
      add_op(op, KERF_NO_INDEX, KERF_FATE_REMOVED);
      result_.reasons.push_back(removal_of(result_.ops.back(), pass));
    }
  }

  Explanation result_;

 private:
  void add_op(const Op& op, size_t partition, kerf_op_fate fate) {
    const OpSpec spec{.id = op.id, .kind = op.kind, .name = op.name};
    Op bare{spec, op.inputs, op.outputs};
    result_.ops.push_back({std::move(bare), partition, fate});
  }

  void add_refusal(const Partition& source) {
    const std::vector<Op>& ops = source.subgraph.ops;
    const auto refused = std::ranges::find_if(ops, [](const Op& op) { return op.kind != "End"; });
    not_taken(refused != ops.end() ? refused->id : ops.front().id, source.rule, "", source.reason);
  }

  std::set<const void*> removals_;
};

class PartitionCollector : Collector {
 public:
  Explanation run(std::span<const CutPartition> partitions,
                  std::span<const CompiledParts> compiled) {
    for (const CompiledParts& each : compiled) {
      if (compiled_.emplace(&each.partition, &each).second) continue;
      fail(KERF_INVALID_ARGUMENT, "two compiled partitions come from the partition of ",
           each.partition.subgraph.ops.front());
    }
    for (const auto& [partition, kind] : partitions) add(partition, {}, kind);
    for (const CompiledParts& each : compiled) {
      if (!added_.contains(&each.partition)) add(each.partition, {}, each.device.kind);
    }
    for (const ExplainedPartition& partition : result_.partitions) {
      result_.scratch_bytes = std::max(result_.scratch_bytes, partition.scratch_bytes);
      result_.constant_bytes += partition.constant_bytes;
    }
    return std::move(result_);
  }

 private:
  void add(const Partition& source, const Scope& scope, kerf_engine_kind kind) {
    if (!added_.insert(&source).second) {
      fail(KERF_INVALID_ARGUMENT, "the partition of ", source.subgraph.ops.front(),
           " is given twice, or also inside another");
    }
    ExplainedPartition& partition = open(source, scope, {kind});
    for (const Miss& miss : source.misses)
      not_taken(miss.op_id, miss.rule, miss.backend, miss.text);
    if (const auto found = compiled_.find(&source); found != compiled_.end()) {
      partition.engine = name_of(found->second->device);
      const Compiled& compiled = found->second->compiled;
      add_steps(result_, {source.subgraph, compiled.inputs, compiled.outputs, compiled});
      add_copies_into_inputs(found->second->states);
    }
    add_removed_ops(source);
    const size_t parent = latest();
    for (size_t graph = 0; graph < source.nested.size(); ++graph) {
      const Scope inner{parent, source.subgraph.ops.front().graphs[graph].name};
      for (const Partition& nested : source.nested[graph]) add(nested, inner, kind);
    }
  }

  std::unordered_map<const Partition*, const CompiledParts*> compiled_;
  std::unordered_set<const Partition*> added_;
};

kerf_rule rule_of(PassedOver::Why why) {
  if (why == PassedOver::Why::declined) return KERF_RULE_DECLINED;
  return why == PassedOver::Why::pinned ? KERF_RULE_PINNED : KERF_RULE_TOO_SMALL;
}

class PlanCollector : Collector {
 public:
  Explanation run(const ShapePlan& plan) {
    for (const kerf_symbol_value& symbol : plan.symbols) {
      symbols_.set(symbol.name, symbol.value, "the plan");
    }
    for (const StageRecord& record : plan.records()) add(record, {}, nullptr);
    result_.scratch_bytes = plan.scratch_bytes();  // on the first engine
    for (const auto& [engine, bytes] : plan.body->scratch_bytes) {
      if (engine != 0) result_.scratch_bytes += bytes;
    }
    result_.constant_bytes = plan.body->constant_bytes;
    return std::move(result_);
  }

 private:
  // The If or While around a stage, and what the user wrote in that graph of it.
  struct Holder {
    uint64_t op_id = 0;
    std::unordered_set<uint64_t> inner_ids;
    bool is_users_graph = false;  // else Kerf made it up, with its tensors, for copies
  };

  void add(const StageRecord& record, const Scope& scope, const Holder* holder) {
    const Partition& source = *record.partition;
    const size_t first_reason = result_.reasons.size();
    ExplainedPartition& partition = open(source, scope, name_of(record.place.device));
    if (record.place.backend != source.backend) partition.pattern.clear();
    partition.backend = record.place.backend;
    add_places_passed(record);
    add_copies(record.copies_before, "before");
    if (record.compiled != nullptr) {
      const Subgraph subgraph = as_planned(source.subgraph, *record.planned);
      add_steps(result_, {subgraph, subgraph.inputs, subgraph.outputs, *record.compiled});
      if (holder == nullptr || holder->is_users_graph)
        add_copies_into_inputs(record.planned->states);
    } else {
      complete_ports(*record.planned);
    }
    add_copies(record.copies_after, "after");
    if (holder != nullptr) hide_added_ops(*holder, first_reason);
    add_removed_ops(source);
    const size_t parent = latest();
    for (const auto& [name, stages] : record.nested) {
      const Holder inner = holder_of(source.subgraph.ops.front(), name);
      for (const StageRecord& stage : *stages) add(stage, {parent, name}, &inner);
    }
  }

  static Holder holder_of(const Op& op, const std::string& graph_name) {
    const auto graph = std::ranges::find(op.graphs, graph_name, &NestedGraph::name);
    Holder holder{.op_id = op.id, .is_users_graph = graph != op.graphs.end()};
    if (!holder.is_users_graph) return holder;
    for (const Op& inner : *graph->ops) holder.inner_ids.insert(inner.id);
    return holder;
  }

  Subgraph as_planned(Subgraph subgraph, const PlannedStage& planned) const {
    substitute(subgraph, symbols_);
    subgraph.inputs = planned.inputs;
    subgraph.outputs = planned.outputs;
    return subgraph;
  }

  void complete_ports(const PlannedStage& planned) {
    ExplainedPartition& partition = result_.partitions.back();
    partition.inputs = planned.inputs;
    partition.outputs = planned.outputs;
    std::unordered_map<uint64_t, const LogicalTensor*> known;
    for (const auto* side : {&planned.inputs, &planned.outputs}) {
      for (const LogicalTensor& port : *side) known.emplace(port.id, &port);
    }
    for (ExplainedOp& op : std::span(result_.ops).subspan(partition.first_op)) {
      for (auto* side : {&op.inputs, &op.outputs}) {
        for (LogicalTensor& port : *side) {
          if (const auto found = known.find(port.id); found != known.end()) port = *found->second;
        }
      }
    }
  }

  void add_places_passed(const StageRecord& record) {
    const std::vector<uint64_t>& op_ids = result_.partitions.back().op_ids;
    const std::unordered_set<uint64_t> inside(op_ids.begin(), op_ids.end());
    // What stopped a back end's pattern says more than that it does not take the op by itself.
    std::set<std::pair<uint64_t, std::string_view>> nearly_taken;
    for (const Miss& miss : record.partition->misses) {
      if (miss.is_offers_answer || !inside.contains(miss.op_id)) continue;
      nearly_taken.emplace(miss.op_id, miss.backend);
      not_taken(miss.op_id, miss.rule, miss.backend, miss.text);
    }
    const auto at = [](const PlaceName& place, const std::string& text) {
      return concat("on ", place.device, ": ", text);
    };
    for (const PassedOver& passed : record.passed_over) {
      if (passed.why == PassedOver::Why::declined &&
          nearly_taken.contains({passed.op_id, passed.place.backend})) {
        continue;
      }
      not_taken(passed.op_id, rule_of(passed.why), passed.place.backend,
                at(passed.place, passed.reason));
    }
    for (const CompileFailure& failure : record.failures) {
      for (const uint64_t id : op_ids) {
        not_taken(id, KERF_RULE_COMPILE_FAILED, failure.place.backend,
                  at(failure.place, failure.message));
      }
    }
  }

  void add_copies(const std::vector<CopyRecord>& copies, std::string_view when) {
    for (const CopyRecord& copy : copies) {
      result_.copies.push_back(
          {latest(), copy.tensor_id, copy.bytes, name_of(copy.from), name_of(copy.to),
           concat("tensor ", copy.tensor_id, " is copied from ", copy.from, " to ", copy.to, " ",
                  when, " the partition", copy.once ? ", once" : "")});
    }
  }

  // A nested graph gives its results through Assign ops that the user never wrote. Their work
  // counts as that of the If or While, as in the plan's steps.
  void hide_added_ops(const Holder& holder, size_t first_reason) {
    ExplainedPartition& partition = result_.partitions.back();
    std::vector<ExplainedOp>& ops = result_.ops;
    std::unordered_set<uint64_t> hidden;
    std::vector<int32_t> new_positions;
    for (const ExplainedOp& op : std::span(ops).subspan(partition.first_op)) {
      new_positions.push_back(static_cast<int32_t>(new_positions.size() - hidden.size()));
      if (op.kind == "Assign" && !holder.inner_ids.contains(op.id)) hidden.insert(op.id);
    }
    const auto is_hidden = [&](uint64_t id) { return hidden.contains(id); };
    for (ExplainedStep& step : partition.steps) {
      std::erase_if(step.facts.ops, [&](int32_t op) { return is_hidden(partition.op_ids[op]); });
      for (int32_t& op : step.facts.ops) op = new_positions[op];
      if (std::erase_if(step.op_ids, is_hidden) != 0) step.op_ids.push_back(holder.op_id);
    }
    std::erase_if(partition.op_ids, is_hidden);
    erase_from(ops, partition.first_op, [&](const ExplainedOp& op) { return is_hidden(op.id); });
    erase_from(result_.reasons, first_reason, [&](const Reason& reason) {
      return is_hidden(reason.op_id) || is_hidden(reason.producer_id);
    });
    if (holder.is_users_graph) return;
    partition.inputs.clear();
    partition.outputs.clear();
  }

  template <class Item, class Test>
  static void erase_from(std::vector<Item>& items, size_t first, Test is_unwanted) {
    items.erase(
        std::remove_if(items.begin() + static_cast<ptrdiff_t>(first), items.end(), is_unwanted),
        items.end());
  }

  SymbolValues symbols_;
};

}  // namespace

Explanation explain_partitions(std::span<const CutPartition> partitions,
                               std::span<const CompiledParts> compiled) {
  return PartitionCollector().run(partitions, compiled);
}

Explanation explain_plan(const ShapePlan& plan) { return PlanCollector().run(plan); }

}  // namespace kerf::impl
