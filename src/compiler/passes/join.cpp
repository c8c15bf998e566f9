#include "compiler/passes/join.hpp"

#include <algorithm>
#include <functional>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"
#include "compiler/passes/shared_rounding.hpp"

namespace kerf::impl {
namespace {

constexpr Refusal kNotElementByElement{
    KERF_RULE_LAYOUT, "the reader does not pass over the result once, element by element"};

// The guest can move up to the host if all else that it reads is written by then. The host can
// sink to the guest if nothing between them reads its results.
NodeId common_place(const Dataflow& flow, NodeId host, NodeId guest) {
  bool can_rise = true;
  flow[guest].for_each_read([&](const View& view) {
    const std::set<NodeId>& writers = flow.writers(view.buffer);
    if (!writers.empty() && *writers.rbegin() > host) can_rise = false;
  });
  if (can_rise) return host;
  const bool can_sink = std::ranges::all_of(flow[host].outputs, [&](const View& view) {
    const std::set<NodeId>& readers = flow.readers(view.buffer);
    return readers.empty() || *readers.begin() >= guest;
  });
  return can_sink ? guest : kNoNode;
}

std::optional<Link> find_link(const Node& host, const Node& guest) {
  for (const std::vector<View>* views : {&host.outputs, &host.inputs}) {
    for (const View& own : *views) {
      for (const View& read : guest.inputs) {
        if (own.is_index() || own.buffer != read.buffer) continue;
        const bool may_be_reduced = views == &host.outputs && is_elementwise(guest);
        if (is_one_to_one(read, may_be_reduced ? without_broadcast(own) : own)) {
          return Link{own, read};
        }
      }
    }
    if (is_anchor(host)) break;
  }
  return std::nullopt;
}

bool share_reduced_axes(Node& host, const Node& guest) {
  const AxisMask axes = reduced_axes(guest);
  if (axes == 0) return true;
  const AxisMask own = reduced_axes(host);
  const bool same = count_along(host.space, own ^ axes) == 1;
  if (!is_elementwise(host) && !same) return false;
  host.primitive = Map{axes};
  return true;
}

// Fails if the guest reads a result of the host anywhere but at the point that writes it.
bool append_expression(const Dataflow& flow, Node& host, const Node& guest) {
  std::vector<TermId> inputs;
  for (const View& view : guest.inputs) {
    const auto written = std::ranges::find(host.outputs, view);
    if (written != host.outputs.end()) {
      const size_t output = written - host.outputs.begin();
      if (may_stay_stored(flow, guest, view)) round_for_readers(flow.program(), host, output);
      inputs.push_back(as_stored(host.expr, host.expr.results[output], view.type));
    } else if (std::ranges::find(host.outputs, view.buffer, &View::buffer) == host.outputs.end()) {
      inputs.push_back(host.read(view));
    } else {
      return false;
    }
  }
  const std::vector<TermId> results =
      host.expr.import(guest.expr, guest.expr.results, [&](TermId term) {
        const Instruction& instruction = guest.expr[term];
        return instruction.opcode == Opcode::input ? inputs[instruction.immediate] : kNoTerm;
      });
  host.expr.results.insert(host.expr.results.end(), results.begin(), results.end());
  host.outputs.insert(host.outputs.end(), guest.outputs.begin(), guest.outputs.end());
  return true;
}

void drop_outputs_read_only_by(const Dataflow& flow, NodeId guest, Node& node) {
  for (auto i = std::ssize(node.outputs) - 1; i >= 0; --i) {
    const View& view = node.outputs[i];
    if (!flow.has_sole_reader(view) || !flow.readers(view.buffer).contains(guest)) continue;
    node.outputs.erase(node.outputs.begin() + i);
    node.expr.results.erase(node.expr.results.begin() + i);
  }
}

}  // namespace

std::optional<Node> translated(const Node& guest, const Link& link) {
  std::optional<std::vector<View>> inputs = reindex(guest.inputs, link.guest, link.host);
  std::optional<std::vector<View>> outputs = reindex(guest.outputs, link.guest, link.host);
  if (!inputs || !outputs) return std::nullopt;
  AxisMask reduced = 0;
  if (!is_elementwise(guest)) {
    // The first element of each row stays put exactly along the axes that are reduced.
    const std::optional<View> rows =
        reindex(held_along(link.guest, reduced_axes(guest)), link.guest, link.host);
    if (!rows) return std::nullopt;
    reduced = moving_axes(link.host) & ~moving_axes(*rows);
    const int64_t row_length = count_along(guest.space, reduced_axes(guest));
    if (reduced == 0 || count_along(link.host.dims, reduced) != row_length) return std::nullopt;
  }
  return Node{.primitive = Map{reduced},
              .space = link.host.dims,
              .expr = guest.expr,
              .inputs = std::move(*inputs),
              .outputs = std::move(*outputs)};
}

std::vector<NodeId> producers_of(const Dataflow& flow, NodeId id) {
  std::vector<NodeId> producers;
  for (const View& input : flow[id].inputs) {
    const NodeId writer = flow.sole_writer(input);
    if (writer != kNoNode && std::ranges::find(producers, writer) == producers.end()) {
      producers.push_back(writer);
    }
  }
  std::ranges::sort(producers, std::greater());
  return producers;
}

std::optional<Joined> join(const Dataflow& flow, const Backend& backend, NodeId host, NodeId guest,
                           FusionLog& log) {
  const auto refuse = [&](const Refusal& why) {
    log.note({flow[host], flow[guest]}, why);
    return std::nullopt;
  };
  if (flow.is_constant(host) != flow.is_constant(guest)) return std::nullopt;
  if (flow[host].expr.size() + flow[guest].expr.size() > kMaxTerms)
    return refuse(over_the_limits());
  const NodeId place = common_place(flow, host, guest);
  if (place == kNoNode) {
    return refuse({KERF_RULE_CYCLE, "another step runs between the two, and neither can pass it"});
  }
  std::optional<Link> link = find_link(flow[host], flow[guest]);
  if (!link) return refuse(kNotElementByElement);

  Node node = flow[host];
  std::optional<Node> moved = translated(flow[guest], *link);
  if (!moved && refine_space(node, link->host, link->guest)) moved = translated(flow[guest], *link);
  if (!moved) return refuse(kNoCommonLoop);
  if (!share_reduced_axes(node, *moved)) {
    return refuse({KERF_RULE_REDUCTION, "the two reduce along different axes"});
  }
  if (!append_expression(flow, node, *moved)) return refuse(kNotElementByElement);
  drop_outputs_read_only_by(flow, guest, node);
  simplify(flow.program(), node);
  if (!is_within_limits(node)) return refuse(over_the_limits());
  if (!backend.takes(flow.program(), node)) return refuse(kKernelDeclined);
  return Joined{std::move(node), place};
}

void commit(Dataflow& flow, NodeId host, NodeId guest, Joined joined) {
  add_ops(joined.node.ops, flow[guest].ops);
  flow.remove(joined.place == host ? guest : host);
  flow.replace(joined.place, std::move(joined.node));
}

}  // namespace kerf::impl
