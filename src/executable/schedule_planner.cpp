// Plans a schedule for one set of shapes: where each stage runs, and the copies that this needs.
#include <algorithm>
#include <map>

#include "compiler/memory_planner.hpp"
#include "executable/part.hpp"
#include "executable/positions.hpp"
#include "executable/schedule.hpp"
#include "ops/op_def.hpp"
#include "ops/symbols.hpp"

namespace kerf::impl {
namespace {

// About what a CPU does in the time of a launch and two small copies, some 30 microseconds.
constexpr int64_t kDefaultMinimumFlops = 5'000'000;

class PlannedSchedule final : public PlannedStage {
 public:
  void run(const Run& run, const Addresses& at) const override {
    for (const Part& part : parts) part.run(run, at, offsets);
  }

  void for_each_plan(std::byte* const* addresses, const PlanVisitor& visit) const override {
    for (const Part& part : parts) part.for_each_plan(addresses, visit);
  }

  std::vector<Part> parts;
  std::vector<int64_t> offsets;
};

struct Value : PlacedTensor {
  std::map<size_t, Place> copies;  // by engine

  // Null if a stage on that engine cannot read it without a copy.
  const Place* place_on(size_t engine) const {
    if (place.engine == engine || facts.property == Property::host_scalar) return &place;
    if (byte_size(facts) == 0) return &place;
    const auto found = copies.find(engine);
    return found != copies.end() ? &found->second : nullptr;
  }
};

double count_operations(const Program& program) {
  double operations = 0;
  for (const Node& node : program.nodes) {
    double points = 1;
    for (const int64_t dim : node.space) points *= static_cast<double>(dim);
    operations += std::max(points, count_primitive_flops(node));
  }
  return operations;
}

bool has_gaps(const LogicalTensor& tensor) {
  return byte_size(tensor) != bytes_of(tensor.type, element_count(tensor.dims));
}

// With the status of the first.
[[noreturn]] void fail_after(const std::vector<CompileFailure>& failures) {
  std::string message = failures.front().message;
  for (const auto& [place, status, text] : failures) {
    // A fault of the shapes is the same everywhere.
    if (text == failures.front().message) continue;
    message += concat("; then the back end ", place.backend, " of ", place.device, ": ", text);
  }
  throw Error(failures.front().status, message);
}

class SchedulePlanner {
 public:
  SchedulePlanner(const Schedule& schedule, std::vector<LogicalTensor> inputs,
                  std::vector<LogicalTensor> outputs, std::span<const Home> homes,
                  SymbolValues& symbols)
      : schedule_(schedule), symbols_(symbols), checks_(symbols) {
    for (size_t port = 0; port < inputs.size(); ++port) {
      const auto [engine, constant] = homes[port];
      values_[inputs[port].id] = {{inputs[port], {Place::Kind::input, port, engine}, constant}};
    }
    for (size_t port = 0; port < outputs.size(); ++port) {
      const size_t engine = homes[inputs.size() + port].engine;
      values_[outputs[port].id] = {{outputs[port], {Place::Kind::output, port, engine}}};
    }
    result_->inputs = std::move(inputs);
    result_->outputs = std::move(outputs);
  }

  void add(const Stage& stage) {
    StageRecord record{.partition = stage.partition, .passed_over = stage.passed_over};
    learn_symbols_before(*stage.partition);
    auto [part, site] = plan_somewhere(stage, record);
    const PlannedStage& planned = *part.stage;
    learn_symbols_after(stage.partition->subgraph, planned);
    record.compiled = planned.records.front().compiled;
    record.nested = planned.records.front().nested;
    record.planned = &planned;
    record.place = setting_.sites.name_of(*site);

    bring_inputs(part, site->engine, record.copies_before);
    place_outputs(part, site->engine, record.copies_before);
    keep_in_place_pairs(part);
    append(std::move(part));
    deliver_results(planned, site->engine, record.copies_after);
    result_->records.push_back(std::move(record));
    ++position_;
  }

  std::unique_ptr<const PlannedStage> finish() {
    checks_.finish();
    result_->offsets.resize(slots_.size());
    for (auto& [engine, bytes] : result_->scratch_bytes) {
      std::vector<Lifetime> lifetimes;
      for (const Slot& slot : slots_) {
        if (slot.engine == engine) lifetimes.push_back(slot.lifetime);
      }
      const ArenaLayout arena = plan_arena(lifetimes);
      bytes = arena.bytes;
      auto next = arena.offsets.begin();
      for (size_t index = 0; index < slots_.size(); ++index) {
        if (slots_[index].engine == engine) result_->offsets[index] = *next++;
      }
    }
    return std::move(result_);
  }

