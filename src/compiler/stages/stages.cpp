#include "compiler/stages/stages.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include "compiler/pipeline.hpp"
#include "compiler/stages/constant_ops.hpp"
#include "compiler/stages/dump.hpp"
#include "compiler/stages/op_passes.hpp"
#include "ops/extraction.hpp"

namespace kerf::impl {
namespace {

struct OpPass {
  std::string_view name;
  kerf_stage stage;
  bool (*run)(Subgraph&);
  std::string_view description;
};

constexpr OpPass kRemoveDead{"remove_dead_ops", KERF_STAGE_ORIGINAL, remove_dead_ops,
                             "Removes the ops that no output needs."};
constexpr auto kOpPasses = std::to_array<OpPass>({
    kRemoveDead,
    {"merge_repeated_ops", KERF_STAGE_ORIGINAL, merge_repeated_ops,
     "Computes once what several ops compute from the same inputs."},
    {kFoldConstants, KERF_STAGE_ORIGINAL, fold_constants,
     "Has all that depends on constants alone computed once, and not on every execution."},
    {"remove_requantization", KERF_STAGE_QUANTIZATION, remove_requantization,
     "Removes a Quantize that only undoes a Dequantize."},
});

// The ids that back ends' passes get lie from 2^62 up to 2^63.
constexpr uint64_t kIdsInRange = uint64_t{1} << 24;
constexpr uint64_t kIdRanges = uint64_t{1} << 38;

class StageRunner {
 public:
  StageRunner(Subgraph& whole, Offers offers, Removals* removals = nullptr)
      : whole_(whole), offers_(offers), removals_(removals) {
    if (removals_ == nullptr) return;
    for (const Op& op : whole_.ops) given_ids_.push_back(op.id);
  }

  bool run() {
    finish(KERF_STAGE_ORIGINAL, run_own(KERF_STAGE_ORIGINAL));
    finish(KERF_STAGE_QUANTIZATION, run_own(KERF_STAGE_QUANTIZATION));
    run_on_regions();
    // What back ends wrote may be dead, repeated or constant in its turn.
    finish(KERF_STAGE_WHOLE_GRAPH, hooked_ && run_own(KERF_STAGE_ORIGINAL));
    return changed_;
  }

  void run_before_build() {
    for (const Offer* offer : offers_) {
      if (run_hooks(*offer, KERF_STAGE_BEFORE_BUILD, whole_)) remove_dead_ops(whole_);
    }
  }

 private:
  bool run_own(const OpPass& pass) { return whole_.pipeline.allows(pass.name) && pass.run(whole_); }

  bool run_own(kerf_stage stage) {
    bool changed = false;
    for (const OpPass& pass : kOpPasses) {
      if (pass.stage != stage || !run_own(pass)) continue;
      changed = true;
      run_own(kRemoveDead);
      credit_removals(pass.name);
    }
    return changed;
  }

  // A pass only stops others from reading an op, so this follows the removal of dead ones.
  void credit_removals(std::string_view pass) {
    if (removals_ == nullptr || (!hooked_ && whole_.ops.size() == given_ids_.size())) return;
    std::unordered_set<uint64_t> left;
    for (const Op& op : whole_.ops) left.insert(op.id);
    std::erase_if(given_ids_, [&](uint64_t id) {
      return !left.contains(id) && removals_->emplace(id, pass).second;
    });
  }

  void finish(kerf_stage stage, bool changed) {
    for (const Offer* offer : offers_) {
      if (!run_hooks(*offer, stage, whole_)) continue;
      changed = true;
      run_own(kRemoveDead);
      credit_removals(std::exchange(hooks_that_changed_, ""));
    }
    changed_ = changed_ || changed;
    dump_ops(whole_, stage, "");
  }

  bool run_hooks(const Offer& offer, kerf_stage stage, Subgraph& subgraph) {
    bool changed = false;
    for (const Pass& pass : offer.passes) {
      if (pass.stage != stage || !subgraph.pipeline.allows(pass.name)) continue;
      note_ids();
      const auto rewrite = [&] {
        if (!pass.rewrite_ops(subgraph, [this] { return new_id(); })) return false;
        check_and_infer(subgraph);
        if (hooks_that_changed_.find(pass.name) == std::string::npos) {
          hooks_that_changed_ += concat(hooks_that_changed_.empty() ? "" : " or ", pass.name);
        }
        return true;
      };
      changed = with_context(rewrite, "the pass ", pass.name, " of ", offer.backend) || changed;
    }
    hooked_ = hooked_ || changed;
    return changed;
  }

