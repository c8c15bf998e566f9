#include "reference/hidden_scores.hpp"

#include "reference/evaluate.hpp"

namespace benchdnn {
namespace {

bool is_sum(const Op& op) { return op.kind == "MatMul" || op.kind == "ReduceSum"; }

}  // namespace

void HiddenScores::follow(const Op& op, const Array& output) {
  const Tensor& result = op.outputs[0];
  const auto is_position = [&](const Tensor& x) { return positions_.contains(x.id); };
  if (!format_of(result.type).is_float() &&
      (op.kind == "GenIndex" || std::ranges::any_of(op.inputs, is_position))) {
    positions_.insert(result.id);
  }
  if (op.kind == "Select" && is_position(op.inputs[0])) {
    hidden_[result.id] = map([](double x) { return x == -HUGE_VAL ? 1 : 0; }, output);
    return;
  }
  for (const Tensor& input : op.inputs) {
    const auto found = hidden_.find(input.id);
    if (found == hidden_.end() || is_sum(op)) continue;
    if (op.kind == "StaticTranspose" || op.kind == "StaticReshape") {
      hidden_[result.id] = evaluate(op, {found->second})[0];
    } else if (found->second.dims() == output.dims()) {
      hidden_[result.id] = found->second;
    }
  }
}

void HiddenScores::skip_in(Call& call) const {
  const Op& op = call.op;
  if (op.kind == "ScaledDotProductAttention") {
    call.skips_hidden =
        op.choice("causal", "none") != "none" || op.choice("lengths", "none") != "none";
  }
  for (size_t port = 0; is_sum(op) && port < op.inputs.size(); ++port) {
    const auto found = hidden_.find(op.inputs[port].id);
    if (found == hidden_.end()) continue;
    const auto drop = [](double x, double is_hidden) {
      return is_hidden != 0 && std::isnan(x) ? 0 : x;
    };
    call.inputs[port] = map(drop, call.inputs[port], found->second);
    call.skips_hidden = true;
  }
}

}  // namespace benchdnn
