// What the reference of one op sees, and the table of those references.
#pragma once

#include <functional>
#include <map>

#include "case/case.hpp"
#include "case/types.hpp"
#include "reference/array.hpp"
#include "reference/product.hpp"

namespace benchdnn {

// The typical error that f32 arithmetic leaves inside an op, before its result is rounded:
// kF32Roundoff * (relative * |result| + absolute).
struct Slack {
  double relative = 0;
  double absolute = 0;
  // The op folds many terms, so their order matters: results that are equal in exact arithmetic
  // may come out apart.
  bool folds = false;

  // Of a sum of `terms` values of typical size `term`, added one by one.
  static Slack of_sum(int64_t terms, double term);
};

// A reciprocal and a product may stand in for a division.
inline constexpr Slack kQuotient = {.relative = 1};
// Polynomial approximations. Those that are built from a difference lose accuracy near zero.
inline constexpr Slack kApproximation = {.relative = 2};
inline constexpr Slack kCancellingApproximation = {.relative = 2, .absolute = 1};

enum class Liberty : uint8_t { kKeepsF32, kSumsInOrder };

struct Call {
  struct Output {
    Array array;
    Slack slack;
  };

  const Op& op;
  const Op* reader = nullptr;  // the first op that reads the first output
  kerf_math_mode math_mode = KERF_MATH_STRICT;
  bool is_imitation = false;
  int sample = 0;                // the imitation's number
  bool inputs_are_exact = true;  // no rounding has touched them
  bool skips_hidden = false;     // what a mask of positions hides is left out of products
  bool asked_about_imitation = false;
  std::vector<Array> inputs;
  std::vector<Output> outputs;

  // Whether this pass imitates a careless but correct library, instead of being exact. An op that
  // never asks is computed once for all passes that give it the same inputs.
  bool imitates() {
    asked_about_imitation = true;
    return is_imitation;
  }

  // Whether this pass takes a liberty that seldom matters, as one further imitation in four does.
  bool takes_liberty(Liberty liberty) const;
  // How a product, a sum or a mean adds its terms in this pass.
  Summation summation() const;

  const Format& input_format(size_t port) const;
  const Format& output_format() const;
  bool has_input(size_t port) const { return port < inputs.size(); }
  const Array& input(size_t port) const;
  // Hands an input over, so that its memory can become the result.
  Array take(size_t port);
  // An operand of a matmul or convolution, as narrow as the math mode allows when imitating.
  Array factor(size_t port);
  Format factor_format(size_t port) const;
  // Where data_format puts the channels of the first input.
  int64_t channel_axis() const;
  // An input that is a list with one value for each channel, ready to broadcast.
  Array per_channel(size_t port) const;
  // A list of integers from an input if the op has that port, else from an attribute, else empty.
  Dims integers(size_t port, const std::string& attribute) const;
  // The dims of the first output, for an op whose other inputs leave them open.
  Dims result_dims(size_t port, const std::string& attribute, size_t rank) const;

  // Applies a step function. In every other imitation, what f32 could tip over an edge goes the
  // other way. The rest keep what a narrow type has rounded onto an edge.
  template <class Step>
  Array step_function(const Step& step, Array array, bool array_is_exact) {
    if (array_is_exact || !imitates() || sample % 2 != 0) return map(step, std::move(array));
    const double typical = array.root_mean_square();
    const auto tip = [&](double x) {
      // Several times the error of a long f32 sum, and far below the half step of an exact integer.
      const double doubt =
          std::min(64 * kF32Roundoff * (std::abs(x) + typical), 0.01 + kF32Roundoff * std::abs(x));
      if (!std::isfinite(x) || x == 0) return step(x);
      const double below = step(x - doubt);
      const double above = step(x + doubt);
      return below == above || step(x) == above ? below : above;
    };
    return map(tip, std::move(array));
  }

  // Gives a function from an element of these operands to its bits. Beyond 2^53 a double stands for
  // many integers, and an imitation takes any of them.
  std::function<uint64_t(double)> integer_reader(const Array& a, const Array& b);

  void give(Array array, Slack slack = {}) { outputs.push_back({std::move(array), slack}); }
};

// An op of one input. `function` also receives the named attributes.
template <class Function, class... Names>
auto unary(Function function, Slack slack = {}, Names... names) {
  return [=](Call& call) {
    const auto bound = [function, ... values = call.op.real(names)](double x) {
      return function(x, values...);
    };
    call.give(map(bound, call.take(0)), slack);
  };
}

// By op kind. Each family of ops adds its own.
using OpTable = std::map<std::string, std::function<void(Call&)>>;

void add_activation_ops(OpTable& table);
void add_arithmetic_ops(OpTable& table);
void add_attention_ops(OpTable& table);
void add_convolution_ops(OpTable& table);
void add_dropout_ops(OpTable& table);
void add_indexing_ops(OpTable& table);
void add_interpolation_ops(OpTable& table);
void add_matmul_ops(OpTable& table);
void add_movement_ops(OpTable& table);
void add_normalization_ops(OpTable& table);
void add_pool_ops(OpTable& table);
void add_quantization_ops(OpTable& table);
void add_reduction_ops(OpTable& table);

// Converts as TypeCast does.
Array cast(Call& call, Array array, const Format& from, const Format& to);
// The low bits of an integer, as a number of the given integer format.
double wrap(uint64_t bits, const Format& format);
inline uint64_t to_bits(double integer) {
  return integer >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(integer);
}

}  // namespace benchdnn
