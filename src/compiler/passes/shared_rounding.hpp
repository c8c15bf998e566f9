// Fusion may skip the rounding of a bf16 or f16 tensor, but only for all of its readers: a norm of
// equal values, or x == max(x), goes wrong if one sees it rounded and another does not.
// So a reader that is fused while others remain gets a tentative rounding, which has the tensor's
// buffer in its immediate. When fusion is over, those go whose tensor lives in one node's registers
// alone, unless it leads to one that stays: max(x) must not be rounded without x.
#pragma once

#include "compiler/passes/dataflow.hpp"

namespace kerf::impl {

inline bool is_tentative_rounding(const Instruction& instruction) {
  return arity_of(instruction.opcode) == 1 && instruction.immediate != 0;
}

// Whether the tensor may still be stored once `reader` has this read of it in registers.
bool may_stay_stored(const Dataflow& flow, const Node& reader, const View& read);

// Rounds one of the node's results to its output's type: a constant for good, any other
// tentatively.
void round_for_readers(const Program& program, Node& node, size_t output);

}  // namespace kerf::impl
