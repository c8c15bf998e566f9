// Each rule in a graph that it stops, and the data of partitions and plans.
#include <algorithm>
#include <kerf/backend.hpp>
#include <set>

#include "api/api.hpp"

namespace harness {
namespace {

using kerf::op_fate;
using kerf::policy;
using Graph = kerf::graph;
using Lines = std::multiset<std::string>;

// Such as "not_fused reduction MatMul>SoftMax", with " by NAME" if that is known.
Lines reasons_of(const kerf::explanation& explained) {
  std::map<uint64_t, std::string> kinds;
  for (const kerf::explained_op& op : explained.ops()) kinds[op.id] = op.kind;
  Lines lines;
  for (const kerf::reason& it : explained.reasons()) {
    EXPECT_FALSE(it.text.empty());
    lines.insert(std::string(decision_name(it.decision)) + " " + rule_name(it.rule) + " " +
                 (it.producer_id != it.op_id ? kinds.at(it.producer_id) + ">" : "") +
                 kinds.at(it.op_id) + (it.decided_by.empty() ? "" : " by " + it.decided_by));
  }
  return lines;
}

Tensor square(Graph& g) { return g.input(f32, {16, 16}); }
Tensor product(Graph& g) { return g.add("MatMul", {square(g), square(g)}); }
Tensor softmax(Graph& g, const Tensor& x, int axis = -1) {
  return g.add("SoftMax", {x}, {{"axis", axis}});
}
Tensor sum(Graph& g, const Tensor& x, int64_t axis) {
  return g.add("ReduceSum", {x}, {{"axes", Dims{axis}}, {"keep_dims", true}});
}
Tensor wildcard(Graph& g, const Tensor& input) {
  const Tensor result = input.with_id(g.new_id());
  g.add_op({g.new_id(), "Wildcard", {input}, {result}});
  return result;
}
// Returns the probabilities.
Tensor attention(Graph& g, int axis) {
  const Tensor weights = softmax(g, product(g), axis);
  g.add("MatMul", {weights, square(g)});
  return weights;
}
void branch(Graph& g) {
  const Tensor x = square(g);
  g.add_if(
      g.input(kerf::data_type::boolean, {1}), [&](Graph& inner) { return inner.add("ReLU", {x}); },
      [&](Graph& inner) { return inner.add("Tanh", {x}); });
}

class Explain : public Api {
 protected:
  kerf::explanation planned(kerf::executable_options options = {}) const {
    options.callbacks.run = [](const kerf::op_call&) {};
    return kerf::explanation(kerf::executable(g, cpu, options).plan());
  }

  kerf::explanation compiled(policy rule = policy::max) const {
    const std::vector<kerf::partition> parts = g.partition(cpu, rule);
    std::vector<kerf::compiled_partition> made;
    for (const kerf::partition& part : parts) {
      if (part.supported()) made.insert(made.begin(), part.compile(cpu));
    }
    return kerf::explanation(parts, made);
  }

