// Fails Kerf's allocations one after another. Each call must then report `out_of_memory` or
// succeed, leak nothing, and give the right result when it is repeated with the same handles.
#include <unistd.h>

#include <filesystem>
#include <functional>

#include "faults/allocator.hpp"
#include "faults/network.hpp"
#include "harness/samples.hpp"

namespace faults {
namespace {

using Shortage = Saboteur::Shortage;
constexpr auto kExact = kerf::compile_mode::exact;
constexpr auto kGeneralised = kerf::compile_mode::generalised;
constexpr int64_t kRows = 4;

class Allocations : public testing::TestWithParam<Shortage> {
 protected:
  // Calls `work`, and again if it ran out of memory.
  void attempt(const std::function<void()>& work) {
    try {
      const Saboteur::Turn turn(saboteur_);
      return work();
    } catch (const kerf::error& error) {
      ASSERT_EQ(error.status(), kerf::status::out_of_memory) << error.what();
      ASSERT_TRUE(saboteur_.has_struck()) << error.what();
      ASSERT_STRNE(error.what(), "");
      ++refusals_;
    }
    work();
  }

  // Repeats a trial, which makes attempts and checks their results, until none of them is
  // disturbed.
  void sweep(const std::function<void()>& trial) {
    const auto grows = [&](bool repeat) {
      const LiveMemory before = live_memory();
      saboteur_.begin_trial(repeat);
      trial();
      settle();
      const LiveMemory after = live_memory();
      return after.blocks > before.blocks || after.mapped_bytes > before.mapped_bytes;
    };
    const size_t strikes = saboteur_.strike_count();
    settle();
    do {
      // What is made once for the process, or swept only now and then, does not grow every time.
      bool leaks = grows(false);
      for (int i = 0; i < 3 && leaks; ++i) leaks = grows(saboteur_.has_struck());
      ASSERT_FALSE(leaks || HasFailure()) << "in trial " << saboteur_.strike_count() - strikes;
    } while (saboteur_.has_struck());
    // A test's later sweeps may meet no new instruction.
    EXPECT_GT(refusals_, 0U);
    RecordProperty("trials", static_cast<int>(saboteur_.strike_count()));
  }

  void settle() {
    clear_caches();
    kerf::stream(engine).wait();
  }

  void TearDown() override {
    settle();
    engine = {};
    EXPECT_EQ(allocator.live_bytes, 0U);
  }

  Allocator allocator;
  kerf::engine engine = make_engine(&allocator);
  Weights weights{2};

