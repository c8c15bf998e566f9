// oneDNN's graph handle: ops are collected, then finalized, then cut.
#include <cstdlib>
#include <unordered_map>
#include <unordered_set>

#include "compat/channels.hpp"
#include "compat/dump.hpp"
#include "compat/partition.hpp"

using namespace kerf::compat;

struct dnnl_graph_graph {
  dnnl_engine_kind_t engine_kind;
  MathMode math;
  size_t id = next_id();
  Ops ops;
  std::unordered_set<size_t> op_ids;
  bool finalized = false;
  Partitions partitions;
};

namespace {

dnnl_graph_graph& unfinalized(dnnl_graph_graph* graph) {
  if (required(graph, "graph").finalized) fail(dnnl_invalid_graph, "the graph is finalized");
  return *graph;
}

void check_descriptions_agree(const Ops& ops) {
  std::unordered_map<size_t, const Description*> first_seen;
  for (const auto& op : ops) {
    for (const auto* ports : {&op->inputs, &op->outputs}) {
      for (const Description& port : *ports) {
        if (are_equal(port, *first_seen.try_emplace(port.id, &port).first->second)) continue;
        fail(dnnl_invalid_graph, "op " + std::to_string(op->id) + " describes tensor " +
                                     std::to_string(port.id) + " differently from an earlier op");
      }
    }
  }
}

kerf::policy policy_for(dnnl_graph_partition_policy_t asked) {
  if (asked == dnnl_graph_partition_policy_debug) return kerf::policy::debug;
  const char* setting = std::getenv("KERF_DNNL_POLICY");
  const std::string name = setting != nullptr ? setting : "";
  if (name.empty() || name == "max") return kerf::policy::max;
  if (name == "fusion") return kerf::policy::fusion;
  if (name == "debug") return kerf::policy::debug;
  fail(dnnl_invalid_arguments, "KERF_DNNL_POLICY must be max, fusion or debug, not " + name);
}

}  // namespace

dnnl_status_t dnnl_graph_graph_create(dnnl_graph_graph_t* graph, dnnl_engine_kind_t engine_kind) {
  return guarded([&] {
    dnnl_graph_graph_t& result = required(graph, "graph");
    result = new dnnl_graph_graph{engine_kind, default_math_mode()};
  });
}

dnnl_status_t dnnl_graph_graph_create_with_fpmath_mode(dnnl_graph_graph_t* graph,
                                                       dnnl_engine_kind_t engine_kind,
                                                       dnnl_fpmath_mode_t mode) {
  return guarded([&] {
    dnnl_graph_graph_t& result = required(graph, "graph");
    result = new dnnl_graph_graph{engine_kind, {mode}};
  });
}

dnnl_status_t dnnl_graph_graph_destroy(dnnl_graph_graph_t graph) {
  delete graph;
  return dnnl_success;
}

dnnl_status_t dnnl_graph_graph_set_fpmath_mode(dnnl_graph_graph_t graph, dnnl_fpmath_mode_t mode,
                                               int apply_to_int) {
  return guarded([&] { unfinalized(graph).math = {mode, apply_to_int != 0}; });
}

dnnl_status_t dnnl_graph_graph_get_fpmath_mode(dnnl_graph_graph_t graph, dnnl_fpmath_mode_t* mode,
                                               int* apply_to_int) {
  return guarded([&] {
    const MathMode math = unfinalized(graph).math;
    if (mode != nullptr) *mode = math.mode;
    if (apply_to_int != nullptr) *apply_to_int = math.apply_to_int;
  });
}

dnnl_status_t dnnl_graph_add_op(dnnl_graph_graph_t graph, dnnl_graph_op_t op) {
  return guarded([&] {
    const dnnl_graph_op& source = required(op, "op");
    dnnl_graph_graph& target = unfinalized(graph);
    if (target.op_ids.contains(source.id)) {
      return report("ignored", "the graph already has an op " + std::to_string(source.id));
    }
    check_alone(source);
    target.ops.push_back(std::make_shared<const dnnl_graph_op>(source));
    target.op_ids.insert(source.id);
  });
}

dnnl_status_t dnnl_graph_graph_finalize(dnnl_graph_graph_t graph) {
  return guarded([&] {
    if (required(graph, "graph").finalized) return;
    check_descriptions_agree(graph->ops);
    graph->ops = with_channels_of_convolutions(graph->ops, Channels::where_unstated);
    make_graph(graph->ops, graph->math, without_shape);  // refuses what no shapes could mend
    graph->finalized = true;
  });
}

dnnl_status_t dnnl_graph_graph_is_finalized(dnnl_graph_graph_t graph, uint8_t* finalized) {
  return guarded([&] { required(finalized, "finalized") = required(graph, "graph").finalized; });
}

dnnl_status_t dnnl_graph_graph_filter(dnnl_graph_graph_t graph,
                                      dnnl_graph_partition_policy_t policy) {
  return guarded([&] {
    dnnl_graph_graph& source = required(graph, "graph", dnnl_invalid_graph);
    if (!source.finalized) fail(dnnl_invalid_graph, "the graph is not finalized");
    source.partitions = cut(source.ops, source.math, source.engine_kind, policy_for(policy));
    dump_graph(source.id, source.ops, source.math, source.partitions);
  });
}

dnnl_status_t dnnl_graph_graph_get_partition_num(const_dnnl_graph_graph_t graph, size_t* num) {
  return guarded([&] {
    required(num, "num") = required(graph, "graph", dnnl_invalid_graph).partitions.size();
  });
}

dnnl_status_t dnnl_graph_graph_get_partitions(dnnl_graph_graph_t graph, size_t num,
                                              dnnl_graph_partition_t* partitions) {
  return guarded([&] {
    const Partitions& found = required(graph, "graph", dnnl_invalid_graph).partitions;
    required(partitions, "partitions", dnnl_invalid_graph);
    if (num == 0 || num != found.size()) {
      fail(dnnl_invalid_graph, "`num` is zero, or is not the number of partitions");
    }
    std::vector<std::unique_ptr<dnnl_graph_partition>> handles;
    for (const auto& part : found) {
      handles.push_back(std::make_unique<dnnl_graph_partition>(dnnl_graph_partition{part}));
    }
    for (size_t i = 0; i < num; ++i) partitions[i] = handles[i].release();
  });
}
