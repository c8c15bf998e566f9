// Handles that go in any order, long runs, and calls from callbacks and from the process's end.
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "faults/allocator.hpp"
#include "faults/network.hpp"

namespace faults {
namespace {

constexpr auto kExact = kerf::compile_mode::exact;
constexpr auto kGeneralised = kerf::compile_mode::generalised;
constexpr int64_t kRows = 4;

LiveMemory settled_memory() {
  clear_caches();
  kerf::stream(make_engine()).wait();
  return live_memory();
}

// ---- The order of destruction -------------------------------------------------------------------

// Handles that were made from each other, each with a way to use it after the others have gone.
class Handles {
 public:
  size_t size() const { return members_.size(); }

  void destroy_in_order(const std::vector<size_t>& order) {
    for (const size_t index : order) {
      members_[index].destroy();
      members_[index].use = nullptr;
      for (const Member& member : members_) {
        if (member.use) member.use();
      }
    }
  }

 protected:
  template <class Handle>
  void add(Handle& handle, std::function<void()> use) {
    members_.push_back({[&handle] { handle = Handle(); }, std::move(use)});
  }
  // Its default constructor makes a new one.
  void add(kerf::graph& handle, std::function<void()> use) {
    members_.push_back({[&handle] { handle = kerf::graph(nullptr); }, std::move(use)});
  }

 private:
  struct Member {
    std::function<void()> destroy, use;
  };
  std::vector<Member> members_;
};

// Those of the usual flow.
class CoreHandles : public Handles {
 public:
  explicit CoreHandles(Allocator& allocator) : engine(make_engine(&allocator)) {
    owned = kerf::tensor::allocate(net.w, engine);
    stream.copy(owned, call.with_weights.back());
    call.with_weights.back() = {net.w, other_engine, owned.data()};
    call.execute(compiled, stream);
    add(engine, [this] { kerf::tensor::allocate(net.w, engine); });
    add(net.graph, [this] { EXPECT_EQ(net.graph.logical(net.y.id()).dims()[0], kRows); });
    add(part, [this] { check(part.compile(engine ? engine : other_engine), other_stream); });
    add(compiled, [this] { check(compiled, stream ? stream : other_stream); });
    add(stream, [this] { stream.wait(); });
    add(owned, [this] { EXPECT_EQ(owned.data<float>()[1], weights.values[1]); });
  }

 protected:
  void check(const kerf::compiled_partition& kernel, kerf::stream& queue) {
    if (!owned) call.with_weights.back().set_data(weights.values.data());
    call.execute(kernel, queue);
    EXPECT_TRUE(call.is_right());
  }

  const Weights weights{2};
  kerf::engine other_engine = make_engine();
  kerf::stream other_stream{other_engine};
  kerf::engine engine;
  kerf::stream stream{engine};
  Network net{kRows};
  kerf::partition part = net.graph.partition(engine).at(0);
  kerf::compiled_partition compiled = part.compile(engine);
  kerf::tensor owned;
  Call call{net, engine, weights, kRows};
};

// And one of every other kind.
class AllHandles : public CoreHandles {
 public:
  explicit AllHandles(Allocator& allocator) : CoreHandles(allocator) {
    whole_call_.run(model_, stream, &profile_);
    stream.record(event_);
    add(whole_.graph, [this] { EXPECT_EQ(whole_.graph.states().size(), 1U); });
    add(model_, [this] { check_run(model_); });
    add(plan_, [this] {
      EXPECT_STREQ(plan_.symbols().at(0).name, "rows");
      EXPECT_EQ(kerf::explanation(plan_).ops().size(), op_count_);
    });
    add(stages_, [this] {
      for (const kerf::partition& stage : stages_) EXPECT_FALSE(kerf::ops(stage).empty());
    });
    add(nested_, [this] { EXPECT_EQ(kerf::ops(nested_.at(0)).at(0).kind(), "Add"); });
    add(explanation_, [this] { EXPECT_EQ(explanation_.ops().size(), op_count_); });
    add(saved_, [this] {
      EXPECT_EQ(static_cast<const float*>(saved_.constants().at(0).data)[1], weights.values[1]);
    });
    add(loaded_, [this] { check_run(loaded_); });
    add(profile_, [this] { EXPECT_GE(profile_.records().at(0).duration_ns, 0); });
    add(event_, [this] { other_stream.wait_for(event_); });
    add(ops_, [this] { EXPECT_EQ(ops_.at(0).kind(), "Abs"); });
    add(op_, [this] { EXPECT_TRUE(kerf::partition(op_, other_engine).supported()); });
    add(of_op_, [this] { EXPECT_EQ(of_op_.op_ids().at(0), 7U); });
    add(backend_, [this] { kerf::attach(engine_with_backend_ = make_engine(), backend_); });
    add(engine_with_backend_, [this] { EXPECT_FALSE(kerf::passes(engine_with_backend_).empty()); });
    add(states_, [this] {
      EXPECT_EQ(kerf::detail::query<size_t>(kerf_state_list_get_size, states_.get()), 1U);
    });
    add(list_, [this] {
      EXPECT_EQ(kerf::detail::query<size_t>(kerf_partition_list_get_size, list_.get()), 1U);
    });
    add(blob_, [this] {
      const char* text = nullptr;
      kerf::detail::query<size_t>(kerf_blob_get_data, blob_.get(), &text);
      EXPECT_EQ(text[0], '{');
    });
  }

