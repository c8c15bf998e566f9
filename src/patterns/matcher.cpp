#include "patterns/matcher.hpp"

#include <algorithm>
#include <queue>

namespace kerf::impl {

namespace {

// Bounds the work of one attempt, which keeps matching linear in the size of the graph.
constexpr size_t kMaxCoreOps = 64;

// A strict search passes over the vertices that break a rule. A lenient one takes them, and so
// tells whether that rule was all that stood in the way.
class CoreSearch {
 public:
  CoreSearch(const OpDataflow& flow, std::span<const Pattern* const> owners, int last, bool lenient)
      : flow_(flow), owners_(owners), members_{last}, anchors_{last}, lenient_(lenient) {}

  bool run(const Pattern& pattern) {
    const Anchor& last = pattern.core.front();
    if (!passes(members_.front(), last.guard, last.complaint)) return false;
    for (const Anchor& anchor : std::span(pattern.core).subspan(1)) {
      if (!find(anchor)) return false;
    }
    if (pattern.guard == nullptr) return true;
    std::vector<OpIndex> ops;
    ops.reserve(anchors_.size());
    for (const int vertex : anchors_) ops.push_back(flow_.vertices[vertex].op);
    return pattern.guard(flow_.graph, ops) || tolerates_guard(pattern.complaint);
  }

  const std::optional<Refusal>& refusal() const { return refusal_; }
  std::vector<int> take_members() { return std::move(members_); }

 private:
  // Walks back from the port that the anchor feeds. Taking the latest vertex first means that all
  // of a vertex's readers are settled before it is.
  bool find(const Anchor& anchor) {
    std::priority_queue<int> pending;
    const std::vector<int>& ports = flow_.vertices[anchors_[anchor.feeds]].producers;
    if (anchor.port < std::ssize(ports)) pending.push(ports[anchor.port]);
    while (!pending.empty() && members_.size() < kMaxCoreOps) {
      const int vertex = pending.top();
      pending.pop();
      if (vertex == kNone || is_member(vertex)) continue;
      const FusionClass kind = flow_.vertices[vertex].fusion_class;
      if (!(anchor.classes | anchor.via).has(kind) || !can_join(vertex)) continue;
      if (anchor.classes.has(kind) && passes(vertex, anchor.guard, anchor.complaint)) {
        members_.push_back(vertex);
        anchors_.push_back(vertex);
        return true;
      }
      if (!anchor.via.has(kind) || !passes(vertex, anchor.via_guard, anchor.via_complaint))
        continue;
      members_.push_back(vertex);
      for (const int producer : flow_.vertices[vertex].producers) pending.push(producer);
    }
    return false;
  }

  bool tolerates(const Refusal& broken) {
    if (!refusal_) refusal_ = broken;
    return lenient_;
  }

  bool tolerates_guard(std::string_view complaint) {
    return tolerates({KERF_RULE_GUARD, complaint.empty() ? "its guard refuses" : complaint});
  }

  bool passes(int vertex, OpGuard guard, std::string_view complaint) {
    return guard == nullptr || guard(flow_.graph, flow_.graph.op(flow_.vertices[vertex].op)) ||
           tolerates_guard(complaint);
  }

  bool is_member(int vertex) const { return std::ranges::find(members_, vertex) != members_.end(); }

  bool can_join(int index) {
    const Vertex& vertex = flow_.vertices[index];
    if (owners_[index] != nullptr || vertex.offer != flow_.vertices[members_.front()].offer) {
      return false;
    }
    return std::ranges::all_of(vertex.consumers, [&](int reader) { return is_member(reader); }) ||
           tolerates({KERF_RULE_READ_ELSEWHERE, "a tensor inside it is read outside too"});
  }

  const OpDataflow& flow_;
  std::span<const Pattern* const> owners_;
  std::vector<int> members_;
  std::vector<int> anchors_;
  bool lenient_;
  std::optional<Refusal> refusal_;
};

bool can_end_core(const OpDataflow& flow, const Pattern& pattern, int vertex) {
  return !pattern.core.empty() &&
         pattern.core.front().classes.has(flow.vertices[vertex].fusion_class);
}

}  // namespace

Core match_core(const OpDataflow& flow, const Pattern& pattern, int last,
                std::span<const Pattern* const> owners, bool near_misses) {
  if (owners[last] != nullptr || !can_end_core(flow, pattern, last)) return {};
  CoreSearch strict(flow, owners, last, false);
  if (strict.run(pattern)) return {strict.take_members()};
  if (!near_misses || !strict.refusal()) return {};
  CoreSearch lenient(flow, owners, last, true);
  return lenient.run(pattern) ? Core{lenient.take_members(), lenient.refusal()} : Core{};
}

bool matches_alone(const OpDataflow& flow, const Pattern& pattern, int vertex) {
  if (pattern.group.has(flow.vertices[vertex].fusion_class)) return true;
  return pattern.core.size() == 1 && can_end_core(flow, pattern, vertex) &&
         CoreSearch(flow, {}, vertex, false).run(pattern);
}

}  // namespace kerf::impl
