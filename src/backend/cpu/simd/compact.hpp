// Weights in fewer bits than the processor multiplies: encoding, expanding and using them directly.
#pragma once

#include "backend/cpu/simd/tile.hpp"

namespace kerf::impl::cpu {

// A 32-bit word holds 32 / bits successive weights of one column: bf16 numbers at
// 16 bits, and signed integers at 8 and 4. Each group of a panel begins with `header_rows` rows of
// words: none for bf16; a bf16 zero point under a bf16 scale; or f32 scales, then f32 zero points.
// Compact panels always have the tile's full width.
struct CompactFormat {
  int bits = 32;
  int64_t header_rows = 0;
  int64_t group_words = 0;
  bool has_zero_points = false;  // or else they are all 0
};

inline constexpr int kMaxCompactRows = 4;

struct CompactKernels {
  // Makes one row of words from 32 / bits rows of `width` numbers, each less `centre`.
  void (*encode)(int bits, const float* from, int64_t width, float centre, std::byte* to) = nullptr;
  // Writes a panel's words from `first` up to `last` as a panel for `dot`, which is f32 or bf16.
  void (*expand)(const CompactFormat&, const std::byte* panel, int64_t first, int64_t last, Dot dot,
                 std::byte* to) = nullptr;
  // A tile of rows in one segment, with all of a compact panel, decoded in registers. It takes
  // `tile.words` as the panel's and starts from 0. Only 4-bit weights can meet bf16 rows.
  void (*multiply)(const CompactFormat&, const Tile& tile, Dot dot, int64_t rows) = nullptr;
};

const CompactKernels& compact_kernels(Isa isa);

}  // namespace kerf::impl::cpu
