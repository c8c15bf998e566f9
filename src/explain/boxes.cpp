#include "explain/boxes.hpp"

#include <algorithm>
#include <map>

namespace kerf::impl {

Boxes::Boxes(const Explanation& explanation, bool parts_constants)
    : source_(explanation), box_of_(explanation.ops.size(), KERF_NO_INDEX) {
  for (size_t op = 0; op < source_.ops.size(); ++op) {
    for (const LogicalTensor& output : source_.ops[op].outputs) producers_[output.id].push_back(op);
  }
  for (size_t partition = 0; partition < source_.partitions.size(); ++partition) {
    add_steps(partition);
  }
  add_idle_ops(parts_constants);
  for (Box& box : boxes_) std::ranges::sort(box.ops);
}

size_t Boxes::producer_of(uint64_t tensor_id, size_t partition) const {
  const auto found = producers_.find(tensor_id);
  if (found == producers_.end()) return KERF_NO_INDEX;
  const std::vector<size_t>& ops = found->second;
  const auto near =
      std::ranges::find(ops, partition, [&](size_t op) { return source_.ops[op].partition; });
  return near != ops.end() ? *near : ops.front();
}

// A step whose ops are all in another, as one that packs an operand, shares that one's box.
void Boxes::add_steps(size_t partition) {
  const ExplainedPartition& source = source_.partitions[partition];
  std::multimap<int32_t, const ExplainedStep*> steps_of;
  for (const ExplainedStep& step : source.steps) {
    for (const int32_t op : step.facts.ops) steps_of.emplace(op, &step);
  }
  std::map<const ExplainedStep*, std::vector<const ExplainedStep*>> by_widest;
  for (const ExplainedStep& step : source.steps) {
    const OpPositions& ops = step.facts.ops;
    const ExplainedStep* widest = &step;
    const auto [first, last] = steps_of.equal_range(ops.empty() ? -1 : ops.back());
    for (auto entry = first; entry != last; ++entry) {
      const OpPositions& others = entry->second->facts.ops;
      if (others.size() >= widest->facts.ops.size() && std::ranges::includes(others, ops)) {
        widest = entry->second;
      }
    }
    by_widest[widest].push_back(&step);
  }
  for (auto& [widest, steps] : by_widest) {
    boxes_.push_back({.partition = partition, .steps = std::move(steps)});
    for (const int32_t op : widest->facts.ops) put(source.first_op + op, boxes_.size() - 1);
  }
}

// An op without work joins the op whose result it passes on, or else its first reader.
void Boxes::add_idle_ops(bool parts_constants) {
  const std::vector<ExplainedOp>& ops = source_.ops;
  const auto feeder = [&](size_t op, const LogicalTensor& input) {
    const size_t producer = producer_of(input.id, ops[op].partition);
    const bool is_near = producer != KERF_NO_INDEX && ops[producer].partition == ops[op].partition;
    return is_near ? producer : KERF_NO_INDEX;
  };
  for (size_t op = 0; op < ops.size(); ++op) {
    if (ops[op].fate != KERF_FATE_NO_WORK || ops[op].inputs.empty()) continue;
    size_t latest = KERF_NO_INDEX;
    for (const LogicalTensor& input : ops[op].inputs) {
      const size_t producer = feeder(op, input);
      if (producer == KERF_NO_INDEX || box_of_[producer] == KERF_NO_INDEX) continue;
      latest = latest == KERF_NO_INDEX ? box_of_[producer] : std::max(latest, box_of_[producer]);
    }
    if (latest != KERF_NO_INDEX) put(op, latest);
  }
  std::vector<size_t> reading_box(ops.size(), KERF_NO_INDEX);
  for (size_t op = ops.size(); op-- > 0;) {
    if (box_of_[op] == KERF_NO_INDEX) {
      const kerf_op_fate fate = ops[op].fate;
      const bool joins =
          fate == KERF_FATE_NO_WORK || (fate == KERF_FATE_RUNS_ONCE && !parts_constants);
      const bool is_alone = !joins || reading_box[op] == KERF_NO_INDEX;
      if (is_alone) boxes_.push_back({ops[op].partition});
      put(op, is_alone ? boxes_.size() - 1 : reading_box[op]);
    }
    if (ops[op].fate == KERF_FATE_REMOVED) continue;
    for (const LogicalTensor& input : ops[op].inputs) {
      const size_t producer = feeder(op, input);
      if (producer == KERF_NO_INDEX) continue;
      reading_box[producer] = std::min(reading_box[producer], box_of_[op]);
    }
  }
}

void Boxes::put(size_t op, size_t box) {
  boxes_[box].ops.push_back(op);
  box_of_[op] = box;
}

}  // namespace kerf::impl
