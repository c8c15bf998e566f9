#include "executable/steady_parts.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// Fewer ops are planned in under a millisecond.
constexpr size_t kFewestOps = 64;
// What crosses a cut is stored and cannot fuse, which must cost little beside reading the weights.
constexpr int64_t kWeightBytesForEachCrossingByte = 64;
constexpr int64_t kNegligibleBytes = int64_t{64} << 10;
constexpr Refusal kSizesChange{
    KERF_RULE_COST, "only one of them has sizes that change, and new plans keep the other's code"};

bool has_changing_sizes(const Op& op) {
  return has_symbolic_attributes(op) ||
         !std::ranges::all_of(op.inputs, &LogicalTensor::is_complete) ||
         !std::ranges::all_of(op.outputs, &LogicalTensor::is_complete);
}

// Else an op might move ahead of the one that tells a symbol's value.
bool inputs_show_every_symbol(const Subgraph& subgraph) {
  std::vector<Symbol> symbols;
  Op ports;
  ports.inputs = subgraph.inputs;
  collect_symbols(ports, symbols);
  const size_t shown = symbols.size();
  for (const Op& op : subgraph.ops) collect_symbols(op, symbols);
  return symbols.size() == shown;
}

int64_t known_bytes(const LogicalTensor& tensor) {
  return tensor.is_complete() ? bytes_of(tensor.type, element_count(tensor.dims)) : 0;
}

// Steady ops have even levels and changing ones odd. Each level becomes a partition.
class Splitter {
 public:
  Splitter(const Partition& whole, std::span<const uint64_t> constant_ids)
      : whole_(whole), constants_(constant_ids.begin(), constant_ids.end()) {
    for (const LogicalTensor& output : whole.subgraph.outputs) stored_.insert(output.id);
    for (const LogicalTensor& input : whole.subgraph.inputs) {
      if (input.property == Property::constant) constants_.insert(input.id);
      if (constants_.contains(input.id)) weight_bytes_ += static_cast<double>(known_bytes(input));
    }
    place_early();
    place_late();
  }

  bool pays() const {
    size_t changing = 0;
    size_t placed = 0;
    for (const Member& member : members_) {
      changing += std::ranges::count_if(member.levels, [](int level) { return level % 2 != 0; });
      placed += member.levels.size();
    }
    return changing > 0 && 2 * changing <= ops_.size() && placed <= 4 * ops_.size() &&
           crossing_bytes_ <= kNegligibleBytes + weight_bytes_ / kWeightBytesForEachCrossingByte;
  }

  std::vector<Partition> partitions() const {
    std::vector<Partition> parts(level_count_, empty_part());
    std::vector<std::unordered_set<uint64_t>> known(level_count_);
    for (size_t index = 0; index < ops_.size(); ++index) {
      for (const int level : members_[index].levels) add(ops_[index], parts[level], known[level]);
    }
    std::erase_if(parts, [](const Partition& part) { return part.subgraph.ops.empty(); });
    parts.front().cuts.insert(parts.front().cuts.end(), whole_.cuts.begin(), whole_.cuts.end());
    parts.front().misses = whole_.misses;
    return parts;
  }

 private:
  struct Member {
    bool is_repeated = false;  // in each level that reads it
    int earliest = 0;
    std::set<int> levels;
  };

  Member* producer_of(const LogicalTensor& tensor) {
    const auto found = producers_.find(tensor.id);
    return found != producers_.end() ? &members_[found->second] : nullptr;
  }

