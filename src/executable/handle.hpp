// The handle of an executable.
#pragma once

#include <kerf/c/executable.h>

#include <vector>

#include "executable/executable.hpp"

struct kerf_executable {
  kerf_executable(kerf::impl::Graph graph, std::vector<kerf::impl::Engine> engines,
                  kerf::impl::ExecutableOptions options);

  kerf::impl::Executable executable;
  // What kerf_executable_info points to.
  std::vector<kerf_logical_tensor> inputs;
  std::vector<kerf_logical_tensor> outputs;
  std::vector<kerf_tap> taps;
  std::vector<kerf_symbol> symbols;
};

struct kerf_plan {
  std::shared_ptr<const kerf::impl::ShapePlan> plan;
};

namespace kerf::impl {

std::vector<Engine> read_engines(const kerf_engine* first, const kerf_placement* given);
PlacementOptions read_placement(const kerf_placement* given, Engines engines);
ExecutableOptions read_executable_options(const kerf_executable_options& chosen, Engines engines);
Shapes read_shapes(const kerf_shapes* given, Engines engines);

}  // namespace kerf::impl
