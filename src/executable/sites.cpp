#include "executable/sites.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/extraction.hpp"
#include "ops/op_def.hpp"

namespace kerf::impl {
namespace {

bool goes_with_its_tensor(const OpSpec& op) { return op.kind == "Assign" || op.kind == "End"; }

void check_pin(const Pin& pin, const OpSpec& op, const Engine& engine) {
  if (goes_with_its_tensor(op)) {
    fail(KERF_INVALID_ARGUMENT, op, " cannot be pinned: pin the op that makes its tensor");
  }
  if (pin.backend.empty()) return;
  if (!op.graphs.empty()) {
    fail(KERF_INVALID_ARGUMENT, op, " can be pinned to an engine, but not to a back end");
  }
  const std::vector<const Offer*> offers = offers_of(engine);
  if (std::ranges::count(offers, pin.backend, &Offer::backend) == 0) {
    fail(KERF_INVALID_ARGUMENT, op, " is pinned to the back end \"", pin.backend, "\", which ",
         engine.device, " does not have");
  }
}

}  // namespace

// With those that nested ops inherit.
struct Sites::Pins {
  Pins(Engines engines, const std::vector<Pin>& given, const Graph& graph) {
    for (const Engine& engine : engines) devices.push_back(engine.device);
    std::map<uint64_t, Pin> unmatched;
    for (const Pin& pin : given) {
      if (unmatched.emplace(pin.op_id, pin).second) continue;
      fail(KERF_INVALID_ARGUMENT, "op ", pin.op_id, " is pinned twice");
    }
    for (OpIndex op = 0; op < graph.op_count() && !unmatched.empty(); ++op) {
      add(graph.op(op), nullptr, unmatched, engines);
    }
    if (unmatched.empty()) return;
    fail(KERF_INVALID_ARGUMENT, "op ", unmatched.begin()->first,
         " is pinned, but the graph has no such op");
  }

  void add(const OpSpec& op, const Pin* pin, std::map<uint64_t, Pin>& unmatched, Engines engines) {
    if (const auto own = unmatched.extract(op.id)) {
      check_pin(own.mapped(), op, engines[own.mapped().engine]);
      pin = &by_op.emplace(op.id, own.mapped()).first->second;
    } else if (pin != nullptr) {
      by_op.emplace(op.id, *pin);
    }
    for (const NestedGraph& nested : op.graphs) {
      for (const Op& inner : *nested.ops) add(inner, pin, unmatched, engines);
    }
  }

  // An Assign that Kerf adds to a nested graph may have the id of an op outside it.
  const Pin* of(const OpSpec& op) const {
    const auto found = by_op.find(op.id);
    return found != by_op.end() && !goes_with_its_tensor(op) ? &found->second : nullptr;
  }

  std::string why_barred(const OpSpec& op, size_t engine, std::string_view backend) const {
    const Pin* pin = of(op);
    if (pin == nullptr) return "";
    if (pin->engine == engine && (pin->backend.empty() || pin->backend == backend)) return "";
    return concat("it is pinned to ", pin->backend, pin->backend.empty() ? "" : " on ",
                  devices[pin->engine]);
  }

