// Reductions, softmax and norms: as single ops, spelled out, and their gradients.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

Dims some_axes(Builder& b, const Tensor& x) {
  if (rank_of(x) > 0 && b.chance(0.35)) return {-1};
  Dims axes = b.permutation(rank_of(x));
  axes.resize(b.chance(0.05) || axes.empty() ? 0 : b.between(1, rank_of(x)));
  for (int64_t& axis : axes) axis = b.spelled(axis, rank_of(x));
  return axes;
}

Tensor reduce(Builder& b, const std::string& kind, const Tensor& x, const Dims& axes) {
  return link(b, b.add(kind, {x}, {{"axes", axes}, {"keep_dims", true}}));
}

Tensor reduction(Builder& b, const Tensor& given) {
  const std::string kind = b.pick({"ReduceSum", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                                   "ReduceL1", "ReduceL2", "ReduceProd"});
  Tensor x = given;
  if (kind == "ReduceProd") {
    x = b.add("Clamp", {b.add("Exp", {tamed(b, x)})}, {{"min", 0.98F}, {"max", 1.02F}});
  } else if (b.chance(0.25)) {
    x = commuted(b, "Multiply", x, operand(b, x.type, b.narrowed(x.dims)));
  }
  const bool keeps_dims = b.chance(0.6);
  const Tensor y = b.add(kind, {x}, {{"axes", some_axes(b, x)}, {"keep_dims", keeps_dims}});
  if (!keeps_dims || b.chance(0.5)) return epilogue(b, y);
  return commuted(b, b.pick({"Subtract", "Add", "Maximum"}), given, link(b, y));
}

Tensor softmax(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  const std::string kind = b.pick({"SoftMax", "SoftMax", "LogSoftmax"});
  const Attributes axis = {{"axis", b.chance(0.4) ? -1 : b.between(-rank_of(x), rank_of(x) - 1)}};
  Attributes attributes = axis;
  std::vector types = {kInferred};
  if (kind == "SoftMax") {
    if (b.chance(0.3)) attributes["mode"] = "inf_as_zero";
    if (b.chance(0.2)) types = {b.real_type(), kF32};
  }
  const Tensor y = b.add_many(kind, {x}, attributes, types)[0];
  if (b.chance(0.65)) return epilogue(b, y);
  return b.add(kind + "Backward", {operand(b, y.type, y.dims), link(b, y)}, axis,
               b.chance(0.8) ? kInferred : b.real_type());
}

Tensor spelled_out_softmax(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  const Dims axes = some_axes(b, x);
  const Tensor shifted = b.add("Subtract", {x, reduce(b, "ReduceMax", x, axes)});
  const Tensor powers = b.add("Exp", {shifted});
  const Tensor total = b.add("ReduceSum", {powers},
                             {{"axes", b.misses() ? some_axes(b, x) : axes}, {"keep_dims", true}});
  return b.add("Divide", {link(b, powers), total});
}

// The gradient of a maximum, which needs x and its peak to be rounded alike.
Tensor keep_peaks(Builder& b, const Tensor& given) {
  const Tensor x = b.add("Multiply", {given, operand(b, given.type, given.dims)});
  const Tensor peaks =
      b.chance(0.5) ? reduce(b, "ReduceMax", x, some_axes(b, x)) : b.add("ReLU", {x});
  if (b.chance(0.5)) b.mark(peaks);
  return b.add("Select", {b.add("GreaterEqual", {x, peaks}), given, b.literal(x.type, 0)});
}

Tensor spelled_out_norm(Builder& b, const Tensor& given) {
  const Tensor x = cast(b, with_rank(b, given, 1), b.chance(0.5) ? kF32 : given.type);
  const Dims axes = some_axes(b, x);
  const auto mean = [&](const Tensor& y) {
    return b.add("ReduceMean", {y},
                 {{"axes", b.misses() ? some_axes(b, x) : axes}, {"keep_dims", true}});
  };
  const Tensor centred = b.chance(0.6) ? link(b, b.add("Subtract", {x, link(b, mean(x))})) : x;
  const Tensor squares =
      b.chance(0.5) ? b.add("Square", {centred}) : b.add("Multiply", {centred, centred});
  const Tensor variance = commuted(b, "Add", mean(squares), b.literal(x.type, 0.01F));
  if (b.misses()) b.mark(variance);
  return epilogue(b, b.chance(0.5) ? b.add("Divide", {centred, b.add("Sqrt", {variance})})
                                   : commuted(b, "Multiply", centred, b.add("Rsqrt", {variance})));
}