 private:
  struct Slot {
    size_t engine = 0;
    Lifetime lifetime;
  };
  using Copies = std::vector<CopyRecord>;

  // ---- Choosing a site ----

  std::pair<Part, const Site*> plan_somewhere(const Stage& stage, StageRecord& record) {
    const Partition& partition = *stage.partition;
    if (!partition.supported()) return {plan_at(stage, stage.first_choice), &stage.first_choice};
    const Site* preferred = only_assigns(partition) ? &site_of_target(partition)
                                                    : site_with_fewer_copies(stage, record);
    std::vector<const Site*> order{&stage.first_choice};
    for (const Site& site : setting_.sites.after_first_choice(partition)) order.push_back(&site);
    if (preferred != nullptr) {
      std::erase_if(order, [&](const Site* site) { return site->offer == preferred->offer; });
      order.insert(order.begin(), preferred);
    }
    for (const Site* site : order) {
      if (site != order.front() && !takes_whole(*site, partition)) continue;
      try {
        return {plan_at(stage, *site), site};
      } catch (const Error& error) {
        record.failures.push_back({setting_.sites.name_of(*site), error.status(), error.what()});
      }
    }
    fail_after(record.failures);
  }

  const Site& site_of_target(const Partition& assigns) const {
    return setting_.sites.own_of(values_.at(assigns.states.front().tensor_id).place.engine);
  }

  // Null unless the stage is too small for its GPU.
  const Site* site_with_fewer_copies(const Stage& stage, StageRecord& record) const {
    const int64_t given = setting_.options.placement.min_partition_flops;
    const int64_t minimum = given == 0 ? kDefaultMinimumFlops : given;
    const size_t first = stage.first_choice.engine;
    const auto is_custom = [](const Op& op) {
      return def_of(op).fusion_class == FusionClass::custom;
    };
    if (minimum < 0 || !stage.can_move || first + 1 == setting_.engines.size() ||
        setting_.engines[first].accelerator == nullptr ||
        std::ranges::any_of(stage.partition->subgraph.ops, is_custom)) {
      return nullptr;
    }
    const Subgraph subgraph = concrete_subgraph(stage);
    const Lowered lowered = lower(subgraph, subgraph.inputs, subgraph.outputs);
    const double operations = count_operations(lowered.program);
    if (operations >= static_cast<double>(minimum)) return nullptr;

    const int64_t bytes_at_first = bytes_to_copy(*stage.partition, lowered, first);
    int64_t fewest = bytes_at_first;
    const Site* best = nullptr;
    for (const Site& site : setting_.sites.after_first_choice(*stage.partition)) {
      const int64_t bytes = bytes_to_copy(*stage.partition, lowered, site.engine);
      if (bytes >= fewest || !takes_whole(site, *stage.partition)) continue;
      fewest = bytes;
      best = &site;
    }
    if (best == nullptr) return nullptr;
    const std::string reason =
        concat("its partition has ", static_cast<int64_t>(operations),
               " operations, which is below the minimum of ", minimum, ", and would need ",
               bytes_at_first, " bytes copied in place of ", fewest);
    for (const Op& op : subgraph.ops) {
      record.passed_over.push_back(
          {op.id, setting_.sites.name_of(stage.first_choice), PassedOver::Why::too_small, reason});
    }
    return best;
  }

  // In each run. A reader that can still move is taken to follow.
  int64_t bytes_to_copy(const Partition& partition, const Lowered& ports, size_t engine) const {
    int64_t bytes = 0;
    for (const LogicalTensor& input : ports.inputs) {
      const Value& value = values_.at(input.id);
      if (value.constant == nullptr && value.place_on(engine) == nullptr) bytes += byte_size(input);
    }
    for (const State& state : partition.states) {
      const Value& target = values_.at(state.tensor_id);
      if (target.place.engine != engine) bytes += byte_size(target.facts);
    }
    for (const LogicalTensor& output : ports.outputs) {
      std::set<size_t> engines;
      if (const auto* readers = schedule_.readers_of(output.id)) engines = readers->engines;
      if (values_.contains(output.id)) engines.insert(values_.at(output.id).place.engine);
      engines.erase(engine);
      bytes += std::ssize(engines) * byte_size(output);
    }
    return bytes;
  }

