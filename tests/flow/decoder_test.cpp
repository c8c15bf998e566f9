// A decoder's KV cache and an optimiser's weights, against plain loops in double precision.
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "api/api.hpp"
#include "decoder.hpp"

namespace harness {
namespace {

using Row = std::vector<double>;
constexpr int64_t kTokens = 256;

class ReferenceDecoder {
 public:
  explicit ReferenceDecoder(const decoder::model& model)
      : keys(model.layers.size()), values(model.layers.size()), model_(model), size_(model.size) {}

  Row logits_after(int64_t token) {
    const float* embedded = model_.embedding.data<float>() + token * size_.width();
    Row x(embedded, embedded + size_.width());
    for (size_t layer = 0; layer < model_.layers.size(); ++layer) {
      const decoder::layer& w = model_.layers[layer];
      const size_t position = keys[layer].size();
      Row input = normed(x);
      keys[layer].push_back(rotated(times(input, w.key), position));
      values[layer].push_back(times(input, w.value));
      add(x, times(attended(rotated(times(input, w.query), position), layer), w.out));
      input = normed(x);
      Row hidden = times(input, w.up);
      const Row gate = times(input, w.gate);
      for (size_t i = 0; i < hidden.size(); ++i) hidden[i] *= gate[i] / (1 + std::exp(-gate[i]));
      add(x, times(hidden, w.down));
    }
    return times(normed(x), model_.unembedding);
  }

  std::vector<std::vector<Row>> keys, values;  // by layer and position

 private:
  static void add(Row& x, const Row& y) { std::ranges::transform(x, y, x.begin(), std::plus()); }

  static Row normed(Row x) {
    const double mean = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / std::ssize(x);
    for (double& value : x) value /= std::sqrt(mean + 1e-5);
    return x;
  }

  static Row times(const Row& x, const kerf::tensor& weights) {
    Row y(weights.logical().dims()[1]);
    const float* w = weights.data<float>();
    for (const double factor : x) {
      for (double *sum = y.data(), *end = sum + y.size(); sum < end; ++sum) *sum += factor * *w++;
    }
    return y;
  }

  Row rotated(Row x, size_t position) const {
    const int64_t half = size_.head / 2;
    for (int64_t head = 0; head < std::ssize(x); head += size_.head) {
      for (int64_t i = 0; i < half; ++i) {
        const double angle = double(position) / std::pow(1e4, double(i) / double(half));
        const double a = x[head + i], b = x[head + half + i];
        x[head + i] = a * std::cos(angle) - b * std::sin(angle);
        x[head + half + i] = a * std::sin(angle) + b * std::cos(angle);
      }
    }
    return x;
  }

  Row attended(const Row& queries, size_t layer) const {
    Row result(queries.size());
    for (int64_t head = 0; head < size_.heads; ++head) {
      const int64_t shared = head / (size_.heads / size_.kv_heads) * size_.head;
      const double* query = &queries[head * size_.head];
      double* out = &result[head * size_.head];
      double total = 0;
      for (size_t at = 0; at < keys[layer].size(); ++at) {
        const double score =
            std::inner_product(query, query + size_.head, &keys[layer][at][shared], 0.0);
        const double weight = std::exp(score / std::sqrt(double(size_.head)));
        const double* value = &values[layer][at][shared];
        total += weight;
        for (int64_t i = 0; i < size_.head; ++i) out[i] += weight * value[i];
      }
      for (int64_t i = 0; i < size_.head; ++i) out[i] /= total;
    }
    return result;
  }

