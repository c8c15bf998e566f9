// From a partition and concrete shapes to a plan.
#pragma once

#include <span>
#include <vector>

#include "compiler/compile_cache.hpp"
#include "compiler/plan.hpp"
#include "ops/subgraph.hpp"

namespace kerf::impl {

struct Compiled {
  // In the subgraph's order, with type, dims and layout filled in.
  std::vector<LogicalTensor> inputs;
  std::vector<LogicalTensor> outputs;
  Plan plan;
  // What the passes ran with, so that an explanation can run them again. Null if none did.
  const Backend* backend = nullptr;
  bool fuses = true;
};

struct CompileRequest {
  const Subgraph& subgraph;
  std::span<const LogicalTensor> inputs;  // in any order
  std::span<const LogicalTensor> outputs;
  const Backend& backend;
  kerf_engine_kind engine_kind = KERF_ENGINE_CPU;
  bool force_large_partition = false;
};

// Compiles ops by itself, and uses the engine's own back end for all else. Its plans stay out of
// the compile cache, which would keep its library loaded.
class OutsideBackend : public Backend {
 public:
  // Throws KERF_UNSUPPORTED if it does not take the subgraph whole.
  virtual std::shared_ptr<const Compiled> compile(const CompileRequest& request) const = 0;
};

PortLayouts number_layouts(std::span<const LogicalTensor> inputs,
                           std::span<const LogicalTensor> outputs);

// For any back end, and any subgraph: one that it cannot compile is an Error.
std::shared_ptr<const Compiled> compile(const CompileRequest& request);
std::shared_ptr<const Compiled> compile(const CompileRequest& request, CompileCache& cache);

}  // namespace kerf::impl
