// Q, K and V as matrices, for both attention steps.
#pragma once

#include <algorithm>

#include "backend/cpu/axes.hpp"
#include "backend/cpu/bf16_dot.hpp"
#include "backend/cpu/simd/block_io.hpp"
#include "compiler/backend.hpp"

namespace kerf::impl::cpu {

// A batch of matrices with one row for each query or key.
class Matrices {
 public:
  explicit Matrices(const View& view)
      : view_(view),
        batches_(view.dims, 0, view.rank() - 2, {view}),
        element_size_(bytes_of(view.type, 1)) {}

  int64_t batch_count() const { return batches_.count(); }
  int64_t rows() const { return view_.dims[view_.rank() - 2]; }
  int64_t cols() const { return view_.dims.back(); }
  Access access() const {
    return {view_.type, view_.strides[view_.rank() - 2], view_.strides.back()};
  }
  // Pairs of bf16 are moved as if they were f32.
  Access access_to_pairs() const { return {DataType::f32, access().row_stride / 2, 1}; }
  int64_t row_bytes() const { return access().row_stride * element_size_; }
  bool has_contiguous_rows(DataType type) const {
    return view_.type == type && view_.strides.back() == 1;
  }

  std::byte* start(const Frame& frame, int64_t batch) const {
    return frame.buffers[view_.buffer] + (view_.offset + batches_.offset(batch, 0)) * element_size_;
  }

 private:
  View view_;
  Axes batches_;
  int64_t element_size_;
};

// Whether Q, K and V can go to the bf16 dot product as they lie.
inline bool multiplies_pairs(const Node& node, Isa isa) {
  const Matrices queries(node.operands[0]);
  const bool all_bf16 = std::all_of(
      node.operands.begin(), node.operands.begin() + 3,
      [](const View& view) { return Matrices(view).has_contiguous_rows(DataType::bf16); });
  return uses_bf16_dot(isa) && all_bf16 && queries.cols() % 2 == 0 &&
         queries.access().row_stride % 2 == 0;
}

// One over a row's sum of weights. The sum is 0 only if every score was -inf.
inline float normalizer(float sum, bool inf_as_zero) {
  return sum == 0 && inf_as_zero ? 0 : 1 / sum;
}

}  // namespace kerf::impl::cpu
