// Small forms of the workloads, with all of their ops, against the driver's reference.
#include <gtest/gtest.h>

#include "case/case_json.hpp"
#include "check/check.hpp"
#include "data/fill.hpp"

#ifndef KERF_TESTED_ENGINE
#define KERF_TESTED_ENGINE KERF_ENGINE_CUDA
#endif

namespace benchdnn {
namespace {

struct SmallForm {
  const char* name;
  std::map<int64_t, int64_t> sizes;  // replaces these, wherever they occur
};

void PrintTo(const SmallForm& form, std::ostream* stream) { *stream << form.name; }

const std::vector<SmallForm>& small_forms() {
  static const std::vector<SmallForm> forms{
      {"adam_step_f32", {{2048, 36}}},
      {"attention_causal_bf16", {{8, 2}, {2048, 70}, {128, 32}}},
      {"attention_causal_f32", {{8, 2}, {2048, 70}, {64, 16}}},
      {"attention_decode_bf16", {{8, 2}, {4096, 300}, {128, 32}}},
      {"attention_masked_f32", {{16, 2}, {384, 40}, {64, 16}}},
      {"bert_base_f32", {{128, 10}, {768, 32}, {12, 2}, {64, 16}, {3072, 48}}},
      {"bert_layer_bf16", {{4, 2}, {384, 20}, {768, 32}, {12, 2}, {64, 16}, {3072, 48}}},
      {"bottlenecks_int8", {{56, 7}, {64, 16}, {256, 32}}},
      {"gated_mlp_decode_bf16", {{2048, 64}, {8192, 160}}},
      {"gated_mlp_decode_int4", {{4096, 256}, {32, 2}, {14336, 384}, {112, 3}}},
      {"llama_prefill_bf16", {{512, 32}, {2048, 128}, {8, 2}, {64, 16}, {8192, 96}}},
      {"mobilenet_v2_f32",
       {{224, 33},
        {16, 8},
        {24, 8},
        {32, 8},
        {64, 8},
        {96, 16},
        {144, 16},
        {160, 8},
        {192, 16},
        {320, 8},
        {384, 16},
        {576, 16},
        {960, 16},
        {1280, 32},
        {1000, 10}}},
      {"resnet50_f32",
       {{224, 33}, {64, 8}, {128, 8}, {256, 12}, {512, 12}, {1024, 16}, {2048, 16}, {1000, 10}}},
      {"small_mlp_f32", {}},
      {"spelled_out_norm_gelu_f32", {{4096, 9}, {1024, 200}}},
      {"unet_block_f32", {{64, 7}, {128, 16}, {32, 4}}}};
  return forms;
}

Case make_case(const SmallForm& form) {
  Case graph = read_case(concat(KERF_WORKLOADS, "/", form.name, ".json"));
  const auto shrink = [&](int64_t& size) {
    if (form.sizes.contains(size)) size = form.sizes.at(size);
  };
  const std::map<uint64_t, Tensor> inputs = graph.inputs();
  for (Op& op : graph.ops) {
    for (std::vector<Tensor>* ports : {&op.inputs, &op.outputs}) {
      for (Tensor& tensor : *ports) {
        std::ranges::for_each(tensor.dims, shrink);
        if (!inputs.contains(tensor.id)) std::ranges::fill(tensor.dims, KERF_UNKNOWN_DIM);
        tensor.strides.clear();
      }
    }
    for (auto& [key, value] : op.attributes) {
      if (key == "groups") shrink(std::get<int64_t>(value));
      if (key == "shape") std::ranges::for_each(std::get<Dims>(value), shrink);
      if (key != "scales" && key != "zps") continue;
      const auto shorten = [&](auto* channels) {
        if (channels == nullptr) return;
        int64_t size = std::ssize(*channels);
        shrink(size);
        channels->resize(size);
      };
      shorten(std::get_if<Dims>(&value));
      shorten(std::get_if<std::vector<float>>(&value));
    }
  }
  return graph;
}

class Workloads : public testing::TestWithParam<SmallForm> {
 protected:
  void expect_right(Executable& executable) const {
    for (const Verdict& verdict : check(executable, inputs_, expectations_)) {
      EXPECT_EQ(verdict.state, State::kPassed) << verdict.report;
    }
  }

  const Case graph_ = make_case(GetParam());
  const Buffers inputs_ = make_inputs(graph_);
  const std::map<uint64_t, Expectation> expectations_ = make_expectations(graph_, inputs_);
};

TEST_P(Workloads, MatchTheReferenceAsOnePartition) {
  const auto executable = compile_with_kerf(graph_, inputs_, {.engine = KERF_TESTED_ENGINE});
  EXPECT_EQ(executable->partitions.size(), 1U);
  expect_right(*executable);
}

TEST_P(Workloads, MatchTheReferenceUnderTheOtherPolicies) {
  std::vector<std::unique_ptr<Executable>> executables;
  for (const auto policy : {KERF_POLICY_FUSION, KERF_POLICY_DEBUG, KERF_POLICY_MAX}) {
    executables.push_back(compile_with_kerf(graph_, inputs_,
                                            {.engine = KERF_TESTED_ENGINE,
                                             .policy = policy,
                                             .force_large_partition = policy == KERF_POLICY_MAX}));
  }
  for (const auto& executable : executables) expect_right(*executable);
}

INSTANTIATE_TEST_SUITE_P(Small, Workloads, testing::ValuesIn(small_forms()),
                         testing::PrintToStringParamName());

TEST(SmallForms, CoverEveryWorkload) {
  for (const auto& file : std::filesystem::directory_iterator(KERF_WORKLOADS)) {
    if (file.path().extension() != ".json") continue;
    EXPECT_EQ(std::ranges::count(small_forms(), file.path().stem().string(), &SmallForm::name), 1)
        << file;
  }
}

}  // namespace
}  // namespace benchdnn
