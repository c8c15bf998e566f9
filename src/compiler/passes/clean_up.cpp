#include <utility>

#include "compiler/passes/passes.hpp"

namespace kerf::impl {
namespace {

// Whether the node is left with anything to write.
bool drop_unused_outputs(const Program& program, const std::vector<bool>& used, Node& node) {
  const size_t before = node.outputs.size();
  for (size_t i = before; i-- > 0;) {
    const BufferId buffer = node.outputs[i].buffer;
    if (used[buffer] && program.buffers[buffer].elements > 0) continue;
    node.outputs.erase(node.outputs.begin() + static_cast<ptrdiff_t>(i));
    node.expr.results.erase(node.expr.results.begin() + static_cast<ptrdiff_t>(i));
  }
  if (node.outputs.empty()) return false;
  if (node.outputs.size() != before) prune_expression(node);
  return element_count(node.space) > 0;
}

void drop_dead_nodes(Program& program) {
  std::vector<bool> used;
  used.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers) used.push_back(buffer.role == BufferRole::output);
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    if (drop_unused_outputs(program, used, *node)) {
      node->for_each_read([&](const View& view) { used[view.buffer] = true; });
    } else {
      node->outputs.clear();
    }
  }
  std::erase_if(program.nodes, [](const Node& node) { return node.outputs.empty(); });
}

// A node runs once or on every call as a whole, so all that it writes is constant or none is. A
// concatenation's buffer ties its writers together, and may pass that on to earlier nodes.
void mark_constants(Program& program) {
  // For each buffer, the nodes that name it, as a list linked through one vector.
  struct Mention {
    const Node* node;
    int previous;
  };
  std::vector<Mention> mentions;
  std::vector<int> last_mention(program.buffers.size(), -1);
  const auto mention = [&](const View& view, const Node& node) {
    const auto number = static_cast<int>(mentions.size());
    mentions.push_back({&node, std::exchange(last_mention[view.buffer], number)});
  };
  std::vector<BufferId> varying;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    Buffer& buffer = program.buffers[id];
    if (buffer.role == BufferRole::temporary) {
      buffer.constant = false;
    } else if (!buffer.constant) {
      varying.push_back(id);
    }
  }
  for (const Node& node : program.nodes) {
    for (const View& view : node.outputs) {
      Buffer& buffer = program.buffers[view.buffer];
      buffer.constant = buffer.role == BufferRole::temporary;
      mention(view, node);
    }
  }
  const auto vary = [&](const Node& node) {
    for (const View& view : node.outputs) {
      if (std::exchange(program.buffers[view.buffer].constant, false)) {
        varying.push_back(view.buffer);
      }
    }
  };
  for (const Node& node : program.nodes) {
    bool reads = false;
    node.for_each_read([&](const View& view) {
      mention(view, node);
      reads = true;
    });
    if (!reads) vary(node);
  }
  while (!varying.empty()) {
    const BufferId buffer = varying.back();
    varying.pop_back();
    for (int at = last_mention[buffer]; at >= 0; at = mentions[at].previous)
      vary(*mentions[at].node);
  }
}

}  // namespace

void clean_up(Program& program) {
  drop_dead_nodes(program);
  mark_constants(program);
}

}  // namespace kerf::impl
