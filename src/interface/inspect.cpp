#include <kerf/c/inspect.h>

#include <algorithm>

#include "interface/boundary.hpp"
#include "interface/graph.hpp"
#include "interface/op_list.hpp"
#include "interface/partition.hpp"

using namespace kerf::impl;

kerf_op_list::kerf_op_list(std::vector<Op> all) {
  ops.reserve(all.size());
  for (Op& op : all) pointers.push_back(&ops.emplace_back(std::move(op)));
}

AttrValue kerf::impl::value_of(const kerf_attr& attr) {
  switch (attr.type) {
    case KERF_ATTR_BOOL:
      return attr.integer != 0;
    case KERF_ATTR_INT:
      return attr.integer;
    case KERF_ATTR_FLOAT:
      return attr.real;
    case KERF_ATTR_STRING:
      return std::string(required_text(attr.string, "string"));
    case KERF_ATTR_INTS:
      require_array(attr.integers, attr.count, "integers");
      return Dims(attr.integers, attr.integers + attr.count);
    case KERF_ATTR_FLOATS:
      require_array(attr.reals, attr.count, "reals");
      return Floats(attr.reals, attr.reals + attr.count);
    default:
      fail(KERF_INVALID_ARGUMENT, static_cast<int>(attr.type), " is not the type of an attribute");
  }
}

namespace {

kerf_attr described(const Attributes::Entry& entry) {
  const auto& [name, value] = entry;
  kerf_attr attr{.name = name.c_str(), .type = static_cast<kerf_attr_type>(value.index() + 1)};
  if (const auto* flag = std::get_if<bool>(&value)) attr.integer = *flag ? 1 : 0;
  if (const auto* integer = std::get_if<int64_t>(&value)) attr.integer = *integer;
  if (const auto* real = std::get_if<float>(&value)) attr.real = *real;
  if (const auto* text = std::get_if<std::string>(&value)) attr.string = text->c_str();
  if (const auto* integers = std::get_if<Dims>(&value)) {
    attr.count = integers->size();
    attr.integers = integers->data();
  }
  if (const auto* reals = std::get_if<Floats>(&value)) {
    attr.count = reals->size();
    attr.reals = reals->data();
  }
  return attr;
}

template <class Items>
const auto& item_of(const Op& op, const Items& items, size_t index, const char* what) {
  const size_t count = std::ranges::distance(items);
  if (index >= count)
    fail(KERF_INVALID_ARGUMENT, op, " has no ", what, " ", index, " among ", count);
  return *(items.begin() + static_cast<ptrdiff_t>(index));
}

}  // namespace

kerf_status kerf_op_get_info(const kerf_op* op, kerf_op_info* info) {
  return guarded([&] {
    const Op& source = required(op, "op").op;
    write_info(info, {.id = source.id,
                      .kind = source.kind.c_str(),
                      .name = source.name.c_str(),
                      .input_count = source.inputs.size(),
                      .output_count = source.outputs.size(),
                      .attr_count = static_cast<size_t>(std::ranges::distance(source.attrs))});
  });
}

kerf_status kerf_op_get_input(const kerf_op* op, size_t port, kerf_logical_tensor* tensor) {
  return guarded([&] {
    const Op& source = required(op, "op").op;
    required(tensor, "tensor") = to_c(item_of(source, source.inputs, port, "input"));
  });
}

kerf_status kerf_op_get_output(const kerf_op* op, size_t port, kerf_logical_tensor* tensor) {
  return guarded([&] {
    const Op& source = required(op, "op").op;
    required(tensor, "tensor") = to_c(item_of(source, source.outputs, port, "output"));
  });
}

kerf_status kerf_op_get_attr(const kerf_op* op, size_t index, kerf_attr* attr) {
  return guarded([&] {
    const Op& source = required(op, "op").op;
    write_info(attr, described(item_of(source, source.attrs, index, "attribute")));
  });
}

kerf_status kerf_op_find_attr(const kerf_op* op, const char* name, kerf_attr* attr) {
  return guarded([&] {
    const Attributes& attrs = required(op, "op").op.attrs;
    const auto found =
        std::ranges::find(attrs, required_text(name, "name"), &Attributes::Entry::first);
    write_info(attr, found != attrs.end() ? described(*found) : kerf_attr{});
  });
}

kerf_status kerf_op_set_attr(kerf_op* op, const kerf_attr* attr) {
  return guarded([&] {
    const kerf_attr given = read_options(&required(attr, "attr"), "attr");
    // The name may point into this very op.
    const std::string name(required_text(given.name, "name"));
    required(op, "op").op.attrs.set(name, value_of(given));
  });
}

kerf_status kerf_graph_get_ops(const kerf_graph* graph, kerf_op_list** list) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    kerf_op_list*& result = required(list, "list");
    std::vector<Op> ops;
    for (const OpIndex op : source.topological_order()) ops.push_back(source.described_op(op));
    result = new kerf_op_list(std::move(ops));
  });
}

kerf_status kerf_partition_get_ops(const kerf_partition* partition, kerf_op_list** list) {
  return guarded([&] {
    kerf_op_list*& result = required(list, "list");
    result = new kerf_op_list(required(partition, "partition").partition->subgraph.ops);
  });
}

kerf_status kerf_op_list_get_data(const kerf_op_list* list, const kerf_op* const** ops,
                                  size_t* count) {
  return guarded([&] {
    required(ops, "ops");
    required(count, "count") = required(list, "list").pointers.size();
    *ops = list->pointers.data();
  });
}

void kerf_op_list_destroy(kerf_op_list* list) { delete list; }
