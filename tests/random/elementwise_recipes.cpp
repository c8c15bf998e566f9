// Functions of single elements, conversions, and chains of them.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

Attributes activation_attributes(Builder& b, const std::string& kind) {
  if (kind == "Clamp") return {{"min", b.pick({-1.0F, 0.0F, 0.3F})}, {"max", b.pick({0.7F, 6.0F})}};
  if (kind == "Elu") return {{"alpha", b.real(0.1, 2)}};
  if (kind == "LeakyReLU") return {{"alpha", b.pick({0.0F, 0.1F, 1.0F, 2.5F, -0.5F})}};
  if (kind == "HardSigmoid") return {{"alpha", b.pick({0.2F, 0.7F, -0.3F})}, {"beta", 0.45F}};
  if (kind == "GELU" && b.chance(0.5)) return {{"mode", "gelu_tanh"}};
  if (kind == "SoftPlus" && b.chance(0.5)) return {{"beta", b.pick({-2.0F, 0.5F, 3.0F})}};
  return {};
}

Tensor function(Builder& b, const Tensor& x) {
  const std::string kind = b.pick({"Exp", "Exp", "Square", "Sin", "Cos", "Round", "Floor", "Ceil",
                                   "Log", "Sqrt", "Rsqrt", "Reciprocal", "Pow"});
  if (kind == "Pow") {
    const float beta = b.pick({0.0F, 0.5F, 1.0F, 1.7F, 2.0F, 3.0F, -1.0F, -0.5F, -2.0F});
    const bool takes_any = beta >= 0 && beta == std::rint(beta);
    return b.add(kind, {takes_any ? tamed(b, x) : positive(b, tamed(b, x))}, {{"beta", beta}});
  }
  if (kind == "Exp" || kind == "Square") return b.add(kind, {tamed(b, x)});
  const bool has_pole = kind == "Log" || kind == "Sqrt" || kind == "Rsqrt" || kind == "Reciprocal";
  return b.add(kind, {has_pole ? positive(b, x) : x});
}

Tensor activation_gradient(Builder& b, const Tensor& x) {
  const std::string kind = b.pick({"Abs", "Clamp", "Elu", "GELU", "HardSigmoid", "HardSwish",
                                   "Mish", "ReLU", "Sigmoid", "SoftPlus", "Sqrt", "Tanh"});
  Attributes attributes = activation_attributes(b, kind);
  Tensors inputs = {x, operand(b, x.type, x.dims)};
  if (b.chance(0.6)) std::swap(inputs[0], inputs[1]);
  if (kind == "Sqrt") inputs[0] = positive(b, inputs[0]);
  if (std::set<std::string>{"Clamp", "Elu", "ReLU", "Sigmoid", "Sqrt", "Tanh"}.contains(kind)) {
    const bool uses_dst = b.chance(0.5);
    if (uses_dst) inputs[0] = b.add(kind, {inputs[0]}, attributes);
    attributes["use_dst"] = uses_dst;
  }
  return b.add(kind + "Backward", inputs, attributes);
}

// Dims that broadcast with those of `x`, and that may be the larger on some axes.
Dims partner_dims(Builder& b, const Tensor& x) {
  Dims dims = x.dims;
  if (b.chance(0.2)) {
    if (rank_of(x) < 6 && b.chance(0.4)) dims.insert(dims.begin(), 1);
    for (int64_t& size : dims) {
      if (size == 1) size = b.dim(element_count(dims) / 2);
    }
  }
  return b.narrowed(dims);
}

Tensor partner(Builder& b, const Tensor& x, Type type) {
  if (b.chance(0.15)) return b.literal(type, b.pick({0.0F, 1.0F, -1.0F, 2.0F, 0.5F, 0.3F, -3.0F}));
  return operand(b, type, partner_dims(b, x), b.chance(0.3) ? Role::kWeights : Role::kData);
}

