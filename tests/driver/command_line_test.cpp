// Flags, files and printed lines, as a user meets them.
#include <gtest/gtest.h>

#include <unistd.h>

#include <fstream>
#include <kerf/kerf.hpp>
#include <nlohmann/json.hpp>
#include <regex>

#include "driver/sketch.hpp"

namespace benchdnn::test {
namespace {

const std::string kInput = tensor(0, "f32", {8, 6});
const std::string kRelu = op("ReLU", {kInput}, {tensor(1)});
const std::string kTanh = op("Tanh", {tensor(1)}, {tensor(2)});
const std::string kChain = graph({kRelu, kTanh});

void expect_output(const Printed& run, int exit_code, const std::string& pattern) {
  EXPECT_EQ(run.exit_code, exit_code) << run.text;
  EXPECT_TRUE(std::regex_search(run.text, std::regex(pattern))) << pattern << '\n' << run.text;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(CommandLine, PrintsBenchdnnsLines) {
  expect_output(drive_case(kChain, {"--graph"}), 0,
                R"(^0:PASSED \(\d+ ms\) __REPRO: --graph --case=\S+\n)"
                "total: .*compute_ref: .*\n"
                "tests:1 passed:1 skipped:0 mistrusted:0 unimplemented:0 invalid_arguments:0 "
                "failed:0 listed:0\n$");
}

TEST(CommandLine, ListsMultiplyTheCases) {
  const Printed run =
      drive_case(kChain, {"--policy=max,fusion,debug", "--force-large-partition=false,true"});
  expect_output(run, 0, "tests:6 passed:6 ");
  expect_output(run, 0, "5:PASSED.*--policy=debug --force-large-partition --graph --case=");
  expect_output(drive_case(kChain, {"--force-large-partition", "-v"}), 0,
                "partition 0: .*large kernel[^$]*tests:1 ");
}

TEST(CommandLine, OneGeneralisedExecutableServesEachSize) {
  // Attention with its projection, over 7 tokens.
  const std::string text = graph({
      op("MatMul", {tensor(0, "f32", {7, 8}), constant(1, "f32", {8, 8})}, {tensor(2)}),
      op("StaticReshape", {tensor(2)}, {tensor(3)}, "shape=[1,7,8] special_zero=false"),
      op("MatMul", {tensor(3), tensor(3)}, {tensor(4)}, "transpose_b=true"),
      op("SoftMax", {tensor(4)}, {tensor(5)}, "axis=-1"),
      op("MatMul", {tensor(5), tensor(3)}, {tensor(6)}),
  });
  std::string sizes = "--resize=7:1";
  for (int size = 2; size <= 130; ++size) sizes += concat(",7:", size);
  const Printed run = drive_case(text, {"--compile=generalised", sizes, "-v"});
  EXPECT_TRUE(run.has(" plan 130, ") && run.has("tests:130 passed:130 ")) << run.text;
  expect_output(drive_case(text, {"--compile=exact,generalised", "--policy=max,debug"}), 0,
                "tests:4 passed:4 ");
  // Kerf reads this file itself, and to it [-1] has one dim.
  const std::string unranked =
      std::regex_replace(text, std::regex(R"(\[-1\])"), concat("[", INT64_MIN, "]"));
  expect_output(drive_case(replaced(unranked, "[7,8]", R"(["n",8])"),
                           {"--compile=generalised", "--symbols=n:7", "-v"}),
                0, " plan 1, [^$]*tests:1 passed:1 ");
  expect_output(drive_case(text, {"--resize=9:3"}), 1, "--resize: no input .* the size 9");
}

TEST(CommandLine, SymbolsKeepToTheirRangesAndGoWithShapes) {
  const std::string text =
      graph({op("Add", {tensor(0, "f32", {7, 8}), tensor(1, "f32", {5, 8})}, {tensor(2)})});
  const std::string open = replaced(replaced(text, "[7,8]", R"(["n[2..9]",8])"), "[5,8]", "[-1,8]");
  expect_output(drive_case(open, {"--symbols=n:2,n:9", "--in-shapes=1:1x8"}), 0, "passed:2 ");
  expect_output(drive_case(open, {"--symbols=n:9"}), 1, "tensor 1 .*--in-shapes");
  for (const char* flag : {"--symbols=n:1", "--symbols=n:10"}) {
    expect_output(drive_case(open, {flag, "--in-shapes=1:1x8"}), 1, "outside its range, 2..9");
  }
}

TEST(CommandLine, ANegativeFormulaIsNoCodeForAnOpenDim) {
  const std::string text =
      graph({op("StaticReshape", {kInput}, {tensor(1)}, "shape=[12,4] special_zero=false")});
  for (const char* dims : {"[12,", "[8,"}) {
    const std::string open = replaced(text, dims, R"(["n-3",)");
    expect_output(drive_case(open, {"--symbols=n:2"}), 1, "the size n-3 is -1");
  }
  expect_output(drive_case(replaced(text, "[12,", R"(["n-3",)"), {"--symbols=n:15"}), 0,
                "passed:1");
  expect_output(drive_case(replaced(text, "[12,", R"(["-1",)"), {}), 0, "passed:1 ");
  const std::string slice = graph({op("Slice", {kInput}, {tensor(1)}, "starts=[77] ends=[8]")});
  expect_output(drive_case(replaced(slice, "[77]", R"(["-n"])"), {"--symbols=n:2"}), 0, "passed:1");
}

TEST(CommandLine, VerboseShowsPartitionsAndErrors) {
  for (const char* flag : {"-v", "-v5", "--verbose=1"}) {
    expect_output(drive_case(kChain, {"--policy=debug", flag}), 0,
                  R"(partition 1: cpu .*ops \[2\]\n    \S[^$]*tensor 2: error norm)");
  }
}

TEST(CommandLine, TimesAFixedNumberOfPasses) {
  const Printed run =
      drive_case(kChain, {"--mode=P", "--fix-times-per-prb=7", "--max-ms-per-prb=1"});
  expect_output(run, 0, "median \\S+ ms, passes 7\n");
  expect_output(run, 0,
                "\nperf,engine,prb,min_time,avg_time\nperf,cpu,--mode=P "
                "[^,]+,[-.e0-9]+,[-.e0-9]+\ntotal perf: min");
  expect_output(run, 0, "peak resident memory of this process: [1-9]");
}

TEST(CommandLine, NeverTimesAWrongResult) {
  const Printed run = drive_case(kChain, {"--mode=CP", "--plant-fault=element"});
  expect_output(run, 1, "0:FAILED");
  EXPECT_FALSE(run.has("perf,"));
}

TEST(CommandLine, SavesAndLoads) {
  const TemporaryFile file("");
  const std::string load = "--load=" + file.path();
  const std::string layer =
      graph({op("MatMul", {kInput, constant(1, "f32", {6, 4})}, {tensor(2)})});
  expect_output(drive({load}), 1, "it is empty");
  expect_output(drive_case(layer, {"--save=" + file.path()}), 0, "saved\n");
  expect_output(drive({load, "--mode=CP", "--profile", "--fix-times-per-prb=1"}), 0,
                "loaded with its cache[^$]*MatMul:2[^$]*0:PASSED.*--load=");
  expect_output(drive({load, "--plant-fault=element"}), 1, "0:FAILED");
  expect_output(drive({load, "--mb=3"}), 1, "exact compile");
  expect_output(drive({load, "--dt=bf16"}), 2, "--dt cannot change a saved model");
  expect_output(drive_case(layer, {"--save=" + file.path(), "--mb=1,2"}), 2, "several cases");
}

TEST(CommandLine, ChecksALoadedModelWithItsOwnConstants) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  kerf::graph model;
  const auto w = model.constant(kerf::data_type::f32, {2, 2});
  const kerf::size rows = kerf::size::symbol("rows", 1, 9);
  const auto y = model.add("MatMul", {model.input(kerf::data_type::f32, {rows, 2}), w});
  model.add("StaticReshape", {y}, {{"shape", Dims{rows * 2}}, {"special_zero", false}});
  const std::vector<float> weights{1, 2, 3, 4};
  const TemporaryFile file("");
  kerf::executable(model, cpu,
                   {.mode = kerf::compile_mode::generalised,
                    .constants = {{w.with_strides({1, 2}), cpu, weights.data()}}})
      .save(file.path());
  const std::string load = "--load=" + file.path();
  expect_output(drive({load, "--symbols=rows:5,rows:9"}), 0, "passed:2 ");
  expect_output(drive({load, "--symbols=rows:10"}), 1, "rows.*10");
  expect_output(drive({load}), 1, "the symbol rows .*--symbols");
}

TEST(CommandLine, ALoadedExactModelHasItsOwnShapesAndLayouts) {
  kerf::graph model;
  const auto x = model.input(kerf::data_type::f32, {kerf::size::symbol("rows", 1, 9), 2});
  const auto y = model.add("Exp", {x});
  const kerf::shapes ports{{x.with_dims({3, 2}).with_strides({1, 5})},
                           {y.with_dims({3, 2}).with_strides({4, 1})}};
  const TemporaryFile file("");
  kerf::executable(model, kerf::engine(kerf::engine_kind::cpu), {.shapes = ports})
      .save(file.path());
  expect_output(drive({"--load=" + file.path()}), 0, "passed:1 ");
  expect_output(drive({"--load=" + file.path(), "--symbols=rows:4"}), 1, "rows");
}

TEST(CommandLine, ChecksALoadedPartitionThatOmitsAResult) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  const std::string text = graph({op("TopK", {kInput}, {tensor(1), tensor(2, "s64")}, "k=2")});
  const std::string unranked =
      std::regex_replace(text, std::regex(R"(\[-1\])"), concat("[", INT64_MIN, "]"));
  const kerf::graph model = kerf::graph::from_json(unranked);
  const TemporaryFile file("");
  kerf::executable(model.extract_partition(cpu, {model.producer(model.logical(1))}, {1}), cpu)
      .save(file.path());
  const std::string load = "--load=" + file.path();
  expect_output(drive({load}), 0, "tensor 2 is no output of the saved model[^$]*passed:1 ");
  expect_output(drive({load, "--plant-fault=element"}), 1, "0:FAILED");
}

TEST(CommandLine, TapsPrewarmsAndLimitsAnExecutable) {
  const std::string layer = graph({op("MatMul", {kInput, constant(3, "f32", {6, 4})}, {tensor(4)}),
                                   op("Add", {tensor(4), constant(5, "f32", {4})}, {tensor(6)})});
  const std::string folded = graph({op("Tanh", {constant(3, "f32", {6, 4})}, {tensor(4)}),
                                    op("MatMul", {kInput, tensor(4)}, {tensor(5)})});
  const TemporaryFile file("");
  const char* both = "tensor 4: error norm[^$]*tensor 6: error norm";
  expect_output(drive_case(layer, {"--compile=exact,generalised", "--taps=4", "-v"}), 0, both);
  expect_output(drive_case(layer, {"--save=" + file.path(), "--taps=4"}), 0, "passed:1 ");
  expect_output(drive({"--load=" + file.path(), "--taps=4", "-v"}), 0, both);
  expect_output(drive_case(layer, {"--compile=exact", "--taps=3"}), 1, "--taps: .* tensor 3");
  expect_output(drive_case(layer, {"--taps=4"}), 2, "need --compile");
  expect_output(drive_case(folded, {"--compile=exact", "-v"}), 0, " 0 bytes of constants ready");
  expect_output(drive_case(folded, {"--compile=exact", "-v", "--prewarm"}), 0,
                R"( [1-9]\d* bytes of constants ready)");
  std::vector<std::string> flags{"--compile=generalised", "--resize=8:1,8:2,8:3", "-v"};
  expect_output(drive_case(layer, flags), 0, "plan 3, .* 3 plans kept");
  flags.emplace_back("--cache-bytes=1");
  expect_output(drive_case(layer, flags), 0, "plan 3, .* [12] plans kept");
}

TEST(CommandLine, LimitsNestingAndRunsTheDumpsOfNestedGraphs) {
  kerf::graph model;
  const auto x = model.input(kerf::data_type::f32, {8});
  model.add_if(
      model.input(kerf::data_type::boolean, {}),
      [&](kerf::graph& inner) { return inner.add("Exp", {x}); }, [&](kerf::graph&) { return x; });
  const TemporaryFile file(model.to_json());
  expect_output(drive({file.flag(), "--compile=partitions,exact", "--nesting-limit=0"}), 1,
                "tests:2 .* unimplemented:2 ");
  const std::filesystem::path folder = file.path() + ".d";
  expect_output(drive({file.flag(), "--compile=exact", "--nesting-limit=1",
                       "--dump-stages=" + folder.string()}),
                0, "PASSED");
  std::vector<std::string> flags;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".json") flags.push_back("--case=" + entry.path().string());
  }
  expect_output(drive(flags), 0, "tests:11 passed:11 ");
  std::filesystem::remove_all(folder);
}

