// oneDNN looks at shapes only when it compiles, and may be given others then. Kerf cannot hold
// shapes that contradict each other, so such a graph goes without any.
#pragma once

#include "compat/op.hpp"

namespace kerf::compat {

// Gives what `use` makes of the graph. Either of the two may be the one to find a contradiction.
template <class Use>
auto with_lenient_graph(const Ops& ops, MathMode math, const Describe& describe, const Use& use) {
  try {
    return use(make_graph(ops, math, describe));
  } catch (const error& failure) {
    if (failure.status() == status::out_of_memory) throw;
    return use(make_graph(ops, math, without_shape));
  }
}

}  // namespace kerf::compat
