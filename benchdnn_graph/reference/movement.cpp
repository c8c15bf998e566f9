// Ops that arrange values without computing any.
#include <algorithm>

#include "reference/call.hpp"
#include "reference/wildcard.hpp"

namespace benchdnn {
namespace {

void reshape(Call& call) {
  const Array& source = call.input(0);
  Dims dims = call.op.integers("shape");
  if (call.op.flag("special_zero")) {
    for (int64_t i = 0; i < std::ssize(dims); ++i) {
      if (dims[i] == 0) dims[i] = source.dims()[source.axis(i)];
    }
  }
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    *open = source.size() / std::max<int64_t>(element_count(dims), 1);
  }
  call.give(source.reshaped(dims));
}

void concatenate(Call& call) {
  const size_t axis = call.input(0).axis(call.op.integer("axis"));
  Dims dims = call.input(0).dims();
  int64_t length = 0;
  for (const Array& part : call.inputs) {
    if (part.rank() == dims.size()) dims[axis] = part.dims()[axis];
    if (part.dims() != dims) reject("the inputs differ on an axis other than ", axis);
    length += dims[axis];
  }
  dims[axis] = length;
  const Array result(dims);
  int64_t first = 0;
  for (const Array& part : call.inputs) {
    result.sliced(axis, first, part.dims()[axis]).assign(part);
    first += part.dims()[axis];
  }
  call.give(result);
}

void split(Call& call) {
  const Array& source = call.input(0);
  const size_t axis = source.axis(call.op.integer("axis", 0));
  const int64_t length = source.dims()[axis];
  const int64_t parts = std::ssize(call.op.outputs);
  const Dims sizes = call.op.integers("sizes", Dims{});
  if (!sizes.empty() && std::ssize(sizes) != parts) reject("sizes needs an entry for each output");
  int64_t first = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t size =
        sizes.empty() ? std::min((length + parts - 1) / parts, length - first) : sizes[part];
    if (size < 0 || size > length - first) reject("sizes must sum to the dim");
    call.give(source.sliced(axis, first, size));
    first += size;
  }
}

void slice(Call& call) {
  Array array = call.input(0);
  const Dims starts = call.op.integers("starts");
  const Dims ends = call.op.integers("ends");
  Dims axes = call.op.integers("axes", Dims{});
  Dims steps = call.op.integers("steps", Dims{});
  if (axes.empty()) axes = axes_between(0, starts.size());
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    reject("starts, ends, axes and steps differ in length");
  }
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = array.axis(axes[i]);
    const int64_t length = array.dims()[axis];
    const int64_t step = std::clamp(steps[i], -length - 1, length + 1);
    if (step == 0) reject("a step is 0");
    const int64_t least = step > 0 ? 0 : -1;
    const auto bound = [&](int64_t given) {
      return std::clamp(given < 0 ? given + length : given, least, least + length);
    };
    const int64_t span = (bound(ends[i]) - bound(starts[i])) * (step > 0 ? 1 : -1);
    const int64_t count = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
    array = array.sliced(axis, bound(starts[i]), count, step);
  }
  call.give(array);
}

void broadcast(Call& call) {
  const Array& source = call.input(0);
  Dims dims = call.op.integers("shape");
  std::ranges::replace(dims, -1, 1);
  call.give(source.broadcast(broadcast_dims(source.dims(), dims)));
}

// Converts to the output's type. An integer keeps its low bits, which a double might not hold.
Array from_integers(Call& call, const Dims& values) {
  const Format& to = call.output_format();
  const bool wraps = !to.is_float() && to.type != KERF_TYPE_BOOLEAN;
  const Array array(Dims{std::ssize(values)});
  for (size_t i = 0; i < values.size(); ++i) {
    array.data()[i] = wraps ? wrap(values[i], to) : static_cast<double>(values[i]);
  }
  return wraps ? array : cast(call, array, format_of(KERF_TYPE_S64), to);
}

