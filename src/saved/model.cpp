#include "saved/model.hpp"

#include <algorithm>

#include "compiler/stages/stages.hpp"
#include "executable/constants.hpp"
#include "ir/json.hpp"
#include "ops/add_op.hpp"
#include "saved/cache.hpp"

namespace kerf::impl::saved {
namespace {

// Constants at one address, such as tied weights, share a piece.
std::map<const std::byte*, Extent> write_constants(const Executable& executable,
                                                   ContainerWriter& writer) {
  const std::vector<BoundConstant>& constants = executable.options().constants;
  std::map<const std::byte*, size_t> sizes;
  for (const BoundConstant& constant : constants) {
    sizes[constant.data] = std::max<size_t>(sizes[constant.data], byte_size(constant.logical));
  }
  ConstantMover mover(executable.graph(), executable.engine());
  std::map<const std::byte*, Extent> pieces;
  for (const BoundConstant& constant : constants) {
    if (pieces.contains(constant.data)) continue;
    const size_t size = sizes[constant.data];
    if (mover.home_of(constant.logical) == Device()) {
      pieces[constant.data] = writer.add({constant.data, size});
    } else {
      pieces[constant.data] = writer.add({mover.download(constant.data, size).data(), size});
    }
  }
  return pieces;
}

}  // namespace

void save(const Executable& executable, bool with_cache, Sink& sink) {
  ContainerWriter writer(sink);
  Manifest manifest{.saved_by = kerf_version(),
                    .engine_kind = executable.engine().device.kind,
                    .graph = writer.add(bytes_in(impl::to_json(executable.graph()))),
                    .options = executable.options()};
  const std::map<const std::byte*, Extent> pieces = write_constants(executable, writer);
  for (const BoundConstant& constant : executable.options().constants) {
    const auto size = static_cast<uint64_t>(byte_size(constant.logical));
    manifest.constants.push_back({constant.logical, {pieces.at(constant.data).offset, size}});
  }
  for (const auto& backend : executable.engine().attached) {
    manifest.backends.push_back({std::string(backend->name()), backend->fingerprint()});
  }
  if (with_cache) manifest.caches.push_back(write_cache(executable, pieces, writer));
  writer.finish(to_json(manifest));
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

Graph Model::graph_for(const Engine& engine) const {
  Graph graph = graph_;
  const std::vector<PassFacts> passes = list_passes(offers_of(engine));
  // The pass may be another engine's, or gone since.
  std::erase_if(graph.pipeline.disabled, [&](const std::string& name) {
    return std::ranges::count(passes, name, &PassFacts::name) == 0;
  });
  return graph;
}

ExecutableOptions Model::options_for(const Engine& engine) const {
  ExecutableOptions options = manifest_.options;
  ConstantMover mover(graph_, engine);
  std::map<std::pair<uint64_t, uint64_t>, BoundConstant> uploaded;
  for (const auto& [tensor, extent] : manifest_.constants) {
    // Nothing writes to a constant.
    auto* data = const_cast<std::byte*>(container_.piece(extent).data());
    BoundConstant& constant = options.constants.emplace_back(tensor, data, container_.owner());
    if (mover.home_of(tensor) == Device()) continue;
    BoundConstant& copy = uploaded[{extent.offset, extent.size}];
    if (copy.owner == nullptr) copy = mover.copy(tensor, data);
    constant = {tensor, copy.data, copy.owner};
  }
  if (const StoredCache* cache = cache_for(engine)) {
    options.saved_cache = adopt_cache(*cache, container_, engine);
  }
  return options;
}

}  // namespace kerf::impl::saved