  void attach(const std::string& pattern, const kerf::declines_function& declines = {}) {
    const auto compile = [](const kerf::subgraph&) {
      return kerf::kernel{[](const kerf::kernel_call&) {}};
    };
    kerf::attach(cpu,
                 kerf::backend(
                     {.name = "mine", .patterns = {{"p", pattern, declines}}, .compile = compile}));
  }
};

struct Stopped {
  const char* name;
  policy rule;
  std::function<void(Graph&)> build;
  Lines reasons;
};

const Stopped kStopped[] = {
    {"nothing, in an epilogue", policy::max, [](Graph& g) { g.add("ReLU", {product(g)}); }, {}},
    {"nothing, in attention", policy::max, [](Graph& g) { attention(g, -1); }, {}},
    {"an operand, behind a view",
     policy::max,
     [](Graph& g) {
       const Tensor turned =
           g.add("StaticTranspose", {g.add("Tanh", {square(g)})}, {{"order", Dims{1, 0}}});
       g.add("MatMul", {turned, square(g)});
     },
     {"not_fused operand Tanh>MatMul"}},
    {"a reduction after a product",
     policy::max,
     [](Graph& g) { sum(g, g.add("ReLU", {product(g)}), 0); },
     {"not_fused reduction ReLU>ReduceSum"}},
    {"reductions along two axes",
     policy::max,
     [](Graph& g) { softmax(g, softmax(g, square(g), 0), 1); },
     {"not_fused reduction SoftMax>SoftMax by merge_maps"}},
    {"a scan",
     policy::max,
     [](Graph& g) { g.add("Tanh", {g.add("CumSum", {square(g)}, {{"axis", 0}})}); },
     {"not_fused no_epilogue CumSum>Tanh"}},
    {"a result that is broadcast",
     policy::max,
     [](Graph& g) { g.add("Add", {product(g), g.input(f32, {4, 16, 16})}); },
     {"not_fused layout MatMul>Add by fuse_epilogues"}},
    {"a pass that is off",
     policy::max,
     [](Graph& g) {
       g.add("ReLU", {product(g)});
       g.disable_pass("fuse_epilogues");
     },
     {"not_fused switched_off MatMul>ReLU by fuse_epilogues"}},
    {"a long expression",
     policy::max,
     [](Graph& g) {
       Tensor x = square(g);
       for (int i = 0; i < 25; ++i) x = g.add("Add", {x, square(g)});
     },
     {"not_fused size_limit Add>Add by merge_maps"}},
    {"a repeated op",
     policy::max,
     [](Graph& g) {
       const Tensor x = square(g);
       g.add("Add", {g.add("Tanh", {x}), g.add("Tanh", {x})});
     },
     {"removed pass Tanh by merge_repeated_ops"}},
    {"a Wildcard",
     policy::max,
     [](Graph& g) {
       const Tensor x = g.add("ReLU", {square(g)});
       g.add("Add", {x, wildcard(g, x)});
     },
     {"not_taken wildcard Wildcard", "cut other_place ReLU>Wildcard",
      "cut other_place Wildcard>Add", "cut cycle ReLU>Add"}},
    {"control flow", policy::max, branch, {"not_taken control_flow If"}},
    {"the debug policy",
     policy::debug,
     [](Graph& g) { g.add("ReLU", {product(g)}); },
     {"cut policy MatMul>ReLU"}},
    {"two matches",
     policy::fusion,
     [](Graph& g) { g.add("MatMul", {product(g), square(g)}); },
     {"cut taken MatMul>MatMul"}},
    {"a guard",
     policy::fusion,
     [](Graph& g) { attention(g, 0); },
     {"cut guard MatMul>SoftMax by attention", "cut guard SoftMax>MatMul by attention"}},
    {"a reader outside a core",
     policy::fusion,
     [](Graph& g) { wildcard(g, attention(g, -1)); },
     {"cut read_elsewhere MatMul>SoftMax by attention",
      "cut read_elsewhere SoftMax>MatMul by attention", "cut other_place SoftMax>Wildcard",
      "not_taken wildcard Wildcard"}},
    {"a pattern that is off",
     policy::fusion,
     [](Graph& g) {
       attention(g, -1);
       g.disable_pass("attention");
     },
     {"cut switched_off MatMul>SoftMax by attention",
      "cut switched_off SoftMax>MatMul by attention"}},
};

TEST_F(Explain, NamesTheRuleThatStoppedEachFusion) {
  for (const auto& [name, rule, build, reasons] : kStopped) {
    SCOPED_TRACE(name);
    g = Graph();
    build(g);
    EXPECT_EQ(reasons_of(compiled(rule)), reasons);
    EXPECT_EQ(reasons_of(planned({.policy = rule})), reasons);
  }
}

TEST_F(Explain, NamesTheOptionsThatStopFusion) {
  g.add("ReLU", {product(g)});
  EXPECT_EQ(reasons_of(planned({.force_large_partition = true})),
            Lines{"not_fused policy MatMul>ReLU"});
  g = Graph();
  branch(g);
  EXPECT_EQ(reasons_of(planned({.nesting_limit = KERF_NO_NESTING})),
            Lines{"not_taken nesting_limit If"});
}

TEST_F(Explain, SaysWhyAnOutsideBackendLostAnOp) {
  attach("ReLU(Abs(x))", [](const kerf::subgraph& ops) {
    return ops.input(0).dims().size() == 2 ? "" : "only matrices";
  });
  g.add("Tanh", {g.add("ReLU", {g.add("Abs", {square(g)})})});
  const kerf::explanation taken = planned();
  EXPECT_EQ(reasons_of(taken),
            (Lines{"cut other_place ReLU>Tanh", "not_taken declined Tanh by mine"}));
  EXPECT_EQ(taken.partitions().at(0).backend, "mine");
  EXPECT_EQ(taken.partitions().at(0).pattern, "p");
  EXPECT_EQ(taken.partitions().at(0).kernel_kind, kerf::kernel_kind::fused);

  g = Graph();
  const Tensor inner = g.add("Abs", {square(g)});
  g.add("ReLU", {inner});
  g.mark_output(inner);
  EXPECT_EQ(reasons_of(compiled()), (Lines{"not_taken read_elsewhere Abs by mine",
                                           "not_taken read_elsewhere ReLU by mine"}));

  g = Graph();
  g.add("ReLU", {g.add("Abs", {g.input(f32, {4})})});
  EXPECT_NE(compiled().reasons().at(0).text.find("only matrices"), std::string::npos);
}

TEST_F(Explain, AgreesWithThePartitionAndOutlivesIt) {
  const Tensor weights = g.add("Tanh", {g.constant(f32, {16, 16})});
  const Tensor flat = g.add("StaticReshape", {g.input(f32, {kerf::unknown_dim, 2, 8})},
                            {{"shape", Dims{-1, 16}}, {"special_zero", false}});
  g.add("MatMul", {g.add("MatMul", {flat, weights}), weights});
  kerf::partition part = g.partition(cpu).at(0);

  const kerf::explanation before({part});
  EXPECT_FALSE(before.partitions().at(0).kernel_kind);
  EXPECT_FALSE(before.partitions().at(0).device_index);
  EXPECT_EQ(before.ops().at(0).fate, op_fate::not_compiled);

  std::vector<Tensor> inputs = part.inputs();
  inputs[1] = inputs[1].with_dims({5, 2, 8});
  kerf::compiled_partition made = part.compile(cpu, inputs, part.outputs());
  const kerf::explanation after(made);
  const std::vector<kerf::step_info> steps = made.steps();
  EXPECT_EQ(after.scratch_bytes(), made.scratch_bytes());
  EXPECT_EQ(after.constant_bytes(), made.constant_bytes());
  made = {};
  part = {};

  const kerf::explained_partition shown = after.partitions().at(0);
  EXPECT_EQ(shown.kernel_kind, kerf::kernel_kind::large_partition);
  EXPECT_EQ(shown.device_index, 0U);
  ASSERT_EQ(shown.steps.size(), steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    EXPECT_EQ(shown.steps[i].kernel, steps[i].kernel);
    EXPECT_EQ(shown.steps[i].op_ids, steps[i].op_ids);
  }
  std::vector<op_fate> fates;
  for (const kerf::explained_op& op : after.ops()) fates.push_back(op.fate);
  EXPECT_EQ(fates, (std::vector{op_fate::runs_once, op_fate::no_work, op_fate::in_step,
                                op_fate::in_step}));
  EXPECT_EQ(after.ops().at(2).outputs.at(0).dims(), (Dims{5, 16}));
}

TEST_F(Explain, GivesAPlanItsOwnShapes) {
  const auto rows = kerf::size::symbol("rows");
  const Tensor x = g.input(f32, {rows, 16});
  const Tensor flat = g.add("StaticReshape", {g.add("Tanh", {x})},
                            {{"shape", {rows * 2, 8}}, {"special_zero", false}});
  g.add("MatMul", {flat, g.constant(f32, {8, 4})});
  const kerf::executable model(g, cpu, {.mode = kerf::compile_mode::generalised});
  for (const int64_t count : {0, 3}) {
    const kerf::plan plan = model.plan({{x.with_dims({count, 16})}});
    const kerf::explanation explained(plan);
    EXPECT_EQ(explained.ops().back().outputs.at(0).dims(), (Dims{2 * count, 4}));
    EXPECT_EQ(explained.scratch_bytes(), plan.scratch_bytes());
    EXPECT_EQ(explained.partitions().at(0).kernel_kind,
              count == 0 ? kerf::kernel_kind::dummy : kerf::kernel_kind::large_partition);
    EXPECT_EQ(explained.reasons().size(), count == 0 ? 0U : 1U);
  }
}

TEST_F(Explain, ListsNestedGraphsWithOnlyTheUsersOps) {
  const Tensor stop = g.input(kerf::data_type::boolean, {1});
  g.add_while(
      {square(g)}, [&](Graph& inner, const auto&) { return inner.add("LogicalNot", {stop}); },
      [&](Graph& inner, const auto& values) { return inner.add("Tanh", {values[0]}); });
  const kerf::plan plan = kerf::executable(g, cpu).plan();
  const kerf::explanation explained(plan);
  std::vector<std::string> names;
  std::vector<std::vector<uint64_t>> steps;
  for (const kerf::explained_partition& part : explained.partitions()) {
    names.push_back(part.graph_name);
    EXPECT_EQ(part.runner == kerf::runner::control, !part.parent);
    for (const kerf::step_info& step : part.steps) steps.push_back(step.op_ids);
  }
  EXPECT_EQ(names, (std::vector<std::string>{"", "initial values", "condition", "body"}));
  Lines kinds;
  for (const kerf::explained_op& op : explained.ops()) kinds.insert(op.kind);
  EXPECT_EQ(kinds, (Lines{"While", "LogicalNot", "Tanh"}));
  ASSERT_EQ(steps.size(), plan.steps().size());
  for (size_t i = 0; i < steps.size(); ++i) EXPECT_EQ(steps[i], plan.steps()[i].op_ids);
}

TEST_F(Explain, CountsACopyIntoAnInput) {
  const Tensor state = square(g);
  g.assign(state, g.add("MatMul", {state, state}));
  for (const kerf::explanation& explained : {planned(), compiled()}) {
    ASSERT_EQ(explained.copies().size(), 1U);
    EXPECT_EQ(explained.copies()[0].tensor_id, state.id());
    EXPECT_EQ(explained.copies()[0].bytes, sizeof(float) * 16 * 16);
  }
  g = Graph();
  const Tensor other = square(g);
  g.assign(other, g.add("Tanh", {other}));
  EXPECT_TRUE(planned().copies().empty());
}

TEST_F(Explain, KeepsBytesThatAreNoTextOutOfEachForm) {
  const Tensor x = square(g);
  g.add_op({g.new_id(), "Wildcard", {x}, {x.with_id(g.new_id())}, {}, "a\xff\x1b[2J\nb"});
  const kerf::explanation explained = compiled();
  EXPECT_EQ(explained.ops().at(0).name, "a\xff\x1b[2J\nb");
  for (const std::string& form : {explained.to_text(), explained.to_dot()}) {
    EXPECT_NE(form.find("a\uFFFD\uFFFD[2J\uFFFDb"), std::string::npos) << form;
    EXPECT_EQ(form.find_first_of("\xff\x1b"), std::string::npos);
  }
  EXPECT_NE(explained.to_json().find("a\uFFFD\\u001b[2J\\nb"), std::string::npos);
}

TEST_F(Explain, DrawsConstantsOnRequest) {
  const Tensor weights = g.constant(f32, {16, 16});
  g.add("MatMul", {square(g), weights});
  const std::string edge = "t" + std::to_string(weights.id()) + " -> ";
  EXPECT_EQ(compiled().to_dot().find(edge), std::string::npos);
  EXPECT_NE(compiled().to_dot({.draw_constants = true}).find(edge), std::string::npos);
}

TEST_F(Explain, RefusesBadArguments) {
  product(g);
  const kerf::partition part = g.partition(cpu).at(0);
  const kerf::compiled_partition made = part.compile(cpu);
  const auto refused = [](const std::vector<std::string>& words, const auto& call) {
    return fails(status::invalid_argument, words, call);
  };
  EXPECT_TRUE(refused({"twice"}, [&] { kerf::explanation({part, part}); }));
  EXPECT_TRUE(refused({"two compiled"}, [&] { kerf::explanation({part}, {made, made}); }));
  EXPECT_TRUE(refused({"null"}, [] { kerf::explanation({kerf::partition()}); }));
  EXPECT_TRUE(refused({"null"}, [] { const kerf::explanation none{kerf::plan()}; }));
  const kerf::explanation explained(made);
  kerf_step_info step{sizeof(step)};
  EXPECT_TRUE(refused({"no partition 1"}, kerf_explanation_get_step(explained.get(), 1, 0, &step)));
  EXPECT_TRUE(refused({"no step 9"}, kerf_explanation_get_step(explained.get(), 0, 9, &step)));
  const kerf_render_options options{sizeof(options), kerf_explanation_format(3)};
  kerf_blob* blob = nullptr;
  EXPECT_TRUE(refused({"format"}, kerf_explanation_render(explained.get(), &options, &blob)));
  EXPECT_EQ(kerf::explanation(std::vector<kerf::partition>()).to_text(), "0 partitions, 0 ops\n");
}

}  // namespace
}  // namespace harness
