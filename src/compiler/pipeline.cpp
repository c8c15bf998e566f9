#include "compiler/pipeline.hpp"

#include <array>

#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"

namespace kerf::impl {
namespace {

template <void (*kRun)(Program&, const Backend&)>
void unlogged(Program& program, const Backend& backend, FusionLog& /*log*/) {
  kRun(program, backend);
}

bool feeds_dequantized(const NodePair& pair) {
  return pair.is_operand && composite_of(pair.producer) == Composite::dequantize &&
         (pair.reader.as<MatMul>() != nullptr || pair.reader.as<Convolution>() != nullptr);
}
bool could_be_epilogue(const NodePair& pair) {
  return has_epilogue(pair.producer) && is_elementwise(pair.reader) && !is_copy(pair.reader);
}
bool weighs_by_softmax(const NodePair& pair) {
  return pair.is_operand && is_softmax(pair.producer) && pair.reader.as<MatMul>() != nullptr;
}
bool is_copied(const NodePair& pair) { return is_copy(pair.reader); }
bool are_maps(const NodePair& pair) { return !is_anchor(pair.producer) && !is_anchor(pair.reader); }
bool feeds_epilogue(const NodePair& pair) {
  return !pair.is_operand && is_elementwise(pair.producer) && is_anchor(pair.reader);
}

// Composites are taken whole before anything merges with them, and anchors choose their epilogues
// before maps merge with each other.
constexpr auto kFusionPasses = std::to_array<ProgramPass>({
    {"absorb_dequantization", absorb_dequantization,
     "Gives matmuls and convolutions the quantised tensors behind their operands.",
     feeds_dequantized},
    {"drop_unread_work", unlogged<drop_unread_work>,
     "Leaves out the rows of a matmul or a map that nothing reads."},
    {"simplify_expressions", unlogged<simplify_expressions>,
     "Applies identities that hold for every value, and folds literals."},
    {"inline_cheap_maps", unlogged<inline_cheap_maps>,
     "Computes indices, copies, casts and dequantisation where they are read."},
    {"drop_repeated_work", unlogged<drop_repeated_work>,
     "Computes once what a map gives all along an axis."},
    {"fuse_epilogues", fuse_epilogues,
     "Moves elementwise work into the matmul, convolution or pool before it.", could_be_epilogue},
    {"form_attention", form_attention, "Turns matmul, softmax and matmul into one kernel.",
     weighs_by_softmax},
    {"remove_copies", remove_copies, "Writes a value where a copy would have moved it.", is_copied},
    {"merge_maps", merge_maps, "Merges elementwise work and reductions into shared loops.",
     are_maps},
    {"inline_remaining_maps", inline_remaining_maps,
     "Computes elementwise results that are read once where they are read.", feeds_epilogue},
    {"drop_unstored_rounding", unlogged<drop_unstored_rounding>,
     "Leaves a bf16 or f16 tensor with several readers unrounded, if one kernel holds them all."},
    {"hoist_broadcast_work", unlogged<hoist_broadcast_work>,
     "Computes once the costly terms that repeat along an axis."},
    {"fold_epilogue_affine", unlogged<fold_epilogue_affine>,
     "Turns an epilogue's first constant steps into one scale and one shift."},
    {"hoist_constant_work", unlogged<hoist_constant_work>,
     "Moves terms that depend on constants alone out of each execution."},
});
constexpr ProgramPass kLastPass{"drop_implied_rounding", unlogged<drop_implied_rounding>,
                                "Drops the roundings that a load or a store does anyway."};

}  // namespace

std::span<const ProgramPass> fusion_passes() { return kFusionPasses; }
const ProgramPass& last_pass() { return kLastPass; }

void optimize(Program& program, const Backend& backend, bool fuse, const PipelineSettings& settings,
              std::span<const Pass> hooks, FusionLog* log) {
  FusionLog off(false);
  FusionLog& notes = log != nullptr ? *log : off;
  const auto run = [&](std::string_view name, const auto& pass) {
    if (!fuse || !settings.allows(name)) return;
    pass();
    clean_up(program);
  };
  clean_up(program);
  if (!fuse) {
    notes.note_each(program, [](const NodePair&) { return true; },
                    {KERF_RULE_POLICY, "force_large_partition switches fusion off"});
  }
  for (const ProgramPass& pass : kFusionPasses) {
    notes.begin(pass.name);
    run(pass.name, [&] { pass.run(program, backend, notes); });
    if (fuse && pass.concerns != nullptr && !settings.allows(pass.name)) {
      notes.note_each(program, pass.concerns, {KERF_RULE_SWITCHED_OFF, "the pass is switched off"});
    }
  }
  for (const Pass& hook : hooks) {
    if (hook.stage == KERF_STAGE_BEFORE_BUILD)
      run(hook.name, [&] { hook.rewrite_program(program); });
  }
  run(kLastPass.name, [&] { kLastPass.run(program, backend, notes); });
  if (settings.allows(kFoldConstants)) return;
  for (Buffer& buffer : program.buffers) {
    if (buffer.role == BufferRole::temporary) buffer.constant = false;
  }
}

}  // namespace kerf::impl
