#include "backend/cpu/slab/slab_products.hpp"

#include "backend/cpu/bf16_dot.hpp"

#include <algorithm>
#include <cstring>

namespace kerf::impl::cpu {
namespace {

constexpr int64_t kHalfWord = 2;  // the bytes of a bf16
// A line more than the keys need spreads a column over the sets of the cache.
constexpr int64_t kPairedStride = kKeysAtOnce + kMaxLanes;

Access transposed(const Access& access) {
  return {access.type, access.col_stride, access.row_stride};
}

// Grouped heads share their keys and values.
bool is_packed(const Matrices& matrices, const SlabPlace& place, int64_t previous) {
  return previous >= 0 &&
         matrices.start(place.frame, previous) == matrices.start(place.frame, place.batch);
}

Position position_of(const Matrices& matrices, const SlabPlace& place, int64_t row) {
  return {matrices.start(place.frame, place.batch), row * matrices.access().row_stride};
}

}  // namespace

WordPacker::WordPacker(Isa isa, DataType left, DataType right)
    : dot_(uses_bf16_dot(isa) && left == DataType::bf16 && right == left ? Dot::bf16 : Dot::f32),
      tiles_(tile_kernels(isa, dot_)),
      io_(block_io(isa)),
      softmax_(softmax_kernels(isa)) {}

void WordPacker::pack(const Access& access, Position at, Extent extent, float* to,
                      int64_t stride) const {
  if (dot_ == Dot::f32) return io_.load(access, at, extent, to, stride);
  std::byte* const from = at.base + at.offset * kHalfWord;
  auto* const bytes = reinterpret_cast<std::byte*>(to);
  if (access.col_stride == 1) {
    return softmax_.pair_rows(from, access.row_stride * kHalfWord, extent.rows, extent.cols, bytes,
                              stride);
  }
  // Pairs that lie side by side are moved as if they were f32.
  const bool has_pairs = access.row_stride == 1 && access.col_stride % 2 == 0;
  const int64_t moved = has_pairs ? extent.rows / 2 : 0;
  io_.load({DataType::f32, 1, access.col_stride / 2}, {from}, {moved, extent.cols}, to, stride);
  for (int64_t word = moved; word < words_in(extent.rows); ++word)
    std::fill_n(to + word * stride, round_up(extent.cols, tiles_.lanes), 0.0F);
  for (int64_t c = 0; c < extent.cols; ++c) {
    for (int64_t r = 2 * moved; r < extent.rows; ++r) {
      std::memcpy(bytes + (r / 2 * stride + c) * kWordBytes + r % 2 * kHalfWord,
                  from + (r * access.row_stride + c * access.col_stride) * kHalfWord, kHalfWord);
    }
  }
}

SlabProduct::SlabProduct(const ScoreProduct& product, Isa isa, const SlabShape& shape,
                         WorkspaceLayout& layout)
    : queries_(product.queries),
      keys_(product.keys),
      packer_(isa, product.queries.type, product.keys.type),
      words_(packer_.words_in(keys_.cols())),
      query_stride_(round_up(shape.rows, kMaxLanes) | kMaxLanes),
      stride_(shape.stride),
      packed_queries_(layout.add<float>(words_ * query_stride_)),
      packed_keys_(layout.add<float>(checked_mul(words_, round_up(keys_.rows(), kMaxLanes)))),
      block_(layout.add<float>(checked_mul(shape.rows, shape.stride))) {}

void SlabProduct::enter_batch(const SlabPlace& place, int64_t previous) const {
  if (is_packed(keys_, place, previous)) return;
  for (int64_t key = 0; key < keys_.rows(); key += panel_width()) {
    const int64_t count = std::min(panel_width(), keys_.rows() - key);
    packer_.pack(transposed(keys_.access()), position_of(keys_, place, key), {keys_.cols(), count},
                 packed_keys_.in(place.workspace) + key * words_,
                 round_up(count, packer_.tiles().lanes));
  }
}

void SlabProduct::enter_slab(const SlabPlace& place) const {
  packer_.pack(transposed(queries_.access()), position_of(queries_, place, place.queries.begin),
               {queries_.cols(), place.queries.count}, packed_queries_.in(place.workspace),
               query_stride_);
}

float* SlabProduct::multiply(const SlabPlace& place, Range keys) const {
  float* const block = block_.in(place.workspace);
  const LeftRows left{place.workspace + packed_queries_.offset, place.queries.count, kWordBytes,
                      query_stride_ * kWordBytes, words_};
  for (int64_t done = 0; done < keys.count; done += panel_width()) {
    const std::byte* const panel =
        place.workspace + packed_keys_.offset + (keys.begin + done) * words_ * kWordBytes;
    const int64_t width =
        round_up(std::min(panel_width(), keys.count - done), packer_.tiles().lanes);
    const int64_t bytes = width * words_ * kWordBytes;
    multiply_block(packer_.tiles(),
                   {left, panel, width, block + done, false, panel + bytes, bytes, stride_});
  }
  return block;
}

SlabSum::SlabSum(const WeightedSum& sum, Isa isa, const SlabShape& shape, WorkspaceLayout& layout,
                 WorkspaceLayout& totals)
    : over_queries_(sum.over_queries),
      vectors_(sum.node.operands[0]),
      packer_(isa, sum.weight_type, sum.node.operands[0].type),
      result_rows_(sum.node.space[sum.node.space.rank() - 2]),
      stride_(shape.stride),
      words_(packer_.words_in(over_queries_ ? shape.rows : vectors_.rows())),
      padded_cols_(round_up(vectors_.cols(), packer_.tiles().lanes)),
      sums_stride_(round_up(vectors_.cols(), kMaxLanes)),
      epilogue_(sum.node, isa, vectors_.cols(), sums_stride_) {
  const TileKernels& tiles = packer_.tiles();
  const int64_t vectors = padded_cols_ / tiles.lanes;
  panel_width_ = tiles.lanes * ceil_div(vectors, ceil_div(vectors, tiles.max_vectors));
  panels_ = layout.add<float>(checked_mul(words_, padded_cols_));
  sums_ = over_queries_ ? totals.add<float>(checked_mul(result_rows_, sums_stride_))
                        : layout.add<float>(shape.rows * sums_stride_);
  if (over_queries_ && packer_.dot() == Dot::bf16)
    paired_ = layout.add<float>(words_ * kPairedStride);
  scratch_ = layout.add<std::byte>(epilogue_.scratch_bytes());
}

void SlabSum::pack_vectors(const SlabPlace& place, Range rows) const {
  for (int64_t col = 0; col < vectors_.cols(); col += panel_width_) {
    Position at = position_of(vectors_, place, rows.begin);
    at.offset += col * vectors_.access().col_stride;
    packer_.pack(vectors_.access(), at, {rows.count, std::min(panel_width_, vectors_.cols() - col)},
                 panels_.in(place.workspace) + col * words_,
                 std::min(panel_width_, padded_cols_ - col));
  }
}

void SlabSum::enter_batch(const SlabPlace& place, int64_t previous) const {
  if (!over_queries_ && !is_packed(vectors_, place, previous))
    pack_vectors(place, {0, vectors_.rows()});
}

void SlabSum::enter_slab(const SlabPlace& place) const {
  if (over_queries_) return pack_vectors(place, place.queries);
  std::fill_n(sums_.in(place.workspace), place.queries.count * sums_stride_, 0.0F);
}

void SlabSum::multiply(const SlabPlace& place, const LeftRows& left, int64_t first_word,
                       float* sums) const {
  for (int64_t col = 0; col < padded_cols_; col += panel_width_) {
    const int64_t width = std::min(panel_width_, padded_cols_ - col);
    const std::byte* const panel =
        place.workspace + panels_.offset + (col * words_ + first_word * width) * kWordBytes;
    BlockProduct product{left, panel, width, sums + col, true, nullptr, 0, sums_stride_};
    // The next keys need other totals, or another part of the panel.
    product.prefetch_bytes = (over_queries_ ? left.rows : left.words) * width * kWordBytes;
    product.prefetch =
        over_queries_ ? reinterpret_cast<const std::byte*>(sums + left.rows * (sums_stride_ + col))
                      : panel + product.prefetch_bytes;
    multiply_block(packer_.tiles(), product);
  }
}

void SlabSum::add(const SlabPlace& place, Range keys, std::byte* weights, std::byte* totals) const {
  const int64_t rows = place.queries.count;
  const int64_t element_size = kWordBytes / values_per_word(packer_.dot());
  const int64_t row_bytes = stride_ * element_size;
  if (!over_queries_ && packer_.dot() == Dot::bf16 && keys.count % 2 != 0) {
    for (int64_t r = 0; r < rows; ++r)
      std::memset(weights + r * row_bytes + keys.count * kHalfWord, 0, kHalfWord);
  }
  for (int64_t done = 0; done < keys.count; done += kKeysAtOnce) {
    const int64_t count = std::min(kKeysAtOnce, keys.count - done);
    std::byte* const start = weights + done * element_size;
    if (!over_queries_) {
      multiply(place, {start, rows, row_bytes, kWordBytes, packer_.words_in(count)},
               packer_.words_in(keys.begin + done), sums_.in(place.workspace));
      continue;
    }
    LeftRows columns{start, count, kWordBytes, row_bytes, packer_.words_in(rows)};
    if (packer_.dot() == Dot::bf16) {
      packer_.pack({DataType::bf16, stride_, 1}, {start}, {rows, count},
                   paired_.in(place.workspace), kPairedStride);
      columns.start = place.workspace + paired_.offset;
      columns.word_stride = kPairedStride * kWordBytes;
    }
    multiply(place, columns, 0, sums_.in(totals) + (keys.begin + done) * sums_stride_);
  }
}

void SlabSum::finish_slab(const SlabPlace& place) const {
  if (over_queries_) return;
  epilogue_.apply(place.frame, sums_.in(place.workspace),
                  place.batch * result_rows_ + place.queries.begin, 0,
                  {place.queries.count, vectors_.cols()}, scratch_.in(place.workspace));
}

void SlabSum::finish_keys(const SlabPlace& place, Range keys, std::byte* totals, int64_t parts,
                          int64_t distance) const {
  if (!over_queries_) return;
  float* const first = sums_.in(totals) + keys.begin * sums_stride_;
  const int64_t count = keys.count * sums_stride_;
  for (int64_t part = 1; part < parts; ++part) {
    const float* other = sums_.in(totals + part * distance) + keys.begin * sums_stride_;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) first[i] += other[i];
  }
  epilogue_.apply(place.frame, first, place.batch * result_rows_ + keys.begin, 0,
                  {keys.count, vectors_.cols()}, scratch_.in(place.workspace));
}

}  // namespace kerf::impl::cpu
