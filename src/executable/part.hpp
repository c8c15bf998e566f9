// A planned stage within another.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "executable/stage.hpp"

namespace kerf::impl {

// Where a tensor is during a run of the whole.
struct Place {
  enum class Kind : uint8_t { input, output, arena, fixed };
  Kind kind = Kind::fixed;
  size_t index = 0;  // a port, or one of the offsets into the engine's arena
  size_t engine = 0;
  std::byte* data = nullptr;  // if it is fixed

  std::byte* address(const Addresses& whole, std::span<const int64_t> offsets) const {
    if (kind == Kind::arena) return whole.scratch[engine] + offsets[index];
    if (kind == Kind::fixed) return data;
    return kind == Kind::input ? whole.inputs[index] : whole.outputs[index];
  }
};

struct PlacedTensor {
  LogicalTensor facts;
  Place place;
  const BoundConstant* constant = nullptr;  // as in Home

  Home home() const { return {place.engine, constant}; }
};

struct Part {
  // What its fixed places point to. The stage knows them by address, and so must go first.
  std::vector<std::shared_ptr<const Block>> constants;
  std::unique_ptr<const PlannedStage> stage;
  std::vector<Place> ports;    // its inputs, then its outputs
  std::vector<Place> scratch;  // by engine
  size_t first_step = 0;

  void set_scratch(const Place& place) {
    if (scratch.size() <= place.engine) scratch.resize(place.engine + 1);
    scratch[place.engine] = place;
  }

  // Adds its steps and its needs, other than bytes of scratch, to those of the whole.
  void join(PlannedStage& whole) {
    first_step = whole.steps.size();
    whole.steps.insert(whole.steps.end(), stage->steps.begin(), stage->steps.end());
    for (const auto& [engine, bytes] : stage->scratch_bytes) whole.scratch_bytes.emplace(engine, 0);
    whole.table_size =
        std::max(whole.table_size, ports.size() + scratch.size() + stage->table_size);
    whole.constant_bytes += stage->constant_bytes;
    whole.footprint += stage->footprint + ports.size() * sizeof(LogicalTensor);
  }

  void run(const Run& run, const Addresses& whole, std::span<const int64_t> offsets) const {
    std::byte** next = whole.table;
    for (const Place& port : ports) *next++ = port.address(whole, offsets);
    for (const Place& place : scratch) *next++ = place.address(whole, offsets);
    stage->run(run, {whole.table, whole.table + stage->inputs.size(), whole.table + ports.size(),
                     next, whole.first_step + first_step});
  }

  void for_each_plan(std::byte* const* inputs_of_whole, const PlanVisitor& visit) const {
    std::vector<std::byte*> inputs;
    for (const Place& port : ports) {
      inputs.push_back(port.kind == Place::Kind::input ? inputs_of_whole[port.index] : nullptr);
    }
    if (stage != nullptr) stage->for_each_plan(inputs.data(), visit);
  }
};

}  // namespace kerf::impl