float epsilon(Builder& b) { return b.pick({1e-3F, 0.1F}); }

Tensor layer_norm(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  const int64_t first = b.chance(0.6) ? rank_of(x) - 1 : b.between(0, rank_of(x) - 1);
  Attributes attributes = {{"begin_norm_axis", b.spelled(first, rank_of(x))},
                           {"epsilon", epsilon(b)}};
  const bool is_affine = b.chance(0.7);
  const Type type = b.chance(0.5) ? x.type : kF32;
  const Dims inner(x.dims.begin() + first, x.dims.end());
  Tensors inputs = {x};
  if (is_affine) inputs.push_back(b.weights(type, inner));
  if (b.chance(0.35)) return epilogue(b, b.add("RMSNorm", inputs, attributes));
  if (is_affine) inputs.push_back(b.weights(type, inner));
  attributes["use_affine"] = is_affine;
  Attributes forward = attributes;
  const bool keeps_stats = b.chance(0.5);
  forward["keep_stats"] = keeps_stats;
  const Tensors y =
      b.add_many("LayerNorm", inputs, forward, std::vector(keeps_stats ? 3 : 1, kInferred));
  if (!keeps_stats || b.chance(0.4)) return epilogue(b, y[0]);
  inputs.insert(inputs.begin() + 1, {operand(b, x.type, x.dims), y[1], y[2]});
  return b.add_many("LayerNormBackward", inputs, attributes,
                    std::vector(is_affine ? 3 : 1, kInferred))[0];
}

// An image with the attribute that tells its channels.
struct Channels {
  Channels(Builder& b, const Tensor& given) : x(with_rank(b, given, 2)) {
    const bool first = b.chance(0.5);
    attributes["data_format"] = first ? "NCX" : "NXC";
    count = first ? x.dims[1] : x.dims.back();
  }

  Tensor x;
  Attributes attributes;
  int64_t count;
};

Tensor group_norm(Builder& b, const Tensor& given) {
  auto [x, attributes, channels] = Channels(b, given);
  int64_t groups = b.between(1, 8);
  while (channels % groups != 0) --groups;
  const bool is_affine = b.chance(0.7);
  const bool keeps_stats = b.chance(0.3);
  attributes.insert({{"groups", groups},
                     {"use_affine", is_affine},
                     {"keep_stats", keeps_stats},
                     {"epsilon", epsilon(b)}});
  Tensors inputs = {x};
  while (is_affine && inputs.size() < 3) inputs.push_back(b.weights(kF32, {channels}));
  return epilogue(b, b.add_many("GroupNorm", inputs, attributes,
                                std::vector(keeps_stats ? 3 : 1, kInferred))[0]);
}

Tensor batch_norm(Builder& b, const Tensor& given) {
  auto [x, attributes, channels] = Channels(b, given);
  attributes["epsilon"] = epsilon(b);
  const bool is_affine = b.chance(0.7);
  Tensors inputs = {x};
  while (inputs.size() < (is_affine ? 5U : 3U)) inputs.push_back(b.input(kF32, {channels}));
  Attributes forward = attributes;
  if (b.chance(0.5)) forward["momentum"] = 0.9F;
  const Tensors y =
      b.add_many("BatchNormForwardTraining", inputs, forward, std::vector(5, kInferred));
  if (b.chance(0.4)) b.assign(inputs[1], y[1]);
  if (b.chance(0.4)) return epilogue(b, y[0]);
  Tensors backward = {x, operand(b, x.type, x.dims), y[3], y[4]};
  if (is_affine) backward.push_back(inputs[3]);
  return b.add_many("BatchNormTrainingBackward", backward, attributes,
                    std::vector(is_affine ? 3 : 1, kInferred))[0];
}

Tensor parameter_gradient(Builder& b, const Tensor& given) {
  const auto [x, attributes, channels] = Channels(b, given);
  if (b.chance(0.5)) return b.add("BiasAddBackward", {x}, attributes);
  Dims slope = b.narrowed(x.dims);
  if (slope.size() < 2) slope = {channels};
  return b.add_many("PReLUBackward", {operand(b, x.type, x.dims), b.weights(x.type, slope), x},
                    attributes, {kInferred, kInferred})[0];
}

}  // namespace

Recipes reduction_recipes() {
  return {{9, reduction},  {3, softmax},    {1, spelled_out_softmax}, {2, spelled_out_norm},
          {3, layer_norm}, {1, group_norm}, {1, batch_norm},          {1, parameter_gradient},
          {1, keep_peaks}};
}

}  // namespace benchdnn::random
