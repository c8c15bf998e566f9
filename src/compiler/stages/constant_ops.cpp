#include "compiler/stages/constant_ops.hpp"

#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/stages/op_passes.hpp"
#include "ops/extraction.hpp"

namespace kerf::impl {
namespace {

// By the id of each of their results, their positions among the ops.
using ConstantOps = std::unordered_map<uint64_t, size_t>;

// None of them makes a tensor that is `varying`.
ConstantOps find_constant_ops(const Subgraph& subgraph, const Ids& varying) {
  Ids constants;
  for (const LogicalTensor& input : subgraph.inputs) {
    if (input.property == Property::constant) constants.insert(input.id);
  }
  const auto is_constant = [&](const LogicalTensor& input) { return constants.contains(input.id); };
  ConstantOps found;
  for (size_t position = 0; position < subgraph.ops.size(); ++position) {
    const Op& op = subgraph.ops[position];
    if (!is_pure(op) || op.inputs.empty() || !std::ranges::all_of(op.inputs, is_constant) ||
        any_in(op.outputs, varying)) {
      continue;
    }
    for (const LogicalTensor& output : op.outputs) {
      constants.insert(output.id);
      found.emplace(output.id, position);
    }
  }
  return found;
}

// In ops. Each link of a long chain of constants may have a reader in a partition of its own, and
// the copies would then be quadratic.
constexpr size_t kFirstAllowance = 4096;
constexpr size_t kAllowancePerOp = 16;

// All of them, or none if the allowance runs out.
void copy_producers(const Subgraph& whole, const ConstantOps& constant_ops, const Offer& offer,
                    size_t& allowance, Subgraph& part) {
  allowance += kAllowancePerOp * part.ops.size();
  std::set<size_t> positions;
  std::vector<const std::vector<LogicalTensor>*> pending{&part.inputs};
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const LogicalTensor& input : *pending[next]) {
      const auto found = constant_ops.find(input.id);
      if (found == constant_ops.end() || is_barred(offer, whole.ops[found->second])) continue;
      if (!positions.insert(found->second).second) continue;
      if (allowance == 0) return;
      --allowance;
      pending.push_back(&whole.ops[found->second].inputs);
    }
  }
  std::vector<Op> copies;
  for (const size_t position : positions) copies.push_back(whole.ops[position]);
  part.ops.insert(part.ops.begin(), copies.begin(), copies.end());
}

void collect_inputs(Subgraph& part) {
  part.inputs.clear();
  Ids known;
  for (const Op& op : part.ops) {
    for (const LogicalTensor& input : op.inputs) {
      if (known.insert(input.id).second) part.inputs.push_back(input);
    }
    known.merge(ids_of(op.outputs));
  }
}

}  // namespace

bool fold_constants(Subgraph& subgraph) {
  ConstantOps constant_ops = find_constant_ops(subgraph, ids_of(subgraph.outputs));
  for (const Op& op : subgraph.ops) {
    if (is_pure(op)) continue;
    // A callback or a nested graph gets it from each run.
    for (const LogicalTensor& input : op.inputs) constant_ops.erase(input.id);
  }
  bool changed = false;
  for (Op& op : subgraph.ops) {
    for (std::vector<LogicalTensor>* ports : {&op.inputs, &op.outputs}) {
      for (LogicalTensor& tensor : *ports) {
        if (!constant_ops.contains(tensor.id)) continue;
        changed |= std::exchange(tensor.property, Property::constant) != Property::constant;
      }
    }
  }
  return changed;
}

void move_constant_ops_to_readers(const Subgraph& whole, std::vector<Partition>& partitions) {
  // An output or a tap is still written where it was, but its other readers need not wait for that.
  const ConstantOps constant_ops = find_constant_ops(whole, {});
  if (constant_ops.empty() || partitions.size() == 1) return;
  Ids read_later = ids_of(whole.outputs);
  const auto is_spare = [&](const LogicalTensor& output) {
    return constant_ops.contains(output.id) && !read_later.contains(output.id);
  };
  size_t allowance = kFirstAllowance;
  for (auto part = partitions.rbegin(); part != partitions.rend(); ++part) {
    Subgraph& subgraph = part->subgraph;
    if (part->supported() && part->offer->is_outside) {
      // It takes only the ops that it was cut with.
      if (std::ranges::all_of(subgraph.outputs, is_spare)) subgraph = {};
    } else if (part->supported()) {
      std::erase_if(subgraph.outputs, is_spare);
      remove_dead_ops(subgraph);
      collect_inputs(subgraph);
      copy_producers(whole, constant_ops, *part->offer, allowance, subgraph);
      collect_inputs(subgraph);
    }
    read_later.merge(ids_of(subgraph.inputs));
  }
  std::erase_if(partitions, [](const Partition& part) { return part.subgraph.ops.empty(); });
}

}  // namespace kerf::impl
