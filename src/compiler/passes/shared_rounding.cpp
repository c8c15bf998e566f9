#include "compiler/passes/shared_rounding.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"

namespace kerf::impl {
namespace {

// What the program does with one tensor's tentative roundings.
struct Uses {
  bool is_stored = false;
  int nodes = 0;
  std::set<int64_t> sources;  // the marks of those that its value is computed from
};

void note_uses(const Expr& expr, std::map<int64_t, Uses>& uses) {
  std::set<int64_t> seen;
  for (TermId term = 0; term < expr.size(); ++term) {
    if (!is_tentative_rounding(expr[term])) continue;
    Uses& own = uses[expr[term].immediate];
    if (seen.insert(expr[term].immediate).second) ++own.nodes;
    const std::vector<bool> needed = expr.needed_by({term});
    for (TermId source = 0; source < term; ++source) {
      if (needed[source] && is_tentative_rounding(expr[source])) {
        own.sources.insert(expr[source].immediate);
      }
    }
  }
}

// Nodes that each compute a tensor pass what they make of it through memory, so it counts as
// stored.
std::set<int64_t> marks_to_keep(const Program& program) {
  std::map<int64_t, Uses> uses;
  for (const Node& node : program.nodes) {
    note_uses(node.expr, uses);
    if (const auto* attention = node.as<Attention>()) note_uses(attention->scores, uses);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Instruction& result = node.expr[node.expr.results[i]];
      if (rounds_to(result, node.outputs[i].type)) uses[result.immediate].is_stored = true;
    }
  }
  std::set<int64_t> kept;
  std::vector<int64_t> due;
  for (const auto& [mark, its] : uses) {
    if (its.is_stored || its.nodes > 1) due.push_back(mark);
  }
  while (!due.empty()) {
    const int64_t mark = due.back();
    due.pop_back();
    if (kept.insert(mark).second) std::ranges::copy(uses[mark].sources, std::back_inserter(due));
  }
  return kept;
}

void settle(Expr& expr, const std::set<int64_t>& kept) {
  const Expr old = std::exchange(expr, {});
  std::vector<TermId> renamed;
  renamed.reserve(old.code.size());
  for (Instruction instruction : old.code) {
    for (int i = 0; i < arity_of(instruction.opcode); ++i) {
      instruction.args[i] = renamed[instruction.args[i]];
    }
    const bool goes = is_tentative_rounding(instruction) &&
                      !kept.contains(std::exchange(instruction.immediate, 0));
    renamed.push_back(goes ? instruction.args[0] : expr.add(instruction));
  }
  for (const TermId result : old.results) expr.results.push_back(renamed[result]);
}

}  // namespace

bool may_stay_stored(const Dataflow& flow, const Node& reader, const View& read) {
  if (read.type != DataType::bf16 && read.type != DataType::f16) return false;
  if (!flow.has_sole_reader(read) || flow.program().is_constant(read)) return true;
  int reads = 0;
  reader.for_each_read([&](const View& view) { reads += view.buffer == read.buffer ? 1 : 0; });
  const auto is_copy_of_it = [&](TermId result) {
    const Instruction& value = reader.expr[result];
    return value.opcode == Opcode::input && reader.inputs[value.immediate].buffer == read.buffer;
  };
  return reads > 1 ||
         (reader.outputs.size() > 1 && std::ranges::any_of(reader.expr.results, is_copy_of_it));
}

void round_for_readers(const Program& program, Node& node, size_t output) {
  const View& view = node.outputs[output];
  const TermId result = node.expr.results[output];
  if (rounds_to(node.expr[result], view.type)) return;
  // An executable repeats the ops on constants in each partition, so others may store a constant.
  node.expr.results[output] = node.expr.add(
      {.opcode = view.type == DataType::bf16 ? Opcode::round_to_bf16 : Opcode::round_to_f16,
       .args = {result, kNoTerm, kNoTerm},
       .immediate = program.is_constant(view) ? 0 : view.buffer + 1});
  forget_composite(node);
}

void drop_unstored_rounding(Program& program, const Backend& /*backend*/) {
  const std::set<int64_t> kept = marks_to_keep(program);
  for (Node& node : program.nodes) {
    if (auto* attention = std::get_if<Attention>(&node.primitive)) settle(attention->scores, kept);
    if (std::ranges::none_of(node.expr.code, is_tentative_rounding)) continue;
    settle(node.expr, kept);
    simplify(program, node);
  }
}

}  // namespace kerf::impl
