// Runs an If or a While. Each of its graphs is a schedule that leaves its results where they are
// wanted by Assign ops, so a loop's values change in place under the same rules as any state.
#include <array>
#include <set>
#include <string_view>

#include "executable/part.hpp"
#include "executable/positions.hpp"
#include "executable/schedule.hpp"
#include "interface/engine.hpp"
#include "ops/add_op.hpp"
#include "ops/control_flow.hpp"
#include "ops/inference.hpp"

namespace kerf::impl {
namespace {

// The arena of its own engine holds a computed condition, then the scratch of the part that is
// running. That of any other holds only the scratch.
constexpr std::array<int64_t, 2> kOffsets{0, kBufferAlignment};
constexpr size_t kStart = 0;
constexpr size_t kAfterCondition = 1;

class PlannedControl final : public PlannedStage {
 public:
  void run(const Run& run, const Addresses& at) const override {
    const auto perform = [&](const Part& part) {
      if (part.stage != nullptr) part.run(run, at, kOffsets);
    };
    if (run.prewarming) {
      for (const Part& part : graphs) perform(part);
      return;
    }
    perform(entry);
    if (loops) {
      for (perform(graphs[0]); holds(run, at); perform(graphs[0])) perform(graphs[1]);
    } else {
      perform(graphs[holds(run, at) ? 0 : 1]);
    }
    perform(exit);
  }

  void for_each_plan(std::byte* const* addresses, const PlanVisitor& visit) const override {
    for (const Part* part : {&entry, &graphs[0], &graphs[1], &exit}) {
      part->for_each_plan(addresses, visit);
    }
  }

  std::string name;
  bool loops = false;
  Part entry;                  // copies a loop's initial values
  std::array<Part, 2> graphs;  // in the order of the op's
  Part exit;                   // copies assigned values that are wanted as outputs too
  PlacedTensor condition;

 private:
  bool holds(const Run& run, const Addresses& at) const {
    const std::byte* address = condition.place.address(at, kOffsets);
    if (condition.facts.property == Property::host_scalar) return *address != std::byte{0};
    Queue* queue = run.stream_of(condition.place.engine).queue.get();
    if (queue == nullptr) return *address != std::byte{0};
    if (const Queue::Execution execution(*queue, nullptr); queue->capturing()) {
      fail(KERF_UNSUPPORTED, name,
           " must wait for its condition, which a stream cannot do while it is being captured");
    }
    std::byte value{0};
    queue->copy(&value, address, 1);
    queue->wait();
    return value != std::byte{0};
  }
};

// A graph with the Assign ops that Kerf adds to it.
struct Body {
  explicit Body(Graph source) : graph(std::move(source)) {}

  // A tensor that is new to the graph gets the type and dims of `like`, so that its dumps run.
  void assign(uint64_t target, uint64_t value, const LogicalTensor& like) {
    const auto port = [&](uint64_t tensor) -> LogicalTensor {
      if (graph.find_tensor(tensor)) return {.id = tensor};
      return {.id = tensor, .type = like.type, .has_rank = like.has_rank, .dims = like.dims};
    };
    const uint64_t id = graph.new_id();
    added_ops.insert(id);
    const OpSpec spec{.id = id, .kind = "Assign"};
    add_op(graph, {spec, {port(target), port(value)}});
  }

  Graph graph;
  std::set<uint64_t> added_ops;
  std::optional<Schedule> schedule;
};

// The tensor that holds each output: the target of its Assign, or else itself.
std::vector<uint64_t> holders_of(const Partition& partition) {
  const Positions assigned = positions_in(partition.states, &State::value_id);
  std::vector<uint64_t> holders;
  for (const LogicalTensor& output : partition.subgraph.ops.front().outputs) {
    const auto state = assigned.find(output.id);
    holders.push_back(state != assigned.end() ? partition.states[state->second].tensor_id
                                              : output.id);
  }
  return holders;
}

class ControlPlanner {
 public:
  ControlPlanner(const Partition& partition, const Subgraph& subgraph, const SymbolValues& symbols,
                 const Setting& setting, size_t engine, std::span<const Home> homes)
      : partition_(partition),
        op_(subgraph.ops.front()),
        symbols_(symbols),
        setting_(setting),
        engine_(engine) {
    result_->name = to_text(op_);
    result_->loops = is_loop(op_);
    result_->inputs = subgraph.inputs;
    result_->outputs = subgraph.outputs;
    result_->states = partition.states;
    result_->records.emplace_back();
    result_->scratch_bytes[engine] = kOffsets[kAfterCondition];
    for (size_t port = 0; port < subgraph.inputs.size(); ++port) {
      tensors_[subgraph.inputs[port].id] = {subgraph.inputs[port],
                                            {Place::Kind::input, port, homes[port].engine},
                                            homes[port].constant};
    }
    with_context([&] { complete_outputs(); }, op_);
  }

