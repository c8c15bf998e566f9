// If, While and Assign.
#include "random/recipes.hpp"
#include "reference/array.hpp"

namespace benchdnn::random {
namespace {

constexpr int kDeepest = 2;

// What some recipes make of `x`, brought back to its type and dims.
Tensor varied(Builder& b, const Tensor& x) {
  if (b.chance(0.1)) return operand(b, x.type, x.dims);
  const Tensor y = extend(b, x);
  if (!is_real(y.type) || count_of(y) == 0) return activation(b, x);
  Tensor fitted = y;
  if (y.dims != x.dims) {
    const Tensor mean = b.add("ReduceMean", {y}, {{"axes", axes_between(0, rank_of(y))}});
    fitted = commuted(b, "Add", x, mean);
  }
  const Tensor result = tamed(b, cast(b, fitted, x.type), 1.5);
  return result.dims == x.dims ? result : reshape(b, result, x.dims);
}

// Appends the outer tensors that the graphs read to the op's inputs.
Tensors add_control(Builder& b, Op op) {
  std::map<uint64_t, Tensor> outer;
  for (const auto& [name, nested] : op.graphs) {
    Case inner{.ops = nested.ops};
    inner.ops.push_back({.inputs = nested.results, .outputs = nested.parameters});
    outer.merge(inner.inputs());
  }
  for (const auto& [id, tensor] : outer) op.inputs.push_back(tensor);
  return b.add_op(std::move(op));
}

Tensors carried_values(Builder& b, const Tensor& x) {
  Tensors values = {x};
  if (b.chance(0.4)) values.push_back(operand(b, x.type, x.dims));
  return values;
}

// Each is varied, kept, or exchanged for another.
Tensors next_values(Builder& b, const Tensors& values) {
  Tensors next;
  for (const Tensor& x : values) next.push_back(b.chance(0.75) ? varied(b, x) : b.pick(values));
  return next;
}

Tensor branch(Builder& b, const Tensor& x) {
  if (b.depth() == kDeepest) return activation(b, x);
  const Tensors values = carried_values(b, x);
  const Tensor condition = b.chance(0.5) ? b.input(kBoolean, Dims(b.between(0, 2), 1))
                                         : b.add("Less", {b.input(kS32, {}), b.literal(kS32, 5)});
  Op op{.kind = "If", .inputs = {condition}, .outputs = values};
  for (const char* name : {"then", "else"}) {
    op.graphs[name] = b.nest({}, [&] { return next_values(b, values); });
  }
  const Tensors results = add_control(b, op);
  if (b.chance(0.3)) b.assign(b.pick(values), b.pick(results));
  return results[0];
}

Tensor loop(Builder& b, const Tensor& x) {
  if (b.depth() == kDeepest) return activation(b, x);
  Tensors values = carried_values(b, x);
  const auto count = [&](int64_t value) {
    return b.add("Fill", {}, {{"shape", Dims{}}, {"integer_value", value}}, kS32);
  };
  values.push_back(count(0));
  const Tensor turns =
      b.chance(0.5) ? count(b.between(0, 3)) : b.add("Remainder", {b.input(kS32, {}), count(4)});
  Op op{.kind = "While", .inputs = values, .outputs = values};
  for (const std::string name : {"condition", "body"}) {
    Tensors now;
    for (const Tensor& value : values) now.push_back(b.parameter(value));
    op.graphs[name] = b.nest(now, [&] {
      if (name == "condition") return Tensors{b.add("Less", {now.back(), turns})};
      Tensors next = next_values(b, {now.begin(), now.end() - 1});
      next.push_back(b.add("Add", {now.back(), count(1)}));
      return next;
    });
  }
  const Tensors results = add_control(b, op);
  if (b.chance(0.4)) b.assign(values[0], results[b.between(0, std::ssize(values) - 2)]);
  return results[0];
}

// Into an input that other ops may read, before or after the write.
Tensor state(Builder& b, const Tensor& x) {
  Tensor target = x;
  if (!b.is_input(x) || b.chance(0.5)) target = operand(b, x.type, x.dims);
  Tensor value = x;
  if (rank_of(x) > 0 && b.chance(0.25)) {
    const int64_t axis = b.between(0, rank_of(x) - 1);
    const int64_t size = x.dims[axis];
    const int64_t cut = b.between(0, size);
    // The part that is kept stays in its place, or shifts.
    const Tensor kept =
        b.chance(0.6) ? slice(b, target, axis, 0, cut) : slice(b, target, axis, size - cut, size);
    value = b.add("Concat", {kept, slice(b, x, axis, cut, size)}, {{"axis", axis}});
  } else if (b.chance(0.8)) {
    value =
        link(b, commuted(b, "Subtract", b.chance(0.5) ? varied(b, target) : link(b, target), x));
  }
  b.assign(target, value);
  if (b.chance(0.2)) b.assign(value, target);
  return b.chance(0.5) ? commuted(b, "Add", target, b.chance(0.5) ? value : x) : value;
}

// Square states that are mixed with each other and all written, so that reads and writes conflict.
Tensor tangled_states(Builder& b, const Tensor& given) {
  const int64_t side = b.between(2, 5);
  Tensors states;
  while (states.size() < 3) states.push_back(b.offer(b.input(given.type, {side, side})));
  Tensors pool = states;
  const auto mix = [&](const Tensor& x, const Tensor& y) {
    const int64_t cut = b.between(1, side - 1);
    switch (b.between(0, 8)) {
      case 0:
        return tamed(b, b.add("MatMul", {x, y}));
      case 1:
        return swap_axes(b, x, 0, 1);
      case 2:
        return b.add("Add", {x, slice(b, y, 0, 0, 1)});
      case 3:
        return b.add("Scatter", {x, b.input(kS64, {1}), slice(b, y, 0, 0, 1)});
      case 4:
        return b.add("Concat", {slice(b, x, 0, 0, cut), slice(b, y, 0, 0, side - cut)},
                     {{"axis", int64_t{0}}});
      case 5:
        return wildcard(b, x);
      case 6:
        return b.pick({branch, loop})(b, x);
      default:
        return b.add("Subtract", {x, y});
    }
  };
  for (int64_t left = b.between(1, 6); left > 0; --left)
    pool.push_back(mix(b.pick(pool), b.pick(pool)));
  for (const Tensor& target : states) b.assign(target, b.pick(pool));
  return pool.back();
}

}  // namespace

Recipes control_recipes() { return {{1.5, branch}, {1.5, loop}, {4, state}, {3, tangled_states}}; }

}  // namespace benchdnn::random
