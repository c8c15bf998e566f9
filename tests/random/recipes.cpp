#include "random/recipes.hpp"

#include "reference/wildcard.hpp"

namespace benchdnn::random {
namespace {

const Recipes& all_recipes() {
  static const Recipes kAll = [] {
    Recipes all;
    for (const auto family :
         {elementwise_recipes, movement_recipes, reduction_recipes, product_recipes, window_recipes,
          attention_recipes, control_recipes}) {
      for (const Recipe& recipe : family()) all.push_back(recipe);
    }
    return all;
  }();
  return kAll;
}

Tensor as_real(Builder& b, Tensor x) {
  if (is_real(x.type)) return x;
  // A wide integer could overflow f16.
  if (format_of(x.type).is_wide_integer()) x = b.add("Remainder", {x, b.literal(x.type, 7)});
  return cast(b, x, b.real_type());
}

Tensor new_source(Builder& b) {
  const int64_t rank =
      b.chance(0.02) ? b.between(6, 9) : b.pick({0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5});
  const Type type = b.real_type();
  return b.offer(b.input(type, b.dims(rank)));
}

}  // namespace

Tensor extend(Builder& b, const Tensor& x) {
  Tensor fit = tamed(b, as_real(b, x), 8);
  while (count_of(fit) > 2 * b.most_elements()) {
    const auto longest = std::ranges::max_element(fit.dims);
    fit = slice(b, fit, longest - fit.dims.begin(), *longest / 2, *longest);
  }
  double total = 0;
  for (const Recipe& recipe : all_recipes()) total += recipe.weight;
  double place = b.real(0, total);
  for (const Recipe& recipe : all_recipes()) {
    place -= recipe.weight;
    if (place < 0) return recipe.extend(b, fit);
  }
  return activation(b, fit);
}

Case generate(uint64_t seed) {
  Builder b(seed);
  Tensor latest = new_source(b);
  for (int64_t left = b.pick({1, 1, 2, 2, 3, 3, 4, 5, 7}); left > 0 || b.is_input(latest); --left) {
    if (b.chance(0.2)) latest = b.chance(0.2) ? new_source(b) : b.pick(b.values());
    latest = extend(b, latest);
    if (b.chance(0.12)) b.mark(b.pick(b.values()));
  }
  return b.finish();
}

Tensor operand(Builder& b, Type type, const Dims& dims, Role role) {
  if (b.chance(role == Role::kWeights ? 0.1 : 0.35)) {
    Tensors fitting;
    for (const Tensor& x : b.values()) {
      if (x.type == type && x.dims == dims && (!is_real(type) || b.magnitude(x) < 8)) {
        fitting.push_back(x);
      }
    }
    if (!fitting.empty()) return b.pick(fitting);
  }
  const int64_t rank = std::ssize(dims);
  if (rank == 0 || b.chance(0.8)) {
    const Tensor x = b.input(type, dims, role);
    return role == Role::kData ? b.offer(x) : x;
  }
  Dims other = dims;
  const int64_t axis = b.between(0, rank - 1);
  switch (b.between(0, is_real(type) ? 5 : 3)) {
    case 0:
      std::swap(other[axis], other.back());
      return swap_axes(b, b.input(type, other, role), axis, rank - 1);
    case 1:
      std::ranges::reverse(other);
      return reshape(b, b.input(type, other, role), dims);
    case 2:
      other[axis] += 3;
      return slice(b, b.input(type, other, role), axis, 1, -2);
    case 3:
      return b.add("Broadcast", {b.input(type, b.narrowed(dims), role)}, {{"shape", dims}});
    case 4:
      return cast(b, b.input(b.pick({kF32, KERF_TYPE_BF16, KERF_TYPE_F16}), dims, role), type);
    default:
      return dequantized(b, type, dims, axis, role);
  }
}

Tensor link(Builder& b, const Tensor& x) {
  if (!b.misses()) return x;
  switch (b.between(0, is_real(x.type) ? 7 : 3)) {
    case 0:
    case 1:
      b.mark(x);
      return x;
    case 2:
      return wildcard(b, x);
    case 3:
      // A transposition that no shape gives away.
      for (int64_t axis = rank_of(x) - 2; axis >= 0; --axis) {
        if (x.dims[axis] == x.dims.back()) return swap_axes(b, x, axis, -1);
      }
      return reshape(b, reshape(b, x, {count_of(x)}), x.dims);
    case 4:
      b.add("Tanh", {x});
      return x;
    case 5:
      return b.add(b.pick({"Tanh", "Abs", "Reorder", "ReLU"}), {x});
    case 6:
      return cast(b, cast(b, x, b.pick({kF32, KERF_TYPE_BF16})), x.type);
    default:
      wildcard(b, x);
      return x;
  }
}

Tensor cast(Builder& b, const Tensor& x, Type type) {
  return x.type == type ? x : b.add("TypeCast", {x}, {}, type);
}

Tensor reshape(Builder& b, const Tensor& x, const Dims& dims) {
  Dims shape = dims;
  const bool special_zero = count_of(x) > 0 && b.chance(0.5);
  for (size_t axis = 0; special_zero && axis < std::min(dims.size(), x.dims.size()); ++axis) {
    if (dims[axis] == x.dims[axis]) shape[axis] = 0;
  }
  if (count_of(x) > 0 && !dims.empty() && b.chance(0.4)) {
    shape[b.between(0, std::ssize(dims) - 1)] = -1;
  }
  return b.add("StaticReshape", {x}, {{"shape", shape}, {"special_zero", special_zero}});
}

Tensor with_rank(Builder& b, const Tensor& x, int64_t least, int64_t most) {
  Dims dims = x.dims;
  while (std::ssize(dims) < least)
    dims.insert(dims.begin() + b.between(0, std::ssize(dims)) / 2, 1);
  for (; std::ssize(dims) > most; dims.erase(dims.begin())) dims[1] *= dims[0];
  return dims == x.dims ? x : reshape(b, x, dims);
}

Tensor swap_axes(Builder& b, const Tensor& x, int64_t first, int64_t second) {
  const int64_t rank = rank_of(x);
  Dims order = axes_between(0, rank);
  std::swap(order[(first + rank) % rank], order[(second + rank) % rank]);
  return b.add("StaticTranspose", {x}, {{"order", order}});
}

Tensor slice(Builder& b, const Tensor& x, int64_t axis, int64_t start, int64_t end) {
  return b.add("Slice", {x}, {{"starts", Dims{start}}, {"ends", Dims{end}}, {"axes", Dims{axis}}});
}

Tensor of_any_type(Builder& b, const Tensor& x) {
  if (b.chance(0.85)) return x;
  const Type type = b.pick(
      {kS32, kS64, KERF_TYPE_S8, KERF_TYPE_U8, kBoolean, KERF_TYPE_F8_E4M3, KERF_TYPE_F8_E5M2});
  return b.chance(0.5) ? cast(b, x, type) : b.offer(b.input(type, x.dims));
}

Tensor tamed(Builder& b, const Tensor& x, double limit) {
  if (b.magnitude(x) <= limit) return x;
  const Tensor scale = b.literal(x.type, static_cast<float>(1 / b.magnitude(x)));
  return b.add("Clamp", {b.add("Multiply", {x, scale})}, {{"min", -3.0F}, {"max", 3.0F}});
}

Tensor positive(Builder& b, const Tensor& x) {
  if (b.chance(0.2)) return b.add("Clamp", {x}, {{"min", 0.25F}, {"max", 4.0F}});
  const Tensor size = b.add(b.pick({"Abs", "Square", "Sigmoid", "ReLU"}), {x});
  return commuted(b, "Add", size, b.literal(x.type, 0.5));
}

Tensor wildcard(Builder& b, const Tensor& x) {
  Tensors ports = {x};
  if (b.chance(0.25)) ports.push_back(b.pick(b.values()));
  return b.add_op({.kind = "Wildcard",
                   .name = std::string(kReversingName),
                   .inputs = ports,
                   .outputs = ports})[0];
}

Tensor commuted(Builder& b, const std::string& kind, const Tensor& x, const Tensor& y) {
  return b.add(kind, b.chance(0.6) ? Tensors{x, y} : Tensors{y, x});
}

}  // namespace benchdnn::random
