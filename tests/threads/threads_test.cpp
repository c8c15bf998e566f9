// Eight threads that use everything that Kerf shares at once, and check every value.
#include <functional>
#include <latch>
#include <thread>

#include "faults/network.hpp"

namespace faults {
namespace {

constexpr int kThreads = 8;
constexpr auto kGeneralised = kerf::compile_mode::generalised;

void on_each_thread(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      try {
        work(thread);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << thread << ": " << error.what();
      }
    });
  }
}

// It comes first, so that the threads race for all that Kerf makes on first use.
TEST(Threads, StartTogetherInANewProcess) {
  on_each_thread([](int thread) {
    const kerf::engine engine = make_engine();
    kerf::stream stream(engine);
    const Network net(kerf::size::symbol("rows", 1, 100 + thread % 2), kAllParts);
    const Weights weights(thread + 1);
    const kerf::executable model(net.graph, engine, net.options(engine, weights, kGeneralised));
    Call call(net, engine, weights, 4);
    call.run(model, stream);
    EXPECT_TRUE(call.is_right());
    EXPECT_FALSE(kerf::passes(engine).empty());
  });
}

// The handles that all threads use.
struct Shared {
  kerf::executable_options options_with_few_plans() const {
    kerf::executable_options options = whole.options(engine, weights, kGeneralised);
    options.cache_bytes = 200'000;
    return options;
  }

  kerf::engine engine = make_engine();
  Weights weights{3};
  Network plain{kerf::size::symbol("rows")};
  Network whole{kerf::size::symbol("rows"), kAllParts};
  kerf::partition part = plain.graph.partition(engine).at(0);
  kerf::compiled_partition compiled = plain.compile(part, engine, 4);
  kerf::executable model{whole.graph, engine, options_with_few_plans()};
  std::string json = whole.graph.to_json();
};

class Worker {
 public:
  Worker(const Shared& shared, int thread) : shared_(shared), thread_(thread) {}

  void work(int rounds) {
    constexpr std::array kJobs{&Worker::compile,        &Worker::execute,
                               &Worker::plan_and_run,   &Worker::change_constants,
                               &Worker::disturb_caches, &Worker::save_and_load,
                               &Worker::explain,        &Worker::build_and_register};
    for (round_ = 0; round_ < rounds; ++round_) {
      // Large shapes are split over OpenMP's threads. On the stand-in, each costs a host compile.
      rows_ = on_cuda() ? 4 + round_ % 2 : 1 + (7 * round_ + 3 * thread_) % 90;
      for (size_t job = 0; job < kJobs.size(); ++job)
        (this->*kJobs[(job + thread_) % kJobs.size()])();
    }
  }

 private:
  void check(const kerf::compiled_partition& compiled, const Weights& weights, int64_t rows) {
    Call call(shared_.plain, shared_.engine, weights, rows, 1 + thread_);
    call.execute(compiled, stream_);
    EXPECT_TRUE(call.is_right());
  }

  void check(const kerf::executable& model, kerf::profile* profile = nullptr) {
    Call call(shared_.whole, shared_.engine, shared_.weights, rows_, 1 + thread_);
    call.run(model, stream_, profile);
    EXPECT_TRUE(call.is_right());
  }

  void compile() {
    const kerf::partition part =
        round_ % 2 == 0 ? shared_.part : shared_.plain.graph.partition(shared_.engine).at(0);
    check(shared_.plain.compile(part, shared_.engine, rows_), shared_.weights, rows_);
  }

  void execute() {
    for (int i = 0; i < 4; ++i) check(shared_.compiled, shared_.weights, 4);
  }

  void plan_and_run() {
    if (round_ % 3 == 0) shared_.model.prewarm(stream_, shared_.whole.shapes(rows_));
    kerf::profile profile(shared_.engine);
    check(shared_.model, round_ % 2 == 0 ? &profile : nullptr);
    EXPECT_EQ(profile.records().empty(), round_ % 2 != 0);
    EXPECT_GE(shared_.model.cache_info().entry_count, 1U);
  }

  // No other thread reads this one's weights. The shared ones keep their data.
  void change_constants() {
    check(shared_.compiled, own_weights_, 4);
    own_weights_.set(1 + (round_ + thread_) % 20);
    for (const Weights* weights : {&std::as_const(own_weights_), &shared_.weights}) {
      kerf::invalidate_constants(weights->values.data(), shared_.plain.w.bytes());
    }
    check(shared_.compiled, own_weights_, 4);
  }

  void disturb_caches() {
    constexpr std::array<size_t, 4> kCapacities{0, 10'000, 100'000, 100'000'000};
    const auto cache = thread_ % 2 == 0 ? kerf::cache::compile : kerf::cache::constant;
    kerf::set_cache_capacity(cache, kCapacities[(round_ + thread_ / 2) % kCapacities.size()]);
    if (round_ % 3 == 0) kerf::clear_cache(cache);
    const kerf::cache_info info = kerf::get_cache_info(cache);
    EXPECT_LE(info.used_bytes, info.capacity_bytes);
  }

  void save_and_load() {
    const std::string bytes = shared_.model.save_to_buffer();
    check({kerf::saved_model::from_buffer(bytes.data(), bytes.size()),
           shared_.engine,
           {.callbacks = {Network::add_one}}});
  }

  void explain() {
    const kerf::plan plan = shared_.model.plan(shared_.whole.shapes(rows_));
    EXPECT_EQ(plan.port(shared_.whole.y).dims()[0], rows_);
    EXPECT_NE(kerf::explanation(plan).to_text().find("While"), std::string::npos);
    EXPECT_NE(kerf::explanation(shared_.compiled).to_json().find("MatMul"), std::string::npos);
  }

  void build_and_register() {
    const std::string name = "t" + std::to_string(thread_) + "_" + std::to_string(round_);
    EXPECT_EQ((kerf::size::symbol(name) * 2 + kerf::size::symbol("rows")).text(), name + "*2+rows");
    kerf::register_op(doubling_op("threads." + name));
    EXPECT_EQ(apply("threads." + name), 42);
    EXPECT_EQ(kerf::graph::from_json(shared_.json).to_json(), shared_.whole.graph.to_json());
  }

  const Shared& shared_;
  int thread_;
  int round_ = 0;
  int64_t rows_ = 0;
  kerf::stream stream_{shared_.engine};
  Weights own_weights_{1};
};

TEST(Threads, CompileRunSaveAndExplainWhileTheCachesChange) {
  const Shared shared;
  on_each_thread([&](int thread) { Worker(shared, thread).work(on_cuda() ? 4 : 12); });
}

}  // namespace
}  // namespace faults