Tensor arithmetic(Builder& b, const Tensor& x) {
  const std::string kind =
      b.chance(0.1) ? b.pick({"Power", "FloorDivide", "Remainder"})
                    : b.pick({"Add", "Add", "Add", "Multiply", "Multiply", "Multiply", "Subtract",
                              "Subtract", "Divide", "Maximum", "Minimum", "SquaredDifference"});
  Tensors inputs = {x, partner(b, x, b.chance(0.85) ? x.type : b.real_type())};
  if (b.chance(0.4)) std::swap(inputs[0], inputs[1]);
  Attributes attributes;
  if (kind == "Divide" && b.chance(0.5)) {
    inputs = {x, b.weights(x.type, partner_dims(b, x))};
  } else if (kind.ends_with("Divide") || kind == "Remainder") {
    inputs[1] = positive(b, inputs[1]);
    if (b.chance(0.3)) inputs[1] = b.add("Neg", {inputs[1]});
  } else if (kind == "Power") {
    inputs = {positive(b, tamed(b, inputs[0])), b.add("Tanh", {inputs[1]})};
  }
  if (kind == "Remainder" && b.chance(0.5)) attributes["mode"] = "trunc";
  if (inputs[0].dims == inputs[1].dims && b.chance(0.2)) attributes["auto_broadcast"] = "none";
  return b.add(kind, inputs, attributes, b.chance(0.9) ? kInferred : b.real_type());
}

Tensor comparison(Builder& b, const Tensor& x) {
  const std::string kind =
      b.pick({"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"});
  return commuted(b, kind, x, b.input(x.type, partner_dims(b, x)));
}

Tensor selection(Builder& b, const Tensor& x) {
  Tensor condition =
      b.chance(0.3) ? b.input(kBoolean, partner_dims(b, x)) : comparison(b, of_any_type(b, x));
  if (b.chance(0.3)) {
    const Tensor other = operand(b, kBoolean, b.narrowed(condition.dims));
    condition = commuted(b, b.pick({"LogicalAnd", "LogicalOr", "LogicalXor"}), condition, other);
  }
  if (b.chance(0.15)) condition = b.add("LogicalNot", {condition});
  if (b.chance(0.15)) return condition;
  const Tensor value = of_any_type(b, x);
  const Tensor other = operand(b, value.type, b.narrowed(x.dims));
  return b.add("Select",
               b.chance(0.5) ? Tensors{condition, value, other} : Tensors{condition, other, value});
}

// NaN and infinities in known places, which the ops after must keep.
Tensor special_values(Builder& b, const Tensor& x) {
  const Tensor rare = b.add("Equal", {b.input(x.type, x.dims), b.input(x.type, x.dims)});
  const Tensor special = b.literal(x.type, b.pick({NAN, NAN, HUGE_VALF, -HUGE_VALF}));
  return b.add("Select", {rare, special, x});
}

// The reference holds integers as doubles, so only s32 is multiplied.
Tensor integer_arithmetic(Builder& b, const Tensor& x) {
  const Type type = b.pick({kS32, kS32, kS64});
  Tensor value = b.chance(0.3) ? cast(b, x, type) : operand(b, type, x.dims);
  if (rank_of(x) > 0 && b.chance(0.3)) {
    value =
        cast(b, b.add("GenIndex", {x}, {{"axis", b.between(-rank_of(x), rank_of(x) - 1)}}), type);
  }
  for (int64_t left = b.between(1, 3); left > 0; --left) {
    const std::string kind = type == kS32 && b.chance(0.3)
                                 ? b.pick({"Multiply", "Multiply", "Power"})
                                 : b.pick({"Add", "Subtract", "Divide", "FloorDivide", "Remainder",
                                           "Maximum", "Minimum", "Abs", "Neg"});
    value = kind == "Abs" || kind == "Neg" ? b.add(kind, {value})
                                           : commuted(b, kind, value, partner(b, value, type));
  }
  return b.chance(0.3) ? cast(b, value, b.pick({kS32, kS64, KERF_TYPE_S8, KERF_TYPE_U8})) : value;
}

Tensor conversion(Builder& b, const Tensor& x) {
  if (b.chance(0.6))
    return b.add("TypeCast", {x}, {}, b.pick({kF32, KERF_TYPE_BF16, KERF_TYPE_F16}));
  const auto type = static_cast<Type>(b.between(KERF_TYPE_F32, KERF_TYPE_F8_E4M3));
  const Tensor source = of_any_type(b, x);
  // A wide integer is beyond the range of the narrow floats.
  const bool overflows = format_of(source.type).is_wide_integer() && format_of(type).is_float();
  return b.add("TypeCast", {source}, {}, overflows ? kF32 : type);
}

