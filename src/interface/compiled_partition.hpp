// What the handle of a compiled partition was made from.
#pragma once

#include <vector>

#include "compiler/compile.hpp"
#include "interface/device.hpp"
#include "patterns/partitioner.hpp"

namespace kerf::impl {

struct CompiledParts {
  const Partition& partition;
  const Compiled& compiled;
  Device device;
  const std::vector<State>& states;
};

CompiledParts parts_of(const kerf_compiled_partition& handle);

}  // namespace kerf::impl
