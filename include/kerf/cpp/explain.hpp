// Part of <kerf/kerf.hpp>: what runs where, and why. The fields are those of <kerf/c/explain.h>.
#ifndef KERF_CPP_EXPLAIN_HPP
#define KERF_CPP_EXPLAIN_HPP

#include <kerf/c/explain.h>

#include <kerf/cpp/executable.hpp>
#include <optional>

namespace kerf {

enum class runner {
  backend = KERF_RUNNER_BACKEND,
  caller = KERF_RUNNER_CALLER,
  control = KERF_RUNNER_CONTROL,
};

enum class op_fate {
  not_compiled = KERF_FATE_NOT_COMPILED,
  in_step = KERF_FATE_IN_STEP,
  runs_once = KERF_FATE_RUNS_ONCE,
  no_work = KERF_FATE_NO_WORK,
  removed = KERF_FATE_REMOVED,
};

enum class decision {
  not_taken = KERF_DECISION_NOT_TAKEN,
  cut = KERF_DECISION_CUT,
  not_fused = KERF_DECISION_NOT_FUSED,
  removed = KERF_DECISION_REMOVED,
};

enum class rule {
  declined = KERF_RULE_DECLINED,
  wildcard = KERF_RULE_WILDCARD,
  control_flow = KERF_RULE_CONTROL_FLOW,
  nesting_limit = KERF_RULE_NESTING_LIMIT,
  pinned = KERF_RULE_PINNED,
  too_small = KERF_RULE_TOO_SMALL,
  compile_failed = KERF_RULE_COMPILE_FAILED,
  other_place = KERF_RULE_OTHER_PLACE,
  policy = KERF_RULE_POLICY,
  switched_off = KERF_RULE_SWITCHED_OFF,
  cycle = KERF_RULE_CYCLE,
  read_elsewhere = KERF_RULE_READ_ELSEWHERE,
  guard = KERF_RULE_GUARD,
  no_pattern = KERF_RULE_NO_PATTERN,
  taken = KERF_RULE_TAKEN,
  size_limit = KERF_RULE_SIZE_LIMIT,
  operand = KERF_RULE_OPERAND,
  no_epilogue = KERF_RULE_NO_EPILOGUE,
  reduction = KERF_RULE_REDUCTION,
  layout = KERF_RULE_LAYOUT,
  cost = KERF_RULE_COST,
  pass = KERF_RULE_PASS,
};

inline const char* decision_name(decision value) {
  return kerf_decision_name(kerf_decision(value));
}
inline const char* rule_name(rule value) { return kerf_rule_name(kerf_rule(value)); }

struct explained_partition {
  std::optional<std::size_t> parent;
  std::string graph_name;
  kerf::runner runner = kerf::runner::backend;
  kerf::engine_kind engine_kind = kerf::engine_kind::cpu;
  std::optional<std::size_t> device_index;
  std::string backend;
  std::string pattern;
  std::vector<std::uint64_t> op_ids;
  std::vector<logical_tensor> inputs;
  std::vector<logical_tensor> outputs;
  std::optional<kerf::kernel_kind> kernel_kind;  // none unless a back end has compiled it
  std::vector<step_info> steps;
  std::size_t scratch_bytes = 0;
  std::size_t constant_bytes = 0;
};

struct explained_op {
  std::uint64_t id = 0;
  std::string kind;
  std::string name;
  std::optional<std::size_t> partition;
  op_fate fate = op_fate::not_compiled;
  std::vector<logical_tensor> inputs;
  std::vector<logical_tensor> outputs;
};

struct explained_copy {
  std::size_t partition = 0;
  std::uint64_t tensor_id = 0;
  std::size_t bytes = 0;
  engine_kind from_kind = engine_kind::cpu;
  engine_kind to_kind = engine_kind::cpu;
  std::size_t from_device_index = 0;
  std::size_t to_device_index = 0;
  std::string text;
};

struct reason {
  kerf::decision decision = kerf::decision::not_taken;
  kerf::rule rule = kerf::rule::declined;
  std::optional<std::size_t> partition;
  std::uint64_t op_id = 0;
  std::uint64_t producer_id = 0;
  std::string decided_by;
  std::string text;
};

struct dot_options {
  bool draw_constants = false;
};

class explanation : public detail::handle<kerf_explanation, kerf_explanation_destroy> {
 public:
  using handle::handle;
  explicit explanation(const plan& planned)
      : handle(detail::create(kerf_explanation_create_from_plan, planned.get())) {}
  explicit explanation(const compiled_partition& compiled) : explanation({}, {compiled}) {}
  // Each of `compiled` adds its steps to the partition that it came from.
  explicit explanation(array_ref<partition> parts, array_ref<compiled_partition> compiled = {})
      : handle(detail::create(kerf_explanation_create_from_partitions, handles_of(parts).data(),
                              parts.size(), handles_of(compiled).data(), compiled.size())) {}

