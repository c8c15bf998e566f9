#include "ops/families/window_views.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/families/window_geometry.hpp"

namespace kerf::impl {
namespace {

using Piece = ProgramBuilder::Piece;

// A phase along one axis.
struct Strand {
  int64_t count = 0;
  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t first_value = 0;  // under the first tap of the first element; it may be negative
};

struct AxisPhases {
  int64_t tap_step = 1;
  int64_t dilation = 1;
  std::vector<Strand> strands;
  int64_t begin = 0;  // of the values that any strand reads
  int64_t end = 0;
};

AxisPhases phases_along(const Window& window, int axis, int64_t size) {
  const int64_t stride = window.strides[axis];
  const int64_t dilation = window.dilations[axis];
  const int64_t kernel = window.kernel[axis];
  const int64_t common = std::gcd(stride, dilation);
  AxisPhases phases{.tap_step = stride / common, .dilation = dilation / common};
  for (int64_t first = 0; first < std::min(stride, size); ++first) {
    Strand strand{.count = ceil_div(size - first, stride)};
    for (int64_t tap = 0; tap < std::min(kernel, phases.tap_step); ++tap) {
      const int64_t start = first + window.pads_begin[axis] - (kernel - 1 - tap) * dilation;
      if (start % stride != 0) continue;
      strand = {strand.count, ceil_div(kernel - tap, phases.tap_step), tap, start / stride};
      phases.begin = std::min(phases.begin, strand.first_value);
      phases.end = std::max(
          phases.end, strand.first_value + strand.count + (strand.taps - 1) * phases.dilation);
    }
    phases.strands.push_back(strand);
  }
  return phases;
}

// Keeps the positions from `begin` up to `end`, and gives the pads that stand for those outside.
void cover(View& source, Window& window, int axis, int64_t begin, int64_t end) {
  const int64_t size = source.dims[axis + 1];
  const int64_t first = std::clamp<int64_t>(begin, 0, size);
  const int64_t count = std::clamp(end, first, size) - first;
  source = slice(source, axis + 1, count > 0 ? first : 0, count);
  window.pads_begin[axis] = count > 0 ? first - begin : 0;
  window.pads_end[axis] = end - begin - window.pads_begin[axis] - count;
}

Phase phase_at(const std::vector<AxisPhases>& axes, const Dims& first, const Dims& source,
               const std::vector<View>& values) {
  const size_t count = axes.size();
  Phase phase{.space = source,
              .window = Window{{}, Dims(count, 1), {}, Dims(count, 0), Dims(count, 0)},
              .values = values};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const Strand& strand = axes[axis].strands[first[axis + 1]];
    phase.space[axis + 1] = strand.count;
    phase.window.kernel.push_back(strand.taps);
    phase.window.dilations.push_back(axes[axis].dilation);
    phase.first_tap.push_back(strand.first_tap);
    phase.tap_step.push_back(axes[axis].tap_step);
    if (strand.taps == 0) phase.values.clear();
    for (View& value : phase.values) {
      value = slice(value, axis + 1, strand.first_value - axes[axis].begin,
                    strand.count - 1 + extent_of(phase.window, axis));
    }
  }
  return phase;
}

}  // namespace

View every(const View& view, int axis, int64_t begin, int64_t count, int64_t step) {
  View result = slice(view, axis, begin, count);
  result.strides[axis] *= step;
  return result;
}

View fit_to_windows(View source, Window& window, const Dims& result) {
  for (int axis = 0; axis < window.kernel.rank(); ++axis) {
    const int64_t reach = (result[axis + 1] - 1) * window.strides[axis] + extent_of(window, axis);
    const int64_t begin = -window.pads_begin[axis];
    cover(source, window, axis, begin, begin + std::max<int64_t>(reach, 0));
  }
  return source;
}

View with_pads(ProgramBuilder& builder, const View& source, Window& window, float fill) {
  const Dims steps(source.rank(), 1);
  Dims dims = source.dims;
  Dims begin(source.rank(), 0);
  for (int axis = 0; axis < window.kernel.rank(); ++axis) {
    begin[axis + 1] = std::exchange(window.pads_begin[axis], 0);
    dims[axis + 1] += begin[axis + 1] + std::exchange(window.pads_end[axis], 0);
  }
  if (dims == source.dims && source.strides.back() <= 1) return source;
  // Each axis in turn takes a slab off both ends of what is left.
  std::vector<Piece> pieces{{source, begin, steps}};
  Dims left = dims;
  Dims corner(source.rank(), 0);
  for (int axis = 1; axis <= window.kernel.rank(); ++axis) {
    const int64_t end = begin[axis] + source.dims[axis];
    for (const auto& [from, to] : {std::pair(int64_t{0}, begin[axis]), {end, dims[axis]}}) {
      corner[axis] = from;
      left[axis] = to - from;
      const View slab = builder.map(left, {}, source.type, [&](const Terms&) { return fill; });
      pieces.push_back({slab, corner, steps});
    }
    corner[axis] = begin[axis];
    left[axis] = source.dims[axis];
  }
  return builder.assemble(dims, source.type, pieces);
}

View windows(const View& source, const Window& window, const Dims& result) {
  Dims dims = result;
  dims.back() = source.dims.back();
  Dims strides = source.strides;
  for (int axis = 0; axis < window.kernel.rank(); ++axis) {
    dims.insert(dims.end() - 1, window.kernel[axis]);
    strides.insert(strides.end() - 1, source.strides[axis + 1] * window.dilations[axis]);
    strides[axis + 1] *= window.strides[axis];
  }
  return make_view(source.buffer, source.type, std::move(dims), std::move(strides), source.offset);
}

View Phase::taps_of(View reversed) const {
  for (int axis = 0; axis < window.kernel.rank(); ++axis) {
    reversed = every(reversed, axis, first_tap[axis], window.kernel[axis], tap_step[axis]);
  }
  return reversed;
}

View by_phases(ProgramBuilder& builder, const Window& window, const Dims& source, DataType type,
               std::vector<View> values, const std::function<View(const Phase&)>& compute) {
  if (element_count(source) == 0) return builder.assemble(source, type, {});
  const int spatial = window.kernel.rank();
  std::vector<AxisPhases> axes;
  Dims steps(source.rank(), 1);
  int64_t phase_count = 1;
  for (int axis = 0; axis < spatial; ++axis) {
    axes.push_back(phases_along(window, axis, source[axis + 1]));
    steps[axis + 1] = window.strides[axis];
    phase_count *= std::ssize(axes.back().strands);
  }
  // One padded copy serves all the phases.
  for (View& value : values) {
    Window pads = window;
    for (int axis = 0; axis < spatial; ++axis) {
      cover(value, pads, axis, axes[axis].begin, axes[axis].end);
    }
    value = with_pads(builder, value, pads, 0);
  }
  std::vector<Piece> pieces;
  for (int64_t number = 0; number < phase_count; ++number) {
    Dims first(source.rank(), 0);
    int64_t rest = number;
    for (int axis = spatial - 1; axis >= 0; --axis) {
      first[axis + 1] = rest % std::ssize(axes[axis].strands);
      rest /= std::ssize(axes[axis].strands);
    }
    pieces.push_back({compute(phase_at(axes, first, source, values)), first, steps});
  }
  return phase_count == 1 ? pieces.front().value : builder.assemble(source, type, pieces);
}

}  // namespace kerf::impl
