// Building the sparse matrices of the Resample primitive.
#pragma once

#include <functional>
#include <vector>

#include "ops/op_context.hpp"

namespace kerf::impl {

struct WeightedTap {
  int64_t position = 0;
  float weight = 0;
};
using TapList = std::vector<WeightedTap>;

// `taps_at` gives the taps of each of the result's `size` positions.
Taps make_taps(int64_t size, const std::function<TapList(int64_t)>& taps_at);
// The matrix that carries gradients back to a source of `size` positions.
Taps transposed(const Taps& taps, int64_t size);

// Makes the one result a resampling of the spatial axes of `source`, in the source's own layout.
// `taps_for` is given the number of a spatial axis, and its size in the source and in the result.
void resample_spatial_axes(Lowering& op, const View& source,
                           const std::function<Taps(int, int64_t, int64_t)>& taps_for);

}  // namespace kerf::impl
