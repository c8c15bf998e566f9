// One part of an executable: before shapes are known (Stage), and for one set of them.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/in_place.hpp"
#include "compiler/step_facts.hpp"
#include "executable/constants.hpp"
#include "executable/shared_code.hpp"
#include "executable/sites.hpp"
#include "ir/symbol.hpp"

namespace kerf::impl {

// What all the stages of an executable share. It outlives them.
struct Setting {
  Setting(std::vector<Engine> given_engines, ExecutableOptions given_options, const Graph& graph);

  std::vector<Engine> engines;  // in priority order
  ExecutableOptions options;
  Sites sites;
  std::vector<Symbol> symbols;  // by name
  // Its plans use each other's packed constants without comparing the data. See ConstantClient.
  uint64_t family;
  mutable ConstantCopies constant_copies;
  mutable CodeSlots code_slots;
};

class Crew;

// One run, as a stage sees it. The calling thread holds the stream.
struct Run {
  kerf_stream& stream;
  size_t engine = 0;  // the stream's
  kerf_profile* profile = nullptr;
  void* context = nullptr;
  // Nothing is computed but packed constants, and the addresses of all else may be null.
  bool prewarming = false;
  Crew* crew = nullptr;  // null if the plan uses no other engine

  kerf_stream& stream_of(size_t index) const;
};

// Where a port is.
struct Home {
  size_t engine = 0;  // any, for a host scalar
  // The bound constant that it is, if that never changes, and so is copied only once.
  const BoundConstant* constant = nullptr;
};

// Where a stage's data is.
struct Addresses {
  std::byte* const* inputs = nullptr;  // by port
  std::byte* const* outputs = nullptr;
  std::byte* const* scratch = nullptr;  // by engine, and aligned to kBufferAlignment
  std::byte** table = nullptr;          // in host memory, for the stage's own use
  size_t first_step = 0;                // the number that its first step has in a profile
};

struct PlannedStep {
  const StepFacts* facts = nullptr;
  std::vector<uint64_t> op_ids;
  size_t engine = 0;
};

class Plan;
// `inputs` has an address for each of the plan's input ports, or null.
using PlanVisitor =
    std::function<void(const Plan& plan, const Engine& engine, std::byte* const* inputs)>;

// Immutable once it is made, so that many threads can run it at once.
class PlannedStage {
 public:
  virtual ~PlannedStage() = default;
  // It allocates nothing when it is warm.
  virtual void run(const Run& run, const Addresses& at) const = 0;
  // Visits each compiled plan within it. Only the addresses of `inputs` reach the visitor.
  virtual void for_each_plan(std::byte* const* /*inputs*/, const PlanVisitor& /*visit*/) const {}

  // Complete, and strided with known strides or opaque.
  std::vector<LogicalTensor> inputs;
  std::vector<LogicalTensor> outputs;
  std::vector<PortPair> in_place_pairs;
  std::vector<State> states;               // of the inputs that it writes into
  std::map<size_t, size_t> scratch_bytes;  // for each engine that it uses
  size_t table_size = 0;
  size_t constant_bytes = 0;
  size_t footprint = 0;  // an estimate of its own memory
  std::vector<PlannedStep> steps;
  std::string description;
  // Of a schedule, one for each stage. A stage has one, with what only it knows.
  std::vector<StageRecord> records;
};

class Stage {
 public:
  Stage(std::shared_ptr<const Partition> source, const Setting& setting);
  virtual ~Stage() = default;

  // `subgraph` is the partition's without symbols. Its inputs are complete and have their layouts.
  // Its outputs have the layouts that are wanted, and the result must keep their order.
  // The ports will be on the site's engine. Only an If or a While may have an input elsewhere.
  virtual std::unique_ptr<const PlannedStage> plan(Subgraph subgraph, const SymbolValues& symbols,
                                                   const Site& site,
                                                   std::span<const Home> inputs) const = 0;
  // Whether an output that nothing reads may be left out of the subgraph.
  virtual bool can_skip_outputs() const { return false; }

  const std::shared_ptr<const Partition> partition;
  const Site first_choice;
  const bool can_move;  // to another engine
  std::vector<PassedOver> passed_over;
};

// Compiled by a back end.
std::unique_ptr<const Stage> make_partition_stage(std::shared_ptr<const Partition> partition,
                                                  const Setting& setting);
// An If or a While that has nested partitions.
std::unique_ptr<const Stage> make_control_stage(std::shared_ptr<const Partition> partition,
                                                const Setting& setting, int nesting_limit);
// Run by the framework. Throws KERF_UNSUPPORTED if it gave no callbacks.
std::unique_ptr<const Stage> make_callback_stage(std::shared_ptr<const Partition> partition,
                                                 const Setting& setting);

// Of all the bytes that the tensor spans, from one engine to another.
std::unique_ptr<const PlannedStage> plan_copy(const LogicalTensor& tensor, size_t from, size_t to,
                                              Engines engines);

// Before and after work that is no plan's. It tells the queue of that work, whose memory must
// outlive it. Either may be null.
void mark_outside_work(Queue* queue, Timeline* timeline);

// The symbols that have a value. The names are the setting's.
std::vector<kerf_symbol_value> list_values(const Setting& setting, const SymbolValues& values);

}  // namespace kerf::impl
