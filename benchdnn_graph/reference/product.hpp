// The matrix product under the reference's matmul and convolutions.
#pragma once

#include "reference/array.hpp"

namespace benchdnn {

// Exact is as far as doubles go. The other is what a plain loop in f32 gives.
enum class Summation : uint8_t { kExact, kF32InOrder };

// [..., M, K] times [..., K, N], with any strides. The leading dims broadcast.
Array multiply_matrices(const Array& a, const Array& b, Summation summation = Summation::kExact);
// The same, but a term with a factor of 0 is left out, even if the other is NaN or infinite.
Array multiply_sparse_matrices(const Array& a, const Array& b);

}  // namespace benchdnn