  const decoder::model& model_;
  decoder::sizes size_;
};

// Only the rows of the first kTokens tokens can be read or written, so a copy would crash.
kerf::tensor fenced_cache(const Tensor& cache, const kerf::engine& cpu,
                          std::vector<std::shared_ptr<void>>& mappings) {
  const size_t bytes = cache.bytes();
  void* memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mappings.emplace_back(memory, [bytes](void* data) { munmap(data, bytes); });
  for (size_t head = 0; head < bytes; head += bytes / cache.dims()[1]) {
    EXPECT_EQ(mprotect(static_cast<char*>(memory) + head, kTokens * cache.dims()[3] * sizeof(float),
                       PROT_READ | PROT_WRITE),
              0);
  }
  return {cache, cpu, memory};
}

uint64_t bytes_written(const kerf::plan& plan) {
  uint64_t bytes = 0;
  for (const kerf::step_info& step : plan.steps()) bytes += step.bytes_written;
  return bytes;
}

struct Decoder {
  explicit Decoder(int64_t capacity, bool assigns_caches = true)
      : model(g, {.capacity = capacity}), next(model.add_step(g, token, position, model.caches)) {
    g.assign(token, next.token);
    g.assign(position, next.position);
    g.mark_output(next.logits);
    for (size_t i = 0; assigns_caches && i < model.caches.size(); ++i) {
      g.assign(model.caches[i], next.caches[i]);
    }
  }

  kerf::executable compile(const Setting& setting = {}) const {
    return {g,
            kerf::engine(setting.engine),
            {.policy = setting.policy,
             .force_large_partition = setting.force_large_partition,
             .constants = model.constants}};
  }

