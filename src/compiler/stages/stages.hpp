// The stages that work on ops. The last stage works on a program, and is in compiler/pipeline.hpp.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "patterns/partitioner.hpp"

namespace kerf::impl {

using Offers = std::span<const Offer* const>;
// By the id of each op that is gone: the name of the pass that did it.
using Removals = std::map<uint64_t, std::string>;

// Takes `whole` through them, with Kerf's passes and then the back ends' at each. Its ports stay.
// Says whether its ops changed. `removals` may be null.
bool optimize_ops(Subgraph& whole, Offers offers, Removals* removals = nullptr);

// The last stage, for a back end from outside: it is given ops and not a program.
void run_last_op_passes(Subgraph& partition, const Offer& offer);

// As optimize_ops for a graph, which it then partitions. The inputs `constant_ids` count as
// constants. Ops may be gone or new, and one that works on constants may be in several partitions.
std::vector<Partition> optimize_and_partition(const Graph& graph,
                                              std::span<const uint64_t> constant_ids, Offers offers,
                                              Policy policy, int nesting_limit);

struct PassFacts {
  std::string name;
  std::string description;
  kerf_stage stage = KERF_STAGE_ORIGINAL;
  bool is_pattern = false;
};
// All that can be switched off: the passes in the order in which they first run, then the patterns.
std::vector<PassFacts> list_passes(Offers offers);
// Throws KERF_INVALID_ARGUMENT if a disabled name is none of those.
void check_disabled_names(const PipelineSettings& settings, Offers offers);

}  // namespace kerf::impl
