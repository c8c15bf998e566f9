// Back ends in process: what they are given, their passes and their kernels.
#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "backends/fixture.hpp"

namespace harness {
namespace {

using kerf::policy;

std::string takes_sums(const kerf::subgraph& ops) {
  return ops.op().kind() == "Add" || ops.op().kind() == "Subtract" ? "" : "only sums";
}

TEST_F(Outside, APatternGetsItsMatchesAndNothingElse) {
  attach(with_pattern("Add|Subtract(Square(a), b)"));
  const Tensor x = g.input(f32, {2});
  const auto match = [&](const char* kind, const Tensor& a) {
    return g.add(kind, {g.add("Square", {a}), x});
  };
  const Tensor y = match("Subtract", match("Add", g.add("Abs", {x})));
  g.add("Add", {x, g.add("Square", {y})});
  for (const policy rule : {policy::max, policy::fusion}) {
    EXPECT_EQ(outline(rule), "cpu[Abs] mine:p[Square Add] mine:p[Square Subtract] cpu[Square Add]");
  }
  EXPECT_EQ(outline(policy::debug).find("mine"), std::string::npos);
  EXPECT_EQ(run({{x, {1, -2}}}), (Values{10, 34}));
  g.disable_pass("p");
  EXPECT_EQ(outline().find("mine"), std::string::npos);
}

TEST_F(Outside, AMatchIsClosedAndKeepsItsVariables) {
  attach(with_pattern("Subtract(Multiply(a, b), a)"));
  const auto build = [&](int variant) {
    g = kerf::graph();
    const Tensor a = g.input(f32, {1});
    const Tensor b = variant == 1 ? a : g.input(f32, {1});
    const Tensor product = g.add("Multiply", {a, b});
    g.add("Subtract", {product, variant == 2 ? b : a});
    if (variant == 3) g.mark_output(product);
    if (variant == 4) g.add("Abs", {product});
    if (variant == 5) g.assign(b, g.add("Abs", {a}));
    return a;
  };
  for (const int variant : {0, 1, 2, 3, 4, 5}) {
    build(variant);
    EXPECT_EQ(outline().find("mine") != std::string::npos, variant < 2) << variant;
  }
  EXPECT_EQ(run({{build(1), {5}}}), Values{20});
}

TEST_F(Outside, SupportedOpsFormRegionsInPriorityOrder) {
  attach(with_pattern("Abs(Add(a, b))", "first"));
  attach({.name = "second",
          .patterns = {{"q", "Abs(a)"}},
          .declines = takes_sums,
          .compile = interpret});
  const Tensor x = g.input(f32, {1});
  const Tensor sum = g.add("Add", {g.add("Abs", {g.add("Add", {x, x})}), x});
  g.add("Square", {g.add("Abs", {g.add("Subtract", {x, sum})})});
  EXPECT_EQ(outline(), "first:p[Add Abs] second:region[Add Subtract] second:q[Abs] cpu[Square]");
  EXPECT_EQ(run({{x, {-3}}}), Values{36});
  const kerf::partition region = g.partition(cpu)[1];
  EXPECT_EQ(g.extract_partition(cpu, region.op_ids()).backend(), "second");
  EXPECT_TRUE(fails(status::invalid_argument, {"second", "not attached"},
                    [&] { region.compile(kerf::engine(kerf::engine_kind::cpu)); }));
  // One of the same name must not be given what it never took.
  cpu = kerf::engine(kerf::engine_kind::cpu);
  attach(with_pattern("Abs(a)", "second"));
  EXPECT_TRUE(fails(status::unsupported, {"second", "(Add)"}, [&] { region.compile(cpu); }));
}

TEST_F(Outside, IsAskedAgainWithConcreteShapes) {
  kerf::backend_def def = with_pattern("Abs(a)");
  def.patterns[0].declines = [](const kerf::subgraph& ops) {
    return ops.input(0).dims()[0] > 4 ? "too long" : "";
  };
  attach(def);
  const Tensor x = g.input(f32, {kerf::unknown_dim});
  const Tensor y = g.add("Abs", {x});
  const kerf::partition part = g.partition(cpu)[0];
  EXPECT_EQ(part.compile(cpu, {x.with_dims({0})}, {y}).kernel_kind(), kerf::kernel_kind::dummy);
  EXPECT_TRUE(fails(status::unsupported, {"mine", "pattern p: too long"},
                    [&] { part.compile(cpu, {x.with_dims({5})}, {y}); }));
}

TEST_F(Outside, GetsDensePortsUnlessItTakesStrides) {
  const Tensor x = g.input(f32, {2, 2}, {1, 2});
  const Tensor c = g.constant(f32, {2, 2}, {0, 1});
  const Tensor y = g.add("Subtract", {x, c});
  for (const bool takes_strides : {false, true}) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    kerf::backend_def def = with_pattern("Subtract(a, b)");
    def.takes_strides = takes_strides;
    def.compile = [&](const kerf::subgraph& ops) {
      EXPECT_EQ(ops.input(0).strides(), takes_strides ? x.strides() : (Dims{2, 1}));
      EXPECT_EQ(ops.output().strides(), takes_strides ? (Dims{1, 2}) : (Dims{2, 1}));
      return interpret(ops);
    };
    attach(def);
    const auto compiled = g.partition(cpu)[0].compile(cpu, {x, c}, {y.with_strides({1, 2})});
    EXPECT_EQ(compiled.steps().size(), takes_strides ? 1U : 3U);
    if (takes_strides) continue;
    EXPECT_EQ(run(compiled, {{x, {1, 2, 3, 4}}, {c, {10, 20}}}), (Values{-9, -8, -17, -16}));
  }
}

TEST_F(Outside, GetsDenseCopiesOfFourBitAndOpaqueTensors) {
  std::string seen;
  const auto compile = [&](const kerf::subgraph& ops) {
    return kerf::kernel{[&seen, bytes = ops.input(0).bytes()](const kerf::kernel_call& call) {
      seen.assign(call.input<char>(0), bytes);
    }};
  };
  attach({.name = "mine", .patterns = {{"p", "Dequantize(a)"}}, .compile = compile});
  const auto input_for = [&](const Tensor& x, const std::string& bytes) {
    g.add("Dequantize", {x}, {{"scales", {1.0}}}, f32);
    const kerf::executable model(g, cpu);
    model.run(stream, {{model.inputs()[0], cpu, bytes.data()}}, zeros(model.outputs(), cpu));
    g = kerf::graph();
    return seen;
  };
  EXPECT_EQ(input_for(g.constant(kerf::data_type::u4, {2, 2}, {1, 2}), "\x21\x43"), "\x31\x42");
  const Tensor bytes = g.input(kerf::data_type::u8, {2, 2});
  EXPECT_EQ(input_for(g.add("StaticTranspose", {bytes}, {{"order", {1, 0}}}), "abcd"), "acbd");
}

TEST_F(Outside, AnEntryPointReportsWhatItsDescriptionThrows) {
  const kerf_backend_def* def = nullptr;
  const char* message = nullptr;
  const auto refuse = []() -> kerf::backend_def {
    throw kerf::error(status::unsupported, "no card");
  };
  EXPECT_EQ(kerf::export_backend(&def, &message, refuse), KERF_UNSUPPORTED);
  EXPECT_STREQ(message, "no card");
  kerf::check(kerf::export_backend(&def, &message, [] { return with_pattern("Abs(a)"); }));
  EXPECT_EQ(kerf::backend(kerf::detail::create(kerf_backend_create, def)).name(), "mine");
}

TEST_F(Outside, PacksConstantsOnceAndSharesNothingWithANamesake) {
  const Tensor w = g.constant(f32, {1});
  const Tensor x = g.input(f32, {1});
  g.add("Add", {x, w});
  Feeds feeds{{x, {1}}, {w, {2}}};
  int packs = 0;
  const auto compile_with = [&](float factor) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    kerf::backend_def def = with_pattern("Add(x, w)");
    def.compile = [&packs, factor](const kerf::subgraph&) {
      const auto add = [](const kerf::kernel_call& call) {
        *call.output<float>() = *call.input<float>(0) + *call.packed<float>();
      };
      const auto pack = [&packs, factor](const kerf::kernel_call& call) {
        EXPECT_EQ(call.input(0), nullptr);
        *call.packed<float>() = factor * *call.input<float>(1);
        ++packs;
      };
      return kerf::kernel{.run = add, .pack = pack, .packed_bytes = sizeof(float)};
    };
    attach(def);
    return g.partition(cpu)[0].compile(cpu);
  };
  const kerf::compiled_partition own = g.partition(cpu)[0].compile(cpu);
  const kerf::compiled_partition tenfold = compile_with(10);
  const kerf::compiled_partition hundredfold = compile_with(100);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(run(own, feeds), Values{3});
    EXPECT_EQ(run(tenfold, feeds), Values{21});
    EXPECT_EQ(run(hundredfold, feeds), Values{201});
    EXPECT_EQ(run(g.partition(cpu)[0].compile(cpu), feeds), Values{201});
  }
  EXPECT_EQ(packs, 2);
  feeds[1].second[0] = 3;
  kerf::invalidate_constants(feeds[1].second.data(), sizeof(float));
  EXPECT_EQ(run(tenfold, feeds), Values{31});
}

