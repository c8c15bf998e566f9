#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"
#include "compiler/passes/shared_rounding.hpp"

namespace kerf::impl {
namespace {

float rounded(Opcode rounding, float value) {
  if (!std::isfinite(value) || value == 0) return value;
  const bool is_f16 = rounding == Opcode::round_to_f16;
  const int step =
      is_f16 ? std::max(std::ilogb(value), -14) - 10 : std::max(std::ilogb(value), -126) - 7;
  // remainder() takes the nearest multiple, and the even one at a tie, in any rounding mode.
  const double near = value - std::remainder(static_cast<double>(value), std::ldexp(1.0, step));
  const bool overflows = std::abs(near) >= (is_f16 ? 0x1p16 : 0x1p128);
  return std::copysign(overflows ? HUGE_VALF : static_cast<float>(near), value);
}

// Only operations whose f32 result is the same on every device.
std::optional<float> fold(Opcode opcode, float a, float b) {
  switch (opcode) {
    case Opcode::neg:
      return -a;
    case Opcode::abs:
      return std::abs(a);
    case Opcode::sqrt:
      return std::sqrt(a);
    case Opcode::round_to_bf16:
    case Opcode::round_to_f16:
      return rounded(opcode, a);
    case Opcode::add:
      return a + b;
    case Opcode::sub:
      return a - b;
    case Opcode::mul:
      return a * b;
    case Opcode::div:
      return a / b;
    case Opcode::less:
      return a < b ? 1.0F : 0.0F;
    case Opcode::less_equal:
      return a <= b ? 1.0F : 0.0F;
    case Opcode::equal:
      return a == b ? 1.0F : 0.0F;
    default:
      return std::nullopt;
  }
}

bool has_exact_reciprocal(float value) {
  int exponent = 0;
  return std::isnormal(value) && std::abs(std::frexp(value, &exponent)) == 0.5F &&
         std::isnormal(1 / value);
}

// Rebuilds an expression term by term, so that each rule sees simplified arguments.
class Simplifier {
 public:
  Simplifier(const Program& program, Node& node)
      : program_(program), node_(node), expr_(node.expr) {}

  void run() {
    const Expr old = std::exchange(expr_, {});
    std::vector<TermId> renamed;
    renamed.reserve(old.code.size());
    bool changed = false;
    for (Instruction instruction : old.code) {
      for (int i = 0; i < arity_of(instruction.opcode); ++i) {
        instruction.args[i] = renamed[instruction.args[i]];
      }
      const TermId simpler = rewrite(instruction);
      changed = changed || simpler != kNoTerm;
      if (changed) {
        renamed.push_back(simpler != kNoTerm ? simpler : expr_.add(instruction));
      } else {
        // So far the terms are the old ones, which have no twins to look for.
        renamed.push_back(expr_.size());
        expr_.code.push_back(instruction);
      }
    }
    for (const TermId result : old.results) expr_.results.push_back(renamed[result]);
    if (changed) prune_expression(node_);
  }

 private:
  std::optional<float> number(TermId term) const {
    if (term == kNoTerm || expr_[term].opcode != Opcode::literal ||
        expr_[term].domain != Domain::real) {
      return std::nullopt;
    }
    return expr_[term].real_literal();
  }
  bool is_zero(TermId term, bool negative) const {
    const std::optional<float> value = number(term);
    return value && *value == 0 && std::signbit(*value) == negative;
  }
  // x for x + 0, which differs from x only in the sign of a zero.
  TermId without_added_zero(TermId term) const {
    const Instruction& sum = expr_[term];
    return sum.opcode == Opcode::add && is_zero(sum.args[1], false) ? sum.args[0] : term;
  }
  // Whether a term is 1 or +0.
  bool is_truth(TermId term) const {
    const Instruction& test = expr_[term];
    if (test.opcode == Opcode::input) return node_.inputs[test.immediate].type == DataType::boolean;
    if (test.opcode == Opcode::select) {
      return number(test.args[1]) == 1.0F && is_zero(test.args[2], false);
    }
    return test.opcode >= Opcode::less && test.opcode <= Opcode::equal;
  }
  bool fits_s32(TermId term) const {
    const Instruction& value = expr_[term];
    if (value.opcode == Opcode::literal) return std::in_range<int32_t>(value.immediate);
    if (value.opcode != Opcode::input) return value.opcode == Opcode::wrap_to_s32;
    const View& view = node_.inputs[value.immediate];
    if (!view.is_index()) return view.type == DataType::s32;
    return std::in_range<int32_t>(view.offset + element_span(view.dims, view.strides));
  }

  // The least and the greatest value of an index or an integer literal.
  std::optional<std::pair<int64_t, int64_t>> range(TermId term) const {
    const Instruction& value = expr_[term];
    if (value.domain == Domain::real) return std::nullopt;
    if (value.opcode == Opcode::literal) return std::pair{value.immediate, value.immediate};
    if (value.opcode != Opcode::input) return std::nullopt;
    const View& view = node_.inputs[value.immediate];
    if (!view.is_index()) return std::nullopt;
    return std::pair{view.offset, view.offset + element_span(view.dims, view.strides) - 1};
  }

