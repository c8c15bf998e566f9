// Ops that the user registers, and reading ops.
#include "backends/fixture.hpp"

namespace harness {
namespace {

// Repeats a vector `times` times, plus `shift` and an optional scalar. Also gives its sum.
kerf::custom_op tile_op(const std::string& kind) {
  const auto infer = [](const kerf::op_view& op) {
    if (op.input(0).rank() != 1) throw kerf::error(status::invalid_shape, "it needs a vector");
    const int64_t size = op.input(0).dims()[0] * op.attr<int64_t>("times");
    return std::vector{op.input(0).with_dims({size}), Tensor(0, f32, {})};
  };
  const auto run = [](const kerf::kernel_call& call) {
    const kerf::subgraph ops = call.subgraph();
    const float shift =
        ops.op().attr<float>("shift") + (ops.input_count() == 2 ? *call.input<float>(1) : 0);
    *call.output<float>(1) = 0;
    for (int64_t i = 0; i < ops.output().dims()[0]; ++i) {
      call.output<float>()[i] = call.input<float>(0)[i % ops.input(0).dims()[0]] + shift;
      *call.output<float>(1) += call.output<float>()[i];
    }
  };
  return {.kind = kind,
          .output_count = 2,
          .attrs = {{"times", int64_t{0}, true}, {"shift", 0.5F}},
          .infer = infer,
          .run = run,
          .optional_input_count = 1};
}

class Custom : public Outside {
 protected:
  static void SetUpTestSuite() {
    [[maybe_unused]] static const bool once = [] {
      kerf::register_op(tile_op("test.TileFilters"));
      kerf::custom_op declared = tile_op("test.Declared");
      declared.run = nullptr;
      kerf::register_op(declared);
      return true;
    }();
  }