TEST_F(Outside, SharesPackedBytesAmongOpsOnlyUnderAFormat) {
  const Tensor x = g.input(f32, {1});
  const Tensor w = g.constant(f32, {1});
  g.add("Multiply", {g.add("Add", {x, w}), w});
  const float weight = 3;
  for (const std::string format : {"", "the same for both"}) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    int packs = 0;
    kerf::backend_def def = with_pattern("Add|Multiply(x, w)");
    def.compile = [&](const kerf::subgraph& ops) {
      const float factor = format.empty() && ops.op().kind() == "Multiply" ? 10 : 1;
      const auto add = [](const kerf::kernel_call& call) {
        *call.output<float>() = *call.input<float>(0) + *call.packed<float>();
      };
      const auto pack = [&packs, factor](const kerf::kernel_call& call) {
        *call.packed<float>() = factor * *call.input<float>(1);
        ++packs;
      };
      return kerf::kernel{.run = add, .pack = pack, .packed_bytes = 4, .packed_format = format};
    };
    attach(def);
    const kerf::executable model(g, cpu, {.constants = {{w, cpu, &weight}}});
    EXPECT_EQ(run(model, {{x, {1}}}), Values{format.empty() ? 34.0F : 7.0F});
    EXPECT_EQ(packs, format.empty() ? 2 : 1);
  }
}