  // A simpler term, or kNoTerm.
  TermId rewrite(const Instruction& instruction) {
    const auto [a, b, c] = instruction.args;
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::input) {
      const std::optional<float> value =
          literal_value(program_, node_.inputs[instruction.immediate]);
      return value ? expr_.real(*value) : kNoTerm;
    }
    if (is_reduction(opcode)) {
      return count_along(node_.space, reduced_axes(node_)) == 1 ? a : kNoTerm;
    }
    const std::optional<float> first = number(a);
    const std::optional<float> second = b == kNoTerm ? 0.0F : number(b);
    if (first && second) {
      if (const std::optional<float> value = fold(opcode, *first, *second)) {
        return expr_.real(*value);
      }
    }
    if (opcode == Opcode::less || opcode == Opcode::less_equal) return rewrite_order(opcode, a, b);
    if (opcode == Opcode::select) return rewrite_select(a, b, c);
    if (opcode == Opcode::wrap_to_s32) return fits_s32(a) ? a : kNoTerm;
    if (is_float_rounding(opcode)) return rewrite_rounding(opcode, a);
    if (opcode == Opcode::saturate && without_added_zero(a) != a) {
      return expr_.apply(opcode, without_added_zero(a), b, c);
    }
    if (opcode == Opcode::mul && first == 1.0F) return b;
    return b != kNoTerm && second ? rewrite_with_number(opcode, a, b, *second) : kNoTerm;
  }

  TermId rewrite_rounding(Opcode opcode, TermId a) {
    const Instruction value = expr_[a];
    if (value.opcode == opcode && !is_tentative_rounding(value)) return a;
    if (value.opcode != Opcode::select) return kNoTerm;
    // Attention must still recognise a mask.
    const std::optional<float> if_true = number(value.args[1]);
    const std::optional<float> if_false = number(value.args[2]);
    if (!if_true || !if_false) return kNoTerm;
    const TermId first = expr_.real(rounded(opcode, *if_true));
    return expr_.apply(Opcode::select, value.args[0], first,
                       expr_.real(rounded(opcode, *if_false)));
  }

  TermId rewrite_order(Opcode opcode, TermId a, TermId b) {
    const auto left = range(a);
    const auto right = range(b);
    if (!left || !right) return kNoTerm;
    const auto holds = [&](int64_t x, int64_t y) {
      return opcode == Opcode::less ? x < y : x <= y;
    };
    if (holds(left->second, right->first)) return expr_.real(1);
    return holds(left->first, right->second) ? kNoTerm : expr_.real(0);
  }

  TermId rewrite_select(TermId condition, TermId if_true, TermId if_false) const {
    if (const std::optional<float> known = number(condition)) {
      return *known != 0 ? if_true : if_false;
    }
    const bool repeats_condition =
        is_truth(condition) && number(if_true) == 1.0F && is_zero(if_false, false);
    return repeats_condition ? condition : kNoTerm;
  }

  TermId rewrite_with_number(Opcode opcode, TermId a, TermId b, float value) {
    if (opcode == Opcode::add || opcode == Opcode::sub) {
      if (is_zero(b, opcode == Opcode::add)) return a;
      const TermId plain = without_added_zero(a);
      return plain != a ? expr_.apply(opcode, plain, b) : kNoTerm;
    }
    if ((opcode == Opcode::mul || opcode == Opcode::div) && value == 1) return a;
    if (opcode == Opcode::div && has_exact_reciprocal(value)) {
      return expr_.apply(Opcode::mul, a, expr_.real(1 / value));
    }
    return kNoTerm;
  }

  const Program& program_;
  Node& node_;
  Expr& expr_;
};

}  // namespace

void simplify(const Program& program, Node& node) {
  Simplifier(program, node).run();
  const bool uses_accumulator = std::ranges::find(node.expr.code, Opcode::accumulator,
                                                  &Instruction::opcode) != node.expr.code.end();
  const bool stopped_reducing = reduced_axes(node) != 0 && !node.expr.has_reduction() &&
                                std::ranges::all_of(node.outputs, has_distinct_elements);
  if (stopped_reducing || (has_epilogue(node) && !uses_accumulator)) {
    node.primitive = Map{};
    node.operands.clear();
  }
  forget_composite(node);
}

void simplify_expressions(Program& program, const Backend& /*backend*/) {
  for (Node& node : program.nodes) {
    if (is_softmax(node)) continue;
    // A composite may list an input twice.
    if (composite_of(node) != Composite::none) prune_expression(node);
    simplify(program, node);
  }
}

void drop_implied_rounding(Program& program, const Backend& /*backend*/) {
  for (Node& node : program.nodes) {
    if (std::ranges::none_of(node.expr.code, is_float_rounding, &Instruction::opcode)) continue;
    const Expr old = std::exchange(node.expr, {});
    std::vector<TermId> results = old.results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (rounds_to(old[results[i]], node.outputs[i].type)) results[i] = old[results[i]].args[0];
    }
    node.expr.results = node.expr.import(old, results, [&](TermId term) {
      if (!is_float_rounding(old[term].opcode)) return kNoTerm;
      const Instruction& value = old[old[term].args[0]];
      const bool loaded_rounded =
          value.opcode == Opcode::input && rounds_to(old[term], node.inputs[value.immediate].type);
      return loaded_rounded ? node.expr.add(value) : kNoTerm;
    });
  }
}

}  // namespace kerf::impl
