// Attention as one op, spelled out, and with its backward pass.
#include "random/recipes.hpp"

namespace benchdnn::random {
namespace {

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// The shapes around some queries.
struct Heads {
  Heads(Builder& b, const Tensor& given) : query(with_rank(b, given, 2, 5)) {
    if (b.chance(0.4)) {
      const Dims matrix = b.dims(2, 4);
      const Dims outer = b.dims(b.between(1, 2), std::max(matrix[0] * matrix[1], int64_t{16}));
      query = operand(b, given.type, with_matrix(outer, b.chance(0.2) ? 1 : matrix[0], matrix[1]));
    }
    batch.assign(query.dims.begin(), query.dims.end() - 2);
    queries = query.dims[batch.size()];
    depth = query.dims.back();
    const int64_t count = std::max<int64_t>(element_count(batch), 1);
    keys = b.chance(0.3) && count * queries * queries <= 4 * b.most_elements()
               ? queries
               : b.dim(count * std::max(queries, depth) / 4);
    width = b.chance(0.7) ? depth : b.dim(count * std::max(queries, keys));
    key_batch = batch;
    for (int64_t& size : key_batch) size = b.chance(0.15) ? 1 : size;
  }

  Dims scores() const { return with_matrix(batch, queries, keys); }

  Tensor query;
  Dims batch;
  Dims key_batch;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
};

// Sometimes a cache that takes a new row, in place.
Tensor key_or_value(Builder& b, Type type, const Dims& dims) {
  if (b.chance(0.85)) return operand(b, type, dims);
  const Tensor cache = b.input(type, dims);
  const Tensor row = operand(b, type, with_matrix({dims.begin(), dims.end() - 2}, 1, dims.back()));
  const Tensor filled = b.add("Scatter", {cache, b.input(kS64, {1}), row}, {{"axis", int64_t{-2}}});
  b.assign(cache, filled);
  return filled;
}

Tensor attention_op(Builder& b, const Tensor& given) {
  Heads h(b, given);
  const Type type = h.query.type;
  if (h.depth == 0) return activation(b, h.query);
  if (!h.batch.empty()) {
    int64_t group = b.between(1, 4);
    while (h.batch.back() % group != 0) --group;
    h.key_batch.back() = h.batch.back() / group;
  }
  Tensors inputs = {h.query, key_or_value(b, type, with_matrix(h.key_batch, h.keys, h.depth)),
                    key_or_value(b, type, with_matrix(h.key_batch, h.keys, h.width))};
  Attributes attributes = {{"causal", b.pick({"none", "none", "top_left", "bottom_right"})}};
  if (b.chance(0.3)) attributes["scale"] = b.pick({0.1F, 0.25F, -0.2F});
  if (b.chance(0.2)) attributes["softcap"] = 1.5F;
  if (b.chance(0.4))
    inputs.push_back(b.input(b.pick({type, kF32, kBoolean}), b.narrowed(h.scores())));
  if (!h.batch.empty() && b.chance(0.3)) {
    const bool of_both = b.chance(0.4);
    attributes["lengths"] = of_both ? "key_and_query" : "key";
    for (int left = of_both ? 2 : 1; left > 0; --left) {
      inputs.push_back(b.input(b.pick({kS32, kS64}), {b.chance(0.8) ? h.batch[0] : 1}));
    }
  }
  return epilogue(b, b.add("ScaledDotProductAttention", inputs, attributes));
}

Tensor index_mask(Builder& b, const Tensor& scores) {
  const auto positions = [&](int64_t axis) {
    const int64_t rank = rank_of(scores);
    return b.add("GenIndex", {scores},
                 {{"axis", b.misses() ? b.between(0, rank - 1) : b.spelled(rank + axis, rank)}});
  };
  Tensor rows = positions(-2);
  const Tensor columns = positions(-1);
  if (b.chance(0.4)) {
    const Tensor shift =
        b.chance(0.5) ? b.input(kS32, {}) : b.literal(kS32, static_cast<float>(b.between(-1, 5)));
    rows = b.add(b.misses() ? "Subtract" : "Add", {rows, shift});
  }
  Tensor visible = b.misses() ? b.add(b.pick({"Greater", "LessEqual", "NotEqual"}), {rows, columns})
                   : b.chance(0.5) ? b.add("GreaterEqual", {rows, columns})
                                   : b.add("LessEqual", {columns, rows});
  if (b.chance(0.2)) {
    const Tensor distance = b.add("Subtract", {rows, columns});
    const Tensor near = b.add("Less", {distance, b.literal(kS32, b.pick({2.0F, 20.0F}))});
    visible = b.add(b.misses() ? "LogicalOr" : "LogicalAnd", {visible, near});
  }
  return link(b, visible);
}

// Scales, caps and masks them.
Tensor modified(Builder& b, Tensor scores, int64_t depth) {
  const Type type = scores.type;
  const auto root = static_cast<float>(std::sqrt(std::max<int64_t>(depth, 1)));
  if (b.chance(0.4)) {
    scores = commuted(b, "Multiply", link(b, scores), b.literal(type, 1 / root));
  } else if (b.chance(0.8)) {
    scores = b.add(b.pick({"Multiply", "Divide"}), {link(b, scores), b.weights(type, {})});
  }
  if (b.chance(0.15)) scores = commuted(b, "Multiply", b.add("Tanh", {scores}), b.literal(type, 3));
  if (b.chance(0.35)) {
    scores = commuted(b, "Add", link(b, scores), b.input(type, b.narrowed(scores.dims)));
  }
  if (b.chance(0.5)) return scores;
  const Tensor visible =
      b.chance(0.75) ? index_mask(b, scores) : b.input(kBoolean, b.narrowed(scores.dims));
  const Tensor hidden =
      b.chance(0.4) ? b.weights(type, {})
                    : b.literal(type, b.misses() ? b.pick({-1e4F, -2.0F, 0.0F}) : -HUGE_VALF);
  return b.add("Select",
               b.misses() ? Tensors{visible, hidden, scores} : Tensors{visible, scores, hidden});
}

// a times the transpose of `other`, spelled in either way.
Tensor dot_products(Builder& b, const Tensor& a, const Tensor& other, Type type) {
  if (b.chance(0.4)) return b.add("MatMul", {a, swap_axes(b, other, -1, -2)}, {}, type);
  return b.add("MatMul", {a, other}, {{"transpose_b", true}}, type);
}

// The matrix weighs the vectors. As a near miss, a square one does so along its other axis.
Tensor weighted_sum(Builder& b, const Tensor& matrix, const Tensor& vectors, bool over_queries) {
  const bool is_square = matrix.dims.back() == matrix.dims[rank_of(matrix) - 2];
  const bool turns = over_queries != (is_square && b.misses());
  const Tensor weights = link(b, cast(b, matrix, vectors.type));
  if (turns && b.chance(0.3)) return b.add("MatMul", {swap_axes(b, weights, -1, -2), vectors});
  if (turns && b.chance(0.3)) {
    return swap_axes(b, b.add("MatMul", {vectors, weights}, {{"transpose_a", true}}), -1, -2);
  }
  return b.add("MatMul", {weights, vectors}, {{"transpose_a", turns}});
}

// The shares, and the statistics if they are wanted. Heads may be merged around the softmax.
Tensors softmax_of(Builder& b, const Tensor& scores, bool with_statistics) {
  const bool merges = !with_statistics && b.chance(0.15);
  const Tensor rows = link(b, merges ? with_rank(b, scores, 2, b.between(2, 3)) : scores);
  const int64_t rank = rank_of(rows);
  const int64_t axis = b.misses() ? b.between(0, rank - 1) : b.spelled(rank - 1, rank);
  Tensors results =
      b.add_many("SoftMax", {rows}, {{"axis", axis}, {"mode", b.pick({"none", "inf_as_zero"})}},
                 std::vector(with_statistics ? 2 : 1, kInferred));
  if (rows.dims != scores.dims) results[0] = reshape(b, results[0], scores.dims);
  return results;
}

Tensor spelled_out_attention(Builder& b, const Tensor& given) {
  const Heads h(b, given);
  const Type type = h.query.type;
  const Tensor key = key_or_value(b, type, with_matrix(h.key_batch, h.keys, h.depth));
  const Tensor scores = dot_products(b, h.query, key, b.chance(0.5) ? kF32 : type);
  Tensor shares = softmax_of(b, modified(b, scores, h.depth), b.chance(0.15))[0];
  if (b.chance(0.1)) shares = b.chance(0.6) ? dropout(b, shares) : requantized(b, shares);
  const Dims& value_batch = b.misses() ? h.batch : h.key_batch;
  const Tensor value = key_or_value(b, type, with_matrix(value_batch, h.keys, h.width));
  const Tensor y = weighted_sum(b, shares, value, false);
  return epilogue(b, rank_of(y) > 2 && b.chance(0.3) ? swap_axes(b, y, -2, -3) : y);
}

Tensor attention_gradient(Builder& b, const Tensor& given) {
  const Heads h(b, given);
  const Type type = h.query.type;
  const Type wide = b.chance(0.8) ? kF32 : type;
  const Tensor key = operand(b, type, with_matrix(h.key_batch, h.keys, h.depth));
  const Tensor value = operand(b, type, with_matrix(h.key_batch, h.keys, h.width));
  const Tensor gradient = operand(b, type, with_matrix(h.batch, h.queries, h.width));
  const Tensor scores = modified(b, dot_products(b, h.query, key, wide), h.depth);
  const Dims rows = with_matrix(h.batch, h.queries, 1);
  const bool has_statistics = b.chance(0.6);
  const Tensor shares =
      has_statistics ? b.add("Exp", {b.add("Subtract", {tamed(b, scores, 9), b.input(wide, rows)})})
                     : softmax_of(b, scores, b.chance(0.2))[0];
  const Tensor kept = b.chance(0.2) ? dropout(b, shares) : shares;
  if (b.chance(0.85)) weighted_sum(b, kept, gradient, true);
  const Tensor change = link(b, dot_products(b, gradient, value, wide));
  Tensor slope;
  if (has_statistics || b.chance(0.3)) {
    // With a sum of the chain's own, one pass cannot do.
    const Tensor result =
        b.chance(0.2) ? weighted_sum(b, kept, value, false) : operand(b, type, gradient.dims);
    const Tensor mean = b.add("ReduceSum", {b.add("Multiply", {result, gradient}, {}, wide)},
                              {{"axes", Dims{-1}}, {"keep_dims", true}});
    slope = commuted(b, "Multiply", link(b, shares), b.add("Subtract", {change, mean}));
  } else {
    slope = b.add("SoftMaxBackward", {change, shares}, {{"axis", int64_t{b.misses() ? -2 : -1}}});
  }
  if (b.chance(0.2)) {
    b.add("ReduceSum", {slope},
          {{"axes", Dims{b.between(0, rank_of(slope) - 1)}}, {"keep_dims", true}});
  }
  if (b.chance(0.6)) slope = commuted(b, "Multiply", slope, b.literal(wide, 0.25));
  Tensor key_gradient = weighted_sum(b, slope, h.query, true);
  if (!h.batch.empty() && b.chance(0.3)) {
    key_gradient = b.add("ReduceSum", {key_gradient}, {{"axes", Dims{-3}}, {"keep_dims", true}});
  }
  return b.chance(0.85) ? epilogue(b, weighted_sum(b, slope, key, false)) : key_gradient;
}

}  // namespace

Recipes attention_recipes() {
  return {{3, attention_op}, {5, spelled_out_attention}, {2, attention_gradient}};
}

}  // namespace benchdnn::random
