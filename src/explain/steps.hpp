// What became of the ops of a compiled partition.
#pragma once

#include "compiler/fusion_report.hpp"
#include "explain/explanation.hpp"

namespace kerf::impl {

// Completes the last partition of the explanation, whose ops are those of `source`: their shapes
// and fates, its steps and memory, and why its steps are not fewer.
void add_steps(Explanation& explanation, const CompiledSubgraph& source);

Reason removal_of(const ExplainedOp& op, const std::string& pass);

}  // namespace kerf::impl
