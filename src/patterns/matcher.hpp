// Finds the core of a pattern.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "patterns/dataflow.hpp"
#include "patterns/refusal.hpp"

namespace kerf::impl {

struct Core {
  std::vector<int> vertices;       // the last one first; none if the ops have another structure
  std::optional<Refusal> refusal;  // the first rule that they break
};

// The core that ends at `last`. Without a refusal, its vertices all have that one's back end and no
// owner yet, and only `last` is read from outside, so contracting them makes no cycle. There is a
// refusal only with `near_misses`.
Core match_core(const OpDataflow& flow, const Pattern& pattern, int last,
                std::span<const Pattern* const> owners, bool near_misses);

// Whether the vertex alone is a match.
bool matches_alone(const OpDataflow& flow, const Pattern& pattern, int vertex);

}  // namespace kerf::impl
