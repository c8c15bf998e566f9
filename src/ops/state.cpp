#include "ops/state.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "ir/write_order.hpp"
#include "ops/control_flow.hpp"
#include "ops/op_def.hpp"

namespace kerf::impl {
namespace {

constexpr size_t kMostReadersShown = 8;
// In edges that a search follows. The first is more than graphs of ordinary size ever need.
constexpr int64_t kFirstAllowance = 1'000'000;
constexpr int64_t kAllowancePerWrite = 64;

bool is_assign(const OpSpec& op) { return op.kind == "Assign"; }

OpIndex assign_of(const Graph& graph, TensorIndex target) {
  for (const OpIndex reader : graph.tensor(target).consumers) {
    if (is_assign(graph.op(reader)) && graph.op(reader).inputs[0] == target) return reader;
  }
  return kNoOp;
}

// Whether the op may give `value` in the memory of the tensor that it reads at `port`.
bool may_overwrite(const GraphOp& op, size_t port, TensorIndex value) {
  switch (def_of(op).fusion_class) {
    case FusionClass::elementwise:
    case FusionClass::cast:
      return true;
    case FusionClass::matmul:
      return port == 2;
    case FusionClass::indexing:
      return port == 0 && op.kind.starts_with("Scatter");
    case FusionClass::control:
      return !is_loop(op) || (port < operand_count(op) && op.outputs[port] == value);
    default:
      return false;
  }
}

// The items to be ordered are positions in the topological order.
class StatePlanner {
 public:
  StatePlanner(const Graph& graph, StatePlan& plan)
      : graph_(graph),
        plan_(plan),
        ops_(plan.order),
        position_(ops_.size()),
        last_search_(ops_.size(), kNoOp),
        is_target_(graph.tensor_count()) {
    for (int at = 0; at < std::ssize(ops_); ++at) position_[ops_[at]] = at;
    for (const OpIndex op : ops_) {
      if (is_assign(graph.op(op))) is_target_[graph.op(op).inputs[0]] = true;
    }
  }

  void run(const std::function<bool(OpIndex)>& kerf_runs) {
    for (const OpIndex op : ops_) add_dataflow(op);
    gather_exchanges();
    for (const OpIndex op : ops_) {
      if (is_assign(graph_.op(op))) add_write(op, kerf_runs);
    }
    const WriteOrder ordered = order_writes(graph_.op_count(), std::ssize(writes_), precedences_);
    for (size_t at = 0; at < ops_.size(); ++at) plan_.order[at] = ops_[ordered.order[at]];
    for (size_t i = 0; i < writes_.size(); ++i) settle(writes_[i], ordered.late_reader[i]);
  }

 private:
  struct Write {
    OpIndex assign = kNoOp;
    OpIndex maker = kNoOp;  // of the value, if Kerf runs it
    std::vector<OpIndex> readers;
    bool maker_needs_old_value = false;
  };

  OpIndex host_or_self(OpIndex op) const {
    const auto host = plan_.hosts.find(op);
    return host != plan_.hosts.end() ? host->second : op;
  }

  void require(OpIndex before, OpIndex after, int write = Precedence::kAlways) {
    if (before != after) precedences_.push_back({position_[before], position_[after], write});
  }

  void add_dataflow(OpIndex op) {
    const std::vector<TensorIndex>& inputs = graph_.op(op).inputs;
    for (size_t port = 0; port < inputs.size(); ++port) {
      const OpIndex producer = graph_.tensor(inputs[port]).producer;
      if (producer != kNoOp) require(producer, op);
      if (is_target_[inputs[port]])
        ports_reading_targets_.emplace(std::pair(op, inputs[port]), port);
    }
  }

  // Assigns whose values are targets too may wait for each other in a ring. In one partition, the
  // compiler breaks that with a temporary.
  void gather_exchanges() {
    OpIndex first = kNoOp;
    for (const OpIndex op : ops_) {
      if (!is_assign(graph_.op(op)) || !is_target_[graph_.op(op).inputs[1]]) continue;
      if (first == kNoOp) first = op;
      if (first != op) plan_.hosts.emplace(op, first);
      require(first, op);
    }
  }

  void add_write(OpIndex assign, const std::function<bool(OpIndex)>& kerf_runs) {
    const TensorIndex target = graph_.op(assign).inputs[0];
    const TensorIndex value = graph_.op(assign).inputs[1];
    Write write{.assign = assign, .maker = graph_.tensor(value).producer};
    // A value can be made in only one place.
    if (write.maker != kNoOp && (!kerf_runs(write.maker) || !placed_values_.insert(value).second)) {
      write.maker = kNoOp;
    }
    if (write.maker != kNoOp) {
      const auto [first, last] = ports_reading_targets_.equal_range({write.maker, target});
      write.maker_needs_old_value = std::any_of(first, last, [&](const auto& entry) {
        return !may_overwrite(graph_.op(write.maker), entry.second, value);
      });
    }
    for (const OpIndex reader : graph_.tensor(target).consumers) {
      if (reader == assign || graph_.op(reader).kind == "End") continue;
      write.readers.push_back(reader);
      require(host_or_self(reader), host_or_self(assign));
      if (write.maker != kNoOp && !write.maker_needs_old_value) {
        require(host_or_self(reader), write.maker, static_cast<int>(writes_.size()));
      }
    }
    writes_.push_back(std::move(write));
  }

