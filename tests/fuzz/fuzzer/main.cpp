// libFuzzer's entry points. --target=NAME chooses the target; libFuzzer ignores that flag.
#include "fuzz/fuzzer/mutation.hpp"
#include "fuzz/targets.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

using namespace kerf::fuzz;

namespace {

// In the order of kTargets.
constexpr std::array kMutators{mutate_json, mutate_driver_flags, mutate_saved_model,
                               mutate_api_calls};
size_t chosen = 0;
size_t runs = 0;

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

std::string kerf::fuzz::mutate_bytes(std::string text) {
  const size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  static std::vector<char*> words(*arguments, *arguments + *count);
  const auto is_named = [](const Target& target) {
    return std::ranges::count(words, "--target=" + std::string(target.name)) != 0;
  };
  chosen = std::ranges::find_if(kTargets, is_named) - kTargets.begin();
  if (chosen == kTargets.size()) {
    std::cerr << "error: the targets are";
    for (const Target& target : kTargets) std::cerr << ' ' << target.name;
    std::cerr << '\n';
    std::exit(2);
  }
  static std::string seeds = "-seed_inputs=";
  for (const auto& file : inputs_of(kTargets[chosen])) seeds += file.string() + ',';
  seeds.pop_back();
  words.insert(words.begin() + 1, seeds.data());
  *count = static_cast<int>(words.size());
  words.push_back(nullptr);
  *arguments = words.data();
  std::atexit([] { std::cerr << "stat::inputs_that_ran_a_graph: " << runs << '\n'; });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  runs += kTargets[chosen].test(text_of(data, size)) ? 1 : 0;
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Dice dice(seed);
  const std::string result = kMutators[chosen](std::string(text_of(data, size)), dice);
  if (result.empty() || result.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(result, data);
  return result.size();
}
