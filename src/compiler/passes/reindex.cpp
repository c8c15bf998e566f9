#include "compiler/passes/reindex.hpp"

#include <algorithm>

namespace kerf::impl {
namespace {

// Splitting stops here, well inside what an AxisMask and the kernels hold.
constexpr int kMaxRefinedRank = 8;

// One digit of the mixed-radix number that is an offset into `from`.
struct Digit {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t view_stride = 0;
  int64_t highest = 0;  // that the points of `to` make it
};

// Outermost first. Axes along which both views are evenly spaced make one digit.
std::optional<std::vector<Digit>> digits_of(const View& view, const View& from) {
  std::vector<Digit> digits;
  digits.reserve(from.dims.size());
  for (const int64_t axis : memory_order(from)) {
    const Digit digit{from.dims[axis], from.strides[axis], view.strides[axis]};
    if (digit.from_stride == 0) {
      if (digit.view_stride != 0) return std::nullopt;
    } else if (!digits.empty() && digits.back().from_stride == digit.from_stride * digit.size &&
               digits.back().view_stride == digit.view_stride * digit.size) {
      digits.back() = {digits.back().size * digit.size, digit.from_stride, digit.view_stride};
    } else {
      digits.push_back(digit);
    }
  }
  return digits;
}

// How far the view moves for a step of `distance` in `from`. The step is taken `repeats` times,
// and no digit may ever carry.
std::optional<int64_t> follow(std::vector<Digit>& digits, int64_t distance, int64_t repeats) {
  int64_t moved = 0;
  for (Digit& digit : digits) {
    const int64_t value = distance / digit.from_stride;
    distance %= digit.from_stride;
    digit.highest += value * repeats;
    if (digit.highest >= digit.size) return std::nullopt;
    moved += value * digit.view_stride;
  }
  return distance == 0 ? std::optional(moved) : std::nullopt;
}

int splittable_axes(const Node& node) {
  if (node.as<Map>() != nullptr) return node.space.rank();
  const bool batched = node.as<MatMul>() != nullptr || node.as<Attention>() != nullptr;
  return batched ? node.space.rank() - 2 : 0;
}

void split_space(Node& node, int axis, int64_t inner) {
  // The scales and zero points of quantised weights have no batch axes.
  const size_t batched = node.as<MatMul>() != nullptr ? 2 : node.operands.size();
  for (size_t i = 0; i < batched; ++i) node.operands[i] = split_axis(node.operands[i], axis, inner);
  for (View& view : node.inputs) view = split_axis(view, axis, inner);
  for (View& view : node.outputs) view = split_axis(view, axis, inner);
  node.space = node.outputs.front().dims;
  if (Map* map = std::get_if<Map>(&node.primitive)) {
    const AxisMask up_to_axis = axis_bit(axis + 1) - 1;
    map->reduced = (map->reduced & up_to_axis) | ((map->reduced >> axis) << (axis + 1));
  }
}

}  // namespace

std::optional<View> reindex(const View& view, const View& from, const View& to) {
  std::optional<std::vector<Digit>> digits = digits_of(view, from);
  if (!digits || to.offset < from.offset) return std::nullopt;
  const std::optional<int64_t> start = follow(*digits, to.offset - from.offset, 1);
  if (!start) return std::nullopt;
  View result{view.buffer, view.type, view.offset + *start, to.dims, Dims(to.dims.size())};
  for (int axis = 0; axis < to.rank(); ++axis) {
    const std::optional<int64_t> stride = follow(*digits, to.strides[axis], to.dims[axis] - 1);
    if (!stride) return std::nullopt;
    result.strides[axis] = *stride;
  }
  return result;
}

std::optional<std::vector<View>> reindex(const std::vector<View>& views, const View& from,
                                         const View& to) {
  if (from == to && has_distinct_elements(from)) return views;
  std::vector<View> results;
  results.reserve(views.size());
  for (const View& view : views) {
    std::optional<View> result = reindex(view, from, to);
    if (!result) return std::nullopt;
    results.push_back(std::move(*result));
  }
  return results;
}

bool is_one_to_one(const View& a, const View& b) {
  if (a.buffer != b.buffer || a.count() != b.count() || !has_distinct_elements(a)) return false;
  return a == b || (has_distinct_elements(b) && reindex(a, a, b).has_value());
}

View split_axis(const View& view, int axis, int64_t inner) {
  Dims dims = view.dims;
  Dims strides = view.strides;
  dims.insert(dims.begin() + axis, dims[axis] / inner);
  strides.insert(strides.begin() + axis, strides[axis] * inner);
  dims[axis + 1] = inner;
  return make_view(view.buffer, view.type, std::move(dims), std::move(strides), view.offset);
}

bool refine_space(Node& node, View& link, const View& other) {
  const int rank = link.rank();
  for (const int64_t boundary : other.strides) {
    for (int axis = 0; axis < splittable_axes(node) && link.rank() < kMaxRefinedRank; ++axis) {
      const int64_t stride = link.strides[axis];
      if (stride == 0 || boundary <= stride || boundary % stride != 0) continue;
      const int64_t inner = boundary / stride;
      if (inner >= link.dims[axis] || link.dims[axis] % inner != 0) continue;
      split_space(node, axis, inner);
      link = split_axis(link, axis, inner);
    }
  }
  return link.rank() != rank;
}

AxisMask moving_axes(const View& view) {
  AxisMask axes = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] != 0) axes |= axis_bit(axis);
  }
  return axes;
}

int64_t count_along(const Dims& dims, AxisMask axes) {
  int64_t count = 1;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if ((axes & axis_bit(axis)) != 0) count *= dims[axis];
  }
  return count;
}

View held_along(View view, AxisMask axes) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if ((axes & axis_bit(axis)) != 0) view.strides[axis] = 0;
  }
  return view;
}

}  // namespace kerf::impl
