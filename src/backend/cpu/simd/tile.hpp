// The matrix-product kernel: a few rows by a few vectors of columns, summed in registers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/cpu/simd/simple_epilogue.hpp"

namespace kerf::impl::cpu {

// What one 32-bit word of each operand holds, along K.
enum class Dot : uint8_t {
  f32,   // one number
  bf16,  // two; needs Isa::avx512_bf16
  int8,  // four, u8 on the left and s8 on the right, summed in s32; needs Isa::avx512_vnni
};
constexpr int64_t values_per_word(Dot dot) { return int64_t{1} << static_cast<int>(dot); }
inline constexpr int64_t kWordBytes = 4;
inline constexpr int kMaxTileRows = 8;
inline constexpr int kMaxTileVectors = 4;

struct Tile {
  // The left operand. Each row is read in segments, which are a convolution's taps.
  std::array<const std::byte*, kMaxTileRows> rows{};
  const int64_t* segment_offsets = nullptr;  // in bytes
  int64_t segments = 1;
  int64_t words = 0;  // in each segment; at least 1
  int64_t word_stride = kWordBytes;
  // The right operand: for each word of each segment, the tile's vectors.
  const std::byte* panel = nullptr;
  // These rows, if any, are added to the sums. They are s32 for Dot::int8.
  const float* initial = nullptr;
  int64_t initial_stride = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  bool is_last = true;  // s32 sums are converted to f32
  // Fetched into the second-level cache along the way, moving on by so many bytes for each word.
  const std::byte* prefetch = nullptr;
  int64_t prefetch_step = 0;
  // So many places are fetched from at once, this many bytes apart.
  int64_t prefetch_streams = 1;
  int64_t prefetch_gap = 0;
  // If set, it is applied in registers to `cols` columns, which end in the last vector, and `sums`
  // is not written.
  const SimpleEpilogue* epilogue = nullptr;
  SimpleOperands operands;
  int64_t cols = 0;
};

using TileKernel = void (*)(const Tile&);

struct TileKernels {
  int64_t lanes = 0;
  int64_t max_vectors = 0;
  std::array<int64_t, kMaxTileVectors + 1> max_rows{};  // by the count of vectors
  // By rows, then vectors.
  std::array<std::array<TileKernel, kMaxTileVectors + 1>, kMaxTileRows + 1> kernels{};
};

// A tile applies only epilogues that write the type it reads, with a residual of that type or none.
constexpr bool tile_applies(Dot dot, const SimpleEpilogue& epilogue) {
  const DataType type = epilogue.output_type;
  const bool is_own = dot == Dot::int8
                          ? is_quantized(type)
                          : type == (dot == Dot::bf16 ? DataType::bf16 : DataType::f32);
  return is_own && (epilogue.residual_type == type || epilogue.residual_type == DataType::unknown);
}

const TileKernels& tile_kernels(Isa isa, Dot dot);

}  // namespace kerf::impl::cpu
