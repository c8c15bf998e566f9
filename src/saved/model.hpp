// An executable as bytes, and back.
#pragma once

#include "executable/executable.hpp"
#include "saved/manifest.hpp"

namespace kerf::impl::saved {

void save(const Executable& executable, bool with_cache, Sink& sink);

// Immutable, and checked as far as that needs no engine.
class Model {
 public:
  explicit Model(Source source);

  const Container& container() const { return container_; }
  const Manifest& manifest() const { return manifest_; }
  const Graph& graph() const { return graph_; }
  // Null if it has none that the engine can use.
  const StoredCache* cache_for(const Engine& engine) const;

  // What makes the executable on these engines. Neither needs the model afterwards.
  Graph graph_for(Engines engines) const;
  // `given` goes before what was saved.
  ExecutableOptions options_for(Engines engines, PlacementOptions given, bool drop_pins) const;
  // For the message of a load that fails; "" if none is missing.
  std::string backends_missing_from(std::span<const Offer* const> offers) const;

 private:
  // The engine that has the same rank among those of its kind as the saved one had.
  std::optional<size_t> counterpart(size_t saved_engine, Engines engines) const;
  kerf_engine_kind kind_of(size_t saved_engine) const;

  Container container_;
  Manifest manifest_;
  Graph graph_;
};

}  // namespace kerf::impl::saved
