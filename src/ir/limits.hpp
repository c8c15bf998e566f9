// The most that Kerf accepts. doc/limits.md lists these, and a release may only raise them.
// The rank is in <kerf/c/base.h>, and the nesting of graphs in ir/op.hpp.
#pragma once

#include <cstddef>
#include <string_view>

#include "ir/error.hpp"

namespace kerf::impl {

struct Limit {
  size_t most;
  std::string_view what;

  void check(size_t count, kerf_status status) const {
    if (count > most) fail(status, "over the limit of ", most, " ", what);
  }
};

inline constexpr Limit kOpLimit{1'000'000, "ops in a graph, with those of its nested graphs"};
inline constexpr Limit kAttributeLimit{1024, "attributes of an op"};
inline constexpr Limit kSymbolLimit{4096, "symbols"};
inline constexpr Limit kDisabledPassLimit{1024, "passes that are switched off"};
inline constexpr Limit kJsonSizeLimit{size_t{1} << 30, "bytes of JSON"};
inline constexpr Limit kJsonDepthLimit{512, "levels of JSON arrays and objects"};

}  // namespace kerf::impl
