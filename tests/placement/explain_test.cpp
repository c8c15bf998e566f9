// What the explanation of a plan says about engines.
#include <kerf/backend.hpp>

#include "placement/fixture.hpp"

namespace harness {
namespace {

class Explained : public Engines {
 protected:
  kerf::explanation explain(const kerf::placement& rules) {
    const kerf::shapes ports{.locations = {{x.id(), cpu}, {y.id(), cpu}}};
    return kerf::explanation(
        kerf::executable(g, {cuda, cpu}, {.shapes = ports, .placement = rules}).plan(ports));
  }

  const Tensor x = g.input(f32, {2, 8});
  const Tensor y = g.add("Square", {x});
};

TEST_F(Explained, ListsTheCopiesToAGpuAndBack) {
  const kerf::explanation explained = explain({.min_partition_flops = kerf::no_minimum});
  EXPECT_EQ(explained.partitions().at(0).engine_kind, engine_kind::cuda);
  EXPECT_TRUE(explained.reasons().empty());
  const std::vector<kerf::explained_copy> copies = explained.copies();
  ASSERT_EQ(copies.size(), 2U);
  EXPECT_EQ(std::tie(copies[0].tensor_id, copies[0].from_kind, copies[0].to_kind, copies[0].bytes),
            std::tuple(x.id(), engine_kind::cpu, engine_kind::cuda, x.bytes()));
  EXPECT_EQ(std::tie(copies[1].tensor_id, copies[1].from_kind, copies[1].to_kind),
            std::tuple(y.id(), engine_kind::cuda, engine_kind::cpu));
}

TEST_F(Explained, CountsTheScratchOfEveryEngine) {
  const kerf::placement on_gpu{{{g.producer(y), cuda}}};
  const kerf::plan plan = kerf::executable(g, {cpu, cuda}, {.placement = on_gpu}).plan();
  EXPECT_EQ(plan.scratch_bytes(), 0U);
  EXPECT_EQ(kerf::explanation(plan).scratch_bytes(), x.bytes() + y.bytes());
}

TEST_F(Explained, SaysWhyTheFirstEngineWasPassedOver) {
  const auto expect_on_cpu = [&](const kerf::placement& rules, kerf::rule rule, const char* by) {
    const kerf::explanation explained = explain(rules);
    EXPECT_EQ(explained.partitions().at(0).backend, "cpu");
    EXPECT_TRUE(explained.copies().empty());
    const kerf::reason why = explained.reasons().at(0);
    EXPECT_EQ(std::tie(why.decision, why.rule, why.op_id, why.decided_by),
              std::tuple(kerf::decision::not_taken, rule, g.producer(y), by));
    return why.text;
  };
  expect_on_cpu({}, kerf::rule::too_small, "cuda");
  const kerf::placement pinned{{{g.producer(y), cpu}}};
  expect_on_cpu(pinned, kerf::rule::pinned, "cuda");
}

TEST_F(Explained, QuotesAFailedCompile) {
  const auto compile = [](const kerf::subgraph&) -> kerf::kernel {
    throw std::runtime_error("out of registers");
  };
  kerf::attach(
      cpu, kerf::backend({.name = "mine", .patterns = {{"p", "Square(x)"}}, .compile = compile}));
  const kerf::explanation explained(kerf::executable(g, cpu).plan());
  EXPECT_EQ(explained.partitions().at(0).backend, "cpu");
  const kerf::reason why = explained.reasons().at(0);
  EXPECT_EQ(why.rule, kerf::rule::compile_failed);
  EXPECT_EQ(why.decided_by, "mine");
  EXPECT_NE(why.text.find("out of registers"), std::string::npos) << why.text;
}

}  // namespace
}  // namespace harness
