#include "compiler/passes/join.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/relocation.hpp"

namespace kerf::impl {
namespace {

// A map's result may follow the layout of another input than the anchor's result. It then gets the
// anchor's layout, if its readers can follow.
bool make_rows_contiguous(Dataflow& flow, const Backend& backend, const View& view) {
  const View dense = make_view(view.buffer, view.type, view.dims, dense_strides(view.dims));
  return relocate(flow, backend, view, dense, kNoNode);
}

bool fuse(Dataflow& flow, const Backend& backend, NodeId anchor, NodeId map, FusionLog& log) {
  std::optional<Joined> joined = join(flow, backend, anchor, map, log);
  if (!joined) return false;
  bool relocated = false;
  for (const View& output : joined->node.outputs) {
    if (has_contiguous_rows(output)) continue;
    if (!make_rows_contiguous(flow, backend, output)) {
      log.note({flow[anchor], flow[map]},
               {KERF_RULE_LAYOUT, "the epilogue would not write contiguous rows"});
      return false;
    }
    relocated = true;
  }
  if (relocated) {
    joined = join(flow, backend, anchor, map, log);
    if (!joined) return false;
  }
  commit(flow, anchor, map, std::move(*joined));
  return true;
}

}  // namespace

void fuse_epilogues(Program& program, const Backend& backend, FusionLog& log) {
  Dataflow flow(program);
  for (NodeId id = 0; id < flow.size(); ++id) {
    // A copy is better removed than made a second output.
    if (!is_elementwise(flow[id]) || is_copy(flow[id])) continue;
    for (const NodeId producer : producers_of(flow, id)) {
      if (has_epilogue(flow[producer]) && fuse(flow, backend, producer, id, log)) break;
    }
  }
}

}  // namespace kerf::impl
