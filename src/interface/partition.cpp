#include "interface/partition.hpp"

#include <algorithm>

#include "compiler/stages/stages.hpp"
#include "interface/conversions.hpp"
#include "interface/engine.hpp"
#include "interface/graph.hpp"

using namespace kerf::impl;

struct kerf_partition_list {
  std::vector<std::shared_ptr<const Partition>> partitions;
  kerf_engine_kind engine_kind;
};

int kerf::impl::read_nesting_limit(int32_t given) {
  if (given < KERF_NO_NESTING) fail(KERF_INVALID_ARGUMENT, given, " is not a nesting limit");
  return given == 0 ? kDefaultNestingLimit : std::max(given, 0);
}

kerf_partition::kerf_partition(std::shared_ptr<const Partition> source, kerf_engine_kind kind)
    : partition(std::move(source)), engine_kind(kind) {
  const Subgraph& subgraph = partition->subgraph;
  for (const Op& op : subgraph.ops) op_ids.push_back(op.id);
  for (const LogicalTensor& port : subgraph.inputs) inputs.push_back(to_c(port));
  for (const LogicalTensor& port : subgraph.outputs) outputs.push_back(to_c(port));
  for (const State& state : partition->states) written_input_ids.push_back(state.tensor_id);
  for (size_t i = 0; i < partition->nested.size(); ++i) {
    nested_names.push_back(subgraph.ops.front().graphs[i].name.c_str());
  }
}

const Subgraph& kerf_partition::subgraph_for(const Engine& engine) const {
  const OpSpec& first = partition->subgraph.ops.front();
  if (!partition->supported()) {
    fail(KERF_UNSUPPORTED, "the partition of ", first, " is unsupported: ", partition->reason);
  }
  if (engine.device.kind != engine_kind) {
    fail(KERF_INVALID_ARGUMENT, "the partition of ", first,
         " was cut for another kind of engine than ", engine.device);
  }
  return partition->subgraph;
}

kerf_status kerf_graph_partition(const kerf_graph* graph, const kerf_engine* engine,
                                 const kerf_partition_options* options,
                                 kerf_partition_list** list) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    const Engine& target = required(engine, "engine").engine;
    kerf_partition_list*& result = required(list, "list");
    const kerf_partition_options chosen = read_options(options, "options");
    const kerf_policy policy = checked_enum(chosen.policy, KERF_POLICY_DEBUG, "a policy");
    check_disabled_names(source.pipeline, offers_of(target));
    kerf_partition_list cut{.engine_kind = target.device.kind};
    for (Partition& part : partition(source, offers_of(target), static_cast<Policy>(policy),
                                     read_nesting_limit(chosen.nesting_limit))) {
      cut.partitions.push_back(std::make_shared<const Partition>(std::move(part)));
    }
    result = new kerf_partition_list(std::move(cut));
  });
}

void kerf_partition_list_destroy(kerf_partition_list* list) { delete list; }

kerf_status kerf_partition_list_get_size(const kerf_partition_list* list, size_t* size) {
  return guarded([&] { required(size, "size") = required(list, "list").partitions.size(); });
}

kerf_status kerf_partition_list_get(const kerf_partition_list* list, size_t index,
                                    kerf_partition** partition) {
  return guarded([&] {
    const auto& chosen = item_at(required(list, "list").partitions, index, "partition");
    kerf_partition*& result = required(partition, "partition");
    result = new kerf_partition(chosen, list->engine_kind);
  });
}

kerf_status kerf_partition_create_from_op(kerf_partition** partition, const kerf_op* op,
                                          const kerf_engine* engine) {
  return guarded([&] {
    kerf_partition*& result = required(partition, "partition");
    const Op& source = required(op, "op").op;
    const Engine& target = required(engine, "engine").engine;
    result = new kerf_partition(
        std::make_shared<const Partition>(partition_of_op(source, offers_of(target))),
        target.device.kind);
  });
}

void kerf_partition_destroy(kerf_partition* partition) { delete partition; }

kerf_status kerf_partition_get_info(const kerf_partition* partition, kerf_partition_info* info) {
  return guarded([&] {
    const Partition& source = *required(partition, "partition").partition;
    write_info(info, {.supported = source.supported() ? 1 : 0,
                      .engine_kind = partition->engine_kind,
                      .backend = source.backend.c_str(),
                      .pattern = source.pattern.c_str(),
                      .reason = source.reason.c_str(),
                      .op_count = partition->op_ids.size(),
                      .op_ids = partition->op_ids.data(),
                      .input_count = partition->inputs.size(),
                      .inputs = partition->inputs.data(),
                      .output_count = partition->outputs.size(),
                      .outputs = partition->outputs.data(),
                      .written_input_count = partition->written_input_ids.size(),
                      .written_input_ids = partition->written_input_ids.data(),
                      .nested_count = partition->nested_names.size(),
                      .nested_names = partition->nested_names.data()});
  });
}

kerf_status kerf_partition_get_nested(const kerf_partition* partition, const char* name,
                                      kerf_partition_list** list) {
  return guarded([&] {
    const std::shared_ptr<const Partition>& whole = required(partition, "partition").partition;
    kerf_partition_list*& result = required(list, "list");
    const std::vector<const char*>& names = partition->nested_names;
    const auto found = std::ranges::find(names, required_text(name, "name"));
    if (found == names.end()) {
      fail(KERF_INVALID_ARGUMENT, "the partition of ", whole->subgraph.ops.front(),
           " has no partitioned graph '", name, "'");
    }
    kerf_partition_list cut{.engine_kind = partition->engine_kind};
    for (const Partition& part : whole->nested[found - names.begin()]) {
      cut.partitions.emplace_back(whole, &part);
    }
    result = new kerf_partition_list(std::move(cut));
  });
}
