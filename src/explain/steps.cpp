#include "explain/steps.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "compiler/fusion_report.hpp"
#include "ops/specialize.hpp"

namespace kerf::impl {
namespace {

bool holds(const OpPositions& ops, int32_t op) { return std::ranges::binary_search(ops, op); }

// The passes speak of nodes, each of which may do the work of many ops.
class PairNamer {
 public:
  PairNamer(std::span<const ExplainedOp> ops, const std::vector<StepFacts>& steps) : ops_(ops) {
    for (int32_t position = 0; position < std::ssize(ops); ++position) {
      for (const LogicalTensor& output : ops[position].outputs) producers_[output.id] = position;
    }
    for (const StepFacts& step : steps) {
      for (const int32_t op : step.ops) steps_of_.emplace(op, &step.ops);
    }
  }

  // A back end may join nodes that the passes left apart, and one op may be several nodes.
  bool share_a_step(const UnfusedPair& pair) const {
    const auto [first, last] = steps_of_.equal_range(pair.reader.back());
    return std::any_of(first, last, [&](const auto& entry) {
      return std::ranges::includes(*entry.second, pair.producer) &&
             std::ranges::includes(*entry.second, pair.reader);
    });
  }

  // An op of the producer, and one of the reader that only ops without work part from it.
  std::pair<int32_t, int32_t> meeting_ops(const UnfusedPair& pair) const {
    std::set<int32_t> seen;
    for (const int32_t reader : pair.reader) {
      if (holds(pair.producer, reader)) continue;
      std::vector<int32_t> pending{reader};
      for (size_t next = 0; next < pending.size(); ++next) {
        for (const LogicalTensor& input : ops_[pending[next]].inputs) {
          const auto found = producers_.find(input.id);
          if (found == producers_.end()) continue;
          const int32_t op = found->second;
          if (holds(pair.producer, op)) return {op, reader};
          const bool is_between = ops_[op].fate == KERF_FATE_NO_WORK;
          if (is_between && seen.insert(op).second) pending.push_back(op);
        }
      }
    }
    return {pair.producer.back(), pair.reader.back()};
  }

 private:
  std::span<const ExplainedOp> ops_;
  std::unordered_map<uint64_t, int32_t> producers_;
  std::unordered_multimap<int32_t, const OpPositions*> steps_of_;
};

void add_unfused(Explanation& explanation, std::span<const ExplainedOp> ops, const Plan& plan,
                 const std::vector<UnfusedPair>& pairs) {
  const PairNamer namer(ops, plan.steps());
  std::set<std::pair<int32_t, int32_t>> named;
  for (const UnfusedPair& pair : pairs) {
    if (pair.producer.empty() || pair.reader.empty() || namer.share_a_step(pair)) continue;
    const auto [producer, reader] = namer.meeting_ops(pair);
    if (producer == reader || !named.emplace(producer, reader).second) continue;
    explanation.reasons.push_back({KERF_DECISION_NOT_FUSED, pair.why.rule, ops[reader].partition,
                                   ops[reader].id, ops[producer].id, std::string(pair.pass),
                                   std::string(pair.why.text)});
  }
}

}  // namespace

void add_steps(Explanation& explanation, const CompiledSubgraph& source) {
  const auto& [subgraph, inputs, outputs, compiled] = source;
  ExplainedPartition& partition = explanation.partitions.back();
  const std::span<ExplainedOp> ops = std::span(explanation.ops).subspan(partition.first_op);
  const Plan& plan = compiled.plan;
  partition.compiled = true;
  partition.inputs = inputs;
  partition.outputs = outputs;
  partition.kernel_kind = plan.kind();
  partition.scratch_bytes = plan.scratch_bytes();
  partition.constant_bytes = plan.constant_bytes();

  Subgraph concrete = specialize(subgraph, inputs, outputs);
  const FusionReport report = report_fusion(source);
  for (int32_t position = 0; position < std::ssize(ops); ++position) {
    ExplainedOp& op = ops[position];
    op.inputs = std::move(concrete.ops[position].inputs);
    op.outputs = std::move(concrete.ops[position].outputs);
    op.fate = report.constant_ops.contains(position) ? KERF_FATE_RUNS_ONCE : KERF_FATE_NO_WORK;
    const auto removal = report.removals.find(op.id);
    if (removal == report.removals.end()) continue;
    op.fate = KERF_FATE_REMOVED;
    explanation.reasons.push_back(removal_of(op, removal->second));
  }
  for (const StepFacts& facts : plan.steps()) {
    ExplainedStep& step = partition.steps.emplace_back(ExplainedStep{facts});
    for (const int32_t position : facts.ops) {
      ops[position].fate = KERF_FATE_IN_STEP;
      step.op_ids.push_back(ops[position].id);
    }
  }
  if (!plan.steps().empty()) add_unfused(explanation, ops, plan, report.unfused);
}

Reason removal_of(const ExplainedOp& op, const std::string& pass) {
  return {KERF_DECISION_REMOVED,
          KERF_RULE_PASS,
          op.partition,
          op.id,
          op.id,
          pass,
          "after this pass nothing needs the op"};
}

}  // namespace kerf::impl
