// Runs the reversing Wildcards of a case, as a framework runs the ops that Kerf lacks.
#pragma once

#include <kerf/kerf.hpp>

#include "case/case.hpp"

namespace benchdnn {

// Empty if the case has no such op.
kerf::op_callbacks callbacks_for(const Case& graph, const kerf::engine& engine);

}  // namespace benchdnn
