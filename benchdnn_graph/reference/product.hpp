// The matrix product under the reference's matmul and convolutions.
#pragma once

#include "reference/array.hpp"

namespace benchdnn {

// [..., M, K] times [..., K, N], with any strides. The leading dims broadcast.
Array multiply_matrices(const Array& a, const Array& b);
// The same, but a term with a factor of 0 is left out, even if the other is NaN or infinite.
Array multiply_sparse_matrices(const Array& a, const Array& b);

}  // namespace benchdnn
