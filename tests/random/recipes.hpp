// A recipe adds some ops that read a tensor of a real type, and returns their result.
#pragma once

#include "random/builder.hpp"

namespace benchdnn::random {

struct Recipe {
  double weight;  // how often it is chosen, beside the others
  Tensor (*extend)(Builder& b, const Tensor& x);
};
using Recipes = std::vector<Recipe>;

Recipes elementwise_recipes();
Recipes movement_recipes();
Recipes reduction_recipes();
Recipes product_recipes();
Recipes window_recipes();
Recipes attention_recipes();
Recipes control_recipes();

// Applies one of all recipes, after making the tensor fit for it.
Tensor extend(Builder& b, const Tensor& x);
// The same seed gives the same graph.
Case generate(uint64_t seed);

// ---- Parts that recipes share ----

// Mostly a new input; else a tensor that others read too, or a view or a conversion of an input.
Tensor operand(Builder& b, Type type, const Dims& dims, Role role = Role::kData);
// Mostly `x`. As a near miss, it is also wanted elsewhere, or passes through another op.
Tensor link(Builder& b, const Tensor& x);
Tensor cast(Builder& b, const Tensor& x, Type type);
Tensor reshape(Builder& b, const Tensor& x, const Dims& dims);
// Reshapes it if its rank is outside the range.
Tensor with_rank(Builder& b, const Tensor& x, int64_t least, int64_t most = KERF_MAX_RANK);
Tensor swap_axes(Builder& b, const Tensor& x, int64_t first, int64_t second);
Tensor slice(Builder& b, const Tensor& x, int64_t axis, int64_t start, int64_t end);
// Mostly `x`; else `x` in another type that can be moved.
Tensor of_any_type(Builder& b, const Tensor& x);
// Clamps it if its magnitude is over the limit.
Tensor tamed(Builder& b, const Tensor& x, double limit = 2);
// A value that is well above 0.
Tensor positive(Builder& b, const Tensor& x);
Tensor wildcard(Builder& b, const Tensor& x);
// With its operands in either order.
Tensor commuted(Builder& b, const std::string& kind, const Tensor& x, const Tensor& y);

Tensor activation(Builder& b, const Tensor& x);
Tensor dropout(Builder& b, const Tensor& x);
// Up to four elementwise steps.
Tensor epilogue(Builder& b, const Tensor& x);
// Quantises and dequantises.
Tensor requantized(Builder& b, const Tensor& x);
// A new input of 4 or 8 bits, dequantised. Its scales mostly lie along `channel_axis`.
Tensor dequantized(Builder& b, Type type, const Dims& dims, int64_t channel_axis, Role role);

}  // namespace benchdnn::random
