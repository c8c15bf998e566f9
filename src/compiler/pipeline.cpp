#include "compiler/pipeline.hpp"

#include <array>

#include "compiler/passes/passes.hpp"

namespace kerf::impl {
namespace {

// Composites are taken whole before anything merges with them, and anchors choose their epilogues
// before maps merge with each other.
constexpr auto kFusionPasses = std::to_array<ProgramPass>({
    {"absorb_dequantization", absorb_dequantization,
     "Gives matmuls and convolutions the quantised tensors behind their operands."},
    {"drop_unread_work", drop_unread_work,
     "Leaves out the rows of a matmul or a map that nothing reads."},
    {"simplify_expressions", simplify_expressions,
     "Applies identities that hold for every value, and folds literals."},
    {"inline_cheap_maps", inline_cheap_maps,
     "Computes indices, copies, casts and dequantisation where they are read."},
    {"fuse_epilogues", fuse_epilogues,
     "Moves elementwise work into the matmul, convolution or pool before it."},
    {"form_attention", form_attention, "Turns matmul, softmax and matmul into one kernel."},
    {"remove_copies", remove_copies, "Writes a value where a copy would have moved it."},
    {"merge_maps", merge_maps, "Merges elementwise work and reductions into shared loops."},
    {"inline_remaining_maps", inline_remaining_maps,
     "Computes elementwise results that are read once where they are read."},
    {"hoist_broadcast_work", hoist_broadcast_work,
     "Computes once the costly terms that repeat along an axis."},
    {"fold_epilogue_affine", fold_epilogue_affine,
     "Turns an epilogue's first constant steps into one scale and one shift."},
    {"hoist_constant_work", hoist_constant_work,
     "Moves terms that depend on constants alone out of each execution."},
});
constexpr ProgramPass kLastPass{"drop_implied_rounding", drop_implied_rounding,
                                "Drops the roundings that a load or a store does anyway."};

}  // namespace

std::span<const ProgramPass> fusion_passes() { return kFusionPasses; }
const ProgramPass& last_pass() { return kLastPass; }

void optimize(Program& program, const Backend& backend, bool fuse, const PipelineSettings& settings,
              std::span<const Pass> hooks) {
  const auto run = [&](std::string_view name, const auto& pass) {
    if (!fuse || !settings.allows(name)) return;
    pass();
    clean_up(program);
  };
  clean_up(program);
  for (const ProgramPass& pass : kFusionPasses) run(pass.name, [&] { pass.run(program, backend); });
  for (const Pass& hook : hooks) {
    if (hook.stage == KERF_STAGE_BEFORE_BUILD)
      run(hook.name, [&] { hook.rewrite_program(program); });
  }
  run(kLastPass.name, [&] { kLastPass.run(program, backend); });
  if (settings.allows(kFoldConstants)) return;
  for (Buffer& buffer : program.buffers) {
    if (buffer.role == BufferRole::temporary) buffer.constant = false;
  }
}

}  // namespace kerf::impl
