// Part of <kerf/backend.hpp>: ops of the user's own.
#ifndef KERF_CPP_CUSTOM_OP_HPP
#define KERF_CPP_CUSTOM_OP_HPP

#include <kerf/cpp/kernel.hpp>

namespace kerf {

struct custom_attr {
  std::string name;
  attr_value value;  // its default; of a required one, any value of its type
  bool required = false;
};

// As kerf_custom_op.
struct custom_op {
  std::string kind;
  std::size_t input_count = 1;
  std::size_t output_count = 1;
  std::vector<custom_attr> attrs = {};
  // Gives a tensor with each output's type and dims. Their ids and layouts are ignored.
  std::function<std::vector<logical_tensor>(const op_view&)> infer = {};
  run_function run = {};
  compile_function compile = {};
  std::vector<engine_kind> engine_kinds = {engine_kind::cpu};
  std::size_t optional_input_count = 0;
  bool infers_unknown_dims = false;
  bool takes_strides = false;
  std::string version = {};
};

namespace detail {

inline kerf_attr describe_attr(const custom_attr& attr) {
  auto raw = sized<kerf_attr>();
  raw.name = attr.name.c_str();
  raw.type = kerf_attr_type(attr.value.index());
  if (const auto* flag = std::get_if<bool>(&attr.value)) raw.integer = *flag;
  if (const auto* integer = std::get_if<std::int64_t>(&attr.value)) raw.integer = *integer;
  if (const auto* real = std::get_if<float>(&attr.value)) raw.real = *real;
  if (const auto* text = std::get_if<std::string>(&attr.value)) raw.string = text->c_str();
  if (const auto* integers = std::get_if<std::vector<std::int64_t>>(&attr.value)) {
    raw.count = integers->size();
    raw.integers = integers->data();
  }
  if (const auto* reals = std::get_if<std::vector<float>>(&attr.value)) {
    raw.count = reals->size();
    raw.reals = reals->data();
  }
  return raw;
}

inline kerf_status infer_custom_op(void* context, const kerf_op* raw, kerf_logical_tensor* outputs,
                                   const char** message) {
  return report_failure(message, [&] {
    const custom_op& def = *static_cast<custom_op*>(context);
    const std::vector<logical_tensor> answers = def.infer(op_view(raw));
    if (answers.size() != def.output_count) {
      throw error(status::invalid_argument, "`infer` must give one tensor for each output");
    }
    for (const logical_tensor& answer : answers) *outputs++ = answer.get();
  });
}

}  // namespace detail

// For the whole process and for good. Registering a kind again is an error.
inline void register_op(custom_op def) {
  auto kept = std::make_unique<custom_op>(std::move(def));
  std::vector<kerf_attr> values;
  std::vector<kerf_custom_attr> attrs;
  values.reserve(kept->attrs.size());
  for (const custom_attr& attr : kept->attrs) {
    values.push_back(detail::describe_attr(attr));
    attrs.push_back({sizeof(kerf_custom_attr), &values.back(), attr.required, 0});
  }
  const auto attr_list = detail::addresses(attrs);
  auto raw = detail::sized<kerf_custom_op>();
  raw.kind = kept->kind.c_str();
  raw.version = kept->version.c_str();
  raw.context = kept.get();
  raw.input_count = kept->input_count;
  raw.optional_input_count = kept->optional_input_count;
  raw.output_count = kept->output_count;
  raw.attr_count = attr_list.size();
  raw.attrs = attr_list.data();
  raw.infers_unknown_dims = kept->infers_unknown_dims;
  raw.takes_strides = kept->takes_strides;
  raw.engine_kinds = detail::engine_bits(kept->engine_kinds);
  if (kept->infer) raw.infer = detail::infer_custom_op;
  if (kept->run) raw.run = detail::run_member<custom_op, &custom_op::run>;
  if (kept->compile) raw.compile = detail::compile_member<custom_op>;
  check(kerf_custom_op_register(&raw));
  raw.context = kept.release();
}

}  // namespace kerf

#endif  // KERF_CPP_CUSTOM_OP_HPP
