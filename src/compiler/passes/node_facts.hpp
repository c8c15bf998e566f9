// What several passes ask about nodes and terms.
#pragma once

#include <optional>

#include "ir/program.hpp"
#include "patterns/refusal.hpp"

namespace kerf::impl {

// Limits on what fusion builds. They bound the work for each node, in the passes and the kernels.
inline constexpr TermId kMaxTerms = 96;
inline constexpr size_t kMaxInputs = 20;
inline constexpr size_t kMaxOutputs = 8;
bool is_within_limits(const Node& node);
const Refusal& over_the_limits();

// Any node but a map.
inline bool is_anchor(const Node& node) { return node.as<Map>() == nullptr; }
// An anchor whose expression is an epilogue, to which more can be added.
inline bool has_epilogue(const Node& node) {
  return is_anchor(node) && node.as<Gather>() == nullptr && node.as<Scatter>() == nullptr &&
         node.as<Scan>() == nullptr && node.as<Ranking>() == nullptr;
}
AxisMask reduced_axes(const Node& node);
Composite composite_of(const Node& node);
bool is_softmax(const Node& node);
// For a map whose expression has changed.
void forget_composite(Node& node);
// A map that reduces nothing.
bool is_elementwise(const Node& node);
// Moves elements and does not convert them.
bool is_copy(const Node& node);
// Anchors are fastest when they write rows like this.
bool has_contiguous_rows(const View& view);

// The one number that a view of a literal holds everywhere, if it does.
std::optional<float> literal_value(const Program& program, const View& view);

constexpr bool is_float_rounding(Opcode opcode) {
  return opcode == Opcode::round_to_bf16 || opcode == Opcode::round_to_f16;
}
constexpr bool rounds_to(const Instruction& instruction, DataType type) {
  return (instruction.opcode == Opcode::round_to_bf16 && type == DataType::bf16) ||
         (instruction.opcode == Opcode::round_to_f16 && type == DataType::f16);
}
// Costs more than reading its result from a cache.
constexpr bool is_expensive(Opcode opcode) {
  return (opcode >= Opcode::sqrt && opcode <= Opcode::gelu_tanh) || opcode == Opcode::div ||
         opcode == Opcode::philox || (opcode >= Opcode::pow && opcode <= Opcode::remainder);
}

// What a reader would see after `term` is stored as `type`, except that floating values keep their
// precision.
TermId as_stored(Expr& expr, TermId term, DataType type);

}  // namespace kerf::impl
