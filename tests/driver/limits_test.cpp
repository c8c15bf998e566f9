// doc/limits.md, for the driver's files and flags, under a cap on memory and time.
#include <gtest/gtest.h>

#include "case/failure.hpp"
#include "driver/sketch.hpp"
#include "support/resource_cap.hpp"

namespace benchdnn::test {
namespace {

void expect_refusal(const Printed& run, int exit_code, const std::string& words) {
  EXPECT_TRUE(run.exit_code == exit_code && run.has(words)) << words << '\n'
                                                            << run.text.substr(0, 1000);
}

TEST(Limits, AFilePastOneIsRefusedBeforeItIsParsed) {
  const TemporaryFile huge("");
  std::filesystem::resize_file(huge.path(), (size_t{1} << 30) + 1);
  const TemporaryFile deep(R"({"output_ports":)" + std::string(4'000'000, '['));
  const TemporaryFile wide(std::string("\xff\xfe{\0}\0", 6));
  std::string ops = R"({"graph":[)";
  for (int i = 0; i <= 1'000'000; ++i) ops += R"({"kind" :0},)";
  const TemporaryFile many(ops);
  const ResourceCap cap(64);
  expect_refusal(drive({many.flag()}), 1, "limit of 1000000 ops");
  expect_refusal(drive({huge.flag()}), 1, "limit of 1073741824 bytes");
  expect_refusal(drive({"--batch=" + huge.path()}), 2, "limit of 16777216 bytes");
  expect_refusal(drive({"--load=" + wide.path()}), 1, "not a saved Kerf model");
  expect_refusal(drive({deep.flag()}), 1, "limit of 512 levels");
  expect_refusal(drive({wide.flag()}), 1, "not UTF-8");
  expect_refusal(drive({"--case=/dev/zero"}), 1, "not UTF-8");
}

TEST(Limits, FlagsAndBatchesCannotMultiplyWithoutEnd) {
  const TemporaryFile padding(std::string(size_t{1} << 20, '#'));
  std::string includes;
  for (int i = 0; i < 16; ++i) includes += "--batch='" + padding.path() + "'\n";
  const TemporaryFile batch(includes);
  const std::string commas(100'000, ',');
  const ResourceCap cap(64);
  expect_refusal(drive({"--batch=" + batch.path()}), 2, ":16: the included batches are over");
  for (const char* last : {"--case=x", "--list-passes"}) {
    const std::string few = commas.substr(0, 1000);
    expect_refusal(drive({"--mb=" + few, "--dt=" + few, "--policy=" + few, last}), 2,
                   "over 200000 cases");
  }
  expect_refusal(
      drive({"--mb=" + commas, "--disable-passes=" + std::string(2000, 'a'), "--case=x"}), 2,
      "limit of 134217728 bytes");
  expect_refusal(drive({"--in-shapes=0:*" + std::string(100'000, 'b'), "--case=x"}), 2,
                 "rank is over 12");
}

}  // namespace
}  // namespace benchdnn::test
