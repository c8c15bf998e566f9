// The passes of the pipeline. Each expects a program fresh from clean_up(), keeps its outputs, and
// may leave dead nodes behind. Those that fuse tell the log why they did not.
#pragma once

#include "compiler/backend.hpp"
#include "compiler/passes/fusion_log.hpp"
#include "ir/program.hpp"

namespace kerf::impl {

// Drops dead and empty nodes and unused outputs, and marks the constant temporaries.
void clean_up(Program& program);

// Gives matmuls and convolutions the quantised tensors behind their dequantised operands.
void absorb_dequantization(Program& program, const Backend& backend, FusionLog& log);

// Shrinks maps and matmuls to the rows, or other evenly spaced parts, that later nodes read.
void drop_unread_work(Program& program, const Backend& backend);

// Computes once what an elementwise map gives all along an axis, and has its readers broadcast it.
void drop_repeated_work(Program& program, const Backend& backend);

// Rewrites each expression by identities that hold for every value, and folds literals.
void simplify_expressions(Program& program, const Backend& backend);
void simplify(const Program& program, Node& node);

// Computes indices, copies, widening casts and dequantisation in each expression that reads them.
// A softmax is left whole.
void inline_cheap_maps(Program& program, const Backend& backend);
// The same for every reader, and for any elementwise map whose elements are read at most once.
void inline_remaining_maps(Program& program, const Backend& backend, FusionLog& log);

// Makes elementwise maps part of the epilogue of the anchor whose result they read.
void fuse_epilogues(Program& program, const Backend& backend, FusionLog& log);

// Turns matmul, softmax and matmul into one node.
void form_attention(Program& program, const Backend& backend, FusionLog& log);

// Has a value written where a copy would have moved it.
void remove_copies(Program& program, const Backend& backend, FusionLog& log);

// Merges maps with their producers, and then with others that read the same tensor.
void merge_maps(Program& program, const Backend& backend, FusionLog& log);

// Drops the tentative roundings of tensors that are not stored after all; see shared_rounding.hpp.
void drop_unstored_rounding(Program& program, const Backend& backend);

// Moves expensive terms that are repeated along an axis into small nodes.
void hoist_broadcast_work(Program& program, const Backend& backend);
// Turns the constant steps that begin an epilogue into one scale and one shift for each column.
void fold_epilogue_affine(Program& program, const Backend& backend);
// Moves terms that depend on constants alone into nodes that run once.
void hoist_constant_work(Program& program, const Backend& backend);

// Drops the roundings that a load or a store does anyway. No fusion may follow this.
void drop_implied_rounding(Program& program, const Backend& backend);

}  // namespace kerf::impl
