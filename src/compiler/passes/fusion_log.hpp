// Hears from the passes why they left two nodes apart. It is off in every compile: an
// explanation runs the passes again with it on.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/passes/dataflow.hpp"
#include "patterns/refusal.hpp"

namespace kerf::impl {

inline constexpr Refusal kKernelDeclined{KERF_RULE_DECLINED,
                                         "the back end has no kernel for the two together"};
inline constexpr Refusal kNoCommonLoop{KERF_RULE_LAYOUT,
                                       "no strides express the work of one in the other's loop"};

// A node, and one that reads its result as an operand or else in its expression.
struct NodePair {
  const Node& producer;
  const Node& reader;
  bool is_operand = false;
};

// Two nodes of the final program that run on every call.
struct UnfusedPair {
  OpPositions producer;
  OpPositions reader;
  Refusal why;
  std::string_view pass;  // "" if none tries such a pair
};

class FusionLog {
 public:
  explicit FusionLog(bool on) : on_(on) {}

  bool is_on() const { return on_; }
  // The pass that the next notes come from.
  void begin(std::string_view pass) { pass_ = pass; }
  // Of several notes on one pair the last one counts.
  void note(const NodePair& pair, const Refusal& why) {
    if (on_) add(pair, why);
  }
  void note_each(Program& program, bool (*concerns)(const NodePair&), const Refusal& why);

  std::vector<UnfusedPair> unfused_pairs(Program& program) const;

 private:
  // Nodes merge and move, but never lose an op, so one op of each finds them again.
  struct Note {
    int32_t producer_op = 0;
    int32_t reader_op = 0;
    bool is_operand = false;
    Refusal why;
    std::string_view pass;
  };

  void add(const NodePair& pair, const Refusal& why);

  bool on_;
  std::string_view pass_;
  std::vector<Note> notes_;
};

}  // namespace kerf::impl
