// What the pieces of a saved model are. doc/saved_format.md defines its JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "executable/options.hpp"
#include "saved/container.hpp"

namespace kerf::impl::saved {

struct StoredConstant {
  LogicalTensor tensor;
  Extent data;
};

// The results of a ConstantGroup.
struct StoredResults {
  Extent recipe;
  std::vector<uint64_t> sources;  // the offsets of constants
  Extent data;
};

struct StoredBinary {
  Extent key;
  Extent data;
};

struct StoredCache {
  std::string fingerprint;
  // Holds the rest as JSON, in a form that only a build with this fingerprint need understand.
  Extent index;
};

struct CacheIndex {
  std::vector<StoredResults> results;
  std::vector<StoredBinary> binaries;
};

struct StoredBackend {
  std::string name;
  std::string version;
};

struct Manifest {
  std::string saved_by;
  kerf_engine_kind engine_kind = KERF_ENGINE_CPU;
  Extent graph;
  ExecutableOptions options;  // without constants, callbacks and their engine
  std::vector<StoredConstant> constants;
  std::vector<StoredCache> caches;      // one for each engine
  std::vector<StoredBackend> backends;  // that were attached
  std::vector<kerf_engine_kind> further_engines;
};

// As the manifest spells it.
std::string_view name_of(kerf_engine_kind kind);
std::string to_json(const Manifest& manifest);
std::string to_json(const CacheIndex& index);
// Both throw KERF_INVALID_FORMAT.
Manifest parse_manifest(std::string_view text);
CacheIndex parse_cache_index(std::string_view text);

}  // namespace kerf::impl::saved
