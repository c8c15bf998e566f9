#include "patterns/partitioner.hpp"

#include <algorithm>
#include <utility>

#include "ops/add_op.hpp"
#include "ops/control_flow.hpp"
#include "ops/extraction.hpp"
#include "patterns/grouping.hpp"

namespace kerf::impl {

namespace {

std::vector<Group> group_under(Policy policy, const OpDataflow& flow, CutNotes& notes) {
  switch (policy) {
    case Policy::max:
      return group_into_regions(flow, notes);
    case Policy::fusion:
      return group_by_pattern(flow, &notes);
    case Policy::debug:
      return group_singly(flow, notes);
  }
  fail(KERF_INVALID_ARGUMENT, "there is no partition policy ", static_cast<int>(policy));
}

std::vector<size_t> group_of_each(const OpDataflow& flow, const std::vector<Group>& groups) {
  std::vector<size_t> group_of(flow.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const int vertex : groups[group].vertices) group_of[vertex] = group;
  }
  return group_of;
}

// With the End ops, and in an order that can be run.
std::vector<std::vector<OpIndex>> ops_by_group(const OpDataflow& flow,
                                               const std::vector<Group>& groups) {
  const std::vector<size_t> group_of = group_of_each(flow, groups);
  std::vector<std::vector<OpIndex>> ops(groups.size());
  for (const OpIndex op : flow.order) ops[group_of[flow.vertex_of[op]]].push_back(op);
  return ops;
}

CutNotes::Note why_apart(const OpDataflow& flow, Policy policy, const CutNotes& notes, int producer,
                         int reader) {
  const int offer = flow.vertices[reader].offer;
  if (offer == kNone || offer != flow.vertices[producer].offer) {
    return {{KERF_RULE_OTHER_PLACE, "no back end has both of them"}};
  }
  if (policy == Policy::debug) return notes.otherwise;
  for (const int vertex : {reader, producer}) {
    if (const Claim* claim = flow.vertices[vertex].claim) {
      return {{KERF_RULE_TAKEN, "each of its matches is a partition of its own"}, claim->name};
    }
  }
  if (!flow.stays_alone(reader)) return notes.find(producer, reader);
  return {{KERF_RULE_NO_PATTERN, "it takes one op at a time"}, flow.offers[offer]->backend};
}

void record_cuts(const OpDataflow& flow, const std::vector<Group>& groups, Policy policy,
                 const CutNotes& notes, std::vector<Partition>& partitions) {
  if (groups.size() == 1) return;
  const std::vector<size_t> group_of = group_of_each(flow, groups);
  std::vector<OpIndex> latest_reader(flow.graph.op_count(), kNoOp);
  for (const OpIndex op : flow.order) {
    const int reader = flow.vertex_of[op];
    for (const TensorIndex input : flow.graph.op(op).inputs) {
      const OpIndex source = flow.graph.tensor(input).producer;
      if (source == kNoOp || std::exchange(latest_reader[source], op) == op) continue;
      const int producer = flow.vertex_of[source];
      if (group_of[producer] == group_of[reader]) continue;
      const CutNotes::Note note = why_apart(flow, policy, notes, producer, reader);
      partitions[group_of[reader]].cuts.push_back(
          {flow.graph.op(op).id, flow.graph.op(source).id, note.why, std::string(note.pattern)});
    }
  }
}

void partition_nested(Partition& result, std::span<const Offer* const> offers, Policy policy,
                      int nesting_limit) {
  std::vector<Op>& ops = result.subgraph.ops;
  // Only End ops can come before it.
  std::swap(ops.front(),
            *std::ranges::find_if(ops, [](const Op& it) { return !it.graphs.empty(); }));
  const Op& op = ops.front();
  if (nesting_limit <= 0) {
    result.rule = KERF_RULE_NESTING_LIMIT;
    result.reason = concat("the graphs of ", op, " are nested deeper than the limit");
    return;
  }
  result.rule = KERF_RULE_CONTROL_FLOW;
  result.reason = concat(op, " is control flow, which an executable runs, or the caller with its ",
                         "nested partitions");
  for (const NestedGraph& nested : op.graphs) {
    Graph graph = graph_of(result.subgraph, nested);
    for (const LogicalTensor& value : nested.results) {
      if (graph.find_tensor(value.id)) graph.mark_output(value.id);
    }
    result.nested.push_back(partition(graph, offers, policy, nesting_limit - 1));
  }
}

}  // namespace

std::vector<Partition> partition(const Graph& graph, std::span<const Offer* const> offers,
                                 Policy policy, int nesting_limit) {
  const OpDataflow flow(graph, offers, nesting_limit > 0, policy == Policy::debug);
  CutNotes notes;
  const std::vector<Group> groups = group_under(policy, flow, notes);
  const std::vector<std::vector<OpIndex>> ops = ops_by_group(flow, groups);

  std::vector<Partition> partitions(groups.size());
  for (size_t index = 0; index < groups.size(); ++index) {
    Partition& result = partitions[index];
    result.subgraph = make_subgraph(graph, ops[index]);
    const int first = groups[index].vertices.front();
    if (const int offer = flow.vertices[first].offer; offer != kNone) {
      result.offer = offers[offer];
      result.owner = result.offer->owner.lock();
      result.backend = result.offer->backend;
      result.pattern = groups[index].name;
      for (const OpIndex op : ops[index]) flow.list_misses(op, result.misses);
    } else if (flow.vertices[first].fusion_class == FusionClass::control) {
      partition_nested(result, offers, policy, nesting_limit);
    } else {
      result.reason = flow.refusal(first);
      if (flow.vertices[first].fusion_class == FusionClass::wildcard)
        result.rule = KERF_RULE_WILDCARD;
    }
    for (const OpIndex op : ops[index]) {
      const auto state = flow.state.states.find(op);
      if (state != flow.state.states.end()) result.states.push_back(state->second);
    }
  }
  record_cuts(flow, groups, policy, notes, partitions);
  return partitions;
}

Partition partition_of_op(Op op, std::span<const Offer* const> offers) {
  Graph graph;
  add_op(graph, std::move(op));
  return std::move(partition(graph, offers, Policy::debug).front());
}

Partition partition_of_subgraph(Subgraph subgraph, std::span<const Offer* const> offers) {
  const Graph graph = to_graph(subgraph);
  std::vector<Partition> parts;
  for (size_t index = 0; index < offers.size(); ++index) {
    std::vector<Partition> tried = partition(graph, offers.subspan(index, 1), Policy::max);
    const bool is_whole = tried.size() == 1 && tried.front().supported();
    // Only an op that it does not take parts the regions of Kerf's own, so that has the reason.
    if (is_whole || parts.empty() || !offers[index]->is_outside) parts = std::move(tried);
    if (is_whole) break;
  }
  if (parts.size() == 1) {
    parts.front().subgraph.outputs = std::move(subgraph.outputs);
    return std::move(parts.front());
  }
  Partition result{.subgraph = std::move(subgraph)};
  for (const Partition& part : parts) {
    if (result.reason.empty()) {
      result.reason = part.reason;
      result.rule = part.rule;
    }
    result.states.insert(result.states.end(), part.states.begin(), part.states.end());
  }
  return result;
}

}  // namespace kerf::impl
