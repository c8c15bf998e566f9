// What an executable is made with, beside its graph and its engines. An engine is named by its
// position among those.
#pragma once

#include <kerf/c/executable.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interface/device.hpp"
#include "ir/logical_tensor.hpp"
#include "patterns/partitioner.hpp"

namespace kerf::impl {

struct Tap {
  std::string name;
  uint64_t tensor_id = 0;
};

struct Location {
  uint64_t tensor_id = 0;
  size_t engine = 0;
};

// As in kerf_shapes.
struct Shapes {
  std::vector<LogicalTensor> inputs;
  std::vector<LogicalTensor> outputs;
  std::vector<std::pair<std::string, int64_t>> symbols;
  std::vector<Location> locations;
};

// The executable moves it to its home, which is the engine that first reads it.
struct BoundConstant {
  enum class Hold : uint8_t {
    copied,    // the data is the caller's only for now
    borrowed,  // it stays where it is, and may be changed
    saved,     // it lasts and never changes, so it stays if the host is its home
  };

  LogicalTensor logical;  // complete, and strided or opaque
  std::byte* data = nullptr;
  std::shared_ptr<const void> owner;  // null if the memory is the caller's
  Device device;
  Hold hold = Hold::copied;
};

struct Pin {
  uint64_t op_id = 0;
  size_t engine = 0;
  std::string backend;  // "" for any
};

// As in kerf_placement.
struct PlacementOptions {
  std::vector<Pin> pins;
  int64_t min_partition_flops = 0;
  size_t callback_engine = 0;
};

struct ExecutableOptions {
  bool generalised = false;
  Policy policy = Policy::max;
  bool force_large_partition = false;
  size_t cache_bytes = 0;
  std::vector<BoundConstant> constants;
  std::vector<Tap> taps;
  kerf_op_callbacks callbacks{};
  std::optional<Shapes> shapes;
  int nesting_limit = kDefaultNestingLimit;
  std::vector<uint64_t> omitted_outputs;  // unread, but no outputs of its partition
  PlacementOptions placement;
  std::vector<std::shared_ptr<const void>> saved_caches;  // of the model which it was loaded from
};

}  // namespace kerf::impl
