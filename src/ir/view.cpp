#include "ir/view.hpp"

#include <algorithm>

namespace kerf::impl {

bool View::is_uniform() const {
  return std::ranges::all_of(strides, [](int64_t stride) { return stride == 0; });
}

View make_view(BufferId buffer, DataType type, Dims dims, Dims strides, int64_t offset) {
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) strides[i] = 0;
  }
  return {buffer, type, offset, std::move(dims), std::move(strides)};
}

View index_view(const Dims& dims, int axis) {
  Dims strides(dims.size(), 0);
  strides[axis] = 1;
  return make_view(kNoBuffer, DataType::s64, dims, std::move(strides));
}

View permute(const View& view, const Dims& order) {
  return {view.buffer, view.type, view.offset, permuted(view.dims, order),
          permuted(view.strides, order)};
}

View transpose(const View& view) {
  View result = view;
  std::swap(result.dims.back(), result.dims[view.rank() - 2]);
  std::swap(result.strides.back(), result.strides[view.rank() - 2]);
  return result;
}

View broadcast(const View& view, const Dims& dims) {
  const int added = dims.rank() - view.rank();
  bool fits = added >= 0;
  for (int i = 0; fits && i < view.rank(); ++i) {
    fits = view.dims[i] == 1 || view.dims[i] == dims[added + i];
  }
  if (!fits) fail(KERF_INTERNAL_ERROR, "cannot broadcast ", view.dims, " to ", dims);
  Dims strides = view.strides;
  strides.insert(strides.begin(), added, 0);
  return {view.buffer, view.type, view.offset, dims, std::move(strides)};
}

View slice(const View& view, int axis, int64_t begin, int64_t size) {
  Dims dims = view.dims;
  dims[axis] = size;
  return make_view(view.buffer, view.type, std::move(dims), view.strides,
                   view.offset + begin * view.strides[axis]);
}

std::optional<View> try_reshape(const View& view, const Dims& dims) {
  if (view.count() == 0) return make_view(view.buffer, view.type, dims, dense_strides(dims));
  // From the innermost axis out, new axes are carved from runs of evenly spaced elements.
  Dims strides(dims.size(), 0);
  int source = view.rank() - 1;
  int64_t run_size = 1;
  int64_t run_stride = 0;
  for (int axis = dims.rank() - 1; axis >= 0; --axis) {
    for (; run_size % dims[axis] != 0; --source) {
      if (source < 0) return std::nullopt;
      if (view.dims[source] == 1) continue;
      if (run_size == 1) run_stride = view.strides[source];
      if (view.strides[source] != run_stride * run_size) return std::nullopt;
      run_size *= view.dims[source];
    }
    strides[axis] = run_stride;
    run_size /= dims[axis];
    if (run_size > 1) run_stride *= dims[axis];
  }
  return make_view(view.buffer, view.type, dims, std::move(strides), view.offset);
}

View without_broadcast(const View& view) {
  View result = view;
  for (int i = 0; i < view.rank(); ++i) {
    if (view.strides[i] == 0) result.dims[i] = std::min<int64_t>(view.dims[i], 1);
  }
  return result;
}

// The passes call these two very often, and ranks are small, so they allocate no list to sort.
Dims memory_order(const View& view) {
  Dims order = identity_order(view.rank());
  for (int next = 1; next < view.rank(); ++next) {
    if (view.strides[next] == 0) continue;
    for (int at = next, before = next - 1; before >= 0; --before) {
      if (view.strides[before] == 0) continue;
      if (view.strides[order[before]] >= view.strides[next]) break;
      std::swap(order[before], order[at]);
      at = before;
    }
  }
  return order;
}

bool has_distinct_elements(const View& view) {
  if (view.count() == 0) return true;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] == 1) continue;
    int64_t inner_span = 1;
    for (int other = 0; other < view.rank(); ++other) {
      if (other == axis || view.strides[other] > view.strides[axis]) continue;
      inner_span += view.strides[other] * (view.dims[other] - 1);
    }
    if (view.strides[axis] <= 0 || view.strides[axis] < inner_span) return false;
  }
  return true;
}

std::string to_text(const View& view) {
  return concat(view.is_index() ? "index" : concat("%", view.buffer), ":", view.type, view.dims,
                view.strides, view.offset != 0 ? concat("+", view.offset) : "");
}

}  // namespace kerf::impl
