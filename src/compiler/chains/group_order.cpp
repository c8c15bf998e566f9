#include "compiler/chains/group_order.hpp"

#include <algorithm>
#include <set>

namespace kerf::impl {
namespace {

// For each node, the earlier ones that it must follow.
std::vector<std::vector<NodeId>> predecessors_in(const Program& program) {
  std::vector<std::vector<NodeId>> predecessors(program.nodes.size());
  std::vector<NodeId> last_writer(program.buffers.size(), kNoNode);
  std::vector<std::vector<NodeId>> readers(program.buffers.size());
  for (NodeId id = 0; id < std::ssize(program.nodes); ++id) {
    std::vector<NodeId>& earlier = predecessors[id];
    program.nodes[id].for_each_read([&](const View& view) {
      earlier.push_back(last_writer[view.buffer]);
      readers[view.buffer].push_back(id);
    });
    for (const View& view : program.nodes[id].outputs) {
      earlier.push_back(last_writer[view.buffer]);
      earlier.insert(earlier.end(), readers[view.buffer].begin(), readers[view.buffer].end());
      readers[view.buffer].clear();
      last_writer[view.buffer] = id;
    }
    std::erase(earlier, kNoNode);
  }
  return predecessors;
}

class GroupOrderer {
 public:
  GroupOrderer(const std::vector<std::vector<NodeId>>& predecessors, std::vector<NodeId>& leaders)
      : predecessors_(predecessors),
        leaders_(leaders),
        successors_(leaders.size()),
        members_(leaders.size()),
        waits_(leaders.size()),
        done_(leaders.size()) {
    for (NodeId id = 0; id < std::ssize(leaders); ++id) {
      for (const NodeId earlier : predecessors[id]) successors_[earlier].push_back(id);
      members_[leaders[id]].push_back(id);
    }
    for (NodeId id = 0; id < std::ssize(leaders); ++id) {
      if (leaders[id] == id) count_waits(id);
    }
  }

  std::vector<NodeId> run() {
    std::vector<NodeId> order;
    for (NodeId first = 0; first < std::ssize(leaders_);) {
      if (done_[first]) {
        ++first;
      } else if (!ready_.empty()) {
        order.push_back(ready_.extract(ready_.begin()).value());
        finish(order.back());
      } else {
        // All before the first node that waits have run, so only its own group holds it back.
        break_up(leaders_[first]);
      }
    }
    return order;
  }

 private:
  void count_waits(NodeId leader) {
    waits_[leader] = 0;
    for (const NodeId member : members_[leader]) {
      for (const NodeId earlier : predecessors_[member]) {
        if (!done_[earlier] && leaders_[earlier] != leader) ++waits_[leader];
      }
    }
    if (waits_[leader] == 0) ready_.insert(leader);
  }

  void finish(NodeId leader) {
    for (const NodeId member : members_[leader]) {
      done_[member] = true;
      for (const NodeId later : successors_[member]) {
        const NodeId group = leaders_[later];
        if (group != leader && --waits_[group] == 0) ready_.insert(group);
      }
    }
  }

  void break_up(NodeId leader) {
    const std::vector<NodeId> members = members_[leader];
    for (const NodeId member : members) {
      leaders_[member] = member;
      members_[member] = {member};
    }
    for (const NodeId member : members) count_waits(member);
  }

  const std::vector<std::vector<NodeId>>& predecessors_;
  std::vector<NodeId>& leaders_;
  std::vector<std::vector<NodeId>> successors_;
  std::vector<std::vector<NodeId>> members_;  // by leader
  std::vector<int> waits_;                    // by leader
  std::vector<bool> done_;
  std::set<NodeId> ready_;
};

}  // namespace

std::vector<NodeId> order_groups(const Program& program, std::vector<NodeId>& leaders) {
  const std::vector<std::vector<NodeId>> predecessors = predecessors_in(program);
  // The first run breaks up groups, but only after all else that could overtake their nodes has.
  GroupOrderer(predecessors, leaders).run();
  return GroupOrderer(predecessors, leaders).run();
}

}  // namespace kerf::impl