TEST(CommandLine, InfersShapes) {
  const std::string bare = replaced(kChain, tensor(2), R"({"id":2})");
  const Printed run = drive_case(bare, {"--infer-shapes", "--mb=5"});
  const auto result = nlohmann::json::parse(run.text)["graph"][1]["outputs"][0];
  EXPECT_EQ(result["shape"], nlohmann::json({5, 6}));
  EXPECT_EQ(result["dtype"], "f32");
  const TemporaryFile file(bare);
  expect_output(drive({file.flag(), "--mb=5", "--infer-shapes=" + file.path()}), 0, "^$");
  EXPECT_EQ(concat(std::ifstream(file.path()).rdbuf()), run.text);
  expect_output(drive_case(replaced(kChain, kInput, tensor(0, "f32", {-1, 6})), {"--infer-shapes"}),
                2, "shape of tensor 0");
}

TEST(CommandLine, ExtractsDisablesAndDumps) {
  expect_output(drive_case(kChain, {"--extract=2", "-v"}), 0, R"(ops \[2\])");
  expect_output(drive_case(kChain, {"--extract=1+2", "--extract-outputs=1", "-v"}), 0,
                R"(ops \[1\])");
  expect_output(drive_case(kChain, {"--extract=3"}), 1, "no op 3");
  expect_output(drive({"--list-passes"}), 0, "before_build +merge_maps [^$]*pattern +attention ");
  expect_output(drive_case(kChain, {"--disable-passes=merge"}), 1, "cannot switch off");

  const TemporaryFile file(kChain);
  const std::filesystem::path folder = file.path() + ".d";
  expect_output(drive({file.flag(), "--disable-passes=merge_maps+inline_remaining_maps",
                       "--dump-partitions=" + folder.string(), "--dump-stages=" + folder.string()}),
                0, "PASSED");
  std::vector<std::string> flags{"-v"};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".json") flags.push_back("--case=" + entry.path().string());
  }
  const Printed dumps = drive(flags);
  expect_output(dumps, 0, "large kernel[^$]*tests:5 passed:5 ");
  EXPECT_FALSE(dumps.has("fused kernel"));
  std::filesystem::remove_all(folder);
}

