// Pitfalls in what outlives a call: caches, threads, host scalars and the locale.
#include <omp.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <thread>

#include "pitfalls/pitfall.hpp"

namespace harness {
namespace {

// A model's compiled partitions on one engine, run on memory that the test owns.
class Program {
 public:
  Program(const kerf::graph& graph, const Setting& setting) : engine(setting.engine) {
    for (const kerf::partition& partition : graph.partition(engine, setting.policy)) {
      stages_.push_back(partition.compile(engine, {setting.force_large_partition}));
    }
  }

  // Queues it, and returns all the tensors, by id.
  std::map<uint64_t, kerf::tensor> queue(kerf::stream& stream,
                                         const std::map<uint64_t, const void*>& data) const {
    std::map<uint64_t, kerf::tensor> tensors;
    const auto bind = [&](const std::vector<Tensor>& ports) {
      std::vector<kerf::tensor> result;
      for (const Tensor& port : ports) {
        kerf::tensor& tensor = tensors[port.id()];
        if (data.contains(port.id())) tensor = {port, engine, data.at(port.id())};
        if (!tensor) tensor = kerf::tensor::allocate(port, engine);
        result.push_back(tensor);
      }
      return result;
    };
    for (const auto& stage : stages_)
      stage.execute(stream, bind(stage.inputs()), bind(stage.outputs()));
    return tensors;
  }

  Values run(const std::map<uint64_t, const void*>& data, const Tensor& result) const {
    kerf::stream stream(engine);
    const auto tensors = queue(stream, data);
    const kerf::tensor& made = tensors.at(result.id());
    Values values(element_count(result.dims()));
    stream.copy({made.logical(), kerf::engine(kerf::engine_kind::cpu), values.data()}, made);
    stream.wait();
    return values;
  }

  kerf::engine engine;

 private:
  std::vector<kerf::compiled_partition> stages_;
};

// x[rows, width] times a constant [width, width], `depth` times over.
struct Layers {
  Layers(int64_t rows, int64_t width, int depth = 1)
      : x(graph.input(f32, {rows, width})), w(graph.constant(f32, {width, width})), y(x) {
    for (int i = 0; i < depth; ++i) y = graph.add("MatMul", {y, w});
  }
  Values run(const Program& program, const Values& input, const Values& weights) const {
    return program.run({{x.id(), input.data()}, {w.id(), weights.data()}}, y);
  }