  void settle(const Write& write, int late_reader) {
    const GraphOp& assign = graph_.op(write.assign);
    State state{.tensor_id = graph_.tensor(assign.inputs[0]).facts.id,
                .value_id = graph_.tensor(assign.inputs[1]).facts.id,
                .op_id = assign.id};
    if (write.maker_needs_old_value || late_reader != WriteOrder::kNoCycle) {
      state.conflict = KERF_CONFLICT_COPIED;
      state.reader_ids = {
          graph_.op(write.maker_needs_old_value ? write.maker : ops_[late_reader]).id};
    } else {
      state.in_place = write.maker != kNoOp;
      state.reader_ids = ids_of_unordered(write, state.in_place ? write.maker : write.assign);
      if (!state.reader_ids.empty()) state.conflict = KERF_CONFLICT_ORDERED;
    }
    if (state.in_place) plan_.hosts.emplace(write.assign, write.maker);
    const OpIndex writer = host_or_self(write.assign);
    for (const OpIndex reader : write.readers) {
      if (host_or_self(reader) != writer) plan_.awaited.emplace(writer, host_or_self(reader));
    }
    plan_.states.emplace(write.assign, std::move(state));
  }

  // Of the readers from which no dataflow leads to the writer. This is only for the report, so the
  // searches share an allowance, and a reader that is not found within it is listed too.
  std::vector<uint64_t> ids_of_unordered(const Write& write, OpIndex writer) {
    std::set<int> missing;  // positions
    for (const OpIndex reader : write.readers) missing.insert(position_[reader]);
    missing.erase(position_[writer]);
    const auto is_worthwhile = [&](OpIndex op) {
      return allowance_ > 0 && !missing.empty() && position_[op] > *missing.begin();
    };
    allowance_ += kAllowancePerWrite;
    std::vector<OpIndex> reached{writer};
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const TensorIndex input : graph_.op(reached[next]).inputs) {
        if (!is_worthwhile(reached[next])) break;
        --allowance_;
        const OpIndex producer = graph_.tensor(input).producer;
        if (producer == kNoOp || last_search_[producer] == write.assign) continue;
        last_search_[producer] = write.assign;
        missing.erase(position_[producer]);
        reached.push_back(producer);
      }
    }
    std::vector<uint64_t> ids;
    ids.reserve(missing.size());
    for (const int position : missing) ids.push_back(graph_.op(ops_[position]).id);
    std::ranges::sort(ids);
    return ids;
  }

  const Graph& graph_;
  StatePlan& plan_;
  const std::vector<OpIndex> ops_;
  std::vector<int> position_;
  std::vector<OpIndex> last_search_;  // of each op: the Assign whose search reached it last
  int64_t allowance_ = kFirstAllowance;
  std::vector<bool> is_target_;
  std::multimap<std::pair<OpIndex, TensorIndex>, size_t> ports_reading_targets_;
  std::vector<Precedence> precedences_;
  std::vector<Write> writes_;
  std::unordered_set<TensorIndex> placed_values_;
};

}  // namespace

std::string explain(const State& state) {
  const std::vector<uint64_t>& ids = state.reader_ids;
  std::string readers = ids.size() == 1 ? "op " : "ops ";
  for (size_t i = 0; i < std::min(ids.size(), kMostReadersShown); ++i) {
    readers += concat(i == 0 ? "" : ", ", ids[i]);
  }
  if (ids.size() > kMostReadersShown) readers += ", ...";
  std::string text =
      concat("tensor ", state.value_id, state.in_place ? " is made in" : " is copied to",
             " the memory of tensor ", state.tensor_id);
  if (state.conflict == KERF_CONFLICT_NONE) return text;
  return state.conflict == KERF_CONFLICT_ORDERED
             ? concat(text, ", once the old content has been read by ", readers)
             : concat(text, ", because the old content is still needed by ", readers);
}

void check_writable(const LogicalTensor& target) {
  if (target.property != Property::variable) {
    fail(KERF_INVALID_GRAPH, "the target of an Assign must be a variable, not ", target);
  }
}

void check_state_rules(const Graph& graph, const Op& op) {
  const auto assign_to = [&](const LogicalTensor& tensor) {
    const std::optional<TensorIndex> known = graph.find_tensor(tensor.id);
    return known ? assign_of(graph, *known) : kNoOp;
  };
  for (const LogicalTensor& output : op.outputs) {
    if (const OpIndex assign = assign_to(output); assign != kNoOp) {
      fail(KERF_INVALID_GRAPH, "tensor ", output.id, " is the target of ", graph.op(assign),
           ", so it must stay an input of the graph");
    }
  }
  for (const LogicalTensor& input : op.inputs) {
    if (input.property == Property::variable) continue;
    const std::optional<TensorIndex> known = graph.find_tensor(input.id);
    if (known && graph.tensor(*known).facts.property == Property::variable &&
        assign_of(graph, *known) != kNoOp) {
      check_writable(input);
    }
  }
  if (!is_assign(op)) return;
  for (const LogicalTensor& input : op.inputs) {
    if (input.id == op.inputs[0].id) check_writable(input);
  }
  const std::optional<TensorIndex> known = graph.find_tensor(op.inputs[0].id);
  if (!known) return;
  const GraphTensor& target = graph.tensor(*known);
  check_writable(target.facts);
  if (target.producer != kNoOp) {
    fail(KERF_INVALID_GRAPH, "its target must be an input of the graph, but ", target.facts,
         " is produced by ", graph.op(target.producer));
  }
  if (const OpIndex other = assign_of(graph, *known); other != kNoOp) {
    fail(KERF_INVALID_GRAPH, "tensor ", target.facts.id, " is already the target of ",
         graph.op(other), "; assign only its last value");
  }
}

StatePlan plan_state(const Graph& graph, const std::function<bool(OpIndex)>& kerf_runs) {
  StatePlan plan{.order = graph.topological_order()};
  if (std::ranges::any_of(plan.order, [&](OpIndex op) { return is_assign(graph.op(op)); })) {
    StatePlanner(graph, plan).run(kerf_runs);
  }
  return plan;
}

}  // namespace kerf::impl
