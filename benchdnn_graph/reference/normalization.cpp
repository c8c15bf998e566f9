// Normalisations and their gradients.
#include "data/random.hpp"
#include "reference/call.hpp"

namespace benchdnn {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

Array inverse_deviation(const Array& variance, double epsilon) {
  return map([epsilon](double v) { return 1 / std::sqrt(v + epsilon); }, variance);
}

Array standardize(const Array& source, const Array& mean, const Array& variance, double epsilon) {
  return map([](double x, double m, double scale) { return (x - m) * scale; }, source, mean,
             inverse_deviation(variance, epsilon));
}

Array scale_and_shift(Array array, const Array& gamma, const Array& beta) {
  return map([](double x, double g, double b) { return x * g + b; }, std::move(array), gamma, beta);
}

// The mean and the biased variance over some axes.
struct Moments {
  Array mean;
  Array variance;
  Slack slack;  // of a value that was standardised with them
  double scale;

  Moments(Call& call, const Array& source, const Dims& axes, bool centred = true)
      : scale(source.root_mean_square()) {
    const Dims dims = dims_without(source, axes);
    const int64_t count = terms_per_element(dims, source);
    mean = centred ? mean_to(dims, source) : Array::scalar(0);
    // The error of its sum counts for much where the elements lie close together.
    const auto spoil = [&, error = Slack::of_sum(count, 0).relative * kF32Roundoff](double m) {
      return m *
             (1 + error * bell(random_bits(random_bits(call.sample) ^ std::bit_cast<uint64_t>(m))));
    };
    if (call.imitates()) mean = map(spoil, mean);
    const auto add = [share = 1 / static_cast<double>(count)](double sum, double x, double m) {
      return sum + (x - m) * (x - m) * share;
    };
    variance = fold(dims, count == 0 ? std::nan("") : 0, add, source, mean);
    slack = {1 + Slack::of_sum(count, 0).relative, 2, true};
  }

  void give(Call& call, const Dims& dims) const {
    call.give(mean.reshaped(dims), {slack.relative, scale, true});
    call.give(variance.reshaped(dims), slack);
  }
};

// Where a layer norm divides the axes of its source.
struct Layer {
  Dims axes;
  Dims outer;
  Dims inner;

  explicit Layer(const Call& call) {
    const Array& source = call.input(0);
    const size_t first = source.axis(call.op.integer("begin_norm_axis", -1));
    axes = axes_between(first, source.rank());
    outer.assign(source.dims().begin(), source.dims().begin() + axes[0]);
    inner.assign(source.dims().begin() + axes[0], source.dims().end());
  }

