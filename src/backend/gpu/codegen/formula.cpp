#include "backend/gpu/codegen/formula.hpp"

#include <array>

namespace kerf::impl::gpu {
namespace {

// In these forms A, B and C are the arguments.
std::string_view real_form(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
      // clang-format off
    case neg: return "-A";
    case abs: return "fabs(A)";
    case sqrt: return "sqrt(A)";
    case exp: return "exp(A)";
    case log: return "log(A)";
    case log1p: return "log1p(A)";
    case expm1: return "expm1(A)";
    case sin: return "sin(A)";
    case cos: return "cos(A)";
    case tanh: return "tanh(A)";
    case erf: return "erf(A)";
    case sigmoid: return "sigmoid(A)";
    case gelu_erf: return "gelu_erf(A)";
    case gelu_tanh: return "gelu_tanh(A)";
    case round: return "rint(A)";
    case floor: return "floor(A)";
    case round_to_bf16: return "decode_bf16(encode_bf16(A))";
    case round_to_f16: return "decode_f16(encode_f16(A))";
    case round_to_f8_e5m2: return "round_to_f8(A, 0x1p-14f, 0x1p21f, 57344.0f, 0x7f800000u)";
    case round_to_f8_e4m3: return "round_to_f8(A, 0x1p-6f, 0x1p20f, 448.0f, 0x7fc00000u)";
    case to_integer: return "to_integer(A)";
    case add: case reduce_sum: return "A + B";
    case sub: return "A - B";
    // Were it fused with a subtraction, x s - max(x s) would not be 0 at the maximum.
    case mul: case reduce_product: return "unfused_product(A, B)";
    case div: return "A / B";
    case max: case reduce_max: return "larger(A, B)";
    case min: case reduce_min: return "smaller(A, B)";
    case pow: return "pow(A, B)";
    case remainder: return "fmod(A, B)";
    case less: return "A < B ? 1.0f : 0.0f";
    case less_equal: return "A <= B ? 1.0f : 0.0f";
    case equal: return "A == B ? 1.0f : 0.0f";
    case select: return "A != 0.0f ? B : C";
    case mul_add: return "fma(A, B, C)";
    case saturate: return "round_into(A, B, C)";
    default: fail(KERF_INTERNAL_ERROR, opcode, " does not take reals");
      // clang-format on
  }
}

std::string_view integer_form(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
      // clang-format off
    case neg: return "(s64)(0 - (u64)A)";
    case abs: return "A < 0 ? (s64)(0 - (u64)A) : A";
    case to_real: return "(float)A";
    case wrap_to_s32: return "(s64)(s32)A";
    case add: return "(s64)((u64)A + (u64)B)";
    case sub: return "(s64)((u64)A - (u64)B)";
    case mul: return "(s64)((u64)A * (u64)B)";
    case max: return "A > B ? A : B";
    case min: return "A < B ? A : B";
    case pow: return "integer_power(A, B)";
    case quotient: return "integer_quotient(A, B)";
    case remainder: return "integer_remainder(A, B)";
    case less: case less_equal: case equal: return real_form(opcode);
    case philox: return "philox((u64)A, (u64)B, (u64)C)";
    default: fail(KERF_INTERNAL_ERROR, opcode, " does not take integers");
      // clang-format on
  }
}

std::string with_arguments(std::string_view form, const std::array<std::string, 3>& arguments) {
  std::string text;
  for (const char letter : form) {
    text += letter >= 'A' && letter <= 'C' ? arguments[letter - 'A'] : std::string(1, letter);
  }
  return text;
}

// The sum of exp(x - max(x)) lies between 1 and the row's length, so its reciprocal is harmless.
bool is_softmax_total(const Expr& expr, TermId term) {
  if (expr[term].opcode != Opcode::reduce_sum) return false;
  const Instruction& power = expr[expr[term].args[0]];
  if (power.opcode != Opcode::exp) return false;
  const Instruction& shifted = expr[power.args[0]];
  return shifted.opcode == Opcode::sub && expr[shifted.args[1]].opcode == Opcode::reduce_max &&
         expr[shifted.args[1]].args[0] == shifted.args[0];
}

}  // namespace

std::string apply_to_reals(Opcode opcode, const std::string& a, const std::string& b,
                           const std::string& c) {
  return with_arguments(real_form(opcode), {a, b, c});
}

std::string sum_of(Domain domain, const std::string& a, const std::string& b) {
  return with_arguments((domain == Domain::real ? real_form : integer_form)(Opcode::add), {a, b});
}

bool has_mask_that_ignores_products(const Expr& scores) {
  using enum Opcode;
  std::vector<bool> depends(scores.code.size(), false);
  bool selects = false;
  for (TermId term = 0; term < scores.size(); ++term) {
    const Instruction& instruction = scores[term];
    const Opcode opcode = instruction.opcode;
    depends[term] = opcode == accumulator;
    for (int i = 0; i < arity_of(opcode); ++i) {
      if (depends[instruction.args[i]]) depends[term] = true;
    }
    const bool loses_nan = (opcode >= less && opcode <= equal) || opcode == saturate ||
                           opcode == to_integer || opcode == pow;
    if (opcode == select ? depends[instruction.args[0]] : loses_nan && depends[term]) return false;
    selects |= opcode == select;
  }
  return selects;
}

