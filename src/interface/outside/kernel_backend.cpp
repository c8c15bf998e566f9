#include "interface/outside/kernel_backend.hpp"

#include <algorithm>
#include <unordered_set>

#include "compiler/binaries.hpp"
#include "compiler/stages/op_passes.hpp"
#include "compiler/stages/stages.hpp"
#include "ops/extraction.hpp"
#include "ops/specialize.hpp"

namespace kerf::impl {
namespace {

// The ops with their tensors laid out as a kernel gets them.
Graph as_kernel_sees(Subgraph subgraph, bool takes_strides) {
  const Ids inputs = ids_of(subgraph.inputs);
  const Ids outputs = ids_of(subgraph.outputs);
  const auto settle = [&](LogicalTensor& tensor) {
    const bool is_input = inputs.contains(tensor.id);
    const bool keeps_strides = takes_strides && (is_input || outputs.contains(tensor.id));
    tensor.strides = keeps_strides ? concrete_strides(tensor) : dense_strides(tensor.dims);
    tensor.layout = Layout::strided;
    tensor.layout_id = 0;
    if (!is_input || tensor.property != Property::constant) tensor.property = Property::variable;
  };
  for (Op& op : subgraph.ops) {
    std::ranges::for_each(op.inputs, settle);
    std::ranges::for_each(op.outputs, settle);
  }
  return to_graph(subgraph);
}

struct Verdict {
  Subgraph subgraph;  // as kerf_subgraph orders it
  std::string pattern;
  std::string refusal;  // "" if the offer takes it whole
};

Verdict judge(const Graph& graph, const Offer& offer) {
  const std::vector<OpIndex> order = graph.topological_order();
  std::string refusal;
  for (const Claim& claim : offer.claims) {
    if (!graph.pipeline.allows(claim.name)) continue;
    const std::optional<Match> match = match_claim(graph, claim, order.back());
    if (!match || std::unordered_set(match->ops.begin(), match->ops.end()).size() != order.size()) {
      continue;
    }
    const std::string reason = claim.declines ? claim.declines(graph, *match) : "";
    if (reason.empty()) return {subgraph_of(graph, match->ops, match->inputs), claim.name};
    if (refusal.empty()) refusal = concat("it declines the pattern ", claim.name, ": ", reason);
  }
  Verdict verdict{offer.merges_ops ? make_subgraph(graph, order)
                                   : subgraph_of(graph, order, graph.op(order.front()).inputs)};
  verdict.subgraph.pipeline = {};
  if (!offer.merges_ops && order.size() > 1) verdict.refusal = "it takes one op at a time";
  for (const OpIndex op : order) {
    const std::string reason = why_declined(offer, graph, op);
    if (reason.empty()) continue;
    verdict.refusal =
        !refusal.empty() ? refusal : concat("it declines ", graph.op(op), ": ", reason);
    break;
  }
  return verdict;
}

}  // namespace

KernelBackend::KernelBackend(std::string name, const Engine& engine)
    : host_{{.struct_size = sizeof(kerf_target),
             .engine_kind = engine.device.kind,
             .device_index = engine.device.index},
            engine.backend,
            engine.accelerator},
      offer_{.backend = std::move(name), .is_outside = true} {
  if (engine.accelerator == nullptr) return;
  host_.target.native_context = engine.accelerator->native_context();
  host_.target.native_device = engine.accelerator->native_device();
}

KernelRequest KernelBackend::choose_ops(const Subgraph& concrete, bool runs_passes) const {
  std::shared_ptr<const KernelMaker> maker = maker_for(concrete.ops.front());
  const auto verdict_on = [&](const Subgraph& subgraph) {
    return judge(as_kernel_sees(subgraph, maker->takes_strides), offer_);
  };
  const auto completed = [&](const Subgraph& subgraph) {
    return specialize(subgraph, concrete.inputs, concrete.outputs);
  };
  Verdict verdict = verdict_on(concrete);
  if (!verdict.refusal.empty()) fail(KERF_UNSUPPORTED, verdict.refusal);
  if (runs_passes && (!offer_.passes.empty() || !concrete.pipeline.dump_folder.empty())) {
    Subgraph rewritten = concrete;
    const Offer* const only = &offer_;
    // Nothing is cut again here, so what it would not take is left as it was.
    if (!concrete.pipeline.ops_are_optimized && optimize_ops(rewritten, {&only, 1})) {
      rewritten = completed(rewritten);
      if (!verdict_on(rewritten).refusal.empty()) rewritten = concrete;
    }
    run_last_op_passes(rewritten, offer_);
    verdict = verdict_on(completed(rewritten));
  }
  return {std::move(maker), host_, std::move(verdict.subgraph), std::move(verdict.pattern)};
}

std::shared_ptr<const Compiled> KernelBackend::compile(const CompileRequest& request) const {
  Subgraph working = request.subgraph;
  const auto is_end = [](const Op& op) { return op.kind == "End"; };
  OpPositions positions;
  for (int32_t position = 0; position < std::ssize(working.ops); ++position) {
    if (!is_end(working.ops[position])) positions.push_back(position);
  }
  std::erase_if(working.ops, is_end);
  if (working.ops.empty()) fail(KERF_UNSUPPORTED, name(), " takes no partition of End ops alone");
  const Subgraph concrete = specialize(working, request.inputs, request.outputs);
  const auto build = [&] {
    KernelRequest kernel = choose_ops(concrete, !request.force_large_partition);
    kernel.key = concat("kernel of ", kernel.maker->name, " \"", kernel.maker->version, "\" ",
                        kernel.pattern, "\n", canonical_text(kernel.subgraph));
    kernel.saved = find_saved(kernel.key);
    return std::make_shared<const Compiled>(Compiled{
        concrete.inputs, concrete.outputs, plan_kernel(std::move(kernel), concrete, positions)});
  };
  return with_context(build, "the back end ", name(), " cannot compile the partition of ",
                      static_cast<const OpSpec&>(concrete.ops.front()));
}

void KernelBackend::import_binaries(const std::shared_ptr<const Binaries>& binaries) const {
  const std::scoped_lock lock(mutex_);
  std::erase_if(imported_, [](const auto& each) { return each.expired(); });
  imported_.push_back(binaries);
}

std::optional<std::string> KernelBackend::find_saved(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<const Binaries>& each : imported_) {
    const std::shared_ptr<const Binaries> binaries = each.lock();
    if (binaries == nullptr) continue;
    const auto found = binaries->by_key.find(key);
    if (found != binaries->by_key.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace kerf::impl
