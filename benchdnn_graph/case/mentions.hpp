// A tensor is described once for each op that touches it, so a change must reach each mention.
#pragma once

#include <algorithm>
#include <functional>

#include "case/case.hpp"

namespace benchdnn {

inline void for_each_mention(std::vector<Op>& ops, const std::function<void(Tensor&)>& visit) {
  for (Op& op : ops) {
    std::ranges::for_each(op.inputs, visit);
    std::ranges::for_each(op.outputs, visit);
    for (auto& [name, nested] : op.graphs) {
      std::ranges::for_each(nested.parameters, visit);
      std::ranges::for_each(nested.results, visit);
      for_each_mention(nested.ops, visit);
    }
  }
}

}  // namespace benchdnn