  // It changes nothing here, so that another site can be tried. Of the part's ports, it fills in
  // only the constants that it has copied.
  Part plan_at(const Stage& stage, const Site& site) {
    Subgraph subgraph = concrete_subgraph(stage);
    std::vector<Home> homes;
    std::vector<size_t> far_constants;
    for (LogicalTensor& input : subgraph.inputs) {
      const Value& value = values_.at(input.id);
      Home& home = homes.emplace_back(value.home());
      if (value.place_on(site.engine) == &value.place) continue;
      if (value.constant == nullptr) {
        // Its copy lies in the scratch, where an address says nothing of the data.
        input.property = Property::variable;
        home.engine = site.engine;
      } else if (stage.partition->nested.empty()) {
        far_constants.push_back(homes.size() - 1);
      }
    }
    Part part{.stage = stage.plan(std::move(subgraph), symbols_, site, homes)};
    part.ports.resize(homes.size());
    for (const size_t port : far_constants) {
      part.constants.push_back(
          mover_.to_engine(*homes[port].constant, site.engine, setting_.constant_copies));
      part.ports[port] = {.engine = site.engine, .data = part.constants.back()->data()};
    }
    return part;
  }

  Subgraph concrete_subgraph(const Stage& stage) const {
    Subgraph subgraph = stage.partition->subgraph;
    substitute(subgraph, symbols_);
    for (LogicalTensor& input : subgraph.inputs) input = values_.at(input.id).facts;
    const Positions assigned = positions_in(stage.partition->states, &State::value_id);
    std::erase_if(subgraph.outputs, [&](const LogicalTensor& output) {
      return !values_.contains(output.id) && assigned.contains(output.id);
    });
    if (stage.can_skip_outputs()) {
      std::erase_if(subgraph.outputs, [&](const LogicalTensor& output) {
        return !values_.contains(output.id) && schedule_.readers_of(output.id) == nullptr;
      });
    }
    for (LogicalTensor& output : subgraph.outputs) {
      if (const auto wanted = values_.find(output.id); wanted != values_.end()) {
        const LogicalTensor declared = std::exchange(output, wanted->second.facts);
        const auto merge_facts = [&] {
          merge_type(output, declared, KERF_INVALID_DATA_TYPE);
          merge_dims(output, declared, KERF_INVALID_SHAPE);
        };
        with_context(merge_facts, "the graph and the given output differ");
      } else {
        output.layout = Layout::any;
        output.strides.clear();
        output.layout_id = 0;
      }
      // Constants are known by their address, which says nothing of what a run has just written.
      output.property = Property::variable;
    }
    return subgraph;
  }

  // ---- Symbols ----

  void learn_symbols_before(const Partition& partition) {
    const Subgraph& declared = partition.subgraph;
    if (!has_symbols(declared)) return;
    std::vector<LogicalTensor> ports;
    for (const LogicalTensor& input : declared.inputs) {
      checks_.add(input, ports.emplace_back(values_.at(input.id).facts));
    }
    // Any other partition is one op, whose outputs are seen when it has been planned.
    if (!partition.supported()) return;
    for (const LogicalTensor& output : declared.outputs) {
      const auto wanted = values_.find(output.id);
      if (wanted != values_.end()) ports.push_back(wanted->second.facts);
    }
    checks_.add_produced(declared.ops, ports);
  }

  void learn_symbols_after(const Subgraph& declared, const PlannedStage& planned) {
    const Positions made = positions_in(planned.outputs);
    for (const LogicalTensor& output : declared.outputs) {
      const auto found = made.find(output.id);
      if (found != made.end()) checks_.add(output, planned.outputs[found->second]);
    }
  }

  // ---- Memory and copies ----

  void bring_inputs(Part& part, size_t engine, Copies& copies) {
    for (size_t port = 0; port < part.ports.size(); ++port) {
      Value& value = values_.at(part.stage->inputs[port].id);
      if (part.ports[port].data != nullptr) {
        copies.push_back(describe_copy(value.facts, value.place.engine, engine));
        copies.back().once = true;
        continue;
      }
      // The graphs of an If or a While fetch their own constants.
      const Place* place = value.constant != nullptr ? &value.place : value.place_on(engine);
      if (place == nullptr) {
        const Place fresh = reserve(engine, byte_size(value.facts));
        add_copy(value.facts, nearest_place(value), fresh, copies);
        place = &(value.copies[engine] = fresh);
      }
      part.ports[port] = *place;
    }
  }

