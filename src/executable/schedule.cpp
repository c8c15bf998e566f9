// Cuts a graph into stages. How they are planned is in schedule_planner.cpp.
#include "executable/schedule.hpp"

#include <algorithm>
#include <iterator>

#include "compiler/stages/stages.hpp"
#include "executable/steady_parts.hpp"

namespace kerf::impl {
namespace {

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
  const std::vector<const Offer*> offers = setting.sites.offers();
  check_disabled_names(graph.pipeline, offers);
  if (options.force_large_partition) return partition(graph, offers, options.policy, nesting_limit);
  std::vector<uint64_t> constant_ids;
  for (const BoundConstant& constant : bound) constant_ids.push_back(constant.logical.id);
  std::vector<Partition> partitions =
      optimize_and_partition(graph, constant_ids, offers, options.policy, nesting_limit);
  // On a GPU, each further partition would cost a launch in every run.
  if (!options.generalised || options.policy != Policy::max || setting.engines.size() > 1 ||
      setting.engines[0].accelerator != nullptr) {
    return partitions;
  }
  std::vector<Partition> parts;
  for (Partition& whole : partitions) {
    if (!whole.supported() || whole.offer->is_outside) {
      parts.push_back(std::move(whole));
    } else {
      std::ranges::move(split_at_changing_sizes(std::move(whole), constant_ids),
                        std::back_inserter(parts));
    }
  }
  return parts;
}

void note_reads(const Partition& partition, const Sites& sites,
                std::unordered_map<uint64_t, size_t>& engines) {
  for (const std::vector<Partition>& graph : partition.nested) {
    for (const Partition& inner : graph) note_reads(inner, sites, engines);
  }
  const size_t engine = sites.first_choice(partition).engine;
  for (const LogicalTensor& input : partition.subgraph.inputs) engines.emplace(input.id, engine);
}

}  // namespace

Schedule::Schedule(const Graph& graph, const Setting& setting, int nesting_limit,
                   std::span<const BoundConstant> bound)
    : setting_(setting) {
  for (Partition& part : partitions_of(graph, setting, nesting_limit, bound)) {
    const auto is_end = [](const Op& op) { return op.kind == "End"; };
    if (std::ranges::all_of(part.subgraph.ops, is_end)) continue;
    const Stage& stage = *stages_.emplace_back(
        make_stage(std::make_shared<const Partition>(std::move(part)), setting, nesting_limit));
    for (const LogicalTensor& input : stage.partition->subgraph.inputs) {
      Readers& readers = readers_[input.id];
      readers.last = stages_.size() - 1;
      if (!stage.can_move) readers.engines.insert(stage.first_choice.engine);
    }
  }
}

const Schedule::Readers* Schedule::readers_of(uint64_t id) const {
  const auto found = readers_.find(id);
  return found != readers_.end() ? &found->second : nullptr;
}

std::unordered_map<uint64_t, size_t> Schedule::first_readers() const {
  std::unordered_map<uint64_t, size_t> engines;
  for (const auto& stage : stages_) note_reads(*stage->partition, setting_.sites, engines);
  return engines;
}

}  // namespace kerf::impl
