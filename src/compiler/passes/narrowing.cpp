// Passes that shrink a node's space. A classifier reads one token of its last layer, and a padding
// mask is the same for every query.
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

// Later passes count on a node filling its buffer.
View packed_like(const View& part, const View& whole) {
  return make_view(whole.buffer, whole.type, part.dims,
                   dense_strides(part.dims, memory_order(whole)));
}

// Shrinks the buffer to `to`, unless a read cannot be expressed there.
bool move_reads(Program& program, const std::vector<View*>& reads, const View& from,
                const View& to) {
  std::vector<View> moved;
  for (const View* read : reads) {
    std::optional<View> view = read->count() > 0 ? reindex(to, from, *read) : std::nullopt;
    if (!view) return false;
    moved.push_back(std::move(*view));
  }
  program.buffers[to.buffer].elements = without_broadcast(to).count();
  for (size_t i = 0; i < reads.size(); ++i) *reads[i] = std::move(moved[i]);
  return true;
}

void narrow(Program& program, const Backend& backend, Node& node, const std::vector<View*>& reads) {
  const auto is_large_or_empty = [&](const View* read) {
    const int64_t elements = program.buffers[read->buffer].elements;
    return read->count() == 0 ||
           count_along(read->dims, moving_axes(*read)) >= elements - (elements - 1) / 4;
  };
  if (reads.empty() || std::ranges::any_of(reads, is_large_or_empty)) return;
  const View whole = without_broadcast(node.outputs[0]);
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

  const View kept = without_broadcast(narrowed.outputs[0]);
  const View packed = packed_like(kept, whole);
  narrowed.outputs[0] = broadcast(packed, narrowed.space);
  if (backend.takes(program, narrowed) && move_reads(program, reads, kept, packed))
    node = std::move(narrowed);
}

void compute_once(Program& program, Node& node, const std::vector<View*>& reads) {
  const View& whole = node.outputs[0];
  AxisMask moving = 0;
  for (const View& input : node.inputs) moving |= moving_axes(input);
  if ((moving_axes(whole) & ~moving) == 0) return;
  Node narrowed = node;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if ((moving & axis_bit(axis)) == 0) keep_only(narrowed, axis, {});
  }
  narrowed.outputs[0] = packed_like(narrowed.outputs[0], whole);
  if (move_reads(program, reads, whole, broadcast(narrowed.outputs[0], whole.dims)))
    node = std::move(narrowed);
}

// Last to first, calls `shrink` with each node that alone fills one temporary, which is not
// constant, and with the views that read it.
template <class Shrink>
void for_each_filler(Program& program, Shrink shrink) {
  std::vector<std::vector<View*>> reads(program.buffers.size());
  std::vector<bool> is_operand(program.buffers.size());
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    const View& written = node->outputs[0];
    const Buffer& buffer = program.buffers[written.buffer];
    if (node->outputs.size() == 1 && buffer.role == BufferRole::temporary && !buffer.constant &&
        count_along(written.dims, moving_axes(written)) == buffer.elements) {
      shrink(*node, reads[written.buffer], is_operand[written.buffer]);
    }
    for (std::vector<View>* views : {&node->operands, &node->inputs}) {
      for (View& view : *views) {
        if (view.is_index()) continue;
        reads[view.buffer].push_back(&view);
        if (views == &node->operands) is_operand[view.buffer] = true;
      }
    }
  }
}

}  // namespace

void drop_unread_work(Program& program, const Backend& backend) {
  for_each_filler(program, [&](Node& node, const std::vector<View*>& reads, bool /*is_operand*/) {
    narrow(program, backend, node, reads);
  });
}

void drop_repeated_work(Program& program, const Backend& /*backend*/) {
  // An anchor is fastest with operands that are stored whole.
  for_each_filler(program, [&](Node& node, const std::vector<View*>& reads, bool is_operand) {
    if (!is_operand && is_elementwise(node)) compute_once(program, node, reads);
  });
}

}  // namespace kerf::impl
