#include <algorithm>
#include <functional>

#include "patterns/grouping.hpp"
#include "patterns/matcher.hpp"

namespace kerf::impl {

namespace {

constexpr Refusal kSwitchedOff{KERF_RULE_SWITCHED_OFF, "the pattern is switched off"};
constexpr Refusal kBothMatch{KERF_RULE_TAKEN, "each is in a match of its own"};
constexpr Refusal kNoMatch{KERF_RULE_NO_PATTERN, "no pattern holds one of the two"};
constexpr Refusal kNotBefore{KERF_RULE_NO_PATTERN, "it takes no such op before its core"};
constexpr Refusal kNotAfter{KERF_RULE_NO_PATTERN, "it takes no such op after its core"};
constexpr Refusal kOtherReaders{KERF_RULE_READ_ELSEWHERE, "the result is read outside it too"};
constexpr Refusal kFeedsOther{KERF_RULE_TAKEN, "the producer went with another of its readers"};
constexpr Refusal kFollowsOther{KERF_RULE_TAKEN, "the reader went with another of its producers"};

bool is_enabled(const OpDataflow& flow, const Pattern& pattern) {
  return flow.graph.pipeline.allows(pattern.name);
}

std::string_view name_without_pattern(const Vertex& vertex) {
  return vertex.claim != nullptr ? vertex.claim->name : kSingleOpName;
}

// Each pass visits every vertex and edge a bounded number of times.
class PatternGrouper {
 public:
  PatternGrouper(const OpDataflow& flow, CutNotes* notes)
      : flow_(flow),
        notes_(notes),
        clusters_(flow.size(), flow.edges()),
        owners_(flow.size()),
        gives_result_(flow.size()) {}

  std::vector<Group> run() {
    if (notes_ != nullptr) notes_->otherwise.why = kBothMatch;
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

  void note(int producer, int reader, const Refusal& why, const Pattern* pattern,
            bool is_final = false) {
    if (notes_ == nullptr) return;
    notes_->add(producer, reader, {why, pattern != nullptr ? pattern->name : "", is_final});
  }

  void note_around(int vertex, const Refusal& why, const Pattern* pattern, bool is_final) {
    if (notes_ == nullptr) return;
    for (const int producer : at(vertex).producers) {
      if (producer != kNone) note(producer, vertex, why, pattern, is_final);
    }
    for (const int reader : at(vertex).consumers) note(vertex, reader, why, pattern, is_final);
  }

  // What kept a whole core from matching says more than what is found out about its parts later.
  void note_inside(const std::vector<int>& core, const Refusal& why, const Pattern& pattern) {
    for (const int reader : core) {
      for (const int producer : at(reader).producers) {
        if (std::ranges::count(core, producer) != 0) note(producer, reader, why, &pattern, true);
      }
    }
  }

  bool try_join(int vertex, int member) {
    if (!clusters_.try_merge(member, vertex)) {
      note(std::min(vertex, member), std::max(vertex, member),
           clusters_.gave_up() ? kSearchGaveUp : kWouldMakeCycle, owners_[member], true);
      return false;
    }
    owners_[vertex] = owners_[member];
    return true;
  }

  void claim_cores() {
    for (int offer = 0; offer < std::ssize(flow_.offers); ++offer) {
      for (const Pattern& pattern : flow_.offers[offer]->patterns) {
        const bool enabled = is_enabled(flow_, pattern);
        if (!enabled && notes_ == nullptr) continue;
        for (int last = 0; last < flow_.size(); ++last) {
          if (at(last).offer == offer) claim_core(pattern, last, enabled);
        }
      }
    }
  }

  void claim_core(const Pattern& pattern, int last, bool enabled) {
    const Core core = match_core(flow_, pattern, last, owners_, enabled && notes_ != nullptr);
    if (!enabled || core.refusal) {
      return note_inside(core.vertices, core.refusal.value_or(kSwitchedOff), pattern);
    }
    for (const int vertex : core.vertices) {
      owners_[vertex] = &pattern;
      if (vertex == last) {
        gives_result_[vertex] = true;
      } else {
        clusters_.absorb_feeder(last, vertex);
      }
    }
  }

  void feed_only_reader(int vertex, bool with_feeders) {
    if (!is_free(vertex) || at(vertex).consumers.empty()) return;
    if (!try_feeding(vertex, with_feeders) && with_feeders) note_not_feeding(vertex);
  }

  void note_not_feeding(int vertex) {
    for (const int reader : at(vertex).consumers) {
      const Pattern* pattern = open_to(vertex, reader);
      if (pattern == nullptr) continue;
      const bool wanted = (pattern->prologue | pattern->feeders).has(at(vertex).fusion_class);
      note(vertex, reader, wanted ? kOtherReaders : kNotBefore, pattern);
    }
  }

  bool try_feeding(int vertex, bool with_feeders) {
    const std::vector<int>& readers = at(vertex).consumers;
    const Pattern* pattern = open_to(vertex, readers.front());
    if (pattern == nullptr) return false;
    const ClassSet wanted = with_feeders ? pattern->prologue | pattern->feeders : pattern->prologue;
    const int match = clusters_.leader(readers.front());
    const auto in_match = [&](int reader) { return clusters_.leader(reader) == match; };
    if (!wanted.has(at(vertex).fusion_class) || !std::ranges::all_of(readers, in_match))
      return false;
    clusters_.absorb_feeder(match, vertex);
    owners_[vertex] = pattern;
    return true;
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
      if (pattern == nullptr) continue;
      if (!gives_result_[producer]) {
        note(producer, vertex, kFeedsOther, pattern);
      } else if (!pattern->epilogue.has(at(vertex).fusion_class)) {
        note(producer, vertex, kNotAfter, pattern);
      } else {
        candidates_.push_back(producer);
      }
    }
    // By the pattern's priority, which is its place in the offer; then the latest result first.
    std::ranges::sort(candidates_, [&](int a, int b) {
      return owners_[a] != owners_[b] ? std::less()(owners_[a], owners_[b]) : a > b;
    });
    gives_result_[vertex] =
        std::ranges::any_of(candidates_, [&](int producer) { return try_join(vertex, producer); });
    for (const int producer : candidates_) {
      if (clusters_.leader(producer) == clusters_.leader(vertex)) continue;
      note(producer, vertex, kFollowsOther, owners_[producer]);
    }
  }

