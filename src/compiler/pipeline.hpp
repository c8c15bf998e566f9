// The last stage of the one pipeline, which every back end shares. See compiler/stages/ for the
// rest.
#pragma once

#include <span>
#include <string_view>

#include "compiler/backend.hpp"
#include "ir/pipeline_settings.hpp"
#include "ir/program.hpp"
#include "patterns/pass.hpp"

namespace kerf::impl {

class FusionLog;
struct NodePair;

// A pass over ops, whose switch also decides whether a program's constant nodes run only once.
inline constexpr std::string_view kFoldConstants = "fold_constants";

struct ProgramPass {
  std::string_view name;
  void (*run)(Program&, const Backend&, FusionLog&);
  std::string_view description;
  // The pairs of nodes that it would have decided on, for when it is switched off.
  bool (*concerns)(const NodePair&) = nullptr;
};
// A back end's own passes run between these two.
std::span<const ProgramPass> fusion_passes();
const ProgramPass& last_pass();

// Rewrites the program into fewer and cheaper nodes with the same outputs. Afterwards no node is
// dead or has an empty output, and each temporary that is computed from constants alone is marked
// constant. Without `fuse`, every node keeps its own expression and only that clean-up is done.
void optimize(Program& program, const Backend& backend, bool fuse,
              const PipelineSettings& settings = {}, std::span<const Pass> hooks = {},
              FusionLog* log = nullptr);

}  // namespace kerf::impl
