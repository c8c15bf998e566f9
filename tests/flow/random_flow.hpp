// Random graphs of square matrices, with Assign, If, While and Wildcard ops, and the host's
// evaluation of the same steps.
#pragma once

#include <algorithm>
#include <random>

#include "api/api.hpp"

namespace harness {

constexpr int64_t kSide = 4;
const Dims kSquare{kSide, kSide};

using Memory = std::map<uint64_t, Values>;
using OpsByKind = std::map<std::string, std::vector<uint64_t>>;
using Tensors = std::vector<Tensor>;

struct Script {
  void run(Memory& memory) const {
    for (const auto& step : steps) step(memory);
  }
  std::vector<Values> results_in(Memory& memory) const {
    run(memory);
    std::vector<Values> values;
    for (const Tensor& result : results) values.push_back(memory.at(result.id()));
    return values;
  }

  std::vector<std::function<void(Memory&)>> steps;
  Tensors results;
};

inline float host_function(float x) { return 0.25F - x; }

class Writer {
 public:
  Writer(kerf::graph& graph, Tensors visible, std::mt19937& random, int depth, OpsByKind& ops)
      : g_(graph), pool_(std::move(visible)), random_(random), depth_(depth), ops_(ops) {}

  Script write(unsigned ops, size_t results) {
    while (ops-- > 0) add_op();
    while (script_.results.size() < results) script_.results.push_back(pick());
    return script_;
  }

 private:
  // Half of the time, one of the latest.
  Tensor pick() {
    const size_t among = random_() % 2 == 0 ? pool_.size() : std::min<size_t>(pool_.size(), 3);
    return pool_[pool_.size() - 1 - random_() % among];
  }

  using Element = std::function<float(const Values& a, const Values& b, int64_t row, int64_t col)>;
  void define(const Tensor& result, const Tensor& a, const Tensor& b, const Element& element) {
    pool_.push_back(result);
    script_.steps.emplace_back([=](Memory& memory) {
      memory[result.id()] = generate(kSquare, [&](int64_t i) {
        return element(memory.at(a.id()), memory.at(b.id()), i / kSide, i % kSide);
      });
    });
  }

  Tensor noted(const std::string& kind, const Tensor& result) {
    ops_[kind].push_back(g_.producer(result));
    return result;
  }
  Tensor rows(const Tensor& x, int64_t first, int64_t end) {
    return g_.add("Slice", {x}, {{"starts", {first}}, {"ends", {end}}});
  }
  Tensor integer(kerf::graph& in, int64_t value) {
    return in.add("Fill", {}, {{"shape", {1}}, {"integer_value", value}}, kerf::data_type::s64);
  }

  void add_op() {
    const Tensor x = pick(), y = pick();
    const int64_t cut = 1 + random_() % (kSide - 1);
    switch (random_() % (depth_ > 0 ? 11 : 9)) {
      case 0:
      case 1:
        return define(noted("Subtract", g_.add("Subtract", {x, y})), x, y,
                      [](auto& a, auto& b, auto row, auto col) {
                        return a[row * kSide + col] - b[row * kSide + col];
                      });
      case 2:
        return define(g_.add("MatMul", {x, y}), x, y, [](auto& a, auto& b, auto row, auto col) {
          float sum = 0;
          for (int64_t k = 0; k < kSide; ++k) sum += a[row * kSide + k] * b[k * kSide + col];
          return sum;
        });
      case 3:
        return define(g_.add("StaticTranspose", {x}, {{"order", {1, 0}}}), x, x,
                      [](auto& a, auto&, auto row, auto col) { return a[col * kSide + row]; });
      case 4:
        return define(
            g_.add("Add", {x, rows(y, 0, 1)}), x, y,
            [](auto& a, auto& b, auto row, auto col) { return a[row * kSide + col] + b[col]; });
      case 5:
      case 6:
        return define(g_.add("Scatter", {x, integer(g_, cut), rows(y, 0, 1)}), x, y,
                      [cut](auto& a, auto& b, auto row, auto col) {
                        return row == cut ? b[col] : a[row * kSide + col];
                      });
      case 7:
        return define(g_.add("Concat", {rows(x, 0, cut), rows(y, 0, kSide - cut)}, {{"axis", 0}}),
                      x, y, [cut](auto& a, auto& b, auto row, auto col) {
                        return row < cut ? a[row * kSide + col] : b[(row - cut) * kSide + col];
                      });
      case 8: {
        const Tensor result(g_.new_id(), f32, kSquare);
        g_.add_op({g_.new_id(), "Wildcard", {x}, {result}});
        return define(noted("Wildcard", result), x, x, [](auto& a, auto&, auto row, auto col) {
          return host_function(a[row * kSide + col]);
        });
      }
      case 9:
        return add_if();
      default:
        return add_while({x, y}, cut - 1);
    }
  }

