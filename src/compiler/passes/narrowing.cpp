// A classifier reads one token of its last layer, and so needs little of that layer's work.
#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"

namespace kerf::impl {
namespace {

// Evenly spaced positions along one axis.
struct Positions {
  int64_t first = 0;
  int64_t last = 0;
  int64_t step = 0;  // 0 for one position

  int64_t count() const { return step == 0 ? 1 : (last - first) / step + 1; }
  void include(const Positions& more) {
    step = std::gcd(std::gcd(step, more.step), more.first - first);
    first = std::min(first, more.first);
    last = std::max(last, more.last);
  }
};

// For each axis of `written`, which is dense, positions that hold all that `read` names.
std::vector<Positions> positions_read(const View& written, const View& read) {
  std::vector<Positions> positions(written.dims.size());
  const Dims order = memory_order(written);
  int64_t carry = 0;
  for (int i = order.rank() - 1; i >= 0; --i) {
    const int64_t size = written.dims[order[i]];
    const int64_t unit = written.strides[order[i]];
    if (unit == 0) continue;
    const int64_t first = read.offset / unit % size;
    Positions along{first, first + carry, carry > 0 ? 1 : 0};
    for (int axis = 0; axis < read.rank(); ++axis) {
      const int64_t step = read.strides[axis] / unit % size;
      along.last += step * (read.dims[axis] - 1);
      along.step = std::gcd(along.step, step);
    }
    carry = along.last / size;
    positions[order[i]] = carry > 0 ? Positions{0, size - 1, 1} : along;
  }
  return positions;
}

// A matmul keeps its columns, so that plans go on sharing its packed weights.
AxisMask independent_axes(const Node& node) {
  if (node.as<MatMul>() != nullptr) return axis_bit(node.space.rank() - 1) - 1;
  return node.as<Map>() != nullptr ? moving_axes(node.outputs[0]) & ~reduced_axes(node) : 0;
}

void keep_only(Node& node, int axis, const Positions& positions) {
  const auto cut = [&](View& view) {
    view = slice(view, axis, positions.first, positions.count());
    view.strides[axis] *= positions.step;
  };
  std::ranges::for_each(node.inputs, cut);
  cut(node.outputs[0]);
  if (node.as<MatMul>() != nullptr) {
    cut(node.operands[0]);
    if (axis < node.space.rank() - 2) cut(node.operands[1]);
  }
  node.space[axis] = positions.count();
}

void narrow(Program& program, const Backend& backend, Node& node, const std::vector<View*>& reads) {
  const View whole = without_broadcast(node.outputs[0]);
  const Buffer& buffer = program.buffers[whole.buffer];
  const auto is_large = [&](const View* read) {
    return 4 * without_broadcast(*read).count() > 3 * buffer.elements;
  };
  if (buffer.role != BufferRole::temporary || buffer.constant || reads.empty() ||
      whole.count() != buffer.elements || std::ranges::any_of(reads, is_large) ||
      std::ranges::any_of(reads, [](const View* read) { return read->count() == 0; })) {
    return;
  }
  std::vector<Positions> needed = positions_read(whole, *reads[0]);
  for (const View* read : reads) {
    const std::vector<Positions> more = positions_read(whole, *read);
    for (size_t axis = 0; axis < needed.size(); ++axis) needed[axis].include(more[axis]);
  }
  Node narrowed = node;
  const AxisMask axes = independent_axes(node) & moving_axes(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if ((axes & axis_bit(axis)) != 0) keep_only(narrowed, axis, needed[axis]);
  }
  if (narrowed.space == node.space) return;

  // Later passes count on a node filling its buffer.
  const View kept = without_broadcast(narrowed.outputs[0]);
  const View packed =
      make_view(whole.buffer, whole.type, kept.dims, dense_strides(kept.dims, memory_order(whole)));
  std::vector<View> moved;
  for (const View* read : reads) {
    std::optional<View> view = reindex(packed, kept, *read);
    if (!view) return;
    moved.push_back(std::move(*view));
  }
  narrowed.outputs[0] = broadcast(packed, narrowed.space);
  if (!backend.takes(program, narrowed)) return;
  program.buffers[whole.buffer].elements = packed.count();
  for (size_t i = 0; i < reads.size(); ++i) *reads[i] = std::move(moved[i]);
  node = std::move(narrowed);
}

}  // namespace

void drop_unread_work(Program& program, const Backend& backend) {
  std::vector<std::vector<View*>> reads(program.buffers.size());
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    if (node->outputs.size() == 1) narrow(program, backend, *node, reads[node->outputs[0].buffer]);
    for (std::vector<View>* views : {&node->operands, &node->inputs}) {
      for (View& view : *views) {
        if (!view.is_index()) reads[view.buffer].push_back(&view);
      }
    }
  }
}

}  // namespace kerf::impl