  // A flat list may cover all of the normalised axes.
  Array parameter(const Call& call, size_t port, double fallback) const {
    if (!call.has_input(port) || !call.op.flag("use_affine", true)) return Array::scalar(fallback);
    const Array& given = call.input(port);
    return given.dims() == Dims{element_count(inner)} ? given.reshaped(inner) : given;
  }
};

void normalize_layer(Call& call, bool centred) {
  const Array& source = call.input(0);
  const Layer layer(call);
  const Moments moments(call, source, layer.axes, centred);
  const double epsilon = call.op.real("epsilon", kDefaultEpsilon);
  call.give(scale_and_shift(standardize(source, moments.mean, moments.variance, epsilon),
                            layer.parameter(call, 1, 1), layer.parameter(call, 2, 0)),
            moments.slack);
  if (centred) moments.give(call, layer.outer);
}

void normalize_groups(Call& call) {
  const Array source = call.input(0).with_axis_moved(call.channel_axis(), 1);
  const int64_t groups = call.op.integer("groups");
  if (groups < 1 || source.dims()[1] % groups != 0) reject("groups must divide the channels");
  const int64_t batch = source.dims()[0];
  const Array grouped =
      source.reshaped({batch, groups, element_count(std::span(source.dims()).subspan(1)) / groups});
  const Moments moments(call, grouped, {2});
  Array result =
      standardize(grouped, moments.mean, moments.variance, call.op.real("epsilon", kDefaultEpsilon))
          .reshaped(source.dims())
          .with_axis_moved(1, call.channel_axis());
  if (call.has_input(1) && call.op.flag("use_affine", true)) {
    result = scale_and_shift(result, call.per_channel(1), call.per_channel(2));
  }
  call.give(result, moments.slack);
  moments.give(call, {batch, groups});
}

void normalize_batch_for_inference(Call& call) {
  Array result = scale_and_shift(
      standardize(call.input(0), call.per_channel(3), call.per_channel(4), call.op.real("epsilon")),
      call.per_channel(1), call.per_channel(2));
  // Folded into one scale and one shift, it has the errors of three terms, even where they cancel.
  const auto scaled = [](double mean, double scale, double gamma) { return mean * scale * gamma; };
  const Array shift = map(scaled, call.input(3),
                          inverse_deviation(call.input(4), call.op.real("epsilon")), call.input(1));
  const Slack slack = {2, std::hypot(result.root_mean_square(), 2 * shift.root_mean_square(),
                                     2 * call.input(2).root_mean_square())};
  call.give(std::move(result), slack);
}

Dims batch_axes(const Call& call) {
  Dims axes = axes_between(0, call.input(0).rank());
  std::erase(axes, call.channel_axis());
  return axes;
}

void normalize_batch_for_training(Call& call) {
  const Array& source = call.input(0);
  const Moments moments(call, source, batch_axes(call));
  Array result = standardize(source, moments.mean, moments.variance, call.op.real("epsilon"));
  if (call.has_input(3)) result = scale_and_shift(result, call.per_channel(3), call.per_channel(4));
  call.give(result, moments.slack);
  const Dims channels = {moments.mean.size()};
  const auto blend = [momentum = call.op.real("momentum", 0.5)](double running, double batch) {
    return momentum * running + (1 - momentum) * batch;
  };
  call.give(map(blend, call.input(1), moments.mean.reshaped(channels)), {1, moments.scale, true});
  call.give(map(blend, call.input(2), moments.variance.reshaped(channels)), moments.slack);
  moments.give(call, channels);
}

// The inputs are src, diff_dst, and the mean and variance of src over `axes`. The gradients of
// gamma and beta are summed to `parameter_dims`, and are given with `given_dims`.
void differentiate(Call& call, const Dims& axes, const Array& gamma, const Dims& parameter_dims,
                   const Dims& given_dims) {
  const Dims dims = dims_without(call.input(0), axes);
  const Array& gradient = call.input(1);
  const Array variance = call.input(3).reshaped(dims);
  const double epsilon = call.op.real("epsilon", kDefaultEpsilon);
  const Array standard = standardize(call.take(0), call.input(2).reshaped(dims), variance, epsilon);
  const Array scale = inverse_deviation(variance, epsilon);
  Array weighted = map(std::multiplies<>(), gradient, gamma);
  const int64_t count = terms_per_element(dims, standard);
  const Array shift = mean_to(dims, weighted);
  const Array tilt = sum_of_products_to(dims, weighted, standard);
  const double term = weighted.root_mean_square() * scale.root_mean_square();
  const auto project = [share = 1 / static_cast<double>(count)](double dy, double x, double mean,
                                                                double sum, double factor) {
    return factor * (dy - mean - x * sum * share);
  };
  call.give(map(project, std::move(weighted), standard, shift, tilt, scale), {3, 2 * term, true});
  if (call.op.outputs.size() == 1) return;
  const Slack of_sum =
      Slack::of_sum(terms_per_element(parameter_dims, gradient), gradient.root_mean_square());
  call.give(sum_of_products_to(parameter_dims, gradient, standard).reshaped(given_dims), of_sum);
  call.give(sum_to(parameter_dims, gradient).reshaped(given_dims), of_sum);
}

void differentiate_layer(Call& call) {
  const Layer layer(call);
  const Array gamma = layer.parameter(call, 4, 1);
  const bool is_affine = gamma.rank() > 0;
  differentiate(call, layer.axes, gamma, is_affine ? gamma.dims() : layer.inner,
                is_affine ? call.input(4).dims() : layer.inner);
}

void differentiate_batch(Call& call) {
  // oneDNN ignores gamma unless its gradient is wanted.
  const bool is_affine = call.has_input(4) && call.op.outputs.size() > 1;
  const Dims axes = batch_axes(call);
  const Dims dims = dims_without(call.input(0), axes);
  differentiate(call, axes, is_affine ? call.per_channel(4) : Array::scalar(1), dims,
                {element_count(dims)});
}

}  // namespace

void add_normalization_ops(OpTable& table) {
  table["LayerNorm"] = [](Call& call) { normalize_layer(call, true); };
  table["RMSNorm"] = [](Call& call) { normalize_layer(call, false); };
  table["GroupNorm"] = normalize_groups;
  table["BatchNormInference"] = normalize_batch_for_inference;
  table["BatchNormForwardTraining"] = normalize_batch_for_training;
  table["LayerNormBackward"] = differentiate_layer;
  table["BatchNormTrainingBackward"] = differentiate_batch;
}

}  // namespace benchdnn