TEST(CommandLine, LimitsThePartitions) {
  expect_output(drive_case(kChain, {"--expected-n-partitions=1"}), 0, "PASSED");
  expect_output(drive_case(kChain, {"--expected-n-partitions=1", "--policy=debug"}), 1,
                "2 partitions, but at most 1");
}

TEST(CommandLine, AnEngineMayHaveAnIndex) {
  expect_output(drive_case(kChain, {"--engine=cpu:0"}), 0, "0:PASSED.*--engine=cpu:0 --graph");
  expect_output(drive_case(kChain, {"--engine=cpu:99"}), 1, "error: Kerf: .*device");
}

TEST(CommandLine, ComparesWithThePeer) {
  const Printed run = drive_case(kChain, {"--mode=CP", "--peer=onednn", "--max-ms-per-prb=5"});
#ifdef KERF_WITH_ONEDNN
  expect_output(run, 0, "oneDNN agrees[^$]*oneDNN ms +ratio[^$]*geometric mean \\S+x, worst");
  // It has Reciprocal only inside patterns.
  const std::string refused = graph({op("Reciprocal", {kInput}, {tensor(1)})});
  expect_output(drive_case(refused, {"--peer=onednn"}), 0, "oneDNN cannot run this case: it ");
#else
  expect_output(run, 2, "this build has no oneDNN");
#endif
}

