#include "backend/cpu/simd/compact.hpp"

// clang-format off
#include "backend/cpu/simd/targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/compact.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include <algorithm>

#include "backend/cpu/simd/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kerf::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectorBytes = kLanes * kWordBytes;
constexpr int64_t kRowBytes = kTileVectors * kVectorBytes;

// Where a word's weight lies in it. Even 4-bit ones fill the low half, so that one shift gives the
// two that a bf16 dot product takes.
constexpr int shift_of(int bits, int place) {
  return bits == 4 ? place % 2 * 16 + place / 2 * 4 : place * bits;
}

void encode(int bits, const float* from, int64_t width, float centre, std::byte* to) {
  for (int64_t c = 0; c < width; c += kLanes) {
    Words words = splat_bits(0);
    if (bits == 16) words = bf16_pairs(load(from + c), load(from + width + c));
    for (int i = 0; bits < 16 && i < 32 / bits; ++i) {
      const Ints whole = hn::ConvertTo(kS32, load(from + i * width + c) - splat(centre));
      words |= hn::ShiftLeftSame(as_words(whole) & splat_bits((1U << bits) - 1), shift_of(bits, i));
    }
    hn::StoreU(words, kU32, reinterpret_cast<uint32_t*>(to) + c);
  }
}

// The weight at `place` in each word. The place must be known when compiling.
template <int kBits>
HWY_INLINE Floats decode(Words words, int place) {
  if constexpr (kBits == 16) {
    return place == 0 ? low_bf16(words) : high_bf16(words);
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (kBits == 4) {
    // The permute reads only the low four bits of each index.
    alignas(64) static constexpr float kValues[] = {0,  1,  2,  3,  4,  5,  6,  7,
                                                    -8, -7, -6, -5, -4, -3, -2, -1};
    const Words indices = place == 0 ? words : hn::ShiftRightSame(words, shift_of(4, place));
    return Floats{_mm512_permutexvar_ps(indices.raw, hn::Load(kF32, kValues).raw)};
  }
#endif
  const int above = 32 - kBits - shift_of(kBits, place);
  const Ints raised = hn::BitCast(kS32, above == 0 ? words : hn::ShiftLeftSame(words, above));
  return hn::ConvertTo(kF32, hn::ShiftRight<32 - kBits>(raised));
}

// The word that a dot product takes at `place`.
template <int kBits, Dot kDot>
HWY_INLINE Floats decode_for(Words words, int place) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (kDot == Dot::bf16) {
    static_assert(kBits == 4);
    // 0 to 7 and -8 to -1 as bf16, twice, since the permute reads five bits of each index.
    const __m512i values = _mm512_setr4_epi64(0x404040003f800000, 0x40e040c040a04080,
                                              static_cast<int64_t>(0xc0a0c0c0c0e0c100),
                                              static_cast<int64_t>(0xbf80c000c040c080));
    const Words indices = place == 0 ? words : hn::ShiftRightSame(words, 4 * place);
    return as_floats(Words{_mm512_permutexvar_epi16(indices.raw, values)});
  }
#endif
  return decode<kBits>(words, place);
}

struct Quantization {
  Floats scale;
  Floats zero_point;
};

HWY_INLINE Quantization read_header(const std::byte* header, int64_t header_rows) {
  const Floats first = load_words(header);
  if (header_rows == 1) return {high_bf16(as_words(first)), low_bf16(as_words(first))};
  return {first, load_words(header + kRowBytes)};
}

