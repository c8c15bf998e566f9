// Ops that follow or find positions along one axis: gathers, scatters, orderings and running sums.
#include <numeric>

#include "reference/call.hpp"

namespace benchdnn {
namespace {

// One element for each that a gather reads or a scatter writes: `indices` and a view of the source,
// both of the same dims. The view sees position 0 of the axis everywhere.
struct Indexing {
  Array indices;
  Dims strides;
  int64_t length;
  int64_t step;

  // Visits each row-major place whose index is in range, in order, with its element of the source.
  template <class Visit>
  void for_each(const Array& source, const Visit& visit) const {
    const auto visit_run = [&](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        double index = indices.data()[run.offsets[0] + i * run.steps[0]];
        if (index < 0) index += static_cast<double>(length);
        if (index < 0 || index >= static_cast<double>(length)) continue;
        const int64_t offset = run.offsets[1] + i * run.steps[1];
        visit(run.index + i, source.data()[offset + static_cast<int64_t>(index) * step]);
      }
    };
    for_each_run(indices.dims(), {indices.strides(), strides}, visit_run, false);
  }
};

Indexing make_indexing(const Call& call, const Array& source) {
  const auto axis = static_cast<int64_t>(source.axis(call.op.integer("axis", 0)));
  const Array& indices = call.input(1);
  Indexing indexing{
      .strides = source.strides(), .length = source.dims()[axis], .step = source.strides()[axis]};
  if (call.op.kind.ends_with("Elements")) {
    const Dims& dims = call.inputs.back().dims();
    bool fits = dims.size() == source.rank();
    for (int64_t i = 0; fits && i < std::ssize(dims); ++i) {
      fits = i == axis || dims[i] <= source.dims()[i];
    }
    if (!fits) reject(to_text(dims), " does not fit in ", to_text(source.dims()));
    indexing.indices = indices.broadcast(dims);
    indexing.strides[axis] = 0;
    return indexing;
  }
  Dims dims = source.dims();
  dims.insert(dims.erase(dims.begin() + axis), indices.dims().begin(), indices.dims().end());
  Dims& strides = indexing.strides;
  strides.insert(strides.erase(strides.begin() + axis), indices.rank(), 0);
  Dims aligned = indices.dims();
  aligned.resize(dims.size() - axis, 1);
  indexing.indices = indices.reshaped(aligned).broadcast(dims);
  return indexing;
}

void gather(Call& call) {
  const Indexing indexing = make_indexing(call, call.input(0));
  const Array result = Array::full(indexing.indices.dims(), 0);
  indexing.for_each(call.input(0), [&](int64_t place, double x) { result.data()[place] = x; });
  call.give(result);
}

// Adds as the type does: integers wrap around.
std::function<double(double, double)> adder_for(Call& call) {
  const Format& format = call.input_format(0);
  if (format.is_float()) return std::plus<>();
  return [&format, bits_of = call.integer_reader(call.input(0), call.inputs.back())](
             double a, double b) { return wrap(bits_of(a) + bits_of(b), format); };
}

void scatter(Call& call) {
  const Array result = call.input(0).copy();
  const Array updates = call.input(2).dense();
  const Indexing indexing = make_indexing(call, result);
  if (updates.dims() != indexing.indices.dims()) reject("updates has the wrong dims");
  const auto add = adder_for(call);
  const bool adds = call.op.choice("reduction", "none") == "add";
  indexing.for_each(result, [&](int64_t place, double& element) {
    element = adds ? add(element, updates.data()[place]) : updates.data()[place];
  });
  const int64_t terms = 2 + terms_per_element(result.dims(), updates);
  call.give(result, adds ? Slack::of_sum(terms, updates.root_mean_square()) : Slack{});
}

// Gives the first `count` elements of each row in the order of `comes_first`, and their positions.
template <class Order>
std::array<Array, 2> rank_rows(const Array& source, int64_t axis, int64_t count,
                               const Order& comes_first) {
  const Array rows = source.with_axis_moved(axis, -1).dense();
  Dims dims = rows.dims();
  const int64_t length = std::exchange(dims.back(), count);
  if (count < 0 || count > length) reject("the axis does not have ", count, " elements");
  const Array values(dims);
  const Array positions(dims);
  Dims order(length);
  for (int64_t first = 0, total = values.size(); first < total; first += count) {
    const double* row = rows.data() + first / count * length;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, [&](int64_t a, int64_t b) {
      return comes_first(row[a], row[b]) || (!comes_first(row[b], row[a]) && a < b);
    });
    for (int64_t i = 0; i < count; ++i) {
      values.data()[first + i] = row[order[i]];
      positions.data()[first + i] = static_cast<double>(order[i]);
    }
  }
  return {values.with_axis_moved(-1, axis), positions.with_axis_moved(-1, axis)};
}

bool is_above(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

void top_k(Call& call) {
  const auto comes_first = [largest = call.op.flag("largest", true)](double a, double b) {
    return largest ? is_above(a, b) : is_above(b, a);
  };
  for (const Array& output :
       rank_rows(call.input(0), call.op.integer("axis", -1), call.op.integer("k"), comes_first)) {
    call.give(output);
  }
}

void find_extreme(Call& call, double sign) {
  const int64_t axis = call.op.integer("axis", 0);
  const auto comes_first = [sign](double a, double b) { return is_above(sign * a, sign * b); };
  const Array positions = rank_rows(call.input(0), axis, 1, comes_first)[1];
  Dims dims = positions.dims();
  if (!call.op.flag("keep_dims", false)) {
    dims.erase(dims.begin() + static_cast<int64_t>(positions.axis(axis)));
  }
  call.give(positions.reshaped(dims));
}

void sum_cumulatively(Call& call) {
  const int64_t axis = call.op.integer("axis");
  const bool exclusive = call.op.flag("exclusive", false);
  const bool reverse = call.op.flag("reverse", false);
  const auto add = adder_for(call);
  const Array rows = call.input(0).with_axis_moved(axis, -1).copy();
  const int64_t length = rows.dims().back();
  const Slack slack = Slack::of_sum(length, rows.root_mean_square());
  for (int64_t first = 0, total = rows.size(); first < total; first += length) {
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) {
      double& element = rows.data()[first + (reverse ? length - 1 - i : i)];
      const double before = std::exchange(sum, add(sum, element));
      element = exclusive ? before : sum;
    }
  }
  call.give(rows.with_axis_moved(-1, axis), slack);
}

}  // namespace

void add_indexing_ops(OpTable& table) {
  table["Gather"] = table["GatherElements"] = gather;
  table["Scatter"] = table["ScatterElements"] = scatter;
  table["TopK"] = top_k;
  table["ArgMax"] = [](Call& call) { find_extreme(call, 1); };
  table["ArgMin"] = [](Call& call) { find_extreme(call, -1); };
  table["CumSum"] = sum_cumulatively;
}

}  // namespace benchdnn