  std::unique_ptr<const PlannedStage> plan(const std::vector<Body>& bodies) {
    Copies initial_values;
    Copies wanted_too;
    for (size_t i = 0; i < op_.outputs.size(); ++i) {
      const uint64_t holder = holders_[i];
      if (is_loop(op_) && holder != op_.inputs[i].id) {
        initial_values.emplace_back(holder, op_.inputs[i].id);
      }
      if (holder != op_.outputs[i].id && tensors_.contains(op_.outputs[i].id)) {
        wanted_too.emplace_back(op_.outputs[i].id, holder);
      }
    }
    result_->entry = plan_copies(initial_values, "initial values");
    for (size_t i = 0; i < bodies.size(); ++i) {
      const NestedGraph& nested = op_.graphs[i];
      const auto plan_it = [&] { result_->graphs.at(i) = plan_graph(nested, bodies[i]); };
      with_context(plan_it, op_, ": its graph '", nested.name, "'");
    }
    if (!is_loop(op_)) result_->condition = tensors_.at(op_.inputs[0].id);
    if (result_->condition.facts.property != Property::host_scalar) {
      result_->scratch_bytes.emplace(result_->condition.place.engine, 0);
    }
    result_->exit = plan_copies(wanted_too, "outputs");
    return std::move(result_);
  }

 private:
  using Copies = std::vector<std::pair<uint64_t, uint64_t>>;  // to, from

  void complete_outputs() {
    std::vector<const LogicalTensor*> inputs;
    for (const LogicalTensor& input : op_.inputs) inputs.push_back(&tensors_.at(input.id).facts);
    std::vector<LogicalTensor> outputs = op_.outputs;
    for (const State& state : partition_.states) {
      const LogicalTensor& target = tensors_.at(state.tensor_id).facts;
      check_writable(target);
      merge_type(outputs[output_positions_.at(state.value_id)], target, KERF_INVALID_DATA_TYPE);
      merge_dims(outputs[output_positions_.at(state.value_id)], target, KERF_INVALID_SHAPE);
    }
    infer_outputs(op_, inputs, outputs);
    for (size_t port = 0; port < result_->outputs.size(); ++port) {
      LogicalTensor& wanted = result_->outputs[port];
      const LogicalTensor& inferred = outputs[output_positions_.at(wanted.id)];
      merge_type(wanted, inferred, KERF_INVALID_DATA_TYPE);
      merge_dims(wanted, inferred, KERF_INVALID_SHAPE);
      if (!wanted.is_complete()) {
        fail(KERF_INVALID_SHAPE, "the type and dims of ", wanted,
             " do not follow from its graphs, so they must be declared");
      }
      if (wanted.layout == Layout::any) wanted.layout = Layout::strided;
      if (wanted.layout == Layout::strided) wanted.strides = concrete_strides(wanted);
      tensors_[wanted.id] = {wanted, {Place::Kind::output, port, engine_}};
    }
  }

  Part plan_graph(const NestedGraph& nested, const Body& body) {
    for (size_t i = 0; i < nested.parameters.size(); ++i) {
      tensors_[nested.parameters[i].id] = tensors_.at(holders_[i]);
    }
    std::vector<LogicalTensor> outputs;
    if (is_condition(nested)) {
      const uint64_t id = nested.results[0].id;
      if (!tensors_.contains(id)) outputs.push_back({.id = id, .layout = Layout::any});
      result_->condition =
          outputs.empty() ? tensors_.at(id) : PlacedTensor{{}, computed_condition_};
    }
    Part part = plan_body(body, tensors_, std::move(outputs), nested.name);
    const Positions inner_states = positions_in(part.stage->states, &State::tensor_id);
    for (State& state : result_->states) {
      const size_t output = output_positions_.at(state.value_id);
      const uint64_t inner = is_loop(op_) ? nested.parameters[output].id : state.tensor_id;
      if (!inner_states.contains(inner)) continue;
      const State* found = &part.stage->states[inner_states.at(inner)];
      state.in_place = state.in_place && found->in_place;
      if (found->conflict != KERF_CONFLICT_COPIED) continue;
      state.conflict = KERF_CONFLICT_COPIED;
      state.reader_ids = found->reader_ids;
      credit_added_ops(body, state.reader_ids);
    }
    return part;
  }