TEST(CommandLine, RefusesBadFlags) {
  for (const std::string flag : {"--mode=X",
                                 "--policy=max,best",
                                 "--engine=tpu",
                                 "--engine=cpu:first",
                                 "--peer=torch",
                                 "--max-ms-per-prb=0",
                                 "--max-ms-per-prb=nan",
                                 "--fix-times-per-prb=-1",
                                 "--plant-fault=big",
                                 "--fault-size=big",
                                 "--force-large-partition=maybe",
                                 "--expected-n-partitions=-1",
                                 "--in-shape=1",
                                 "--in-shapes=0",
                                 "--in-shapes=0:2xx3",
                                 "--in-shapes=0:2x3*",
                                 "--in-shapes=0:*aa",
                                 "--in-shapes=0:2+0:3",
                                 "--in-shapes=0:-2",
                                 "--op-attrs=1:axis",
                                 "--op-kind=Abs",
                                 "--dt=s8",
                                 "--dt=0:f33",
                                 "--tensor-property=0:fixed",
                                 "--attr-fpmath=bf16:maybe",
                                 "--mb=-1",
                                 "--start=x",
                                 "--progress=-1",
                                 "--perf-template=%tim%",
                                 "--perf-template=%time",
                                 "--profile"}) {
    expect_output(drive_case(kChain, {flag}), 2, flag.substr(0, flag.find('=')));
  }
  expect_output(drive({}), 2, "--case is required");
  expect_output(drive_case(kChain, {"--mode=P", "--plant-fault=scale"}), 2, "needs --mode=C");
  expect_output(drive_case(kChain, {"--mode=L", "--dump-stages=x"}), 2, "a mode that compiles");
}