template <int kBits, Dot kDot>
void expand_words(const CompactFormat& format, const std::byte* panel, int64_t first, int64_t last,
                  float* to) {
  constexpr int kPlaces = 32 / kBits;
  constexpr int64_t kWidth = kTileVectors * kLanes;
  constexpr int64_t kRowsMade = kPlaces / values_per_word(kDot);
  while (first < last) {
    const int64_t group = first / format.group_words;
    const int64_t count = std::min(last, (group + 1) * format.group_words) - first;
    const std::byte* header = panel + group * (format.header_rows + format.group_words) * kRowBytes;
    const std::byte* from = panel + ((group + 1) * format.header_rows + first) * kRowBytes;
    for (int64_t word = 0; word < count; ++word, from += kRowBytes, to += kRowsMade * kWidth) {
      for (int v = 0; v < kTileVectors; ++v) {
        const Words words = as_words(load_words(from + v * kVectorBytes));
        Floats weights[kPlaces];
#pragma GCC unroll 8
        for (int i = 0; i < kPlaces; ++i) weights[i] = decode<kBits>(words, i);
        if constexpr (kBits < 16) {
          const Quantization quantization =
              read_header(header + v * kVectorBytes, format.header_rows);
#pragma GCC unroll 8
          for (Floats& weight : weights)
            weight = (weight - quantization.zero_point) * quantization.scale;
        }
#pragma GCC unroll 8
        for (int i = 0; i < kRowsMade; ++i) {
          if constexpr (kDot == Dot::bf16) {
            store(as_floats(bf16_pairs(weights[2 * i], weights[2 * i + 1])),
                  to + i * kWidth + v * kLanes);
          } else {
            store(weights[i], to + i * kWidth + v * kLanes);
          }
        }
      }
    }
    first += count;
  }
}

void expand(const CompactFormat& format, const std::byte* panel, int64_t first, int64_t last,
            Dot dot, std::byte* to) {
  auto* function = format.bits == 16  ? expand_words<16, Dot::f32>
                   : format.bits == 8 ? expand_words<8, Dot::f32>
                                      : expand_words<4, Dot::f32>;
  if constexpr (kIsAvx512) {
    if (dot == Dot::bf16)
      function = format.bits == 8 ? expand_words<8, Dot::bf16> : expand_words<4, Dot::bf16>;
  }
  function(format, panel, first, last, reinterpret_cast<float*>(to));
}

template <class T>
HWY_INLINE Floats sum_of(const T* from, int64_t count) {
  Floats sum = splat(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sum += load(from + i);
  if (i < count) sum += load(from + i, count - i);
  return hn::SumOfLanes(kF32, sum);
}

// Within a group, sum(x * (w - z) * s) is (sum(x * w) - z * sum(x)) * s. That is for 4 bits only:
// with 8, z can be so much larger than most weights that the difference cancels.
template <int kBits, Dot kDot, int kRows, bool kShiftsWeights>
void multiply_rows(const CompactFormat& format, const Tile& tile) {
  using Source = std::conditional_t<kDot == Dot::bf16, bfloat16_t, float>;
  constexpr int kPlaces = 32 / kBits / values_per_word(kDot);
  // One row alone would wait on the latency of its sums.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  constexpr int64_t kPrefetchDistance = 2048;
  const std::byte* panel = tile.panel;
  const int64_t source_words = format.group_words * kPlaces;
  for (int64_t begin = 0; begin < tile.words * kPlaces; begin += source_words) {
    const std::byte* header = panel;
    panel += format.header_rows * kRowBytes;
    [[maybe_unused]] Floats zero_points[kTileVectors];
    for (int v = 0; kShiftsWeights && v < kTileVectors; ++v) {
      zero_points[v] = read_header(header + v * kVectorBytes, format.header_rows).zero_point;
    }
    Floats sums[kChains][kRows][kTileVectors];
#pragma GCC unroll 32
    for (int i = 0; i < kChains * kRows * kTileVectors; ++i) {
      sums[i / (kRows * kTileVectors)][i / kTileVectors % kRows][i % kTileVectors] = splat(0);
    }
    for (int64_t k = begin; k < begin + source_words; k += kPlaces, panel += kRowBytes) {
      Words words[kTileVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        words[v] = as_words(load_words(panel + v * kVectorBytes));
        if (v * kVectorBytes % kCacheLine == 0)
          __builtin_prefetch(panel + v * kVectorBytes + kPrefetchDistance);
      }
#pragma GCC unroll 8
      for (int place = 0; place < kPlaces; ++place) {
#pragma GCC unroll 4
        for (int v = 0; v < kTileVectors; ++v) {
          Floats weights = decode_for<kBits, kDot>(words[v], place);
          if constexpr (kShiftsWeights) weights -= zero_points[v];
#pragma GCC unroll 4
          for (int r = 0; r < kRows; ++r) {
            Floats& sum = sums[place % kChains][r][v];
            sum = add_dot<kDot>(sum, broadcast_word(tile.rows[r] + (k + place) * kWordBytes),
                                weights);
          }
        }
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const Floats row_sum =
          kBits == 4 ? sum_of(reinterpret_cast<const Source*>(tile.rows[r] + begin * kWordBytes),
                              source_words * values_per_word(kDot))
                     : splat(0);
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        float* total = tile.sums + r * tile.sums_stride + v * kLanes;
        Floats sum = kChains == 1 ? sums[0][r][v] : sums[0][r][v] + sums[kChains - 1][r][v];
        if constexpr (kBits < 16) {
          const Quantization quantization =
              read_header(header + v * kVectorBytes, format.header_rows);
          if constexpr (kBits == 4) sum = hn::NegMulAdd(quantization.zero_point, row_sum, sum);
          sum *= quantization.scale;
        }
        store(begin == 0 ? sum : sum + load(total), total);
      }
    }
  }
}

template <int kBits, Dot kDot = Dot::f32, bool kShifts = false>
constexpr std::array kByRows{
    multiply_rows<kBits, kDot, 1, kShifts>, multiply_rows<kBits, kDot, 2, kShifts>,
    multiply_rows<kBits, kDot, 3, kShifts>, multiply_rows<kBits, kDot, kMaxCompactRows, kShifts>};

void multiply_in_registers(const CompactFormat& format, const Tile& tile, [[maybe_unused]] Dot dot,
                           int64_t rows) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (dot == Dot::bf16) return kByRows<4, Dot::bf16>[rows - 1](format, tile);
#endif
  (format.bits == 16        ? kByRows<16>
   : format.bits == 4       ? kByRows<4>
   : format.has_zero_points ? kByRows<8, Dot::f32, true>
                            : kByRows<8>)[rows - 1](format, tile);
}