  static void check_and_infer(Subgraph& subgraph) {
    const Graph graph = to_graph(subgraph);
    Subgraph checked = make_subgraph(graph, graph.topological_order());
    const Ids given = ids_of(subgraph.inputs);
    for (const LogicalTensor& input : checked.inputs) {
      if (given.contains(input.id)) continue;
      fail(KERF_INVALID_GRAPH, "no op produces ", input, ", and it is not an input");
    }
    for (const LogicalTensor& input : subgraph.inputs) {
      const std::optional<TensorIndex> index = graph.find_tensor(input.id);
      if (!index || graph.tensor(*index).producer == kNoOp) continue;
      fail(KERF_INVALID_GRAPH, graph.op(graph.tensor(*index).producer), " produces the input ",
           input);
    }
    for (LogicalTensor output : subgraph.outputs) {
      const LogicalTensor& made = graph.tensor(graph.tensor_with_id(output.id)).facts;
      merge_type(output, made, KERF_INVALID_DATA_TYPE);
      merge_dims(output, made, KERF_INVALID_SHAPE);
    }
    subgraph.ops = std::move(checked.ops);
  }

  void run_on_regions() {
    const auto has_hook = [](const Offer* offer) {
      return std::ranges::count(offer->passes, KERF_STAGE_SUBGRAPH, &Pass::stage) != 0;
    };
    if (whole_.pipeline.dump_folder.empty() && std::ranges::none_of(offers_, has_hook)) return;
    std::vector<Partition> regions = partition(to_graph(whole_), offers_, Policy::max);
    bool changed = false;
    for (Partition& region : regions) {
      if (!region.supported()) continue;
      changed = run_hooks(*region.offer, KERF_STAGE_SUBGRAPH, region.subgraph) || changed;
      dump_ops(region.subgraph, KERF_STAGE_SUBGRAPH, region.backend);
    }
    if (!changed) return;
    changed_ = true;
    whole_.ops.clear();
    for (Partition& region : regions) {
      std::ranges::move(region.subgraph.ops, std::back_inserter(whole_.ops));
    }
    credit_removals(std::exchange(hooks_that_changed_, ""));
  }

  // New ids count down from near the top, since ops that were removed may have had the low ones.
  // Each nested graph has a runner of its own, and no op id is in two graphs but those of Kerf's
  // Assigns. So the lowest other one picks a range, and the same one in every process.
  void note_ids() {
    if (!taken_ids_.empty()) return;
    for (const LogicalTensor& input : whole_.inputs) taken_ids_.insert(input.id);
    uint64_t lowest = UINT64_MAX;
    for (const Op& op : whole_.ops) {
      note_ids_of(op);
      if (op.kind != "Assign") lowest = std::min(lowest, op.id);
    }
    next_id_ = INT64_MAX - lowest % kIdRanges * kIdsInRange;
  }

  void note_ids_of(const Op& op) {
    taken_ids_.insert(op.id);
    for (const LogicalTensor& output : op.outputs) taken_ids_.insert(output.id);
    for (const NestedGraph& nested : op.graphs) {
      for (const LogicalTensor& parameter : nested.parameters) taken_ids_.insert(parameter.id);
      for (const Op& inner : *nested.ops) note_ids_of(inner);
    }
  }

  uint64_t new_id() {
    while (taken_ids_.contains(next_id_)) --next_id_;
    return next_id_--;
  }