TEST_F(Outside, SeesThatABoundInputIsConstantWhenTheGraphIsCut) {
  kerf::backend_def def = with_pattern("Add(x, w)");
  def.patterns[0].declines = [](const kerf::subgraph& ops) {
    return ops.input(1).property() == kerf::property::constant ? "" : "it needs constant weights";
  };
  attach(def);
  const Tensor x = g.input(f32, {1});
  const Tensor w = g.input(f32, {1});
  g.add_while(
      {g.add("Add", {x, w})},
      [&](kerf::graph& inner, const auto& values) { return inner.add("Less", {values[0], w}); },
      [&](kerf::graph& inner, const auto& values) { return inner.add("Add", {values[0], w}); });
  const float weight = 3;
  const kerf::executable model(g, cpu, {.constants = {{w, cpu, &weight}}});
  EXPECT_EQ(std::ranges::count(model.plan().steps(), "mine:p", &kerf::step_info::kernel), 2);
  EXPECT_EQ(run(model, {{x, {-7}}}), Values{5});
}

TEST_F(Outside, GetsOnlyTheBytesOfItsOwnNameAndVersion) {
  g.add("Abs", {g.input(f32, {1})});
  std::string seen;
  const auto use = [&](const char* name, const char* version) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    kerf::backend_def def = with_pattern("Abs(a)", name);
    def.version = version;
    def.compile = [&](const kerf::subgraph& ops) {
      seen = ops.saved();
      kerf::kernel made = interpret(ops);
      made.save = [] { return std::string("a\0b", 3); };
      return made;
    };
    attach(def);
    return cpu;
  };
  const std::string bytes = kerf::executable(g, use("mine", "1")).save_to_buffer();
  const auto saved = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  for (const auto& [name, version, size] :
       {std::tuple{"mine", "1", 3U}, {"mine", "2", 0U}, {"other", "1", 0U}}) {
    const kerf::executable loaded(saved, use(name, version));
    EXPECT_EQ(seen.size(), size) << name << version;
  }
}

