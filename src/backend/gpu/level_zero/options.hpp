// The options of the two compilers that a kernel passes through.
#pragma once

namespace kerf::impl::level_zero {

// From OpenCL C to SPIR-V. With no device named, ocloc switches extensions off, and only a
// precompiled header would declare the shuffles.
inline constexpr const char* kFrontEndFlags = "-w -Dcl_intel_subgroups";

// From SPIR-V to machine code. Without these, offsets wrap at 4 GB, and quotients are too rough for
// Quantize's ties.
inline constexpr const char* kBuildFlags =
    "-ze-opt-greater-than-4GB-buffer-required -ze-fp32-correctly-rounded-divide-sqrt";

}  // namespace kerf::impl::level_zero
