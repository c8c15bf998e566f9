// The gradients that sum along axes: those of the normalisations, the softmaxes, and of operands
// that were broadcast.
#include "ops/families/normalization.hpp"

namespace kerf::impl {
namespace {

using Results = std::vector<ProgramBuilder::Result>;

// The axes of the first input along which `operand` repeats.
Population repeats_of(const Lowering& op, const View& operand) {
  const Dims& space = op.source().dims;
  const int added = space.rank() - operand.rank();
  AxisMask axes = 0;
  for (int axis = 0; axis < space.rank(); ++axis) {
    if (axis < added || operand.dims[axis - added] != space[axis]) axes |= axis_bit(axis);
  }
  return {space, axes};
}

// diff_src, then the gradients of the parameters.
Results all_results(const Lowering& op) {
  Results results;
  for (const LogicalTensor& output : op.outputs) results.push_back({output.type, !results.empty()});
  return results;
}

void check_layer_norm(const Op& op) {
  check_epsilon(op);
  const bool affine = op.attrs.boolean("use_affine");
  require(!affine || op.inputs.size() > 4, "'use_affine' is true, so gamma must be given");
  require(op.outputs.size() == (affine ? 3 : 1), "'use_affine' is ", value_text(affine),
          ", so the outputs must be ",
          affine ? "diff_src, diff_gamma and diff_beta" : "diff_src alone");
}

void layer_norm_shape(ShapeContext& op) {
  const Dims statistic = checked_trailing_norm(op, 4);
  op.require_dims(1, op.dims(0));
  for (const int input : {2, 3}) op.require_dims(input, statistic);
  same_shape(op);
  if (!op.attrs.boolean("use_affine")) return;
  op.require_dims(5, op.dims(4));
  for (const int output : {1, 2}) op.set(output, op.dims(4));
}

void lower_layer_norm(Lowering& op) {
  const Population row(op.dims(), trailing_axes(op.attrs, op.source().rank()));
  const Dims statistic = dims_reduced(op.dims(), row.axes);
  const View scale =
      op.builder.map(statistic, {op.builder.reshape(op.inputs[3], statistic)}, DataType::f32,
                     [&](const Terms& in) { return 1.0F / deviation(op, in[0]); });
  std::vector operands{op.source(), op.inputs[1], op.builder.reshape(op.inputs[2], statistic),
                       scale};
  const auto normalised = [](const Terms& in) { return (in[0] - in[2]) * in[3]; };
  const bool affine = op.attrs.boolean("use_affine");
  std::vector<View> parameter_gradients;
  if (affine) {
    operands.push_back(trailing_parameter(op, 4));
    const Population rows = repeats_of(op, operands.back());
    parameter_gradients = op.builder.map_reduce(
        op.dims(), rows.axes, operands, {{op.outputs[1].type, true}, {op.outputs[2].type, true}},
        [&](const Terms& in) { return Terms{rows.sum(in[1] * normalised(in)), rows.sum(in[1])}; });
  }
  op.results =
      op.builder.map_reduce(op.dims(), row.axes, operands, {{op.type()}}, [&](const Terms& in) {
        const Term g = affine ? in[1] * in[4] : in[1];
        return Terms{(g - row.mean(g) - normalised(in) * row.mean(g * normalised(in))) * in[3]};
      });
  op.results.insert(op.results.end(), parameter_gradients.begin(), parameter_gradients.end());
  reshape_results(op);
}

void batch_norm_shape(ShapeContext& op) {
  op.require_rank(0, 2);
  op.require_dims(1, op.dims(0));
  const Dims channels{op.dims(0)[channel_axis(op.attrs, op.rank(0))]};
  for (const int input : {2, 3, 4}) op.require_dims(input, channels);
  same_shape(op);
  for (const int output : {1, 2}) op.set(output, channels);
}

void lower_batch_norm(Lowering& op) {
  const Population batch = across_channels(op);
  std::vector<View> operands = op.inputs;
  for (size_t i = 2; i < operands.size(); ++i) {
    operands[i] = op.along(channel_axis(op.attrs, op.source().rank()), operands[i]);
  }
  const bool scaled = operands.size() > 4 && op.outputs.size() > 1;
  const auto body = [&](const Terms& in) {
    const Term scale = 1.0F / deviation(op, in[3]);
    const Term centred = in[0] - in[2];
    const Term tilt = batch.sum(in[1] * centred);
    // The variance of an empty batch is NaN, which must not reach the weights.
    const Term diff_gamma = batch.count == 0 ? tilt : tilt * scale;
    const Term diff_beta = batch.sum(in[1]);
    const Term inner =
        in[1] - diff_beta / batch.count - centred * (diff_gamma * scale / batch.count);
    return Terms{inner * (scaled ? scale * in[4] : scale), diff_gamma, diff_beta};
  };
  op.results = op.builder.map_reduce(op.dims(), batch.axes, operands, all_results(op), body);
  reshape_results(op);
}

void bias_shape(ShapeContext& op) {
  op.require_rank(0, 2);
  op.set(0, {op.dims(0)[channel_axis(op.attrs, op.rank(0))]});
}

void lower_bias(Lowering& op) {
  const Population batch = across_channels(op);
  op.results = op.builder.map_reduce(op.source().dims, batch.axes, op.inputs, {{op.type(), true}},
                                     [&](const Terms& in) { return Terms{batch.sum(in[0])}; });
  reshape_results(op);
}

void prelu_shape(ShapeContext& op) {
  const bool per_channel = op.rank(1) == 1 && op.rank(0) > 1;
  op.require_broadcasts_to(
      1, per_channel ? Dims{op.dims(0)[channel_axis(op.attrs, op.rank(0))]} : op.dims(0));
  op.require_dims(2, op.dims(0));
  same_shape(op);
  op.set(1, op.dims(1));
}

void lower_prelu(Lowering& op) {
  std::vector<View> operands = op.inputs;
  const int rank = op.source().rank();
  if (operands[1].rank() == 1 && rank > 1) {
    operands[1] = op.along(channel_axis(op.attrs, rank), operands[1]);
  }
  const Population shared = repeats_of(op, operands[1]);
  const auto body = [&](const Terms& in) {
    const Term positive = in[0] > 0.0F;
    return Terms{select(positive, in[2], in[2] * in[1]),
                 shared.sum(select(positive, 0.0F, in[2] * in[0]))};
  };
  op.results = op.builder.map_reduce(op.dims(), shared.axes, operands, all_results(op), body);
  reshape_results(op);
}

void softmax_shape(ShapeContext& op) {
  op.checked_axis(op.attrs.integer("axis"));
  op.require_dims(1, op.dims(0));
  same_shape(op);
}

// `Body` is given the incoming gradient and the forward op's result.
template <class Body>
OpDef softmax_gradient(std::string_view kind, std::string_view doc, int64_t axis, Body /*body*/) {
  return {.kind = kind,
          .doc = doc,
          .fusion_class = FusionClass::softmax,
          .inputs = {port("diff_dst"), like(0, "dst")},
          .outputs = {following({0}, "diff_src")},
          .attrs = {attr("axis", axis)},
          .shape = softmax_shape,
          .lower = [](Lowering& op) {
            op.results =
                op.builder.map_reduce(op.dims(), axis_bit(op.axis()), op.inputs, {{op.type()}},
                                      [](const Terms& in) { return Terms{Body()(in[0], in[1])}; });
          }};
}

std::vector<PortDef> norm_gradient_outputs() {
  return {like(0, "diff_src"), optional(following({2}, "diff_gamma")),
          optional(following({2}, "diff_beta"))};
}

}  // namespace

OpDefs reducing_gradient_ops() {
  return {
      {.kind = "LayerNormBackward",
       .doc = "The gradients of LayerNorm, from the statistics that it gave.",
       .fusion_class = FusionClass::norm,
       .inputs = {port("src"), like(0, "diff_dst"), port("mean"), port("variance"),
                  optional(port("gamma")), optional(port("beta"))},
       .outputs = norm_gradient_outputs(),
       .attrs = {attr("begin_norm_axis", int64_t{-1}), attr("use_affine", true),
                 attr("epsilon", kDefaultEpsilon)},
       .check = check_layer_norm,
       .shape = layer_norm_shape,
       .lower = lower_layer_norm},
      {.kind = "BatchNormTrainingBackward",
       .doc = "The gradients of BatchNormForwardTraining, from the batch's statistics. gamma is "
              "ignored unless diff_gamma is asked for.",
       .fusion_class = FusionClass::norm,
       .inputs = {port("src"), like(0, "diff_dst"), port("mean"), port("variance"),
                  optional(port("gamma"))},
       .outputs = norm_gradient_outputs(),
       .attrs = {required("epsilon", AttrType::real), data_format()},
       .check = check_epsilon,
       .shape = batch_norm_shape,
       .lower = lower_batch_norm},
      {.kind = "BiasAddBackward",
       .doc = "The sum of each channel.",
       .fusion_class = FusionClass::reduction,
       .inputs = {port("diff_dst")},
       .outputs = {like(0, "diff_bias")},
       .attrs = {data_format()},
       .shape = bias_shape,
       .lower = lower_bias},
      {.kind = "PReLUBackward",
       .doc = "The gradients of PReLU, with the slope applied at 0. A 1-D slope lies along the "
              "channels.",
       .fusion_class = FusionClass::reduction,
       .inputs = {port("src"), port("slope"), like(0, "diff_dst")},
       .outputs = {like(0, "diff_src"), like(1, "diff_slope")},
       .attrs = {data_format()},
       .shape = prelu_shape,
       .lower = lower_prelu},
      softmax_gradient("SoftMaxBackward", "dst * (diff_dst - sum(diff_dst * dst)), along `axis`.",
                       1,
                       [](Term g, Term y) { return y * (g - apply(Opcode::reduce_sum, g * y)); }),
      softmax_gradient(
          "LogSoftmaxBackward", "diff_dst - exp(dst) * sum(diff_dst), along `axis`.", -1,
          [](Term g, Term y) { return g - apply(Opcode::exp, y) * apply(Opcode::reduce_sum, g); }),
  };
}

}  // namespace kerf::impl
