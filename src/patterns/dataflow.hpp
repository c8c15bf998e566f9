// A graph as the partitioner sees it: numbered in topological order, each op with its back end.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ops/state.hpp"
#include "patterns/clusters.hpp"
#include "patterns/cuts.hpp"
#include "patterns/offer.hpp"

namespace kerf::impl {

inline constexpr int kNone = -1;

struct Vertex {
  OpIndex op = kNoOp;
  FusionClass fusion_class = FusionClass::wildcard;
  int offer = kNone;
  bool dequantizes = false;    // a Dequantize, or a view or cast of one's result
  std::vector<int> producers;  // of each input port; kNone for a graph input
  std::vector<int> awaited;    // those that read memory which this one overwrites, each once
  std::vector<int> consumers;  // that read its results or await it; each once, ascending
  // Of a match of one of its offer's claims. It then stands for all those ops: `op` is the last,
  // and `producers` are those of the match's inputs.
  const Claim* claim = nullptr;
  std::vector<std::string> objections;  // of each offer before the first that takes it
};

// An End op shares the vertex of the op that it goes with, and has its own only if there is none.
// So does an Assign with its host.
struct OpDataflow {
  // `nests` says whether the graphs of its control flow ops are partitioned too. With `singly`,
  // only claims of one op match.
  OpDataflow(const Graph& whole, std::span<const Offer* const> offered, bool nests = true,
             bool singly = false);

  int size() const { return static_cast<int>(vertices.size()); }
  std::vector<Edge> edges() const;
  // Whether it shares a partition with no other vertex.
  bool stays_alone(int vertex) const;
  // Why no offer takes this vertex.
  std::string refusal(int vertex) const;
  // Appends why the offers before its own do not have the op.
  void list_misses(OpIndex op, std::vector<Miss>& misses) const;

  const Graph& graph;
  std::span<const Offer* const> offers;
  Claims claims;
  StatePlan state;
  const std::vector<OpIndex>& order;  // of all ops
  std::vector<int> vertex_of;         // by op
  std::vector<Vertex> vertices;
};

}  // namespace kerf::impl