TEST(CommandLine, TellsOfItself) {
  expect_output(drive({"--help"}), 0, R"(--policy max\|fusion\|debug\[,\.\.\.\])");
  expect_output(drive({"--version"}), 0, kerf_version());
  expect_output(drive({"--list-passes", "--engine=cpu:9"}), 2, "no device cpu:9");
}

TEST(CommandLine, AnEmptyValueIsTheDefault) {
  expect_output(drive_case(kChain, {"--start=1", "--start=", "--progress=", "--infer-shapes=",
                                    "--explain=", "--mode="}),
                0, "^0:PASSED");
}

TEST(CommandLine, FlagsApplyToLaterCasesUntilAReset) {
  const TemporaryFile file(kChain);
  const Printed run = drive({"--mode=l", "--policy=debug", "--mb=2,3", "--dt=,f16", file.flag(),
                             "--mb=", file.flag(), "--reset", file.flag()});
  std::string pattern = "^";
  for (const char* flags :
       {"--mb=2 ", "--mb=3 ", "--mb=2 --dt=f16 ", "--mb=3 --dt=f16 ", "", "--dt=f16 ", ""}) {
    pattern += concat("\\d:LISTED .*--policy=debug --graph ", flags, "--case=.*\n");
  }
  expect_output(run, 0, pattern + "[^$]*tests:7 passed:0 .* listed:7");
  expect_output(drive({"--case", file.flag().substr(7), "--mode", "R"}), 0,
                "^0:EXECUTED[^$]*passed:1 ");
  expect_output(drive({"--mode=I", file.flag()}), 0, "^0:INITIALIZED[^$]*passed:1 ");
}

TEST(CommandLine, StartSkipsEarlierCases) {
  expect_output(drive_case(kChain, {"--start=2", "--mb=1,2,3"}), 0,
                "1:SKIPPED \\(Skip-start.*\n2:PASSED[^$]*tests:3 passed:1 skipped:2 ");
}

TEST(CommandLine, FillsAPerfTemplate) {
  const std::string text =
      graph({op("MatMul", {kInput, constant(1, "f32", {6, 16})}, {tensor(2)})});
  expect_output(
      drive_case(text, {"--mode=P", "--max-ms-per-prb=1", "--mb=2",
                        "--perf-template=%idx%;%mb%;%ops%;%ibytes%;%Kobytes%;%desc%;%+time%"}),
      0, "\n0;2;384;432;0.128;--mb=2 --case=[^;]+;[-.e0-9]+\n");
}

TEST(CommandLine, ThePeerTakesHostScalars) {
#ifndef KERF_WITH_ONEDNN
  GTEST_SKIP() << "this build has no oneDNN";
#endif
  // It takes them only in attention.
  const auto heads = [](int id) { return tensor(id, "f32", {1, 2, 8, 8}); };
  const std::string text = graph({op("MatMul", {heads(0), heads(1)}, {tensor(2)}),
                                  op("Multiply", {tensor(2), tensor(3, "f32", {})}, {tensor(4)}),
                                  op("SoftMax", {tensor(4)}, {tensor(5)}, "axis=-1"),
                                  op("MatMul", {tensor(5), heads(6)}, {tensor(7)})});
  expect_output(drive_case(text, {"--peer=onednn", "--tensor-property=3:host_scalar"}), 0,
                "oneDNN agrees");
}

class Folder : public testing::Test {
 protected:
  Folder() { write("graphs/chain.json", kChain); }
  ~Folder() override { std::filesystem::remove_all(root_); }

