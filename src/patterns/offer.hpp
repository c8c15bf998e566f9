// What a back end tells the partitioner.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "patterns/claim.hpp"
#include "patterns/pass.hpp"
#include "patterns/pattern.hpp"

namespace kerf::impl {

struct Offer {
  std::string backend;
  std::vector<Pattern> patterns;  // in priority order
  // Why it does not take the op, or "" if it does. It must compile any set of ops that it takes.
  // It is never asked about a Wildcard. Without this function it takes every other op.
  std::function<std::string(const Graph& graph, const GraphOp& op)> declines;
  // Each runs after Kerf's own of its stage. One of the subgraph stage or the last gets only this
  // back end's ops; the others get the whole graph.
  std::vector<Pass> passes;

  // The rest is for back ends from outside. Only they take custom ops, and they never take an
  // Assign or an End by itself.
  bool is_outside = false;
  std::vector<Claim> claims;        // in priority order, and ahead of `declines`
  bool merges_ops = true;           // if not, each op that it takes is a partition of its own
  std::weak_ptr<const void> owner;  // of this offer

  // Optional. Why the user keeps the op from it, alone or in a match, or "".
  std::function<std::string(const OpSpec& op)> bars;
};

inline bool is_barred(const Offer& offer, const OpSpec& op) {
  return offer.bars && !offer.bars(op).empty();
}

// Why the offer does not take the op by itself, or "" if it does.
std::string why_declined(const Offer& offer, const Graph& graph, OpIndex op);
inline bool takes_op(const Offer& offer, const Graph& graph, OpIndex op) {
  return why_declined(offer, graph, op).empty();
}

}  // namespace kerf::impl
