// What the lowerings and the back ends must agree on about a reduction.
#pragma once

#include <limits>

#include "ir/expr.hpp"

namespace kerf::impl {

// The result of reducing no elements.
constexpr float identity_of(Opcode reduction) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (reduction == Opcode::reduce_max) return -kInfinity;
  if (reduction == Opcode::reduce_min) return kInfinity;
  return reduction == Opcode::reduce_product ? 1 : 0;
}

}  // namespace kerf::impl
