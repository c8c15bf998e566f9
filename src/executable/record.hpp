// What a plan decided about each of its stages, as plain data for reports.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "interface/device.hpp"
#include "patterns/partitioner.hpp"

namespace kerf::impl {

struct Compiled;
class PlannedStage;

// One back end of one engine.
struct PlaceName {
  Device device;
  std::string backend;  // "" for a callback, an If or a While
};

struct CopyRecord {
  uint64_t tensor_id = 0;
  size_t bytes = 0;
  Device from;
  Device to;
  bool once = false;  // of a constant, which later runs find in place
};

struct CompileFailure {
  PlaceName place;
  kerf_status status = KERF_SUCCESS;
  std::string message;
};

// Why a place that comes before an op's own does not run it.
struct PassedOver {
  enum class Why : uint8_t { declined, pinned, too_small };
  uint64_t op_id = 0;
  PlaceName place;
  Why why = Why::declined;
  std::string reason;  // in words
};

struct StageRecord {
  // A graph of an If or a While, or the copies that it makes of its "initial values" or "outputs".
  struct Nested {
    std::string name;
    const std::vector<StageRecord>* stages = nullptr;
  };

  // As it was cut, with its symbols and the back end that was offered it first.
  std::shared_ptr<const Partition> partition;
  // Null for a callback, an If or a While. Its steps name ops by position in the partition, and
  // its ports may have the ids of a like stage; `planned` has the right ones.
  std::shared_ptr<const Compiled> compiled;
  const PlannedStage* planned = nullptr;  // has its ports, steps and states; the plan owns it
  PlaceName place;
  std::vector<CopyRecord> copies_before;
  std::vector<CopyRecord> copies_after;
  std::vector<CompileFailure> failures;  // in the order in which they were tried
  std::vector<PassedOver> passed_over;
  std::vector<Nested> nested;
};

}  // namespace kerf::impl
