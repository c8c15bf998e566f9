#include "interface/graph.hpp"

#include <string>

#include "interface/boundary.hpp"
#include "ir/json.hpp"
#include "ops/add_op.hpp"

using namespace kerf::impl;

kerf_status kerf_graph_create(kerf_graph** graph) {
  return guarded([&] {
    kerf_graph*& result = required(graph, "graph");
    result = new kerf_graph;
  });
}

kerf_status kerf_graph_create_from_json(kerf_graph** graph, const char* text, size_t size) {
  return guarded([&] {
    kerf_graph*& result = required(graph, "graph");
    require_array(text, size, "text");
    result = new kerf_graph{graph_from_json({text, size})};
  });
}

void kerf_graph_destroy(kerf_graph* graph) { delete graph; }

kerf_status kerf_graph_set_math_mode(kerf_graph* graph, kerf_math_mode mode, int apply_to_int) {
  return guarded([&] {
    MathMode& math = required(graph, "graph").graph.math;
    math = {checked_enum(mode, KERF_MATH_ANY, "a math mode"), apply_to_int != 0};
  });
}

kerf_status kerf_graph_add_op(kerf_graph* graph, const kerf_op* op) {
  return guarded([&] {
    Graph& target = required(graph, "graph").graph;
    add_op(target, required(op, "op").op);
  });
}

kerf_status kerf_graph_mark_output(kerf_graph* graph, uint64_t tensor_id) {
  return guarded([&] { required(graph, "graph").graph.mark_output(tensor_id); });
}

kerf_status kerf_graph_get_logical_tensor(const kerf_graph* graph, uint64_t tensor_id,
                                          kerf_logical_tensor* tensor) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    kerf_logical_tensor& result = required(tensor, "tensor");
    result = to_c(source.tensor(source.tensor_with_id(tensor_id)).facts);
  });
}

kerf_status kerf_graph_get_producer(const kerf_graph* graph, uint64_t tensor_id, uint64_t* op_id) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    const OpIndex producer = source.tensor(source.tensor_with_id(tensor_id)).producer;
    if (producer == kNoOp) fail(KERF_INVALID_ARGUMENT, "no op produces tensor ", tensor_id);
    required(op_id, "op_id") = source.op(producer).id;
  });
}

kerf_status kerf_graph_new_id(kerf_graph* graph, uint64_t* id) {
  return guarded([&] {
    Graph& target = required(graph, "graph").graph;
    uint64_t& result = required(id, "id");
    result = target.new_id();
  });
}

kerf_status kerf_graph_to_json(const kerf_graph* graph, kerf_blob** json) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    kerf_blob*& result = required(json, "json");
    result = new kerf_blob{to_json(source)};
  });
}

void kerf_blob_destroy(kerf_blob* blob) { delete blob; }

kerf_status kerf_blob_get_data(const kerf_blob* blob, const char** data, size_t* size) {
  return guarded([&] {
    const std::string& bytes = required(blob, "blob").bytes;
    required(data, "data");
    required(size, "size") = bytes.size();
    *data = bytes.c_str();
  });
}
