#include "backend/cpu/gemm/packed_weights.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/axes.hpp"
#include "backend/cpu/loop/blocking.hpp"
#include "backend/cpu/threads.hpp"

namespace kerf::impl::cpu {
namespace {

constexpr int64_t kWidestPanel = kMaxTileVectors * kMaxLanes;
constexpr int64_t kRowsAtOnce = 32;

// A number for each column of a panel.
using Row = std::array<float, kWidestPanel>;

class PackStep final : public Step {
 public:
  PackStep(const PackedFormat& format, const WeightViews& views, BufferId packed,
           const Machine& machine)
      : format_(format),
        views_(views),
        packed_(packed),
        matrices_(views.weights.dims, 0, views.matrix_axes, {views.weights}),
        segments_(views.weights.dims, views.matrix_axes, views.weights.rank() - 2, {views.weights}),
        io_(block_io(machine.isa)),
        kernels_(compact_kernels(machine.isa)),
        threads_(threads_for(static_cast<double>(views.weights.count()) / 4,
                             matrices_.count() * format.panel_count(), machine.threads)) {
    // Unsigned weights are stored less half their range, and their zero points likewise.
    if (views.weights.type == DataType::u8 || views.weights.type == DataType::u4) {
      centre_ = static_cast<float>(1 << (format.bits - 1));
    }
  }

  static int64_t workspace_bytes() { return 0; }

  void run(const Frame& frame) const override {
    const int64_t panels = format_.panel_count();
    parallel_ranges(threads_, matrices_.count() * panels, [&](int, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        pack_panel(frame, task / panels, task % panels);
    });
  }

 private:
  // Reads rows of a view's last two axes for one panel; the rest of its width is left as it is.
  void read(const Frame& frame, const View& view, int64_t offset, int64_t rows, int64_t panel,
            float* to) const {
    const Access access{view.type, view.strides[view.rank() - 2], view.strides.back()};
    const int64_t col = panel * format_.panel_width;
    Position at = start_of(view, frame);
    at.offset += offset + col * access.col_stride;
    io_.load(access, at, {rows, std::min(format_.panel_width, format_.cols - col)}, to,
             format_.width_of(panel));
  }

  void pack_panel(const Frame& frame, int64_t matrix, int64_t panel) const {
    const int64_t width = format_.width_of(panel);
    const int64_t row_bytes = width * kWordBytes;
    std::byte* const start =
        frame.buffers[packed_] + matrix * format_.matrix_bytes() + panel * format_.panel_bytes();
    std::byte* to = start + format_.leading_rows() * row_bytes;
    const int64_t depth_stride = views_.weights.strides[views_.weights.rank() - 2];
    const int64_t per_word = 32 / format_.bits;
    alignas(kCacheLine) std::array<float, kRowsAtOnce * kWidestPanel> numbers{};
    std::array<uint32_t, kWidestPanel> corrections{};

    for (int64_t segment = 0; segment < format_.segments; ++segment) {
      const int64_t offset = matrices_.offset(matrix, 0) + segments_.offset(segment, 0);
      std::optional<Row> shifts;
      if (format_.header_rows > 0) shifts = write_header(frame, segment, offset, panel, to);
      to += format_.header_rows * row_bytes;
      for (int64_t k = 0; k < format_.depth; k += kRowsAtOnce) {
        const int64_t rows = std::min(kRowsAtOnce, format_.depth - k);
        float* values = per_word == 1 ? reinterpret_cast<float*>(to) : numbers.data();
        read(frame, views_.weights, offset + k * depth_stride, rows, panel, values);
        for (int64_t r = 0; shifts && r < rows; ++r) {
          for (int64_t c = 0; c < width; ++c) values[r * width + c] -= (*shifts)[c];
        }
        std::fill(values + rows * width, values + round_up(rows, per_word) * width, centre_);
        for (int64_t r = 0; r < rows; r += per_word, to += row_bytes) {
          if (per_word > 1) kernels_.encode(format_.bits, values + r * width, width, centre_, to);
        }
        for (int64_t r = 0; format_.dot == Dot::int8 && r < rows; ++r) {
          for (int64_t c = 0; c < width; ++c) {
            corrections[c] -=
                static_cast<int32_t>(values[r * width + c]) * format_.source_zero_point;
          }
        }
      }
    }
    std::memcpy(start, corrections.data(), format_.leading_rows() * row_bytes);
  }