  // The tiled values times their sum.
  Tensor add_tile(const std::vector<Tensor>& inputs, const kerf::attribute& times = {"times", 2}) {
    return g.add("Multiply", g.add_multi("test.TileFilters", inputs, 2, {times}));
  }
};

TEST_F(Custom, WorksInGraphsJsonAndPartitions) {
  const Tensor x = g.input(f32, {2}, {3});
  const Tensor s = g.host_scalar(f32);
  EXPECT_EQ(add_tile({x, s}).dims(), Dims{4});
  g = kerf::graph::from_json(g.to_json());
  EXPECT_EQ(outline(), "custom:single_op[test.TileFilters] cpu[Multiply]");
  const Feeds feeds{{x, {1, 9, 9, 2}}, {s, {0.5}}};
  EXPECT_EQ(run(feeds), (Values{20, 30, 20, 30}));
  EXPECT_EQ(run(kerf::executable(g, cpu, {.force_large_partition = true}), feeds)[1], 30);

  const kerf::op alone(0, "test.TileFilters",
                       {s.with_dims({1}).with_property({}), s.with_dims({1}).with_property({})},
                       {Tensor(50), Tensor(51)}, {{"times", 3}});
  EXPECT_EQ(kerf::partition(alone, cpu).compile(cpu).port(50).dims(), Dims{3});
}

TEST_F(Custom, EachIsAPartitionOfItsOwn) {
  const Tensor x = g.input(f32, {1});
  add_tile({g.add_multi("test.TileFilters", {x}, 2, {{"times", 1}, {"shift", 1.5}})[0]});
  EXPECT_EQ(outline(),
            "custom:single_op[test.TileFilters] custom:single_op[test.TileFilters] cpu[Multiply]");
}

TEST_F(Custom, WorksInGeneralisedAndSavedExecutables) {
  const Tensor x = g.input(f32, {kerf::size::symbol("n")});
  add_tile({g.add("Abs", {x})}, {"times", kerf::size::symbol("n")});
  const std::string bytes =
      kerf::executable(g, cpu, {.mode = kerf::compile_mode::generalised}).save_to_buffer();
  const kerf::executable model(kerf::saved_model::from_buffer(bytes.data(), bytes.size()), cpu);
  EXPECT_EQ(run(model, {{x.with_dims({1}), {-1.5}}}), Values{4});
  EXPECT_EQ(run(model, {{x.with_dims({2}), {-0.5, 1.5}}}), (Values{6, 12, 6, 12}));
}

TEST_F(Custom, WorksWithStatesAndInLoops) {
  const Tensor x = g.input(f32, {1});
  const Tensor limit = g.input(f32, {1});
  const auto step = [](kerf::graph& graph, const Tensor& value) {
    return graph.add_multi("test.TileFilters", {value}, 2, {{"times", 1}})[0];
  };
  const auto result = g.add_while(
      {x},
      [&](kerf::graph& inner, const auto& values) { return inner.add("Less", {values[0], limit}); },
      [&](kerf::graph& inner, const auto& values) { return step(inner, values[0]); });
  g.assign(x, step(g, result[0]));
  const kerf::executable model(g, cpu);
  const Feeds feeds{{x, {1}}, {limit, {2.75}}};
  model.run(stream, wrap(feeds), zeros(model.outputs(), cpu));
  EXPECT_EQ(feeds[0].second, Values{3.5});
}

TEST_F(Custom, MayInferWithUnknownDims) {
  kerf::custom_op same{"test.Same"};
  same.infer = [](const kerf::op_view& op) { return op.inputs(); };
  same.infers_unknown_dims = true;
  kerf::register_op(same);
  const Tensor x = g.input(bf16, {kerf::size::symbol("n"), 3});
  const Tensor y = g.add("test.Same", {x});
  EXPECT_EQ(y.dims(), (Dims{kerf::unknown_dim, 3}));
  EXPECT_EQ(y.type(), bf16);
}

TEST_F(Custom, WithoutAKernelGoesToABackEndOrACallback) {
  const Tensor x = g.input(f32, {1});
  g.add("Multiply", g.add_multi("test.Declared", {x}, 2, {{"times", 1}}));
  attach({.name = "picky", .declines = [](auto&) { return "too odd"; }, .compile = interpret});
  EXPECT_TRUE(fails(status::unsupported, {"picky: too odd", "without a kernel"}, [&] { run({}); }));
  kerf::executable_options options;
  options.callbacks.run = [](const kerf::op_call& call) {
    *call.output_data<float>(0) = *call.output_data<float>(1) = 3;
  };
  EXPECT_EQ(run({g, cpu, options}, {{x, {1}}}), Values{9});

  kerf::backend_def def = with_pattern("test.Declared(x)");
  def.compile = [](auto&) { return kerf::kernel{tile_op("").run}; };
  attach(def);
  const kerf::executable model(g, cpu);
  EXPECT_EQ(run(model, {{x, {1.5}}}), Values{4});
  const std::string bytes = model.save_to_buffer();
  EXPECT_TRUE(fails(status::unsupported, {"saved with", "mine", "test.Declared"}, [&] {
    kerf::executable(kerf::saved_model::from_buffer(bytes.data(), bytes.size()),
                     kerf::engine(kerf::engine_kind::cpu));
  }));
}

TEST_F(Custom, BadUsesAndDefinitionsAreRefused) {
  const Tensor x = g.input(f32, {2});
  EXPECT_TRUE(fails(status::invalid_shape, {"test.TileFilters", "it needs a vector"},
                    [&] { add_tile({g.input(f32, {2, 2})}); }));
  EXPECT_TRUE(fails(status::invalid_op, {"'times'"}, [&] { add_tile({x}, {"shift", 1}); }));
  EXPECT_TRUE(fails(status::invalid_op, {"s64"}, [&] { add_tile({x}, {"times", "two"}); }));
  EXPECT_TRUE(fails(status::invalid_op, {"too many"}, [&] { add_tile({x, x, x}); }));
  EXPECT_TRUE(fails(status::invalid_op, {"registered"}, [&] { g.add("test.Missing", {x}); }));
  EXPECT_TRUE(fails(status::invalid_shape, {"[4]", "[5]"}, [&] {
    g.add_op({9, "test.TileFilters", {x}, {Tensor(10, f32, {5}), Tensor(11)}, {{"times", 2}}});
  }));
  const auto refused = [](const char* word, const std::function<void(kerf::custom_op&)>& change) {
    kerf::custom_op op = tile_op("test.New");
    change(op);
    EXPECT_TRUE(fails(status::invalid_argument, {word}, [&] { kerf::register_op(op); }));
  };
  refused("already", [](auto& op) { op.kind = "test.Declared"; });
  refused("prefix", [](auto& op) { op.kind = "Tile"; });
  refused("`infer`", [](auto& op) { op.infer = nullptr; });
  refused("not both", [](auto& op) { op.compile = interpret; });
  refused("one output", [](auto& op) { op.output_count = 0; });
  refused("4096", [](auto& op) { op.output_count = 4097; });
  refused("two attributes", [](auto& op) { op.attrs.push_back({"shift", true}); });
  refused("type of an attribute", [](auto& op) { op.attrs.push_back({"other"}); });
}

TEST_F(Outside, OpsShowTheirPortsAndAttributes) {
  const Tensor x(1, f32, {2, 3});
  g.add_op({7,
            "Wildcard",
            {x, x},
            {Tensor(2)},
            {{"a", true}, {"b", 2}, {"c", 0.5}, {"d", "text"}, {"e", {1, 2}}, {"f", {0.5}}},
            "mine"});
  const kerf::op_view original = kerf::ops(g.partition(cpu)[0]).at(0);
  const kerf::op_view op = original.with_ports({x}, original.outputs());
  EXPECT_EQ(original.inputs().size(), 2U);
  EXPECT_EQ(std::tuple(op.id(), op.kind(), op.name()), std::tuple(7U, "Wildcard", "mine"));
  EXPECT_EQ(op.input(0).dims(), x.dims());
  std::vector<kerf::attr_value> values;
  for (const std::string& name : op.attr_names()) values.push_back(op.attr(name));
  EXPECT_TRUE((values == std::vector<kerf::attr_value>{true, int64_t{2}, 0.5F, std::string("text"),
                                                       Dims{1, 2}, Values{0.5}}));
  EXPECT_EQ(op.attr("z").index(), 0U);
  EXPECT_TRUE(fails(status::invalid_argument, {"'a'"}, [&] { op.attr<float>("a"); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"no output 1"}, [&] { op.output(1); }));
}

}  // namespace
}  // namespace harness
