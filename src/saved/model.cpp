#include "saved/model.hpp"

#include <algorithm>
#include <set>

#include "compiler/stages/stages.hpp"
#include "executable/constants.hpp"
#include "ir/json.hpp"
#include "ir/limits.hpp"
#include "ops/add_op.hpp"
#include "saved/cache.hpp"

namespace kerf::impl::saved {
namespace {

// So that nothing is saved which could not be loaded.
std::string readable(std::string json) {
  kJsonSizeLimit.check(json.size(), KERF_INVALID_GRAPH);
  return json;
}

// Constants at one address, such as tied weights, share a piece.
std::map<const std::byte*, Extent> write_constants(const Executable& executable,
                                                   ContainerWriter& writer) {
  const std::vector<BoundConstant>& constants = executable.options().constants;
  std::map<const std::byte*, size_t> sizes;
  for (const BoundConstant& constant : constants) {
    sizes[constant.data] = std::max<size_t>(sizes[constant.data], byte_size(constant.logical));
  }
  ConstantMover mover(executable.engines());
  std::map<const std::byte*, Extent> pieces;
  for (const BoundConstant& constant : constants) {
    if (pieces.contains(constant.data)) continue;
    const size_t size = sizes[constant.data];
    if (constant.device == Device()) {
      pieces[constant.data] = writer.add({constant.data, size});
    } else {
      pieces[constant.data] = writer.add({mover.to_host(constant, size).data(), size});
    }
  }
  return pieces;
}

}  // namespace

void save(const Executable& executable, bool with_cache, Sink& sink) {
  ContainerWriter writer(sink);
  Manifest manifest{.saved_by = kerf_version(),
                    .engine_kind = executable.engines().front().device.kind,
                    .graph = writer.add(bytes_in(readable(impl::to_json(executable.graph())))),
                    .options = executable.options()};
  const std::map<const std::byte*, Extent> pieces = write_constants(executable, writer);
  for (const BoundConstant& constant : executable.options().constants) {
    const auto size = static_cast<uint64_t>(byte_size(constant.logical));
    manifest.constants.push_back({constant.logical, {pieces.at(constant.data).offset, size}});
  }
  for (const Engine& engine : executable.engines().subspan(1)) {
    manifest.further_engines.push_back(engine.device.kind);
  }
  std::set<std::string_view> backends;
  std::set<std::string> fingerprints;
  for (const Engine& engine : executable.engines()) {
    for (const auto& backend : engine.attached) {
      if (!backends.insert(backend->name()).second) continue;
      manifest.backends.push_back({std::string(backend->name()), backend->fingerprint()});
    }
    const auto [fingerprint, is_new] = fingerprints.insert(fingerprint_of(*engine.backend));
    if (!with_cache || !is_new) continue;
    manifest.caches.push_back(write_cache(executable, *fingerprint, pieces, writer));
  }
  writer.finish(readable(to_json(manifest)));
}

Model::Model(Source source)
    : container_(std::move(source)),
      manifest_(with_context([&] { return parse_manifest(container_.manifest()); },
                             "cannot read its manifest")) {
  const auto check_contents = [&] {
    graph_ = graph_from_json(text_in(container_.piece(manifest_.graph)));
    for (const auto& [tensor, data] : manifest_.constants) {
      validate(tensor);
      if (std::ssize(container_.piece(data)) == byte_size(tensor)) continue;
      fail(KERF_INVALID_FORMAT, "the constant ", tensor, " has ", data.size, " bytes");
    }
  };
  // A newer Kerf may have written an op that this one lacks.
  with_context(check_contents, "it was saved by Kerf ", manifest_.saved_by, ", and this is ",
               kerf_version());
}

const StoredCache* Model::cache_for(const Engine& engine) const {
  if (manifest_.caches.empty()) return nullptr;
  const auto found = std::ranges::find(manifest_.caches, fingerprint_of(*engine.backend),
                                       &StoredCache::fingerprint);
  return found != manifest_.caches.end() ? &*found : nullptr;
}

std::string Model::backends_missing_from(std::span<const Offer* const> offers) const {
  std::string names;
  for (const StoredBackend& backend : manifest_.backends) {
    if (std::ranges::count(offers, backend.name, &Offer::backend) != 0) continue;
    names += concat(names.empty() ? "" : ", ", backend.name);
  }
  return names.empty() ? ""
                       : concat("it was saved with back ends that are not attached (", names, ")");
}

Graph Model::graph_for(Engines engines) const {
  Graph graph = graph_;
  const std::vector<PassFacts> passes = list_passes(offers_of(engines));
  // The pass may be another engine's, or gone since.
  std::erase_if(graph.pipeline.disabled, [&](const std::string& name) {
    return std::ranges::count(passes, name, &PassFacts::name) == 0;
  });
  return graph;
}

kerf_engine_kind Model::kind_of(size_t saved_engine) const {
  return saved_engine == 0 ? manifest_.engine_kind : manifest_.further_engines[saved_engine - 1];
}

std::optional<size_t> Model::counterpart(size_t saved_engine, Engines engines) const {
  const kerf_engine_kind kind = kind_of(saved_engine);
  size_t rank = 0;
  for (size_t earlier = 0; earlier < saved_engine; ++earlier)
    rank += kind_of(earlier) == kind ? 1 : 0;
  for (size_t index = 0; index < engines.size(); ++index) {
    if (engines[index].device.kind == kind && rank-- == 0) return index;
  }
  return std::nullopt;
}

ExecutableOptions Model::options_for(Engines engines, PlacementOptions given,
                                     bool drop_pins) const {
  ExecutableOptions options = manifest_.options;
  std::set<uint64_t> replaced;
  for (const Pin& pin : given.pins) replaced.insert(pin.op_id);
  for (const auto& [id, saved_engine, backend] : options.placement.pins) {
    if (drop_pins || replaced.contains(id)) continue;
    const std::optional<size_t> engine = counterpart(saved_engine, engines);
    if (!engine) {
      fail(KERF_INVALID_ARGUMENT, "op ", id, " was saved with a pin to a ",
           name_of(kind_of(saved_engine)), " engine that is not among ", names_of(engines),
           "; give that engine, pin the op anew, or drop the saved pins");
    }
    given.pins.push_back({id, *engine, backend});
  }
  if (given.min_partition_flops == 0) {
    given.min_partition_flops = options.placement.min_partition_flops;
  }
  options.placement = std::move(given);
  if (options.shapes) {
    for (Location& location : options.shapes->locations) {
      location.engine = counterpart(location.engine, engines).value_or(0);
    }
  }

  for (const auto& [tensor, extent] : manifest_.constants) {
    // Nothing writes to a constant.
    auto* data = const_cast<std::byte*>(container_.piece(extent).data());
    options.constants.push_back(
        {tensor, data, container_.owner(), Device(), BoundConstant::Hold::saved});
  }
  for (const Engine& engine : engines) {
    const StoredCache* cache = cache_for(engine);
    if (cache != nullptr) options.saved_caches.push_back(adopt_cache(*cache, container_, engine));
  }
  return options;
}

}  // namespace kerf::impl::saved