Tensor per_channel(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 2);
  const bool first = b.chance(0.4);
  Attributes attributes = {{"data_format", first ? "NCX" : "NXC"}};
  const Dims channels = {first ? x.dims[1] : x.dims.back()};
  const Type type = b.chance(0.5) ? x.type : kF32;
  const auto list = [&] { return b.weights(type, channels); };
  switch (b.between(0, 3)) {
    case 0:
      return b.add("BiasAdd", {x, list()}, attributes);
    case 1:
      attributes["epsilon"] = b.pick({1e-5F, 0.1F});
      return b.add("BatchNormInference", {x, list(), list(), list(), list()}, attributes);
    case 2:
      return b.add("PReLU", {x, list()}, attributes);
    default:
      attributes["per_channel_broadcast"] = false;
      return b.add("PReLU", {x, operand(b, type, b.narrowed(x.dims))}, attributes);
  }
}

Tensor rotation(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  if (x.dims.back() < 2) return activation(b, x);
  Dims dims = b.narrowed({x.dims.begin(), x.dims.end() - 1});
  dims.push_back(b.chance(0.6) ? x.dims.back() / 2 : b.between(1, x.dims.back() / 2));
  const Type type = b.chance(0.5) ? x.type : kF32;
  return b.add("RotaryEmbedding", {x, b.weights(type, dims), operand(b, type, dims)},
               {{"interleaved", b.chance(0.5)}});
}

// The scales and zero points of one tensor, as attributes or as inputs.
class Quantization {
 public:
  Quantization(Builder& b, Type stored, const Dims& dims, int64_t axis, Role role, Type scale_type)
      : b_(b), stored_(stored), is_dynamic_(b.chance(0.4)) {
    const Format& format = format_of(stored);
    Dims scale_dims = {1};
    if (element_count(dims) > 0 && !dims.empty() && b.chance(role == Role::kWeights ? 0.8 : 0.3)) {
      if (is_dynamic_ && b.chance(0.6)) {
        scale_dims = choose_groups(dims, axis);
      } else {
        scale_dims = {dims[axis]};
        attributes_ = {{"qtype", "per_channel"}, {"axis", b.spelled(axis, std::ssize(dims))}};
      }
    }
    const bool has_zero_points = !format.is_float() && b.chance(0.6);
    if (is_dynamic_) {
      parameters_.push_back(b.weights(scale_type, scale_dims));
      if (!has_zero_points) return;
      const Type type = b.pick({stored, stored, KERF_TYPE_S8, kS32});
      parameters_.push_back(b.weights(type, b.chance(0.8) ? scale_dims : Dims{1}));
      return;
    }
    const double step = format.is_float() ? 1 : 4 / (format.highest - format.lowest);
    const auto middle = static_cast<int64_t>((format.lowest + format.highest + 1) / 2);
    std::vector<float> scales;
    Dims zero_points;
    for (int64_t i = 0; i < scale_dims[0]; ++i) {
      scales.push_back(b.real(0.5 * step, 1.5 * step));
      zero_points.push_back(middle + b.between(-3, 3));
    }
    attributes_["scales"] = scales;
    if (has_zero_points) attributes_["zps"] = zero_points;
  }

  Tensor quantize(const Tensor& x) const { return apply("Quantize", x, stored_); }
  Tensor dequantize(const Tensor& x, Type type) const { return apply("Dequantize", x, type); }

 private:
  // Mostly single channels, in groups along the other axes.
  Dims choose_groups(const Dims& dims, int64_t channel_axis) {
    Dims group;
    Dims counts;
    for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
      Dims divisors;
      for (int64_t size = 1; size <= dims[axis]; ++size) {
        if (dims[axis] % size == 0) divisors.push_back(size);
      }
      const bool is_single = axis == channel_axis || axis + 2 < std::ssize(dims);
      group.push_back(is_single && !b_.misses() ? 1
                                                : std::max(b_.pick(divisors), b_.pick(divisors)));
      counts.push_back(dims[axis] / group.back());
    }
    attributes_ = {{"qtype", "per_group"}, {"group_shape", group}};
    return counts;
  }

  Tensor apply(const std::string& kind, const Tensor& x, Type type) const {
    Tensors inputs = parameters_;
    inputs.insert(inputs.begin(), x);
    return b_.add(is_dynamic_ ? "Dynamic" + kind : kind, inputs, attributes_, type);
  }

  Builder& b_;
  Type stored_;
  bool is_dynamic_;
  Attributes attributes_;
  Tensors parameters_;
};

Type stored_type(Builder& b, double four_bit_rate) {
  if (b.chance(four_bit_rate)) return b.pick({KERF_TYPE_S4, KERF_TYPE_U4});
  if (b.chance(0.12)) return b.pick({KERF_TYPE_F8_E4M3, KERF_TYPE_F8_E5M2});
  return b.pick({KERF_TYPE_S8, KERF_TYPE_U8});
}

