// The C API of explanations.
#include "executable/handle.hpp"

#include "explain/collect.hpp"
#include "interface/conversions.hpp"
#include "interface/graph.hpp"
#include "interface/partition.hpp"

using namespace kerf::impl;

namespace {

// What the C structs of a partition or an op point to.
struct DescribedPorts {
  template <class Owner>
  explicit DescribedPorts(const Owner& owner) {
    for (const LogicalTensor& port : owner.inputs) inputs.push_back(to_c(port));
    for (const LogicalTensor& port : owner.outputs) outputs.push_back(to_c(port));
  }

  std::vector<kerf_logical_tensor> inputs;
  std::vector<kerf_logical_tensor> outputs;
};

}  // namespace

struct kerf_explanation {
  explicit kerf_explanation(Explanation source) : data(std::move(source)) {
    for (const ExplainedPartition& partition : data.partitions) {
      partition_ports.emplace_back(partition);
    }
    for (const ExplainedOp& op : data.ops) op_ports.emplace_back(op);
  }

  Explanation data;
  std::vector<DescribedPorts> partition_ports;
  std::vector<DescribedPorts> op_ports;
};

kerf_status kerf_explanation_create_from_plan(kerf_explanation** explanation,
                                              const kerf_plan* plan) {
  return guarded([&] {
    kerf_explanation*& result = required(explanation, "explanation");
    result = new kerf_explanation(explain_plan(*required(plan, "plan").plan));
  });
}

kerf_status kerf_explanation_create_from_partitions(kerf_explanation** explanation,
                                                    const kerf_partition* const* partitions,
                                                    size_t partition_count,
                                                    const kerf_compiled_partition* const* compiled,
                                                    size_t compiled_count) {
  return guarded([&] {
    kerf_explanation*& result = required(explanation, "explanation");
    require_array(partitions, partition_count, "partitions");
    require_array(compiled, compiled_count, "compiled");
    std::vector<CutPartition> cut;
    for (const kerf_partition* each : std::span(partitions, partition_count)) {
      const kerf_partition& handle = required(each, "partitions[i]");
      cut.push_back({*handle.partition, handle.engine_kind});
    }
    std::vector<CompiledParts> made;
    for (const kerf_compiled_partition* each : std::span(compiled, compiled_count)) {
      made.push_back(parts_of(required(each, "compiled[i]")));
    }
    result = new kerf_explanation(explain_partitions(cut, made));
  });
}

void kerf_explanation_destroy(kerf_explanation* explanation) { delete explanation; }

kerf_status kerf_explanation_get_info(const kerf_explanation* explanation,
                                      kerf_explanation_info* info) {
  return guarded([&] {
    const Explanation& data = required(explanation, "explanation").data;
    write_info(info, {.partition_count = data.partitions.size(),
                      .op_count = data.ops.size(),
                      .copy_count = data.copies.size(),
                      .reason_count = data.reasons.size(),
                      .scratch_bytes = data.scratch_bytes,
                      .constant_bytes = data.constant_bytes});
  });
}

kerf_status kerf_explanation_get_partition(const kerf_explanation* explanation, size_t index,
                                           kerf_explained_partition* info) {
  return guarded([&] {
    const ExplainedPartition& partition =
        item_at(required(explanation, "explanation").data.partitions, index, "partition");
    const DescribedPorts& ports = explanation->partition_ports[index];
    write_info(info, {.parent = partition.parent,
                      .graph_name = partition.graph_name.c_str(),
                      .runner = partition.runner,
                      .engine_kind = partition.engine.kind,
                      .device_index = partition.engine.index,
                      .backend = partition.backend.c_str(),
                      .pattern = partition.pattern.c_str(),
                      .op_count = partition.op_ids.size(),
                      .op_ids = partition.op_ids.data(),
                      .input_count = ports.inputs.size(),
                      .inputs = ports.inputs.data(),
                      .output_count = ports.outputs.size(),
                      .outputs = ports.outputs.data(),
                      .compiled = partition.compiled ? 1 : 0,
                      .kernel_kind = partition.kernel_kind,
                      .step_count = partition.steps.size(),
                      .scratch_bytes = partition.scratch_bytes,
                      .constant_bytes = partition.constant_bytes});
  });
}

kerf_status kerf_explanation_get_step(const kerf_explanation* explanation, size_t partition,
                                      size_t step, kerf_step_info* info) {
  return guarded([&] {
    const Explanation& data = required(explanation, "explanation").data;
    const ExplainedStep& found =
        item_at(item_at(data.partitions, partition, "partition").steps, step, "step");
    write_step_info(info, found.facts, found.op_ids);
  });
}

kerf_status kerf_explanation_get_op(const kerf_explanation* explanation, size_t index,
                                    kerf_explained_op* info) {
  return guarded([&] {
    const ExplainedOp& op = item_at(required(explanation, "explanation").data.ops, index, "op");
    const DescribedPorts& ports = explanation->op_ports[index];
    write_info(info, {.id = op.id,
                      .kind = op.kind.c_str(),
                      .name = op.name.c_str(),
                      .partition = op.partition,
                      .fate = op.fate,
                      .input_count = ports.inputs.size(),
                      .inputs = ports.inputs.data(),
                      .output_count = ports.outputs.size(),
                      .outputs = ports.outputs.data()});
  });
}

kerf_status kerf_explanation_get_copy(const kerf_explanation* explanation, size_t index,
                                      kerf_explained_copy* info) {
  return guarded([&] {
    const ExplainedCopy& copy =
        item_at(required(explanation, "explanation").data.copies, index, "copy");
    write_info(info, {.partition = copy.partition,
                      .tensor_id = copy.tensor_id,
                      .bytes = copy.bytes,
                      .from_kind = copy.from.kind,
                      .to_kind = copy.to.kind,
                      .from_device_index = copy.from.index,
                      .to_device_index = copy.to.index,
                      .text = copy.text.c_str()});
  });
}

kerf_status kerf_explanation_get_reason(const kerf_explanation* explanation, size_t index,
                                        kerf_reason* info) {
  return guarded([&] {
    const Reason& reason =
        item_at(required(explanation, "explanation").data.reasons, index, "reason");
    write_info(info, {.decision = reason.decision,
                      .rule = reason.rule,
                      .partition = reason.partition,
                      .op_id = reason.op_id,
                      .producer_id = reason.producer_id,
                      .decided_by = reason.decided_by.c_str(),
                      .text = reason.text.c_str()});
  });
}

kerf_status kerf_explanation_render(const kerf_explanation* explanation,
                                    const kerf_render_options* options, kerf_blob** blob) {
  return guarded([&] {
    const Explanation& data = required(explanation, "explanation").data;
    kerf_blob*& result = required(blob, "blob");
    const kerf_render_options chosen = read_options(options, "options");
    const kerf_explanation_format format =
        checked_enum(chosen.format, KERF_EXPLAIN_DOT, "a format of an explanation");
    if (format == KERF_EXPLAIN_DOT) {
      result = new kerf_blob{render_dot(data, chosen.draw_constants != 0)};
    } else {
      result = new kerf_blob{format == KERF_EXPLAIN_JSON ? render_json(data) : render_text(data)};
    }
  });
}
