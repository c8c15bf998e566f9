// Runs a compiled case and judges all that it did to memory.
#pragma once

#include "check/expectation.hpp"
#include "check/fault.hpp"
#include "run/executable.hpp"

namespace benchdnn {

// Runs it twice, and gives one verdict for each rule that it broke, whatever the values.
std::vector<Verdict> run_and_check_rules(Executable& executable, const Buffers& inputs,
                                         const std::map<uint64_t, Expectation>& expectations,
                                         const Fault& fault = {});
// One verdict for each result of the latest run.
std::vector<Verdict> check_values(const Executable& executable,
                                  const std::map<uint64_t, Expectation>& expectations);
// Both.
std::vector<Verdict> check(Executable& executable, const Buffers& inputs,
                           const std::map<uint64_t, Expectation>& expectations,
                           const Fault& fault = {});

// The gravest state, and the sums of the counts.
Verdict combine(const std::vector<Verdict>& verdicts);

}  // namespace benchdnn
