#include "backend/cpu/attention/attention.hpp"

#include <algorithm>
#include <span>

namespace kerf::impl::cpu {
namespace {

// Each tile of queries reads a head's K and V again. Where other heads lie between its rows, those
// share a part of the cache's sets, and the processor fetches their neighbours in vain.
bool gains_from_copy(const Node& node, const View& matrices) {
  constexpr int64_t kManyQueries = 512;
  const int rows = matrices.rank() - 2;
  // A mask could hide most of a KV cache.
  return node.space[rows] >= kManyQueries && matrices.dims[rows] <= 2 * node.space[rows] &&
         matrices.strides[rows] > matrices.dims.back();
}

}  // namespace

bool attention_takes(const Node& node) {
  return std::all_of(node.operands.begin(), node.operands.begin() + 3,
                     [](const View& view) { return is_floating(view.type) && view.count() > 0; });
}

void schedule_attention(Schedule& schedule, const Node& node) {
  // The tiled step puts queries in lanes, and too few leave most lanes idle.
  const int64_t queries = node.space[node.space.rank() - 2];
  const int64_t lanes = block_io(schedule.machine().isa).lanes;
  // Nor does it split the keys, so few queries over many keys would leave most threads idle.
  const int64_t tasks =
      element_count({node.space.begin(), node.space.end() - 2}) * ceil_div(queries, lanes);
  const int64_t keys = node.operands[1].dims[node.space.rank() - 2];
  const bool is_decoding = queries * 4 < lanes * 3 || (2 * tasks <= schedule.machine().threads &&
                                                       queries <= 64 && keys >= 16 * queries);
  if (is_decoding) return schedule.add(make_decoding_attention_job(node, schedule.machine()));
  Node tiled = node;
  for (View& operand : std::span(tiled.operands).subspan(1, 2)) {
    if (gains_from_copy(node, operand)) operand = schedule.stage(operand, {operand.type});
  }
  schedule.add(make_tiled_attention_job(tiled, schedule.machine()));
}

}  // namespace kerf::impl::cpu
