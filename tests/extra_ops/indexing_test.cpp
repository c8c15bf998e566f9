#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "extra_ops/example.hpp"

namespace harness {
namespace {

// Just outside an axis of 3, far enough to reach a guard page, and the lowest s32.
const Values kOutside{3, -4, 500, -500, 1e9, -0x1p31F};

TEST_P(ExtraOps, GatherLooksUpSlices) {
  for (const auto type : {f32, bf16, s8, s64}) {
    EXPECT_TRUE(
        gives(add("Gather", {counted({3, 2}, type), model.input({2, 2}, {2, 0, -1, -3}, s64)}),
              {4, 5, 0, 1, 4, 5, 0, 1}));
    EXPECT_TRUE(
        gives(add("Gather", {counted({2, 3}, type, {1, 4}), list({2, 1}, s32)}, {{"axis", -1}}),
              {2, 1, 5, 4}));
  }
  EXPECT_TRUE(gives(add("Gather", {list({7, 8}), model.input({}, {1}, s32)}), {8}));
  EXPECT_TRUE(gives(add("Gather", {counted({3, 2}), list({}, s32)}), {}));
  EXPECT_TRUE(gives(add("GatherElements",
                        {counted({3, 3}), model.input({2, 2}, {2, 0, -2, 1}, s64)}, {{"axis", 1}}),
                    {2, 0, 4, 4}));
}

TEST_P(ExtraOps, AnIndexOutOfRangeReadsZeroAndWritesNothing) {
  for (const auto type : {s32, s64}) {
    for (const int64_t axis : {0, 1}) {
      const Attributes along{{"axis", axis}};
      const Dims dims = axis == 0 ? Dims{6, 3} : Dims{3, 6};
      const auto ones = [&] { return model.input({3, 3}, {1}); };
      const auto spread = [&] {
        return model.input(dims, generate(dims, [](int64_t i) { return kOutside[i % 6]; }), type);
      };
      EXPECT_TRUE(gives(add("Gather", {ones(), list(kOutside, type)}, along), {0}));
      EXPECT_TRUE(gives(add("GatherElements", {ones(), spread()}, along), {0}));
      EXPECT_TRUE(gives(add("Scatter", {ones(), list(kOutside, type), counted(dims)}, along), {1}));
      EXPECT_TRUE(gives(add("ScatterElements", {ones(), spread(), counted(dims)}, along), {1}));
    }
  }
  // The low 32 bits of these would be in range.
  const Dims extremes{INT64_MIN, INT64_MAX, int64_t{1} << 32, 1};
  EXPECT_EQ(exactly("Gather", {{5, 6}, extremes}, s64), (Dims{0, 0, 0, 6}));
  EXPECT_EQ(exactly("Scatter", {{5, 6}, extremes, {1, 2, 3, 4}}, s64), (Dims{5, 4}));
  EXPECT_TRUE(gives(add("Gather", {counted({0, 2}, s32), list({0, -1}, s32)}), {0, 0, 0, 0}));
  EXPECT_TRUE(gives(add("Scatter", {counted({0}), list({0}, s32), list({1})}), {}));
}

TEST_P(ExtraOps, ScatterKeepsTheLastUpdateOrAddsThemAll) {
  const Values updates{10, 11, 20, 21, 30, 31};
  for (const auto type : {f32, f16, s32, s64}) {
    const auto operands = [&] {
      return std::vector{counted({3, 2}, type), list({2, 0, -1}, s64),
                         model.input({3, 2}, updates, type)};
    };
    EXPECT_TRUE(gives(add("Scatter", operands()), {20, 21, 2, 3, 30, 31}));
    EXPECT_TRUE(gives(add("Scatter", operands(), {{"reduction", "add"}}), {20, 22, 2, 3, 44, 47}));
  }
  EXPECT_TRUE(
      gives(add("Scatter", {counted({3}, u8), model.input({}, {1}, s32), model.input({}, {9}, u8)}),
            {0, 9, 2}));
  EXPECT_TRUE(gives(add("Scatter", {counted({2}), list({}, s32), list({})}), {0, 1}));
  EXPECT_TRUE(gives(add("ScatterElements",
                        {counted({3, 3}), model.input({2, 2}, {2, 0, 1, 1}, s32),
                         model.input({2, 2}, {10, 20, 30, 40})},
                        {{"axis", 1}}),
                    {20, 1, 10, 3, 40, 5, 6, 7, 8}));
  // In bf16, 256 + 1 is 256.
  EXPECT_TRUE(gives(add("Scatter", {list({256}, bf16), list({0, 0}, s32), list({1, 1}, bf16)},
                        {{"reduction", "add"}}),
                    {258}));
}

TEST_P(ExtraOps, ThreadsShareLargeGathersAndScatters) {
  const int64_t rows = 300;
  const int64_t width = 333;
  const auto indices = [&] {
    return list(generate({rows}, [](int64_t i) { return static_cast<float>(i * 7 % 3); }), s32);
  };
  EXPECT_TRUE(gives(add("Gather", {counted({3, width}), indices()}),
                    generate({rows, width}, [&](int64_t i) {
                      return static_cast<float>(i / width * 7 % 3 * width + i % width);
                    })));
  EXPECT_TRUE(gives(
      add("Scatter",
          {add("Fill", {}, {{"shape", {3, width}}}), indices(), model.input({rows, width}, {1})},
          {{"reduction", "add"}}),
      {100}));
}

TEST_P(ExtraOps, AKvCacheIsUpdatedInPlace) {
  const Tensor cache = counted({2, 1, 3, 2});
  const Tensor updated = add(
      "ScatterElements",
      {cache, model.input({2, 1, 1, 1}, {2, 0}, s32), model.input({2, 1, 1, 2}, {-1, -2, -3, -4})},
      {{"axis", 2}});
  Runner runner(model, GetParam(), {.first_inplace_pair = 0});
  EXPECT_TRUE(same(runner.execute().read(updated), {0, 1, 2, 3, -1, -2, -3, -4, 8, 9, 10, 11}));
  if (!GetParam().force_large_partition) {
    EXPECT_EQ(runner.data(updated), runner.data(cache));
    EXPECT_EQ(runner.stages().front().compiled.main_step_count(), 1U);
  }
}

// One step of decoding. The caches' other rows are read-only, so a copy would crash.
TEST_P(ExtraOps, DecodingWritesOnlyTheNewRowsOfItsCaches) {
  if (GetParam().engine != kerf::engine_kind::cpu || GetParam().force_large_partition) {
    GTEST_SKIP() << "this needs host memory and a plan that may work in place";
  }
  const Dims dims{1, 2, 4096, 16};
  const Tensor position = list({4095}, s64);
  const std::vector caches{model.input(dims, {0}), model.input(dims, {1})};
  const Tensor key = add("RotaryEmbedding", {model.input({1, 2, 1, 16}, {9}), model.input({8}, {1}),
                                             model.input({8}, {0})});
  const Tensor keys = add("Scatter", {caches[0], position, key}, {{"axis", 2}});
  const Tensor values =
      add("Scatter", {caches[1], position, model.input({1, 2, 1, 16}, {7})}, {{"axis", 2}});
  const Tensor result =
      add("ScaledDotProductAttention",
          {model.input({1, 4, 1, 16}, {1}), keys, values, list({4096}, s32)}, {{"lengths", "key"}});
  model.mark_output(keys);
  model.mark_output(values);
  const Runner runner(model, GetParam(), {Placement::at_start, 0});
  ASSERT_EQ(runner.data(keys), runner.data(caches[0]));
  ASSERT_EQ(runner.data(values), runner.data(caches[1]));
  for (const Tensor& cache : caches) ASSERT_EQ(mprotect(runner.data(cache), 65536, PROT_READ), 0);
  const kerf::engine engine(kerf::engine_kind::cpu);
  kerf::stream stream(engine);
  const auto bound = [&](const std::vector<Tensor>& ports) {
    std::vector<kerf::tensor> tensors;
    tensors.reserve(ports.size());
    for (const Tensor& port : ports) tensors.emplace_back(port, engine, runner.data(port));
    return tensors;
  };
  for (const auto& [partition, compiled] : runner.stages()) {
    compiled.execute(stream, bound(compiled.inputs()), bound(compiled.outputs()));
  }
  stream.wait();
  EXPECT_TRUE(same(runner.read(result), {7}, 1e-6));
}

TEST_P(ExtraOps, ArgMaxGivesTheFirstOfEqualsAndAnyNaN) {
  const Values rows{1, 3, 3, 0, 2, kNaN, 9, kNaN, -0.0F, 0, -1, -1};
  EXPECT_TRUE(gives(add("ArgMax", {model.input({3, 4}, rows)}, {{"axis", 1}}), {1, 1, 0}));
  EXPECT_TRUE(
      gives(add("ArgMin", {model.input({3, 4}, rows, f16)}, {{"axis", 1}}, s32), {3, 1, 2}));
  EXPECT_TRUE(gives(add("ArgMax", {model.input({3, 4}, rows)}), {1, 1, 1, 1}));
  EXPECT_TRUE(gives(add("ArgMax", {list({0, 1, 9}, boolean)}), {1}));
  EXPECT_EQ(exactly("ArgMax", {{INT64_MIN, INT64_MAX - 1, INT64_MAX}}, s64), Dims{2});
  EXPECT_EQ(exactly("ArgMin", {{0, INT32_MIN + 1, INT32_MIN}}, s32), Dims{2});
}

TEST_P(ExtraOps, ArgMaxOverChannels) {
  const Dims dims{2, 3, 150};
  Values scores = generate(dims, [](int64_t i) { return i / 150 % 3 >= i % 3 ? 1.0F : -1.0F; });
  Values classes = generate({300}, [](int64_t i) { return static_cast<float>(i % 3); });
  scores[300] = kNaN;
  classes[0] = 2;
  for (const auto type : {f32, f16}) {
    EXPECT_TRUE(gives(add("ArgMax", {model.input(dims, scores, type)}, {{"axis", 1}}), classes));
  }
}

TEST_P(ExtraOps, TopKRanksNaNHighest) {
  const Values row{2, kNaN, 5, kInfinity, 5, -1};
  EXPECT_TRUE(gives(model.add_multi("TopK", {list(row)}, 2, {{"k", 4}}),
                    {{kNaN, kInfinity, 5, 5}, {1, 3, 2, 4}}));
  EXPECT_TRUE(gives(model.add_multi("TopK", {list(row)}, 2, {{"k", 6}, {"largest", false}}),
                    {{-1, 2, 5, 5, kInfinity, kNaN}, {5, 0, 2, 4, 3, 1}}));
  EXPECT_TRUE(gives(model.add_multi("TopK", {counted({3, 2}, s32)}, 2, {{"k", 2}, {"axis", 0}}),
                    {{4, 5, 2, 3}, {2, 2, 1, 1}}));
  EXPECT_TRUE(gives(model.add_multi("TopK", {list(row)}, 2, {{"k", 0}}), {Values(), Values()}));
}

// The first `k` positions of each row, by a stable sort.
Values sorted_positions(const Values& values, int64_t length, int64_t k, bool largest) {
  Values result;
  for (auto row = values.begin(); row != values.end(); row += length) {
    std::vector<int> order(length);
    std::iota(order.begin(), order.end(), 0);
    const auto less = [&](int a, int b) { return !std::isnan(row[a]) && !(row[a] >= row[b]); };
    std::ranges::stable_sort(order,
                             [&](int a, int b) { return largest ? less(b, a) : less(a, b); });
    result.insert(result.end(), order.begin(), order.begin() + k);
  }
  return result;
}

TEST_P(ExtraOps, LongRowsRankAsASortDoes) {
  std::mt19937 random(3);
  for (const Dims& dims : {Dims{1, 40003}, Dims{7, 1300}, Dims{2, 256}}) {
    Values values =
        generate(dims, [&](int64_t) { return static_cast<float>(random() % 2000) - 1000; });
    values.back() = 1500;
    values[130] = -1500;
    values[131] = kNaN;
    for (const int64_t k : {1, 5, 150}) {
      for (const bool largest : {true, false}) {
        const Tensor source =
            k == 5 ? model.input(dims, values, f16, {1, dims[0]}) : model.input(dims, values);
        EXPECT_TRUE(gives(model.add_multi("TopK", {source}, 2, {{"k", k}, {"largest", largest}})[1],
                          sorted_positions(values, dims[1], k, largest)));
      }
    }
  }
}

TEST_P(ExtraOps, CumSumRunsEitherWay) {
  const Values row{1, 2, 3};
  EXPECT_TRUE(gives(add("CumSum", {list(row)}, {{"axis", 0}}), {1, 3, 6}));
  EXPECT_TRUE(
      gives(add("CumSum", {list(row, s32)}, {{"axis", 0}, {"exclusive", true}}), {0, 1, 3}));
  EXPECT_TRUE(gives(add("CumSum", {list(row, s64)}, {{"axis", 0}, {"reverse", true}}), {6, 5, 3}));
  EXPECT_TRUE(
      gives(add("CumSum", {list(row, f16)}, {{"axis", 0}, {"exclusive", true}, {"reverse", true}}),
            {5, 3, 0}));
  EXPECT_TRUE(gives(add("CumSum", {list({256, 1, 1}, bf16)}, {{"axis", 0}}), {256, 256, 258}));
  EXPECT_EQ(exactly("CumSum", {{INT32_MAX, 1}}, s32, {{"axis", 0}}), (Dims{INT32_MAX, INT32_MIN}));
  const Dims dims{3, 43, 301};
  for (const int64_t axis : {1, 2}) {
    EXPECT_TRUE(gives(add("CumSum", {model.input(dims, {1})}, {{"axis", axis}}),
                      generate(dims, [&](int64_t i) {
                        return static_cast<float>(1 + (axis == 1 ? i / 301 % 43 : i % 301));
                      })));
  }
}

TEST_P(ExtraOps, IndexingWorksAtRankTwelve) {
  const Dims dims{2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 1};
  const Tensor picked = add("Gather", {counted(dims), list({2, 0, 1}, s32)}, {{"axis", 5}});
  const Tensor sums = add("CumSum", {picked}, {{"axis", 0}});
  EXPECT_TRUE(gives(model.add_multi("TopK", {sums}, 2, {{"axis", 5}, {"k", 2}}),
                    {{2, 1, 7, 5}, {0, 2, 0, 2}}));
}

}  // namespace
}  // namespace harness