  // A kernel takes the zero point's share off a finished sum, which cancels if all the weights lie
  // near a zero point that is far from the centre. Such columns are stored less their zero point,
  // and this gives what more than the centre that takes off. Others show within a few rows.
  std::optional<Row> find_shifts(const Frame& frame, int64_t offset, int64_t panel,
                                 const float* zero_points) const {
    const int64_t count = std::min(format_.panel_width, format_.cols - panel * format_.panel_width);
    Row shifts{};
    for (int64_t c = 0; c < count; ++c) {
      const bool is_whole = zero_points[c] == std::trunc(zero_points[c]);
      shifts[c] = is_whole ? zero_points[c] - centre_ : 0;
    }
    Row weights;
    for (int64_t k = 0; std::ranges::any_of(shifts, [](float x) { return x != 0; }); ++k) {
      if (k == format_.depth) return shifts;
      read(frame, views_.weights, offset + k * views_.weights.strides[views_.weights.rank() - 2], 1,
           panel, weights.data());
      for (int64_t c = 0; c < count; ++c) {
        shifts[c] = 2 * std::abs(weights[c] - zero_points[c]) < std::abs(shifts[c]) ? shifts[c] : 0;
      }
    }
    return std::nullopt;
  }

  // Gives the shifts of the segment's weights, which begin at `offset`.
  std::optional<Row> write_header(const Frame& frame, int64_t segment, int64_t offset,
                                  int64_t panel, std::byte* to) const {
    const int64_t width = format_.panel_width;
    alignas(kCacheLine) std::array<float, 2 * kWidestPanel> rows{};
    const bool shared = format_.header_rows == 1;
    float* scales = rows.data() + (shared ? width : 0);
    float* zero_points = rows.data() + (shared ? 0 : width);
    for (const auto& [view, row] :
         {std::pair{&views_.scales, scales}, {&views_.zero_points, zero_points}}) {
      if (*view) read(frame, **view, segment * (*view)->strides[0], 1, panel, row);
    }
    const std::optional<Row> shifts = find_shifts(frame, offset, panel, zero_points);
    for (int64_t c = 0; c < width; ++c) zero_points[c] -= centre_ + (shifts ? (*shifts)[c] : 0);
    if (shared) {
      kernels_.encode(16, rows.data(), width, 0, to);
    } else {
      std::memcpy(to, rows.data(), 2 * width * kWordBytes);
    }
    return shifts;
  }

  PackedFormat format_;
  WeightViews views_;
  BufferId packed_;
  Axes matrices_;
  Axes segments_;
  const BlockIo& io_;
  const CompactKernels& kernels_;
  int threads_;
  float centre_ = 0;
};

}  // namespace

void choose_panels(PackedFormat& format, Isa isa) {
  const TileKernels& tiles = tile_kernels(isa, Dot::f32);
  format.lanes = tiles.lanes;
  // Panels of nearly equal width avoid a last one that is too narrow to be efficient.
  const int64_t vectors = ceil_div(format.cols, tiles.lanes);
  const int64_t even = ceil_div(vectors, ceil_div(vectors, tiles.max_vectors));
  format.panel_width = tiles.lanes * (format.is_compact() ? tiles.max_vectors : even);
}

View pack_weights(Schedule& schedule, const PackedFormat& format, const WeightViews& views) {
  // The bytes of a compact format are the same whichever instruction multiplies them.
  Node node{.primitive = Pack{concat("panels width=", format.panel_width, " lanes=", format.lanes,
                                     " cols=", format.padded_cols(), " bits=", format.bits,
                                     " headers=", format.leading_rows(), ",", format.header_rows,
                                     " zero_point=", format.source_zero_point,
                                     " matrix_axes=", views.matrix_axes)},
            .operands = {views.weights}};
  for (const std::optional<View>& view : {views.scales, views.zero_points}) {
    if (view) node.operands.push_back(*view);
  }
  const Dims& dims = views.weights.dims;
  node.space = {checked_mul(element_count({dims.begin(), dims.begin() + views.matrix_axes}),
                            format.matrix_bytes())};
  const bool constant = std::ranges::all_of(
      node.operands, [&](const View& view) { return schedule.program().is_constant(view); });
  View packed = schedule.add_buffer(DataType::u8, node.space, constant);
  node.outputs = {packed};
  schedule.add_auxiliary(
      make_job(std::move(node), "pack",
               std::make_unique<PackStep>(format, views, packed.buffer, schedule.machine())));
  return packed;
}

}  // namespace kerf::impl::cpu
