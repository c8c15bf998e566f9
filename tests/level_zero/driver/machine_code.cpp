// Usage: level_zero_machine_code FOLDER [MOST]
// Compiles the kernels that the test driver left in FOLDER for two of Intel's GPUs, but at most
// MOST of them. It marks those that passed, so a later run takes the next.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <tuple>
#include <utility>

#include "level_zero/driver/compiler.hpp"

namespace kerf::test_driver {
namespace {

namespace fs = std::filesystem;

constexpr std::array kGpus{"dg2", "pvc"};
constexpr size_t kBatch = 16;

struct Item {
  fs::path mark;
  KernelSource kernel;
  std::pair<size_t, size_t> rank;
};

// Kernels of one form differ only in their numbers.
std::string form_of(const KernelSource& kernel) {
  std::string form = kernel.text.substr(kernel.text.find('{'));
  std::erase_if(form, [](unsigned char c) { return std::isdigit(c) != 0; });
  return form;
}

std::string family_of(const KernelSource& kernel) {
  return kernel.entry.substr(0, kernel.entry.rfind('_'));
}

// One of each form comes before a second of any, and the families take turns, with
// sub-groups and without.
std::vector<Item> read_in_order(const fs::path& folder) {
  const std::set<fs::path> files{fs::directory_iterator(folder), {}};
  std::map<std::string, size_t> of_form;
  std::map<std::tuple<std::string, bool, size_t>, size_t> of_family;
  std::vector<Item> items;
  for (const fs::path& file : files) {
    if (file.extension() != ".cl") continue;
    std::ostringstream source;
    source << std::ifstream(file).rdbuf();
    const KernelSource kernel = kernels_in(source.str()).at(0);
    const size_t repeats = of_form[form_of(kernel)]++;
    items.push_back(
        {fs::path(file).replace_extension(".passed"),
         kernel,
         {repeats, of_family[{family_of(kernel), kernel.uses_sub_groups(), repeats}]++}});
  }
  std::ranges::stable_sort(items, {}, &Item::rank);
  return items;
}

[[noreturn]] void compile_and_exit(std::span<const Item> items) {
  std::vector<KernelSource> kernels;
  for (const Item& item : items) kernels.push_back(item.kernel);
  const char* target = "SPIR-V";
  try {
    const std::string spirv = compile_to_spirv(module_of(kernels));
    for (const char* gpu : kGpus) {
      target = gpu;
      compile_for_gpu(spirv, gpu);
    }
  } catch (const std::runtime_error& error) {
    if (items.size() == 1) std::fprintf(stderr, "for %s, %s\n", target, error.what());
    _exit(1);
  }
  _exit(0);
}

// Returns how many failed. The compiler may end its process, so it gets one of its own.
size_t compile(std::span<const Item> items) {
  const pid_t child = fork();
  if (child == 0) compile_and_exit(items);
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child) throw std::runtime_error("cannot fork");
  if (status != 0) {
    const size_t half = items.size() / 2;
    if (half != 0) return compile(items.first(half)) + compile(items.subspan(half));
    std::fprintf(stderr, "%s does not compile\n", items[0].mark.stem().c_str());
    return 1;
  }
  for (const Item& item : items) std::ofstream(item.mark).put('\n');
  return 0;
}

int run(const fs::path& folder, size_t most) {
  const std::vector<Item> all = read_in_order(folder);
  std::map<std::string, std::vector<Item>> by_macros;
  size_t chosen = 0, failed = 0;
  for (const Item& item : all) {
    if (chosen == most || fs::exists(item.mark)) continue;
    ++chosen;
    std::vector<Item>& batch = by_macros[item.kernel.macros];
    batch.push_back(item);
    if (batch.size() == kBatch) failed += compile(std::exchange(batch, {}));
  }
  for (const auto& [macros, batch] : by_macros) failed += batch.empty() ? 0 : compile(batch);

  std::set<std::string> forms, passed_forms;
  std::set<std::string> without_sub_groups{"kerf_row_reduction", "kerf_tiled_matmul",
                                           "kerf_tiled_convolution", "kerf_tiled_attention"};
  size_t passed = 0;
  for (const Item& item : all) {
    forms.insert(form_of(item.kernel));
    if (!fs::exists(item.mark)) continue;
    ++passed;
    passed_forms.insert(form_of(item.kernel));
    if (item.kernel.uses_sub_groups()) without_sub_groups.erase(family_of(item.kernel));
  }
  for (const std::string& family : without_sub_groups) {
    std::printf("no %s with sub-groups has compiled\n", family.c_str());
  }
  std::printf("%zu of %zu kernels, in %zu of %zu forms, have compiled; %zu failed\n", passed,
              all.size(), passed_forms.size(), forms.size(), failed);
  return failed == 0 && without_sub_groups.empty() ? 0 : 1;
}

}  // namespace
}  // namespace kerf::test_driver

int main(int count, char** words) try {
  if (count < 2) throw std::runtime_error("usage: level_zero_machine_code FOLDER [MOST]");
  return kerf::test_driver::run(words[1], count > 2 ? std::stoul(words[2]) : SIZE_MAX);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