  Part plan_copies(const Copies& copies, std::string_view purpose) {
    if (copies.empty()) return {};
    Body body{Graph()};
    std::unordered_map<uint64_t, PlacedTensor> tensors;
    for (const auto& [to, from] : copies) {
      const uint64_t id = tensors.size();
      tensors[id] = tensors_.at(to);
      tensors[id + 1] = tensors_.at(from);
      body.assign(id, id + 1, tensors_.at(to).facts);
    }
    body.schedule.emplace(body.graph, setting_, 0);
    return with_context([&] { return plan_body(body, tensors, {}, purpose); }, op_);
  }

  Part plan_body(const Body& body, const std::unordered_map<uint64_t, PlacedTensor>& tensors,
                 std::vector<LogicalTensor> outputs, std::string_view purpose) {
    Part part;
    std::vector<LogicalTensor> inputs;
    std::vector<Home> homes;
    for (TensorIndex index = 0; index < body.graph.tensor_count(); ++index) {
      const GraphTensor& tensor = body.graph.tensor(index);
      if (tensor.producer != kNoOp) continue;
      const PlacedTensor& given = tensors.at(tensor.facts.id);
      inputs.emplace_back(given.facts).id = tensor.facts.id;
      part.ports.push_back(given.place);
      homes.push_back(given.home());
    }
    part.ports.insert(part.ports.end(), outputs.size(), computed_condition_);
    homes.resize(part.ports.size(), {engine_});
    SymbolValues symbols = symbols_;
    part.stage = body.schedule->plan(std::move(inputs), std::move(outputs), homes, symbols);
    for (const LogicalTensor& computed : part.stage->outputs) check_condition(computed);

    for (const auto& [engine, bytes] : part.stage->scratch_bytes) {
      const size_t offset = engine == engine_ ? kAfterCondition : kStart;
      part.set_scratch({Place::Kind::arena, offset, engine});
      size_t& most = result_->scratch_bytes[engine];
      most = std::max<size_t>(most, kOffsets.at(offset) + bytes);
    }
    part.join(*result_);
    result_->records.front().nested.push_back({std::string(purpose), &part.stage->records});
    for (PlannedStep& step : std::span(result_->steps).subspan(part.first_step)) {
      credit_added_ops(body, step.op_ids);
    }
    for (std::string_view rest = part.stage->description; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      result_->description += concat(op_.kind, " ", op_.id, " ", purpose, ": ", line, "\n");
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    return part;
  }

  void credit_added_ops(const Body& body, std::vector<uint64_t>& op_ids) const {
    if (std::erase_if(op_ids, [&](uint64_t id) { return body.added_ops.contains(id); }) != 0) {
      op_ids.push_back(op_.id);
    }
  }

  const Partition& partition_;
  const Op& op_;
  const SymbolValues& symbols_;
  const Setting& setting_;
  size_t engine_;
  Place computed_condition_{Place::Kind::arena, kStart, engine_};
  const std::vector<uint64_t> holders_ = holders_of(partition_);
  const Positions output_positions_ = positions_in(op_.outputs);
  std::unordered_map<uint64_t, PlacedTensor> tensors_;
  std::unique_ptr<PlannedControl> result_ = std::make_unique<PlannedControl>();
};

class ControlStage final : public Stage {
 public:
  ControlStage(std::shared_ptr<const Partition> source, const Setting& setting, int nesting_limit)
      : Stage(std::move(source), setting), setting_(setting) {
    const Op& op = partition->subgraph.ops.front();
    const std::vector<uint64_t> holders = holders_of(*partition);
    for (const NestedGraph& nested : op.graphs) {
      Body& body = bodies_.emplace_back(graph_of(partition->subgraph, nested));
      for (size_t i = 0; i < nested.results.size(); ++i) {
        const uint64_t result = nested.results[i].id;
        if (!is_condition(nested)) {
          body.assign(is_loop(op) ? nested.parameters[i].id : holders[i], result, op.outputs[i]);
        } else if (body.graph.find_tensor(result)) {
          body.graph.mark_output(result);
        }
      }
      body.schedule.emplace(body.graph, setting, nesting_limit - 1);
    }
  }

  std::unique_ptr<const PlannedStage> plan(Subgraph subgraph, const SymbolValues& symbols,
                                           const Site& site,
                                           std::span<const Home> inputs) const override {
    return ControlPlanner(*partition, subgraph, symbols, setting_, site.engine, inputs)
        .plan(bodies_);
  }

 private:
  const Setting& setting_;
  std::vector<Body> bodies_;
};

}  // namespace

std::unique_ptr<const Stage> make_control_stage(std::shared_ptr<const Partition> partition,
                                                const Setting& setting, int nesting_limit) {
  return std::make_unique<ControlStage>(std::move(partition), setting, nesting_limit);
}

}  // namespace kerf::impl
