#include "level_zero/driver/compiler.hpp"

#include <ocloc_api.h>

#include <cstdint>
#include <cstring>
#include <set>
#include <stdexcept>

#include "backend/gpu/level_zero/options.hpp"

namespace kerf::test_driver {
namespace {

using impl::level_zero::kBuildFlags;
using impl::level_zero::kFrontEndFlags;

// Each part but the first begins with the mark.
std::vector<std::string> cut_before(std::string_view text, std::string_view mark) {
  std::vector<std::string> parts;
  for (size_t begin = 0; begin != std::string::npos;) {
    const size_t end = text.find(mark, begin + 1);
    std::string& part = parts.emplace_back(text.substr(begin, end - begin));
    part.erase(part.find_last_not_of('\n') + 1);
    begin = end;
  }
  return parts;
}

// Returns the output whose name has that ending.
std::string run_ocloc(std::vector<const char*> words, std::string_view input,
                      std::string_view ending) {
  const char* name = "kerf";
  words.insert(words.begin(), {"ocloc", "compile", "-q", "-file", name});
  const auto* data = reinterpret_cast<const uint8_t*>(input.data());
  const uint64_t size = input.size();
  uint32_t count = 0;
  uint8_t** outputs = nullptr;
  uint64_t* sizes = nullptr;
  char** names = nullptr;
  const int status = oclocInvoke(words.size(), words.data(), 1, &data, &size, &name, 0, nullptr,
                                 nullptr, nullptr, &count, &outputs, &sizes, &names);
  std::string log, result;
  for (uint32_t i = 0; i < count; ++i) {
    const std::string_view output = names[i];
    if (output == "stdout.log") log.assign(outputs[i], outputs[i] + sizes[i]);
    if (output.ends_with(ending)) result.assign(outputs[i], outputs[i] + sizes[i]);
  }
  oclocFreeOutput(&count, &outputs, &sizes, &names);
  // It can report an invalid instruction and still succeed.
  if (status != 0 || result.empty() || log.find("rror") != std::string::npos ||
      log.find("nvalid") != std::string::npos) {
    throw std::runtime_error("ocloc gives " + std::to_string(status) + "\n" + log);
  }
  return result;
}

// Only those that the specification has every device accept: no half or double arithmetic, say.
void check_capabilities(const std::string& spirv) {
  // Addresses, Linkage, Kernel, Vector16, Float16Buffer, Int64, Groups, Int16, GenericPointer, Int8
  // and SubgroupShuffleINTEL. It omits SubgroupDispatch, 58, without which no kernel could ask for
  // one of the sub-group sizes that a device lists.
  static const std::set<uint32_t> allowed{4, 5, 6, 7, 8, 11, 18, 22, 38, 39, 58, 5568};
  constexpr uint32_t kOpCapability = 2 << 16 | 17;
  constexpr size_t kHeaderWords = 5;
  std::vector<uint32_t> words(spirv.size() / sizeof(uint32_t));
  std::memcpy(words.data(), spirv.data(), words.size() * sizeof(uint32_t));
  for (size_t i = kHeaderWords; words.at(i) == kOpCapability; i += 2) {
    if (allowed.contains(words.at(i + 1))) continue;
    throw std::runtime_error("the SPIR-V needs capability " + std::to_string(words[i + 1]));
  }
}

}  // namespace

bool KernelSource::uses_sub_groups() const {
  return text.find("shuffle_xor(") != std::string::npos ||
         text.find("from_lane(") != std::string::npos;
}

bool is_source(std::string_view module) { return module.starts_with("#pragma OPENCL"); }

std::vector<KernelSource> kernels_in(std::string_view module) {
  const std::vector<std::string> parts = cut_before(module, "\nKERNEL(");
  const std::vector<std::string> prelude = cut_before(parts.front(), "\nHELPER ");
  std::vector<KernelSource> kernels;
  for (const std::string& text : std::span(parts).subspan(1)) {
    const size_t name = text.find(' ') + 1;
    kernels.push_back({text.substr(name, text.find('(', name) - name),
                       prelude.front(),
                       {prelude.begin() + 1, prelude.end()},
                       text});
  }
  return kernels;
}

std::string module_of(std::span<const KernelSource> kernels) {
  std::string prelude = kernels.front().macros, texts;
  std::set<std::string_view> seen;
  for (const KernelSource& kernel : kernels) {
    for (const std::string& helper : kernel.helpers) {
      if (seen.insert(helper).second) prelude += helper;
    }
    texts += kernel.text;
  }
  return prelude + texts + "\n";
}

std::string compile_to_spirv(const std::string& source) {
  std::string spirv = run_ocloc({"-spv_only", "-options", kFrontEndFlags},
                                {source.c_str(), source.size() + 1}, ".spv");
  check_capabilities(spirv);
  return spirv;
}

void compile_for_gpu(const std::string& spirv, const std::string& gpu) {
  run_ocloc({"-spirv_input", "-device", gpu.c_str(), "-options", kBuildFlags}, spirv, ".bin");
}

}  // namespace kerf::test_driver
