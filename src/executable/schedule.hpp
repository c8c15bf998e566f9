// A graph as a list of stages. Its plan is itself a planned stage, so schedules can nest.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "executable/stage.hpp"

namespace kerf::impl {

class Schedule {
 public:
  struct Readers {
    size_t last = 0;           // a stage
    std::set<size_t> engines;  // of those that cannot move
  };

  // Each tensor that a plan may be asked for is marked or unread in the graph.
  Schedule(const Graph& graph, const Setting& setting, int nesting_limit,
           std::span<const BoundConstant> bound = {});

  const Setting& setting() const { return setting_; }
  const std::vector<std::unique_ptr<const Stage>>& stages() const { return stages_; }
  // Null if no stage reads the tensor.
  const Readers* readers_of(uint64_t id) const;
  // By tensor id, the engine that is the first choice of its first reader, in nested graphs too.
  std::unordered_map<uint64_t, size_t> first_readers() const;

  // `inputs` are all the tensors that no op produces, complete and with their layouts. `outputs`
  // are distinct tensors that ops produce, as far as they are known. The plan's ports, and `homes`,
  // are in the order of these. `symbols` gains the values that the outputs of stages tell.
  std::unique_ptr<const PlannedStage> plan(std::vector<LogicalTensor> inputs,
                                           std::vector<LogicalTensor> outputs,
                                           std::span<const Home> homes,
                                           SymbolValues& symbols) const;

 private:
  const Setting& setting_;
  std::vector<std::unique_ptr<const Stage>> stages_;
  std::unordered_map<uint64_t, Readers> readers_;  // by tensor id
};

}  // namespace kerf::impl