// Takes the zero point off each weight before it is multiplied.
HWY_NOINLINE void multiply_expanded(const CompactFormat& format, const Tile& tile, Dot dot,
                                    const std::byte* row, float* sums) {
  constexpr int64_t kWidth = kTileVectors * kLanes;
  const int64_t places = 32 / format.bits;
  alignas(kCacheLine) std::array<float, 8 * kWidth> weights;
  std::fill_n(sums, kWidth, 0.0F);
  for (int64_t k = 0; k < tile.words * places; ++k) {
    if (k % places == 0) {
      expand(format, tile.panel, k / places, k / places + 1, Dot::f32,
             reinterpret_cast<std::byte*>(weights.data()));
    }
    const Floats x =
        splat(dot == Dot::bf16 ? hwy::F32FromBF16(reinterpret_cast<const bfloat16_t*>(row)[k])
                               : reinterpret_cast<const float*>(row)[k]);
    for (int64_t c = 0; c < kWidth; c += kLanes) {
      store(hn::MulAdd(x, load(&weights[k % places * kWidth + c]), load(sums + c)), sums + c);
    }
  }
}

void multiply(const CompactFormat& format, const Tile& tile, Dot dot, int64_t rows) {
  multiply_in_registers(format, tile, dot, rows);
  // Where the source is infinite, the zero point's share of a sum can turn it into NaN.
  for (int64_t r = 0; format.bits < 16 && r < rows; ++r) {
    float* sums = tile.sums + r * tile.sums_stride;
    Floats total = load(sums);
    for (int v = 1; v < kTileVectors; ++v) total += load(sums + v * kLanes);
    if (!hn::AllFalse(kF32, hn::IsNaN(total)))
      multiply_expanded(format, tile, dot, tile.rows[r], sums);
  }
}

}  // namespace

const CompactKernels& compact_table() {
  static constexpr CompactKernels kTable{encode, expand, multiply};
  return kTable;
}

}  // namespace kerf::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kerf::impl::cpu {
const CompactKernels& compact_kernels(Isa isa) { return KERF_FOR_ISA(isa, compact_table)(); }
}  // namespace kerf::impl::cpu
#endif
