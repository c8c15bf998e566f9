#include <kerf/c/extract.h>

#include "compiler/stages/stages.hpp"
#include "interface/boundary.hpp"
#include "interface/engine.hpp"
#include "interface/graph.hpp"
#include "interface/partition.hpp"
#include "ops/extraction.hpp"

using namespace kerf::impl;

namespace {

Subgraph extracted(const kerf_graph* graph, const uint64_t* op_ids, size_t op_count,
                   const kerf_extract_options* options) {
  const Graph& source = required(graph, "graph").graph;
  require_array(op_ids, op_count, "op_ids");
  const kerf_extract_options chosen = read_options(options, "options");
  require_array(chosen.output_ids, chosen.output_count, "output_ids");
  return extract(source, {op_ids, op_count}, {chosen.output_ids, chosen.output_count});
}

}  // namespace

kerf_status kerf_graph_extract_graph(const kerf_graph* graph, const uint64_t* op_ids,
                                     size_t op_count, const kerf_extract_options* options,
                                     kerf_graph** result) {
  return guarded([&] {
    kerf_graph*& created = required(result, "result");
    created = new kerf_graph{to_graph(extracted(graph, op_ids, op_count, options))};
  });
}

kerf_status kerf_graph_extract_partition(const kerf_graph* graph, const kerf_engine* engine,
                                         const uint64_t* op_ids, size_t op_count,
                                         const kerf_extract_options* options,
                                         kerf_partition** result) {
  return guarded([&] {
    const Engine& target = required(engine, "engine").engine;
    kerf_partition*& created = required(result, "result");
    Subgraph subgraph = extracted(graph, op_ids, op_count, options);
    const std::vector<const Offer*> offers = offers_of(target);
    check_disabled_names(subgraph.pipeline, offers);
    created = new kerf_partition(
        std::make_shared<const Partition>(partition_of_subgraph(std::move(subgraph), offers)),
        target.device.kind);
  });
}

kerf_status kerf_graph_create_from_partition(kerf_graph** graph, const kerf_partition* partition) {
  return guarded([&] {
    kerf_graph*& created = required(graph, "graph");
    created = new kerf_graph{to_graph(required(partition, "partition").partition->subgraph)};
  });
}
