// Random graphs with Assign, If, While and Wildcard ops, whose ops and ports are dealt over the
// engines.
#include "flow/random_flow.hpp"
#include "placement/fixture.hpp"

namespace harness {
namespace {

TEST_F(Engines, RandomFlowMatchesTheHost) {
  const std::vector engines{cpu, cuda, second_cuda, intel};
  const char* more = std::getenv("KERF_PLACEMENT_SEEDS");
  size_t copies = 0;
  for (int seed = 0; seed < (more != nullptr ? std::stoi(more) : 60); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const RandomFlow flow(random, seed % 3);
    // Each new kernel costs a GPU a compile, so it gets few kinds of work.
    kerf::placement placement;
    for (const uint64_t id : flow.ops.at("Subtract")) {
      placement.pins.push_back({id, engines[random() % 3]});
    }
    for (const uint64_t id : flow.ops.at("Wildcard")) {
      placement.pins.push_back({id, engines[random() % 4]});
    }
    const kerf::op_callbacks callbacks = applying(host_function, engines);
    kerf::executable model(flow.graph, engines,
                           {.mode = kerf::compile_mode::generalised,
                            .policy = seed % 4 == 0 ? kerf::policy::max : kerf::policy::debug,
                            .callbacks = callbacks,
                            .placement = placement});
    if (seed % 7 == 0) {
      const std::string saved = model.save_to_buffer();
      model = {kerf::saved_model::from_buffer(saved.data(), saved.size()), engines, {callbacks}};
    }

    std::map<uint64_t, kerf::engine> homes;
    kerf::shapes shapes;
    for (const Tensor& port : model.inputs()) homes[port.id()] = engines[random() % 3];
    for (const Tensor& port : model.outputs()) homes[port.id()] = engines[random() % 4];
    for (const auto& [id, engine] : homes) shapes.locations.push_back({id, engine});
    const kerf::plan plan = model.plan(shapes);
    copies += copy_count(plan);
    const auto between_engines = [](const kerf::explained_copy& copy) {
      return copy.from_kind != copy.to_kind || copy.from_device_index != copy.to_device_index;
    };
    EXPECT_EQ(std::ranges::count_if(kerf::explanation(plan).copies(), between_engines),
              copy_count(plan));
    std::vector<tensor> inputs, outputs;
    for (const Tensor& state : flow.states) {
      inputs.push_back(filled(state, homes[state.id()], flow.before.at(state.id())));
    }
    for (const Tensor& port : plan.outputs()) {
      outputs.push_back(tensor::allocate(port, homes[port.id()]));
    }
    kerf::stream own(engines[random() % 4]);
    model.run(own, inputs, outputs);
    own.wait();
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_TRUE(same(read(inputs[i], homes[flow.states[i].id()]), flow.assigned[i], 1e-4F)) << i;
    }
    for (const tensor& output : outputs) {
      const uint64_t id = output.logical().id();
      if (output.logical().type() != f32) continue;
      ASSERT_TRUE(same(read(output, homes[id]), flow.after.at(id), 1e-4F)) << id;
    }
  }
  EXPECT_GT(copies, 300U);
}

}  // namespace
}  // namespace harness
