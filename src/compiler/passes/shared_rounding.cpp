#include "compiler/passes/shared_rounding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"

namespace kerf::impl {
namespace {

// Masks are made of such terms, and attention must still recognise them.
bool is_exact_number(const Expr& expr, TermId term, DataType type) {
  const Instruction& value = expr[term];
  if (value.opcode == Opcode::select) {
    return expr[value.args[1]].opcode == Opcode::literal &&
           expr[value.args[2]].opcode == Opcode::literal &&
           is_exact_number(expr, value.args[1], type) && is_exact_number(expr, value.args[2], type);
  }
  if (value.opcode != Opcode::literal) return false;
  const float size = std::abs(value.real_literal());
  const auto bits = std::bit_cast<uint32_t>(size);
  if (type == DataType::bf16) return (bits & 0xffff) == 0;
  return size == 0 || std::isinf(size) || (size >= 0x1p-14F && size <= 65504 && bits % 0x2000 == 0);
}

void settle(Expr& expr, const std::set<int64_t>& stored) {
  const Expr old = std::exchange(expr, {});
  std::vector<TermId> renamed;
  renamed.reserve(old.code.size());
  for (Instruction instruction : old.code) {
    for (int i = 0; i < arity_of(instruction.opcode); ++i) {
      instruction.args[i] = renamed[instruction.args[i]];
    }
    const bool goes = is_tentative_rounding(instruction) &&
                      !stored.contains(std::exchange(instruction.immediate, 0));
    renamed.push_back(goes ? instruction.args[0] : expr.add(instruction));
  }
  for (const TermId result : old.results) expr.results.push_back(renamed[result]);
}

}  // namespace

bool may_stay_stored(const Dataflow& flow, const Node& reader, const View& read) {
  if (read.type != DataType::bf16 && read.type != DataType::f16) return false;
  if (!flow.has_sole_reader(read)) return true;
  int reads = 0;
  reader.for_each_read([&](const View& view) { reads += view.buffer == read.buffer ? 1 : 0; });
  const auto is_copy_of_it = [&](TermId result) {
    const Instruction& value = reader.expr[result];
    return value.opcode == Opcode::input && reader.inputs[value.immediate].buffer == read.buffer;
  };
  return reads > 1 ||
         (reader.outputs.size() > 1 && std::ranges::any_of(reader.expr.results, is_copy_of_it));
}

void round_tentatively(Node& node, size_t output) {
  const View& view = node.outputs[output];
  const TermId result = node.expr.results[output];
  if (rounds_to(node.expr[result], view.type) || is_exact_number(node.expr, result, view.type)) {
    return;
  }
  node.expr.results[output] = node.expr.add(
      {.opcode = view.type == DataType::bf16 ? Opcode::round_to_bf16 : Opcode::round_to_f16,
       .args = {result, kNoTerm, kNoTerm},
       .immediate = view.buffer + 1});
  forget_composite(node);
}

void drop_unstored_rounding(Program& program, const Backend& /*backend*/) {
  std::set<int64_t> stored;
  for (const Node& node : program.nodes) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Instruction& result = node.expr[node.expr.results[i]];
      if (rounds_to(result, node.outputs[i].type)) stored.insert(result.immediate);
    }
  }
  for (Node& node : program.nodes) {
    if (auto* attention = std::get_if<Attention>(&node.primitive))
      settle(attention->scores, stored);
    if (std::ranges::none_of(node.expr.code, is_tentative_rounding)) continue;
    settle(node.expr, stored);
    simplify(program, node);
  }
}

}  // namespace kerf::impl
