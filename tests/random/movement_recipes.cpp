// Views, joins, and ops that follow or find positions.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

int64_t any_axis(Builder& b, const Tensor& x) { return b.between(0, rank_of(x) - 1); }

Tensor with_an_axis(Builder& b, const Tensor& x) { return of_any_type(b, with_rank(b, x, 1, 9)); }

Tensor reshaping(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  Dims dims = x.dims;
  for (int64_t left = b.between(1, 2); left > 0; --left) {
    const int64_t axis = b.between(0, std::ssize(dims) - 1);
    if (axis > 0 && b.chance(0.5)) {
      dims[axis - 1] *= dims[axis];
      dims.erase(dims.begin() + axis);
    } else if (b.chance(0.2)) {
      std::swap(dims[axis], dims.back());
    } else {
      int64_t factor = b.pick({1, 2, 2, 3, 4, 8});
      while (dims[axis] % factor != 0) --factor;
      dims[axis] /= factor;
      dims.insert(dims.begin() + axis + b.between(0, 1), factor);
    }
  }
  return reshape(b, x, dims);
}

Tensor transposition(Builder& b, const Tensor& given) {
  const Tensor x = of_any_type(b, given);
  if (b.chance(0.15)) return b.add("Reorder", {x});
  Dims order = b.permutation(b.chance(0.05) ? 0 : rank_of(x));
  for (int64_t& axis : order) axis = b.spelled(axis, rank_of(x));
  return b.add("StaticTranspose", {x}, {{"order", order}});
}

