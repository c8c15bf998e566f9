#include "flow/random_flow.hpp"

namespace harness {
namespace {

void run_wildcard(const kerf::op_call& call) {
  const Dims from = call.input(0).strides(), to = call.output(0).strides();
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    call.output_data<float>(0)[i / kSide * to[0] + i % kSide * to[1]] =
        host_function(call.input_data<float>(0)[i / kSide * from[0] + i % kSide * from[1]]);
  }
}

TEST(RandomFlow, MatchesTheHostUnderEverySetting) {
  std::map<kerf::conflict, int> conflicts;
  const std::vector<Setting> settings = all_settings();
  for (unsigned seed = 0; seed < 1200; ++seed) {
    const Setting& setting = settings[seed % settings.size()];
    std::mt19937 random(seed);
    auto [g, states, ops, before, expected, assigned] = RandomFlow(random, seed % 3);
    const std::string json = g.to_json();
    SCOPED_TRACE(testing::PrintToString(setting) + ", seed " + std::to_string(seed));

    const kerf::engine engine(setting.engine);
    kerf::stream stream(engine);
    const kerf::graph reread = kerf::graph::from_json(json);
    ASSERT_EQ(reread.to_json(), json);
    kerf::executable whole(seed % 5 == 0 ? reread : g, engine,
                           {.policy = setting.policy,
                            .force_large_partition = setting.force_large_partition,
                            .callbacks = {run_wildcard}});
    if (seed % 7 == 0) {
      const std::string saved = whole.save_to_buffer();
      whole = kerf::executable(kerf::saved_model::from_buffer(saved.data(), saved.size()), engine,
                               kerf::load_options{{run_wildcard}});
    }
    std::vector<kerf::tensor> inputs;
    for (const Tensor& state : states)
      inputs.emplace_back(state, engine, before[state.id()].data());
    const std::vector<kerf::tensor> outputs = zeros(whole.outputs(), engine);
    whole.run(stream, inputs, outputs);
    stream.wait();
    for (size_t i = 0; i < states.size(); ++i) {
      ASSERT_TRUE(same(before[states[i].id()], assigned[i], 1e-4F)) << i << json;
    }
    for (const kerf::tensor& output : outputs) {
      if (output.logical().type() != f32) continue;
      ASSERT_TRUE(same(values_of(output), expected.at(output.logical().id()), 1e-4F)) << json;
    }
    for (const kerf::state_info& state : whole.plan().states()) ++conflicts[state.conflict];
  }
  for (const auto kind : {kerf::conflict::none, kerf::conflict::ordered, kerf::conflict::copied}) {
    EXPECT_GT(conflicts[kind], 100);
  }
}

}  // namespace
}  // namespace harness
