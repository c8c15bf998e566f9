#include "reference/evaluate.hpp"

#include <cfloat>

#include "case/vectorized.hpp"
#include "data/random.hpp"
#include "reference/call.hpp"
#include "reference/hidden_scores.hpp"

namespace benchdnn {
namespace {

constexpr int kMostTurns = 10000;

const OpTable& op_table() {
  static const OpTable kTable = [] {
    OpTable table = {{"End", [](Call&) {}}, {"Assign", [](Call&) {}}};
    add_activation_ops(table);
    add_arithmetic_ops(table);
    add_attention_ops(table);
    add_convolution_ops(table);
    add_dropout_ops(table);
    add_indexing_ops(table);
    add_interpolation_ops(table);
    add_matmul_ops(table);
    add_movement_ops(table);
    add_normalization_ops(table);
    add_pool_ops(table);
    add_quantization_ops(table);
    add_reduction_ops(table);
    return table;
  }();
  return kTable;
}

void run_op(Call& call) {
  const Op& op = call.op;
  const auto found = op_table().find(op.kind);
  if (found == op_table().end()) {
    throw Failure(State::kUnimplemented, op.label() + ": the reference lacks this kind of op");
  }
  try {
    found->second(call);
    if (call.outputs.size() < op.outputs.size()) reject("it has too many outputs");
  } catch (const Failure& failure) {
    throw Failure(failure.state(), concat(op.label(), ": ", failure.what()));
  }
}

BENCHDNN_VECTORIZED bool are_representable(std::span<const double> values, Format format) {
  int64_t changed = 0;
  for (const double x : values) changed += round_float(x, format) == x ? 0 : 1;
  return changed == 0;
}

bool is_representable(const Array& array, const Format& format) {
  bool holds = true;
  const auto check_run = [&](const Run& run) {
    const double* first = array.data() + run.offsets[0];
    const int64_t step = run.steps[0];
    const int64_t piece = step == 1 ? run.count : 1;
    for (int64_t i = 0; holds && i < (step == 0 ? 1 : run.count); i += piece) {
      holds = are_representable({first + i * step, static_cast<size_t>(piece)}, format);
    }
  };
  for_each_run(array.dims(), {array.strides()}, check_run, false);
  return holds;
}

struct Errors {
  Format format;
  double relative;
  double absolute;
  uint64_t seed;
  uint64_t random_part;  // the mask of the bits that are rounded away at random
};

// The error is a function of the value, as in a real kernel: equal values stay equal.
BENCHDNN_VECTORIZED void spoil(std::span<double> values, Errors errors) {
  for (double& value : values) {
    const double x = value;
    const uint64_t bits = random_bits(errors.seed ^ std::bit_cast<uint64_t>(x));
    const double error = bell(bits) * (errors.relative * std::abs(x) + errors.absolute);
    auto moved = std::bit_cast<uint64_t>(std::abs(error) > 0 ? x + error : x);
    if (errors.random_part != 0) {
      moved = (moved + (random_bits(bits) & errors.random_part)) & ~errors.random_part;
    }
    const double rounded = round_float(std::bit_cast<double>(moved), errors.format);
    value = std::isfinite(x) ? rounded : x;
  }
}

// The same, with what a correct op may also do, though it seldom matters.
void spoil_freely(std::span<double> values, int64_t first_place, bool folds, const Errors& errors) {
  const bool flushes = errors.seed % 2 == 0;
  for (double& value : values) {
    const double x = value;
    Errors own = errors;
    if (folds) own.seed = random_bits(errors.seed + static_cast<uint64_t>(first_place++));
    spoil({&value, 1}, own);
    // Noise alone never gives an exact 0, as a difference or an underflow does.
    if (flushes && std::abs(x) < std::max<double>(3 * errors.absolute, FLT_MIN)) value = 0;
    // Partial sums can overflow with either sign.
    const double reach = (std::isfinite(x) ? std::abs(x) : 0) + errors.absolute / kF32Roundoff;
    if (folds && reach > FLT_MAX && !std::isnan(x)) {
      value = std::array{value, HUGE_VAL, -HUGE_VAL, std::nan("")}[own.seed % 4];
    }
  }
}

Array add_errors(Call::Output output, const Tensor& tensor, int sample) {
  const Format& format = format_of(tensor.type);
  // In one imitation each op rounds correctly, which noise would only match by chance.
  const bool is_ideal = sample == kFirstFurtherSample;
  if (is_ideal) output.slack = {};
  const bool has_slack = output.slack.relative > 0 || output.slack.absolute > 0;
  if (!format.is_float() || (!has_slack && is_representable(output.array, format))) {
    return std::move(output.array);
  }
  const Errors errors{.format = format,
                      .relative = output.slack.relative * kF32Roundoff,
                      .absolute = output.slack.absolute * kF32Roundoff,
                      .seed = random_bits(random_bits(tensor.id) + static_cast<uint64_t>(sample)),
                      .random_part = sample == 0 || is_ideal
                                         ? 0
                                         : (uint64_t{1} << (52 - format.fraction_bits)) - 1};
  Dims stored_dims;
  Array result = Array::prepare_map({&output.array, 1}, stored_dims);
  for_each_run(stored_dims, {output.array.strides()}, [&](const Run& run) {
    const double* from = output.array.data() + run.offsets[0];
    double* to = result.data() + run.index;
    for (int64_t i = 0; from != to && i < run.count; ++i) to[i] = from[i * run.steps[0]];
    const std::span values(to, run.count);
    if (sample < kFirstFurtherSample || !has_slack) return spoil(values, errors);
    spoil_freely(values, run.index, output.slack.folds, errors);
  });
  return result;
}

// A tensor's values in the exact pass, and then in each imitation.
using Passes = std::vector<Array>;

// One call for each pass, all of them run.
std::vector<Call> run_passes(const Call& blank, std::vector<Passes> inputs,
                             const std::vector<int>& samples, const HiddenScores& hidden) {
  std::vector<Call> calls;
  for (size_t pass = 0; pass <= samples.size(); ++pass) {
    Call call = blank;
    call.is_imitation = pass > 0;
    if (pass > 0) call.sample = samples[pass - 1];
    for (const Passes& input : inputs) {
      call.inputs.push_back(input[pass]);
      call.inputs_are_exact = call.inputs_are_exact && call.inputs.back().is(input[0]);
    }
    if (call.sample >= kFirstFurtherSample && call.sample % 3 == 0) hidden.skip_in(call);
    calls.push_back(std::move(call));
  }
  inputs.clear();
  for (Call& call : calls) {
    if (call.is_imitation && call.inputs_are_exact && !call.skips_hidden &&
        !calls[0].asked_about_imitation && call.summation() == Summation::kExact) {
      call.outputs = calls[0].outputs;
    } else {
      run_op(call);
    }
    call.inputs.clear();
  }
  return calls;
}

// By tensor id.
using Live = std::map<uint64_t, Passes>;

class Evaluator {
 public:
  Evaluator(const Case& graph, const Buffers& inputs, const std::vector<int>& samples)
      : math_mode_(graph.math_mode), inputs_(inputs), samples_(samples) {}