  std::string path(const std::string& name) const { return root_ / name; }
  std::string write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name, std::ios::binary) << text;
    return path(name);
  }
  std::string read(const std::string& name) const {
    return concat(std::ifstream(root_ / name).rdbuf());
  }
  Printed drive_batch(const std::string& text) const {
    return drive({"--batch=" + write("batch", text)});
  }

 private:
  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / concat("kerf batch ", getpid());
};

TEST_F(Folder, BatchesNestAndContinueLines) {
  write("graphs/inner", "--case=chain.json\n--mb=3\n--case=graphs/chain.json");
  const Printed run = drive_batch(
      "\xef\xbb\xbf# it's a comment\r\n--in-shapes=0:2x3,\\\r\n\t# between\r\n  0:4x5 \\\r\n"
      "  --case=graphs/chain.json # --case=no\r\n\r\n--reset --batch=graphs/inner\r\n");
  expect_output(run, 0,
                "0:PASSED.*=0:2x3 --case.*\n1:PASSED.*=0:4x5 --case.*\n2:PASSED.*--graph --case.*\n"
                "3:PASSED.*--mb=3 --case[^$]*tests:4 passed:4 ");
  expect_output(drive({"--progress=0", "--batch=" + path("graphs/inner")}), 0,
                "progress: 2 of 2 cases, 0 failed[^$]*passed:2 ");
}

TEST_F(Folder, ABadBatchNamesItsLineAndRunsNothing) {
  for (int level = 0; level < 40; ++level) {
    write(concat("deep", level), concat("--batch=deep", level + 1));
    write(concat("wide", level),
          level == 30 ? "" : concat("--batch=wide", level + 1, " --batch=wide", level + 1));
  }
  const std::string many = std::string(500, ',');
  for (const auto& [text, pattern] : std::vector<std::pair<std::string, std::string>>{
           {"--case=graphs/chain.json\n\n--mb=x", "^.*batch:3: --mb: \"x\" is not an integer"},
           {"--what", "batch:1: .*--what"},
           {"--case='open", "batch:1: a quote"},
           {"--batch=missing", "batch:1: cannot read the file.*missing"},
           {"--batch=./batch", "includes itself"},
           {"--batch=deep0", "nest over"},
           {"--batch=wide0", "batches are included"},
           {"--mb=" + many + " --dt=" + many + " --case=x", "over 200000 cases"},
           {std::string("-\0-\0", 4), "not UTF-8"},
           {"# nothing", "--case is required"}}) {
    const Printed run = drive_batch(text);
    expect_output(run, 2, pattern);
    EXPECT_FALSE(run.has("PASSED"));
  }
}

TEST_F(Folder, AFailuresLineReproducesIt) {
  const Printed run = drive_batch(
      "--plant-fault=scale --dt=f16 --in-shapes=0:9x7*ba --case=graphs/chain.json\n"
      "--plant-fault=none --case=graphs/chain.json");
  std::smatch failure;
  ASSERT_TRUE(std::regex_search(
      run.text, failure, std::regex("summary =\n(0:FAILED \\(errors.*?\\)) .*__REPRO: (.*)")))
      << run.text;
  const Printed again = drive_batch(failure[2]);
  EXPECT_TRUE(again.has(failure[1]) && again.has(failure[2]) && again.has("tests:1 "))
      << again.text;
}

TEST_F(Folder, WritesReports) {
  const Printed run =
      drive({"--report-csv=" + path("r.csv"), "--report-json=" + path("r.json"), "--mode=CP",
             "--max-ms-per-prb=1", "--case=" + path("graphs/chain.json"), "--case==a,\"b\xff"});
  expect_output({run.exit_code, read("r.csv")}, 1,
                "^index,state,reason,case,command,errors,.*\n0,PASSED,,.*,0,48,.*\n1,INVALID_"
                "ARGUMENTS,\"cannot read.*,\"'=a,\"\"b");
  const auto report = nlohmann::json::parse(read("r.json"));
  EXPECT_EQ(report["summary"]["passed"], 1);
  EXPECT_EQ(report["cases"][0]["elements"], 48);
  EXPECT_GT(report["cases"][0]["median_ms"], 0);
  EXPECT_TRUE(report["cases"][1]["median_ms"].is_null());
  expect_output(drive_case(kChain, {"--report-json=" + path("no/r.json")}), 2, "^cannot write");
}

