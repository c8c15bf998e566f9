// Cuts a graph into partitions.
#pragma once

#include <kerf/c/partition.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/state.hpp"
#include "ops/subgraph.hpp"
#include "patterns/cuts.hpp"
#include "patterns/offer.hpp"

namespace kerf::impl {

enum class Policy : uint8_t {
  max = KERF_POLICY_MAX,
  fusion = KERF_POLICY_FUSION,
  debug = KERF_POLICY_DEBUG,
};

inline constexpr int kDefaultNestingLimit = 5;

struct RemovedOp {
  Op op;
  std::string pass;
};

// It keeps nothing of the graph that it came from.
struct Partition {
  Subgraph subgraph;
  const Offer* offer = nullptr;  // one of those given; null if unsupported
  std::string backend;           // "" if unsupported
  // A pattern's name, "region" for several matches, or "single_op" for an op that no pattern
  // names; "" if unsupported.
  std::string pattern;
  std::string reason;  // why it is unsupported
  // For an If or a While within the nesting limit, the partitions of each of its graphs. That op
  // comes first, and is followed only by End and Assign ops. No back end takes it.
  std::vector<std::vector<Partition>> nested;
  std::vector<State> states;          // one for each Assign
  std::shared_ptr<const void> owner;  // of the offer, if that does not live as long as the process

  // The rest is for explanations.
  kerf_rule rule = KERF_RULE_DECLINED;  // that `reason` puts in words
  std::vector<Cut> cuts;  // one for each op and each of its producers in another partition
  std::vector<Miss> misses;
  // What the passes took out of the graph before it was cut, or null. All its partitions share it.
  std::shared_ptr<const std::vector<RemovedOp>> removed_ops;

  bool supported() const { return offer != nullptr; }
};

// Each op goes to the first offer that takes it, or else into an unsupported partition of its own.
// An End op goes with the producer of its tensor; on a graph input, with the first reader.
// An Assign goes where its write is made, after every other partition that reads its target.
// Graphs that are nested up to `nesting_limit` deep are cut too.
// The list is in an order that can be run, and does not depend on the order in which ops arrived.
std::vector<Partition> partition(const Graph& graph, std::span<const Offer* const> offers,
                                 Policy policy, int nesting_limit = kDefaultNestingLimit);

// Checks the op as add_op does. The math mode is strict.
Partition partition_of_op(Op op, std::span<const Offer* const> offers);
// All of it as one partition, which is unsupported unless one of the offers takes it whole.
Partition partition_of_subgraph(Subgraph subgraph, std::span<const Offer* const> offers);

}  // namespace kerf::impl
