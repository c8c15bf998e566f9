// What the passes decided in a compile. Ops are named by their position in the subgraph.
#pragma once

#include <set>
#include <vector>

#include "compiler/compile.hpp"
#include "compiler/passes/fusion_log.hpp"
#include "compiler/stages/stages.hpp"

namespace kerf::impl {

// The ports are the compiled ones, with the subgraph's ids.
struct CompiledSubgraph {
  const Subgraph& subgraph;
  const std::vector<LogicalTensor>& inputs;
  const std::vector<LogicalTensor>& outputs;
  const Compiled& compiled;
};

struct FusionReport {
  Removals removals;
  std::set<int32_t> constant_ops;  // that have work which runs once
  std::vector<UnfusedPair> unfused;
};

// Runs the passes again, which gives the same program, and listens to them. So a compile records
// nothing. `subgraph` is the one that was compiled.
FusionReport report_fusion(const CompiledSubgraph& source);

}  // namespace kerf::impl