TEST_F(Outside, RunsItsPassesAtEveryStage) {
  kerf::backend_def def{.name = "mine", .declines = takes_sums, .compile = interpret};
  std::string log;
  for (const int number : {0, 1, 2, 3, 4}) {
    const auto stage = static_cast<kerf::stage>(number);
    const auto note = [&log, stage](const kerf::subgraph& ops, kerf::rewrite& changes) {
      log += std::string(kerf::stage_name(stage)) + ":" + std::to_string(ops.op_count()) + " ";
      if (stage != kerf::stage::before_build) return;
      // a - b becomes a * a - b, which no graph of the user's has.
      const kerf::op_view op = ops.op();
      const Tensor square(changes.new_id());
      changes.remove(op.id());
      changes.add(op.with_ports({square, op.input(1)}, op.outputs()));
      changes.add({changes.new_id(), "Square", {op.input(0)}, {square}});
    };
    def.passes.push_back({"at" + std::to_string(number), stage, note});
  }
  attach(def);
  const Tensor x = g.input(f32, {1});
  g.add("Subtract", {g.add("Abs", {x}), x});
  EXPECT_EQ(run({{x, {-3}}}), Values{12});
  EXPECT_EQ(log, "original:2 quantization:2 subgraph:1 whole_graph:2 before_build:1 ");
  log.clear();
  g.partition(cpu)[1].compile(cpu);
  EXPECT_EQ(log, "original:1 quantization:1 subgraph:1 whole_graph:1 before_build:1 ");
  EXPECT_EQ(std::ranges::count(kerf::passes(cpu), "at3", &kerf::pass_info::name), 1);
  g.disable_pass("at4");
  EXPECT_EQ(run({{x, {-3}}}), Values{6});
}

TEST_F(Outside, APassGetsNoIdTwiceAmongNestedGraphs) {
  std::vector<uint64_t> ids;
  const auto draw = [&](const kerf::subgraph& /*ops*/, kerf::rewrite& changes) {
    ids.insert(ids.end(), {changes.new_id(), changes.new_id()});
  };
  attach({.name = "mine", .passes = {{"draw", kerf::stage::original, draw}}});
  const Tensor x = g.input(f32, {1});
  const auto branch = [&](kerf::graph& inner) { return inner.add("Abs", {x}); };
  g.add_if(g.input(kerf::data_type::boolean, {1}), branch, branch);
  const auto drawn = [&] {
    const kerf::executable model(g, cpu);
    return std::exchange(ids, {});
  };
  std::vector<uint64_t> first = drawn();
  EXPECT_EQ(first, drawn());  // or a saved model's kernels would not be found again
  ASSERT_EQ(first.size(), 6U);
  std::ranges::sort(first);
  EXPECT_EQ(std::ranges::adjacent_find(first), first.end());
}

TEST_F(Outside, APassThatBreaksTheGraphIsNamed) {
  const Tensor x = g.input(f32, {2});
  const Tensor y = g.add("Abs", {x});
  const uint64_t op = kerf::ops(g)[0].id();
  const auto refused = [&](status code, const char* word,
                           std::function<void(kerf::rewrite&)> work) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    attach({.name = "mine", .passes = {{"bad", kerf::stage::original, [&](auto&, auto& changes) {
                                          work(changes);
                                        }}}});
    EXPECT_TRUE(fails(code, {"the pass bad of mine", word}, [&] { kerf::executable(g, cpu); }));
  };
  const auto replace = [&](const char* kind, const Tensor& source) {
    return [&, kind, source](kerf::rewrite& changes) {
      changes.remove(op);
      changes.add({op, kind, {source}, {Tensor(y.id())}});
    };
  };
  refused(status::runtime_error, "oops", [](auto&) { throw std::logic_error("oops"); });
  refused(status::invalid_argument, "op 99", [](auto& changes) { changes.remove(99); });
  refused(status::invalid_argument, "tensor", [&](auto& changes) { changes.remove(op); });
  refused(status::invalid_graph, "not an input", replace("Abs", x.with_id(99)));
  refused(status::invalid_shape, "shape", replace("Abs", x.with_dims({3})));
  const Tensor other = g.input(f32, {2});
  g.add("Abs", {other});
  refused(status::invalid_graph, "produces the input",
          [&](auto& changes) { changes.add({changes.new_id(), "Square", {other}, {x}}); });
}

