// A named rewrite at one stage of the pipeline. Kerf's own and a back end's are alike.
#pragma once

#include <kerf/c/pipeline.h>

#include <cstdint>
#include <functional>
#include <string>

namespace kerf::impl {

struct Program;
struct Subgraph;

// Gives an id that no op or tensor of the whole graph has.
using NewId = std::function<uint64_t()>;

struct Pass {
  std::string name;  // by which users switch it off
  kerf_stage stage = KERF_STAGE_ORIGINAL;
  std::string description;
  // At every stage but the last of Kerf's own back ends. It keeps the outputs, reads no other
  // inputs, leaves the ops in an order that can be run, and says whether it changed anything.
  std::function<bool(Subgraph& subgraph, const NewId& new_id)> rewrite_ops;
  // At the last stage, under the rules of compiler/passes/passes.hpp.
  std::function<void(Program& program)> rewrite_program;
};

}  // namespace kerf::impl
