#include <algorithm>
#include <functional>

#include "patterns/grouping.hpp"
#include "patterns/matcher.hpp"

namespace kerf::impl {

namespace {

bool is_enabled(const Dataflow& flow, const Pattern& pattern) {
  return flow.graph.pipeline.allows(pattern.name);
}

std::string_view name_without_pattern(const Vertex& vertex) {
  return vertex.claim != nullptr ? vertex.claim->name : kSingleOpName;
}

// Each pass visits every vertex and edge a bounded number of times.
class PatternGrouper {
 public:
  explicit PatternGrouper(const Dataflow& flow)
      : flow_(flow),
        clusters_(flow.size(), flow.edges()),
        owners_(flow.size()),
        gives_result_(flow.size()) {}

  std::vector<Group> run() {
    claim_cores();
    for (int vertex = flow_.size() - 1; vertex >= 0; --vertex) {
      feed_only_reader(vertex, /*with_feeders=*/false);
      share_dequantization(vertex);
    }
    for (int vertex = 0; vertex < flow_.size(); ++vertex) join_epilogue(vertex);
    for (int vertex = flow_.size() - 1; vertex >= 0; --vertex) {
      feed_only_reader(vertex, /*with_feeders=*/true);
    }
    for (int vertex = 0; vertex < flow_.size(); ++vertex) join_group(vertex);

    std::vector<Group> groups;
    for (std::vector<int>& vertices : clusters_.groups()) {
      const Pattern* owner = owners_[vertices.front()];
      const std::string_view name =
          owner != nullptr ? owner->name : name_without_pattern(at(vertices.front()));
      groups.push_back({std::move(vertices), name});
    }
    return groups;
  }

 private:
  const Vertex& at(int vertex) const { return flow_.vertices[vertex]; }
  bool is_free(int vertex) const { return owners_[vertex] == nullptr && at(vertex).offer != kNone; }

  // The pattern that holds `member`, if `vertex` has the same back end.
  const Pattern* open_to(int vertex, int member) const {
    return member != kNone && at(member).offer == at(vertex).offer ? owners_[member] : nullptr;
  }

  bool try_join(int vertex, int member) {
    if (!clusters_.try_merge(member, vertex)) return false;
    owners_[vertex] = owners_[member];
    return true;
  }

  void claim_cores() {
    for (int offer = 0; offer < std::ssize(flow_.offers); ++offer) {
      for (const Pattern& pattern : flow_.offers[offer]->patterns) {
        if (!is_enabled(flow_, pattern)) continue;
        for (int last = 0; last < flow_.size(); ++last) {
          if (at(last).offer == offer) claim_core(pattern, last);
        }
      }
    }
  }

  void claim_core(const Pattern& pattern, int last) {
    for (const int vertex : match_core(flow_, pattern, last, owners_)) {
      owners_[vertex] = &pattern;
      if (vertex == last) {
        gives_result_[vertex] = true;
      } else {
        clusters_.absorb_feeder(last, vertex);
      }
    }
  }

  void feed_only_reader(int vertex, bool with_feeders) {
    const std::vector<int>& readers = at(vertex).consumers;
    if (!is_free(vertex) || readers.empty()) return;
    const Pattern* pattern = open_to(vertex, readers.front());
    if (pattern == nullptr) return;
    const ClassSet wanted = with_feeders ? pattern->prologue | pattern->feeders : pattern->prologue;
    const int match = clusters_.leader(readers.front());
    const auto in_match = [&](int reader) { return clusters_.leader(reader) == match; };
    if (!wanted.has(at(vertex).fusion_class) || !std::ranges::all_of(readers, in_match)) return;
    clusters_.absorb_feeder(match, vertex);
    owners_[vertex] = pattern;
  }

  // An op is in one partition only, so of several anchors that read one Dequantize, the first
  // keeps it.
  void share_dequantization(int vertex) {
    if (!is_free(vertex) || !at(vertex).dequantizes) return;
    for (const int reader : at(vertex).consumers) {
      const Pattern* pattern = open_to(vertex, reader);
      if (pattern == nullptr || !pattern->prologue.has(at(vertex).fusion_class)) continue;
      if (try_join(vertex, reader)) return;
    }
  }

  void join_epilogue(int vertex) {
    if (!is_free(vertex)) return;
    candidates_.clear();
    for (const int producer : at(vertex).producers) {
      const Pattern* pattern = open_to(vertex, producer);
      if (pattern != nullptr && gives_result_[producer] &&
          pattern->epilogue.has(at(vertex).fusion_class)) {
        candidates_.push_back(producer);
      }
    }
    // By the pattern's priority, which is its place in the offer; then the latest result first.
    std::ranges::sort(candidates_, [&](int a, int b) {
      return owners_[a] != owners_[b] ? std::less()(owners_[a], owners_[b]) : a > b;
    });
    gives_result_[vertex] =
        std::ranges::any_of(candidates_, [&](int producer) { return try_join(vertex, producer); });
  }

  void join_group(int vertex) {
    if (!is_free(vertex)) return;
    const std::vector<Pattern>& patterns = flow_.offers[at(vertex).offer]->patterns;
    const auto pattern = std::ranges::find_if(patterns, [&](const Pattern& each) {
      return each.group.has(at(vertex).fusion_class) && is_enabled(flow_, each);
    });
    if (pattern == patterns.end()) return;
    owners_[vertex] = &*pattern;
    // Latest first: a merge with an earlier producer may become possible only after that one.
    candidates_ = at(vertex).producers;
    std::ranges::sort(candidates_, std::greater());
    for (const int producer : candidates_) {
      if (open_to(vertex, producer) == owners_[vertex]) try_join(vertex, producer);
    }
  }

  const Dataflow& flow_;
  Clusters clusters_;
  std::vector<const Pattern*> owners_;
  std::vector<bool> gives_result_;  // it ends a core, or is in an epilogue
  std::vector<int> candidates_;
};

}  // namespace

std::string_view name_alone(const Dataflow& flow, int vertex) {
  const int offer = flow.vertices[vertex].offer;
  if (offer == kNone) return kSingleOpName;
  for (const Pattern& pattern : flow.offers[offer]->patterns) {
    if (is_enabled(flow, pattern) && matches_alone(flow, pattern, vertex)) return pattern.name;
  }
  return name_without_pattern(flow.vertices[vertex]);
}

std::vector<Group> group_by_pattern(const Dataflow& flow) { return PatternGrouper(flow).run(); }

std::vector<Group> group_singly(const Dataflow& flow) {
  std::vector<Group> groups;
  groups.reserve(flow.size());
  for (int vertex = 0; vertex < flow.size(); ++vertex) {
    groups.push_back({{vertex}, name_alone(flow, vertex)});
  }
  return groups;
}

}  // namespace kerf::impl
