#include "backend/cpu/simd/tile.hpp"

// clang-format off
#include "backend/cpu/simd/targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/tile.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include <utility>

#include "backend/cpu/simd/tile_epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kerf::impl::cpu::HWY_NAMESPACE {
namespace {

// As many rows as leave a register for each vector of the panel and one for a broadcast.
constexpr int rows_for(int vectors) { return vectors == kTileVectors ? 6 : kMaxTileRows; }

template <Dot kDot, bool kManyStreams, int kRows, int kVectors>
HWY_INLINE void add_products(const Tile& tile, Floats (&sums)[kRows][kVectors]) {
  const std::byte* rows[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) rows[r] = tile.rows[r];
  constexpr int64_t kVectorBytes = kLanes * kWordBytes;
  const std::byte* panel = tile.panel;
  const std::byte* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  const int64_t word_stride = tile.word_stride;
  int64_t segment = 0;
  do {
    int64_t offset = tile.segment_offsets[segment];
    const std::byte* const end = panel + tile.words * kVectors * kVectorBytes;
    do {
      Floats right[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) right[v] = load_words(panel + v * kVectorBytes);
      __builtin_prefetch(prefetch, 0, 2);
      for (int64_t stream = 1; kManyStreams && stream < tile.prefetch_streams; ++stream)
        __builtin_prefetch(prefetch + stream * tile.prefetch_gap, 0, 2);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Floats left = broadcast_word(rows[r] + offset);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = add_dot<kDot>(sums[r][v], left, right[v]);
      }
      offset += word_stride;
      asm("" : "+r"(offset));  // GCC would step a pointer for each row instead
      prefetch += prefetch_step;
      panel += kVectors * kVectorBytes;
    } while (panel != end);
  } while (++segment < tile.segments);
}

template <Dot kDot, int kRows, int kVectors>
void multiply(const Tile& tile) {
  Floats sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0);
  }
  if (const float* initial = tile.initial; kDot == Dot::int8 && initial != nullptr) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, initial += tile.initial_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = load(initial + v * kLanes);
    }
  }

  if (tile.epilogue != nullptr) prefetch_for_epilogue<kDot, kRows, kVectors>(tile);

  // Only the widest tiles meet weights that are many enough to wait for.
  if (kVectors + 1 < kTileVectors || tile.prefetch_streams == 1) {
    add_products<kDot, false>(tile, sums);
  } else {
    add_products<kDot, true>(tile, sums);
  }

#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) detach<kDot>(sums[i / kVectors][i % kVectors]);
  // Floats come last, as a chain of products rounds less when it starts from 0.
  if (const float* initial = tile.initial; kDot != Dot::int8 && initial != nullptr) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, initial += tile.initial_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] += load(initial + v * kLanes);
    }
  }
  if (tile.epilogue != nullptr) return apply_epilogue<kDot>(tile, sums);
  float* to = tile.sums;
  const int64_t stride = tile.sums_stride;
  const bool convert = kDot == Dot::int8 && tile.is_last;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r, to += stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Floats sum = sums[r][v];
      store(convert ? hn::ConvertTo(kF32, hn::BitCast(kS32, sum)) : sum, to + v * kLanes);
    }
  }
}

template <Dot kDot, int kRows, int kVectors>
constexpr void enter(TileKernels& table) {
  if constexpr (kRows <= rows_for(kVectors)) {
    table.kernels[kRows][kVectors] = multiply<kDot, kRows, kVectors>;
    table.max_rows[kVectors] = rows_for(kVectors);
  }
}

template <Dot kDot, int... kShapes>
constexpr TileKernels make_table(std::integer_sequence<int, kShapes...> /*shapes*/) {
  TileKernels table{kLanes, kTileVectors};
  if constexpr (kDot == Dot::f32 || kIsAvx512) {
    (enter<kDot, 1 + kShapes / kTileVectors, 1 + kShapes % kTileVectors>(table), ...);
  }
  return table;
}

}  // namespace

const TileKernels& find_tile_kernels(Dot dot) {
  constexpr auto kShapes = std::make_integer_sequence<int, kMaxTileRows * kTileVectors>();
  static constexpr std::array kTables{make_table<Dot::f32>(kShapes), make_table<Dot::bf16>(kShapes),
                                      make_table<Dot::int8>(kShapes)};
  return kTables[static_cast<size_t>(dot)];
}

}  // namespace kerf::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kerf::impl::cpu {
const TileKernels& tile_kernels(Isa isa, Dot dot) {
  return KERF_FOR_ISA(isa, find_tile_kernels)(dot);
}
}  // namespace kerf::impl::cpu
#endif
