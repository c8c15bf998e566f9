// Turns matmuls and convolutions into packing, staging and gemm jobs.
#pragma once

#include "backend/cpu/schedule.hpp"

namespace kerf::impl::cpu {

// The first of a matmul's axes that only add rows, since they share their weights.
int first_row_axis(const Node& matmul);
// Whether s32 holds every sum of `depth` products of the 8-bit source, less its zero point, and s8.
bool sums_fit_s32(DataType source, int64_t depth, int32_t zero_point);
// Whether the gemm step has a form for the node's quantisation, if any.
bool gemm_takes(const Node& node);
void schedule_matmul(Schedule& schedule, const Node& node);
void schedule_convolution(Schedule& schedule, const Node& node);

}  // namespace kerf::impl::cpu
