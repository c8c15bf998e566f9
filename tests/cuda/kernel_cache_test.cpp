// How kernels are compiled, shared and kept on disk.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "cuda/fixture.hpp"

namespace harness {
namespace {

namespace fs = std::filesystem;

class DiskCache : public Cuda {
 protected:
  DiskCache() { setenv("KERF_CACHE_DIR", folder.c_str(), 1); }
  ~DiskCache() override {
    setenv("KERF_CACHE_DIR", "", 1);
    unsetenv("KERF_CACHE_MAX_MB");
    fs::remove_all(root);
  }

  // Builds and checks a net as a new process would.
  static size_t compiles_for_net(size_t device_index = 0, int64_t rows = 2) {
    settle();
    const size_t before = stand_in::compile_count();
    const kerf::engine engine(kCuda, {.device_index = device_index});
    kerf::stream own(engine);
    const Net net(engine, rows);
    net.run(own);
    EXPECT_TRUE(same(fetch(own, net.y), {64}));
    return stand_in::compile_count() - before;
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }
  static std::string read(const fs::path& file) {
    return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  }

  static fs::path folder_of(pid_t process) {
    return testing::TempDir() + "kerf-test-" + std::to_string(process) + "/not/there";
  }

  const fs::path folder = folder_of(getpid());
  const fs::path root = folder.parent_path().parent_path();
};

TEST_F(Cuda, KernelsAreCompiledInBatchesAndSharedByLayersAndPlans) {
  const auto compile_layers = [&](int layers) {
    kerf::graph g;
    Tensor x = g.input(f32, {64});
    for (int i = 0; i < layers; ++i) {
      for (const char* kind : {"Abs", "Exp", "ReLU", "Sqrt", "Square", "Tanh"})
        x = g.add(kind, {x});
    }
    return g.partition(gpu).at(0).compile(gpu, {.force_large_partition = true});
  };
  const size_t compiles = stand_in::compile_count();
  const Calls kernels("cuModuleGetFunction");
  // The last step copies to the output.
  EXPECT_EQ(compile_layers(3).main_step_count(), 19U);
  EXPECT_EQ(compile_layers(4).main_step_count(), 25U);
  EXPECT_EQ(kernels.count(), 7U);
  EXPECT_EQ(stand_in::compile_count(), compiles + 1);
}

TEST_F(Cuda, ASavedModelBringsItsBinariesAndLoadsOnAnyEngine) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  kerf::graph g;
  const Tensor x = g.input(f32, {2, 8}), w = g.constant(f32, {8, 8}), s = g.host_scalar(f32);
  const Tensor y = g.add("Multiply", {g.add("MatMul", {x, g.add("Square", {w})}), s});
  const Values weights(64, 2), scale{3};
  const std::string bytes =
      kerf::executable(g, gpu, {.constants = {{w, cpu, weights.data()}, {s, cpu, scale.data()}}})
          .save_to_buffer();
  const kerf::saved_model model = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
  EXPECT_EQ(model.engine_kind(), kCuda);

