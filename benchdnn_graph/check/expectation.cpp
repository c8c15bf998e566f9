#include "check/expectation.hpp"

#include <algorithm>
#include <iomanip>
#include <numeric>

#include "case/vectorized.hpp"
#include "reference/evaluate.hpp"

namespace benchdnn {
namespace {

// A library's errors and the imitation's are two draws of the same kind. Their norms agree
// closely, and their extremes less so.
constexpr double kPeakMargin = 3;
constexpr double kNormMargin = 2;
// A constant such as 1/3 is off by the same f32 rounding in every element.
constexpr double kFloor = 2 * kF32Roundoff;

constexpr int64_t kCheapElements = 1 << 21;
constexpr int kSamplesWhenCheap = 8;
constexpr int kMostSamples = 16;
constexpr int64_t kFewestObservedErrors = 256;
constexpr int64_t kBlock = 1024;

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double median_magnitude(const Array& array) {
  std::vector<double> magnitudes;
  // A prime step keeps the sample from following one column.
  const int64_t total = array.size();
  for (int64_t i = 0; i<total; i += total>(1 << 20) ? 61 : 1) {
    const double value = array.data()[i];
    if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return 1;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

BENCHDNN_VECTORIZED Distance distance_between(const double* values, const double* exact,
                                              int64_t total, double median) {
  double peak = 0;
  double relative_peak = 0;
  double squares = 0;
  double bias = 0;
  double count = 0;
#pragma omp simd reduction(max : peak, relative_peak) reduction(+ : squares, bias, count)
  for (int64_t i = 0; i < total; ++i) {
    const double error = values[i] - exact[i];
    const bool finite = std::isfinite(error);
    const double size = finite ? std::abs(error) : 0;
    const double relative = finite ? error / (std::abs(exact[i]) + median) : 0;
    peak = peak < size ? size : peak;
    relative_peak = relative_peak < std::abs(relative) ? std::abs(relative) : relative_peak;
    squares += relative * relative;
    bias += exact[i] < 0 ? -relative : relative;
    count += finite ? 1 : 0;
  }
  return {.peak = peak,
          .relative_peak = relative_peak,
          .norm = std::sqrt(squares / std::max(count, 1.0)),
          .bias = bias / std::max(count, 1.0),
          .all_finite = count == static_cast<double>(total)};
}

// How far one element may be from its exact value.
struct Tolerance {
  double peak;
  double relative_peak;
  double median;
  double floor;
  double relative_step = 0;
  double least_step = 0;

  double at(double exact) const {
    const double magnitude = std::abs(exact) + median;
    const double noise = std::min(peak, relative_peak * magnitude) + floor * magnitude;
    const double step = std::max(relative_step * std::abs(exact), least_step);
    return std::isfinite(exact) ? std::max(noise, step) : 0;
  }
};

// Whether each error is within this share of its tolerance.
BENCHDNN_VECTORIZED bool all_within(double share, Tolerance tolerance, const double* values,
                                    const double* exact, int64_t count) {
  int64_t outside = 0;
  for (int64_t i = 0; i < count; ++i) {
    outside += std::abs(values[i] - exact[i]) <= share * tolerance.at(exact[i]) ? 0 : 1;
  }
  return outside == 0;
}

}  // namespace

Expectation::Expectation(const Tensor& tensor, Array exact)
    : id_(tensor.id),
      format_(&format_of(tensor.type)),
      exact_(std::move(exact)),
      median_(median_magnitude(exact_)) {}

Distance Expectation::distance_of(const Array& values) const {
  return distance_between(values.data(), exact_.data(), size(), median_);
}

void Expectation::allow(const Array& sample) {
  if (sample.is(exact_)) return;
  const Distance distance = distance_of(sample);
  noise_.peak = std::max(noise_.peak, distance.peak);
  noise_.relative_peak = std::max(noise_.relative_peak, distance.relative_peak);
  noise_.norm = std::max(noise_.norm, distance.norm);
  noise_.bias = std::max(noise_.bias, std::abs(distance.bias));
  if (distance.all_finite) return;
  for (int64_t i = 0, total = size(); i < total; ++i) {
    const double value = sample.data()[i];
    const double exact = exact_.data()[i];
    if (!std::isfinite(value - exact) && !same(value, exact)) overflows_.emplace(i, value);
  }
}

Distance Expectation::limits() const {
  const double floor = format_->is_float() ? kFloor : 0;
  // Unbiased errors average out, though not fully: neighbours share some of their roundings.
  const double share = 0.25 + 5 / std::sqrt(static_cast<double>(std::max<int64_t>(size(), 1)));
  return {.peak = kPeakMargin * noise_.peak,
          .relative_peak = kPeakMargin * noise_.relative_peak,
          .norm = kNormMargin * noise_.norm + floor,
          .bias = kNormMargin * noise_.bias + share * noise_.norm + floor};
}

bool Expectation::accepts_special(int64_t index, double value) const {
  const auto [first, end] = overflows_.equal_range(index);
  const auto reaches = [&](double infinity) {
    return std::any_of(first, end, [&](const auto& it) { return it.second == infinity; });
  };
  // Between the two lies infinity times 0.
  if (std::isnan(value) && reaches(HUGE_VAL) && reaches(-HUGE_VAL)) return true;
  return same(value, exact_.data()[index]) || std::any_of(first, end, [&](const auto& sample) {
           return same(value, sample.second) || std::isfinite(value - sample.second);
         });
}

// Why passing would prove little, or "".
std::string Expectation::doubt(const Distance& limit) const {
  const auto values = exact_.values();
  const auto is_nan = [](double x) { return std::isnan(x); };
  if (2 * std::ranges::count_if(values, is_nan) > size()) {
    return "most of it is NaN";
  }
  if (size() >= 16 && std::ranges::all_of(values, [](double x) { return x == 0; })) {
    return "all of it is zero";
  }
  return limit.norm > 0.25 ? "rounding errors drown it" : "";
}

Verdict Expectation::check(const Buffer& actual) const {
  Verdict verdict{.state = State::kFailed, .total = size()};
  const std::string subject = concat("tensor ", id_, ": ");
  if (actual.tensor().dims != exact_.dims()) {
    verdict.report = concat(subject, "the shape is ", to_text(actual.tensor().dims),
                            ", but the reference infers ", to_text(exact_.dims()));
    return verdict;
  }
  const Array values(actual);
  const Distance limit = limits();
  Tolerance tolerance{limit.peak, limit.relative_peak, median_, format_->is_float() ? kFloor : 0};
  // An integer or an f8 that rounding can move at all can move by one step anywhere.
  if (noise_.peak > 0 && !format_->is_float()) tolerance.least_step = 1;
  if (noise_.peak > 0 && format_->is_f8()) {
    tolerance.relative_step = std::ldexp(1.0, -format_->fraction_bits);
    tolerance.least_step = format_->subnormal_step();
  }
  int64_t worst = 0;
  double worst_excess = 0;
  for (int64_t first = 0; first < verdict.total; first += kBlock) {
    const int64_t count = std::min(kBlock, verdict.total - first);
    if (all_within(std::min(worst_excess, 1.0), tolerance, values.data() + first,
                   exact_.data() + first, count)) {
      continue;
    }
    for (int64_t i = first; i < first + count; ++i) {
      const double value = values.data()[i];
      const double exact = exact_.data()[i];
      const double error = std::abs(value - exact);
      if (error == 0 || (!std::isfinite(error) && accepts_special(i, value))) continue;
      const double excess = std::isfinite(error) ? error / tolerance.at(exact) : HUGE_VAL;
      if (excess > 1) ++verdict.errors;
      if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
    }
  }
  const Distance distance = distance_of(values);
  verdict.report = concat(subject, std::setprecision(2), "error norm ", distance.norm, " (limit ",
                          limit.norm, "), bias ", distance.bias, " (limit ", limit.bias, ")");
  if (worst_excess > 0) {
    const double exact = exact_.data()[worst];
    verdict.report += concat(", worst at ", to_text(coordinates_of(worst, exact_.dims())),
                             std::setprecision(9), ": got ", values.data()[worst], ", expected ",
                             exact, std::setprecision(2), " +- ", tolerance.at(exact));
  }
  if (verdict.errors > 0 || distance.norm > limit.norm || std::abs(distance.bias) > limit.bias) {
    return verdict;
  }
  const std::string reason = doubt(limit);
  verdict.state = reason.empty() ? State::kPassed : State::kMistrusted;
  if (!reason.empty()) verdict.report += "; but " + reason;
  return verdict;
}

int64_t add_imitations(const Case& graph, const Buffers& inputs, int first, int end,
                       std::map<uint64_t, Expectation>& expectations) {
  std::vector<int> samples(end - first);
  std::iota(samples.begin(), samples.end(), first);
  const Evaluation evaluation = evaluate(graph, inputs, samples);
  for (const auto& [id, tensor] : graph.results()) {
    auto expectation = expectations.try_emplace(id, tensor, evaluation.results.at(id)).first;
    for (const Results& imitation : evaluation.imitations)
      expectation->second.allow(imitation.at(id));
  }
  return evaluation.elements;
}

std::map<uint64_t, Expectation> make_expectations(const Case& graph, const Buffers& inputs) {
  std::map<uint64_t, Expectation> expectations;
  const int64_t elements = add_imitations(graph, inputs, 0, 1, expectations);
  int64_t samples = elements <= kCheapElements ? kSamplesWhenCheap : 1;
  for (const auto& [id, expectation] : expectations) {
    if (expectation.size() > 0)
      samples = std::max(samples, kFewestObservedErrors / expectation.size());
  }
  if (samples > 1)
    add_imitations(graph, inputs, 1, std::min<int64_t>(samples, kMostSamples), expectations);
  return expectations;
}

}  // namespace benchdnn
