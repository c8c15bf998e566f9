// Activations and their gradients.
#include <numbers>

#include "reference/call.hpp"

namespace benchdnn {
namespace {

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

// Lambdas, so that each is compiled into its loop.
constexpr auto kSigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
constexpr auto kClamp = [](double x, double low, double high) {
  return smaller(larger(x, low), high);
};
constexpr auto kLeak = [](double x, double slope) { return x < 0 ? slope * x : x; };

double softplus(double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }

// tanh(log(1 + e^x)), with the logarithm cancelled.
double tanh_of_softplus(double x) {
  const double power = std::exp(std::min(x, 40.0));
  return power * (power + 2) / (power * (power + 2) + 2);
}

double normal_distribution(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
// (1 + tanh(u)) / 2 is the sigmoid of 2u.
double tanh_distribution(double x) {
  return kSigmoid(2 * kGeluSlope * x * (1 + kGeluCubic * x * x));
}

// Beyond this, the slopes of GELU and Mish have reached their limits of 0 and 1.
double within_curve(double x) { return kClamp(x, -1000, 1000); }

bool uses_tanh(const Op& op) { return op.choice("mode", "gelu_erf") == "gelu_tanh"; }

Array slope_of(const Call& call) {
  const Array& source = call.input(0);
  const Array& slope = call.input(1);
  const bool by_channel =
      slope.rank() == 1 && source.rank() > 1 && call.op.flag("per_channel_broadcast", true);
  // The gradient has no attribute to say so, and then a slope that fits only the last axis is its.
  const bool fits = by_channel && slope.size() == source.dims()[call.channel_axis()];
  return fits || (by_channel && call.op.kind == "PReLU") ? call.per_channel(1) : slope;
}

void add_forward(OpTable& table) {
  table["ReLU"] = unary([](double x) { return larger(x, 0); });
  table["LeakyReLU"] = unary(kLeak, {}, "alpha");
  table["Clamp"] = unary(kClamp, {}, "min", "max");
  table["Sigmoid"] = unary(kSigmoid, kCancellingApproximation);
  table["Tanh"] = unary([](double x) { return std::tanh(x); }, kCancellingApproximation);
  table["Elu"] = unary([](double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; },
                       kCancellingApproximation, "alpha");
  table["Mish"] = unary([](double x) { return x * tanh_of_softplus(x); }, kCancellingApproximation);
  table["HardSwish"] =
      unary([](double x) { return x * kClamp(x + 3, 0, 6) / 6; }, kCancellingApproximation);
  table["HardSigmoid"] =
      unary([](double x, double alpha, double beta) { return kClamp(alpha * x + beta, 0, 1); },
            kCancellingApproximation, "alpha", "beta");
  table["GELU"] = [](Call& call) {
    const auto distribution = uses_tanh(call.op) ? tanh_distribution : normal_distribution;
    call.give(map([=](double x) { return x * distribution(x); }, call.take(0)),
              kCancellingApproximation);
  };
  table["SoftPlus"] = [](Call& call) {
    const double beta = call.op.real("beta", 1);
    call.give(map([beta](double x) { return softplus(beta * x) / beta; }, call.take(0)),
              kCancellingApproximation);
  };
  table["PReLU"] = [](Call& call) { call.give(map(kLeak, call.input(0), slope_of(call))); };
}

// Gives diff_dst times the derivative, which is a function of the first input.
template <class Derivative>
void chain(Call& call, const Derivative& derivative, Slack slack = {}) {
  slack.absolute *= call.input(1).root_mean_square();
  call.give(map([&](double x, double gradient) { return gradient * derivative(x); }, call.take(0),
                call.take(1)),
            slack);
}

// Where the function is flat, not even an infinite gradient gets through.
void chain_piecewise(Call& call, Array derivative, Slack slack = {}) {
  slack.absolute *= call.input(1).root_mean_square();
  const auto multiply = [](double slope, double gradient) {
    const double product = slope * gradient;
    return std::isnan(product) && slope == 0 ? 0 : product;
  };
  call.give(map(multiply, std::move(derivative), call.take(1)), slack);
}

double one_if(bool condition) { return static_cast<int>(condition); }

bool uses_dst(const Call& call) { return call.op.flag("use_dst", true); }

void add_piecewise_gradients(OpTable& table) {
  table["AbsBackward"] = [](Call& call) {
    chain_piecewise(call,
                    map([](double x) { return one_if(x > 0) - one_if(x < 0); }, call.take(0)));
  };
  table["ReLUBackward"] = [](Call& call) {
    chain_piecewise(call, map([](double x) { return one_if(x > 0); }, call.take(0)));
  };
  table["ClampBackward"] = [](Call& call) {
    const auto inside = [low = call.op.real("min"), high = call.op.real("max")](double x) {
      return one_if(x > low) * one_if(x < high);
    };
    chain_piecewise(call, map(inside, call.take(0)));
  };
  table["HardSigmoidBackward"] = [](Call& call) {
    const double alpha = call.op.real("alpha");
    const double beta = call.op.real("beta");
    // On a corner itself, f32 is exact and nothing tips.
    const auto from_edge = [=](double x) { return 0.5 - std::abs(alpha * x + beta - 0.5); };
    chain_piecewise(call, call.step_function([=](double room) { return alpha * one_if(room > 0); },
                                             map(from_edge, call.take(0)), false));
  };
  table["HardSwishBackward"] = [](Call& call) {
    const auto derivative = [](double x) { return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5; };
    chain_piecewise(call, map(derivative, call.take(0)), kCancellingApproximation);
  };
  table["PReLUBackward"] = [](Call& call) {
    const Array& source = call.input(0);
    const Array& gradient = call.input(2);
    const Array slope = slope_of(call);
    const auto scale = [](double x, double a, double dy) {
      return dy * (one_if(x > 0) + one_if(!(x > 0)) * a);
    };
    call.give(map(scale, source, slope, gradient));
    const auto add = [](double sum, double x, double dy) { return x > 0 ? sum : sum + dy * x; };
    call.give(fold(slope.dims(), 0, add, source, gradient).reshaped(call.input(1).dims()),
              Slack::of_sum(terms_per_element(slope.dims(), source),
                            source.root_mean_square() * gradient.root_mean_square()));
  };
}

void gelu_gradient(Call& call) {
  const auto by_erf = [](double given) {
    const double x = within_curve(given);
    return normal_distribution(x) + x * std::exp(-x * x / 2) * kGeluSlope / 2;
  };
  const auto by_tanh = [](double given) {
    const double x = within_curve(given);
    const double p = tanh_distribution(x);
    return p + x * p * (1 - p) * 2 * kGeluSlope * (1 + 3 * kGeluCubic * x * x);
  };
  // The second term multiplies the error of the first by x.
  constexpr Slack kSlack = {.relative = 2, .absolute = 2};
  uses_tanh(call.op) ? chain(call, by_tanh, kSlack) : chain(call, by_erf, kSlack);
}

// For an op whose derivative follows from its result, which use_dst says is given.
template <class Forward, class Derivative>
auto from_result(Forward forward, Derivative derivative, Slack slack) {
  return [=](Call& call) {
    const bool is_result = uses_dst(call);
    chain(call, [=](double x) { return derivative(is_result ? x : forward(x)); }, slack);
  };
}

void add_smooth_gradients(OpTable& table) {
  table["GELUBackward"] = gelu_gradient;
  table["SigmoidBackward"] =
      from_result(kSigmoid, [](double y) { return y * (1 - y); }, kCancellingApproximation);
  table["TanhBackward"] = from_result([](double x) { return std::tanh(x); },
                                      [](double y) { return 1 - y * y; }, kCancellingApproximation);
  table["SqrtBackward"] = from_result([](double x) { return std::sqrt(x); },
                                      [](double y) { return 0.5 / y; }, kApproximation);
  table["EluBackward"] = [](Call& call) {
    const auto derivative = [alpha = call.op.real("alpha"), is_result = uses_dst(call)](double x) {
      return x > 0 ? 1 : is_result ? x + alpha : alpha * std::exp(x);
    };
    chain(call, derivative, kApproximation);
  };
  table["SoftPlusBackward"] = [](Call& call) {
    chain(
        call, [beta = call.op.real("beta", 1)](double x) { return kSigmoid(beta * x); },
        kCancellingApproximation);
  };
  table["MishBackward"] = [](Call& call) {
    const auto derivative = [](double given) {
      const double x = within_curve(given);
      const double t = tanh_of_softplus(x);
      return t + x * kSigmoid(x) * (1 - t * t);
    };
    chain(call, derivative, kCancellingApproximation);
  };
}

}  // namespace

void add_activation_ops(OpTable& table) {
  add_forward(table);
  add_piecewise_gradients(table);
  add_smooth_gradients(table);
}

}  // namespace benchdnn
