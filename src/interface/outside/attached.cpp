// A back end from outside on one engine: its offer, and the rewrites of its passes.
#include <algorithm>
#include <unordered_set>

#include "interface/outside/kernel_backend.hpp"
#include "interface/outside/vendor.hpp"

using namespace kerf::impl;

struct kerf_rewrite {
  const NewId& new_id;
  std::unordered_set<uint64_t> removable;
  std::unordered_set<uint64_t> removed;
  std::vector<Op> added;
};

namespace kerf::impl {
namespace {

class AttachedBackend final : public KernelBackend {
 public:
  AttachedBackend(std::shared_ptr<const Vendor> vendor, const Engine& engine)
      : KernelBackend(vendor->maker.name, engine), vendor_(std::move(vendor)) {
    Offer& offer = open_offer();
    offer.declines = [this](const Graph& graph, const GraphOp& op) -> std::string {
      if (vendor_->declines == nullptr) return "it takes only matches of its patterns";
      const OpIndex index = graph.find_op(op.id).value_or(kNoOp);
      return ask(vendor_->declines, subgraph_of(graph, {&index, 1}, op.inputs), "");
    };
    for (const Vendor::Pattern& pattern : vendor_->patterns) {
      Claim& claim = offer.claims.emplace_back(pattern.claim);
      if (pattern.declines == nullptr) continue;
      claim.declines = [this, &pattern](const Graph& graph, const Match& match) {
        return ask(pattern.declines, subgraph_of(graph, match.ops, match.inputs),
                   pattern.claim.name);
      };
    }
    for (const Vendor::Pass& pass : vendor_->passes) {
      const auto rewrite = [this, &pass](Subgraph& subgraph, const NewId& new_id) {
        return run(pass, subgraph, new_id);
      };
      offer.passes.push_back({pass.name, pass.stage, pass.description, rewrite});
    }
  }

  void set_owner(const std::shared_ptr<const void>& owner) { open_offer().owner = owner; }
  std::string fingerprint() const override { return vendor_->maker.version; }

 private:
  std::shared_ptr<const KernelMaker> maker_for(const Op& /*first*/) const override {
    return {vendor_, &vendor_->maker};
  }

  std::string ask(kerf_declines_function declines, Subgraph subgraph, std::string pattern) const {
    const ShownSubgraph shown(std::move(subgraph), native_target(), std::move(pattern));
    const char* reason = declines(vendor_->maker.context, shown.get());
    if (reason == nullptr) return "";
    return *reason != '\0' ? reason : "it gave no reason";
  }

  bool run(const Vendor::Pass& pass, Subgraph& subgraph, const NewId& new_id) const {
    kerf_rewrite rewrite{new_id};
    for (const Op& op : subgraph.ops) {
      if (op.kind != "Assign") rewrite.removable.insert(op.id);
    }
    const ShownSubgraph shown(subgraph, native_target());
    call_outside(pass.run, vendor_->maker.context, pass.name.c_str(), shown.get(), &rewrite);
    std::erase_if(subgraph.ops, [&](const Op& op) { return rewrite.removed.contains(op.id); });
    subgraph.ops.insert(subgraph.ops.end(), rewrite.added.begin(), rewrite.added.end());
    return !rewrite.removed.empty() || !rewrite.added.empty();
  }

  std::shared_ptr<const Vendor> vendor_;
};

}  // namespace

void attach(std::shared_ptr<const Vendor> vendor, Engine& engine) {
  const std::string& name = vendor->maker.name;
  if (!serves(vendor->engine_kinds, engine.device.kind)) {
    fail(KERF_UNSUPPORTED, "the back end ", name, " does not work with the engine ", engine.device);
  }
  if (std::ranges::count(offers_of(engine), name, &Offer::backend) != 0) {
    fail(KERF_INVALID_ARGUMENT, "the engine ", engine.device, " has a back end named ", name,
         " already");
  }
  const auto backend = std::make_shared<AttachedBackend>(std::move(vendor), engine);
  backend->set_owner(backend);
  engine.attached.push_back(backend);
}

}  // namespace kerf::impl

kerf_status kerf_rewrite_remove_op(kerf_rewrite* rewrite, uint64_t op_id) {
  return guarded([&] {
    if (!required(rewrite, "rewrite").removable.contains(op_id)) {
      fail(KERF_INVALID_ARGUMENT, "op ", op_id, " is not in the subgraph, or is an Assign");
    }
    rewrite->removed.insert(op_id);
  });
}

kerf_status kerf_rewrite_add_op(kerf_rewrite* rewrite, const kerf_op* op) {
  return guarded([&] {
    const Op& added = required(op, "op").op;
    if (added.kind == "Assign") fail(KERF_INVALID_ARGUMENT, "a pass cannot add an Assign");
    required(rewrite, "rewrite").added.push_back(added);
  });
}

kerf_status kerf_rewrite_new_id(kerf_rewrite* rewrite, uint64_t* id) {
  return guarded([&] { required(id, "id") = required(rewrite, "rewrite").new_id(); });
}
