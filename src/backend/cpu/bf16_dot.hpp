// Whether products of bf16 use the processor's dot product of pairs, or are widened to f32.
#pragma once

#include "backend/cpu/isa.hpp"

namespace kerf::impl::cpu {

bool uses_bf16_dot(Isa isa);

}  // namespace kerf::impl::cpu