TEST_F(Folder, NoFileIsWrittenOverAnInputOrTwice) {
  const std::string batch = write("batch", "--mode=P --case=graphs/chain.json");
  for (const std::string flag : {"--report-csv=", "--report-json=", "--trace=", "--save="}) {
    for (const std::string& input : {batch, path("graphs/../graphs/chain.json")}) {
      expect_output(drive({flag + input, "--batch=" + batch}), 2, "would overwrite");
    }
    expect_output(drive({flag + path("a.json"), "--explain=" + path("a.json"), "--batch=" + batch}),
                  2, "several cases or flags");
  }
  expect_output(drive({"--mb=1,2", "--dump-partitions=" + path("dumps"), "--batch=" + batch}), 2,
                "several cases");
  EXPECT_EQ(read("graphs/chain.json"), kChain);

  const std::string model = path("model");
  expect_output(drive_case(kChain, {"--save=" + model}), 0, "saved\n");
  expect_output(drive({"--load=" + model, "--report-csv=" + model}), 2, "would overwrite");
  expect_output(drive({"--load=" + model, "--save=" + model}), 0, "passed:1 ");
  expect_output(
      drive({"--report-csv=/dev/null", "--report-json=/dev/null", "--load", model, model}), 0,
      "passed:2 ");
}

TEST_F(Folder, ReadsGraphsAndBatchesAsPeopleSaveThem) {
  write("mod\u00e8les \u540d/a.json",
        "\xef\xbb\xbf {\r\n\t\"graph\" : [ { \"outputs\": [{\"id\": 2}], \"name\": \"\u540d\\\"" +
            std::string(600, '[') +
            R"json(", "inputs": [{"shape": [" min (n [2 .. 9] , 4) ", 3], "dtype": "f32", "id": 0},
            {"shape": [5, 3], "id": 1, "dtype": "f32"}], "kind": "MatMul", "id": 3,
            "attrs": {"transpose_b": {"value": true, "type": "bool"}} } ] })json"
            "\r\n\r\n");
  expect_output(drive_batch("\xef\xbb\xbf  --symbols=n:7 \t --compile=exact,generalised \r"
                            "\t--case='mod\u00e8les \u540d/a.json'  \r\n"),
                0, "total: [^$]*tests:2 passed:2 ");
}

