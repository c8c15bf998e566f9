#include <algorithm>
#include <functional>
#include <iterator>

#include "compiler/passes/join.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl {
namespace {

constexpr int64_t kFewRows = 4;
constexpr int64_t kLongRow = int64_t{1} << 16;
// How many earlier readers of a tensor are tried as partners.
constexpr int kSiblingsTried = 3;

// Such a node can neither keep a row in the cache nor give each thread rows of its own.
bool writes_few_long_rows(const Node& node) {
  const AxisMask reduced = reduced_axes(node);
  return count_along(node.space, reduced) > kLongRow &&
         count_along(node.space, ~reduced) < kFewRows &&
         std::ranges::any_of(node.outputs, has_distinct_elements);
}

// The nearest earlier nodes that read the tensors which `id` passes over, latest first.
std::vector<NodeId> siblings_of(const Dataflow& flow, NodeId id) {
  std::vector<NodeId> siblings;
  for (const View& input : flow[id].inputs) {
    if (input.is_index() || input.is_uniform() || !has_distinct_elements(input)) continue;
    const std::set<NodeId>& readers = flow.readers(input.buffer);
    auto reader = readers.find(id);
    for (int i = 0; i < kSiblingsTried && reader != readers.begin(); ++i) {
      siblings.push_back(*--reader);
    }
  }
  std::ranges::sort(siblings, std::greater());
  siblings.erase(std::unique(siblings.begin(), siblings.end()), siblings.end());
  return siblings;
}

// The place of the merged node, or kNoNode.
NodeId merge_with_one_of(Dataflow& flow, const Backend& backend, const std::vector<NodeId>& hosts,
                         NodeId guest, FusionLog& log) {
  for (const NodeId host : hosts) {
    if (is_anchor(flow[host])) continue;
    std::optional<Joined> joined = join(flow, backend, host, guest, log);
    if (!joined) continue;
    if (writes_few_long_rows(joined->node) && !writes_few_long_rows(flow[host]) &&
        !writes_few_long_rows(flow[guest])) {
      log.note({flow[host], flow[guest]},
               {KERF_RULE_COST, "one loop would have too few rows for the threads, and too long"});
      continue;
    }
    const NodeId place = joined->place;
    commit(flow, host, guest, std::move(*joined));
    return place;
  }
  return kNoNode;
}

}  // namespace

void merge_maps(Program& program, const Backend& backend, FusionLog& log) {
  Dataflow flow(program);
  for (const auto partners_of : {producers_of, siblings_of}) {
    for (NodeId id = 0; id < flow.size(); ++id) {
      if (!flow.is_live(id) || is_anchor(flow[id])) continue;
      for (NodeId guest = id; guest != kNoNode;) {
        guest = merge_with_one_of(flow, backend, partners_of(flow, guest), guest, log);
      }
    }
  }
}

}  // namespace kerf::impl
