// A partition as oneDNN shows it: with the caller's own descriptions, and a port for each use.
#pragma once

#include <memory>
#include <vector>

#include "compat/op.hpp"

namespace kerf::compat {

struct Partition {
  size_t id;
  dnnl_engine_kind_t engine_kind;
  MathMode math;
  Ops ops;
  std::vector<Description> inputs;
  std::vector<Description> outputs;
  partition supported;  // null if the caller must run the op
};

using Partitions = std::vector<std::shared_ptr<const Partition>>;

// For the ids of graphs and partitions.
size_t next_id();

// Each unsupported partition has one op.
Partitions cut(const Ops& ops, MathMode math, dnnl_engine_kind_t engine_kind, policy rule);

MathMode default_math_mode();

}  // namespace kerf::compat

struct dnnl_graph_partition {
  std::shared_ptr<const kerf::compat::Partition> shared;
};
