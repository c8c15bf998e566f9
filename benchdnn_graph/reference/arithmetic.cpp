// Elementwise arithmetic on floats and integers, comparisons and logic.
#include "reference/call.hpp"

namespace benchdnn {
namespace {

template <class Function>
auto binary(Function function, Slack slack = {}) {
  return [=](Call& call) { call.give(map(function, call.take(0), call.take(1)), slack); };
}

template <class Function>
auto rounding(Function function) {
  return [=](Call& call) {
    call.give(call.step_function(function, call.take(0), call.inputs_are_exact));
  };
}

// Python's %, where C's takes the sign of the dividend.
template <class Number>
Number floored(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double floor_divide(double x, double y) {
  if (y == 0) return x / y;
  const double remainder = std::fmod(x, y);
  return std::rint((x - remainder) / y) - (floored(remainder, y) == remainder ? 0 : 1);
}

bool truncates(const Op& op) { return op.choice("mode", "floor") == "trunc"; }

void add_floats(OpTable& table) {
  table["Abs"] = unary([](double x) { return std::abs(x); });
  table["Neg"] = unary(std::negate<>());
  table["Square"] = unary([](double x) { return x * x; });
  table["Sqrt"] = unary([](double x) { return std::sqrt(x); }, kQuotient);
  table["Rsqrt"] = unary([](double x) { return 1 / std::sqrt(x); }, kQuotient);
  table["Reciprocal"] = unary([](double x) { return 1 / x; }, kQuotient);
  table["Exp"] = unary([](double x) { return std::exp(x); }, kApproximation);
  table["Log"] = unary([](double x) { return std::log(x); }, kCancellingApproximation);
  table["Sin"] = unary([](double x) { return std::sin(x); }, kCancellingApproximation);
  table["Cos"] = unary([](double x) { return std::cos(x); }, kCancellingApproximation);
  table["Erf"] = unary([](double x) { return std::erf(x); }, kCancellingApproximation);
  table["Pow"] =
      unary([](double x, double beta) { return std::pow(x, beta); }, kApproximation, "beta");
  table["Round"] = rounding([](double x) { return std::rint(x); });
  table["Floor"] = rounding([](double x) { return std::floor(x); });
  table["Ceil"] = rounding([](double x) { return std::ceil(x); });

  table["Add"] = binary(std::plus<>());
  table["Subtract"] = binary(std::minus<>());
  table["Multiply"] = binary(std::multiplies<>());
  table["Divide"] = binary(std::divides<>(), kQuotient);
  table["Maximum"] = binary([](double x, double y) { return larger(x, y); });
  table["Minimum"] = binary([](double x, double y) { return smaller(x, y); });
  table["SquaredDifference"] = binary([](double x, double y) { return (x - y) * (x - y); }, {1});
  table["Power"] = binary([](double x, double y) { return std::pow(x, y); }, kApproximation);
  table["FloorDivide"] = binary(floor_divide);
  table["Remainder"] = [](Call& call) {
    const auto remainder = [by_c = truncates(call.op)](double x, double y) {
      return by_c ? std::fmod(x, y) : floored(std::fmod(x, y), y);
    };
    call.give(map(remainder, call.take(0), call.take(1)));
  };
  table["BiasAdd"] = [](Call& call) {
    call.give(map(std::plus<>(), call.input(0), call.per_channel(1)));
  };
}

// Unsigned results wrap around. An op of one input gets it twice.
using IntegerRule = uint64_t (*)(int64_t x, int64_t y);

uint64_t negate(int64_t x, int64_t /*unused*/) { return 0 - static_cast<uint64_t>(x); }
uint64_t quotient(int64_t x, int64_t y) { return y == 0 ? 0 : y == -1 ? negate(x, x) : x / y; }
int64_t remainder_of(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

uint64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 == 0 ? 1 : base;
  uint64_t result = 1;
  for (uint64_t square = base; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return result;
}

void compute_integers(Call& call, IntegerRule rule) {
  const Format& format = call.input_format(0);
  const auto bits_of = call.integer_reader(call.input(0), call.inputs.back());
  const auto compute = [&](double x, double y) {
    return wrap(rule(static_cast<int64_t>(bits_of(x)), static_cast<int64_t>(bits_of(y))), format);
  };
  call.give(map(compute, call.input(0), call.inputs.back()));
}

void add_integers(OpTable& table) {
  const auto extend = [&](const char* kind, IntegerRule rule, IntegerRule truncating = nullptr) {
    table[kind] = [=, for_floats = table.at(kind)](Call& call) {
      if (!call.input_format(0).is_wide_integer()) return for_floats(call);
      compute_integers(call, truncating != nullptr && truncates(call.op) ? truncating : rule);
    };
  };
  extend("Neg", negate);
  extend("Abs", [](int64_t x, int64_t) -> uint64_t { return x < 0 ? negate(x, x) : x; });
  extend("Add", [](int64_t x, int64_t y) { return static_cast<uint64_t>(x) + y; });
  extend("Subtract", [](int64_t x, int64_t y) { return static_cast<uint64_t>(x) - y; });
  extend("Multiply", [](int64_t x, int64_t y) { return static_cast<uint64_t>(x) * y; });
  extend("Divide", quotient);
  extend("FloorDivide", [](int64_t x, int64_t y) {
    return quotient(x, y) - (floored(remainder_of(x, y), y) == remainder_of(x, y) ? 0 : 1);
  });
  extend(
      "Remainder", [](int64_t x, int64_t y) -> uint64_t { return floored(remainder_of(x, y), y); },
      [](int64_t x, int64_t y) -> uint64_t { return remainder_of(x, y); });
  extend("Power", power);
}

void add_logic(OpTable& table) {
  table["Equal"] = binary(std::equal_to<>());
  table["NotEqual"] = table["LogicalXor"] = binary(std::not_equal_to<>());
  table["Less"] = binary(std::less<>());
  table["LessEqual"] = binary(std::less_equal<>());
  table["Greater"] = binary(std::greater<>());
  table["GreaterEqual"] = binary(std::greater_equal<>());
  table["LogicalAnd"] = table.at("Minimum");
  table["LogicalOr"] = table.at("Maximum");
  table["LogicalNot"] = unary([](double x) { return 1 - x; });
  table["Select"] = [](Call& call) {
    const auto select = [](double condition, double x, double y) { return condition != 0 ? x : y; };
    call.give(map(select, call.take(0), call.take(1), call.take(2)));
  };
}

}  // namespace

void add_arithmetic_ops(OpTable& table) {
  add_floats(table);
  add_integers(table);
  add_logic(table);
}

}  // namespace benchdnn