  kerf::graph graph;
  Tensor x, w, y;
};

TEST_P(Pitfall, StaleConstants) {
  const Layers layers(1, 64);
  const Values ones(64, 1), twos(4096, 2);
  Values weights(4096, 1);
  std::optional<Program> first(std::in_place, layers.graph, GetParam());
  EXPECT_TRUE(same(layers.run(*first, ones, weights), {64}));
  const Program second(layers.graph, GetParam());
  EXPECT_TRUE(same(layers.run(second, ones, twos), {128}));

  first.reset();
  std::ranges::fill(weights, 3);
  EXPECT_TRUE(same(layers.run(Program(layers.graph, GetParam()), ones, weights), {192}));
  EXPECT_TRUE(same(layers.run(second, ones, twos), {128}));
}

TEST_P(Pitfall, OneCompiledPartitionWithTwoSetsOfConstants) {
  const Layers layers(1, 64);
  const Values ones(4096, 1), twos(4096, 2);
  const Program program(layers.graph, GetParam());
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(same(layers.run(program, ones, ones), {64}));
    EXPECT_TRUE(same(layers.run(program, ones, twos), {128}));
  }
}

TEST_P(Pitfall, EveryConstantOfEveryPatternIsInvalidated) {
  for (Sample& sample : samples()) {
    Runner runner(sample.model, GetParam());
    runner.execute();
    for (auto& [id, feed] : sample.model.feeds) {
      if (feed.tensor.property() != kConstant) continue;
      for (float& value : feed.values) value *= -0.5f;
      runner.write(feed.tensor, feed.values);
      kerf::invalidate_constants(runner.data(feed.tensor), feed.tensor.bytes());
      EXPECT_TRUE(gives(sample.model, sample.result, runner.execute().read(sample.result)))
          << sample.name << ", tensor " << id;
    }
  }
}

// Each graph has the same ids, and all stay compiled.
TEST_P(Pitfall, ACacheKeyMissesAField) {
  std::vector<Runner> alive;
  const auto result = [&](const std::function<Tensor(Model&)>& build) {
    Model m;
    const Tensor y = build(m);
    // Another engine has the same graph in the caches first.
    Setting on_cpu = GetParam();
    on_cpu.engine = kerf::engine_kind::cpu;
    alive.emplace_back(m, on_cpu).execute();
    return alive.emplace_back(m, GetParam()).execute().read(y);
  };
  for (const kerf::data_type type : {f32, bf16, f16}) {
    for (const Dims& strides : {Dims{2, 1}, Dims{1, 2}, Dims{4, 2}}) {
      const auto build = [&](Model& m) {
        return m.add("ReLU", {m.input({2, 2}, {1, 2, 3, 4}, type, strides)});
      };
      EXPECT_TRUE(same(result(build), {1, 2, 3, 4})) << text(strides);
    }
  }
  for (const float slope : {0.1f, 0.2f, 0.20000002f}) {
    const auto build = [&](Model& m) {
      return m.add("LeakyReLU", {m.input({1}, {-8})}, {{"alpha", slope}});
    };
    EXPECT_TRUE(same(result(build), {-8 * slope}));
  }
  for (const bool swapped : {false, true}) {
    const auto build = [&](Model& m) {
      const Tensor a = m.input({1}, {5}), b = m.input({1}, {3});
      return m.add("Subtract", {swapped ? b : a, swapped ? a : b});
    };
    EXPECT_TRUE(same(result(build), {swapped ? -2.f : 2.f}));
  }
  for (const float scalar : {2, 3}) {
    const auto build = [&](Model& m) {
      return m.add("Multiply", {m.input({1}, {5}), m.host_scalar(scalar)});
    };
    EXPECT_TRUE(same(result(build), {5 * scalar}));
  }
}

TEST_P(Pitfall, AConstantKeyMissesAField) {
  const Values ones(2, 1), weights{1, 2, 3, 4};
  std::vector<Program> alive;
  const auto result = [&](const Dims& strides, bool transposed, float limit) {
    kerf::graph g;
    const Tensor x = g.input(f32, {1, 2}), w = g.constant(f32, {2, 2}, strides);
    const Tensor folded = g.add("Clamp", {w}, {{"min", 0}, {"max", limit}});
    const Tensor y = g.add("MatMul", {x, folded}, {{"transpose_b", transposed}});
    return alive.emplace_back(g, GetParam())
        .run({{x.id(), ones.data()}, {w.id(), weights.data()}}, y);
  };
  EXPECT_TRUE(same(result({2, 1}, false, 9), {4, 6}));
  EXPECT_TRUE(same(result({1, 2}, false, 9), {3, 7}));
  EXPECT_TRUE(same(result({2, 1}, true, 9), {3, 7}));
  EXPECT_TRUE(same(result({2, 1}, false, 2), {3, 4}));
}

TEST_P(Pitfall, StrictMathAfterALooserMode) {
  constexpr float kFine = 1 + 0x1p-12f;  // no narrower type holds it
  const Values ones(4096, 1), weights(4096, kFine);
  Layers layers(64, 64);
  std::vector<Program> alive;
  using enum kerf::math_mode;
  for (const kerf::math_mode mode : {bf16, strict, f16, tf32, any, strict}) {
    layers.graph.set_math_mode(mode);
    EXPECT_TRUE(same(layers.run(alive.emplace_back(layers.graph, GetParam()), ones, weights),
                     {64 * kFine}, mode == strict ? 0 : 0x1p-12f));
  }
}

TEST_P(Pitfall, ThreadsShareWhatAnExitedThreadCompiled) {
  const Layers layers(64, 64, 2);
  const Values weights(4096, 1);
  for (const int compiling_threads : {1, 3}) {
    kerf::clear_cache(kerf::cache::compile);
    std::optional<Program> program;
    std::thread([&] {
      omp_set_num_threads(compiling_threads);
      program.emplace(layers.graph, GetParam());
    }).join();

    std::vector<std::jthread> threads;
    for (int t = 1; t <= 4; ++t) {
      threads.emplace_back([&, t] {
        omp_set_num_threads(t);
        for (int i = 0; i < 10; ++i) {
          EXPECT_TRUE(same(layers.run(*program, Values(4096, t), weights), {4096.f * t}));
        }
      });
    }
  }
}

TEST_P(Pitfall, EveryPatternCompilesAndRunsInManyThreadsAtOnce) {
  const std::vector<Sample> all = samples();
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&, t] {
      omp_set_num_threads(t);
      for (const Sample& sample : all) {
        EXPECT_TRUE(as_unfused(sample.model)) << sample.name;
        if (t == 1) kerf::clear_cache(kerf::cache::compile);
        if (t == 2) kerf::clear_cache(kerf::cache::constant);
      }
    });
  }
}