  void place_early() {
    const auto is_constant = [&](const LogicalTensor& it) { return constants_.contains(it.id); };
    const auto is_stored = [&](const LogicalTensor& it) { return stored_.contains(it.id); };
    for (size_t index = 0; index < ops_.size(); ++index) {
      const Op& op = ops_[index];
      Member& member = members_[index];
      member.is_repeated = !op.outputs.empty() && std::ranges::all_of(op.inputs, is_constant) &&
                           std::ranges::none_of(op.outputs, is_stored);
      for (const LogicalTensor& input : op.inputs) {
        const Member* producer = producer_of(input);
        if (producer != nullptr && !producer->is_repeated)
          member.earliest = std::max(member.earliest, producer->earliest);
      }
      if (has_changing_sizes(op) != (member.earliest % 2 != 0)) ++member.earliest;
      for (const LogicalTensor& output : op.outputs) {
        producers_[output.id] = index;
        if (member.is_repeated) constants_.insert(output.id);
      }
    }
  }

  // As late as its readers allow, so that a view or a cast stays with them.
  void place_late() {
    std::unordered_map<uint64_t, std::set<int>> readers;
    for (size_t index = ops_.size(); index-- > 0;) {
      const Op& op = ops_[index];
      Member& member = members_[index];
      if (op.outputs.empty()) continue;
      for (const LogicalTensor& output : op.outputs)
        member.levels.insert(readers[output.id].begin(), readers[output.id].end());
      if (!member.is_repeated) {
        const int latest = member.levels.empty() ? member.earliest : *member.levels.begin();
        member.levels = {latest - (latest - member.earliest) % 2};
        for (const LogicalTensor& output : op.outputs) {
          const std::set<int>& levels = readers[output.id];
          const bool crosses = !levels.empty() && levels != member.levels;
          if (crosses && stored_.insert(output.id).second)
            crossing_bytes_ += static_cast<double>(known_bytes(output));
        }
        level_count_ = std::max(level_count_, *member.levels.begin() + 1);
      }
      for (const LogicalTensor& input : op.inputs)
        readers[input.id].insert(member.levels.begin(), member.levels.end());
    }
    // An End goes with its tensor.
    for (size_t index = 0; index < ops_.size(); ++index) {
      if (!ops_[index].outputs.empty()) continue;
      const Member* producer = producer_of(ops_[index].inputs.front());
      members_[index].levels = producer != nullptr ? producer->levels : std::set{0};
    }
  }

  Partition empty_part() const {
    return {
        .subgraph = Subgraph{.math = whole_.subgraph.math, .pipeline = whole_.subgraph.pipeline},
        .offer = whole_.offer,
        .backend = whole_.backend,
        .pattern = whole_.pattern,
        .owner = whole_.owner,
        .removed_ops = whole_.removed_ops};
  }

  void add(const Op& op, Partition& part, std::unordered_set<uint64_t>& known) const {
    for (const LogicalTensor& input : op.inputs) {
      if (!known.insert(input.id).second) continue;
      part.subgraph.inputs.push_back(input);
      const auto producer = producers_.find(input.id);
      if (producer != producers_.end())
        part.cuts.push_back({op.id, ops_[producer->second].id, kSizesChange});
    }
    for (const LogicalTensor& output : op.outputs) {
      known.insert(output.id);
      if (stored_.contains(output.id)) part.subgraph.outputs.push_back(output);
    }
    part.subgraph.ops.push_back(op);
  }

  const Partition& whole_;
  const std::vector<Op>& ops_ = whole_.subgraph.ops;
  std::vector<Member> members_{ops_.size()};
  std::unordered_set<uint64_t> constants_;
  std::unordered_set<uint64_t> stored_;  // outputs of the whole, and what crosses a cut
  std::unordered_map<uint64_t, size_t> producers_;
  double weight_bytes_ = 0;
  double crossing_bytes_ = 0;
  int level_count_ = 1;
};

}  // namespace

std::vector<Partition> split_at_changing_sizes(Partition whole,
                                               std::span<const uint64_t> constant_ids) {
  if (whole.subgraph.ops.size() >= kFewestOps && whole.states.empty() &&
      inputs_show_every_symbol(whole.subgraph)) {
    const Splitter splitter(whole, constant_ids);
    if (splitter.pays()) return splitter.partitions();
  }
  std::vector<Partition> alone;
  alone.push_back(std::move(whole));
  return alone;
}

}  // namespace kerf::impl