  int64_t elements = 0;

  // The graph's inputs are widened when they are first read. Every array that is not to be kept is
  // dropped after its last read.
  Live run(const std::vector<Op>& ops, Live live, const std::set<uint64_t>& kept) {
    std::map<uint64_t, size_t> reads_left;
    std::map<uint64_t, const Op*> readers;
    for (const uint64_t id : kept) reads_left[id] = 1;
    for (const Op& op : ops) {
      for (const Tensor& input : op.inputs) {
        ++reads_left[input.id];
        readers.emplace(input.id, &op);
      }
    }
    for (const Op& op : ops) {
      std::vector<Passes> operands;
      for (const Tensor& input : op.inputs) {
        if (!live.contains(input.id)) {
          live[input.id].assign(1 + samples_.size(), Array(inputs_.at(input.id)));
        }
        operands.push_back(live.at(input.id));
        elements += operands.back()[0].size();
        if (--reads_left[input.id] == 0) live.erase(input.id);
      }
      const Op* reader = op.outputs.empty() ? nullptr : readers[op.outputs[0].id];
      std::vector<Passes> outputs = op.kind == "If"      ? choose(op, operands)
                                    : op.kind == "While" ? repeat(op, operands)
                                                         : compute(op, reader, std::move(operands));
      for (size_t port = 0; port < op.outputs.size(); ++port) {
        elements += outputs.at(port)[0].size();
        const uint64_t id = op.outputs[port].id;
        if (reads_left[id] > 0) live[id] = std::move(outputs[port]);
      }
    }
    return live;
  }

