#include <span>

#include "interface/boundary.hpp"
#include "interface/graph.hpp"
#include "interface/tensor.hpp"
#include "ir/limits.hpp"
#include "ops/control_flow.hpp"
#include "ops/op_def.hpp"

using namespace kerf::impl;

namespace {

void set_attribute(kerf_op* op, const char* name, AttrValue value) {
  Attributes& attributes = required(op, "op").op.attrs;
  if (!attributes.has(required_text(name, "name"))) {
    const auto check = [&] {
      kAttributeLimit.check(std::ranges::size(attributes) + 1, KERF_INVALID_OP);
    };
    with_context(check, static_cast<const OpSpec&>(op->op));
  }
  attributes.set(name, std::move(value));
}

template <class List, class Element>
List list_of(const Element* values, size_t count) {
  require_array(values, count, "values");
  List list;
  list.reserve(count);
  list.assign(values, values + count);
  return list;
}

kerf_status add_port(kerf_op* op, std::vector<LogicalTensor> Op::* ports,
                     const kerf_logical_tensor* tensor) {
  return guarded([&] {
    Op& target = required(op, "op").op;
    with_context([&] { (target.*ports).push_back(from_c(required(tensor, "tensor"))); },
                 static_cast<const OpSpec&>(target));
  });
}

}  // namespace

kerf_status kerf_op_create(kerf_op** op, uint64_t id, const char* kind, const char* name) {
  return guarded([&] {
    kerf_op*& result = required(op, "op");
    Op created;
    created.id = id;
    created.kind = required_text(kind, "kind");
    created.name = name != nullptr ? name : "";
    def_of(created);  // refuses an unknown kind
    result = new kerf_op{std::move(created)};
  });
}

void kerf_op_destroy(kerf_op* op) { delete op; }

kerf_status kerf_op_add_input(kerf_op* op, const kerf_logical_tensor* tensor) {
  return add_port(op, &Op::inputs, tensor);
}

kerf_status kerf_op_add_output(kerf_op* op, const kerf_logical_tensor* tensor) {
  return add_port(op, &Op::outputs, tensor);
}

kerf_status kerf_op_set_graph(kerf_op* op, const char* name, const kerf_graph* graph,
                              const kerf_logical_tensor* parameters, size_t parameter_count,
                              const kerf_logical_tensor* results, size_t result_count) {
  return guarded([&] {
    std::vector<NestedGraph>& graphs = required(op, "op").op.graphs;
    NestedGraph nested{std::string(required_text(name, "name")),
                       ops_in_order(required(graph, "graph").graph),
                       read_tensors(parameters, parameter_count, "parameters"),
                       read_tensors(results, result_count, "results")};
    graphs.reserve(graphs.size() + 1);
    std::erase_if(graphs, [&](const NestedGraph& other) { return other.name == nested.name; });
    graphs.push_back(std::move(nested));
  });
}

kerf_status kerf_op_set_attr_bool(kerf_op* op, const char* name, int value) {
  return guarded([&] { set_attribute(op, name, value != 0); });
}

kerf_status kerf_op_set_attr_int(kerf_op* op, const char* name, int64_t value) {
  return guarded([&] { set_attribute(op, name, value); });
}

kerf_status kerf_op_set_attr_float(kerf_op* op, const char* name, float value) {
  return guarded([&] { set_attribute(op, name, value); });
}

kerf_status kerf_op_set_attr_string(kerf_op* op, const char* name, const char* value) {
  return guarded([&] { set_attribute(op, name, std::string(required_text(value, "value"))); });
}

kerf_status kerf_op_set_attr_ints(kerf_op* op, const char* name, const int64_t* values,
                                  size_t count) {
  return guarded([&] { set_attribute(op, name, list_of<Dims>(values, count)); });
}

kerf_status kerf_op_set_attr_floats(kerf_op* op, const char* name, const float* values,
                                    size_t count) {
  return guarded([&] { set_attribute(op, name, list_of<Floats>(values, count)); });
}
