// Makes one node of two: the step that epilogue fusion and the merging of maps share.
#pragma once

#include <optional>
#include <vector>

#include "compiler/backend.hpp"
#include "compiler/passes/fusion_log.hpp"

namespace kerf::impl {

// The nodes that write what `id` reads in its expression, latest first.
std::vector<NodeId> producers_of(const Dataflow& flow, NodeId id);

// Two views that say which points of the two spaces correspond.
struct Link {
  View host;
  View guest;
};

// The guest, a map, restated over the host's space.
std::optional<Node> translated(const Node& guest, const Link& link);

struct Joined {
  Node node;
  NodeId place = kNoNode;  // the host's or the guest's
};

// The node that does the work of `host` and of the later map `guest`, in the host's space. The two
// must pass over one tensor element by element, or the guest over a reduced result of the host.
// There is none if the order of the nodes forbids it, if it would be over the limits, or if the
// back end does not take it. The log is told which.
std::optional<Joined> join(const Dataflow& flow, const Backend& backend, NodeId host, NodeId guest,
                           FusionLog& log);

void commit(Dataflow& flow, NodeId host, NodeId guest, Joined joined);

}  // namespace kerf::impl
