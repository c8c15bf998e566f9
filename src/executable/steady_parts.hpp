// Sets apart the ops whose sizes never change, so that a new plan does not compile them again.
// In a decoder's step those are all but the attention over the growing cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "patterns/partitioner.hpp"

namespace kerf::impl {

// Partitions of steady and of changing ops by turns, in an order that can be run, or `whole` alone
// where that would not pay. An op that reads only constants is in each one that needs it.
std::vector<Partition> split_at_changing_sizes(Partition whole,
                                               std::span<const uint64_t> constant_ids);

}  // namespace kerf::impl
