#include "compat/partition.hpp"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "compat/engine.hpp"
#include "compat/lenient_graph.hpp"

namespace kerf::compat {
namespace {

void find_ports(Partition& part) {
  std::unordered_set<size_t> wanted;
  if (part.supported) {
    for (const logical_tensor& output : part.supported.outputs()) wanted.insert(output.id());
  }
  std::unordered_set<size_t> produced;
  for (const auto& op : part.ops) {
    for (const Description& input : op->inputs) {
      if (!produced.contains(input.id)) part.inputs.push_back(input);
    }
    for (const Description& output : op->outputs) {
      produced.insert(output.id);
      if (!part.supported || wanted.contains(output.id)) part.outputs.push_back(output);
    }
  }
}

// The graph has no constants, since only compiling decides what is one.
std::vector<partition> cut_with_kerf(const Ops& ops, MathMode math, policy rule) {
  const auto as_variable = [](const Description& tensor) {
    return to_kerf(tensor).with_property(property::variable);
  };
  return with_lenient_graph(ops, math, as_variable, [&](const graph& whole) {
    return whole.partition(default_engine()->get(), rule);
  });
}

const Partition& shared(const dnnl_graph_partition* partition) {
  return *required(partition, "partition").shared;
}

void copy_ports(const std::vector<Description>& ports, size_t count, Description* target) {
  require(count == ports.size(), "`num` is not the number of ports");
  std::ranges::copy(ports, &required(target, "ports"));
}

}  // namespace

size_t next_id() {
  static std::atomic<size_t> next = 100000;
  return next++;
}

Partitions cut(const Ops& ops, MathMode math, dnnl_engine_kind_t engine_kind, policy rule) {
  std::unordered_map<size_t, Ops::value_type> op_by_id;
  for (const auto& op : ops) op_by_id.emplace(op->id, op);
  Partitions result;
  const auto add = [&](array_ref<uint64_t> op_ids, const partition& supported) {
    Partition part{next_id(), engine_kind, math, {}, {}, {}, supported};
    for (const uint64_t id : op_ids) part.ops.push_back(op_by_id.at(id));
    find_ports(part);
    result.push_back(std::make_shared<const Partition>(std::move(part)));
  };
  for (const partition& part : cut_with_kerf(ops, math, rule)) {
    if (part.supported() && engine_kind == dnnl_cpu) {
      add(part.op_ids(), part);
      continue;
    }
    report("unsupported", engine_kind == dnnl_cpu ? part.reason() : "the graph is not for a CPU");
    for (const uint64_t id : part.op_ids()) add({id}, {});
  }
  return result;
}

MathMode default_math_mode() {
  MathMode math{};
  require_success(dnnl_get_default_fpmath_mode(&math.mode), "libdnnl has no default math mode");
  return math;
}

}  // namespace kerf::compat

using namespace kerf::compat;

dnnl_status_t dnnl_graph_partition_create_with_op(dnnl_graph_partition_t* partition,
                                                  const_dnnl_graph_op_t op,
                                                  dnnl_engine_kind_t ekind) {
  return guarded([&] {
    dnnl_graph_partition_t& result = required(partition, "partition");
    check_alone(required(op, "op"));
    const Ops ops = {std::make_shared<const dnnl_graph_op>(*op)};
    const MathMode math = default_math_mode();
    result = new dnnl_graph_partition{cut(ops, math, ekind, kerf::policy::max).front()};
  });
}

dnnl_status_t dnnl_graph_partition_destroy(dnnl_graph_partition_t partition) {
  delete partition;
  return dnnl_success;
}

dnnl_status_t dnnl_graph_partition_get_op_num(const_dnnl_graph_partition_t partition, size_t* num) {
  return guarded([&] { required(num, "num") = shared(partition).ops.size(); });
}

dnnl_status_t dnnl_graph_partition_get_ops(dnnl_graph_partition_t partition, size_t num,
                                           size_t* ids) {
  return guarded([&] {
    const Ops& ops = shared(partition).ops;
    require(num == ops.size(), "`num` is not the number of ops");
    std::ranges::transform(ops, &required(ids, "ids"), &dnnl_graph_op::id);
  });
}

dnnl_status_t dnnl_graph_partition_get_id(const_dnnl_graph_partition_t partition, size_t* id) {
  return guarded([&] { required(id, "id") = shared(partition).id; });
}

dnnl_status_t dnnl_graph_partition_get_input_ports_num(const_dnnl_graph_partition_t partition,
                                                       size_t* num) {
  return guarded([&] { required(num, "num") = shared(partition).inputs.size(); });
}

dnnl_status_t dnnl_graph_partition_get_input_ports(const_dnnl_graph_partition_t partition,
                                                   size_t num, Description* inputs) {
  return guarded([&] { copy_ports(shared(partition).inputs, num, inputs); });
}

dnnl_status_t dnnl_graph_partition_get_output_ports_num(const_dnnl_graph_partition_t partition,
                                                        size_t* num) {
  return guarded([&] { required(num, "num") = shared(partition).outputs.size(); });
}

dnnl_status_t dnnl_graph_partition_get_output_ports(const_dnnl_graph_partition_t partition,
                                                    size_t num, Description* outputs) {
  return guarded([&] { copy_ports(shared(partition).outputs, num, outputs); });
}

dnnl_status_t dnnl_graph_partition_is_supported(const_dnnl_graph_partition_t partition,
                                                uint8_t* is_supported) {
  return guarded([&] {
    required(is_supported, "is_supported") = static_cast<bool>(shared(partition).supported);
  });
}

dnnl_status_t dnnl_graph_partition_get_engine_kind(const_dnnl_graph_partition_t partition,
                                                   dnnl_engine_kind_t* kind) {
  return guarded([&] { required(kind, "kind") = shared(partition).engine_kind; });
}
