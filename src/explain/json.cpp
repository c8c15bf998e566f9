// An explanation for programs. The keys are the fields of the C++ wrapper's structs.
#include "explain/words.hpp"
#include "interface/device.hpp"
#include "ir/json_type.hpp"
#include "ir/symbol.hpp"

namespace kerf::impl {
namespace {

using Json = json::OrderedJson;

std::string dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json index_or_null(size_t index) { return index != KERF_NO_INDEX ? Json(index) : Json(); }

Json json_of(const LogicalTensor& tensor) {
  Json dims = tensor.has_rank ? Json::array() : Json();
  for (const int64_t dim : tensor.dims) {
    dims.push_back(is_symbolic(dim) ? Json(symbolic_text(dim))
                                    : (dim != kUnknownDim ? Json(dim) : Json()));
  }
  return {{"id", tensor.id},
          {"type", to_text(tensor.type)},
          {"dims", dims},
          {"property", to_text(tensor.property)}};
}

Json json_of(const ExplainedStep& step) {
  const StepFacts& facts = step.facts;
  return {{"kernel", facts.kernel},
          {"auxiliary", facts.auxiliary},
          {"flop_type", to_text(facts.flop_type)},
          {"flops", facts.flops},
          {"bytes_read", facts.bytes_read},
          {"bytes_written", facts.bytes_written},
          {"op_ids", step.op_ids},
          {"dims", facts.space}};
}

template <class Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

Json json_of(const ExplainedPartition& partition) {
  return {
      {"parent", index_or_null(partition.parent)},
      {"graph_name", partition.graph_name},
      {"runner", runner_name(partition.runner)},
      {"engine_kind", engine_name(partition.engine.kind)},
      {"device_index", index_or_null(partition.engine.index)},
      {"backend", partition.backend},
      {"pattern", partition.pattern},
      {"op_ids", partition.op_ids},
      {"inputs", array_of(partition.inputs)},
      {"outputs", array_of(partition.outputs)},
      {"kernel_kind", partition.compiled ? Json(kernel_kind_name(partition.kernel_kind)) : Json()},
      {"steps", array_of(partition.steps)},
      {"scratch_bytes", partition.scratch_bytes},
      {"constant_bytes", partition.constant_bytes}};
}

Json json_of(const ExplainedOp& op) {
  return {{"id", op.id},
          {"kind", op.kind},
          {"name", op.name},
          {"partition", index_or_null(op.partition)},
          {"fate", fate_name(op.fate)},
          {"inputs", array_of(op.inputs)},
          {"outputs", array_of(op.outputs)}};
}

Json json_of(const ExplainedCopy& copy) {
  return {{"partition", copy.partition},
          {"tensor_id", copy.tensor_id},
          {"bytes", copy.bytes},
          {"from_kind", engine_name(copy.from.kind)},
          {"to_kind", engine_name(copy.to.kind)},
          {"from_device_index", copy.from.index},
          {"to_device_index", copy.to.index},
          {"text", copy.text}};
}

Json json_of(const Reason& reason) {
  return {{"decision", kerf_decision_name(reason.decision)},
          {"rule", kerf_rule_name(reason.rule)},
          {"partition", index_or_null(reason.partition)},
          {"op_id", reason.op_id},
          {"producer_id", reason.producer_id},
          {"decided_by", reason.decided_by},
          {"text", reason.text}};
}

template <class Item>
std::string one_a_line(const std::vector<Item>& items) {
  std::string text = "[";
  for (const Item& item : items) text += (text.size() > 1 ? ",\n" : "\n") + dump(json_of(item));
  return text + "]";
}

}  // namespace

std::string valid_utf8(std::string_view text) { return Json::parse(dump(text)); }

std::string render_json(const Explanation& explanation) {
  return concat("{\"scratch_bytes\":", explanation.scratch_bytes,
                ",\"constant_bytes\":", explanation.constant_bytes,
                ",\n\"partitions\":", one_a_line(explanation.partitions),
                ",\n\"ops\":", one_a_line(explanation.ops),
                ",\n\"copies\":", one_a_line(explanation.copies),
                ",\n\"reasons\":", one_a_line(explanation.reasons), "}\n");
}

}  // namespace kerf::impl