Formula::Formula(Writer& writer, const Expr& expr, std::span<const View> inputs, Lanes lanes,
                 int64_t steps)
    : writer_(writer),
      expr_(expr),
      inputs_(inputs),
      lanes_(lanes),
      steps_(steps),
      bound_(expr.code.size()),
      fragments_(inputs.size()) {}

void Formula::bind_accumulator(const std::string& value) {
  for (TermId term = 0; term < expr_.size(); ++term) {
    if (expr_[term].opcode == Opcode::accumulator) bind(term, value);
  }
}

std::vector<bool> Formula::to_compute(const std::vector<TermId>& roots) const {
  std::vector<bool> needed(expr_.code.size(), false);
  for (const TermId root : roots) needed[root] = true;
  for (TermId term = expr_.size() - 1; term >= 0; --term) {
    if (!needed[term] || !bound_[term].empty()) continue;
    for (int i = 0; i < arity_of(expr_[term].opcode); ++i) needed[expr_[term].args[i]] = true;
  }
  return needed;
}

std::vector<int64_t> Formula::declare(const std::vector<TermId>& roots) {
  const std::vector<bool> needed = to_compute(roots);
  std::vector<int64_t> declared;
  for (TermId term = 0; term < expr_.size(); ++term) {
    if (!needed[term] || !bound_[term].empty() || expr_[term].opcode != Opcode::input) continue;
    const int64_t input = expr_[term].immediate;
    if (fragments_[input]) continue;
    fragments_[input].emplace(writer_, inputs_[input], lanes_, steps_);
    declared.push_back(input);
  }
  return declared;
}

void Formula::forget(const std::vector<int64_t>& inputs) {
  for (const int64_t input : inputs) fragments_[input].reset();
}

void Formula::load(const std::vector<int64_t>& inputs, const Coordinates& coordinates,
                   const std::string& step) {
  for (const int64_t input : inputs) fragments_[input]->load(coordinates, step);
}

std::string Formula::compute(TermId term, const std::vector<std::string>& values) const {
  const Instruction& instruction = expr_[term];
  std::array<std::string, 3> arguments;
  for (int i = 0; i < arity_of(instruction.opcode); ++i) arguments[i] = values[instruction.args[i]];
  if (instruction.opcode == Opcode::div && is_softmax_total(expr_, instruction.args[1])) {
    return with_arguments("unfused_product(A, 1.0f / B)", arguments);
  }
  const bool integers = expr_[instruction.args[0]].domain == Domain::integer;
  return with_arguments(integers ? integer_form(instruction.opcode) : real_form(instruction.opcode),
                        arguments);
}

std::vector<std::string> Formula::evaluate(const std::vector<TermId>& roots,
                                           const std::string& step) {
  const std::vector<bool> needed = to_compute(roots);
  std::vector<std::string> values(expr_.code.size());
  for (TermId term = 0; term < expr_.size(); ++term) {
    if (!needed[term]) continue;
    const Instruction& instruction = expr_[term];
    if (instruction.opcode == Opcode::literal) {
      values[term] = instruction.domain == Domain::real ? real_text(instruction.real_literal())
                                                        : integer_text(instruction.immediate);
      continue;
    }
    std::string value = bound_[term];
    if (value.empty()) {
      value = instruction.opcode == Opcode::input
                  ? fragments_[instruction.immediate]->value("l", step)
                  : compute(term, values);
    }
    values[term] = fill("t$", term);
    writer_.line("const $ $ = $;", value_type(instruction.domain), values[term], value);
  }
  std::vector<std::string> results;
  for (const TermId root : roots) results.push_back(values[root]);
  return results;
}

void Formula::write(const std::vector<TermId>& roots, const std::vector<View>& outputs,
                    const Coordinates& coordinates, const std::string& step) {
  std::vector<std::string> arrays;
  for (const TermId root : roots) {
    arrays.push_back(writer_.fresh_name("out"));
    writer_.line("$ $[$];", value_type(expr_[root].domain), arrays.back(), lanes_.count);
  }
  writer_.unrolled("l", lanes_.count);
  const std::vector<std::string> values = evaluate(roots, step);
  for (size_t i = 0; i < roots.size(); ++i) writer_.line("$[l] = $;", arrays[i], values[i]);
  writer_.close();
  for (size_t i = 0; i < roots.size(); ++i) {
    store(writer_, outputs[i], coordinates, lanes_, arrays[i]);
  }
}

void write_epilogue(Writer& writer, const Node& node, const Coordinates& coordinates, Lanes lanes,
                    const std::string& accumulator) {
  Formula formula(writer, node.expr, node.inputs, lanes);
  formula.bind_accumulator(accumulator);
  formula.load(formula.declare(node.expr.results), coordinates);
  formula.write(node.expr.results, node.outputs, coordinates);
}

}  // namespace kerf::impl::gpu