  kerf::graph g;
  Tensor token = g.input(decoder::s64, {1}), position = g.input(decoder::s64, {1});
  decoder::model model;
  decoder::step next;
};

using State = Api;

TEST_F(State, DecoderGenerates256TokensAndTouchesOnlyTheirRowsOfTheCache) {
  const Decoder decoder(4096);
  const decoder::sizes& size = decoder.model.size;
  ReferenceDecoder reference(decoder.model);
  std::vector<Values> expected;
  std::vector<int64_t> tokens{0};
  while (std::ssize(expected) < kTokens) {
    const Row logits = reference.logits_after(tokens.back());
    expected.emplace_back(logits.begin(), logits.end());
    tokens.push_back(std::ranges::max_element(logits) - logits.begin());
  }
  ASSERT_GT(std::set(tokens.begin(), tokens.end()).size(), 20U);

  for (const kerf::policy policy : {kerf::policy::max, kerf::policy::fusion, kerf::policy::debug}) {
    const kerf::executable step = decoder.compile({.policy = policy});
    int64_t token = 0, position = 0;
    std::vector<std::shared_ptr<void>> mappings;
    std::vector<kerf::tensor> inputs;
    for (const Tensor& cache : decoder.model.caches) {
      inputs.push_back(fenced_cache(cache, cpu, mappings));
    }
    inputs.insert(inputs.end(), {{decoder.token, cpu, &token}, {decoder.position, cpu, &position}});
    Values logits(size.vocabulary);
    for (int64_t at = 0; at < kTokens; ++at) {
      step.run(stream, inputs, {{decoder.next.logits, cpu, logits.data()}});
      ASSERT_TRUE(same(logits, expected[at], 1e-4F)) << "at " << at;
      ASSERT_EQ(token, tokens[at + 1]);
    }
    EXPECT_EQ(position, kTokens);
    const float* last_head = inputs[2].data<float>() + size.capacity * size.head;
    const Row& last_keys = reference.keys[1].back();
    EXPECT_TRUE(same({last_head + (kTokens - 1) * size.head, last_head + kTokens * size.head},
                     {last_keys.begin() + size.head, last_keys.end()}, 1e-4F));
  }
}

TEST_F(State, DecoderStepWritesTheSameBytesWhateverTheCapacity) {
  const Decoder large(8192);
  const kerf::plan plan = large.compile().plan();
  const size_t cache_bytes = large.model.caches[0].bytes();
  EXPECT_EQ(bytes_written(plan), bytes_written(Decoder(256).compile().plan()));
  EXPECT_LT(bytes_written(plan), cache_bytes / 16);
  EXPECT_LT(plan.scratch_bytes(), cache_bytes / 4);
  ASSERT_EQ(plan.states().size(), 6U);
  for (const kerf::state_info& state : plan.states()) {
    // The second layer's Scatter needs the old position after the first's attention got the new.
    EXPECT_EQ(state.in_place, state.tensor_id != large.position.id()) << state.description;
  }
  EXPECT_GT(bytes_written(Decoder(8192, false).compile().plan()), 4 * cache_bytes);
}

TEST_F(State, GradientDescentUpdatesTheWeightsInTheGradientsEpilogue) {
  constexpr int64_t kBatch = 600, kIn = 37, kOut = 83;
  const Tensor x = g.input(f32, {kBatch, kIn}), error = g.input(f32, {kBatch, kOut});
  const Tensor w = g.input(f32, {kIn, kOut});
  g.assign(w, g.add("Subtract", {w, g.add("MatMul", {x, error}, {{"transpose_a", true}})}));
  const Values inputs = noise(x.dims(), 1), errors = noise(error.dims(), 2);
  Values weights = noise(w.dims(), 3);
  const Values expected = generate(w.dims(), [&](int64_t i) {
    float value = weights[i];
    for (int64_t row = 0; row < kBatch; ++row) {
      value -= inputs[row * kIn + i / kOut] * errors[row * kOut + i % kOut];
    }
    return value;
  });
  kerf::executable(g, cpu).run(
      stream, {{x, cpu, inputs.data()}, {error, cpu, errors.data()}, {w, cpu, weights.data()}}, {});
  EXPECT_TRUE(same(weights, expected));
}

TEST_F(State, AdamUpdatesItsWeightsAndMomentsInOneStepWithoutScratch) {
  const Dims dims{33, 70};
  const Tensor w = g.input(f32, dims), m = g.input(f32, dims), v = g.input(f32, dims);
  const Tensor gradient = g.input(f32, dims);
  const auto number = [&](float x) { return g.add("Fill", {}, {{"shape", {1}}, {"value", x}}); };
  const auto scaled = [&](const Tensor& x, float by) { return g.add("Multiply", {x, number(by)}); };
  const Tensor new_m = g.add("Add", {scaled(m, 0.9F), scaled(gradient, 0.1F)});
  const Tensor new_v = g.add("Add", {scaled(v, 0.99F), scaled(g.add("Square", {gradient}), 0.01F)});
  const Tensor root = g.add("Add", {g.add("Sqrt", {new_v}), number(1e-3F)});
  g.assign(w, g.add("Subtract", {w, scaled(g.add("Divide", {new_m, root}), 0.01F)}));
  g.assign(m, new_m);
  g.assign(v, new_v);

  const kerf::partition whole = g.partition(cpu).at(0);
  EXPECT_TRUE(whole.outputs().empty());
  EXPECT_EQ(whole.written_input_ids().size(), 3U);
  const kerf::compiled_partition step = whole.compile(cpu);
  EXPECT_EQ(step.steps().size(), 1U) << step.description();
  EXPECT_LT(step.scratch_bytes(), w.bytes());
  Values weights = noise(dims, 1), first(weights.size()), second(weights.size());
  Row exact(weights.begin(), weights.end()), exact_m(exact.size()), exact_v(exact.size());
  for (unsigned turn = 0; turn < 10; ++turn) {
    const Values slope = noise(dims, 2 + turn);
    step.execute(stream,
                 {{w, cpu, weights.data()},
                  {m, cpu, first.data()},
                  {v, cpu, second.data()},
                  {gradient, cpu, slope.data()}},
                 {});
    for (size_t i = 0; i < exact.size(); ++i) {
      exact_m[i] = 0.9 * exact_m[i] + 0.1 * slope[i];
      exact_v[i] = 0.99 * exact_v[i] + 0.01 * slope[i] * slope[i];
      exact[i] -= 0.01 * exact_m[i] / (std::sqrt(exact_v[i]) + 1e-3);
    }
  }
  EXPECT_TRUE(same(weights, {exact.begin(), exact.end()}, 1e-5F));
  EXPECT_TRUE(same(first, {exact_m.begin(), exact_m.end()}, 1e-5F));
  EXPECT_TRUE(same(second, {exact_v.begin(), exact_v.end()}, 1e-5F));
}

}  // namespace
}  // namespace harness