  Script nested(kerf::graph& inner, const Tensors& parameters) {
    Tensors visible = pool_;
    visible.insert(visible.end(), parameters.begin(), parameters.end());
    return Writer(inner, visible, random_, depth_ - 1, ops_).write(random_() % 4, 2);
  }

  void add_if() {
    const int64_t choice = random_() % 2;
    std::array<Script, 2> branches;
    const Tensors outputs = g_.add_if(
        g_.add("Less", {integer(g_, choice), integer(g_, 1)}),
        [&](kerf::graph& inner) { return (branches[0] = nested(inner, {})).results; },
        [&](kerf::graph& inner) { return (branches[1] = nested(inner, {})).results; });
    pool_.insert(pool_.end(), outputs.begin(), outputs.end());
    script_.steps.emplace_back([=](Memory& memory) {
      const std::vector<Values> values = branches.at(choice).results_in(memory);
      for (size_t i = 0; i < values.size(); ++i) memory[outputs[i].id()] = values[i];
    });
  }

  void add_while(const Tensors& initial, int64_t turns) {
    Script body;
    Tensors parameters;
    const Tensors outputs = g_.add_while(
        {initial[0], initial[1], integer(g_, 0)},
        [&](kerf::graph& inner, const Tensors& now) {
          return inner.add("Less", {now[2], integer(inner, turns)});
        },
        [&](kerf::graph& inner, const Tensors& now) {
          parameters = {now[0], now[1]};
          body = nested(inner, parameters);
          return Tensors{body.results[0], body.results[1],
                         inner.add("Add", {now[2], integer(inner, 1)})};
        });
    pool_.insert(pool_.end(), outputs.begin(), outputs.begin() + 2);
    script_.steps.emplace_back([=](Memory& memory) {
      std::vector<Values> values{memory.at(initial[0].id()), memory.at(initial[1].id())};
      for (int64_t turn = 0; turn < turns; ++turn) {
        for (size_t i = 0; i < values.size(); ++i) memory[parameters[i].id()] = values[i];
        values = body.results_in(memory);
      }
      for (size_t i = 0; i < values.size(); ++i) memory[outputs[i].id()] = values[i];
    });
  }

  kerf::graph& g_;
  Tensors pool_;
  std::mt19937& random_;
  int depth_;
  OpsByKind& ops_;
  Script script_;
};

struct RandomFlow {
  RandomFlow(std::mt19937& random, int depth) {
    const Script script = Writer(graph, states, random, depth, ops).write(1 + random() % 8, 4);
    for (size_t i = 0; i < states.size(); ++i) {
      graph.assign(states[i], script.results[i]);
      before[states[i].id()] = noise(kSquare, random());
    }
    if (std::ranges::count(states, script.results[3].id(), &Tensor::id) == 0) {
      graph.add_op({graph.new_id(), "End", {script.results[3]}});
    }
    after = before;
    assigned = script.results_in(after);
  }

  kerf::graph graph;
  Tensors states{graph.input(f32, kSquare), graph.input(f32, kSquare), graph.input(f32, kSquare)};
  OpsByKind ops{{"Subtract", {}}, {"Wildcard", {}}};  // in nested graphs too
  Memory before;
  Memory after;                  // with the states as they were
  std::vector<Values> assigned;  // to each state
};

}  // namespace harness