  const auto compiles_on = [&](const kerf::engine& engine) {
    settle();
    const size_t before = stand_in::compile_count();
    kerf::stream own(engine);
    const kerf::tensor input = kerf::tensor::allocate(x, engine);
    const kerf::tensor output = kerf::tensor::allocate(y, engine);
    fill(own, input, {1});
    const kerf::executable loaded(model, engine);
    loaded.run(own, {input}, {output});
    EXPECT_TRUE(same(fetch(own, output), {96}));
    return stand_in::compile_count() - before;
  };
  EXPECT_EQ(compiles_on(gpu), 0U);
  EXPECT_EQ(compiles_on(kerf::engine(kCuda, {.device_index = 1})), 1U);
  EXPECT_EQ(compiles_on(cpu), 0U);
}

TEST_F(DiskCache, IsKeyedBySourceAndDevice) {
  EXPECT_EQ(compiles_for_net(), 1U);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(compiles_for_net(), 0U);
  EXPECT_EQ(compiles_for_net(0, 4), 1U);
  EXPECT_EQ(compiles_for_net(1), 1U);
  EXPECT_EQ(compiles_for_net(3), 1U);
  for (const size_t device : {0, 1, 3}) EXPECT_EQ(compiles_for_net(device), 0U);
}

TEST_F(DiskCache, IsKeyedByTheCompilerAndSharedWithLaterProcesses) {
  const auto expect_compiles = [](const char* minor_version, size_t count) {
    in_new_process("KERF_STAND_IN_NVRTC_MINOR", minor_version, [&] {
      setenv("KERF_CACHE_DIR", folder_of(getppid()).c_str(), 1);
      EXPECT_EQ(compiles_for_net(), count);
    });
  };
  expect_compiles("0", 1);
  expect_compiles("1", 1);
  expect_compiles("0", 0);
}

TEST_F(DiskCache, RepairsEveryKindOfDamageToEveryFile) {
  compiles_for_net();
  std::map<fs::path, std::string> sound;
  for (const fs::path& file : files()) sound[file] = read(file);
  ASSERT_GE(sound.size(), 3U);
  for (const auto& [file, bytes] : sound) {
    std::string flipped = bytes;
    flipped[bytes.size() - 20] ^= 1;
    // A sound entry under another's name is what equal digests would give.
    const std::string& foreign =
        (file == sound.begin()->first ? *sound.rbegin() : *sound.begin()).second;
    for (const std::string& damaged :
         {std::string(), bytes.substr(0, bytes.size() / 2), bytes + "x", flipped, foreign}) {
      for (const auto& [other, original] : sound)
        std::ofstream(other) << (other == file ? damaged : original);
      EXPECT_EQ(compiles_for_net(), 1U);
      EXPECT_EQ(compiles_for_net(), 0U);
    }
  }
}

TEST_F(DiskCache, ABinaryThatTheDriverRefusesIsCompiledAgain) {
  compiles_for_net();
  stand_in::inject_failure("cuModuleLoadData", CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(compiles_for_net(), 1U);
  EXPECT_TRUE(stand_in::clear_failure());
}

// A fork cannot use the driver, so each writer is this test in a new program.
TEST_F(DiskCache, ProcessesWriteAndReadItAtOnce) {
  constexpr const char* kShared = "KERF_TEST_SHARED_CACHE";
  if (const char* shared = std::getenv(kShared)) {
    setenv("KERF_CACHE_DIR", shared, 1);
    compiles_for_net();
    for (int round = 0; round < 20; ++round) {
      stand_in::inject_failure("cuModuleLoadData", CUDA_ERROR_INVALID_IMAGE);
      EXPECT_GT(compiles_for_net(), 0U);
    }
    return;
  }
  std::string program = "/proc/self/exe", brief = "--gtest_brief=1";
  std::string filter = "--gtest_filter=DiskCache.ProcessesWriteAndReadItAtOnce";
  const std::array<char*, 4> arguments{program.data(), filter.data(), brief.data()};
  std::array<pid_t, 4> children{};
  setenv(kShared, folder.c_str(), 1);
  for (pid_t& child : children)
    EXPECT_EQ(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ), 0);
  unsetenv(kShared);
  for (const pid_t child : children) {
    int result = -1;
    waitpid(child, &result, 0);
    EXPECT_EQ(result, 0);
  }
  EXPECT_EQ(compiles_for_net(), 0U);
  // The number of binaries varies, since a process compiles only the kernels that it did not find.
  for (const fs::path& file : files()) EXPECT_FALSE(file.has_extension()) << "a draft: " << file;
}

TEST_F(DiskCache, DropsItsOldestFilesAndNoOneElses) {
  compiles_for_net();
  const fs::path old_entry = folder / "kerf-kernel-0", stranger = folder / "notes.txt";
  for (const fs::path& file : {old_entry, stranger}) {
    std::ofstream(file) << std::string(1 << 20, 'x');
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  setenv("KERF_CACHE_MAX_MB", "1", 1);
  for (int64_t size = 1; size <= 64 && fs::exists(old_entry); ++size)
    compile_unary(gpu, "ReLU", size);
  EXPECT_FALSE(fs::exists(old_entry));
  EXPECT_TRUE(fs::exists(stranger));
  EXPECT_EQ(compiles_for_net(), 0U);
}

TEST_F(DiskCache, MayBeOffOrOutOfReach) {
  setenv("KERF_CACHE_MAX_MB", "0", 1);
  EXPECT_EQ(compiles_for_net() + compiles_for_net(), 2U);
  EXPECT_FALSE(fs::exists(root));
  setenv("KERF_CACHE_MAX_MB", "lots", 1);
  EXPECT_TRUE(
      fails(status::invalid_argument, {"KERF_CACHE_MAX_MB", "lots"}, [] { compiles_for_net(); }));
  unsetenv("KERF_CACHE_MAX_MB");
  std::ofstream(root) << "a file where a folder should be";
  EXPECT_EQ(compiles_for_net() + compiles_for_net(), 2U);
}

}  // namespace
}  // namespace harness
