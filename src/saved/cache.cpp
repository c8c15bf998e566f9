#include "saved/cache.hpp"

#include <link.h>

#include <set>

#include "compiler/binaries.hpp"
#include "compiler/plan.hpp"

namespace kerf::impl::saved {
namespace {

uint64_t build_in_notes(const std::byte* notes, size_t size) {
  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    at += sizeof(note) + padded(note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID) {
      return std::hash<std::string_view>()(text_in({notes + at, note.n_descsz}));
    }
    at += padded(note.n_descsz);
  }
  return 0;
}

// From the linker's hash of the library. Two builds of one version may pack differently.
uint64_t this_build() {
  uint64_t build = 0;
  const auto search = [](dl_phdr_info* object, size_t /*size*/, void* result) {
    const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD &&
             reinterpret_cast<uintptr_t>(&this_build) - (object->dlpi_addr + segment.p_vaddr) <
                 segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_this_code)) return 0;
    for (const auto& segment : segments) {
      if (segment.p_type != PT_NOTE) continue;
      const auto* notes = reinterpret_cast<const std::byte*>(object->dlpi_addr + segment.p_vaddr);
      *static_cast<uint64_t*>(result) ^= build_in_notes(notes, segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(search, &build);
  return build;
}

class CacheWriter {
 public:
  CacheWriter(const std::map<const std::byte*, Extent>& constants, ContainerWriter& writer)
      : constants_(constants), writer_(writer) {}

  // Plans for different shapes mostly have the same groups, which are written once.
  void add_results(const Plan& plan, std::byte* const* inputs) {
    std::vector<std::byte*> table = plan.table_of_sources(inputs);
    for (const ConstantGroup& group : plan.prologue().groups) {
      std::vector<uint64_t> sources;
      for (const auto& [buffer, bytes] : group.sources) {
        const std::byte* source = table[buffer];
        const auto bound = constants_.find(source);
        if (source != nullptr && bound != constants_.end()) sources.push_back(bound->second.offset);
      }
      if (sources.empty() || sources.size() != group.sources.size()) continue;
      if (!written_.emplace(group.recipe, sources).second) continue;
      const Block results = Plan::fold(group, table.data());
      index_.results.push_back({writer_.add(bytes_in(group.recipe)), std::move(sources),
                                writer_.add({results.data(), results.size()})});
    }
  }

  void add_binaries(const Plan& plan) { plan.export_binaries(binaries_); }

  Extent finish() {
    for (const auto& [key, data] : binaries_.by_key) {
      index_.binaries.push_back({writer_.add(bytes_in(key)), writer_.add(bytes_in(data))});
    }
    return writer_.add(bytes_in(to_json(index_)));
  }

 private:
  const std::map<const std::byte*, Extent>& constants_;
  ContainerWriter& writer_;
  std::set<std::pair<std::string, std::vector<uint64_t>>> written_;
  Binaries binaries_;
  CacheIndex index_;
};

}  // namespace

std::string fingerprint_of(const Backend& backend) {
  return concat("Kerf ", kerf_version(), " build ", this_build(), ", ", backend.name(), ": ",
                backend.fingerprint());
}

StoredCache write_cache(const Executable& executable, const std::string& fingerprint,
                        const std::map<const std::byte*, Extent>& constants,
                        ContainerWriter& writer) {
  CacheWriter cache(constants, writer);
  executable.for_each_plan([&](const Plan& plan, const Engine& engine, std::byte* const* inputs) {
    if (fingerprint_of(*engine.backend) != fingerprint) return;
    // A device packs weights faster than it could be sent a second copy of them.
    if (!engine.backend->is_device()) cache.add_results(plan, inputs);
    cache.add_binaries(plan);
  });
  return {fingerprint, cache.finish()};
}

std::shared_ptr<const void> adopt_cache(const StoredCache& cache, const Container& container,
                                        const Engine& engine) {
  const CacheIndex index = parse_cache_index(text_in(container.piece(cache.index)));
  std::vector<ReadyConstants> ready;
  for (const auto& [recipe, sources, data] : index.results) {
    ready.push_back({.recipe = text_in(container.piece(recipe)), .results = container.piece(data)});
    for (const uint64_t offset : sources) {
      ready.back().sources.push_back(container.piece({.offset = offset}).data());
    }
  }
  const auto binaries = std::make_shared<Binaries>();
  for (const auto& [key, data] : index.binaries) {
    binaries->by_key.emplace(text_in(container.piece(key)), text_in(container.piece(data)));
  }
  for (const Backend* backend : backends_of(engine)) backend->import_binaries(binaries);
  using Both = std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>>;
  return std::make_shared<Both>(binaries, constant_store().lend(ready, container.owner()));
}

}  // namespace kerf::impl::saved