  std::size_t scratch_bytes() const { return info().scratch_bytes; }
  std::size_t constant_bytes() const { return info().constant_bytes; }

  std::vector<explained_partition> partitions() const {
    std::vector<explained_partition> all(info().partition_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto raw =
          detail::query_info<kerf_explained_partition>(kerf_explanation_get_partition, get(), i);
      const auto get_step = [i](const kerf_explanation* owner, std::size_t step,
                                kerf_step_info* result) {
        return kerf_explanation_get_step(owner, i, step, result);
      };
      all[i] = {index(raw.parent),
                raw.graph_name,
                runner(raw.runner),
                engine_kind(raw.engine_kind),
                index(raw.device_index),
                raw.backend,
                raw.pattern,
                {raw.op_ids, raw.op_ids + raw.op_count},
                {raw.inputs, raw.inputs + raw.input_count},
                {raw.outputs, raw.outputs + raw.output_count},
                raw.compiled != 0 ? std::optional(kernel_kind(raw.kernel_kind)) : std::nullopt,
                detail::query_steps(get_step, get(), raw.step_count),
                raw.scratch_bytes,
                raw.constant_bytes};
    }
    return all;
  }
  std::vector<explained_op> ops() const {
    std::vector<explained_op> all(info().op_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto raw = detail::query_info<kerf_explained_op>(kerf_explanation_get_op, get(), i);
      all[i] = {raw.id,
                raw.kind,
                raw.name,
                index(raw.partition),
                op_fate(raw.fate),
                {raw.inputs, raw.inputs + raw.input_count},
                {raw.outputs, raw.outputs + raw.output_count}};
    }
    return all;
  }
  std::vector<explained_copy> copies() const {
    std::vector<explained_copy> all(info().copy_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto raw = detail::query_info<kerf_explained_copy>(kerf_explanation_get_copy, get(), i);
      all[i] = {raw.partition,
                raw.tensor_id,
                raw.bytes,
                engine_kind(raw.from_kind),
                engine_kind(raw.to_kind),
                raw.from_device_index,
                raw.to_device_index,
                raw.text};
    }
    return all;
  }
  std::vector<reason> reasons() const {
    std::vector<reason> all(info().reason_count);
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto raw = detail::query_info<kerf_reason>(kerf_explanation_get_reason, get(), i);
      all[i] = {
          decision(raw.decision), rule(raw.rule), index(raw.partition), raw.op_id, raw.producer_id,
          raw.decided_by,         raw.text};
    }
    return all;
  }

  std::string to_text() const { return render(KERF_EXPLAIN_TEXT, {}); }
  std::string to_json() const { return render(KERF_EXPLAIN_JSON, {}); }
  std::string to_dot(const dot_options& options = {}) const {
    return render(KERF_EXPLAIN_DOT, options);
  }

 private:
  template <class Handle>
  static auto handles_of(array_ref<Handle> owners) -> std::vector<decltype(owners.begin()->get())> {
    std::vector<decltype(owners.begin()->get())> raw;
    for (const Handle& owner : owners) raw.push_back(owner.get());
    return raw;
  }
  static std::optional<std::size_t> index(std::size_t raw) {
    return raw != KERF_NO_INDEX ? std::optional(raw) : std::nullopt;
  }
  kerf_explanation_info info() const {
    return detail::query_info<kerf_explanation_info>(kerf_explanation_get_info, get());
  }
  std::string render(kerf_explanation_format format, const dot_options& options) const {
    const kerf_render_options raw{sizeof(raw), format, options.draw_constants};
    return detail::take_text(detail::query<kerf_blob*>(kerf_explanation_render, get(), &raw));
  }
};

}  // namespace kerf

#endif  // KERF_CPP_EXPLAIN_HPP