  std::vector<Device> devices;
  std::unordered_map<uint64_t, Pin> by_op;
};

std::string names_of(Engines engines) {
  std::string names;
  for (const Engine& engine : engines) names += concat(names.empty() ? "" : " or ", engine.device);
  return names;
}

std::optional<size_t> find_engine(Engines engines, const Device& device) {
  const auto found = std::ranges::find(engines, device, &Engine::device);
  return found != engines.end() ? std::optional<size_t>(found - engines.begin()) : std::nullopt;
}

std::vector<const Offer*> offers_of(Engines engines) {
  std::vector<const Offer*> offers;
  for (const Engine& engine : engines) {
    std::ranges::copy(offers_of(engine), std::back_inserter(offers));
  }
  return offers;
}

Sites::Sites(Engines engines, const PlacementOptions& options, const Graph& graph)
    : engines_(engines),
      callback_engine_(options.callback_engine),
      pins_(std::make_shared<const Pins>(engines, options.pins, graph)) {
  // A partition keeps the copy, and that keeps the library of the back end.
  struct Copy {
    std::shared_ptr<const void> original;
    Offer offer;
  };
  for (size_t engine = 0; engine < engines.size(); ++engine) {
    for (const Backend* backend : backends_of(engines[engine])) {
      const auto copy = std::make_shared<Copy>(backend->offer().owner.lock(), backend->offer());
      copy->offer.owner = copy;
      if (!options.pins.empty()) {
        copy->offer.bars = [pins = pins_, engine, name = copy->offer.backend](const OpSpec& op) {
          return pins->why_barred(op, engine, name);
        };
      }
      sites_.push_back({engine, backend, {copy, &copy->offer}});
    }
  }
}

std::vector<const Offer*> Sites::offers() const {
  std::vector<const Offer*> offers;
  offers.reserve(sites_.size());
  for (const Site& site : sites_) offers.push_back(site.offer.get());
  return offers;
}

const Site& Sites::own_of(size_t engine) const {
  return *std::ranges::find_if(sites_, [&](const Site& site) {
    return site.engine == engine && site.backend == engines_[engine].backend;
  });
}

PlaceName Sites::name_of(const Site& site) const {
  return {engines_[site.engine].device, site.offer != nullptr ? site.offer->backend : ""};
}

size_t Sites::index_of(const Partition& partition) const {
  const auto offer_of = [](const Site& site) { return site.offer.get(); };
  return std::ranges::find(sites_, partition.offer, offer_of) - sites_.begin();
}

// That of the first work in a loop's body, or in either graph of an If.
std::optional<size_t> Sites::engine_within(const Partition& control) const {
  for (auto graph = control.nested.rbegin(); graph != control.nested.rend(); ++graph) {
    const auto found = std::ranges::find_if_not(*graph, only_assigns);
    if (found != graph->end()) return first_choice(*found).engine;
  }
  return std::nullopt;
}

Site Sites::first_choice(const Partition& partition) const {
  if (partition.supported()) return sites_[index_of(partition)];
  for (const Op& op : partition.subgraph.ops) {
    const Pin* pin = pins_->of(op);
    if (pin == nullptr) continue;
    if (pin->backend.empty()) return {pin->engine};
    fail(KERF_UNSUPPORTED, "the pin to the back end ", pin->backend,
         " cannot hold: ", partition.reason);
  }
  return {partition.nested.empty() ? callback_engine_ : engine_within(partition).value_or(0)};
}

std::span<const Site> Sites::after_first_choice(const Partition& partition) const {
  return all().subspan(index_of(partition) + 1);
}

bool Sites::is_pinned(const Partition& partition) const {
  return std::ranges::any_of(partition.subgraph.ops,
                             [&](const Op& op) { return pins_->of(op) != nullptr; });
}

std::vector<PassedOver> Sites::passed_over(const Partition& partition) const {
  std::vector<PassedOver> list;
  const std::span<const Site> earlier = all().first(index_of(partition));
  if (earlier.empty()) return list;
  const Graph graph = to_graph(partition.subgraph);
  for (OpIndex index = 0; index < graph.op_count(); ++index) {
    const GraphOp& op = graph.op(index);
    if (goes_with_its_tensor(op)) continue;
    const bool is_custom = def_of(op).fusion_class == FusionClass::custom;
    for (const Site& site : earlier) {
      if (site.backend == engines_[site.engine].custom_kernels && !is_custom) continue;
      std::string reason = why_declined(*site.offer, graph, index);
      if (reason.empty()) continue;
      using enum PassedOver::Why;
      list.push_back({op.id, name_of(site), is_barred(*site.offer, op) ? pinned : declined,
                      std::move(reason)});
    }
  }
  return list;
}

bool takes_whole(const Site& site, const Partition& partition) {
  const Offer* const only = site.offer.get();
  return partition_of_subgraph(partition.subgraph, {&only, 1}).supported();
}

bool only_assigns(const Partition& partition) {
  return std::ranges::all_of(partition.subgraph.ops, goes_with_its_tensor);
}

}  // namespace kerf::impl
