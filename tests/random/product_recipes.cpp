// Matmuls with what fuses around them.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

// `x` times new weights, which are dense or compressed.
Tensor project(Builder& b, const Tensor& x, int64_t columns, bool compressed,
               const Dims& batch = {}) {
  const bool transposed = b.chance(0.4);
  Dims dims = batch;
  dims.insert(dims.end(), {x.dims.back(), columns});
  if (transposed) std::swap(dims[dims.size() - 2], dims.back());
  const Tensor weights =
      compressed
          ? dequantized(b, x.type, dims, std::ssize(dims) - (transposed ? 2 : 1), Role::kWeights)
          : operand(b, x.type, dims, Role::kWeights);
  Tensors inputs = {x, weights};
  if (b.chance(0.3)) inputs.push_back(b.weights(b.chance(0.7) ? x.type : kF32, {columns}));
  return b.add("MatMul", inputs, {{"transpose_b", transposed}},
               b.chance(0.85) ? kInferred : b.real_type());
}

int64_t columns_for(Builder& b, const Tensor& x) {
  const int64_t depth = std::max<int64_t>(x.dims.back(), 1);
  return b.dim(std::max(count_of(x) / depth, depth / 4));
}

Tensor linear(Builder& b, const Tensor& given) {
  Tensor x = with_rank(b, given, b.chance(0.2) ? 1 : 2);
  const bool compressed = b.chance(0.35);
  if (compressed && b.chance(0.5)) {
    x = b.chance(0.5) ? requantized(b, x)
                      : dequantized(b, x.type, x.dims, rank_of(x) - 1, Role::kData);
  }
  const Dims batch =
      rank_of(x) > 2 && b.chance(0.2) ? b.narrowed({x.dims.begin(), x.dims.end() - 2}) : Dims{};
  return epilogue(b, project(b, x, columns_for(b, x), compressed, batch));
}

// Few rows against deep weights, as when a model decodes.
Tensor compressed_layer(Builder& b, const Tensor& given) {
  const Dims dims = {b.pick({1, 1, 2, 3, 5, 12, 13, 20}), b.pick({32, 64, 96, 128, 130, 256})};
  const Tensor x = operand(b, given.type, dims);
  return epilogue(b, project(b, x, b.pick({1, 7, 16, 33, 64}), b.chance(0.85)));
}

// Any ranks, transpositions and broadcasts, with `x` on either side.
Tensor general_product(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 1);
  const bool is_left = b.chance(0.5);
  const bool turns_x = b.chance(0.3);
  const bool turns_other = b.chance(0.3);
  const bool is_vector = rank_of(x) == 1;
  const int64_t depth = x.dims[rank_of(x) - (is_vector || is_left != turns_x ? 1 : 2)];
  Dims dims = {depth};
  if (b.chance(0.85)) {
    dims = b.narrowed({x.dims.begin(), x.dims.end() - (is_vector ? 1 : 2)});
    if (b.chance(0.15) && std::ssize(dims) + 2 >= rank_of(x) && rank_of(x) < 6) {
      dims.insert(dims.begin(), b.between(2, 3));
    }
    dims.insert(dims.end(), {depth, b.dim(count_of(x) / std::max<int64_t>(depth, 1))});
    if (is_left == turns_other) std::swap(dims[dims.size() - 2], dims.back());
  }
  const Tensor other = operand(b, x.type, dims);
  return epilogue(b, b.add("MatMul", is_left ? Tensors{x, other} : Tensors{other, x},
                           {{"transpose_a", is_left ? turns_x : turns_other},
                            {"transpose_b", is_left ? turns_other : turns_x}}));
}

Tensor gated_mlp(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 2);
  const int64_t width = columns_for(b, x);
  const bool compressed = b.chance(0.3);
  const Tensor gate = activation(b, link(b, project(b, x, width, compressed)));
  const Tensor source = b.misses() ? operand(b, x.type, x.dims) : link(b, x);
  const Tensor up = link(b, project(b, source, b.misses() ? 1 : width, compressed));
  const Tensor hidden = commuted(b, b.misses() ? "Subtract" : "Multiply", link(b, gate), up);
  return epilogue(b, project(b, link(b, cast(b, hidden, x.type)), x.dims.back(), compressed));
}

// A step of training: w - x^T e, written into w, which the forward product reads too.
Tensor weight_update(Builder& b, const Tensor& given) {
  const Tensor x = with_rank(b, given, 2, 2);
  const Tensor weights = b.offer(b.input(x.type, {x.dims[1], columns_for(b, x)}));
  const Tensor y = b.add("MatMul", {x, weights});
  const Tensor error = b.chance(0.5) ? b.add("Tanh", {y}) : operand(b, y.type, y.dims);
  const Tensor gradient = b.add("MatMul", {x, error}, {{"transpose_a", true}});
  b.assign(weights, link(b, b.add("Subtract", {link(b, weights), link(b, gradient)})));
  return y;
}

}  // namespace

Recipes product_recipes() {
  return {
      {9, linear}, {1, compressed_layer}, {6, general_product}, {2, gated_mlp}, {1, weight_update}};
}

}  // namespace benchdnn::random
