// Merges the nodes of a DAG into clusters while the graph of clusters stays acyclic.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/op_order.hpp"

namespace kerf::impl {

// From a lower node to a higher one: nodes are numbered in topological order.
struct Edge {
  int from = 0;
  int to = 0;
};

// Clusters are kept in a topological order, so a merge searches only the window between the two
// (Pearce and Kelly). It searches from both ends in step and stops when either is done, so a
// cluster with very many neighbours costs no more than its partner does.
class Clusters {
 public:
  Clusters(int node_count, std::span<const Edge> edges);

  // The node that stands for this node's cluster.
  int leader(int node);
  // Joins the cluster of `other` to that of `node`, whose leader stays. Refuses if a third cluster
  // lies on a path between them. All searches draw on one allowance that grows with each call,
  // which keeps the total linear; a search that uses it up also refuses.
  bool try_merge(int node, int other);
  // Whether the latest refusal was for that reason.
  bool gave_up() const { return allowance_ <= 0; }
  // The same without a search, where every edge that leaves `feeder`'s cluster enters `node`'s.
  void absorb_feeder(int node, int feeder);
  // Each cluster's nodes in rising order, and the clusters in topological order.
  std::vector<std::vector<int>> groups();

 private:
  enum Direction : uint8_t { kForward, kBackward };
  enum class Progress : uint8_t { kSearching, kDone, kFoundPath };

  struct Search {
    Direction direction = kForward;
    int goal = 0;
    std::vector<int> reached;  // the start, then the clusters found inside the window
    size_t expanded = 0;
    size_t next_edge = 0;
  };

  bool comes_first(Direction direction, int a, int b) const;
  Progress advance(Search& search);
  void clear_window(Search& search);
  void move_after(int cluster, int place);
  void unite(int kept, int absorbed, int place);

  std::vector<int> parent_;
  // By direction and leader. Entries may repeat, or name a node that no longer leads.
  std::array<std::vector<std::vector<int>>, 2> neighbours_;
  std::array<std::vector<int64_t>, 2> last_visit_;
  std::array<Search, 2> searches_;
  OpOrder order_;
  int64_t visit_ = 0;
  int64_t allowance_;
};

}  // namespace kerf::impl