  // A copy between GPUs may have to pass through the host, so one that is there already is best.
  const Place& nearest_place(const Value& value) const {
    const std::optional<size_t> host = find_engine(setting_.engines, Device());
    const Place* place = host ? value.place_on(*host) : nullptr;
    return place != nullptr ? *place : value.place;
  }

  void place_outputs(Part& part, size_t engine, Copies& copies) {
    for (const LogicalTensor& output : part.stage->outputs) {
      const auto [entry, is_inner] = values_.try_emplace(output.id);
      Value& value = entry->second;
      value.facts = output;
      if (is_inner) {
        value.place = reserve(engine, byte_size(output));
      } else {
        result_->outputs[value.place.index] = output;
      }
      if (value.place_on(engine) == nullptr) {
        const Place& fresh = value.copies[engine] = reserve(engine, byte_size(output));
        // The copy back takes the bytes between the elements along, which are the caller's.
        if (has_gaps(output)) add_copy(output, value.place, fresh, copies);
      }
      part.ports.push_back(*value.place_on(engine));
    }
  }

  void deliver_results(const PlannedStage& planned, size_t engine, Copies& copies) {
    const auto deliver = [&](Value& value) {
      std::erase_if(value.copies, [&](const auto& copy) { return copy.first != engine; });
      if (!value.copies.empty()) add_copy(value.facts, value.copies[engine], value.place, copies);
    };
    for (const LogicalTensor& output : planned.outputs) deliver(values_.at(output.id));
    for (const State& state : planned.states) {
      deliver(values_.at(state.tensor_id));
      // Later stages find an assigned value in its target.
      Value value = values_.at(state.tensor_id);
      value.facts.id = state.value_id;
      values_.try_emplace(state.value_id, std::move(value));
      result_->states.push_back(state);
    }
  }

  CopyRecord describe_copy(const LogicalTensor& tensor, size_t from, size_t to) const {
    return {tensor.id, static_cast<size_t>(byte_size(tensor)), setting_.engines[from].device,
            setting_.engines[to].device};
  }

  void add_copy(const LogicalTensor& tensor, const Place& from, const Place& to, Copies& copies) {
    append({.stage = plan_copy(tensor, from.engine, to.engine, setting_.engines),
            .ports = {from, to}});
    copies.push_back(describe_copy(tensor, from.engine, to.engine));
  }

  void append(Part part) {
    for (const Place& port : part.ports) {
      if (port.kind == Place::Kind::arena) slots_[port.index].lifetime.last = position_;
    }
    for (const auto& [engine, bytes] : part.stage->scratch_bytes) {
      part.set_scratch(reserve(engine, static_cast<int64_t>(bytes)));
    }
    part.join(*result_);
    result_->description += part.stage->description;
    result_->parts.push_back(std::move(part));
  }

  // From this stage until the last part that is given it.
  Place reserve(size_t engine, int64_t bytes) {
    slots_.push_back({engine, {position_, position_, bytes}});
    return {Place::Kind::arena, slots_.size() - 1, engine};
  }

  void keep_in_place_pairs(const Part& part) {
    const PlannedStage& planned = *part.stage;
    for (const auto& [input, output] : planned.in_place_pairs) {
      const Place& from = part.ports[input];
      const Place& to = part.ports[planned.inputs.size() + output];
      const uint64_t id = planned.inputs[input].id;
      if (from.kind == Place::Kind::input && to.kind == Place::Kind::output &&
          result_->inputs[from.index].id == id &&
          std::cmp_equal(schedule_.readers_of(id)->last, position_)) {
        result_->in_place_pairs.push_back(
            {static_cast<int>(from.index), static_cast<int>(to.index)});
      }
    }
  }

  const Schedule& schedule_;
  const Setting& setting_ = schedule_.setting();
  SymbolValues& symbols_;
  SymbolChecks checks_;
  ConstantMover mover_{setting_.engines};
  std::unique_ptr<PlannedSchedule> result_ = std::make_unique<PlannedSchedule>();
  std::unordered_map<uint64_t, Value> values_;
  std::vector<Slot> slots_;
  int position_ = 0;  // of the stage, which its copies share
};

}  // namespace

std::unique_ptr<const PlannedStage> Schedule::plan(std::vector<LogicalTensor> inputs,
                                                   std::vector<LogicalTensor> outputs,
                                                   std::span<const Home> homes,
                                                   SymbolValues& symbols) const {
  SchedulePlanner planner(*this, std::move(inputs), std::move(outputs), homes, symbols);
  for (const std::unique_ptr<const Stage>& stage : stages_) planner.add(*stage);
  return planner.finish();
}

}  // namespace kerf::impl