 private:
  Saboteur saboteur_{GetParam()};
  size_t refusals_ = 0;
};

TEST_P(Allocations, BuildingAGraph) {
  const auto build = [] { return Network(kerf::size::symbol("rows", 1, 9) * 2, kAllParts).graph; };
  const std::string json = build().to_json();
  sweep([&] {
    kerf::graph built;
    attempt([&] { built = build(); });
    EXPECT_EQ(built.to_json(), json);
  });
}

// In this order, most ops change what the graph knew, and all that must be undone.
TEST_P(Allocations, AddingAnOpChangesNothingIfItFails) {
  const Tensor x(500, f32, {2, 3});
  std::vector<kerf::op> chain;
  for (const uint64_t link : {503, 501, 504, 502, 500}) {
    chain.emplace_back(100 + link, "Add", std::vector{link == 500 ? x : Tensor(link), Tensor(500)},
                       std::vector{Tensor(link + 1)});
  }
  std::vector<kerf::op_view> ops = kerf::ops(Network(kRows, kAllParts).graph);
  ops.insert(ops.end(), chain.begin(), chain.end());
  const auto add = [](kerf::graph& g, const kerf::op_view& op) {
    kerf::check(kerf_graph_add_op(g.get(), op.get()));
  };
  kerf::graph right;
  for (const kerf::op_view& op : ops) add(right, op);
  const std::string json = right.to_json();
  sweep([&] {
    kerf::graph g;
    for (const kerf::op_view& op : ops) attempt([&] { add(g, op); });
    EXPECT_EQ(g.to_json(), json);
  });
}

TEST_P(Allocations, ReadingAndWritingJson) {
  const Network net(kerf::size::symbol("rows"), kAllParts);
  const std::string json = kerf::graph::from_json(net.graph.to_json()).to_json();
  sweep([&] {
    kerf::graph read;
    std::string written;
    attempt([&] { read = kerf::graph::from_json(json); });
    attempt([&] { written = read.to_json(); });
    EXPECT_EQ(written, json);
  });
}

TEST_P(Allocations, ReportingAnotherError) {
  sweep([&] {
    attempt([] {
      try {
        kerf::graph::from_json(R"({"graph": [{"id": 1, "kind": "ReLU", "inputs": [[1, 2]]}]})");
        ADD_FAILURE() << "it was read";
      } catch (const kerf::error& error) {
        if (error.status() != kerf::status::invalid_format) throw;
        EXPECT_TRUE(std::string_view(error.what()).ends_with("found an array")) << error.what();
      }
    });
  });
}

TEST_P(Allocations, Partitioning) {
  const Network net(kRows, kAllParts);
  const auto ids_in = [](const std::vector<kerf::partition>& parts) {
    std::vector<std::vector<uint64_t>> ids;
    for (const kerf::partition& part : parts) ids.push_back(part.op_ids());
    return ids;
  };
  for (const kerf::policy policy : {kerf::policy::max, kerf::policy::fusion}) {
    const auto right = ids_in(net.graph.partition(engine, policy));
    sweep([&] {
      std::vector<kerf::partition> parts;
      attempt([&] { parts = net.graph.partition(engine, policy); });
      EXPECT_EQ(ids_in(parts), right);
    });
  }
}

TEST_P(Allocations, Compiling) {
  const Network net(kRows);
  const kerf::partition part = net.graph.partition(engine).at(0);
  Call call(net, engine, weights, kRows);
  sweep([&] {
    kerf::stream stream(engine);
    attempt([&] { part.compile(engine); });
    call.execute(part.compile(engine), stream);  // from the cache
    EXPECT_TRUE(call.is_right());
  });
}

// With the caller's allocator and with Kerf's, and on the CPU with enough rows for several threads.
TEST_P(Allocations, ExecutingAndDestroying) {
  const int64_t rows = on_cuda() ? kRows : 200;
  const Network net(rows);
  const kerf::partition part = net.graph.partition(engine).at(0);
  Call call(net, engine, weights, rows);
  for (const bool own_allocator : {false, true}) {
    sweep([&] {
      kerf::engine device;
      kerf::stream stream;
      kerf::profile profile;
      kerf::tensor owned;
      attempt([&] { device = make_engine(own_allocator ? nullptr : &allocator); });
      attempt([&] { stream = kerf::stream(device); });
      attempt([&] { profile = kerf::profile(device); });
      attempt([&] { owned = kerf::tensor::allocate(net.w.with_dims({1 << 19}), device); });
      kerf::compiled_partition compiled = part.compile(device);
      // A GPU records the third execution, and replays the fourth.
      for (int i = 0; i < 4; ++i) {
        attempt([&] { call.execute(compiled, stream, i == 0 ? &profile : nullptr); });
        EXPECT_TRUE(call.is_right());
      }
      EXPECT_EQ(profile.records().size() % compiled.steps().size(), 0U);
      const size_t capacity = kerf::get_cache_info(kerf::cache::constant).capacity_bytes;
      attempt([&] { kerf::set_cache_capacity(kerf::cache::constant, 1); });
      kerf::set_cache_capacity(kerf::cache::constant, capacity);
      kerf::event done(engine);
      compiled.execute(stream, call.with_weights, call.outputs);
      stream.record(done);
      attempt([&] {
        compiled = {};
        owned = {};
        profile = {};
        stream = {};
        device = {};
        clear_caches();
      });
      EXPECT_EQ(allocator.live_bytes, 0U);
      done.wait();
      EXPECT_TRUE(call.is_right());
    });
  }
}

// One graph for each pattern. The result must have the same bits as without a failure.
TEST_P(Allocations, CompilingAndExecutingEachPattern) {
  kerf::stream stream(engine);
  for (const harness::Sample& sample : harness::samples()) {
    SCOPED_TRACE(sample.name);
    const kerf::partition part = sample.model.partition(engine).at(0);
    std::vector<kerf::tensor> inputs;
    std::vector<std::vector<float>> data;
    for (const Tensor& port : part.inputs()) {
      data.push_back(sample.model.feeds.at(port.id()).values);
      data.back().resize(port.bytes() / sizeof(float), data.back().front());
      inputs.emplace_back(port, engine, data.back().data());
    }
    std::vector<float> result(sample.result.bytes() / sizeof(float));
    const auto compute = [&] {
      std::ranges::fill(result, 0);
      part.compile(engine).execute(stream, inputs, {{sample.result, engine, result.data()}});
      stream.wait();
    };
    compute();
    const std::vector<float> right = result;
    sweep([&] {
      attempt(compute);
      EXPECT_EQ(result, right);
    });
  }
}

TEST_P(Allocations, MakingAnExactExecutable) {
  const Network net(kRows, kAllParts);
  kerf::executable_options options = net.options(engine, weights, kExact);
  options.taps = {{"result", net.y.id()}};
  const std::string description = kerf::executable(net.graph, engine, options).plan().description();
  Call call(net, engine, weights, kRows);
  sweep([&] {
    kerf::stream stream(engine);
    kerf::executable model;
    attempt([&] { model = kerf::executable(net.graph, engine, options); });
    EXPECT_EQ(model.plan().description(), description);
    attempt([&] { call.run(model, stream); });
    EXPECT_TRUE(call.is_right());
  });
}

TEST_P(Allocations, PlanningPrewarmingAndRunningAGeneralisedExecutable) {
  const Network net(kerf::size::symbol("rows"), kCallback | kState);
  kerf::executable_options options = net.options(engine, weights, kGeneralised);
  options.cache_bytes = 1;  // each plan pushes out an earlier one
  Call first(net, engine, weights, kRows), second(net, engine, weights, kRows + 1);
  sweep([&] {
    kerf::stream stream(engine);
    kerf::executable model;
    attempt([&] { model = kerf::executable(net.graph, engine, options); });
    attempt([&] { model.plan(net.shapes(kRows)); });
    EXPECT_EQ(model.cache_info().entry_count, 1U);
    attempt([&] { model.prewarm(stream, net.shapes(kRows)); });
    for (Call* call : {&first, &second}) {
      attempt([&] { call->run(model, stream); });
      EXPECT_TRUE(call->is_right());
    }
    EXPECT_EQ(model.cache_info().entry_count, 1U);
  });
}

TEST_P(Allocations, Explaining) {
  const Network net(kRows, kCallback | kState);
  const kerf::plan plan =
      kerf::executable(net.graph, engine, net.options(engine, weights, kExact)).plan();
  const auto render = [](const kerf::explanation& it) {
    return it.to_text() + it.to_json() + it.to_dot();
  };
  const kerf::explanation whole(plan);
  const std::string right = render(whole);
  std::string text;
  sweep([&] {
    kerf::explanation made;
    attempt([&] { made = kerf::explanation(plan); });
    EXPECT_EQ(render(made), right);
  });
  sweep([&] {
    attempt([&] { text = render(whole); });
    EXPECT_EQ(text, right);
  });
}

TEST_P(Allocations, SavingAndLoading) {
  const Network net(kRows, kState);
  const kerf::executable model(net.graph, engine, net.options(engine, weights, kExact));
  const std::string right = model.save_to_buffer();
  sweep([&] {
    std::string bytes;
    attempt([&] { bytes = model.save_to_buffer(); });
    EXPECT_TRUE(bytes == right);
  });

  const std::string folder = testing::TempDir() + "kerf-faults-" + std::to_string(getpid());
  const std::string path = folder + "/model.kerf";
  sweep([&] {
    std::filesystem::remove_all(folder);
    std::filesystem::create_directory(folder);
    attempt([&] {
      EXPECT_TRUE(std::filesystem::is_empty(folder)) << "a failed save left a file";
      model.save(path);
    });
    EXPECT_EQ(std::filesystem::file_size(path), right.size());
  });

  Call call(net, engine, weights, kRows);
  sweep([&] {
    kerf::stream stream(engine);
    kerf::saved_model saved;
    kerf::executable loaded;
    attempt([&] { saved = kerf::saved_model::open(path); });
    attempt([&] { loaded = kerf::executable(saved, engine); });
    attempt([&] { call.run(loaded, stream); });
    EXPECT_TRUE(call.is_right());
  });
  std::filesystem::remove_all(folder);
}

TEST_P(Allocations, CustomOps) {
  // A kind stays for good, so these trials are not checked for leaks.
  Saboteur saboteur(GetParam());
  std::string kind;
  do {
    kind = "faults.Twice" + std::to_string(static_cast<int>(GetParam())) + "_" +
           std::to_string(saboteur.strike_count());
    saboteur.begin_trial();
    try {
      const Saboteur::Turn turn(saboteur);
      kerf::register_op(doubling_op(kind));
    } catch (const kerf::error& error) {
      ASSERT_EQ(error.status(), kerf::status::out_of_memory) << error.what();
      kerf::register_op(doubling_op(kind));
    }
    ASSERT_EQ(apply(kind), 42);
  } while (saboteur.has_struck());
  sweep([&] { attempt([&] { EXPECT_EQ(apply(kind), 42); }); });
}

INSTANTIATE_TEST_SUITE_P(Shortage, Allocations, testing::Values(Shortage::brief, Shortage::lasting),
                         [](const auto& it) {
                           return it.param == Shortage::brief ? "brief" : "lasting";
                         });

// What Kerf makes on first use is made again after a failure.
TEST(FirstAllocations, FailInANewProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto start = [] {
    const Weights weights(2);
    Saboteur saboteur(Shortage::lasting);
    while (true) {
      saboteur.begin_trial();
      try {
        const Saboteur::Turn turn(saboteur);
        const kerf::engine engine = make_engine();
        kerf::stream stream(engine);
        const Network net(kerf::size::symbol("rows"));
        Call call(net, engine, weights, kRows);
        call.execute(net.compile(net.graph.partition(engine).at(0), engine, kRows), stream);
        if (!call.is_right()) std::exit(1);
        if (!saboteur.has_struck()) std::exit(0);
      } catch (const kerf::error& error) {
        if (error.status() != kerf::status::out_of_memory || !saboteur.has_struck()) throw;
      }
    }
  };
  EXPECT_EXIT(start(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace faults