 private:
  void check_run(const kerf::executable& model) {
    whole_call_.run(model, stream ? stream : other_stream);
    EXPECT_TRUE(whole_call_.is_right());
  }

  std::vector<kerf::partition> body_of_the_loop() const {
    for (const kerf::partition& stage : stages_) {
      if (std::ranges::count(stage.nested_names(), "body") != 0) return stage.nested("body");
    }
    return {};
  }

  static kerf::saved_model reopened(const std::string& bytes) {
    return kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  }

  static kerf::backend attached_to(kerf::engine& device) {
    const kerf::backend made(kerf::backend_def{.name = "idle", .engine_kinds = {device.kind()}});
    kerf::attach(device, made);
    return made;
  }

  Network whole_{kerf::size::symbol("rows"), kAllParts};
  Call whole_call_{whole_, engine, weights, kRows};
  kerf::engine engine_with_backend_ = make_engine();
  kerf::backend backend_ = attached_to(engine_with_backend_);
  kerf::executable model_{whole_.graph, engine, whole_.options(engine, weights, kGeneralised)};
  kerf::plan plan_ = model_.plan(whole_.shapes(kRows));
  std::vector<kerf::partition> stages_ = model_.partitions();
  std::vector<kerf::partition> nested_ = body_of_the_loop();
  kerf::explanation explanation_{plan_};
  size_t op_count_ = explanation_.ops().size();
  kerf::saved_model saved_ = reopened(model_.save_to_buffer());
  kerf::executable loaded_{saved_, engine_with_backend_, {.callbacks = {Network::add_one}}};
  kerf::profile profile_{engine};
  kerf::event event_{engine};
  std::vector<kerf::op_view> ops_ = kerf::ops(part);
  kerf::op op_{7, "ReLU", {net.x}, {Tensor(99)}};
  kerf::partition of_op_{op_, engine};
  kerf::detail::handle<kerf_state_list, kerf_state_list_destroy> states_{
      kerf::detail::query<kerf_state_list*>(kerf_plan_get_states, plan_.get())};
  kerf::detail::handle<kerf_partition_list, kerf_partition_list_destroy> list_{
      kerf::detail::query<kerf_partition_list*>(kerf_graph_partition, net.graph.get(), engine.get(),
                                                nullptr)};
  kerf::detail::handle<kerf_blob, kerf_blob_destroy> blob_{
      kerf::detail::query<kerf_blob*>(kerf_graph_to_json, net.graph.get())};
};

// `next` changes the order, or says that there is no other.
template <class Set>
void destroy_in_orders(const std::function<bool(std::vector<size_t>&)>& next) {
  Allocator allocator;
  std::vector<size_t> order(Set(allocator).size());
  std::iota(order.begin(), order.end(), 0);
  const auto grows = [&] {
    const LiveMemory before = settled_memory();
    {
      Set handles(allocator);
      handles.destroy_in_order(order);
    }
    EXPECT_EQ(allocator.live_bytes, 0U);
    const LiveMemory after = settled_memory();
    return after.blocks > before.blocks || after.mapped_bytes > before.mapped_bytes;
  };
  do {
    bool leaks = true;
    for (int i = 0; i < 4 && leaks; ++i) leaks = grows();
    ASSERT_FALSE(leaks || testing::Test::HasFailure()) << testing::PrintToString(order);
  } while (next(order));
}

TEST(Destruction, OfTheUsualHandlesInEveryOrder) {
  destroy_in_orders<CoreHandles>(
      [](std::vector<size_t>& order) { return std::ranges::next_permutation(order).found; });
}

TEST(Destruction, OfEveryKindOfHandleInSeededOrders) {
  std::mt19937 random(1);
  int orders_left = on_cuda() ? 10 : 30;
  destroy_in_orders<AllHandles>([&](std::vector<size_t>& order) {
    std::ranges::shuffle(order, random);
    return --orders_left > 0;
  });
}

// ---- Long runs ----------------------------------------------------------------------------------

int64_t held_bytes() { return live_memory().bytes + live_memory().mapped_bytes; }

TEST(FlatMemory, OverAMillionExecutions) {
  const kerf::engine engine = make_engine();
  kerf::stream stream(engine);
  const Weights weights(2);
  const Network net(kerf::size::symbol("rows"));
  const auto compiled = net.compile(net.graph.partition(engine).at(0), engine, 1);
  const kerf::executable model(net.graph, engine, net.options(engine, weights, kGeneralised));
  Call one(net, engine, weights, 1), two(net, engine, weights, 2);
  const auto execute = [&](int count) {
    for (int i = 0; i < count; i += 4) {
      compiled.execute(stream, one.with_weights, one.outputs);
      compiled.execute(stream, one.with_weights, one.outputs);
      model.run(stream, one.inputs, one.outputs);
      model.run(stream, two.inputs, two.outputs);
      if (i % 4096 == 0) kerf::invalidate_constants(weights.values.data(), net.w.bytes());
    }
  };
  execute(10'000);
  const LiveMemory before = live_memory();
  execute(1'000'000);
  EXPECT_EQ(live_memory().blocks, before.blocks);
  EXPECT_LT(held_bytes() - before.bytes - before.mapped_bytes, 1024);  // malloc's rounding varies
  EXPECT_TRUE(one.is_right());
  EXPECT_TRUE(two.is_right());
}

// No two cycles in a row have the same ids, shape or symbol, and the compile cache is always full.
TEST(FlatMemory, OverTenThousandCompileCycles) {
  constexpr int kCycles = 10'000;
  constexpr size_t kCapacity = 1 << 20;
  const size_t capacity = kerf::get_cache_info(kerf::cache::compile).capacity_bytes;
  kerf::set_cache_capacity(kerf::cache::compile, kCapacity);
  const auto cycle = [](int number) {
    const kerf::engine engine = make_engine();
    kerf::stream stream(engine);
    const int64_t rows = 1 + number % 37;
    const Weights weights(1 + number % 11);
    Network net(kerf::size::symbol("s" + std::to_string(number % 50)), kPlain, 100 + 2 * number);
    Call call(net, engine, weights, rows);
    if (number % 4 == 0) {
      call.run({net.graph, engine, net.options(engine, weights, kGeneralised)}, stream);
    } else {
      call.execute(net.compile(net.graph.partition(engine).at(0), engine, rows), stream);
    }
    ASSERT_TRUE(call.is_right());
  };
  for (int number = 0; number < 200; ++number) cycle(number);
  const LiveMemory before = settled_memory();
  int64_t most = 0;
  for (int number = 200; number < 200 + kCycles && !HasFailure(); ++number) {
    cycle(number);
    most = std::max(most, live_memory().bytes - before.bytes);
  }
  // The cache goes by an estimate of each plan's size.
  EXPECT_LT(most, 2 * int64_t{kCapacity});
  const LiveMemory after = settled_memory();
  // The keys of generated code are swept only now and then. A leak would be a block in each cycle.
  EXPECT_LT(after.blocks - before.blocks, 200);
  EXPECT_LT(after.bytes - before.bytes, 8 * kCycles);
  EXPECT_EQ(after.mapped_bytes, before.mapped_bytes);
  kerf::set_cache_capacity(kerf::cache::compile, capacity);
}

// ---- Calls at awkward moments -------------------------------------------------------------------

// The nested calls have more tensors and larger scratch than the run that they interrupt, so all
// that the stream and its C++ handle keep is replaced under it.
TEST(Callbacks, MayCallKerfOnTheSameStream) {
  const kerf::engine engine = make_engine();
  kerf::stream stream(engine);
  const Weights weights(2);
  const Network plain(kRows + 1), whole(kRows + 1, kAllParts);
  const Network net(kerf::size::symbol("rows"), kCallback | kState);
  const kerf::compiled_partition compiled = plain.graph.partition(engine).at(0).compile(engine);
  const kerf::executable other(whole.graph, engine, whole.options(engine, weights, kExact));

  kerf::executable model;
  kerf::executable_options options = net.options(engine, weights, kGeneralised);
  options.cache_bytes = 1;
  int depth = 0;
  options.callbacks.run = [&](const kerf::op_call& call) {
    if (++depth < 3) {
      Call executed(plain, engine, weights, kRows + 1, 5),
          run(whole, engine, weights, kRows + 1, 6);
      Call again(net, engine, weights, kRows + depth, 7);
      executed.execute(compiled, call.stream());
      run.run(other, stream);
      again.run(model, call.stream());
      for (const Call* each : {&executed, &run, &again}) EXPECT_TRUE(each->is_right());
      EXPECT_THROW(compiled.execute(stream, {}, {}), kerf::error);
      clear_caches();
    }
    Network::add_one(call);
  };
  model = kerf::executable(net.graph, engine, options);
  Call call(net, engine, weights, kRows);
  call.run(model, stream);
  EXPECT_EQ(depth, 3);
  EXPECT_TRUE(call.is_right());
}

// `infer` is asked in the middle of a run, before that has looked at its tensors' data.
TEST(Callbacks, MayCallKerfWhileTheyInferShapes) {
  const kerf::engine engine = make_engine();
  kerf::stream stream(engine);
  const Weights weights(2);
  const Network whole(kRows, kAllParts);
  const kerf::executable other(whole.graph, engine, whole.options(engine, weights, kExact));
  Network net(kerf::size::symbol("rows"));
  const Tensor raised(net.graph.new_id(), f32);
  net.graph.add_op({net.graph.new_id(), "Wildcard", {net.y}, {raised}});
  net.y = net.graph.add("Abs", {raised});
  net.parts = kCallback;
  kerf::executable_options options = net.options(engine, weights, kGeneralised);
  Call nested(whole, engine, weights, kRows, 5), call(net, engine, weights, kRows);
  options.callbacks.infer = [&](const kerf::op_call& op) {
    nested.run(other, stream);
    return std::vector{op.input(0)};
  };
  call.run({net.graph, engine, options}, stream);
  EXPECT_TRUE(nested.is_right());
  EXPECT_TRUE(call.is_right());
}

TEST(Callbacks, MayNotUseTheProfileOfTheirRun) {
  const kerf::engine engine = make_engine();
  kerf::stream stream(engine);
  kerf::profile profile(engine);
  const Weights weights(2);
  const Network plain(kRows), net(kRows, kCallback);
  const kerf::compiled_partition compiled = plain.graph.partition(engine).at(0).compile(engine);
  kerf::executable_options options = net.options(engine, weights, kExact);
  Call nested(plain, engine, weights, kRows), call(net, engine, weights, kRows);
  options.callbacks.run = [&](const kerf::op_call& op) {
    EXPECT_THROW(nested.execute(compiled, stream, &profile), kerf::error);
    EXPECT_THROW(profile.clear(), kerf::error);
    EXPECT_THROW(profile.records(), kerf::error);
    Network::add_one(op);
  };
  const kerf::executable model(net.graph, engine, options);
  call.run(model, stream, &profile);
  EXPECT_TRUE(call.is_right());
  EXPECT_EQ(profile.records().size(), model.plan().steps().size());
}

// Ends the process if anything is wrong.
void use_kerf() {
  const kerf::engine engine = make_engine();
  kerf::stream stream(engine);
  const Weights weights(2);
  const Network net(kRows);
  clear_caches();
  Call call(net, engine, weights, kRows);
  call.execute(net.graph.partition(engine, kerf::policy::max).at(0).compile(engine), stream);
  const bool fuses = net.graph.partition(engine, kerf::policy::fusion).size() < 4;
  kerf_executable_create(nullptr, nullptr, nullptr, nullptr);
  const bool names_the_cause = kerf_last_error() == std::string("`executable` is null");
  if (!call.is_right() || !fuses || !names_the_cause) std::_Exit(1);
}

// As the destructors of a caller's objects may, if those were made before Kerf was first used.
TEST(LateCalls, WorkWhenAThreadAndTheProcessEnd) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  struct User {
    ~User() { use_kerf(); }
  };
  const auto live_and_end = [] {
    std::atexit(use_kerf);
    std::thread([] {
      thread_local const User user;
      use_kerf();
    }).join();
    use_kerf();
    std::exit(0);
  };
  EXPECT_EXIT(live_and_end(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace faults
