#include "reference/product.hpp"

#include <algorithm>

#include "case/failure.hpp"
#include "case/vectorized.hpp"

namespace benchdnn {
namespace {

// A tile of the result fits in registers, and the operands of a block fit in the cache.
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileColumns = 16;
constexpr int64_t kBlock = 128;

struct Tile {
  std::array<std::array<double, kTileColumns>, kTileRows> sums;
};

BENCHDNN_VECTORIZED_LEAF void add_products(const double* a, const double* b, int64_t depth,
                                           Tile& tile) {
  Tile local = tile;
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < kTileRows; ++row) {
#pragma omp simd
      for (int64_t column = 0; column < kTileColumns; ++column) {
        local.sums[row][column] += a[k * kTileRows + row] * b[k * kTileColumns + column];
      }
    }
  }
  tile = local;
}

// The rows of A or the columns of B that one block needs.
struct Lines {
  const double* first;
  int64_t count;
  int64_t line_stride;
  int64_t depth_stride;

  // Copies them in panels of `width` lines, each with the depth outermost, padded with zeros.
  void pack(int64_t begin, int64_t depth, int64_t width, double* packed) const {
    for (int64_t k = 0; k < depth; ++k) {
      const double* from = first + (begin + k) * depth_stride;
      for (int64_t panel = 0; panel < count; panel += width) {
        double* to = packed + panel * depth + k * width;
        for (int64_t i = 0; i < width; ++i) {
          to[i] = panel + i < count ? from[(panel + i) * line_stride] : 0;
        }
      }
    }
  }
};

BENCHDNN_VECTORIZED_LEAF void add_products_in_f32(const double* a, const double* b, int64_t depth,
                                                  Tile& tile) {
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t row = 0; row < kTileRows; ++row) {
#pragma omp simd
      for (int64_t column = 0; column < kTileColumns; ++column) {
        double& sum = tile.sums[row][column];
        sum = static_cast<float>(sum + a[k * kTileRows + row] * b[k * kTileColumns + column]);
      }
    }
  }
}

class BlockMultiplier {
 public:
  explicit BlockMultiplier(Summation summation)
      : add_(summation == Summation::kExact ? add_products : add_products_in_f32) {}

  void multiply(const Lines& rows, const Lines& columns, int64_t depth, double* out,
                int64_t out_stride) {
    std::fill_n(tiles_.begin(), (rows.count + kTileRows - 1) / kTileRows * kTilesPerRow, Tile{});
    for (int64_t begin = 0; begin < depth; begin += kBlock) {
      const int64_t part = std::min(kBlock, depth - begin);
      rows.pack(begin, part, kTileRows, a_.data());
      columns.pack(begin, part, kTileColumns, b_.data());
      for (int64_t n = 0; n < columns.count; n += kTileColumns) {
        for (int64_t m = 0; m < rows.count; m += kTileRows) {
          add_(&a_[m * part], &b_[n * part], part, tile_at(m, n));
        }
      }
    }
    for (int64_t m = 0; m < rows.count; ++m) {
      for (int64_t n = 0; n < columns.count; n += kTileColumns) {
        std::copy_n(tile_at(m, n).sums[m % kTileRows].begin(),
                    std::min(kTileColumns, columns.count - n), out + m * out_stride + n);
      }
    }
  }

 private:
  static constexpr int64_t kTilesPerRow = kBlock / kTileColumns;

  Tile& tile_at(int64_t m, int64_t n) {
    return tiles_[m / kTileRows * kTilesPerRow + n / kTileColumns];
  }

  decltype(&add_products) add_;
  std::vector<double> a_ = std::vector<double>(kBlock * kBlock);
  std::vector<double> b_ = std::vector<double>(kBlock * kBlock);
  std::vector<Tile> tiles_ = std::vector<Tile>(kBlock / kTileRows * kTilesPerRow);
};

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

}  // namespace

Array multiply_matrices(const Array& a, const Array& b, Summation summation) {
  const int64_t m = a.dims()[a.axis(-2)];
  const int64_t depth = a.dims().back();
  const int64_t n = b.dims().back();
  if (b.dims()[b.axis(-2)] != depth) {
    reject("cannot multiply ", to_text(a.dims()), " by ", to_text(b.dims()));
  }
  const Dims batch = broadcast_dims({a.dims().begin(), a.dims().end() - 2},
                                    {b.dims().begin(), b.dims().end() - 2});
  const Dims a_strides = a.broadcast(with_matrix(batch, m, depth)).strides();
  const Dims b_strides = b.broadcast(with_matrix(batch, depth, n)).strides();
  const size_t outer = batch.size();
  Array result(with_matrix(batch, m, n));
  const int64_t matrices = element_count(batch);
#pragma omp parallel if (result.size() > (1 << 20) / (depth + 1))
  {
    BlockMultiplier multiplier(summation);
#pragma omp for collapse(3) schedule(dynamic)
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      for (int64_t row = 0; row < m; row += kBlock) {
        for (int64_t column = 0; column < n; column += kBlock) {
          const double* left = a.data() + offset_of(matrix, batch, a_strides);
          const double* right = b.data() + offset_of(matrix, batch, b_strides);
          multiplier.multiply({left + row * a_strides[outer], std::min(kBlock, m - row),
                               a_strides[outer], a_strides.back()},
                              {right + column * b_strides.back(), std::min(kBlock, n - column),
                               b_strides.back(), b_strides[outer]},
                              depth, result.data() + (matrix * m + row) * n + column, n);
        }
      }
    }
  }
  return result;
}

Array multiply_sparse_matrices(const Array& a, const Array& b) {
  Array dense = multiply_matrices(a, b);
  if (std::ranges::none_of(dense.values(), [](double x) { return std::isnan(x); })) return dense;
  const auto with_axis = [](const Array& array, int64_t from_end) {
    Dims dims = array.dims();
    dims.insert(dims.end() - from_end, 1);
    return array.reshaped(dims);
  };
  const auto add = [](double sum, double x, double y) {
    return x == 0 || y == 0 ? sum : sum + x * y;
  };
  return fold(with_axis(dense, 1).dims(), 0, add, with_axis(a, 0), with_axis(b, 2))
      .reshaped(dense.dims());
}

}  // namespace benchdnn
