#include "ops/op_def.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "ops/families/family.hpp"

namespace kerf::impl {
namespace {

struct CustomDefs {
  std::mutex mutex;
  std::map<std::string_view, const OpDef*> by_kind;
};

CustomDefs& custom_defs() {
  static auto* const defs = new CustomDefs;
  return *defs;
}

}  // namespace

std::span<const OpDef> all_op_defs() {
  // Never destroyed, so that Kerf still works in the destructors of the caller's static objects.
  static const OpDefs* const defs = [] {
    OpDefs all;
    for (const auto family :
         {binary_ops, control_ops, matmul_ops, movement_ops, normalization_ops, quantization_ops,
          reduction_ops, unary_ops, window_ops, convolution_gradient_ops, dropout_ops,
          interpolation_ops, pool_gradient_ops, reducing_gradient_ops, unary_gradient_ops,
          attention_ops, indexing_ops, ordering_ops, slicing_ops}) {
      for (OpDef& def : family()) all.push_back(std::move(def));
    }
    std::ranges::sort(all, {}, &OpDef::kind);
    return new OpDefs(std::move(all));
  }();
  return *defs;
}

const OpDef* find_op_def(std::string_view kind) {
  const std::span<const OpDef> defs = all_op_defs();
  const auto found = std::ranges::lower_bound(defs, kind, {}, &OpDef::kind);
  if (found != defs.end() && found->kind == kind) return &*found;
  const std::scoped_lock lock(custom_defs().mutex);
  const auto custom = custom_defs().by_kind.find(kind);
  return custom != custom_defs().by_kind.end() ? custom->second : nullptr;
}

void add_op_def(const OpDef& def) {
  const std::scoped_lock lock(custom_defs().mutex);
  custom_defs().by_kind.emplace(def.kind, &def);
}

const OpDef& def_of(const OpSpec& op) {
  const OpDef* def = find_op_def(op.kind);
  if (def == nullptr) {
    fail(KERF_INVALID_OP, op, ": unknown op kind '", op.kind,
         op.kind.find('.') != std::string::npos ? "'; a custom op must be registered first"
                                                : "'; use Wildcard for an op that Kerf lacks");
  }
  return *def;
}

std::string to_text(FusionClass fusion_class) {
  // In the order of the enum's values.
  constexpr std::array kNames{"elementwise", "index",  "view",        "cast",     "quantize",
                              "dequantize",  "matmul", "convolution", "pool",     "reduction",
                              "softmax",     "norm",   "concat",      "indexing", "attention",
                              "assign",      "custom", "control",     "wildcard", "end"};
  static_assert(kNames.size() == static_cast<size_t>(FusionClass::end) + 1);
  return kNames.at(static_cast<size_t>(fusion_class));
}

std::string type_names(TypeSet types) {
  std::string text;
  for (int value = 0; value < kDataTypeCount; ++value) {
    const auto type = static_cast<DataType>(value);
    if ((types & type_bit(type)) != 0) text += concat(text.empty() ? "" : ", ", type);
  }
  return text;
}

}  // namespace kerf::impl