  void join_group(int vertex) {
    if (!is_free(vertex)) return;
    const std::vector<Pattern>& patterns = flow_.offers[at(vertex).offer]->patterns;
    const auto pattern = std::ranges::find_if(patterns, [&](const Pattern& each) {
      return each.group.has(at(vertex).fusion_class) && is_enabled(flow_, each);
    });
    if (pattern == patterns.end()) return note_alone(vertex, patterns);
    owners_[vertex] = &*pattern;
    // Latest first: a merge with an earlier producer may become possible only after that one.
    candidates_ = at(vertex).producers;
    std::ranges::sort(candidates_, std::greater());
    for (const int producer : candidates_) {
      if (open_to(vertex, producer) == owners_[vertex]) try_join(vertex, producer);
    }
  }

  void note_alone(int vertex, const std::vector<Pattern>& patterns) {
    const auto pattern = std::ranges::find_if(patterns, [&](const Pattern& each) {
      return !is_enabled(flow_, each) && matches_alone(flow_, each, vertex);
    });
    if (pattern == patterns.end()) return note_around(vertex, kNoMatch, nullptr, false);
    note_around(vertex, kSwitchedOff, &*pattern, true);
  }

  const OpDataflow& flow_;
  CutNotes* notes_;
  Clusters clusters_;
  std::vector<const Pattern*> owners_;
  std::vector<bool> gives_result_;  // it ends a core, or is in an epilogue
  std::vector<int> candidates_;
};

}  // namespace

std::string_view name_alone(const OpDataflow& flow, int vertex) {
  const int offer = flow.vertices[vertex].offer;
  if (offer == kNone) return kSingleOpName;
  for (const Pattern& pattern : flow.offers[offer]->patterns) {
    if (is_enabled(flow, pattern) && matches_alone(flow, pattern, vertex)) return pattern.name;
  }
  return name_without_pattern(flow.vertices[vertex]);
}

std::vector<Group> group_by_pattern(const OpDataflow& flow, CutNotes* notes) {
  return PatternGrouper(flow, notes).run();
}

std::vector<Group> group_singly(const OpDataflow& flow, CutNotes& notes) {
  notes.otherwise.why = {KERF_RULE_POLICY,
                         "the debug policy puts each op in a partition of its own"};
  std::vector<Group> groups;
  groups.reserve(flow.size());
  for (int vertex = 0; vertex < flow.size(); ++vertex) {
    groups.push_back({{vertex}, name_alone(flow, vertex)});
  }
  return groups;
}

}  // namespace kerf::impl
