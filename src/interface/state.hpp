// The handle of a list of states.
#pragma once

#include <string>
#include <vector>

#include "ops/state.hpp"

struct kerf_state_list {
  explicit kerf_state_list(std::vector<kerf::impl::State> all);

  std::vector<kerf::impl::State> states;
  std::vector<std::string> descriptions;
};
