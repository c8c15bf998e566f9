// Saved models: what they keep, when their cache is used, and what a bad file or disk does.
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "api/api.hpp"
#include "harness/samples.hpp"

namespace harness {
namespace {

namespace fs = std::filesystem;

std::string read(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

kerf::saved_model from(const std::string& bytes) {
  return kerf::saved_model::from_buffer(bytes.data(), bytes.size());
}

// How many groups of constants were computed, and not found, during its life.
class Packings {
 public:
  uint64_t count() const { return misses() - before_; }

 private:
  static uint64_t misses() { return kerf::get_cache_info(kerf::cache::constant).misses; }
  uint64_t before_ = misses();
};

class Saved : public Api {
 protected:
  // y = ReLU(x W) W, for any number of rows.
  kerf::executable layers(kerf::executable_options options = {}) {
    kerf::graph model;
    const bool exact = options.mode == kerf::compile_mode::exact;
    const Tensor x =
        model.input(f32, {exact ? 8 : int64_t{kerf::size::symbol("rows", 1, 99)}, kWidth});
    const Tensor w = model.constant(f32, {kWidth, kWidth});
    model.add("MatMul", {model.add("ReLU", {model.add("MatMul", {x, w})}), w});
    options.constants = {{w, cpu, weights.data()}};
    return {model, cpu, options};
  }

  // The last output, for inputs of noise.
  Values run(const kerf::executable& executable, const kerf::shapes& shapes = {}) {
    const kerf::plan plan = executable.plan(shapes);
    const std::vector<kerf::tensor> inputs = zeros(plan.inputs(), cpu);
    const std::vector<kerf::tensor> outputs = zeros(plan.outputs(), cpu);
    for (const kerf::tensor& input : inputs) {
      std::ranges::copy(noise(input.logical().dims(), input.logical().id()), input.data<float>());
    }
    executable.run(stream, inputs, outputs);
    return values_of(outputs.back());
  }

  static constexpr int64_t kWidth = 96;
  Values weights = noise({kWidth, kWidth}, 7);
  const TemporaryFolder folder;
  const fs::path path = folder.path / "model.kerf";
};

TEST_F(Saved, EverySampleGivesTheSameBitsAndPacksNothing) {
  for (const Sample& sample : samples()) {
    const auto is_f32 = [](const auto& feed) { return feed.second.tensor.type() == f32; };
    if (!std::ranges::all_of(sample.model.feeds, is_f32) || sample.result.type() != f32) continue;
    kerf::executable_options options{.policy = kerf::policy::fusion};
    for (const auto& [id, feed] : sample.model.feeds) {
      if (feed.tensor.property() == kerf::property::variable) continue;
      float* data =
          options.constants.emplace_back(kerf::tensor::allocate(feed.tensor, cpu)).data<float>();
      for (int64_t i = 0; i < element_count(feed.tensor.dims()); ++i) {
        data[i] = feed.values[i % feed.values.size()];
      }
    }
    const kerf::executable original(sample.model, cpu, options);
    const std::string bytes = original.save_to_buffer();
    const Values expected = run(original);
    const Packings packings;
    EXPECT_TRUE(same(run({from(bytes), cpu}), expected)) << sample.name;
    EXPECT_EQ(packings.count(), 0U) << sample.name;
  }
}

TEST_F(Saved, AFileNeedsNothingElseAndHasTheBytesOfABuffer) {
  const Values expected = run(layers());
  layers().save(path);
  EXPECT_EQ(read(path), layers().save_to_buffer());
  weights.assign(weights.size(), kNaN);
  const kerf::executable loaded = kerf::executable::load(path, cpu);
  EXPECT_EQ(loaded.inputs().size(), 1U);
  EXPECT_EQ(loaded.save_to_buffer(), read(path));
  layers().save(path);
  EXPECT_TRUE(same(run(loaded), expected));
  EXPECT_TRUE(same(run(kerf::executable::load(path, cpu)), {kNaN}));
}

TEST_F(Saved, TheCacheIsRebuiltWhereItIsMissingOrDoesNotFit) {
  const Values expected = run(layers());
  const kerf::saved_model full = from(layers().save_to_buffer());
  const kerf::saved_model portable = from(layers().save_to_buffer({.portable_only = true}));
  const auto packs = [&](const kerf::saved_model& model) {
    const Packings packings;
    EXPECT_TRUE(same(run({model, cpu}), expected));
    EXPECT_EQ(model.has_cache_for(cpu), packings.count() == 0);
    return packings.count() != 0;
  };
  EXPECT_FALSE(packs(full));
  EXPECT_TRUE(packs(portable));
  setenv("KERF_CPU_KERNELS", "own", 1);
  EXPECT_TRUE(packs(full));
  unsetenv("KERF_CPU_KERNELS");
  kerf::clear_cache(kerf::cache::constant);
  EXPECT_FALSE(packs(full));
}

TEST_F(Saved, AGeneralisedModelServesShapesThatItWasNotSavedWith) {
  const kerf::executable original = layers({.mode = kerf::compile_mode::generalised});
  const auto rows = [&](int64_t count) {
    return kerf::shapes{{original.inputs()[0].with_dims({count, kWidth})}};
  };
  original.plan(rows(16));
  const kerf::executable loaded(from(original.save_to_buffer()), cpu);
  const Packings packings;
  const Values result = run(loaded, rows(17));
  EXPECT_EQ(packings.count(), 0U);
  EXPECT_TRUE(same(result, run(original, rows(17))));
  EXPECT_TRUE(fails(status::invalid_shape, {"rows", "100"}, [&] { loaded.plan(rows(100)); }));
}

TEST_F(Saved, KeepsOneOpWithItsShapesAndLayouts) {
  const Tensor x(0, f32), w(1, f32), y(2, f32);
  const kerf::partition alone({0, "MatMul", {x, w}, {y}}, cpu);
  const kerf::executable original(
      alone, cpu,
      {.constants = {{w.with_dims({kWidth, 4}, {1, kWidth}), cpu, weights.data()}},
       .shapes = kerf::shapes{{x.with_dims({2, kWidth})}, {y.with_dims({2, 4}, {1, 2})}}});
  const kerf::executable loaded(from(original.save_to_buffer()), cpu);
  EXPECT_EQ(loaded.outputs().at(0).strides(), (Dims{1, 2}));
  EXPECT_TRUE(same(run(loaded), run(original)));
}

TEST_F(Saved, KeepsItsOptionsAndStoresTiedWeightsOnce) {
  const Tensor a = g.constant(f32, {kWidth, kWidth}), b = g.constant(f32, {kWidth, kWidth});
  g.add("ReLU", {g.add("MatMul", {g.add("MatMul", {g.input(f32, {2, kWidth}), a}), b})});
  g.disable_pass("fuse_epilogues");
  for (kerf::executable_options options : {kerf::executable_options{},
                                           {.policy = kerf::policy::debug},
                                           {.force_large_partition = true}}) {
    options.constants = {{a, cpu, weights.data()}, {b, cpu, weights.data()}};
    options.borrow_constants = true;
    options.cache_bytes = 12345;
    const kerf::executable original(g, cpu, options);
    const std::string bytes = original.save_to_buffer({.portable_only = true});
    EXPECT_LT(bytes.size(), 1.5 * a.bytes());
    const kerf::executable loaded(from(bytes), cpu);
    EXPECT_EQ(loaded.partitions().size(), original.partitions().size());
    EXPECT_EQ(loaded.plan().description(), original.plan().description());
    EXPECT_EQ(loaded.cache_info().capacity_bytes, 12345U);
  }
}

TEST_F(Saved, ABufferIsCopiedUnlessItIsOpenedInPlace) {
  const Values expected = run(layers());
  std::string bytes = layers().save_to_buffer();
  const auto in_place = kerf::open_mode::in_place;
  const kerf::tensor memory =
      kerf::tensor::allocate({0, kerf::data_type::u8, {std::ssize(bytes)}}, cpu);
  char* aligned = memory.data<char>();
  std::ranges::copy(bytes, aligned);
  const auto borrowing = kerf::saved_model::from_buffer(aligned, bytes.size(), in_place);
  EXPECT_LT(static_cast<const char*>(borrowing.constants().at(0).data) - aligned + size_t{0},
            bytes.size());
  EXPECT_TRUE(same(run({borrowing, cpu}), expected));
  EXPECT_TRUE(fails(status::invalid_argument, {"aligned"},
                    [&] { kerf::saved_model::from_buffer(aligned + 1, 99, in_place); }));

  layers().save(path);
  const std::array copies{from(bytes), kerf::saved_model::open(path, kerf::open_mode::copy)};
  std::ranges::fill(bytes, 0);
  fs::resize_file(path, 0);
  for (const kerf::saved_model& copy : copies) EXPECT_TRUE(same(run({copy, cpu}), expected));
}

TEST_F(Saved, EveryChangedByteAndEveryTruncationIsRefused) {
  const Tensor x(0, f32, {2}), w(1, f32, {2});
  g.add("Add", {x, g.add("Abs", {w})});
  const std::string good =
      kerf::executable(g, cpu, {.constants = {{w, cpu, weights.data()}}}).save_to_buffer();
  for (size_t at = 0; at < good.size(); ++at) {
    std::string bad = good;
    bad[at] = static_cast<char>(bad[at] ^ (1 << at % 8));
    ASSERT_TRUE(fails(status::invalid_format, {"corrupt"}, [&] { from(bad); })) << at;
    ASSERT_TRUE(fails(status::invalid_format, {at == 0 ? "empty" : "truncated"},
                      [&] { from(good.substr(0, at)); }));
  }
  EXPECT_TRUE(fails(status::invalid_format, {"was saved with"}, [&] { from(good + '\n'); }));
  EXPECT_TRUE(
      fails(status::invalid_format, {"not a saved Kerf model"}, [&] { from(g.to_json()); }));
}

TEST_F(Saved, NamesTheDamagedBlockOfALargeFile) {
  const Tensor w = g.constant(f32, {5 << 18});
  g.add("Abs", {w});
  kerf::executable(g, cpu, {.constants = zeros({w}, cpu)}).save(path);
  kerf::saved_model::open(path);
  std::fstream(path).seekp(3 << 20) << 'x';
  EXPECT_TRUE(fails(status::invalid_format, {"model.kerf", "corrupt", "offset 2097152"},
                    [&] { kerf::saved_model::open(path); }));
}

// Writes the checksums of a file of one block, as doc/saved_format.md defines them.
std::string resealed(std::string bytes) {
  const auto seal = [&](size_t begin, size_t end, size_t place) {
    const uint64_t checksum = XXH3_64bits(&bytes[begin], end - begin);
    std::memcpy(&bytes[place], &checksum, sizeof(checksum));
  };
  const size_t table = bytes.size() - 8;
  seal(64, table, table);
  seal(table, bytes.size(), 48);
  seal(0, 56, 56);
  return bytes;
}

TEST_F(Saved, WhatANewerKerfWroteIsRefusedByNameOrIgnored) {
  g.add("ReLU", {g.input(f32, {2})});
  g.disable_pass("merge_maps");
  const std::string good = kerf::executable(g, cpu).save_to_buffer();
  const auto with = [&](const std::string& old, const std::string& text) {
    return from(resealed(std::string(good).replace(good.find(old), text.size(), text)));
  };
  EXPECT_TRUE(
      fails(status::unsupported, {"version 2", "newer"}, [&] { with("\x1a\x01", "\x1a\x02"); }));
  EXPECT_TRUE(fails(status::invalid_op, {"ReLV", "saved by Kerf"}, [&] { with("ReLU", "ReLV"); }));
  EXPECT_TRUE(fails(status::invalid_format, {"policy", "mix"}, [&] { with("\"max", "\"mix"); }));
  EXPECT_TRUE(fails(status::invalid_format, {"no piece"},
                    [&] { with("\"offset\":64,", "\"offset\":65,"); }));
  EXPECT_FALSE(with(" build ", " guild ").has_cache_for(cpu));
  EXPECT_EQ(run({with("merge_maps", "merge_moss"), cpu}), run({from(good), cpu}));
}

void limit_files_to(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST_F(Saved, AFullDiskOrACrashLeavesTheOldFileWhole) {
  const kerf::executable executable = layers();
  executable.save(path, {.portable_only = true});
  const std::string old = read(path);

  const auto previous = std::signal(SIGXFSZ, SIG_IGN);
  limit_files_to(old.size());
  const auto refused = fails(status::file_error, {"model.kerf"}, [&] { executable.save(path); });
  limit_files_to(RLIM_INFINITY);
  std::signal(SIGXFSZ, previous);
  EXPECT_TRUE(refused);
  EXPECT_EQ(folder.names(), std::vector<std::string>{"model.kerf"});
  EXPECT_EQ(read(path), old);

  // Without a cache, saving needs no OpenMP threads, which a forked child lacks.
  const auto crash = [&] {
    std::signal(SIGXFSZ, [](int) { _exit(3); });
    limit_files_to(old.size() / 2);
    executable.save(path, {.portable_only = true});
  };
  EXPECT_EXIT(crash(), testing::ExitedWithCode(3), "");
  EXPECT_EQ(read(path), old);
}

TEST_F(Saved, KeepsLinksAndPermissionsAndReplacesOnlyFiles) {
  const kerf::executable executable = layers();
  std::ofstream(path) << "old";
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink(path, folder.path / "link");
  executable.save(folder.path / "link");
  EXPECT_TRUE(fs::is_symlink(folder.path / "link"));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
  EXPECT_EQ(kerf::saved_model::open(path).saved_by(), kerf::version());

  fs::remove(path);
  fs::create_symlink("link", folder.path / "relative");
  executable.save(folder.path / "relative");
  EXPECT_TRUE(fs::is_symlink(folder.path / "relative") && fs::is_symlink(folder.path / "link"));
  EXPECT_EQ(read(path), executable.save_to_buffer());
  const fs::path loop = folder.path / "loop";
  fs::create_symlink("loop", loop);
  EXPECT_TRUE(fails(status::file_error, {"symbolic links"}, [&] { executable.save(loop); }));

  const fs::path missing = folder.path / "no" / "such";
  for (const auto& [bad, cause] :
       {std::pair{missing, "No such"}, {folder.path, "not a regular file"}}) {
    const std::string name = bad;
    EXPECT_TRUE(fails(status::file_error, {name, cause}, [&] { executable.save(name); }));
    EXPECT_TRUE(fails(status::file_error, {name, cause}, [&] { kerf::saved_model::open(name); }));
  }
}

TEST_F(Saved, APartitionKeepsItsOutputs) {
  const Tensor x = g.input(f32, {4});
  g.add_op({60, "Split", {x}, {Tensor(50), Tensor(51)}, {{"axis", 0}}});
  const kerf::executable half(g.extract_partition(cpu, {60}, {50}), cpu);
  const Values all = noise({4}, x.id());
  for (const kerf::executable& each : {half, kerf::executable(from(half.save_to_buffer()), cpu)}) {
    EXPECT_EQ(each.outputs().size(), 1U);
    EXPECT_EQ(run(each), (Values{all[0], all[1]}));
  }
}

// format_1.kerf was saved from this, and is never written again:
//   h = x W, for x [rows 1..8, 2] and W = [[1, 2], [3, 4]] in s8 with the scale 0.5; tapped as "h"
//   y = -(While(max(h) < 100) h *= 2, then If(flag) ReLU(h) else h * the bound scalar 0.25),
//   negated by a callback total += the column maxima of h, in place; z = y as one row of 2 * rows
TEST_F(Saved, FormatVersion1StillLoadsAndRuns) {
  const kerf::saved_model model = kerf::saved_model::open(KERF_TESTS_DIR "/api/format_1.kerf");
  EXPECT_EQ(model.format_version(), 1U);
  EXPECT_TRUE(fails(status::unsupported, {"negate"}, [&] { kerf::executable(model, cpu); }));
  const auto negate = [](const kerf::op_call& call) {
    std::transform(call.input_data<float>(0),
                   call.input_data<float>(0) + element_count(call.input(0).dims()),
                   call.output_data<float>(0), std::negate());
  };
  const kerf::executable loaded(model, cpu, {.callbacks = {.run = negate}});
  EXPECT_STREQ(loaded.symbols().at(0).name, "rows");
  EXPECT_EQ(loaded.symbols().at(0).highest, 8);

  const Values x{2, 0, -2, 2, 0, -2};
  Values total{10, 20}, h(6), z(6);
  for (const bool flag : {true, false}) {
    loaded.run(stream,
               {{Tensor(1, f32, {3, 2}), cpu, x.data()},
                {Tensor(2, kerf::data_type::boolean, {1}), cpu, &flag},
                {Tensor(3, f32, {2}), cpu, total.data()}},
               {{loaded.outputs().at(0).with_dims({6}), cpu, z.data()},
                {loaded.tap("h").with_dims({3, 2}), cpu, h.data()}});
    EXPECT_EQ(h, (Values{1, 2, 2, 2, -3, -4}));
    EXPECT_EQ(z, (flag ? Values{-64, -128, -128, -128, 0, 0} : Values{-16, -32, -32, -32, 48, 64}));
  }
  EXPECT_EQ(total, (Values{14, 24}));
}

}  // namespace
}  // namespace harness