// Over the limits of one fused expression.
Tensor long_chain(Builder& b, const Tensor& x) {
  Tensor value = x;
  for (int64_t left = b.between(10, 40); left > 0; --left) {
    const Tensor other = operand(b, x.type, b.narrowed(x.dims));
    value = commuted(b, b.pick({"Add", "Subtract", "Maximum"}), value, other);
    if (b.chance(0.4)) value = b.add(b.pick({"Tanh", "GELU", "Neg"}), {value});
    if (b.chance(0.3)) b.mark(value);
  }
  return value;
}

Tensor spelled_out_gelu(Builder& b, const Tensor& x) {
  const auto times = [&](const Tensor& y, float factor) {
    return link(b, commuted(b, "Multiply", y, b.literal(x.type, factor)));
  };
  const Tensor cube = b.add("Pow", {tamed(b, x)}, {{"beta", 3.0F}});
  const Tensor curve = b.add("Tanh", {times(commuted(b, "Add", x, times(cube, 0.044715F)), 0.8F)});
  return commuted(b, "Multiply", times(x, 0.5), commuted(b, "Add", curve, b.literal(x.type, 1)));
}

}  // namespace

Tensor activation(Builder& b, const Tensor& x) {
  const std::string kind =
      b.pick({"ReLU", "ReLU", "ReLU", "Clamp", "Clamp", "Abs", "Neg", "Elu", "Erf", "GELU", "Tanh",
              "HardSigmoid", "HardSwish", "LeakyReLU", "Mish", "Sigmoid", "SoftPlus"});
  const Tensor y = b.add(kind, {x}, activation_attributes(b, kind));
  return kind == "Sigmoid" && b.chance(0.5) ? commuted(b, "Multiply", x, y) : y;
}

Tensor dropout(Builder& b, const Tensor& x) {
  const Dims single(b.between(0, 1), 1);
  const Tensor offset = b.chance(0.2) ? b.literal(kS64, 0) : b.input(kS64, single);
  return b.add_many("Dropout", {x, b.input(kS64, single), offset, b.input(kF32, single)}, {},
                    std::vector(b.between(1, 2), kInferred))[0];
}

Tensor epilogue(Builder& b, const Tensor& x) {
  Tensor value = x;
  for (int64_t left = b.pick({0, 0, 1, 1, 2, 2, 3, 4}); left > 0 && is_real(value.type); --left) {
    const auto step =
        b.pick({activation, activation, activation, arithmetic, arithmetic, arithmetic, arithmetic,
                per_channel, per_channel, requantized, conversion});
    value = step(b, link(b, value));
  }
  return is_real(value.type) ? value : cast(b, value, kF32);
}

Tensor requantized(Builder& b, const Tensor& x) {
  const Type stored = stored_type(b, 0.08);
  const auto choose = [&] {
    return Quantization(b, stored, x.dims, b.between(0, std::max<int64_t>(rank_of(x) - 1, 0)),
                        Role::kData, x.type);
  };
  const Quantization first = choose();
  const Tensor quantized = link(b, first.quantize(x));
  if (b.chance(0.25)) b.mark(quantized);
  Tensor y = (b.misses() ? choose() : first).dequantize(quantized, x.type);
  if (b.chance(0.15)) y = first.dequantize((b.misses() ? choose() : first).quantize(y), x.type);
  return y;
}

Tensor dequantized(Builder& b, Type type, const Dims& dims, int64_t channel_axis, Role role) {
  const Type stored = stored_type(b, role == Role::kWeights ? 0.35 : 0.05);
  if (!dims.empty() && b.misses()) channel_axis = b.between(0, std::ssize(dims) - 1);
  const Type wide = b.chance(0.7) ? type : kF32;
  const Quantization quantization(b, stored, dims, channel_axis, role, wide);
  return cast(b, link(b, quantization.dequantize(b.input(stored, dims, role), wide)), type);
}

Recipes elementwise_recipes() {
  return {{8, activation},         {6, function},          {4, activation_gradient},
          {14, arithmetic},        {4, selection},         {1, special_values},
          {3, integer_arithmetic}, {4, conversion},        {2, per_channel},
          {1, rotation},           {1, dropout},           {3, requantized},
          {0.3, long_chain},       {0.5, spelled_out_gelu}};
}

}  // namespace benchdnn::random
