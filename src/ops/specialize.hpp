// A subgraph for concrete shapes, without lowering it.
#pragma once

#include "ops/subgraph.hpp"

namespace kerf::impl {

// Checks and infers as lower() does. Every tensor of the result has a type and dims, and the ports
// are as in Lowered. An output of the layout `any` becomes row-major.
Subgraph specialize(const Subgraph& subgraph, std::span<const LogicalTensor> inputs,
                    std::span<const LogicalTensor> outputs);

}  // namespace kerf::impl
