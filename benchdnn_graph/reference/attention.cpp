// Attention as one op, and rotary embedding.
#include <numeric>

#include "reference/call.hpp"
#include "reference/evaluate.hpp"
#include "reference/product.hpp"

namespace benchdnn {
namespace {

void rotate_pairs(Call& call) {
  const Array& source = call.input(0);
  const Array& cosine = call.input(1);
  const Array& sine = call.input(2);
  const size_t axis = source.axis(-1);
  const int64_t pairs = cosine.dims()[cosine.axis(-1)];
  if (2 * pairs > source.dims()[axis]) reject("there are more angles than pairs");
  const auto half = [&](const Array& array, int64_t which) {
    return call.op.flag("interleaved", false) ? array.sliced(axis, which, pairs, 2)
                                              : array.sliced(axis, which * pairs, pairs);
  };
  const auto rotate = [&](int64_t which, double sign) {
    return map(
        [sign](double x, double other, double c, double s) { return x * c + sign * other * s; },
        half(source, which), half(source, 1 - which), cosine, sine);
  };
  const Array result = source.copy();
  half(result, 0).assign(rotate(0, -1));
  half(result, 1).assign(rotate(1, 1));
  call.give(result, {1, source.root_mean_square()});
}

// [..., H, M, K] times [..., Hk, K, N]. The heads of a group are more rows of one product.
Array multiply_heads(const Array& a, const Array& b, bool is_sparse = false) {
  const auto multiply = [&](const Array& left, const Array& right) {
    return is_sparse ? multiply_sparse_matrices(left, right) : multiply_matrices(left, right);
  };
  if (a.rank() == 2) return multiply(a, b);
  const size_t axis = a.axis(-3);
  const int64_t heads = a.dims()[axis];
  const int64_t rows = a.dims()[axis + 1];
  const int64_t groups = b.dims()[axis];
  if (groups == 0 ? heads != 0 : heads % groups != 0) reject("the key heads must divide the heads");
  Dims dims = a.dims();
  dims[axis] = groups;
  dims[axis + 1] = groups == 0 ? 0 : heads / groups * rows;
  const Array product = multiply(a.reshaped(dims), b);
  dims = product.dims();
  dims[axis] = heads;
  dims[axis + 1] = rows;
  return product.reshaped(dims);
}

Array positions_on(const Array& scores, int64_t given_axis) {
  const size_t axis = scores.axis(given_axis);
  const Array positions(Dims{scores.dims()[axis]});
  std::iota(positions.data(), positions.data() + positions.size(), 0.0);
  return positions.along(axis, scores.rank());
}

Array lengths_on(const Call& call, size_t port, const Array& scores, int64_t axis) {
  const auto full = static_cast<double>(scores.dims()[scores.axis(axis)]);
  if (!call.has_input(port)) return Array::scalar(full);
  Dims dims = call.input(port).dims();
  dims.resize(scores.rank(), 1);
  return map([full](double x) { return std::clamp(x, 0.0, full); },
             call.input(port).reshaped(dims));
}

Array hide_scores(const Call& call, Array scores) {
  const std::string lengths = call.op.choice("lengths", "none");
  const size_t length_ports = lengths == "none" ? 0 : lengths == "key" ? 1 : 2;
  if (call.inputs.size() < 3 + length_ports) reject("the lengths are missing");
  const size_t first_length = call.inputs.size() - length_ports;
  if (first_length > 3) {
    const auto mask = [adds = call.input_format(3).is_float()](double score, double given) {
      return adds ? score + given : given != 0 ? score : -HUGE_VAL;
    };
    scores = map(mask, std::move(scores), call.input(3));
  }
  const std::string causal = call.op.choice("causal", "none");
  const auto count_visible = [&](double query, double key_length, double query_length) {
    if (query >= query_length) return 0.0;
    if (causal == "none") return key_length;
    return std::min(key_length, query + 1 + (causal == "top_left" ? 0 : key_length - query_length));
  };
  const Array visible =
      map(count_visible, positions_on(scores, -2), lengths_on(call, first_length, scores, -1),
          lengths_on(call, first_length + 1, scores, -2));
  const Array keys = positions_on(scores, -1);
  return map([](double score, double key, double count) { return key < count ? score : -HUGE_VAL; },
             std::move(scores), keys, visible);
}

void attend(Call& call) {
  const Array query = call.factor(0);
  const Array key = call.factor(1);
  const Array value = call.factor(2);
  if (query.rank() < 2 || key.rank() != query.rank() || value.rank() != query.rank()) {
    reject("query, key and value need one rank, of at least 2");
  }
  const int64_t depth = query.dims().back();
  const double scale =
      call.op.attributes.contains("scale") ? call.op.real("scale") : 1 / std::sqrt(depth);
  const auto scale_and_cap = [scale, cap = call.op.real("softcap", 0)](double x) {
    return cap > 0 ? cap * std::tanh(x * scale / cap) : x * scale;
  };
  Array scores = map(scale_and_cap, multiply_heads(query, key.with_axis_moved(-1, -2)));
  const Op softmax{.kind = "SoftMax",
                   .attributes = {{"axis", int64_t{-1}}, {"mode", "inf_as_zero"}}};
  std::vector<Array> operands;
  operands.push_back(hide_scores(call, std::move(scores)));
  Array shares = evaluate(softmax, std::move(operands))[0];
  // The shares are an operand of the second product, and may be as narrow as its other one.
  if (const Format narrow = call.factor_format(2); narrow.fraction_bits < 23 && call.imitates()) {
    shares = map([&](double x) { return round_float(x, narrow); }, std::move(shares));
  }
  const int64_t keys = shares.dims().back();
  const double term = shares.root_mean_square() * value.root_mean_square();
  Slack slack = Slack::of_sum(keys, term);
  // A score's absolute error is its share's relative error.
  const double score_term = std::abs(scale) * query.root_mean_square() * key.root_mean_square();
  slack.absolute += (2 + Slack::of_sum(depth, score_term).absolute) * std::sqrt(keys) * term;
  call.give(multiply_heads(shares, value, call.skips_hidden), slack);
}

}  // namespace

void add_attention_ops(OpTable& table) {
  table["RotaryEmbedding"] = rotate_pairs;
  table["ScaledDotProductAttention"] = attend;
}

}  // namespace benchdnn
