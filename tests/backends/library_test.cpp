// Back ends in shared libraries: the example, and one that misbehaves.
#include <dlfcn.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "api/heap_counter.hpp"
#include "backends/fixture.hpp"

namespace harness {
namespace {

bool is_loaded(const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

bool has(const std::string& text, const char* word) { return text.find(word) != std::string::npos; }

class Example : public Outside {
 protected:
  void attach() { kerf::attach(cpu, kerf::backend::load(EXAMPLE)); }
};

TEST_F(Example, ComputesWhatKerfDoes) {
  const kerf::engine plain(kerf::engine_kind::cpu);
  attach();
  for (const Dims& rows : {Dims{5}, Dims{3, 5}, Dims{2, 19, 33}, Dims{4, 0}}) {
    for (const int variant : {0, 1, 2, 3}) {
      const bool transposed = variant % 2 == 1;
      g = kerf::graph();
      const Tensor x = g.input(f32, rows);
      const Dims dims = transposed ? Dims{37, rows.back()} : Dims{rows.back(), 37};
      const Tensor w = variant < 2 ? g.constant(f32, dims) : g.input(f32, dims);
      g.add("ReLU", {g.add("MatMul", {x, w}, {{"transpose_b", transposed}})});
      ASSERT_EQ(outline(), "example:dense_relu[MatMul ReLU]");
      Feeds feeds{{x, noise(rows, 1)}, {w, noise(dims, 2)}};
      if (rows.size() == 3) feeds[0].second[0] = kNaN;
      EXPECT_TRUE(same(run(g.partition(cpu)[0].compile(cpu), feeds),
                       run(kerf::executable(g, plain), feeds)))
          << text(rows) << variant;
    }
  }
}

TEST_F(Example, IsProfiledAndAllocatesNothingWhenWarm) {
  attach();
  const Tensor x = g.input(f32, {2, 3});
  const Tensor w = g.constant(f32, {3, 4});
  g.add("ReLU", {g.add("MatMul", {x, w})});
  const kerf::partition part = g.partition(cpu)[0];
  const kerf::compiled_partition compiled = part.compile(cpu);
  EXPECT_EQ(compiled.kernel_kind(), kerf::kernel_kind::fused);
  const kerf::step_info step = compiled.steps().at(0);
  EXPECT_EQ(step.flops, 48);
  EXPECT_EQ(step.op_ids, part.op_ids());
  const auto inputs = zeros(compiled.inputs(), cpu);
  const auto outputs = zeros(compiled.outputs(), cpu);
  kerf::profile profile(cpu);
  compiled.execute(stream, inputs, outputs, {.profile = &profile});
  EXPECT_EQ(profile.records().size(), 1U);
  const size_t before = heap_allocation_count();
  compiled.execute(stream, inputs, outputs);
  EXPECT_EQ(heap_allocation_count(), before);
}

TEST_F(Example, RewritesTheGraphAndRestoresWhatItSaved) {
  const kerf::engine plain(kerf::engine_kind::cpu);
  attach();
  const Tensor x = g.input(f32, {kerf::size::symbol("n"), 2});
  const Tensor w = g.constant(f32, {2, 2});
  g.add("Clamp", {g.add("MatMul", {x, w})}, {{"min", 0}, {"max", kInfinity}});
  const Values weights{1, -1, 2, -2};
  const kerf::executable_options options{.mode = kerf::compile_mode::generalised,
                                         .constants = {{w, cpu, weights.data()}}};
  const Feeds feeds{{x.with_dims({1, 2}), {1, 10}}};
  const auto steps_of = [&](const kerf::executable& model) {
    EXPECT_EQ(run(model, feeds), (Values{21, 0}));
    return model.plan({{feeds[0].first}}).description();
  };
  const kerf::executable model(g, cpu, options);
  EXPECT_TRUE(has(steps_of(model), "example:dense_relu, tuned"));

  const auto open = [](const std::string& bytes) {
    return kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  };
  const kerf::saved_model saved = open(model.save_to_buffer());
  ASSERT_EQ(kerf::backends(saved).size(), 1U);
  EXPECT_EQ(kerf::backends(saved)[0].name, "example");
  EXPECT_EQ(kerf::backends(saved)[0].version, "1");
  EXPECT_TRUE(has(steps_of({saved, cpu}), "example:dense_relu, restored"));
  EXPECT_FALSE(has(steps_of({saved, plain}), "example"));
  EXPECT_TRUE(has(steps_of({open(model.save_to_buffer({.portable_only = true})), cpu}), "tuned"));
  g.disable_pass("clamp_to_relu");
  EXPECT_FALSE(has(steps_of({g, cpu, options}), "example"));
}

TEST(Library, StaysLoadedWhileAnythingMadeWithItLives) {
  std::vector<size_t> order(5);
  std::iota(order.begin(), order.end(), 0);
  do {
    ASSERT_FALSE(is_loaded(EXAMPLE));
    kerf::engine cpu(kerf::engine_kind::cpu);
    kerf::stream stream(cpu);
    kerf::graph g;
    g.add("ReLU", {g.add("MatMul", {g.input(f32, {1, 2}), g.constant(f32, {2, 2})})});
    const auto inputs = zeros(g.partition(cpu)[0].inputs(), cpu);
    const auto outputs = zeros(g.partition(cpu)[0].outputs(), cpu);
    kerf::backend library = kerf::backend::load(EXAMPLE);
    kerf::attach(cpu, library);
    kerf::partition part = g.partition(cpu)[0];
    kerf::compiled_partition compiled = part.compile(cpu);
    kerf::executable model(g, cpu);
    const std::vector<std::function<void()>> drop{[&] { library = {}; }, [&] { cpu = {}; },
                                                  [&] { part = {}; }, [&] { compiled = {}; },
                                                  [&] { model = {}; }};
    for (const size_t next : order) {
      ASSERT_TRUE(is_loaded(EXAMPLE));
      if (compiled) compiled.execute(stream, inputs, outputs);
      if (model) model.run(stream, inputs, outputs);
      drop[next]();
    }
    ASSERT_FALSE(is_loaded(EXAMPLE));
  } while (std::ranges::next_permutation(order).found);
}

TEST(Library, IsRefusedByName) {
  const auto refused = [](status code, const char* word, const char* path, const char* settings) {
    EXPECT_TRUE(fails(code, {path, word}, [&] { kerf::backend::load(path, settings); }))
        << settings;
    EXPECT_FALSE(is_loaded(FAULTY));
  };
  refused(status::file_error, "No such file", "missing.so", "");
  refused(status::file_error, "No such file", "libm.so.6", "");  // it is not searched for
  const TemporaryFolder folder;
  std::ofstream(folder.path / "text.so") << std::string(1000, 'a');
  refused(status::file_error, "ELF", (folder.path / "text.so").c_str(), "");
  refused(status::invalid_format, "lacks kerf_backend_entry", PLAIN, "");
  refused(status::unsupported, "for version 2 of", FAULTY, "next version");
  refused(status::unsupported, "sets a field", FAULTY, "sets a later field");
  refused(status::file_error, "the tape is torn", FAULTY, "entry fails");
  for (const auto& [settings, word] : {std::pair{"no def", "`*def` is null"},
                                       {"no size", "struct_size"},
                                       {"no name", "`name` is null"},
                                       {"no compile", "`compile` is null"},
                                       {"null patterns", "`patterns` is null"},
                                       {"null pattern", "`patterns[0]` is null"},
                                       {"null pass", "null in the pass idle"}}) {
    refused(status::invalid_argument, word, FAULTY, settings);
  }
}

TEST(Library, ARelativePathIsOfTheCurrentFolder) {
  const std::filesystem::path start = std::filesystem::current_path();
  const auto load_copy = [&](const char* source, const TemporaryFolder& folder) {
    std::filesystem::copy(source, folder.path / "backend.so");
    std::filesystem::current_path(folder.path);
    kerf::backend library = kerf::backend::load("backend.so");
    std::filesystem::current_path(start);
    return library;
  };
  const TemporaryFolder one, other;
  const kerf::backend first = load_copy(EXAMPLE, one);
  EXPECT_EQ(load_copy(FAULTY, other).name(), "faulty");
}

TEST_F(Outside, TakesShorterAndLongerStructsAndReportsEachFault) {
  const Tensor x = g.input(f32, {2});
  g.add("Abs", {x});
  const auto use = [&](const char* settings) {
    cpu = kerf::engine(kerf::engine_kind::cpu);
    kerf::attach(cpu, kerf::backend::load(FAULTY, settings));
    const kerf::executable model(g.partition(cpu)[0], cpu);
    g.partition(cpu)[0].compile(cpu);
    model.save_to_buffer();
    return run(model, {{x, {1, 2}}});
  };
  for (const char* settings : {"", "shorter", "longer"}) EXPECT_EQ(use(settings), (Values{-1, -2}));
  for (const auto& [settings, code, word] :
       {std::tuple{"compile fails", status::file_error, "(Abs): the tape is torn"},
        {"no message", status::out_of_memory, "status out_of_memory"},
        {"no kernel", status::invalid_argument, "`*kernel` is null"},
        {"kernel without size", status::invalid_argument, "struct_size"},
        {"kernel sets a later field", status::unsupported, "sets a field"},
        {"no run", status::invalid_argument, "`run` is null"},
        {"no pack", status::invalid_argument, "both `pack` and"},
        {"packs variables", status::invalid_argument, "none of its inputs is constant"},
        {"huge workspace", status::out_of_memory, "more memory"},
        {"save fails", status::file_error, "the tape is torn"},
        {"writes null", status::invalid_argument, "`data` is null"},
        {"run fails", status::file_error, "faulty:flip: the tape is torn"},
        {"odd status", status::runtime_error, "unknown status 77"}}) {
    EXPECT_TRUE(fails(code, {"faulty", word}, [&, fault = settings] { use(fault); })) << settings;
    cpu = {};
    EXPECT_FALSE(is_loaded(FAULTY)) << settings;
  }
}

TEST_F(Outside, KeepsTheLibraryOfACustomOp) {
  // A copy, because it stays for good.
  const TemporaryFolder folder;
  std::filesystem::copy(FAULTY, folder.path / "ops.so");
  for (int i = 0; i < 2; ++i) kerf::backend::load(folder.path / "ops.so", "registers an op");
  const Tensor x = g.input(f32, {2});
  g.add("faulty.Negate", {x});
  EXPECT_EQ(run({{x, {1, 2}}}), (Values{-1, -2}));

  const std::filesystem::path borrower = folder.path / "borrower.so";
  std::filesystem::copy(FAULTY, borrower);
  kerf::backend::load(borrower, "registers only a context");
  EXPECT_TRUE(is_loaded(borrower.c_str()));
}

}  // namespace
}  // namespace harness
