#include "compiler/passes/fusion_log.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "compiler/passes/node_facts.hpp"

namespace kerf::impl {
namespace {

// Each pair once, and as an operand if it is one too. `is_piece` says that the producer fills only
// a part of the buffer.
void for_each_pair(Program& program,
                   const std::function<void(const NodePair& pair, bool is_piece)>& visit) {
  const Dataflow flow(program);
  for (const Node& reader : program.nodes) {
    std::set<NodeId> seen;
    for (const std::vector<View>* views : {&reader.operands, &reader.inputs}) {
      for (const View& view : *views) {
        if (view.is_index() || program.is_constant(view)) continue;
        const std::set<NodeId>& writers = flow.writers(view.buffer);
        for (const NodeId writer : writers) {
          if (!seen.insert(writer).second) continue;
          visit({flow[writer], reader, views == &reader.operands}, writers.size() > 1);
        }
      }
    }
  }
}

// What no node can express, and so no pass tries.
Refusal limit_of_nodes(const NodePair& pair, bool is_piece) {
  if (pair.is_operand) return {KERF_RULE_OPERAND, "the reader takes its operands from memory"};
  if (is_piece) return {KERF_RULE_LAYOUT, "the producer writes only a part of what is read"};
  if (is_anchor(pair.producer)) {
    if (!has_epilogue(pair.producer)) {
      return {KERF_RULE_NO_EPILOGUE, "a gather, scatter, scan or top K has no epilogue"};
    }
    if (is_anchor(pair.reader)) {
      return {KERF_RULE_TAKEN, "the reader is in the epilogue of another op"};
    }
    if (!is_elementwise(pair.reader)) {
      return {KERF_RULE_REDUCTION, "the reader reduces, which an epilogue cannot"};
    }
  }
  return {KERF_RULE_NO_PATTERN, "the two met only after the pass that could have fused them"};
}

}  // namespace

void FusionLog::add(const NodePair& pair, const Refusal& why) {
  if (pair.producer.ops.empty() || pair.reader.ops.empty()) return;
  notes_.push_back({pair.producer.ops.back(), pair.reader.ops.back(), pair.is_operand, why, pass_});
}

void FusionLog::note_each(Program& program, bool (*concerns)(const NodePair&), const Refusal& why) {
  if (!on_) return;
  for_each_pair(program, [&](const NodePair& pair, bool /*is_piece*/) {
    if (concerns(pair)) add(pair, why);
  });
}

std::vector<UnfusedPair> FusionLog::unfused_pairs(Program& program) const {
  std::multimap<int32_t, const Note*> by_reader;
  for (const Note& note : notes_) by_reader.emplace(note.reader_op, &note);
  std::vector<UnfusedPair> pairs;
  for_each_pair(program, [&](const NodePair& pair, bool is_piece) {
    const Note* latest = nullptr;
    for (const int32_t op : pair.reader.ops) {
      const auto [first, last] = by_reader.equal_range(op);
      for (auto entry = first; entry != last; ++entry) {
        const Note* note = entry->second;
        if (note->is_operand == pair.is_operand && (latest == nullptr || note > latest) &&
            std::ranges::binary_search(pair.producer.ops, note->producer_op)) {
          latest = note;
        }
      }
    }
    pairs.push_back({pair.producer.ops, pair.reader.ops,
                     latest != nullptr ? latest->why : limit_of_nodes(pair, is_piece),
                     latest != nullptr ? latest->pass : ""});
  });
  return pairs;
}

}  // namespace kerf::impl