 private:
  std::vector<Passes> compute(const Op& op, const Op* reader, std::vector<Passes> operands) {
    const Call blank{.op = op, .reader = reader, .math_mode = math_mode_};
    std::vector<Call> calls = run_passes(blank, std::move(operands), samples_, hidden_);
    if (!op.outputs.empty() && !samples_.empty() && samples_.back() >= kFirstFurtherSample) {
      hidden_.follow(op, calls[0].outputs[0].array);
    }
    std::vector<Passes> outputs(op.outputs.size());
    for (size_t port = 0; port < op.outputs.size(); ++port) {
      outputs[port].push_back(std::move(calls[0].outputs[port].array));
      for (size_t i = 0; i < samples_.size(); ++i) {
        outputs[port].push_back(
            add_errors(std::move(calls[i + 1].outputs[port]), op.outputs[port], samples_[i]));
      }
    }
    return outputs;
  }

  std::vector<Passes> run_nested(const Op& op, const std::string& name,
                                 const std::vector<Passes>& operands,
                                 const std::vector<Passes>& arguments) {
    const Nested& nested = op.graphs.at(name);
    Live live;
    for (size_t port = 0; port < operands.size(); ++port) live[op.inputs[port].id] = operands[port];
    for (size_t i = 0; i < arguments.size(); ++i) live[nested.parameters.at(i).id] = arguments[i];
    std::set<uint64_t> kept;
    for (const Tensor& result : nested.results) kept.insert(result.id);
    live = run(nested.ops, std::move(live), kept);
    std::vector<Passes> results;
    results.reserve(nested.results.size());
    for (const Tensor& result : nested.results) {
      if (!live.contains(result.id)) {
        reject(op.label(), ": its graph ", name, " gives tensor ", result.id,
               ", which is neither made there nor an input of the op");
      }
      results.push_back(live.at(result.id));
    }
    return results;
  }

  // No tolerance could cover both ways.
  static bool holds(const Op& op, const Passes& condition) {
    const auto is_true = [](const Array& value) { return *value.data() != 0; };
    if (std::ranges::any_of(condition, is_true) != std::ranges::all_of(condition, is_true)) {
      throw Failure(State::kMistrusted, op.label() + ": rounding can change its condition");
    }
    return is_true(condition[0]);
  }

  std::vector<Passes> choose(const Op& op, const std::vector<Passes>& operands) {
    return run_nested(op, holds(op, operands.at(0)) ? "then" : "else", operands, {});
  }

  std::vector<Passes> repeat(const Op& op, const std::vector<Passes>& operands) {
    std::vector<Passes> values(operands.begin(), operands.begin() + std::ssize(op.outputs));
    for (int turns = 0; holds(op, run_nested(op, "condition", operands, values).at(0)); ++turns) {
      if (turns == kMostTurns) reject(op.label(), " has not ended after ", turns, " turns");
      values = run_nested(op, "body", operands, values);
    }
    return values;
  }

  kerf_math_mode math_mode_;
  const Buffers& inputs_;
  const std::vector<int>& samples_;
  HiddenScores hidden_;
};

}  // namespace

Evaluation evaluate(const Case& graph, const Buffers& inputs, const std::vector<int>& samples) {
  std::map<uint64_t, uint64_t> value_of;  // by result
  for (const auto& [id, tensor] : graph.results()) value_of[id] = id;
  for (const Op& op : graph.ops) {
    if (op.kind == "Assign") value_of[op.inputs.at(0).id] = op.inputs.at(1).id;
  }
  std::set<uint64_t> kept;
  for (const auto& [id, value] : value_of) kept.insert(value);
  Evaluator evaluator(graph, inputs, samples);
  const Live live = evaluator.run(graph.ops, {}, kept);
  Evaluation evaluation{.imitations = std::vector<Results>(samples.size()),
                        .elements = evaluator.elements};
  for (const auto& [id, value] : value_of) {
    const Passes& passes = live.at(value);
    const Array& exact = evaluation.results[id] = passes[0].dense();
    for (size_t i = 0; i < samples.size(); ++i) {
      evaluation.imitations[i][id] = passes[i + 1].is(passes[0]) ? exact : passes[i + 1].dense();
    }
  }
  return evaluation;
}

std::vector<Array> evaluate(const Op& op, std::vector<Array> inputs) {
  Call call{.op = op, .inputs = std::move(inputs)};
  run_op(call);
  std::vector<Array> outputs;
  for (Call::Output& output : call.outputs) outputs.push_back(std::move(output.array));
  return outputs;
}

bool reference_knows(const std::string& kind) { return op_table().contains(kind); }

}  // namespace benchdnn
