#include "check/check.hpp"

#include <algorithm>
#include <iterator>

namespace benchdnn {
namespace {

std::map<uint64_t, uint64_t> checksums(const Buffers& buffers) {
  std::map<uint64_t, uint64_t> sums;
  for (const auto& [id, buffer] : buffers) sums[id] = buffer.checksum();
  return sums;
}

// An input that the case writes into starts from its first content.
void run_on_poison(Executable& executable, const Buffers& inputs) {
  for (const auto& [id, buffer] : executable.written) {
    buffer.poison();
    if (inputs.contains(id)) std::copy_n(inputs.at(id).data(), buffer.bytes(), buffer.data());
  }
  executable.run_on_buffers();
}

}  // namespace

std::vector<Verdict> run_and_check_rules(Executable& executable, const Buffers& inputs,
                                         const std::map<uint64_t, Expectation>& expectations,
                                         const Fault& fault) {
  std::vector<Verdict> verdicts;
  const auto require = [&](bool holds, uint64_t id, const char* complaint) {
    if (holds) return;
    verdicts.push_back({.state = State::kFailed, .report = concat("tensor ", id, ": ", complaint)});
  };
  // The first run prepares the constants and the second finds them cached: both must be right.
  const auto input_sums = checksums(inputs);
  run_on_poison(executable, inputs);
  const auto first_sums = checksums(executable.written);
  run_on_poison(executable, inputs);
  for (const auto& [id, expectation] : expectations) {
    const auto found = executable.written.find(id);
    require(found != executable.written.end(), id, "no partition has this result as an output");
    if (found == executable.written.end()) continue;
    const Buffer& result = found->second;
    require(result.checksum() == first_sums.at(id), id, "a second run gave other bits");
    plant(fault, result);
  }
  for (const auto& [id, buffer] : executable.written) {
    require(!buffer.has_stray_writes(), id, "memory outside its elements was written");
  }
  for (const auto& [id, buffer] : inputs) {
    require(buffer.checksum() == input_sums.at(id), id, "this input was written");
  }
  return verdicts;
}

std::vector<Verdict> check_values(const Executable& executable,
                                  const std::map<uint64_t, Expectation>& expectations) {
  std::vector<Verdict> verdicts;
  for (const auto& [id, expectation] : expectations) {
    const auto found = executable.written.find(id);
    if (found != executable.written.end()) verdicts.push_back(expectation.check(found->second));
  }
  return verdicts;
}

std::vector<Verdict> check(Executable& executable, const Buffers& inputs,
                           const std::map<uint64_t, Expectation>& expectations,
                           const Fault& fault) {
  std::vector<Verdict> verdicts = run_and_check_rules(executable, inputs, expectations, fault);
  std::ranges::move(check_values(executable, expectations), std::back_inserter(verdicts));
  return verdicts;
}

Verdict combine(const std::vector<Verdict>& verdicts) {
  Verdict combined;
  for (const Verdict& verdict : verdicts) {
    combined.state = std::max(combined.state, verdict.state);
    combined.errors += verdict.errors;
    combined.total += verdict.total;
  }
  return combined;
}

}  // namespace benchdnn
