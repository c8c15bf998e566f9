// Attention for training, which reaches a back end as a chain of several nodes.
#include <algorithm>
#include <cmath>

#include "backend/gpu/cuda/cudnn/heads.hpp"
#include "backend/gpu/cuda/staging.hpp"
#include "compiler/chains/score_chain.hpp"
#include "compiler/passes/node_facts.hpp"
#include "compiler/passes/reindex.hpp"
#include "ir/softmax.hpp"

namespace kerf::impl::cuda::cudnn {
namespace {

void require(bool holds, const char* otherwise = "the chain is not attention as it knows it") {
  if (!holds) fail(KERF_UNSUPPORTED, otherwise);
}

// The chain's expression as a map's, in which each product is an input that names no buffer.
Node map_of(const ScoreChain& chain) {
  Node map{.space = chain.space, .expr = chain.expr};
  map.inputs.assign(chain.products.size(),
                    make_view(kNoBuffer, DataType::f32, chain.space, Dims(chain.space.size(), 0)));
  map.inputs.insert(map.inputs.end(), chain.inputs.begin(), chain.inputs.end());
  return map;
}

// The arguments of a term that must have this opcode.
std::array<TermId, 3> arguments(const Expr& expr, TermId term, Opcode opcode) {
  const Instruction& instruction = expr[unrounded(expr, term)];
  require(instruction.opcode == opcode);
  return instruction.args;
}

// An input that has one value for each query, as [batch..., Sq, 1].
View row_values(const Node& map, TermId term) {
  require(map.expr[term].opcode == Opcode::input);
  const View& view = map.inputs[map.expr[term].immediate];
  require(!view.is_index() && is_floating(view.type) && view.strides.back() == 0);
  return slice(view, view.rank() - 1, 0, 1);
}

// The softmax of `scores` and its log-sum-exp, as SoftMax is lowered. Terms are unique, so those
// of a chain that computes just this come back.
std::pair<TermId, TermId> softmax_terms(Expr& expr, TermId scores, bool inf_as_zero) {
  const SoftmaxTerms softmax({expr, scores}, inf_as_zero);
  return {softmax.probability().id_in(expr), softmax.log_sum_exp().id_in(expr)};
}

std::string add_forward(gpu::Schedule& schedule, const Library& library, const ScoreChain& chain) {
  const WeightedSum& sum = chain.sums[0];
  const auto peak = std::ranges::find(chain.expr.code, Opcode::reduce_max, &Instruction::opcode);
  require(!sum.over_queries && peak != chain.expr.code.end() && chain.outputs.size() == 1 &&
          chain.outputs[0].type == DataType::f32 && chain.outputs[0].strides.back() == 0);
  const TermId scores = peak->args[0];
  Expr expr = chain.expr;
  const std::pair given(unrounded(expr, sum.weights), expr.results[0]);
  const bool inf_as_zero = given == softmax_terms(expr, scores, true);
  require(inf_as_zero || given == softmax_terms(expr, scores, false));

  Node map = map_of(chain);
  map.expr = {};
  map.expr.results = map.expr.import(expr, {scores}, [&](TermId term) {
    const bool is_product = expr[term].opcode == Opcode::input && expr[term].immediate == 0;
    return is_product ? map.expr.accumulator() : kNoTerm;
  });
  prune_expression(map);
  require(!map.expr.has_reduction());
  Node node = sum.node;
  node.primitive = Attention{map.expr, inf_as_zero};
  node.operands = {chain.products[0].queries, chain.products[0].keys, sum.node.operands[0]};
  node.operands.insert(node.operands.end(), map.inputs.begin(), map.inputs.end());
  node.ops = chain.summary.ops;
  node.primitive_flops = chain.summary.primitive_flops;
  return add_attention(schedule, library, node,
                       slice(chain.outputs[0], chain.space.rank() - 1, 0, 1));
}

void collect_factors(Expr& expr, TermId term, std::vector<TermId>& factors) {
  term = unrounded(expr, term);
  const Opcode opcode = expr[term].opcode;
  if (opcode != Opcode::mul && opcode != Opcode::div) return factors.push_back(term);
  const auto [a, b, unused] = expr[term].args;
  collect_factors(expr, a, factors);
  if (opcode == Opcode::div) return factors.push_back(reciprocal(expr, b));
  collect_factors(expr, b, factors);
}

// O, if `sums` holds each row's sum of O * dO. cuDNN computes that itself.
View forward_result(const Program& program, const View& sums, const View& gradient) {
  constexpr const char* kOtherwise = "it needs the sum of O * dO to be made in the same partition";
  for (const Node& node : program.nodes) {
    const auto output = std::ranges::find(node.outputs, sums.buffer, &View::buffer);
    if (output == node.outputs.end()) continue;
    const Instruction& total = node.expr[node.expr.results[output - node.outputs.begin()]];
    require(total.opcode == Opcode::reduce_sum &&
                count_along(node.space, reduced_axes(node)) == gradient.dims.back(),
            kOtherwise);
    const Instruction& product = node.expr[unrounded(node.expr, total.args[0])];
    const std::array factors{product.args[0], product.args[1]};
    const auto is_input = [&](TermId term) { return node.expr[term].opcode == Opcode::input; };
    require(product.opcode == Opcode::mul && std::ranges::all_of(factors, is_input), kOtherwise);
    for (const int side : {0, 1}) {
      const View& own = node.inputs[node.expr[factors[side]].immediate];
      const View& other = node.inputs[node.expr[factors[1 - side]].immediate];
      if (other.is_index() || !is_one_to_one(own, gradient)) continue;
      const auto moved = reindex(std::vector{other, *output}, own, gradient);
      if (moved && (*moved)[1] == broadcast(sums, gradient.dims)) return (*moved)[0];
    }
  }
  fail(KERF_UNSUPPORTED, kOtherwise);
}

// P = exp(scores - statistics) and dS = P * (dO V^T - sums) * scale. Then dQ = dS K, dK = dS^T Q
// and dV = P^T dO.
struct Backward {
  std::array<const WeightedSum*, 3> gradients{};  // dQ, dK and dV
  TermId product = kNoTerm;                       // Q K^T
  TermId scores = kNoTerm;
  std::vector<TermId> scales;  // the other factors of dS
  View q, k, v, gradient, statistics, sums;
};

Backward match_backward(const ScoreChain& chain, Node& map) {
  Expr& expr = map.expr;
  require(chain.outputs.empty(), "it cannot also write the scores or their gradient");
  require(!expr.has_reduction(), "it needs the forward pass's result and statistics");
  Backward pass;
  for (const WeightedSum& sum : chain.sums) {
    const bool weighs_by_p = expr[unrounded(expr, sum.weights)].opcode == Opcode::exp;
    pass.gradients[weighs_by_p ? 2 : sum.over_queries ? 1 : 0] = &sum;
  }
  const auto [dq, dk, dv] = pass.gradients;
  require(dq != nullptr && dk != nullptr && dv != nullptr && dv->over_queries &&
          unrounded(expr, dq->weights) == unrounded(expr, dk->weights));
  const TermId p = unrounded(expr, dv->weights);
  const auto shifted = arguments(expr, expr[p].args[0], Opcode::sub);
  pass.scores = shifted[0];
  pass.statistics = row_values(map, shifted[1]);

  collect_factors(expr, dq->weights, pass.scales);
  const auto is_difference = [&](TermId term) { return expr[term].opcode == Opcode::sub; };
  require(std::erase(pass.scales, p) == 1 &&
          std::ranges::count_if(pass.scales, is_difference) == 1);
  const auto centred = expr[*std::ranges::find_if(pass.scales, is_difference)].args;
  std::erase_if(pass.scales, is_difference);
  const Instruction& second = expr[unrounded(expr, centred[0])];
  require(second.opcode == Opcode::input && second.immediate < 2);
  pass.sums = row_values(map, centred[1]);

  const ScoreProduct& first = chain.products[1 - second.immediate];
  pass.q = first.queries;
  pass.k = first.keys;
  pass.gradient = chain.products[second.immediate].queries;
  pass.v = chain.products[second.immediate].keys;
  require(dq->node.operands[0] == pass.k && dk->node.operands[0] == pass.q &&
          dv->node.operands[0] == pass.gradient);
  const auto is_first = [&](const Instruction& leaf) {
    return leaf.opcode == Opcode::input && leaf.immediate == 1 - second.immediate;
  };
  pass.product = static_cast<TermId>(std::ranges::find_if(expr.code, is_first) - expr.code.begin());
  require(pass.product < expr.size() &&
          !expr.needed_by({pass.scores})[unrounded(expr, centred[0])]);
  return pass;
}

// A term that is the same everywhere, spelled out from the partition's inputs. Passes may have
// moved some of its uses, and not others, into maps of their own.
std::string spelling_of(const Program& program, const Node& node, TermId term, int depth = 0) {
  constexpr int kDeepest = 6;
  require(depth <= kDeepest);
  const Instruction& value = node.expr[term];
  if (value.opcode == Opcode::input) {
    const View& view = node.inputs[value.immediate];
    require(!view.is_index() && view.is_uniform());
    for (const Node& maker : program.nodes) {
      const auto output = std::ranges::find(maker.outputs, view.buffer, &View::buffer);
      if (output == maker.outputs.end() || !is_elementwise(maker) || view.type != DataType::f32 ||
          program.buffers[view.buffer].elements != 1) {
        continue;
      }
      return spelling_of(program, maker, maker.expr.results[output - maker.outputs.begin()],
                         depth + 1);
    }
    return concat("%", view.buffer, "+", view.offset);
  }
  std::string text = concat(value.opcode, value.immediate, "(");
  for (int i = 0; i < arity_of(value.opcode); ++i)
    text += spelling_of(program, node, value.args[i], depth + 1) + ",";
  return text + ")";
}

// Whether dS has the factor that the scores have.
bool scales_alike(const Program& program, const Scores& scores,
                  const std::vector<TermId>& factors) {
  if (factors.empty()) return scores.number(scores.scale) == 1.0F;
  return factors.size() == 1 && spelling_of(program, scores.map, factors[0]) ==
                                    spelling_of(program, scores.map, scores.scale);
}

// No second kernel could redo this pass cheaply, so it is stated exactly: a hidden score is
// multiplied by 0, and its fill is added. Returns those factors, if there are any.
TermId fold_masks(Scores& scores, Causal& causal) {
  if (scores.masks.empty()) return kNoTerm;
  const Scores::Mask& first = scores.masks[0];
  if (scores.masks.size() == 1 && scores.number(first.fill) == -INFINITY &&
      first.causal == Causal::top_left) {
    causal = first.causal;
    return kNoTerm;
  }
  Term keep = 1.0F;
  Term bias = scores.bias == kNoTerm ? Term(0.0F) : scores.term(scores.bias);
  for (const Scores::Mask& mask : scores.masks) {
    keep = scores.masked(mask, keep, 0.0F);
    bias = scores.masked(mask, bias, scores.term(mask.fill));
  }
  scores.bias = bias.id_in(scores.map.expr);
  return keep.id_in(scores.map.expr);
}

std::string add_backward(gpu::Schedule& schedule, const Library& library, const ScoreChain& chain) {
  Node map = map_of(chain);
  Backward pass = match_backward(chain, map);
  View result = forward_result(schedule.program(), pass.sums, pass.gradient);
  require_vectors({pass.q, pass.k, pass.v, pass.gradient, result});
  const DataType type = pass.q.type;
  Scores scores(std::move(map), pass.product, pass.scores);
  require(scales_alike(schedule.program(), scores, pass.scales),
          "the scores and their gradient have different scales");
  Causal causal = Causal::none;
  const TermId keep = fold_masks(scores, causal);
  // There it scores the padding of the last tile as 0, which can overflow and make dQ NaN.
  const int64_t keys = chain.space.back();
  const bool hides_padding = causal != Causal::none && scores.bias == kNoTerm &&
                             chain.space[chain.space.rank() - 2] <= keys;
  require(keys % 128 != 64 || hides_padding, "its gradient is faulty over this many keys");

  std::vector<View> gradients;
  for (const WeightedSum* sum : pass.gradients) {
    const Node& node = sum->node;
    for (const View& output : node.outputs) {
      if (output.type != type) return concat("it gives ", type, ", not ", output.type);
    }
    gradients.push_back(is_bare(node) ? node.outputs[0]
                                      : add_result(schedule, type, node.space, chain.summary));
  }
  Heads heads(schedule,
              {pass.q, pass.k, pass.v, pass.gradient, gradients[0], gradients[1], gradients[2]}, 0);
  const auto read_term = [&](TermId term, DataType stored) {
    return term == kNoTerm ? kAbsent : heads.read_scores(scores.evaluate(schedule, term, stored));
  };
  std::vector<View> written = gradients;
  heads.graph.operations = {
      {Function::attention_backward,
       {heads.read(pass.q), heads.read(pass.k), heads.read(pass.v), heads.read_scale(scores),
        read_term(scores.bias, DataType::f32), read_term(keep, type), heads.read(result),
        heads.read(pass.gradient), heads.read_statistics(pass.statistics)},
       {heads.write(written[0], false), heads.write(written[1], false),
        heads.write(written[2], false)}}};
  heads.graph.causal = causal;
  heads.add_job(library, "cudnn attention backward", chain.summary, std::nullopt);
  heads.finish();
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!is_bare(pass.gradients[i]->node))
      add_epilogue(schedule, pass.gradients[i]->node, gradients[i]);
  }
  return "";
}

}  // namespace

std::string add_chain(gpu::Schedule& schedule, const Library& library, const ScoreChain& chain) {
  if (chain.products.size() == 1 && chain.sums.size() == 1)
    return add_forward(schedule, library, chain);
  require(chain.products.size() == 2 && chain.sums.size() == 3);
  return add_backward(schedule, library, chain);
}

}  // namespace kerf::impl::cuda::cudnn
