// Reductions, softmax and their gradients.
#include "reference/call.hpp"

namespace benchdnn {
namespace {

Array l1_to(const Dims& dims, const Array& array) {
  return fold(dims, 0, [](double sum, double x) { return sum + std::abs(x); }, array);
}

Array l2_to(const Dims& dims, const Array& array) {
  return map([](double x) { return std::sqrt(x); }, sum_of_products_to(dims, array, array));
}

Array product_to(const Dims& dims, const Array& array) {
  return fold(dims, 1, std::multiplies<>(), array);
}

Array f32_sum_to(const Dims& dims, const Array& array) {
  const Format& f32 = format_of(KERF_TYPE_F32);
  return fold(dims, 0, [&](double sum, double x) { return round_float(sum + x, f32); }, array);
}

Array f32_mean_to(const Dims& dims, const Array& array) {
  const auto count = static_cast<double>(terms_per_element(dims, array));
  return map([count](double sum) { return sum / count; }, f32_sum_to(dims, array));
}

// The chance that two finite elements, drawn at random, are equal.
double chance_of_equals(const Array& array) {
  const Array copy = array.copy();
  const auto finite =
      std::ranges::partition(copy.values(), [](double x) { return !std::isfinite(x); });
  std::ranges::sort(finite);
  double pairs = 0;
  for (auto first = finite.begin(); first != finite.end();) {
    const auto end = std::upper_bound(first, finite.end(), *first);
    pairs += std::pow(end - std::exchange(first, end), 2);
  }
  return pairs == 0 ? 0 : pairs / std::pow(finite.size(), 2);
}

// Each gives the slack of folding `count` of the terms.
Slack exact(int64_t /*count*/, const Array& /*terms*/) { return {}; }
Slack summing(int64_t count, const Array& terms) {
  return Slack::of_sum(count, terms.root_mean_square());
}
Slack without_cancelling(int64_t count, const Array& /*terms*/) { return Slack::of_sum(count, 0); }
Slack averaging(int64_t count, const Array& terms) {
  return Slack::of_sum(count,
                       terms.root_mean_square() / static_cast<double>(std::max<int64_t>(count, 1)));
}
// Equal factors, taken in pairs, repeat one rounding m/2 times, the next m/4 times, and so on. With
// each rounding's variance of 1/3, that sums to a variance of (m/3)^2.
Slack multiplying(int64_t count, const Array& terms) {
  const auto n = static_cast<double>(count);
  return {.relative = std::sqrt(n + chance_of_equals(terms) * n * n / 9), .folds = true};
}

using Reduce = Array (*)(const Dims&, const Array&);

auto reduction(Reduce exactly, Slack (*slack)(int64_t, const Array&), Reduce in_f32 = nullptr) {
  return [=](Call& call) {
    const Array& source = call.input(0);
    const Dims axes = call.integers(1, "axes");
    if (axes.empty()) return call.give(source);
    Dims dims = dims_without(source, axes);
    const bool is_plain_loop = in_f32 != nullptr && call.summation() == Summation::kF32InOrder;
    const Array result = (is_plain_loop ? in_f32 : exactly)(dims, source);
    if (!call.op.flag("keep_dims", false)) {
      for (const int64_t axis : axes) dims[source.axis(axis)] = -1;
      std::erase(dims, -1);
    }
    call.give(result.reshaped(dims), slack(terms_per_element(dims, source), source));
  };
}

// The shape of one value for each row of a softmax, and the rows' length.
struct Rows {
  Dims dims;
  int64_t length;

  explicit Rows(const Call& call)
      : dims(dims_without(call.input(0),
                          {call.op.integer("axis", call.op.kind.starts_with("Log") ? -1 : 1)})),
        length(terms_per_element(dims, call.input(0))) {}
};

// The peak is kept apart from the logarithm, which it would swallow if it were huge.
void softmax(Call& call, bool gives_logarithm) {
  const Rows rows(call);
  const bool empty_is_zero = call.op.choice("mode", "none") == "inf_as_zero";
  const Array peak = max_to(rows.dims, call.input(0));
  const auto power = [](double x, double top) { return x == -HUGE_VAL ? 0 : std::exp(x - top); };
  Array powers = map(power, gives_logarithm ? call.input(0) : call.take(0), peak);
  const Array total = sum_to(rows.dims, powers);
  const Array log_total = map([](double x) { return std::log(x); }, total);
  const double growth = 2 + Slack::of_sum(rows.length, 0).relative;
  const Slack of_logarithm = {1, growth, true};
  if (gives_logarithm) {
    const auto subtract = [](double x, double top, double log_sum) { return x - top - log_sum; };
    call.give(map(subtract, call.take(0), peak, log_total), of_logarithm);
  } else {
    const auto divide = [=](double x, double sum) {
      return empty_is_zero && sum == 0 ? 0 : x / sum;
    };
    call.give(map(divide, std::move(powers), total), {growth, 0, true});
  }
  const auto add = [=](double top, double log_sum) {
    return empty_is_zero && top == -HUGE_VAL ? 0 : top + log_sum;
  };
  call.give(map(add, peak, log_total), of_logarithm);
}

void softmax_gradient(Call& call) {
  const Rows rows(call);
  const double share = call.input(1).root_mean_square();
  const double term = call.input(0).root_mean_square() * share;
  const Array total = sum_of_products_to(rows.dims, call.input(0), call.input(1));
  // The sum's error is scaled by each element's own share, so it is mostly a relative one.
  const double of_sum = Slack::of_sum(rows.length, share).absolute;
  call.give(map([](double dy, double y, double sum) { return y * (dy - sum); }, call.take(0),
                call.take(1), total),
            {2 + of_sum, (1 + of_sum) * term, true});
}

void log_softmax_gradient(Call& call) {
  const Rows rows(call);
  const Slack of_sum = Slack::of_sum(rows.length, call.input(0).root_mean_square());
  const Array total = sum_to(rows.dims, call.input(0));
  const Array shares = map([](double y) { return std::exp(y); }, call.take(1));
  // The largest shares are some times the typical one.
  call.give(map([](double dy, double share, double sum) { return dy - share * sum; }, call.take(0),
                shares, total),
            {2, 4 * of_sum.absolute * shares.root_mean_square(), true});
}

void bias_gradient(Call& call) {
  const Array& gradient = call.input(0);
  Dims dims(gradient.rank(), 1);
  const int64_t channels = dims[call.channel_axis()] = gradient.dims()[call.channel_axis()];
  call.give(sum_to(dims, gradient).reshaped({channels}),
            Slack::of_sum(terms_per_element(dims, gradient), gradient.root_mean_square()));
}

}  // namespace

void add_reduction_ops(OpTable& table) {
  table["ReduceSum"] = reduction(sum_to, summing, f32_sum_to);
  table["ReduceMean"] = reduction(mean_to, averaging, f32_mean_to);
  table["ReduceMax"] = reduction(max_to, exact);
  table["ReduceMin"] = reduction(min_to, exact);
  table["ReduceL1"] = reduction(l1_to, without_cancelling);
  table["ReduceL2"] = reduction(l2_to, without_cancelling);
  table["ReduceProd"] = reduction(product_to, multiplying);
  table["SoftMax"] = [](Call& call) { softmax(call, false); };
  table["LogSoftmax"] = [](Call& call) { softmax(call, true); };
  table["SoftMaxBackward"] = softmax_gradient;
  table["LogSoftmaxBackward"] = log_softmax_gradient;
  table["BiasAddBackward"] = bias_gradient;
}

}  // namespace benchdnn
