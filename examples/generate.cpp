// Greedy decoding with a KV cache that is updated in place: first with one run for each token, then
// with a While op that makes all the tokens in one run.
#include <algorithm>
#include <cstdio>

#include "decoder.hpp"

namespace {

using decoder::s64;
using decoder::tensor;
using Tokens = std::vector<std::int64_t>;

constexpr std::int64_t token_count = 256;

// Attention multiplies even the hidden values, by 0, so a new cache must hold numbers.
std::vector<kerf::tensor> empty_caches(const decoder::model& model, const kerf::engine& cpu) {
  std::vector<kerf::tensor> caches;
  for (const tensor& cache : model.caches) {
    std::fill_n(caches.emplace_back(kerf::tensor::allocate(cache, cpu)).data<char>(), cache.bytes(),
                0);
  }
  return caches;
}

Tokens one_run_for_each(const kerf::engine& cpu, kerf::stream& stream) {
  kerf::graph g;
  const decoder::model model(g, {});
  const tensor token = g.input(s64, {1}), position = g.input(s64, {1});
  const decoder::step next = model.add_step(g, token, position, model.caches);
  g.assign(token, next.token);
  g.assign(position, next.position);
  for (std::size_t i = 0; i < model.caches.size(); ++i) g.assign(model.caches[i], next.caches[i]);

  kerf::executable_options options;
  options.constants = model.constants;
  const kerf::executable step(g, cpu, options);
  for (const kerf::state_info& state : step.plan().states()) std::puts(state.description.c_str());

  std::int64_t latest = 0, length = 0;
  std::vector<kerf::tensor> state = empty_caches(model, cpu);
  state.insert(state.end(), {{token, cpu, &latest}, {position, cpu, &length}});
  Tokens tokens;
  while (length < token_count) {
    step.run(stream, state, {});
    stream.wait();
    tokens.push_back(latest);
  }
  return tokens;
}

Tokens one_run_for_all(const kerf::engine& cpu, kerf::stream& stream) {
  kerf::graph g;
  const decoder::model model(g, {});
  const tensor count = g.input(s64, {1}), text = g.input(s64, {token_count});
  const tensor zero = g.add("Fill", {}, {{"shape", {1}}}, s64);
  // The loop's values: the token, its position, the text so far, and the caches.
  std::vector<tensor> first{zero, zero, text};
  first.insert(first.end(), model.caches.begin(), model.caches.end());
  const std::vector<tensor> last = g.add_while(
      first,
      [&](kerf::graph& test, const std::vector<tensor>& now) {
        return test.add("Less", {now[1], count});
      },
      [&](kerf::graph& body, const std::vector<tensor>& now) {
        const decoder::step next =
            model.add_step(body, now[0], now[1], {now.begin() + 3, now.end()});
        std::vector<tensor> values{next.token, next.position,
                                   body.add("Scatter", {now[2], now[1], next.token})};
        values.insert(values.end(), next.caches.begin(), next.caches.end());
        return values;
      });
  for (std::size_t i = 2; i < last.size(); ++i) g.assign(first[i], last[i]);

  kerf::executable_options options;
  options.constants = model.constants;
  Tokens tokens(token_count);
  std::vector<kerf::tensor> state = empty_caches(model, cpu);
  state.insert(state.end(), {{count, cpu, &token_count}, {text, cpu, tokens.data()}});
  std::int64_t latest = 0, length = 0;
  kerf::executable(g, cpu, options)
      .run(stream, state, {{last[0], cpu, &latest}, {last[1], cpu, &length}});
  stream.wait();
  return tokens;
}

}  // namespace

int main() {
  try {
    const kerf::engine cpu(kerf::engine_kind::cpu);
    kerf::stream stream(cpu);
    const Tokens tokens = one_run_for_each(cpu, stream);
    for (const std::int64_t token : tokens) std::printf("%d ", int(token));
    const bool same = tokens == one_run_for_all(cpu, stream);
    std::printf("\nthe While op gave %s tokens\n", same ? "the same" : "other");
    return same ? 0 : 1;
  } catch (const kerf::error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