Tensor slicing(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  Dims axes = b.permutation(rank_of(x));
  axes.resize(std::min(rank_of(x), b.between(1, 2)));
  Dims starts;
  Dims ends;
  Dims steps;
  for (const int64_t axis : axes) {
    const int64_t size = x.dims[axis];
    steps.push_back(b.pick({1, 1, 1, 1, 2, 3, -1, -2}));
    starts.push_back(b.chance(0.05) ? b.between(-size - 1, size) : b.between(0, size / 3));
    ends.push_back(b.chance(0.3) ? 9999 : b.between(size - size / 3, size));
    if (steps.back() > 0) continue;
    std::swap(starts.back(), ends.back());
    ends.back() -= size + 1;
  }
  return b.add("Slice", {x},
               {{"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}});
}

Tensor splitting(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  const int64_t axis = any_axis(b, x);
  Attributes attributes = {{"axis", b.spelled(axis, rank_of(x))}};
  const int64_t count = b.between(1, 3);
  if (b.chance(0.4)) {
    Dims sizes = {x.dims[axis]};
    while (std::ssize(sizes) < count) {
      sizes.push_back(b.between(0, sizes[0]));
      sizes[0] -= sizes.back();
    }
    attributes["sizes"] = sizes;
  }
  const Tensors parts = b.add_many("Split", {x}, attributes, std::vector(count, kInferred));
  if (!is_real(x.type) || parts[0].dims != parts.back().dims) return parts[0];
  return commuted(b, "Multiply", activation(b, parts[0]), parts.back());
}

Tensor broadcasting(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  Dims shape = x.dims;
  if (b.chance(0.5)) shape.insert(shape.begin(), 1);
  for (int64_t& size : shape) {
    if (size == 1) size = b.dim(element_count(shape) / 2);
  }
  if (b.chance(0.3)) shape.back() = b.pick({1, -1});
  return b.add("Broadcast", {x}, {{"shape", shape}});
}

Tensor padding(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  Dims before(x.dims.size());
  Dims after(x.dims.size());
  for (int64_t left = b.between(1, 2); left > 0; --left) {
    const int64_t axis = any_axis(b, x);
    before[axis] = b.between(x.dims[axis] > 2 ? -1 : 0, 3);
    after[axis] = b.between(x.dims[axis] > 2 ? -1 : 0, 3);
  }
  Attributes attributes = {{"pads_begin", before}, {"pads_end", after}};
  if (count_of(x) > 0 && b.chance(0.4)) {
    attributes["mode"] = b.pick({"edge", "reflect", "wrap"});
  } else if (b.chance(0.5)) {
    attributes.insert(b.chance(0.5) ? Attributes::value_type{"value", 1.5F}
                                    : Attributes::value_type{"integer_value", int64_t{-3}});
  }
  return b.add("Pad", {x}, attributes);
}

Tensor concatenation(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  const int64_t axis = any_axis(b, x);
  Tensors parts = {x};
  for (int64_t left = b.pick({0, 1, 1, 1, 2, 3}); left > 0; --left) {
    Dims dims = x.dims;
    if (b.chance(0.5)) dims[axis] = b.dim(count_of(x) / std::max<int64_t>(dims[axis], 1));
    Tensor part = operand(b, x.type, dims);
    if (is_real(x.type) && b.chance(0.4)) part = activation(b, part);
    parts.insert(parts.begin() + b.between(0, std::ssize(parts)), part);
  }
  return b.add("Concat", parts, {{"axis", b.spelled(axis, rank_of(x))}});
}

Tensor made_tensor(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  const Type type = b.pick({x.type, x.type, kS32, kS64, KERF_TYPE_S8});
  const Tensor made = b.chance(0.3) ? b.add("Fill", {}, {{"shape", x.dims}, {"value", 2.5F}}, type)
                                    : b.add("Iota", {},
                                            {{"shape", x.dims},
                                             {"axis", b.spelled(any_axis(b, x), rank_of(x))},
                                             {"start", b.between(-3, 3)},
                                             {"step", b.between(-2, 2)}},
                                            type);
  return commuted(b, "Add", x, b.add("Sin", {cast(b, made, x.type)}));
}

Tensor indices(Builder& b, const Dims& dims) {
  const Type type = b.pick({kS32, kS64});
  if (dims.empty() || b.chance(0.8)) return operand(b, type, dims, Role::kWeights);
  return b.add("Iota", {}, {{"shape", dims}, {"start", b.between(-2, 2)}}, type);
}

Tensor indexing(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  const int64_t axis = any_axis(b, x);
  const int64_t others = count_of(x) / std::max<int64_t>(x.dims[axis], 1);
  const bool by_element = b.chance(0.5);
  Attributes attributes = {{"axis", b.spelled(axis, rank_of(x))}};
  Dims dims = x.dims;
  Dims index_dims;
  if (by_element) {
    for (int64_t& size : dims) size -= size > 1 && b.chance(0.2) ? 1 : 0;
    dims[axis] = b.dim(others);
    index_dims = dims;
  } else {
    index_dims = b.dims(b.between(0, 2), others);
    dims.insert(dims.erase(dims.begin() + axis), index_dims.begin(), index_dims.end());
  }
  const std::string ending = by_element ? "Elements" : "";
  if (b.chance(0.5)) return b.add("Gather" + ending, {x, indices(b, index_dims)}, attributes);
  if (by_element && b.chance(0.4)) index_dims = b.narrowed(index_dims);
  if ((is_real(x.type) || format_of(x.type).is_wide_integer()) && b.chance(0.4)) {
    attributes["reduction"] = "add";
  }
  const Tensor y =
      b.add("Scatter" + ending, {x, indices(b, index_dims), operand(b, x.type, dims)}, attributes);
  if (b.chance(0.5)) b.assign(x, y);
  return y;
}

Tensor ranking(Builder& b, const Tensor& given) {
  const Tensor x = with_an_axis(b, given);
  const int64_t axis = any_axis(b, x);
  const Type type = b.pick({kS32, kS64});
  Attributes attributes = {{"axis", b.spelled(axis, rank_of(x))}};
  if (x.dims[axis] > 0 && b.chance(0.5)) {
    attributes["keep_dims"] = b.chance(0.5);
    return b.add(b.pick({"ArgMax", "ArgMin"}), {x}, attributes, type);
  }
  attributes["k"] = b.chance(0.9) ? std::min(x.dims[axis], b.nonzero_dim()) : 0;
  attributes["largest"] = b.chance(0.6);
  const Tensors found = b.add_many("TopK", {x}, attributes, {kInferred, type});
  if (b.chance(0.7)) return found[0];
  return b.add("GatherElements", {operand(b, given.type, x.dims), found[1]}, {{"axis", axis}});
}

Tensor running_sum(Builder& b, const Tensor& given) {
  Tensor x = with_rank(b, given, 1);
  if (b.chance(0.2)) x = operand(b, b.pick({kS32, kS64}), x.dims);
  return b.add("CumSum", {x},
               {{"axis", b.spelled(any_axis(b, x), rank_of(x))},
                {"exclusive", b.chance(0.4)},
                {"reverse", b.chance(0.4)}});
}

}  // namespace

Recipes movement_recipes() {
  return {{5, reshaping},    {6, transposition}, {4, slicing},       {2, splitting},
          {2, broadcasting}, {2, padding},       {4, concatenation}, {1, made_tensor},
          {4, indexing},     {2, ranking},       {1, running_sum},   {3, wildcard}};
}

}  // namespace benchdnn::random