TEST_F(Folder, NamesStayTextInReportsAndTraces) {
  const std::string name = "=1+\u540d,\"}]\n<b>\\";
  const std::string named = R"("name":)" + nlohmann::json(name).dump() + R"(,"kind":)";
  const std::string good = write(name, replaced(kChain, R"("kind":)", named));
  const std::string bad = write("bad", replaced(kChain, R"("kind":"ReLU")", named + R"("Add")"));
  drive({"--report-csv=" + path("r.csv"), "--report-json=" + path("r.json"), "--mode=P",
         "--trace=" + path("t.json"), "--fix-times-per-prb=1", "--case=" + good, "--case=" + bad});
  const auto cases = nlohmann::json::parse(read("r.json"))["cases"];
  EXPECT_EQ(cases[0]["case"], good);
  EXPECT_NE(cases[1]["reason"].get<std::string>().find(name), std::string::npos) << cases[1];
  EXPECT_GT(nlohmann::json::parse(read("t.json"))["traceEvents"].size(), 2U);

  // Without its quoted cells, each row has the commas of the heading.
  const std::string csv = read("r.csv");
  const std::string bare = std::regex_replace(csv, std::regex(R"("[^"]*")"), "");
  EXPECT_EQ(std::ranges::count(bare, '\n'), 3) << csv;
  EXPECT_EQ(std::ranges::count(bare, ','),
            3 * std::ranges::count(csv.substr(0, csv.find('\n')), ','));
}

TEST(CommandLine, ANameCannotPassForAVerdict) {
  const std::string named = R"("name":"\u001b[2J\n0:PASSED","kind":"Add")";
  const Printed run = drive_case(replaced(kChain, R"("kind":"ReLU")", named), {});
  EXPECT_TRUE(run.has("?[2J\n    0:PASSED")) << run.text;
}

TEST_F(Folder, ProfilesAndTracesEachStep) {
  const Printed run = drive_case(
      kChain, {"--mode=P", "--policy=debug", "--fix-times-per-prb=3", "--trace=" + path("t.json")});
  expect_output(run, 0,
                "peaks on \\d+ threads: [1-9][^$]*GFLOP/s +of peak +GB/s.*\n +0 .*\\[8,6\\].*% "
                "+ReLU:1\n +1 .*Tanh:2\n");
  const auto events = nlohmann::json::parse(read("t.json"))["traceEvents"];
  ASSERT_EQ(events.size(), 1U + 2 * 3);
  EXPECT_EQ(events[6]["args"]["ops"][0], "Tanh:2");
  EXPECT_EQ(events[6]["args"]["bytes"], 2 * 48 * 4);
  EXPECT_GT(events[6]["ts"], events[3]["ts"]);
}

TEST(Files, AMissingOneFailsAndTheRestStillRun) {
  expect_output(drive_case(kChain, {"--case=no such file.json"}), 1,
                "cannot read the file[^$]*--case='no such file.json'\n1:PASSED[^$]*failed:1 ");
  expect_output(drive({"--case=."}), 1, "cannot read the file");
}

TEST(Files, ABadOneNamesItsFault) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "parse error"},
      {kChain.substr(0, 50), "parse error at line 1"},
      {"{}", "'graph' not found"},
      {graph({}), "no op produces a result"},
      {graph({kRelu}, "fast"), "unknown fpmath_mode"},
      {replaced(kChain, "f32", "f33"), R"(op 1 \(ReLU\): tensor 0: unknown dtype "f33")"},
      {replaced(kChain, "[8,6]", "[8,6.5]"), "tensor 0: expected a 64-bit integer"},
      {replaced(kChain, "[8,6]", "[8,-1]"), "tensor 0 needs a known shape"},
      {replaced(kChain, "[8,6]", "[4,4611686018427387905]"), "overflows 64 bits"},
      {replaced(kChain, "[8,6]", "[1000000,1000000000]"), "not enough memory"},
      {replaced(kChain, "[]", "[1]"), R"(stride \[1\] does not fit shape \[8,6\])"},
      {graph({kRelu, kRelu}), "tensor 1 already has a producer"},
      {graph({kTanh, op("ReLU", {tensor(2)}, {tensor(1)})}), "depends on a cycle"},
      {replaced(kChain, "Tanh", "Tan2"), "Tan2"},
      {replaced(kChain, "Tanh", "Wildcard"), "Wildcard[^$]*0:UNIMPLEMENTED"},
      {graph({op("MatMul", {kInput}, {tensor(1)})}), "MatMul[^$]*0:INVALID_ARGUMENTS"},
      {graph({op("DynamicDequantize", {}, {tensor(1)})}), "0:INVALID_ARGUMENTS"},
      {graph({op("MatMul", {kInput, kInput}, {tensor(1)})}), "MatMul[^$]*0:INVALID_ARGUMENTS"},
  };
  for (const auto& [text, pattern] : cases) expect_output(drive_case(text), 1, pattern);
}

TEST(Files, ReadsThemAsPeopleSaveThem) {
  const std::string saved = "\xef\xbb\xbf" + replaced(kChain, ",", ",\r\n") + "\r\n";
  expect_output(drive_case(saved), 0, "passed:1 ");
  expect_output(drive_case(graph({kTanh, kRelu})), 0, "passed:1 ");
  expect_output(drive_case(replaced(kChain, R"("kind":)", R"("name":null,"graphs":null,"kind":)")),
                0, "passed:1 ");
}

TEST(Files, KeepTheirStrides) {
  const std::string strided =
      graph({op("Tanh", {tensor(0, "f32", {8, 6}, {1, 11})}, {tensor(1, "f32", {8, 6}, {15, 2})})});
  expect_output(drive_case(strided), 0, "passed:1 ");
  expect_output(drive_case(strided, {"--infer-shapes"}), 0,
                R"("stride":\[1,11\].*"stride":\[15,2\])");
}

TEST(Files, AnUnknownOpIsNotSkippedUnderARewrite) {
  for (const char* flag : {"--mb=2", "--in-shapes=0:3x3", "--dt=bf16"}) {
    expect_output(drive_case(replaced(kChain, "Tanh", "Unheard"), {flag}), 1,
                  "Unheard[^$]* skipped:0 .* failed:1 ");
  }
}

TEST(Files, AListedIntermediateIsCheckedToo) {
  expect_output(drive_case(replaced(kChain, "{", R"({"output_ports":[1,2],)"), {"-v"}), 0,
                "tensor 1: error norm[^$]*tensor 2: error norm");
}

}  // namespace
}  // namespace benchdnn::test
