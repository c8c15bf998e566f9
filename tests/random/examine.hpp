// Runs one graph in some ways, and compares each with the driver's reference.
#pragma once

#include "random/ways.hpp"

namespace benchdnn::random {

// Faults that show that the comparison and the shrinking work. Each strikes at a Subtract.
enum class Plant : uint8_t {
  kNone,
  kOrder,  // Kerf gets its operands exchanged
  kCrash,
};

struct Finding {
  // kSkipped if the graph is invalid, which no way is to blame for.
  State state = State::kPassed;
  size_t way = 0;  // the first that failed
  std::string report;
  bool needed_more_samples = false;

  bool failed() const { return state >= State::kFailed; }
};

// `current_way` follows the work, for whoever outlives a crash.
Finding examine(const Case& graph, const Ways& ways, Plant plant, size_t* current_way = nullptr);

}  // namespace benchdnn::random
