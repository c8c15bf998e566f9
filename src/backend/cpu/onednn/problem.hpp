// A node's primitive in oneDNN's terms, apart from its epilogue.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backend/cpu/onednn/operand.hpp"
#include "backend/cpu/onednn/processor.hpp"

namespace kerf::impl::cpu::onednn {

inline constexpr int64_t kAmxTileRows = 16;

struct Problem {
  Operand source;
  std::optional<Operand> weights;
  Operand result;                   // its view and type are left to the epilogue
  std::vector<Operand> parameters;  // of quantised weights
  int32_t source_zero_point = 0;
  std::function<void(dnnl::primitive_attr&)> describe_parameters;
  // Empty where oneDNN has no implementation.
  std::function<dnnl::primitive_desc(const Problem&, const Desc& result,
                                     const dnnl::primitive_attr&)>
      find_primitive;
};

// With the source as `type`, which is its own or f32. Empty where oneDNN's answer could be wrong.
std::optional<Problem> state_problem(const Program& program, const Node& node, DataType type);

// The math mode is for what the graph has in f32, and not for a copy that Kerf widened.
MathMode math_mode_of(const Program& program, const Node& node);
// Whether the math mode lets f32 operands go to AMX's tiles.
bool may_round_f32(const MathMode& math, const Processor& processor);

// The count of terms in each result.
int64_t depth_of(const Node& node);

}  // namespace kerf::impl::cpu::onednn
