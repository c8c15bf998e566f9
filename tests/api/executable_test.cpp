// Executables, their callbacks and taps, and shapes that change.
#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "api/api.hpp"
#include "api/heap_counter.hpp"

namespace harness {
namespace {

using kerf::executable;
using kerf::op_call;
using kerf::size;
using kerf::tensor;
using Ints = std::vector<int64_t>;

constexpr auto kGeneralised = kerf::compile_mode::generalised;

size_t count_of(const Tensor& port) { return port.bytes() / sizeof(float); }

Values ramp(size_t count, float first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

void add_ten(const op_call& call) {
  for (size_t i = 0; i < count_of(call.output(0)); ++i) {
    call.output_data<float>(0)[i] = call.input_data<float>(0)[i] + 10;
  }
}

class Executables : public Api {
 protected:
  Tensor wildcard(const std::vector<Tensor>& inputs, const Ints& dims) {
    const Tensor output(g.new_id(), f32, dims);
    g.add_op({g.new_id(), "Wildcard", inputs, {output}, {}, "mine"});
    return output;
  }
  Tensor reshape(const Tensor& x, const Ints& shape) {
    return g.add("StaticReshape", {x}, {{"shape", shape}, {"special_zero", false}});
  }
  // For an executable of one input and one output.
  Values run(const executable& model, const Tensor& x, const Values& data,
             const std::vector<kerf::symbol_value>& symbols = {}) {
    const tensor y = tensor::allocate(model.plan({{x}, {}, symbols}).outputs().at(0), cpu);
    model.run(stream, {{x, cpu, data.data()}}, {y}, {.symbols = symbols});
    return values_of(y);
  }
};

// y = ReLU(x W) W, for any number of rows. With ones for x, each value is 4096 w^2.
class Layers : public Executables {
 protected:
  executable compile(kerf::executable_options options = {}) {
    options.mode = kGeneralised;
    options.constants = {{w, cpu, weights.data()}};
    return {g, cpu, options};
  }
  Values run_rows(const executable& model, int64_t rows) {
    return run(model, x.with_dims({rows, 64}), Values(rows * 64, 1));
  }

  Values weights = Values(size_t{64} * 64, 1);
  Tensor x = g.input(f32, {size::symbol("rows", 0, 1000), 64});
  Tensor w = g.input(f32, {64, 64});
  Tensor hidden = g.add("ReLU", {g.add("MatMul", {x, w})});
  Tensor y = g.add("MatMul", {hidden, w});
};

TEST_F(Executables, CallBackForOpsThatNoBackEndTakesUnderEveryPolicy) {
  const Tensor x = g.input(f32, {2});
  const Tensor a = g.add("ReLU", {x});
  g.add("Add", {a, g.add("Square", {wildcard({a}, {2})})});
  for (const auto policy : {kerf::policy::max, kerf::policy::fusion, kerf::policy::debug}) {
    const executable model(g, cpu, {.policy = policy, .callbacks = {add_ten}});
    EXPECT_TRUE(same(run(model, x, {-1, 2}), {100, 146}));
    EXPECT_FALSE(model.partitions().at(1).supported());
  }
  EXPECT_TRUE(fails(status::unsupported, {"mine", "callback"}, [&] { executable(g, cpu); }));
}

TEST_F(Executables, GiveACallbackEachPortWithItsStridesAndTheSymbols) {
  const size n = size::symbol("n");
  const Tensor x = g.input(f32, {n, 3});
  const Tensor turned = g.add("StaticTranspose", {g.add("Square", {x})}, {{"order", {1, 0}}});
  wildcard({turned, x, turned}, {n + 1});
  const auto check = [&](const op_call& call) {
    ASSERT_EQ(call.input_count(), 3U);
    EXPECT_EQ(call.name(), "mine");
    EXPECT_EQ(call.input_data(0), call.input_data(2));
    EXPECT_EQ(call.symbols().begin()->value, 2);
    for (int64_t i = 0; i < 3; ++i) {
      const Ints strides = call.input(0).strides();
      call.output_data<float>(0)[i] = call.input_data<float>(0)[i * strides[0] + strides[1]];
    }
  };
  const executable model(g, cpu, {.mode = kGeneralised, .callbacks = {check}});
  EXPECT_TRUE(same(run(model, x.with_dims({2, 3}), ramp(6)), {9, 16, 25}));
}

TEST_F(Executables, AskTheFrameworkForShapesThatTheGraphLacks) {
  const Tensor x = g.input(f32, {kerf::unknown_dim});
  const size half = size::symbol("half");
  reshape(wildcard({x}, {half}), {half, 1});
  kerf::executable_options options{.mode = kGeneralised, .callbacks = {add_ten}};
  EXPECT_TRUE(fails(status::invalid_shape, {"mine", "infer"},
                    [&] { executable(g, cpu, options).plan({{x.with_dims({4})}}); }));
  options.callbacks.infer = [](const op_call& call) {
    return std::vector{call.output(0).with_dims({call.input(0).dims()[0] / 2})};
  };
  EXPECT_TRUE(same(run(executable(g, cpu, options), x.with_dims({4}), ramp(4)), {10, 11}));
}

TEST_F(Executables, LetACallbackUseTheSameStream) {
  kerf::graph other;
  const Tensor in = other.input(f32, {4});
  const Tensor out = other.add("Square", {other.add("Square", {in})});
  const executable inner(other, cpu, {.policy = kerf::policy::debug});
  const auto nest = [&](const op_call& call) {
    inner.run(call.stream(), {{in, cpu, call.input_data(0)}}, {{out, cpu, call.output_data(0)}});
    call.stream().wait();
  };
  const Tensor x = g.input(f32, {4});
  const Tensor a = g.add("ReLU", {x});
  g.add("Add", {a, wildcard({a}, {4})});
  EXPECT_TRUE(same(run(executable(g, cpu, {.callbacks = {nest}}), x, ramp(4)), {0, 2, 18, 84}));
}

TEST_F(Executables, PassOnTheFailureOfACallback) {
  const Tensor x = g.input(f32, {1});
  const Tensor y = wildcard({x}, {1});
  const auto refuse = [](const op_call&) { throw std::domain_error("no"); };
  EXPECT_THROW(run(executable(g, cpu, {.callbacks = {refuse}}), x, {1}), std::domain_error);

  const kerf_op_callbacks callbacks{sizeof callbacks, nullptr,
                                    [](void*, const kerf_op_call*, const char** message) {
                                      *message = "disk full";
                                      return KERF_FILE_ERROR;
                                    }};
  const kerf_executable_options options{.struct_size = sizeof options, .callbacks = &callbacks};
  kerf_executable* raw = nullptr;
  kerf::check(kerf_executable_create(&raw, g.get(), cpu.get(), &options));
  const executable model(raw);
  EXPECT_TRUE(fails(status::file_error, {"mine", "disk full"},
                    [&] { model.run(stream, zeros({x}, cpu), zeros({y}, cpu)); }));
}

TEST_F(Executables, NeverCacheWhatAStageWroteAsAConstant) {
  const Tensor x = g.input(f32, {1, 1});
  const Tensor w = Tensor(g.new_id(), f32, {1, 1}).with_property(kerf::property::constant);
  g.add_op({g.new_id(), "Wildcard", {x}, {w}});
  g.add("MatMul", {x, w});
  const executable model(g, cpu, {.callbacks = {add_ten}});
  EXPECT_TRUE(same(run(model, x, {1}), {11}));
  EXPECT_TRUE(same(run(model, x, {2}), {24}));
}

TEST_F(Executables, ProfileARunAsOneExecution) {
  const Tensor x = g.input(f32, {2});
  const Tensor y = g.add("ReLU", {wildcard({g.add("Square", {x})}, {2})});
  const executable model(g, cpu, {.callbacks = {add_ten}});
  kerf::profile profile(cpu);
  for (int i = 0; i < 2; ++i) {
    model.run(stream, zeros({x}, cpu), zeros({y}, cpu), {.profile = &profile});
  }
  EXPECT_EQ(model.plan().steps().at(1).kernel, "callback");
  const std::vector<kerf::profile_record> records = profile.records();
  ASSERT_EQ(records.size(), 6U);
  for (size_t i = 0; i < records.size(); ++i) {
    EXPECT_EQ(std::pair(records[i].execution, records[i].step), std::pair(i / 3, i % 3));
  }
}

TEST_F(Executables, OfferNoInPlacePairWhoseInputALaterStageReads) {
  const Tensor x = g.input(f32, {8});
  const Tensor a = g.add("ReLU", {x});
  g.mark_output(a);
  EXPECT_EQ(executable(g, cpu).plan().inplace_pairs().size(), 1U);
  wildcard({a, x}, {8});
  EXPECT_TRUE(executable(g, cpu, {.callbacks = {add_ten}}).plan().inplace_pairs().empty());
}

TEST_F(Layers, OwnTheirConstantsUnlessTheyBorrowThem) {
  const executable owner = compile();
  const executable borrower = compile({.borrow_constants = true});
  EXPECT_EQ(owner.inputs().size(), 1U);
  EXPECT_TRUE(same(run_rows(borrower, 8), {4096}));
  std::ranges::fill(weights, 2);
  kerf::invalidate_constants(weights.data(), w.bytes());
  EXPECT_TRUE(same(run_rows(owner, 8), {4096}));
  EXPECT_TRUE(same(run_rows(borrower, 9), {16384}));
  EXPECT_TRUE(same(run_rows(borrower, 8), {16384}));
}

TEST_F(Layers, WriteATapOnlyWhenItIsGiven) {
  const executable model = compile({.taps = {{"hidden", hidden.id()}}});
  const Tensor rows = x.with_dims({8, 64});
  const kerf::plan tapped = model.plan({{rows}, {model.tap("hidden")}});
  const std::vector<tensor> results = zeros(tapped.outputs(), cpu);
  const Values ones(count_of(rows), 1);
  model.run(stream, {{rows, cpu, ones.data()}}, {results.at(1), results.at(0)});
  EXPECT_TRUE(same(values_of(results[0]), {4096}));
  EXPECT_TRUE(same(values_of(results[1]), {64}));
  EXPECT_EQ(model.plan({{rows}}).description(), compile().plan({{rows}}).description());
  EXPECT_TRUE(fails(status::invalid_argument, {"hiden"}, [&] { model.tap("hiden"); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"\"in\"", "produces"},
                    [&] { compile({.taps = {{"in", x.id()}}}); }));
}

TEST_F(Layers, ShareTheirPackedWeightsAndKeepToTheLimit) {
  for (const size_t limit : {size_t{1}, size_t{200} << 10}) {
    const executable model = compile({.cache_bytes = limit});
    run_rows(model, 16);
    const uint64_t packings = kerf::get_cache_info(kerf::cache::constant).misses;
    for (int64_t rows = 17; rows < 60; ++rows) {
      ASSERT_TRUE(same(run_rows(model, rows), {4096})) << rows;
      const kerf::cache_info info = model.cache_info();
      ASSERT_TRUE(limit == 1 ? info.entry_count == 1
                             : info.entry_count > 1 && info.used_bytes <= limit);
    }
    EXPECT_EQ(kerf::get_cache_info(kerf::cache::constant).misses, packings);
    EXPECT_TRUE(run_rows(model, 0).empty());
  }
  EXPECT_EQ(kerf::get_cache_info(kerf::cache::constant).used_bytes, 0U);
}

TEST_F(Layers, NeitherPlanNorPackNorAllocateOncePrewarmed) {
  const executable model = compile({.policy = kerf::policy::debug});
  std::vector<std::vector<tensor>> tensors;
  for (const int64_t rows : {8, 24}) {
    model.prewarm(stream, {{x.with_dims({rows, 64})}});
    tensors.push_back(zeros({x.with_dims({rows, 64}), y.with_dims({rows, 64})}, cpu));
  }
  const uint64_t packings = kerf::get_cache_info(kerf::cache::constant).misses;
  const auto run_both = [&] {
    for (const std::vector<tensor>& pair : tensors) model.run(stream, {&pair[0], 1}, {&pair[1], 1});
  };
  run_both();
  EXPECT_EQ(model.cache_info().misses, 2U);
  EXPECT_EQ(kerf::get_cache_info(kerf::cache::constant).misses, packings);
  const size_t allocations = heap_allocation_count();
  run_both();
  EXPECT_EQ(heap_allocation_count(), allocations);
}

TEST_F(Layers, RunFromManyThreadsWhilePlansAreDropped) {
  const executable model = compile({.cache_bytes = size_t{100} << 10});
  std::atomic<int> wrong;
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&, t] {
      kerf::stream own(cpu);
      for (int64_t turn = 0; turn < 40; ++turn) {
        const Tensor rows = x.with_dims({1 + (turn * t) % 9, 64});
        const Values input(count_of(rows), static_cast<float>(t));
        Values output(input.size());
        model.run(own, {{rows, cpu, input.data()}}, {{rows.with_id(y.id()), cpu, output.data()}});
        if (!same(output, {4096 * input[0]})) ++wrong;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST_F(Layers, TakeAnyLayoutAndTheCallersScratch) {
  const executable model = compile({.policy = kerf::policy::debug});
  const Tensor in = x.with_dims({2, 64}, {1, 0});
  const Tensor out = y.with_dims({2, 64}, {1, 2});
  const Values input{1, 2};
  Values output(128);
  std::vector<char> scratch(model.plan({{in}, {out}}).scratch_bytes() + 1);
  const auto run_with = [&](size_t bytes) {
    model.run(stream, {{in, cpu, input.data()}}, {{out, cpu, output.data()}}, {&scratch[1], bytes});
  };
  run_with(scratch.size() - 1);
  EXPECT_TRUE(same({output[0], output[1], output[127]}, {4096, 8192, 8192}));
  EXPECT_TRUE(fails(status::invalid_argument, {"scratch"}, [&] { run_with(scratch.size() - 2); }));
}

TEST_F(Layers, RefuseWrongTensors) {
  const executable model = compile();
  const std::vector<tensor> in = zeros({x.with_dims({2, 64})}, cpu);
  const std::vector<tensor> out = zeros({y.with_dims({2, 64})}, cpu);
  const auto refuses = [&](status code, const std::string& word, const std::vector<tensor>& inputs,
                           const std::vector<tensor>& outputs) {
    return fails(code, {word}, [&] { model.run(stream, inputs, outputs); });
  };
  EXPECT_TRUE(refuses(status::invalid_argument, "missing", {}, out));
  EXPECT_TRUE(refuses(status::invalid_argument, "twice", in, {out[0], out[0]}));
  EXPECT_TRUE(refuses(status::invalid_argument, "not an input", zeros({w}, cpu), out));
  EXPECT_TRUE(refuses(status::invalid_shape, "[2,63]", zeros({x.with_dims({2, 63})}, cpu), out));
  EXPECT_TRUE(refuses(status::invalid_shape, "[3,64]", in, zeros({y.with_dims({3, 64})}, cpu)));
  EXPECT_TRUE(refuses(status::invalid_argument, "overlaps", in,
                      {{out[0].logical(), cpu, in[0].data<float>() + 1}}));
  EXPECT_TRUE(fails(status::invalid_argument, {"not an input"},
                    [&] { executable(g, cpu, {.constants = out}); }));
}

TEST_F(Layers, KeepToOneShapeWhenCompiledExactly) {
  EXPECT_TRUE(fails(status::invalid_shape, {"rows"}, [&] { executable(g, cpu); }));
  const executable model(
      g, cpu,
      {.constants = {{w, cpu, weights.data()}}, .shapes = kerf::shapes{.symbols = {{"rows", 3}}}});
  EXPECT_EQ(model.outputs().at(0).dims(), Ints({3, 64}));
  EXPECT_TRUE(same(run_rows(model, 3), {4096}));
  EXPECT_TRUE(fails(status::invalid_shape, {"exact", "[4,64]"}, [&] { run_rows(model, 4); }));
  EXPECT_TRUE(fails(status::invalid_shape, {"layout"},
                    [&] { model.plan({{x.with_dims({3, 64}, {1, 3})}}); }));
  EXPECT_EQ(model.cache_info().misses, 1U);
}

TEST_F(Executables, NameASymbolThatIsOutOfRangeOrHasTwoValues) {
  const size seq = size::symbol("seq", 2, 8);
  const Tensor a = g.input(f32, {seq});
  const Tensor b = g.input(f32, {size::symbol("seq", 0, 6)});
  const Tensor c = g.input(f32, {2 * seq + 1});
  g.add("Concat", {a, b, c}, {{"axis", 0}});
  const executable model(g, cpu, {.mode = kGeneralised});
  EXPECT_EQ(model.symbols().at(0).highest, 6);
  const auto plan = [&](int64_t i, int64_t j, int64_t k) {
    return model.plan({{a.with_dims({i}), b.with_dims({j}), c.with_dims({k})}});
  };
  EXPECT_EQ(plan(3, 3, 7).outputs().at(0).dims(), Ints{13});
  const auto refuses = [&](const std::vector<std::string>& words, int64_t i, int64_t j, int64_t k) {
    return fails(status::invalid_shape, words, [&] { plan(i, j, k); });
  };
  EXPECT_TRUE(refuses({"seq is 1", "2..8"}, 1, 1, 3));
  EXPECT_TRUE(refuses({"seq is 7", "0..6"}, 7, 7, 15));
  EXPECT_TRUE(refuses({"seq has two values", "3 by", "4 by"}, 3, 4, 7));
  EXPECT_TRUE(fails(status::invalid_shape, {"seq has two values"},
                    [&] { model.plan({{a.with_dims({3})}, {}, {{"seq", 4}}}); }));
  EXPECT_TRUE(refuses({"is 8 but must be", "seq is 3"}, 3, 3, 8));
}

TEST_F(Executables, AskForASymbolThatAFormulaDoesNotTell) {
  for (const char* text : {"n[1..8]/2", "n[1..8]*n"}) {
    kerf::graph graph;
    const Tensor x = graph.input(f32, {size::from_text(text)});
    graph.add("Exp", {x});
    const executable model(graph, cpu, {.mode = kGeneralised});
    EXPECT_TRUE(fails(status::invalid_shape, {"symbol n", "give its value"},
                      [&] { model.plan({{x.with_dims({900})}}); }));
    EXPECT_TRUE(fails(status::invalid_shape, {"900", text},
                      [&] { model.plan({{x.with_dims({900})}, {}, {{"n", 1}}}); }));
  }
  // Here a later tensor tells it.
  const size n = size::symbol("n");
  const Tensor x = g.input(f32, {n * n});
  const Tensor z = g.input(f32, {kerf::unknown_dim});
  g.add("Exp", {x});
  g.add_op({g.new_id(), "Exp", {z}, {Tensor(g.new_id(), f32, {n})}});
  const executable model(g, cpu, {.mode = kGeneralised, .policy = kerf::policy::debug});
  EXPECT_EQ(model.plan({{x.with_dims({9}), z.with_dims({3})}}).outputs().at(0).dims(), Ints{9});
  EXPECT_TRUE(fails(status::invalid_shape, {"n*n", "n is 3"},
                    [&] { model.plan({{x.with_dims({8}), z.with_dims({3})}}); }));
}

TEST_F(Executables, LearnAndCheckTheSymbolsOfInnerTensorsUnderEveryPolicy) {
  const size m = size::symbol("m", 1, 4);
  const Tensor x = g.input(f32, {kerf::unknown_dim});
  const Tensor inner(g.new_id(), f32, {m});
  g.add_op({g.new_id(), "Square", {x}, {inner}});
  const Tensor y = reshape(inner, {1, m});
  for (const auto policy : {kerf::policy::max, kerf::policy::debug}) {
    const executable model(g, cpu, {.mode = kGeneralised, .policy = policy});
    EXPECT_TRUE(same(run(model, x.with_dims({3}), ramp(3)), {0, 1, 4}));
    EXPECT_TRUE(fails(status::invalid_shape, {"m is 9", "1..4"},
                      [&] { model.plan({{x.with_dims({9})}}); }));
  }
  EXPECT_TRUE(fails(status::invalid_shape, {"m is 9", "1..4"},
                    [&] { g.partition(cpu).at(0).compile(cpu, {x.with_dims({9})}, {y}); }));
}

TEST_F(Executables, KeepASymbolWhoseDimIsInferredAsANumber) {
  const size n = size::symbol("n");
  const Tensor x = g.input(f32, {n});
  g.add("Exp", {x});
  g.add_op({g.new_id(), "Exp", {g.input(f32, {8})}, {Tensor(g.new_id(), f32, {n})}});
  const executable model(g, cpu, {.mode = kGeneralised});
  EXPECT_EQ(model.plan({{x.with_dims({8})}}).outputs().at(1).dims(), Ints{8});
  EXPECT_TRUE(fails(status::invalid_shape, {"n has two values"},
                    [&] { model.plan({{x.with_dims({2})}}); }));
}

TEST_F(Executables, PinASymbolWhoseDimIsAlsoDeclaredAsANumber) {
  const size n = size::symbol("n", 1, 4);
  const Tensor x = g.input(f32, {2 * n + 1});
  const Tensor z = g.input(f32, {n});
  g.add("Concat", {x, z}, {{"axis", 0}});
  EXPECT_TRUE(
      fails(status::invalid_shape, {"n is 5", "1..4"}, [&] { g.add("Exp", {x.with_dims({11})}); }));
  EXPECT_TRUE(fails(status::invalid_graph, {"shape"}, [&] { g.add("Exp", {x.with_dims({6})}); }));
  EXPECT_EQ(g.add("Exp", {x.with_dims({7})}).dims(), Ints{7});
  const executable model(g, cpu, {.mode = kGeneralised});
  EXPECT_EQ(model.plan({{x.with_dims({7}), z.with_dims({3})}}).outputs().at(0).dims(), Ints{10});
  EXPECT_TRUE(fails(status::invalid_shape, {"symbol n"},
                    [&] { model.plan({{x.with_dims({7}), z.with_dims({2})}}); }));
}

TEST_F(Executables, TakeEqualFormulasAsOneDim) {
  const auto common = [](const char* a, const char* b) {
    kerf::graph graph;
    const Tensor x = graph.input(f32, {size::from_text(a)});
    const Tensor z = graph.input(f32, {size::from_text(b)});
    return graph
        .add_if(
            graph.input(kerf::data_type::boolean, {}), [&](kerf::graph&) { return x; },
            [&](kerf::graph&) { return z; })
        .at(0)
        .dims()
        .at(0);
  };
  for (const auto& [a, b, both] : std::vector<std::array<const char*, 3>>{
           {"s+1", "s[1..9]+1", "s[1..9]+1"},
           {"2*n", "n*2", "2*n"},
           {"(a+1)*(a-1)", "a*a-1", "(a+1)*(a-1)"},
           {"min(a,b)/2", "min(b,a[..5])/2", "min(a[0..5],b)/2"}}) {
    EXPECT_EQ(common(a, b), int64_t{size::from_text(both)}) << a;
  }
  for (const auto& pair : std::vector<std::array<const char*, 2>>{
           {"a-b", "b-a"}, {"a/b", "b/a"}, {"a/2*2", "a"}, {"min(a,b)", "max(a,b)"}}) {
    EXPECT_TRUE(fails(status::invalid_shape, {"both graphs"}, [&] { common(pair[0], pair[1]); }));
  }
}

TEST_F(Executables, RefuseAShapeWhoseFormulaIsNegative) {
  const size n = size::symbol("n");
  const Tensor x = g.input(f32, {n, 4});
  reshape(x, {n - 3, 8});
  const executable model(g, cpu, {.mode = kGeneralised});
  EXPECT_EQ(model.plan({{x.with_dims({6, 4})}}).outputs().at(0).dims(), Ints({3, 8}));
  EXPECT_TRUE(
      fails(status::invalid_shape, {"n-3", "is -1"}, [&] { model.plan({{x.with_dims({2, 4})}}); }));
}

TEST_F(Executables, ComputeAttributesFromSymbols) {
  const size n = size::symbol("n", 1);
  const size skip = size::symbol("skip");
  const Tensor x = g.input(f32, {2 * n});
  const Tensor pairs = reshape(x, {n, 2});
  const Tensor rest = g.add("Slice", {pairs}, {{"starts", {skip}}, {"ends", {n}}});
  g.add("Add", {rest, g.add("Iota", {}, {{"shape", {n - skip, 1}}, {"start", 100 * n}}, f32)});
  for (const kerf::graph& graph : {g, kerf::graph::from_json(g.to_json())}) {
    for (const auto policy : {kerf::policy::max, kerf::policy::debug}) {
      const executable model(graph, cpu, {.mode = kGeneralised, .policy = policy});
      EXPECT_TRUE(same(run(model, x.with_dims({6}), ramp(6), {{"skip", 1}}), {302, 303, 305, 306}));
      EXPECT_TRUE(same(run(model, x.with_dims({6}), ramp(6), {{"skip", 2}}), {304, 305}));
      EXPECT_TRUE(same(run(model, x.with_dims({2}), ramp(2), {{"skip", 0}}), {100, 101}));
      EXPECT_TRUE(
          fails(status::invalid_shape, {"symbol skip"}, [&] { model.plan({{x.with_dims({6})}}); }));
      EXPECT_TRUE(
          fails(status::invalid_shape, {"5", "2*n"}, [&] { model.plan({{x.with_dims({5})}}); }));
    }
  }
}

TEST_F(Executables, CompileAPartitionExactlyOrGeneralised) {
  const size n = size::symbol("n", 1, 3);
  const Tensor x = g.input(f32, {n, 2});
  const Tensor y = g.add("Square", {reshape(x, {n * 2})});
  const kerf::partition part = g.partition(cpu).at(0);
  EXPECT_EQ(part.compile(cpu, {x.with_dims({3, 2})}, {y}).port(y).dims(), Ints{6});
  EXPECT_TRUE(fails(status::invalid_shape, {"n is 4", "1..3"},
                    [&] { part.compile(cpu, {x.with_dims({4, 2})}, {y}); }));
  const executable model(part, cpu, {.mode = kGeneralised});
  EXPECT_TRUE(same(run(model, x.with_dims({1, 2}), {2, 3}), {4, 9}));
  EXPECT_TRUE(same(run(model, x.with_dims({2, 2}), ramp(4)), {0, 1, 4, 9}));
}

TEST_F(Executables, ReadAndWriteSizes) {
  for (const auto& [given, written] : std::vector<std::pair<std::string, std::string>>{
           {"7 - 2*3", "1"},
           {"-7/2 + -7%2", "-3"},
           {"(a+b)*c - (a-b)", "(a+b)*c-(a-b)"},
           {"a/(b*c) + (a*b)%c", "a/(b*c)+a*b%c"},
           {"min(a[1..], max(2, -b[..4]))", "min(a[1..],max(2,-1*b[0..4]))"}}) {
    EXPECT_EQ(size::from_text(given).text(), written);
    EXPECT_EQ(size::from_text(written), size::from_text(given));
  }
  for (const std::string& bad : {std::string("a+"), std::string("(a"), std::string("a b"),
                                 std::string("a[1.2]"), std::string(5000, '(')}) {
    EXPECT_TRUE(fails(status::invalid_format, {"size"}, [&] { size::from_text(bad); })) << bad;
  }
  EXPECT_TRUE(fails(status::invalid_argument, {"2..1"}, [] { size::symbol("a", 2, 1); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"a-b"}, [] { size::symbol("a-b"); }));
  const int64_t bare = size::symbol("a");
  EXPECT_TRUE(fails(status::invalid_argument, {"arithmetic"}, [&] { g.input(f32, {bare + 1}); }));
  EXPECT_TRUE(fails(status::invalid_op, {"axis", "symbolic"},
                    [&] { g.add("SoftMax", {g.input(f32, {2})}, {{"axis", bare}}); }));
}

}  // namespace
}  // namespace harness
