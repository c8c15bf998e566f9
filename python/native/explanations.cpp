// What runs where, and why.
#include "binding.hpp"

namespace kerf::python {
namespace {

using explanation_handle = handle<kerf_explanation>;

std::optional<std::size_t> index_or_none(std::size_t index) {
  if (index == KERF_NO_INDEX) return std::nullopt;
  return index;
}

record describe_partition(explanation_handle& explanation, std::size_t index) {
  const auto info =
      query<kerf_explained_partition>(kerf_explanation_get_partition, explanation.pointer, index);
  nb::list steps;
  for (std::size_t i = 0; i < info.step_count; ++i) {
    steps.append(
        describe(query<kerf_step_info>(kerf_explanation_get_step, explanation.pointer, index, i)));
  }
  return make_record({{"parent", index_or_none(info.parent)},
                      {"graph_name", text(info.graph_name)},
                      {"runner", int{info.runner}},
                      {"engine_kind", int{info.engine_kind}},
                      {"device_index", index_or_none(info.device_index)},
                      {"backend", text(info.backend)},
                      {"pattern", text(info.pattern)},
                      {"op_ids", copy(info.op_ids, info.op_count)},
                      {"inputs", copy(info.inputs, info.input_count)},
                      {"outputs", copy(info.outputs, info.output_count)},
                      {"compiled", info.compiled != 0},
                      {"kernel_kind", int{info.kernel_kind}},
                      {"steps", steps},
                      {"scratch_bytes", info.scratch_bytes},
                      {"constant_bytes", info.constant_bytes}});
}

record describe_op(explanation_handle& explanation, std::size_t index) {
  const auto info = query<kerf_explained_op>(kerf_explanation_get_op, explanation.pointer, index);
  return make_record({{"id", info.id},
                      {"kind", text(info.kind)},
                      {"name", text(info.name)},
                      {"partition", index_or_none(info.partition)},
                      {"fate", int{info.fate}},
                      {"inputs", copy(info.inputs, info.input_count)},
                      {"outputs", copy(info.outputs, info.output_count)}});
}

record describe_copy(explanation_handle& explanation, std::size_t index) {
  const auto info =
      query<kerf_explained_copy>(kerf_explanation_get_copy, explanation.pointer, index);
  return make_record({{"partition", index_or_none(info.partition)},
                      {"tensor_id", info.tensor_id},
                      {"nbytes", info.bytes},
                      {"from_kind", int{info.from_kind}},
                      {"to_kind", int{info.to_kind}},
                      {"from_device_index", info.from_device_index},
                      {"to_device_index", info.to_device_index},
                      {"text", text(info.text)}});
}

record describe_reason(explanation_handle& explanation, std::size_t index) {
  const auto info = query<kerf_reason>(kerf_explanation_get_reason, explanation.pointer, index);
  return make_record({{"decision", int{info.decision}},
                      {"rule", int{info.rule}},
                      {"partition", index_or_none(info.partition)},
                      {"op_id", info.op_id},
                      {"producer_id", info.producer_id},
                      {"decided_by", text(info.decided_by)},
                      {"text", text(info.text)}});
}

}  // namespace

void bind_explanations(nb::module_& module) {
  const nb::class_<explanation_handle> type(module, "Explanation");
  module.def("explanation_create_from_plan", [](plan_handle& plan) {
    return create(kerf_explanation_create_from_plan, kerf_explanation_destroy, {}, plan.pointer);
  });
  module.def("explanation_create_from_partitions",
             [](const std::vector<partition_handle*>& partitions,
                const std::vector<compiled_handle*>& compiled) {
               return create(kerf_explanation_create_from_partitions, kerf_explanation_destroy, {},
                             pointers(partitions).data(), partitions.size(),
                             pointers(compiled).data(), compiled.size());
             });
  module.def("explanation_get_info", [](explanation_handle& explanation) {
    const auto info = query<kerf_explanation_info>(kerf_explanation_get_info, explanation.pointer);
    return make_record({{"partition_count", info.partition_count},
                        {"op_count", info.op_count},
                        {"copy_count", info.copy_count},
                        {"reason_count", info.reason_count},
                        {"scratch_bytes", info.scratch_bytes},
                        {"constant_bytes", info.constant_bytes}});
  });
  module.def("explanation_get_partition", describe_partition);
  module.def("explanation_get_op", describe_op);
  module.def("explanation_get_copy", describe_copy);
  module.def("explanation_get_reason", describe_reason);
  module.def(
      "explanation_render", [](explanation_handle& explanation, int format, bool draw_constants) {
        const kerf_render_options options{sizeof(options), kerf_explanation_format(format),
                                          draw_constants};
        return take_blob(
            query_unlocked<kerf_blob*>(kerf_explanation_render, explanation.pointer, &options));
      });
}

}  // namespace kerf::python
