// Kernels at the sizes of real models become machine code, and keep their arrays in registers.
#include <gtest/gtest.h>

#include <fstream>
#include <set>
#include <sstream>

#include "backend/gpu/codegen/codegen.hpp"
#include "codegen/nvrtc.hpp"
#include "ops/add_op.hpp"
#include "ops/subgraph.hpp"
#include "passes/sketch.hpp"

namespace kerf::impl {
namespace {

using enum DataType;

// The first kernel of each kind.
void collect(Program program, std::vector<gpu::Kernel>& kernels) {
  std::set<std::string> seen;
  for (const Node& node : body_of(optimized(std::move(program), true, gpu::can_generate))) {
    const gpu::NodeKernels generated = gpu::generate(node, {}, {});
    if (!seen.insert(generated.name).second) continue;
    for (const gpu::Launch& launch : generated.launches) kernels.push_back(launch.kernel);
  }
}

Program workload(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(concat(KERF_WORKLOADS, "/", name, ".json")).rdbuf();
  const Graph graph = graph_from_json(text.str());
  const Subgraph whole = make_subgraph(graph, graph.topological_order());
  return lower(whole, whole.inputs, whole.outputs).program;
}

// What no workload has.
Program other_primitives() {
  Sketch s;
  ProgramBuilder& b = s.builder;
  s.output(s.reduce(Opcode::reduce_sum, s.input({100000, 256}, bf16), axis_bit(0)));
  s.output(b.map({1 << 20},
                 {s.input({1 << 20}, f8_e4m3), s.input({}, s64), index_view({1 << 20}, 0)}, s4,
                 [](const Terms& t) { return convert(t[0] * random_word(t[1], t[1], t[2]), s4); }));
  const View indices = broadcast(s.input({512, 1}, s64), {512, 768});
  s.output(b.gather(broadcast(transpose(s.input({30000, 768}, bf16)), {512, 768, 30000}), indices));
  s.output(b.scatter(s.input({30000, 768}), indices, s.input({512, 768}), {0, true}));
  s.output(b.scan(s.input({64, 4096}), {}));
  s.output(b.ranking(s.input({8, 4000}, bf16), {}, 50, s64));
  s.output(
      b.resample(s.input({2, 64}), {{{{0, 1, 3, 4}, {0, 0, 1, 1}, {1, 0.5, 0.5, 1}}, {}}}, f32));
  s.output(b.pool(s.input({8, 112, 112, 64}, bf16), {{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}},
                  {8, 56, 56, 64}, bf16));
  return s.program;
}

Term layer_norm(Term x, int64_t length) {
  const auto mean = [&](Term y) {
    return apply(Opcode::reduce_sum, y) / static_cast<float>(length);
  };
  const Term centred = x - mean(x);
  return centred / apply(Opcode::sqrt, mean(centred * centred) + 1e-5F);
}

// Every tensor is dense and aligned, and each kernel's cost is its traffic.
std::vector<gpu::Kernel> streaming_kernels() {
  std::vector<gpu::Kernel> kernels;
  const auto add = [&](const auto& build) {
    Sketch s;
    s.output(build(s));
    collect(s.program, kernels);
  };
  for (const DataType type : {f32, bf16}) {
    for (const int64_t length : {64, 768, 16384, 131072}) {
      add([&](Sketch& s) { return s.softmax(s.input({2048, length}, type), 1); });
      add([&](Sketch& s) {
        const Dims space{2048, length};
        const auto parameter = [&] { return broadcast(s.input({length}, type), space); };
        const View result = s.builder.map(
            space, {s.input(space, type), s.input(space, type), parameter(), parameter()}, type,
            [&](const Terms& t) { return layer_norm(t[0] + t[1], length) * t[2] + t[3]; });
        s.program.nodes.back().primitive = Map{axis_bit(1)};
        return result;
      });
    }
    add([&](Sketch& s) {
      const Dims space{4096, 4096};
      return s.builder.map(space, {s.input(space, type), broadcast(s.input({4096}, type), space)},
                           type,
                           [](const Terms& t) { return apply(Opcode::gelu_tanh, t[0] + t[1]); });
    });
    add([&](Sketch& s) { return transpose(s.input({4000, 4096}, type)); });
  }
  return kernels;
}

void expect_no_spills(const Compilation& compiled, const std::vector<gpu::Kernel>& kernels) {
  for (const gpu::Kernel& kernel : kernels) {
    const size_t report = compiled.log.find("Function properties for " + kernel.entry);
    ASSERT_NE(report, std::string::npos) << kernel.entry << " is not in\n" << compiled.log;
    const std::string properties =
        compiled.log.substr(report, compiled.log.find("Used", report) - report);
    EXPECT_NE(properties.find(" 0 bytes stack frame, 0 bytes spill stores"), std::string::npos)
        << properties;
  }
}

Compilation compile_for(const char* architecture, const std::vector<gpu::Kernel>& kernels) {
  const std::string option = concat("-arch=", architecture);
  return compile_with_nvrtc(gpu::module_source(kernels, {}),
                            {option.c_str(), "--ptxas-options=-v", "-w"});
}

class Nvrtc : public testing::TestWithParam<const char*> {};

TEST_P(Nvrtc, CompilesWithoutSpills) {
  std::vector<gpu::Kernel> kernels;
  collect(other_primitives(), kernels);
  for (const char* name : {"adam_step_f32", "attention_causal_f32", "attention_decode_bf16",
                           "bottlenecks_int8", "gated_mlp_decode_bf16", "gated_mlp_decode_int4",
                           "llama_prefill_bf16", "mobilenet_v2_f32", "spelled_out_norm_gelu_f32"}) {
    collect(workload(name), kernels);
  }
  const Compilation compiled = compile_for(GetParam(), kernels);
  ASSERT_TRUE(compiled.succeeded) << compiled.log;
  expect_no_spills(compiled, kernels);
  EXPECT_EQ(compiled.ptx.find(".f64"), std::string::npos);
}

TEST_P(Nvrtc, MovesSixteenBytesAtOnceInElementwiseAndNormKernels) {
  const std::vector<gpu::Kernel> kernels = streaming_kernels();
  const Compilation compiled = compile_for(GetParam(), kernels);
  ASSERT_TRUE(compiled.succeeded) << compiled.log;
  expect_no_spills(compiled, kernels);
  size_t accesses = 0;
  std::istringstream words(compiled.ptx);
  for (std::string word; words >> word;) {
    if (!word.starts_with("ld.global") && !word.starts_with("st.global")) continue;
    ++accesses;
    ASSERT_TRUE(word.find(".v4.") != std::string::npos && word.ends_with("32")) << word;
  }
  EXPECT_GE(accesses, 2 * kernels.size());
}

// The assembler may fuse a product that names no rounding with the subtraction after it, and then
// y - min(y) can be below 0. The host's compiler fuses nothing, so it cannot show this.
TEST_P(Nvrtc, RoundsAProductBeforeTheNextOp) {
  using enum Opcode;
  for (const Opcode opcode : {mul, gelu_erf, gelu_tanh}) {
    Sketch s;
    s.output(s.builder.map({1}, {s.input({1}), s.input({1})}, f32, [&](const Terms& t) {
      return (opcode == mul ? t[0] * t[0] : apply(opcode, t[0])) - t[1];
    }));
    std::vector<gpu::Kernel> kernels;
    collect(s.program, kernels);
    const std::string ptx = compile_for(GetParam(), kernels).ptx;
    EXPECT_EQ(ptx.substr(ptx.rfind("mul."), 7), "mul.rn.") << to_text(opcode);
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, Nvrtc, testing::Values("sm_80", "sm_90"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace kerf::impl
