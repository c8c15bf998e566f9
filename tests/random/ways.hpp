// The ways in which Kerf can be asked to run one graph.
#pragma once

#include "run/executable.hpp"

namespace benchdnn::random {

struct Way {
  std::string name;
  Target target;
  bool is_saved = false;  // it is checked both before a save and after the load
  int threads = 1;
  std::string variable;  // of the environment, with its value
  std::string value;
};
using Ways = std::vector<Way>;

Ways all_ways(kerf_engine_kind engine);
// Each policy, the large-partition kernel, and one variant of each other way, in turns.
Ways ways_for(uint64_t seed, kerf_engine_kind engine);

}  // namespace benchdnn::random