TEST_F(Outside, ABadDescriptionIsRefused) {
  for (const auto& [text, word] : {std::pair{"", "a name at character 1"},
                                   {"x", "'('"},
                                   {"Abs(x", "',' or ')'"},
                                   {"Abs(x,)", "a name"},
                                   {"Abs(x) y", "the end"},
                                   {"Abs(a|b)", "'('"},
                                   {"Absolute(x)", "'Absolute'"},
                                   {"Wildcard(x)", "cannot hold"}}) {
    EXPECT_TRUE(fails(status::invalid_argument, {"mine", "pattern p", word},
                      [&, bad = text] { attach(with_pattern(bad)); }));
  }
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "Abs(";
  EXPECT_TRUE(fails(status::invalid_argument, {"at most"}, [&] { attach(with_pattern(deep)); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"a b"}, [&] { attach({.name = "a b"}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"already"}, [&] { attach({.name = "cpu"}); }));
  EXPECT_TRUE(fails(status::unsupported, {"mine", "cpu:0"},
                    [&] { attach({.name = "mine", .engine_kinds = {kerf::engine_kind::cuda}}); }));
}

// With states, constants, repeated ops and taps, under each policy.
TEST_F(Outside, RandomGraphsGiveWhatKerfDoesAlone) {
  const kerf::engine plain(kerf::engine_kind::cpu);
  attach({.name = "trees",
          .patterns = {{"p", "Add|Subtract(Abs|ReLU(a), b)"}, {"q", "Abs|ReLU(Subtract(a, b))"}},
          .compile = interpret});
  attach({.name = "sums", .declines = takes_sums, .compile = interpret});
  std::mt19937 random(1);
  int matches = 0;
  for (int round = 0; round < 300; ++round) {
    g = kerf::graph();
    const std::vector<Tensor> sources{g.input(f32, {3}), g.input(f32, {3}), g.constant(f32, {3})};
    std::vector<Tensor> pool = sources;
    const auto pick = [&] {
      return random() % 2 == 0 ? pool.back() : pool[random() % pool.size()];
    };
    for (int i = 0; i < 8; ++i) {
      const char* kind = std::array{"Add", "Subtract", "Abs", "ReLU"}[random() % 4];
      const bool binary = kind[1] == 'd' || kind[0] == 'S';
      pool.push_back(binary ? g.add(kind, {pick(), pick()}) : g.add(kind, {pick()}));
    }
    if (round % 2 == 0) g.assign(sources[0], pick());
    if (round % 5 == 0) g.add_op({g.new_id(), "End", {pick()}});
    kerf::executable_options options{.policy = static_cast<policy>(round % 3)};
    if (round % 7 == 0) options.taps = {{"unused", pool[3 + random() % 8].id()}};
    matches += outline().find("trees") != std::string::npos ? 1 : 0;
    const auto results_on = [&](const kerf::engine& engine) {
      const kerf::executable model(g, engine, options);
      std::vector<kerf::tensor> inputs = zeros(model.inputs(), engine);
      for (const kerf::tensor& input : inputs) {
        std::ranges::copy(noise({3}, input.logical().id()), input.data<float>());
      }
      std::vector<kerf::tensor> all = zeros(model.outputs(), engine);
      model.run(stream, inputs, all);
      all.insert(all.end(), inputs.begin(), inputs.end());
      std::vector<Values> values;
      for (const kerf::tensor& tensor : all) values.push_back(values_of(tensor));
      kerf::clear_cache(kerf::cache::constant);
      return values;
    };
    ASSERT_EQ(results_on(cpu), results_on(plain)) << g.to_json();
  }
  EXPECT_GT(matches, 100);
}

}  // namespace
}  // namespace harness
