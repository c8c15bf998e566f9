// Extraction, and the stages and passes as a user sees them.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include "api/api.hpp"
#include "harness/samples.hpp"

namespace harness {
namespace {

using Ids = std::vector<uint64_t>;

Ids ids_of(const std::vector<Tensor>& tensors) {
  Ids ids;
  for (const Tensor& tensor : tensors) ids.push_back(tensor.id());
  return ids;
}

size_t occurrences(const std::string& text, const std::string& word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

// Op n makes tensor 10 + n from the input, tensor 10.
class Extraction : public Api {
 protected:
  Extraction() {
    g.add_op({1, "ReLU", {t(10)}, {t(11)}});
    g.add_op({2, "Square", {t(11)}, {t(12)}});
    g.add_op({3, "Wildcard", {t(12)}, {t(13)}, {}, "host"});
    g.add_op({4, "Add", {t(13), t(11)}, {t(14)}});
    g.add_op({5, "Multiply", {t(10), t(10)}, {t(15)}});
  }
  static Tensor t(uint64_t id) { return {id, f32, {2}}; }

  // The last output, for inputs that are all {-2, 3}.
  Values run(const kerf::partition& part) {
    const Values data{-2, 3};
    std::vector<kerf::tensor> inputs;
    for (const Tensor& port : part.inputs()) inputs.emplace_back(port, cpu, data.data());
    const std::vector<kerf::tensor> outputs = zeros(part.outputs(), cpu);
    part.compile(cpu).execute(stream, inputs, outputs);
    return values_of(outputs.back());
  }
};

TEST_F(Extraction, CollectsThePorts) {
  const kerf::partition part = g.extract_partition(cpu, {2, 1, 2});
  EXPECT_EQ(part.op_ids(), (Ids{1, 2}));
  EXPECT_EQ(ids_of(part.inputs()), Ids{10});
  EXPECT_EQ(ids_of(part.outputs()), (Ids{11, 12}));
  EXPECT_EQ(run(part), (Values{0, 9}));

  const kerf::partition unconnected = g.extract_graph({4, 5}).partition(cpu).at(0);
  EXPECT_EQ(ids_of(unconnected.inputs()), (Ids{13, 11, 10}));
  EXPECT_EQ(ids_of(unconnected.outputs()), (Ids{14, 15}));
}

TEST_F(Extraction, TakesTheOutputsThatAreGiven) {
  for (const kerf::partition& part : {g.extract_partition(cpu, {1, 2, 4, 5}, {12}),
                                      g.extract_graph({1, 2, 4, 5}, {12}).partition(cpu).at(0)}) {
    EXPECT_EQ(part.op_ids(), (Ids{1, 2}));
    EXPECT_EQ(ids_of(part.outputs()), Ids{12});
    EXPECT_EQ(run(part), (Values{0, 9}));
  }
}

TEST_F(Extraction, RefusesACycleWithItsPath) {
  const std::string path = R"(op 2 (Square) -> op 3 (Wildcard "host") -> op 4 (Add))";
  EXPECT_TRUE(fails(status::invalid_graph, {"cycle", "op 1 (ReLU) -> " + path},
                    [&] { g.extract_graph({1, 4}); }));
  EXPECT_TRUE(
      fails(status::invalid_graph, {": " + path}, [&] { g.extract_partition(cpu, {1, 2, 4}); }));
}

TEST_F(Extraction, RefusesACycleThroughAState) {
  g.add_op({6, "Subtract", {t(15), t(10)}, {t(16)}});
  g.add_op({7, "Assign", {t(10), t(15)}, {}});
  EXPECT_TRUE(fails(status::invalid_graph, {"op 5 (Multiply) -> op 6 (Subtract) -> op 7 (Assign)"},
                    [&] { g.extract_partition(cpu, {5, 7}); }));
  EXPECT_EQ(g.extract_partition(cpu, {5, 6, 7}, {16}).op_ids(), (Ids{5, 6, 7}));
}

TEST_F(Extraction, NamesWhatIsWrong) {
  EXPECT_TRUE(fails(status::invalid_argument, {"no op 9"}, [&] { g.extract_graph({1, 9}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"no ops"}, [&] { g.extract_graph({}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"tensor 12"}, [&] { g.extract_graph({1}, {12}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"tensor 10"}, [&] { g.extract_graph({1}, {10}); }));
  const kerf::partition mixed = g.extract_partition(cpu, {2, 3, 4});
  EXPECT_EQ(mixed.op_ids(), (Ids{2, 3, 4}));
  EXPECT_TRUE(fails(status::unsupported, {"op 3"}, [&] { mixed.compile(cpu); }));
}

void expect_reproduced(const kerf::partition& part, const kerf::engine& cpu) {
  const std::string json = kerf::graph::from_partition(part).to_json();
  const std::vector<kerf::partition> again = kerf::graph::from_json(json).partition(cpu);
  ASSERT_EQ(again.size(), 1U);
  EXPECT_EQ(again[0].op_ids(), part.op_ids());
  EXPECT_EQ(ids_of(again[0].outputs()), ids_of(part.outputs()));
  EXPECT_EQ(again[0].compile(cpu).description(), part.compile(cpu).description());
}

TEST_F(Extraction, APartitionsJsonReproducesIt) {
  for (Sample& sample : samples()) {
    SCOPED_TRACE(sample.name);
    sample.model.set_math_mode(kerf::math_mode::bf16);
    sample.model.disable_pass("fuse_epilogues");
    for (const kerf::partition& part : sample.model.partition(cpu, kerf::policy::fusion)) {
      expect_reproduced(part, cpu);
    }
  }
}

TEST_F(Extraction, ADequantizeKeepsTheGroupsOfItsReader) {
  kerf::graph model;
  const Tensor weights = model.add("Dequantize", {model.constant(kerf::data_type::s8, {4, 1, 1})},
                                   {{"qtype", "per_channel"}, {"axis", 1}, {"scales", {2, 3}}});
  model.add("ConvTranspose", {model.input(f32, {1, 5, 4}), weights},
            {{"strides", {1}},
             {"dilations", {1}},
             {"pads_begin", {0}},
             {"pads_end", {0}},
             {"groups", 2},
             {"weights_format", "IOX"}});
  expect_reproduced(model.partition(cpu, kerf::policy::debug).at(0), cpu);
}

class Pipeline : public Api {
 protected:
  std::string steps() const { return m.partition(cpu).at(0).compile(cpu).description(); }
  Values result(const Tensor& tensor) const { return Runner(m, {}).execute().read(tensor); }

  Model m;
};

TEST_F(Pipeline, ComputesRepeatedOpsOnce) {
  const Tensor x = m.input({2, 2}, {1, 2, 3, 4});
  const auto branch = [&](bool transposed) {
    const Tensor view = m.add("StaticTranspose", {x}, {{"order", {1, 0}}});
    return m.add("MatMul", {view, x}, {{"transpose_a", transposed}});
  };
  const Tensor first = branch(true), second = branch(true), other = branch(false);
  const Tensor y = m.add("Concat", {m.add("Multiply", {first, second}), other}, {{"axis", 0}});
  const Values expected{49, 100, 225, 484, 10, 14, 14, 20};
  const auto products = [&] {
    return std::ranges::count(m.partition(cpu).at(0).compile(cpu).steps(), 16.0,
                              &kerf::step_info::flops);
  };
  EXPECT_EQ(products(), 2);
  EXPECT_TRUE(same(result(y), expected));
  m.disable_pass("merge_repeated_ops");
  EXPECT_EQ(products(), 3);
  EXPECT_TRUE(same(result(y), expected));
  m.enable_pass("merge_repeated_ops");
  m.mark_output(second);
  EXPECT_TRUE(same(result(second), {7, 10, 15, 22}));
}

TEST_F(Pipeline, OpsThatDifferOnlyInTheirOutputTypeStayApart) {
  const Tensor x = m.input({1}, {257});
  const Tensor narrow = m.add("Add", {x, x}, {}, bf16), wide = m.add("Add", {x, x}, {}, f32);
  const Tensor y = m.add("Abs", {wide});
  m.mark_output(narrow);
  EXPECT_TRUE(same(result(y), {514}));
}

TEST_F(Pipeline, StepsNameTheCallersOpsAfterSomeAreRemoved) {
  const Tensor x(10, f32, {8, 8});
  m.add_op({1, "MatMul", {x, x}, {Tensor(11)}});
  m.add_op({2, "MatMul", {x, x}, {Tensor(12)}});
  m.add_op({3, "MatMul", {Tensor(11), Tensor(12)}, {Tensor(13)}});
  EXPECT_EQ(m.partition(cpu).at(0).compile(cpu).steps().back().op_ids, Ids{3});
}

TEST_F(Pipeline, FoldsConstantsUnlessThatIsSwitchedOff) {
  const Tensor w = m.constant({2, 2}, {1, 2, 3, 4});
  const Tensor y = m.add("Add", {m.input({2, 2}, {1}), m.add("MatMul", {w, w})});
  const auto step_count = [&] { return m.partition(cpu).at(0).compile(cpu).main_step_count(); };
  EXPECT_EQ(step_count(), 1U);
  EXPECT_TRUE(same(result(y), {8, 11, 16, 23}));
  m.disable_pass("fold_constants");
  EXPECT_EQ(step_count(), 2U);
  EXPECT_TRUE(same(result(y), {8, 11, 16, 23}));
}

TEST_F(Pipeline, AnExecutableFoldsAndMergesAcrossItsPartitions) {
  const Values data{1, 2, 3, 4};
  const Tensor x = m.input({2, 2}, {}), w = m.input({2, 2}, {});
  const Tensor square = m.add("MatMul", {w, w});
  const Tensor before = m.add("MatMul", {x, square}), again = m.add("MatMul", {x, square});
  const Tensor y = m.add("Add", {m.add("MatMul", {m.wildcard(before, {}), square}), again});
  const auto copy = [](const kerf::op_call& call) {
    std::copy_n(call.input_data<float>(0), 4, call.output_data<float>(0));
  };
  std::vector<kerf::tap> taps;
  const auto steps_of_each_run = [&](kerf::policy policy) {
    const kerf::executable whole(m, cpu,
                                 {.policy = policy,
                                  .constants = {{w, cpu, data.data()}},
                                  .taps = taps,
                                  .callbacks = {copy}});
    Values result(4);
    whole.run(stream, {{x, cpu, data.data()}}, {{y, cpu, result.data()}});
    EXPECT_EQ(result, (Values{1106, 1612, 2418, 3524}));
    if (!taps.empty()) {
      Values tapped(4), beside(4);
      whole.run(stream, {{x, cpu, data.data()}},
                {{y, cpu, beside.data()}, {square, cpu, tapped.data()}});
      EXPECT_EQ(tapped, (Values{7, 10, 15, 22}));
      EXPECT_EQ(beside, result);
    }
    return whole.plan().steps().size();
  };
  // Two products and the callback, with no copying or packing of the square.
  EXPECT_EQ(steps_of_each_run(kerf::policy::max), 3U);
  EXPECT_EQ(steps_of_each_run(kerf::policy::fusion), 3U);
  for (const char* pass : {"fold_constants", "merge_repeated_ops"}) {
    m.disable_pass(pass);
    EXPECT_GT(steps_of_each_run(kerf::policy::max), 3U) << pass;
    m.enable_pass(pass);
  }
  taps = {{"square", square.id()}};
  EXPECT_EQ(steps_of_each_run(kerf::policy::max), 3U);
  EXPECT_EQ(steps_of_each_run(kerf::policy::fusion), 3U);
}

TEST_F(Pipeline, RemovesOnlyTheRequantizationThatChangesNothing) {
  const auto s8 = kerf::data_type::s8;
  const Values all = generate({256}, [](int64_t i) { return static_cast<float>(i - 128); });
  const TemporaryFolder folder;
  for (const float scale : {0.1F, 0.2F}) {
    m = {};
    const Tensor real =
        m.add("Dequantize", {m.input({256}, all, s8)}, {{"scales", {0.1}}, {"zps", {3}}});
    const Tensor again = m.add("Quantize", {real}, {{"scales", {scale}}, {"zps", {3}}}, s8);
    const Tensor y = m.add("Dequantize", {again}, {{"scales", {1}}});
    m.set_dump_folder(folder.path);
    const Values optimised = result(y);
    const std::string dump = folder.last_with("quantization");
    EXPECT_EQ(occurrences(dump, "\"kind\""), scale == 0.1F ? 1U : 3U) << dump;
    m.disable_pass("remove_requantization");
    EXPECT_TRUE(same(result(y), optimised));
  }
}

TEST_F(Pipeline, DumpsEachStageOnEachCompile) {
  const Tensor x = m.input({2}, {1, 2});
  m.add("Add", {m.add("Tanh", {x}), m.add("Tanh", {x})});
  steps();
  const TemporaryFolder folder;
  m.set_dump_folder(folder.path / "new" / "");
  steps();
  std::vector<std::string> stages;
  for (const std::string& name : folder.names()) stages.push_back(name.substr(name.find('_') + 1));
  EXPECT_EQ(stages,
            (std::vector<std::string>{"original.json", "quantization.json", "subgraph_cpu.json",
                                      "whole_graph.json", "before_build_cpu.txt"}));
  const kerf::graph dumped = kerf::graph::from_json(folder.last_with("original"));
  EXPECT_EQ(dumped.partition(cpu).at(0).op_ids().size(), 2U);
  EXPECT_EQ(occurrences(folder.last_with("before_build"), "tanh"), 1U);

  m.disable_pass("remove_dead_ops");
  steps();
  EXPECT_EQ(occurrences(folder.last_with("original"), "Tanh"), 2U);

  std::ofstream(folder.path / "file") << "";
  m.set_dump_folder(folder.path / "file");
  EXPECT_TRUE(fails(status::file_error, {"dump", "file/"}, [&] { steps(); }));
}

TEST_F(Pipeline, SwitchesOffPatternsAndFusions) {
  const auto operand = [&] { return m.random({1, 2, 8, 16}); };
  m.attention(operand(), operand(), operand());
  const auto patterns = [&] {
    std::string names;
    for (const kerf::partition& part : m.partition(cpu, kerf::policy::fusion)) {
      names += part.pattern() + " ";
    }
    return names;
  };
  EXPECT_EQ(patterns(), "attention ");
  m.disable_pass("attention");
  EXPECT_EQ(patterns(), "matmul softmax matmul ");
  m.disable_pass("softmax");
  EXPECT_EQ(patterns(), "matmul single_op matmul ");
  EXPECT_EQ(occurrences(steps(), "attention"), 1U);
  m.disable_pass("form_attention");
  EXPECT_EQ(occurrences(steps(), "attention"), 0U);

  m.disable_pass("form_atention");
  EXPECT_TRUE(fails(status::invalid_argument, {"\"form_atention\"", "form_attention"},
                    [&] { m.partition(cpu); }));
}

TEST_F(Pipeline, NoResultNeedsAnyPass) {
  for (Sample& sample : samples()) {
    const Values expected = Runner(sample.model, {}).execute().read(sample.result);
    for (const kerf::pass_info& pass : kerf::passes(cpu)) {
      sample.model.disable_pass(pass.name);
      const Setting setting{.policy = pass.is_pattern ? kerf::policy::fusion : kerf::policy::max};
      EXPECT_TRUE(same(Runner(sample.model, setting).execute().read(sample.result), expected,
                       fusion_tolerance(f32)))
          << sample.name << " without " << pass.name;
      sample.model.enable_pass(pass.name);
    }
  }
}

}  // namespace
}  // namespace harness
