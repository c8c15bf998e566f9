// The places where an executable can run an op, and the user's pins.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "executable/options.hpp"
#include "executable/record.hpp"
#include "interface/device.hpp"

namespace kerf::impl {

using Engines = std::span<const Engine>;

// "cuda:0 or cpu:0"
std::string names_of(Engines engines);
std::optional<size_t> find_engine(Engines engines, const Device& device);
// As the engines' back ends make them, without pins.
std::vector<const Offer*> offers_of(Engines engines);

// One back end of one engine. That of a callback, an If or a While has only the engine.
struct Site {
  size_t engine = 0;
  const Backend* backend = nullptr;
  std::shared_ptr<const Offer> offer;  // the back end's, less the ops that are pinned elsewhere
};

class Sites {
 public:
  // Checks the pins against the graph. The engines outlive it.
  Sites(Engines engines, const PlacementOptions& options, const Graph& graph);

  // In priority order.
  std::span<const Site> all() const { return sites_; }
  std::vector<const Offer*> offers() const;
  const Site& own_of(size_t engine) const;
  PlaceName name_of(const Site& site) const;

  // Where a partition that was cut with offers() goes unless its shapes say otherwise. Throws if
  // it is pinned to a back end that does not take it.
  Site first_choice(const Partition& partition) const;
  // Those that follow a supported partition's first choice.
  std::span<const Site> after_first_choice(const Partition& partition) const;
  bool is_pinned(const Partition& partition) const;
  // Why each earlier site does not have each op of a supported partition.
  std::vector<PassedOver> passed_over(const Partition& partition) const;

 private:
  struct Pins;

  size_t index_of(const Partition& partition) const;
  std::optional<size_t> engine_within(const Partition& control) const;

  Engines engines_;
  size_t callback_engine_;
  std::shared_ptr<const Pins> pins_;
  std::vector<Site> sites_;
};

bool takes_whole(const Site& site, const Partition& partition);
// It has only Assign and End ops.
bool only_assigns(const Partition& partition);

}  // namespace kerf::impl
