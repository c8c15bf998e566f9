#include "compiler/passes/relocation.hpp"

#include <algorithm>
#include <utility>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl {
namespace {

// Each reader of a temporary may ask for a move, so the work is quadratic in this number.
constexpr size_t kMaxReaders = 32;

constexpr Refusal kSharedSource{KERF_RULE_READ_ELSEWHERE,
                                "the reader copies a result that is also wanted where it is"};
constexpr Refusal kCannotMove{KERF_RULE_LAYOUT,
                              "the reader copies, and the result cannot be made in the new place"};

bool keeps_unit_stride(const View& before, const View& after) {
  const auto axis = std::ranges::find(before.strides, 1) - before.strides.begin();
  return axis == before.rank() || after.strides[axis] == 1 || after.strides.back() == 1;
}

bool relocate_views(Node& node, const View& from, const View& to) {
  for (std::vector<View>* views : {&node.operands, &node.inputs, &node.outputs}) {
    for (View& view : *views) {
      if (view.buffer != from.buffer) continue;
      std::optional<View> moved = reindex(to, from, view);
      if (!moved) return false;
      if (views == &node.operands && !keeps_unit_stride(view, *moved)) return false;
      if (views == &node.outputs && has_epilogue(node) && !has_contiguous_rows(*moved))
        return false;
      view = std::move(*moved);
    }
  }
  return true;
}

}  // namespace

bool relocate(Dataflow& flow, const Backend& backend, const View& from, const View& to,
              NodeId skipped) {
  const Buffer& buffer = flow.program().buffers[from.buffer];
  if (buffer.role != BufferRole::temporary || flow.readers(from.buffer).size() > kMaxReaders ||
      from.count() != buffer.elements || !has_distinct_elements(from) ||
      !has_distinct_elements(to)) {
    return false;
  }
  std::vector<std::pair<NodeId, Node>> edits;
  for (const std::set<NodeId>* users : {&flow.writers(from.buffer), &flow.readers(from.buffer)}) {
    for (const NodeId id : *users) {
      if (id == skipped) continue;
      Node node = flow[id];
      if (!relocate_views(node, from, to) || !backend.takes(flow.program(), node)) return false;
      edits.emplace_back(id, std::move(node));
    }
  }
  for (auto& [id, node] : edits) flow.replace(id, std::move(node));
  return true;
}

// Last to first, so that each part of nested concatenations moves once.
void remove_copies(Program& program, const Backend& backend, FusionLog& log) {
  Dataflow flow(program);
  for (NodeId id = flow.size() - 1; id >= 0; --id) {
    if (!is_copy(flow[id])) continue;
    const View from = flow[id].inputs[0];
    const View to = flow[id].outputs[0];
    if (program.is_constant(from) != program.is_constant(to)) continue;
    // No node may read a buffer before the last of its writers has run.
    const bool is_shared = !flow.has_sole_reader(from) && flow.sole_writer(to) != id;
    if (!is_shared && relocate(flow, backend, from, to, id)) {
      flow.remove(id);
      continue;
    }
    for (const NodeId writer : flow.writers(from.buffer)) {
      log.note({flow[writer], flow[id]}, is_shared ? kSharedSource : kCannotMove);
    }
  }
}

}  // namespace kerf::impl
