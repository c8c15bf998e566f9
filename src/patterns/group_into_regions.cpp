#include <algorithm>

#include "patterns/grouping.hpp"

namespace kerf::impl {

namespace {

// Peels the graph from its outputs: first every unsupported op whose readers are all placed, then
// all that one back end can take, and so on. With one back end no cut has fewer regions. Each op
// lands as late as it can, which is with its first reader where that has the same back end, so
// that an anchor keeps its Dequantize ops and a pattern's core stays whole.
class Peeler {
 public:
  explicit Peeler(const OpDataflow& flow)
      : flow_(flow), unplaced_reads_(flow.size()), ready_(flow.offers.size() + 1) {
    for (const Vertex& vertex : flow.vertices) {
      for (const int producer : vertex.producers) {
        if (producer != kNone) ++unplaced_reads_[producer];
      }
      for (const int reader : vertex.awaited) ++unplaced_reads_[reader];
    }
    for (int vertex = 0; vertex < flow.size(); ++vertex) queue_if_ready(vertex);
  }

  // In an order that can be run.
  std::vector<std::vector<int>> run() {
    std::vector<std::vector<int>> regions;
    for (;;) {
      const auto ready =
          std::ranges::find_if(ready_, [](const auto& each) { return !each.empty(); });
      if (ready == ready_.end()) break;
      const bool merges = ready != ready_.begin();
      std::vector<int>& region = regions.emplace_back();
      while (!ready->empty() && (merges || region.empty())) {
        region.push_back(ready->back());
        ready->pop_back();
        place(region.back());
      }
    }
    std::ranges::reverse(regions);
    return regions;
  }

 private:
  void queue_if_ready(int vertex) {
    if (unplaced_reads_[vertex] != 0) return;
    ready_[flow_.stays_alone(vertex) ? 0 : flow_.vertices[vertex].offer + 1].push_back(vertex);
  }

  void place(int vertex) {
    const Vertex& placed = flow_.vertices[vertex];
    for (const std::vector<int>* earlier : {&placed.producers, &placed.awaited}) {
      for (const int other : *earlier) {
        if (other == kNone) continue;
        --unplaced_reads_[other];
        queue_if_ready(other);
      }
    }
  }

  const OpDataflow& flow_;
  std::vector<int> unplaced_reads_;
  std::vector<std::vector<int>> ready_;  // the ops that stay alone, then by offer
};

// Where back ends take turns, peeling can part two regions that nothing separates. Trying
// neighbours is enough: if a path parts each region from the next, one parts every two.
std::vector<Group> merge_neighbours(const OpDataflow& flow,
                                    const std::vector<std::vector<int>>& regions, CutNotes& notes) {
  const int count = static_cast<int>(regions.size());
  std::vector<int> region_of(flow.size());
  for (int region = 0; region < count; ++region) {
    for (const int vertex : regions[region]) region_of[vertex] = region;
  }
  std::vector<Edge> edges = flow.edges();
  for (Edge& edge : edges) edge = {region_of[edge.from], region_of[edge.to]};
  std::erase_if(edges, [](const Edge& edge) { return edge.from == edge.to; });

  notes.otherwise.why = kWouldMakeCycle;
  Clusters clusters(count, edges);
  std::vector<int> latest(flow.offers.size(), kNone);
  for (int region = 0; region < count; ++region) {
    if (flow.stays_alone(regions[region].front())) continue;
    const int offer = flow.vertices[regions[region].front()].offer;
    if (latest[offer] != kNone && !clusters.try_merge(latest[offer], region) &&
        clusters.gave_up()) {
      notes.otherwise.why = kSearchGaveUp;
    }
    latest[offer] = region;
  }

  std::vector<Group> groups;
  for (const std::vector<int>& merged : clusters.groups()) {
    std::vector<int>& vertices = groups.emplace_back(Group{.name = kRegionName}).vertices;
    for (const int region : merged) {
      vertices.insert(vertices.end(), regions[region].begin(), regions[region].end());
    }
    std::ranges::sort(vertices);
  }
  return groups;
}

void name_exact_matches(const OpDataflow& flow, std::vector<Group>& regions) {
  const std::vector<Group> matches = group_by_pattern(flow, nullptr);
  std::vector<const Group*> match_from(flow.size());
  for (const Group& match : matches) match_from[match.vertices.front()] = &match;
  for (Group& region : regions) {
    const int first = region.vertices.front();
    if (match_from[first] != nullptr && match_from[first]->vertices == region.vertices) {
      region.name = match_from[first]->name;
    } else if (region.vertices.size() == 1) {
      region.name = name_alone(flow, first);
    }
  }
}

}  // namespace

std::vector<Group> group_into_regions(const OpDataflow& flow, CutNotes& notes) {
  std::vector<Group> regions = merge_neighbours(flow, Peeler(flow).run(), notes);
  name_exact_matches(flow, regions);
  return regions;
}

}  // namespace kerf::impl
