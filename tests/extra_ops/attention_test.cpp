#include <algorithm>
#include <array>
#include <cmath>

#include "extra_ops/example.hpp"

namespace harness {
namespace {

TEST_P(ExtraOps, RotaryEmbeddingPairsHalvesOrNeighbours) {
  // Row 0 turns its first pair by a quarter; row 1 turns its second pair by a half.
  const auto operands = [&](int64_t width) {
    return std::vector{counted({1, 2, width}), model.input({2, 2}, {0, 1, 1, -1}),
                       model.input({2, 2}, {1, 0, 0, 0}, bf16)};
  };
  EXPECT_TRUE(gives(add("RotaryEmbedding", operands(4)), {-2, 1, 0, 3, 4, -5, 6, -7}));
  EXPECT_TRUE(gives(add("RotaryEmbedding", operands(4), {{"interleaved", true}}),
                    {-1, 0, 2, 3, 4, 5, -6, -7}));
  EXPECT_TRUE(gives(add("RotaryEmbedding", operands(5)), {-2, 1, 0, 3, 4, 5, -6, 7, -8, 9}));
}

// With equal scores, a query gives the mean of the positions that it sees.
TEST_P(ExtraOps, AttentionHidesKeysByPosition) {
  const auto attend = [&](const Attributes& attributes, const std::vector<Tensor>& more = {}) {
    std::vector inputs{model.input({1, 2, 1}, {0}), model.input({1, 4, 1}, {0}),
                       model.input({1, 4, 1}, {1, 2, 3, 4})};
    inputs.insert(inputs.end(), more.begin(), more.end());
    return add("ScaledDotProductAttention", inputs, attributes);
  };
  const kerf::attribute recent{"causal", "bottom_right"};
  EXPECT_TRUE(gives(attend({}), {2.5, 2.5}, 1e-6));
  EXPECT_TRUE(gives(attend({{"causal", "top_left"}}), {1, 1.5}, 1e-6));
  EXPECT_TRUE(gives(attend({recent}), {2, 2.5}, 1e-6));
  EXPECT_TRUE(
      gives(attend({}, {model.input({2, 4}, {0, 1, 0, 1, 0, 0, 0, 0}, boolean)}), {3, 0}, 1e-6));
  EXPECT_TRUE(gives(attend({recent, {"lengths", "key"}}, {list({1}, s32)}), {0, 1}, 1e-6));
  EXPECT_TRUE(gives(attend({recent, {"lengths", "key"}}, {list({1e15}, s64)}), {2, 2.5}, 1e-6));
  EXPECT_TRUE(gives(attend({{"lengths", "key"}}, {list({-3}, s32)}), {0, 0}));
  EXPECT_TRUE(
      gives(attend({recent, {"lengths", "key_and_query"}}, {list({3}, s32), list({1}, s64)}),
            {2, 0}, 1e-6));
  EXPECT_TRUE(
      gives(add("ScaledDotProductAttention", {counted({2, 3}), counted({0, 3}), counted({0, 2})}),
            {0, 0, 0, 0}));
  EXPECT_TRUE(
      gives(add("ScaledDotProductAttention", {counted({1, 0}), counted({2, 0}), counted({2, 1})}),
            {0.5}));
}

TEST_P(ExtraOps, DecodingReadsOnlyThePartOfACacheThatItSees) {
  constexpr int64_t kKeys = 3000, kWidth = 32;
  const Dims cache{2, 1, kKeys, kWidth};
  // Each row of values holds its position. Op by op, a NaN spreads even from a hidden row.
  const auto attend = [&](const Tensor& hider, const Attributes& attributes, int64_t filled) {
    const Values values = generate(cache, [&](int64_t i) {
      const int64_t row = i / kWidth % kKeys;
      return row < filled || GetParam().force_large_partition ? static_cast<float>(row) : kNaN;
    });
    const std::vector inputs{model.input({2, 2, 1, kWidth}, {0}), model.input(cache, {0}),
                             model.input(cache, values), hider};
    return add("ScaledDotProductAttention", inputs, attributes);
  };
  const auto for_batches = [](float first, float second) {
    return generate({4 * kWidth}, [=](int64_t i) { return i < 2 * kWidth ? first : second; });
  };
  const kerf::attribute lengths{"lengths", "key"};
  EXPECT_TRUE(gives(attend(list({701, 65}, s32), {lengths}, 1024), for_batches(350, 32), 1e-5));
  EXPECT_TRUE(gives(attend(list({0, 1}, s32), {lengths}, 1024), for_batches(0, 0)));
  EXPECT_TRUE(
      gives(attend(list({3000, 2}, s32), {lengths}, kKeys), for_batches(1499.5, 0.5), 1e-5));
  const Values window = generate({kKeys}, [](int64_t j) { return j >= 1300 && j <= 2500; });
  EXPECT_TRUE(gives(attend(model.input({kKeys}, window, boolean), {}, kKeys), {1900}, 1e-5));
}

TEST_P(ExtraOps, RotationAndAttentionWorkAtRankTwelve) {
  const auto deep = [](const Dims& last) {
    Dims dims(12 - last.size(), 1);
    dims.insert(dims.end(), last.begin(), last.end());
    return dims;
  };
  EXPECT_TRUE(
      gives(add("RotaryEmbedding", {counted(deep({2, 2})), list({0}), list({1})}), {-1, 0, -3, 2}));
  EXPECT_TRUE(gives(
      add("ScaledDotProductAttention",
          {model.input(deep({4, 1, 1}), {0}), counted(deep({2, 2, 1})), counted(deep({2, 2, 1}))}),
      {0.5, 0.5, 2.5, 2.5}));
}

TEST_P(ExtraOps, EveryFormOfAttentionIsOneKernel) {
  if (GetParam().engine != kerf::engine_kind::cpu || GetParam().force_large_partition) {
    GTEST_SKIP() << "these are the CPU's fused kernels";
  }
  for (int form = 0; form < 2 * 2 * 3 * 3 * 3; ++form) {
    const int64_t queries = form % 2 == 0 ? 1 : 64;
    const auto type = form / 2 % 2 == 0 ? f32 : bf16;
    const int mask = form / 4 % 3;
    const int lengths = form / 12 % 3;
    const int64_t batch = form % 5 == 0 ? 1 : 2;
    const Dims keys{batch, form % 7 % 2 == 0 ? 2 : 4, 96, 16};
    model = {};
    std::vector inputs{model.input({batch, 4, queries, 16}, {0}, type),
                       model.input(keys, {0}, type), model.input(keys, {0}, type)};
    if (mask != 0) inputs.push_back(model.input({queries, 96}, {1}, mask == 1 ? type : boolean));
    for (int i = 0; i < lengths; ++i) inputs.push_back(model.input({batch}, {1}, s32));
    add("ScaledDotProductAttention", inputs,
        {{"lengths", std::array{"none", "key", "key_and_query"}[lengths]},
         {"causal", std::array{"none", "top_left", "bottom_right"}[form / 36]}});
    const std::string steps = Runner(model, GetParam()).stages().front().compiled.description();
    EXPECT_TRUE(steps.find(queries == 1 ? "decoding attention" : "tiled attention") !=
                std::string::npos)
        << "form " << form << ":\n"
        << steps;
  }
}

struct Problem {
  int64_t batch, heads, key_heads, queries, keys;
  std::string causal;
  Values key_lengths, query_lengths;
  float softcap = 0;
  bool masked = false;
};
constexpr int64_t kDepth = 8;

// `data` holds the query, key, value and mask. Appends one query's result.
void attend_plainly(const Problem& p, const std::vector<Values>& data, int64_t row,
                    Values& result) {
  const int64_t i = row % p.queries;
  const int64_t head = row / p.queries % p.heads;
  const int64_t b = row / p.queries / p.heads;
  const int64_t lk = p.key_lengths.empty() ? p.keys : static_cast<int64_t>(p.key_lengths[b]);
  const int64_t lq = p.query_lengths.empty() ? p.queries : static_cast<int64_t>(p.query_lengths[b]);
  int64_t seen = i < lq ? lk : 0;
  if (p.causal != "none") seen = std::min(seen, i + 1 + (p.causal == "top_left" ? 0 : lk - lq));
  const int64_t first = (b * p.key_heads + head / (p.heads / p.key_heads)) * p.keys;
  std::vector<double> sums(kDepth);
  double total = 0;
  for (int64_t j = 0; j < seen; ++j) {
    double score = 0;
    for (int64_t d = 0; d < kDepth; ++d)
      score += data[0][row * kDepth + d] * data[1][(first + j) * kDepth + d] / std::sqrt(kDepth);
    if (p.softcap > 0) score = p.softcap * std::tanh(score / p.softcap);
    const double weight = std::exp(score + (p.masked ? data[3][head * p.keys + j] : 0));
    total += weight;
    for (int64_t d = 0; d < kDepth; ++d) sums[d] += weight * data[2][(first + j) * kDepth + d];
  }
  for (const double sum : sums) result.push_back(seen > 0 ? static_cast<float>(sum / total) : 0);
}

TEST_P(ExtraOps, AttentionMatchesItsDefinition) {
  for (const Problem& p : std::vector<Problem>{
           {2, 4, 2, 37, 150, "none", {}, {}, 0.5, true},
           {1, 6, 2, 70, 70, "top_left"},
           {2, 3, 1, 33, 20, "bottom_right"},
           {3, 4, 2, 1, 600, "bottom_right", {600, 0, 131}},
           {1, 2, 2, 2, 300, "bottom_right", {77}},
           {3, 4, 2, 40, 200, "bottom_right", {200, 17, 90}, {40, 30, 5}, 0, true}}) {
    const Dims keys{p.batch, p.key_heads, p.keys, kDepth};
    std::vector inputs{model.random({p.batch, p.heads, p.queries, kDepth}), model.random(keys),
                       model.random(keys)};
    if (p.masked) inputs.push_back(model.random({p.heads, 1, p.keys}));
    std::vector<Values> data;
    data.reserve(inputs.size());
    for (const Tensor& input : inputs) data.push_back(model.feeds.at(input.id()).values);
    std::string lengths = "none";
    for (const Values& given : {p.key_lengths, p.query_lengths}) {
      if (given.empty()) continue;
      inputs.push_back(list(given, s32));
      lengths = lengths == "none" ? "key" : "key_and_query";
    }
    Values expected;
    for (int64_t row = 0; row < p.batch * p.heads * p.queries; ++row)
      attend_plainly(p, data, row, expected);
    EXPECT_TRUE(gives(add("ScaledDotProductAttention", inputs,
                          {{"causal", p.causal}, {"lengths", lengths}, {"softcap", p.softcap}}),
                      expected, 1e-5));
  }
}

}  // namespace
}  // namespace harness
