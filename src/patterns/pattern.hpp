// A pattern is data: it sets a partition's boundary and its name. What is fused inside is decided
// later, on the lowered program.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "ops/op_def.hpp"

namespace kerf::impl {

class ClassSet {
 public:
  constexpr ClassSet() = default;
  constexpr ClassSet(std::initializer_list<FusionClass> classes) {
    for (const FusionClass member : classes) bits_ |= bit(member);
  }

  constexpr bool has(FusionClass member) const { return (bits_ & bit(member)) != 0; }
  constexpr ClassSet operator|(ClassSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  static constexpr uint32_t bit(FusionClass member) { return 1U << static_cast<int>(member); }

  uint32_t bits_ = 0;
};

using OpGuard = bool (*)(const Graph& graph, const GraphOp& op);
// Gets the op of each of the pattern's anchors.
using CoreGuard = bool (*)(const Graph& graph, std::span<const OpIndex> anchors);

// An op that a pattern needs.
struct Anchor {
  ClassSet classes;
  OpGuard guard = nullptr;
  std::string_view complaint;  // static, for an explanation; so are the other two
  // Each anchor but the first feeds an input port of one that is listed before it, directly or
  // through ops of the classes `via` that pass `via_guard`.
  int feeds = 0;
  int port = 0;
  ClassSet via;
  OpGuard via_guard = nullptr;
  std::string_view via_complaint;
};

struct Pattern {
  std::string_view name;
  // A tree that is listed from its last op backwards. No op outside reads any but that last one.
  std::vector<Anchor> core;
  CoreGuard guard = nullptr;
  std::string_view complaint;
  // The ops that it absorbs around the core. Every prologue is settled first, then every epilogue,
  // then the feeders: ops that are still free, and whose results only this match reads.
  ClassSet prologue;
  ClassSet epilogue;
  ClassSet feeders;
  // In place of all the above: connected ops of these classes that no other pattern took.
  ClassSet group;
};

// Kerf's own patterns, the most specific first.
const std::vector<Pattern>& standard_patterns();

}  // namespace kerf::impl
