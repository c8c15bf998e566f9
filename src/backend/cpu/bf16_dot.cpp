#include "backend/cpu/bf16_dot.hpp"

#include <cstdlib>

namespace kerf::impl::cpu {

// On processors with AMX, that instruction has half the rate of f32's multiply-add. Asking for its
// instruction set by name still gets it, so that its kernels can be tested there.
bool uses_bf16_dot(Isa isa) {
  const char* limit = std::getenv("KERF_MAX_CPU_ISA");
  return isa >= Isa::avx512_bf16 && (!machine_has_amx() || (limit != nullptr && *limit != '\0'));
}

}  // namespace kerf::impl::cpu
