// Gathers an explanation from what partitioning, compiling and planning have recorded.
#pragma once

#include <span>

#include "executable/plan_cache.hpp"
#include "explain/explanation.hpp"
#include "interface/compiled_partition.hpp"

namespace kerf::impl {

struct CutPartition {
  const Partition& partition;
  kerf_engine_kind engine_kind;
};

Explanation explain_partitions(std::span<const CutPartition> partitions,
                               std::span<const CompiledParts> compiled);
Explanation explain_plan(const ShapePlan& plan);

}  // namespace kerf::impl