TEST_P(Pitfall, MemoryLevelsOffAsShapesChange) {
  constexpr size_t kLimit = 64 << 10;
  const size_t old_limit = kerf::get_cache_info(kerf::cache::compile).capacity_bytes;
  kerf::set_cache_capacity(kerf::cache::compile, kLimit);
  kerf::clear_cache(kerf::cache::constant);
  const Values weights(256 * 256, 1), input(5000 * 256, 1);
  // A constant's packed form is kept only while a compiled partition that read it lives.
  std::vector<Program> alive;
  for (int64_t rows = 1, next_to_run = 1; rows <= 5000; ++rows) {
    const Layers layers(rows, 256);
    const Program program(layers.graph, GetParam());
    // To run every shape would take 10^12 operations, and a GPU may be a slow stand-in.
    if (rows == next_to_run) {
      const bool on_cpu = GetParam().engine == kerf::engine_kind::cpu;
      if (on_cpu || rows < 8) next_to_run += 1 + rows / 16;
      EXPECT_TRUE(same(layers.run(alive.emplace_back(program), input, weights), {256}));
    }
    EXPECT_LE(kerf::get_cache_info(kerf::cache::compile).used_bytes, kLimit);
  }
  EXPECT_LT(kerf::get_cache_info(kerf::cache::compile).entry_count, alive.size());
  EXPECT_LT(kerf::get_cache_info(kerf::cache::constant).used_bytes,
            2 * weights.size() * sizeof(float));
  kerf::set_cache_capacity(kerf::cache::compile, old_limit);
}

TEST_P(Pitfall, AHostScalarDiesEarly) {
  const Layers long_work(256, 256, 8);
  const Program first(long_work.graph, GetParam());
  kerf::graph g;
  const Tensor x = g.input(f32, {256}), s = g.host_scalar(f32), y = g.add("Multiply", {x, s});
  const Values ones(256 * 256, 1);
  Values result(256, kNaN);

  kerf::stream stream(first.engine);
  const auto busy =
      first.queue(stream, {{long_work.x.id(), ones.data()}, {long_work.w.id(), ones.data()}});
  {
    auto scalar = std::make_unique<float>(2);
    Program second(g, GetParam());
    second.queue(stream, {{x.id(), ones.data()}, {s.id(), scalar.get()}, {y.id(), result.data()}});
    *static_cast<volatile float*>(scalar.get()) = 7;
  }
  stream.wait();
  EXPECT_TRUE(same(result, {2}));
}

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST_P(Pitfall, ADecimalCommaLocale) {
  // Reads a graph, and gives all the text that Kerf makes of it, and its result.
  const auto observe = [] {
    kerf::clear_cache(kerf::cache::compile);
    Model m;
    static_cast<kerf::graph&>(m) = kerf::graph::from_json(R"({"graph": [
      {"id": 1000, "name": "leak", "kind": "LeakyReLU",
       "attrs": {"alpha": {"type": "f32", "value": 0.25}},
       "inputs": [{"id": 1001, "dtype": "f32", "shape": [2000], "layout_type": "strided"}],
       "outputs": [{"id": 1002, "dtype": "f32", "shape": [2000], "layout_type": "strided"}]}]})");
    m.feeds[1001] = {m.logical(1001), {-2}};
    Runner runner(m, GetParam());
    EXPECT_TRUE(same(runner.execute().read(Tensor(1002)), {-0.5}));
    std::string said = m.to_json() + runner.stages().at(0).compiled.description();
    try {
      m.add_op({2000, "LeakyReLU", {m.logical(1001)}, {Tensor(1003)}, {{"alpha", {1000.5, 2.5}}}});
    } catch (const kerf::error& error) {
      said += error.what();
    }
    return said;
  };
  const std::string usual = observe();

  setenv("LOCPATH", LOCALE_FOLDER, 1);
  const bool found = std::setlocale(LC_NUMERIC, "comma") != nullptr;
  unsetenv("LOCPATH");
  if (!found) GTEST_SKIP() << "localedef could not make a locale with a decimal comma";
  std::locale::global({std::locale::classic(), new DecimalComma});
  EXPECT_EQ(std::to_string(0.5), "0,500000");
  EXPECT_EQ(observe(), usual);
  std::locale::global(std::locale::classic());
}

}  // namespace
}  // namespace harness
