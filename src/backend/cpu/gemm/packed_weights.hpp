// Weights laid out in the order that the tile kernels read them.
#pragma once

#include <optional>
#include <string>

#include "backend/cpu/schedule.hpp"
#include "backend/cpu/simd/compact.hpp"

namespace kerf::impl::cpu {

// Each matrix is cut into panels of columns. A panel is rows of 32-bit words: for Dot::int8 first
// the sums that undo the source's zero point, then each segment's weights, padded to whole words.
// Nothing here depends on the count of source rows, so plans for different shapes share one copy.
struct PackedFormat {
  Dot dot = Dot::f32;
  int bits = 32;            // of a weight; fewer than `dot` takes makes the format compact
  int64_t header_rows = 0;  // before each segment of a compact panel
  int32_t source_zero_point = 0;
  int64_t segments = 1;  // a convolution's taps, or groups of quantised weights
  int64_t depth = 0;     // weights along K in each segment
  int64_t cols = 0;
  int64_t lanes = 0;
  int64_t panel_width = 0;
  bool has_zero_points = false;  // in the headers; unsigned weights get some by being centred

  bool is_compact() const { return bits != 32 / values_per_word(dot); }
  CompactFormat compact() const { return {bits, header_rows, segment_words(), has_zero_points}; }
  int64_t segment_words() const { return ceil_div(depth, 32 / bits); }
  int64_t padded_depth() const { return segment_words() * (32 / bits); }
  int64_t leading_rows() const { return dot == Dot::int8 ? 1 : 0; }
  int64_t panel_rows() const { return leading_rows() + segments * (header_rows + segment_words()); }
  int64_t panel_count() const { return ceil_div(cols, panel_width); }
  int64_t padded_cols() const { return round_up(cols, is_compact() ? panel_width : lanes); }
  int64_t width_of(int64_t panel) const {
    return std::min(panel_width, padded_cols() - panel * panel_width);
  }
  int64_t panel_bytes() const { return panel_rows() * panel_width * kWordBytes; }
  int64_t matrix_bytes() const { return checked_mul(panel_rows() * kWordBytes, padded_cols()); }
};

// Sets the lanes and the panel width for the format's columns.
void choose_panels(PackedFormat& format, Isa isa);

// Weights as [matrices..., segments..., depth, cols]; scales and zero points as [segments, cols].
struct WeightViews {
  View weights;
  int matrix_axes = 0;
  std::optional<View> scales;
  std::optional<View> zero_points;
};

// Adds the job that packs them, and returns the bytes that it writes.
View pack_weights(Schedule& schedule, const PackedFormat& format, const WeightViews& views);

}  // namespace kerf::impl::cpu