  Subgraph& whole_;
  Offers offers_;
  Removals* removals_;
  std::vector<uint64_t> given_ids_;  // of the ops that are left
  std::string hooks_that_changed_;
  bool changed_ = false;
  bool hooked_ = false;
  std::unordered_set<uint64_t> taken_ids_;
  uint64_t next_id_ = 0;
};

// At each op too, where a back end looks when the graph is cut. Returns whether any was variable.
bool mark_constants(Subgraph& whole, std::span<const uint64_t> ids) {
  const std::unordered_set<uint64_t> constants(ids.begin(), ids.end());
  bool changed = false;
  const auto mark = [&](LogicalTensor& input) {
    if (input.property != Property::variable || !constants.contains(input.id)) return;
    input.property = Property::constant;
    changed = true;
  };
  std::ranges::for_each(whole.inputs, mark);
  for (Op& op : whole.ops) std::ranges::for_each(op.inputs, mark);
  return changed;
}

}  // namespace

bool optimize_ops(Subgraph& whole, Offers offers, Removals* removals) {
  const bool changed = StageRunner(whole, offers, removals).run();
  whole.pipeline.ops_are_optimized = true;
  return changed;
}

void run_last_op_passes(Subgraph& partition, const Offer& offer) {
  const Offer* const only = &offer;
  StageRunner(partition, {&only, 1}).run_before_build();
  dump_ops(partition, KERF_STAGE_BEFORE_BUILD, offer.backend);
}

std::vector<Partition> optimize_and_partition(const Graph& graph,
                                              std::span<const uint64_t> constant_ids, Offers offers,
                                              Policy policy, int nesting_limit) {
  Subgraph whole = make_subgraph(graph, graph.topological_order());
  const bool has_new_constants = mark_constants(whole, constant_ids);
  Removals removals;
  std::vector<Partition> partitions =
      optimize_ops(whole, offers, &removals) || has_new_constants
          ? partition(to_graph(whole), offers, policy, nesting_limit)
          : partition(graph, offers, policy, nesting_limit);
  const auto removed = std::make_shared<std::vector<RemovedOp>>();
  for (const auto& [id, pass] : removals) {
    removed->push_back({graph.described_op(*graph.find_op(id)), pass});
  }
  for (Partition& part : partitions) {
    part.subgraph.pipeline.ops_are_optimized = true;
    part.removed_ops = removed;
  }
  if (policy != Policy::debug && whole.pipeline.allows(kFoldConstants)) {
    move_constant_ops_to_readers(whole, partitions);
  }
  return partitions;
}

std::vector<PassFacts> list_passes(Offers offers) {
  std::vector<PassFacts> all;
  const auto add = [&](std::string_view name, std::string_view description, kerf_stage stage,
                       bool is_pattern = false) {
    if (std::ranges::count(all, name, &PassFacts::name) != 0) return;
    const auto place =
        is_pattern ? all.end() : std::ranges::upper_bound(all, stage, {}, &PassFacts::stage);
    all.insert(place, {std::string(name), std::string(description), stage, is_pattern});
  };
  for (const OpPass& pass : kOpPasses) add(pass.name, pass.description, pass.stage);
  for (const ProgramPass& pass : fusion_passes()) {
    add(pass.name, pass.description, KERF_STAGE_BEFORE_BUILD);
  }
  for (const Offer* offer : offers) {
    for (const Pass& pass : offer->passes) add(pass.name, pass.description, pass.stage);
  }
  add(last_pass().name, last_pass().description, KERF_STAGE_BEFORE_BUILD);
  for (const Offer* offer : offers) {
    constexpr std::string_view kPurpose = "Groups the ops that match it into one partition.";
    for (const Claim& claim : offer->claims) add(claim.name, kPurpose, KERF_STAGE_SUBGRAPH, true);
    for (const Pattern& pattern : offer->patterns) {
      add(pattern.name, kPurpose, KERF_STAGE_SUBGRAPH, true);
    }
  }
  return all;
}

void check_disabled_names(const PipelineSettings& settings, Offers offers) {
  if (settings.disabled.empty()) return;
  const std::vector<PassFacts> known = list_passes(offers);
  for (const std::string& name : settings.disabled) {
    if (std::ranges::count(known, name, &PassFacts::name) != 0) continue;
    std::string names;
    for (const PassFacts& pass : known) names += concat(names.empty() ? "" : ", ", pass.name);
    fail(KERF_INVALID_ARGUMENT, "cannot switch off \"", name,
         "\": the engine's passes and patterns are ", names);
  }
}

}  // namespace kerf::impl
