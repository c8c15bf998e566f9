// The part of a saved model that only saves time: packed weights and device binaries.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "executable/executable.hpp"
#include "saved/manifest.hpp"

namespace kerf::impl::saved {

// This very build of Kerf, the back end, and its machine and libraries.
std::string fingerprint_of(const Backend& backend);

// `constants` has the piece of each bound constant, by its address in the engine's memory.
StoredCache write_cache(const Executable& executable, const std::string& fingerprint,
                        const std::map<const std::byte*, Extent>& constants,
                        ContainerWriter& writer);

// The back end's plans use the cache for as long as the result lives. The fingerprints are equal.
std::shared_ptr<const void> adopt_cache(const StoredCache& cache, const Container& container,
                                        const Engine& engine);

}  // namespace kerf::impl::saved