// The number that Fill and Pad write.
Array constant_of(Call& call) {
  const Op& op = call.op;
  const Format& to = call.output_format();
  if (!op.attributes.contains("integer_value")) {
    return cast(call, Array::scalar(op.real("value", 0)), format_of(KERF_TYPE_F32), to);
  }
  return from_integers(call, {op.integer("integer_value")}).reshaped({});
}

// The position that a padded axis repeats, for one outside it.
int64_t repeated_position(const std::string& mode, int64_t position, int64_t length) {
  if (length == 0) reject("an empty axis has nothing to repeat");
  if (mode == "edge" || length == 1) return std::clamp<int64_t>(position, 0, length - 1);
  const int64_t period = mode == "wrap" ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

void pad(Call& call) {
  Array array = call.input(0);
  const Dims before = call.op.integers("pads_begin");
  const Dims after = call.op.integers("pads_end");
  const std::string mode = call.op.choice("mode", "constant");
  const Array constant = constant_of(call);
  if (before.size() != array.rank() || after.size() != array.rank()) {
    reject("the pads need an entry for each axis");
  }
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    Dims dims = array.dims();
    const auto part = [](int64_t pad) { return std::clamp<int64_t>(pad, 0, INT64_MAX / 4); };
    const int64_t cropped = part(-std::max(before[axis], -INT64_MAX));
    const int64_t length = dims[axis] - cropped - part(-std::max(after[axis], -INT64_MAX));
    if (length < 0) reject("the pads crop more than there is");
    const Array kept = array.sliced(axis, cropped, length);
    const int64_t first = part(before[axis]);
    dims[axis] = first + length + part(after[axis]);
    array = Array(dims);
    array.sliced(axis, first, length).assign(kept);
    for (int64_t place = 0; place < dims[axis]; ++place) {
      if (place >= first && place < first + length) continue;
      array.sliced(axis, place, 1)
          .assign(mode == "constant"
                      ? constant
                      : kept.sliced(axis, repeated_position(mode, place - first, length), 1));
    }
  }
  call.give(array);
}

void give_sequence(Call& call, const Array& like, int64_t given_axis, uint64_t start,
                   uint64_t step) {
  const size_t axis = like.axis(given_axis);
  Dims values(like.dims()[axis]);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(start + step * i);
  call.give(from_integers(call, values).along(axis, like.rank()).broadcast(like.dims()));
}

}  // namespace

void add_movement_ops(OpTable& table) {
  table["Reorder"] = [](Call& call) { call.give(call.take(0)); };
  table["TypeCast"] = [](Call& call) {
    const Format& from = call.input_format(0);
    call.give(cast(call, call.take(0), from, call.output_format()));
  };
  table["Wildcard"] = [](Call& call) {
    if (!is_reversing(call.op)) throw Failure(State::kUnimplemented, "only its framework knows it");
    for (const Array& input : call.inputs) call.give(reversed(input));
  };
  table["StaticReshape"] = reshape;
  table["StaticTranspose"] = [](Call& call) {
    Dims order = call.op.integers("order");
    if (order.empty()) {
      order = axes_between(0, call.input(0).rank());
      std::ranges::reverse(order);
    }
    call.give(call.input(0).permuted(order));
  };
  table["Concat"] = concatenate;
  table["Split"] = split;
  table["Slice"] = slice;
  table["Broadcast"] = broadcast;
  table["Pad"] = pad;
  table["Fill"] = [](Call& call) {
    call.give(constant_of(call).broadcast(call.op.integers("shape")));
  };
  table["GenIndex"] = [](Call& call) {
    give_sequence(call, call.input(0), call.op.integer("axis"), 0, 1);
  };
  table["Iota"] = [](Call& call) {
    const Op& op = call.op;
    give_sequence(call, Array::scalar(0).broadcast(op.integers("shape")), op.integer("axis", 0),
                  op.integer("start", 0), op.integer("step", 1));
  };
}

}  // namespace benchdnn
