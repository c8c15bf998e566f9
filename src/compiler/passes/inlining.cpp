#include <algorithm>
#include <utility>

#include "compiler/passes/dataflow.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/reindex.hpp"
#include "compiler/passes/shared_rounding.hpp"

namespace kerf::impl {
namespace {

// How many operations are worth repeating in each reader, by what the map reads.
constexpr int kOperationsOnNoTensor = 12;
constexpr int kOperationsOnQuantized = 4;

bool is_cheap(const Node& node) {
  const View* tensor = nullptr;
  bool indexed = false;
  for (const View& input : node.inputs) {
    indexed = indexed || input.is_index();
    if (input.is_index() || input.is_uniform()) continue;
    if (tensor == nullptr ||
        without_broadcast(input).count() > without_broadcast(*tensor).count()) {
      tensor = &input;
    }
  }
  int operations = 0;
  for (const Instruction& instruction : node.expr.code) {
    if (is_expensive(instruction.opcode) && (tensor != nullptr || indexed)) return false;
    if (arity_of(instruction.opcode) > 0 && !is_tentative_rounding(instruction)) ++operations;
  }
  // An integer that is the same everywhere stays an input, in which attention can see a mask's
  // line.
  const bool is_uniform_integer =
      !indexed && !node.inputs.empty() && is_wide_integer(node.outputs[0].type);
  if (tensor == nullptr && is_uniform_integer) return operations == 0;
  if (tensor == nullptr) return operations <= kOperationsOnNoTensor;
  // Narrowing is best done before the value goes to memory.
  const int bits = bits_of(node.outputs[0].type);
  if (operations == 0) return bits_of(tensor->type) <= bits;
  const auto as_large = [&](const View& input) {
    return !input.is_index() && has_distinct_elements(input) && !is_quantized(input.type);
  };
  return is_quantized(tensor->type) && operations <= kOperationsOnQuantized &&
         (tensor->count() == 1 || std::ranges::none_of(node.inputs, as_large));
}

// Whether inlining moves the producer's work and repeats none of it.
bool is_read_once(const Dataflow& flow, NodeId producer, NodeId consumer, const View& read) {
  int reads = 0;
  flow[consumer].for_each_read(
      [&](const View& view) { reads += view.buffer == read.buffer ? 1 : 0; });
  return reads == 1 && flow.has_sole_reader(read) && has_distinct_elements(read) &&
         flow.is_constant(producer) == flow.is_constant(consumer);
}

std::optional<Node> with_inlined_input(Node node, int64_t input, const Node& producer) {
  const View& written = producer.outputs[0];
  View read = node.inputs[input];
  std::optional<std::vector<View>> views = reindex(producer.inputs, written, read);
  if (!views && refine_space(node, read, written)) views = reindex(producer.inputs, written, read);
  if (!views) return std::nullopt;

  const Expr old = std::exchange(node.expr, {});
  const std::vector<TermId> produced =
      node.expr.import(producer.expr, producer.expr.results, [&](TermId term) {
        const Instruction& instruction = producer.expr[term];
        return instruction.opcode == Opcode::input ? node.read((*views)[instruction.immediate])
                                                   : kNoTerm;
      });
  const TermId value = as_stored(node.expr, produced[0], written.type);
  node.expr.results = node.expr.import(old, old.results, [&](TermId term) {
    return old[term].opcode == Opcode::input && old[term].immediate == input ? value : kNoTerm;
  });
  prune_expression(node);
  add_ops(node.ops, producer.ops);
  return node;
}

class Inliner {
 public:
  Inliner(Program& program, const Backend& backend, bool only_cheap, FusionLog& log)
      : flow_(program), backend_(backend), only_cheap_(only_cheap), log_(log) {}

  void run() {
    for (NodeId id = 0; id < flow_.size(); ++id) {
      if (only_cheap_ && is_softmax(flow_[id])) continue;
      size_t rounds = 0;
      while (rounds < kMaxInputs && inline_one_input(id)) ++rounds;
    }
  }

 private:
  bool inline_one_input(NodeId id) {
    const Node& node = flow_[id];
    for (int64_t input = 0; input < std::ssize(node.inputs); ++input) {
      const NodeId writer = flow_.sole_writer(node.inputs[input]);
      if (writer == kNoNode || is_anchor(flow_[writer])) continue;
      const std::optional<Refusal> refusal = try_inlining(writer, id, input);
      if (!refusal) return true;
      // Between two maps, merging is the wider rule, and its answer stands.
      if (is_anchor(node)) log_.note({flow_[writer], node}, *refusal);
    }
    return false;
  }

  std::optional<Refusal> try_inlining(NodeId writer, NodeId id, int64_t input) {
    const Node& node = flow_[id];
    const Node& producer = flow_[writer];
    if (!is_elementwise(producer)) {
      return Refusal{KERF_RULE_REDUCTION, "the producer reduces, which an epilogue cannot"};
    }
    if (producer.outputs.size() != 1) {
      return Refusal{KERF_RULE_READ_ELSEWHERE, "the producer's loop has other results too"};
    }
    if (producer.expr.size() + node.expr.size() > kMaxTerms) return over_the_limits();
    const View& read = node.inputs[input];
    if (!is_cheap(producer) && (only_cheap_ || !is_read_once(flow_, writer, id, read))) {
      return flow_.has_sole_reader(read)
                 ? Refusal{KERF_RULE_COST, "the reader would compute each element many times"}
                 : Refusal{KERF_RULE_READ_ELSEWHERE, "the result is wanted elsewhere too"};
    }
    // The readers of a copy become readers of its source, and round as that does.
    std::optional<Node> rounded;
    if (may_stay_stored(flow_, node, read) && !is_copy(producer)) {
      round_for_readers(flow_.program(), rounded.emplace(producer), 0);
    }
    std::optional<Node> inlined = with_inlined_input(node, input, rounded ? *rounded : producer);
    if (!inlined) return kNoCommonLoop;
    simplify(flow_.program(), *inlined);
    if (!is_within_limits(*inlined)) return over_the_limits();
    if (!backend_.takes(flow_.program(), *inlined)) return kKernelDeclined;
    flow_.replace(id, std::move(*inlined));
    if (rounded) flow_.replace(writer, std::move(*rounded));
    return std::nullopt;
  }

  Dataflow flow_;
  const Backend& backend_;
  bool only_cheap_;
  FusionLog& log_;
};

}  // namespace

void inline_cheap_maps(Program& program, const Backend& backend) {
  FusionLog off(false);  // later passes try again
  Inliner(program, backend, true, off).run();
}

void inline_remaining_maps(Program& program, const Backend& backend, FusionLog& log) {
  Inliner(program, backend, false, log).run();
}

}  // namespace kerf::impl
