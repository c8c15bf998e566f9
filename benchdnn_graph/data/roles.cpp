#include "data/roles.hpp"

#include <algorithm>
#include <ranges>

#include "case/types.hpp"

namespace benchdnn {
namespace {

using Shape = Distribution::Shape;

bool is_one_of(const Op& op, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, op.kind) != kinds.end();
}

// These hand the values of their first input on, so the op after them decides the role.
bool hands_on(const Op& op) {
  return is_one_of(
      op, {"StaticReshape", "StaticTranspose", "Reorder", "TypeCast", "Quantize", "Dequantize",
           "DynamicQuantize", "DynamicDequantize", "Slice", "Broadcast", "Pad", "Gather"});
}

bool is_product(const Op& op) { return is_one_of(op, {"MatMul", "Convolution", "ConvTranspose"}); }

bool keeps_positive(const Op& op) {
  return is_product(op) || op.kind.starts_with("Reduce") ||
         is_one_of(op, {"Add", "BiasAdd", "Multiply", "Divide", "Maximum", "Minimum", "Concat",
                        "AvgPool", "MaxPool", "Interpolate", "ReLU", "Tanh", "GELU"});
}

bool needs_positive(const Op& op, size_t port) {
  if (op.kind == "Divide") return port == 1;
  if (op.kind == "BatchNormInference") return port == 4;
  if (op.kind == "BatchNormForwardTraining") return port == 2;
  if (is_one_of(op, {"BatchNormTrainingBackward", "LayerNormBackward"})) return port == 3;
  if (is_one_of(op, {"Power", "SqrtBackward"})) return port == 0;
  return is_one_of(op, {"Sqrt", "Rsqrt", "Log", "Reciprocal", "Pow"});
}

bool compares(const Op& op) {
  return is_one_of(op, {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"});
}

// A deviation of 1 would miss most of what these do.
bool needs_spread(const Op& op) {
  return op.kind.starts_with("HardSwish") ||
         is_one_of(op, {"Sin", "Cos", "Round", "Floor", "Ceil", "FloorDivide", "Remainder"});
}

size_t gamma_port(const Op& op) {
  return op.kind.ends_with("Backward") ? 4 : op.kind == "BatchNormForwardTraining" ? 3 : 1;
}

bool is_single(const Tensor& tensor) {
  return tensor.has_shape() && element_count(tensor.dims) == 1;
}

Distribution between(double low, double high) { return {Shape::kUniform, low, high}; }
Distribution near(double centre) { return between(0.7 * centre, 1.3 * centre); }
Distribution with_deviation(double deviation) { return {Shape::kBell, 0, deviation}; }

// How many terms each output of a product sums.
double fan_in(const Op& op) {
  const Tensor& weights = op.inputs[1];
  if (!weights.has_shape() || weights.dims.empty()) return 1;
  const Dims& dims = weights.dims;
  int64_t terms = 0;
  if (op.kind == "MatMul") {
    terms = dims[dims.size() - (dims.size() == 1 || op.flag("transpose_b", false) ? 1 : 2)];
  } else if (dims.size() > 2) {
    const std::string format =
        op.choice("weights_format", op.kind == "Convolution" ? "xio" : "xoi");
    const size_t output_axis = format.find('o') + (format[0] == 'x' ? dims.size() - 3 : 0);
    if (output_axis < dims.size()) terms = element_count(dims) / std::max(dims[output_axis], 1L);
  }
  return static_cast<double>(std::max(terms, 1L));
}

// The size of an axis, or a guess if the case leaves it open.
double length_of(const Tensor& tensor, int64_t axis) {
  const int64_t rank = std::ssize(tensor.dims);
  if (axis < 0) axis += rank;
  return axis >= 0 && axis < rank && tensor.dims[axis] >= 0 ? static_cast<double>(tensor.dims[axis])
                                                            : 8;
}

// The axes whose reduction takes `source` to `result`.
Dims reduced_axes(const Dims& source, const Dims& result) {
  Dims axes;
  size_t kept = 0;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const bool stays = kept < result.size() && result[kept] == source[axis];
    if (!stays) axes.push_back(static_cast<int64_t>(axis));
    if (stays || result.size() == source.size()) ++kept;
  }
  return axes;
}

// What a port must hold that only restates the op's shapes, if it is such a port.
std::optional<Dims> restated_shape(const Op& op, size_t port) {
  const bool is_axes = op.kind.starts_with("Reduce") && port == 1;
  const bool is_sizes = op.kind.starts_with("Interpolate") && port > 0;
  const bool is_shape = op.kind.find("Backward") != std::string::npos && port > 0;
  if (!is_axes && !is_sizes && !is_shape) return {};
  // Integers may also reach a gradient's port, through a cast.
  if (format_of(op.inputs[port].type).is_float()) return {};
  const Tensor& model = op.kind == "InterpolateBackward" ? op.inputs[1] : op.outputs[0];
  if (!model.has_shape() || (is_axes && !op.inputs[0].has_shape())) {
    reject(op.label(), ": the driver needs the op's shapes to fill input ", port);
  }
  if (is_axes) return reduced_axes(op.inputs[0].dims, model.dims);
  Dims dims = model.dims;
  if (is_sizes && dims.size() > 2) {
    dims.erase(op.choice("data_format", "nxc") == "ncx" ? dims.begin() + 1 : dims.end() - 1);
    dims.erase(dims.begin());
  }
  return dims;
}

class Roles {
 public:
  explicit Roles(const Case& graph) {
    // Backwards, so that the earliest reader wins, and what an op hands on is already decided.
    const std::vector<const Op*> ops = graph.all_ops();
    for (const Op* each : std::views::reverse(ops)) {
      const Op& op = *each;
      if (!op.graphs.empty()) {
        take_roles_of_parameters(op);
        continue;
      }
      if (op.outputs.empty() || op.kind == "GenIndex") continue;
      quantizes_ = quantizes_ || op.kind == "Quantize";
      const uint64_t output = op.outputs[0].id;
      for (size_t port = 0; port < op.inputs.size(); ++port) {
        const uint64_t input = op.inputs[port].id;
        const bool passes = port == 0 && hands_on(op);
        uses_[input] = passes ? use_of(output) : Use{&op, port};
        readers_[input] = &op;
        if (needs_positive(op, port) ||
            (positive_.contains(output) && (passes || keeps_positive(op)))) {
          positive_.insert(input);
        }
      }
    }
  }

  Distribution choose(const Tensor& tensor) const {
    const Use use = use_of(tensor.id);
    const Format& format = format_of(tensor.type);
    if (format.is_wide_integer() && !use.is_quantization(2)) return for_wide_integer(tensor, use);
    Distribution chosen = format.is_float() ? for_float(tensor, use) : for_integer(format, use);
    if (format.is_f8() && chosen.shape == Shape::kBell) {
      // After its scale, the tensor suits its role, as far as the type's range allows.
      chosen.high = std::clamp(chosen.high / std::abs(scale_of(tensor)), format.smallest_normal,
                               format.highest / 4);
    }
    if (!format.is_float() && use.is_weights() && quantizes_) narrow(chosen, tensor, *use.op);
    if (!positive_.contains(tensor.id) || chosen.low > 0) return chosen;
    return format.is_float() ? near(std::abs(chosen.high)) : between(1, std::max(chosen.high, 1.0));
  }

 private:
  struct Use {
    const Op* op = &kNoOp;
    size_t port = 0;

    bool is_weights() const { return is_product(*op) && port == 1; }
    bool is_quantization(size_t wanted) const {
      return is_one_of(*op, {"DynamicQuantize", "DynamicDequantize"}) && port == wanted;
    }
  };
  inline static const Op kNoOp{};

  void take_roles_of_parameters(const Op& op) {
    const auto body = op.graphs.find("body");
    for (size_t i = 0; body != op.graphs.end() && i < body->second.parameters.size(); ++i) {
      const uint64_t parameter = body->second.parameters[i].id;
      uses_[op.inputs[i].id] = use_of(parameter);
      if (positive_.contains(parameter)) positive_.insert(op.inputs[i].id);
    }
  }

  Use use_of(uint64_t id) const { return uses_.contains(id) ? uses_.at(id) : Use{}; }
  const Op& next(const Op& op) const {
    return op.outputs.empty() ? kNoOp : *use_of(op.outputs[0].id).op;
  }

  const Op& reader_of(const Tensor& tensor) const {
    return readers_.contains(tensor.id) ? *readers_.at(tensor.id) : kNoOp;
  }

  double scale_of(const Tensor& tensor) const {
    const Op& reader = reader_of(tensor);
    return reader.attributes.contains("scales") && !reader.reals("scales").empty()
               ? reader.reals("scales")[0]
               : 1;
  }

  // Attention's backward pass rebuilds its softmax from statistics.
  bool begins_a_softmax(const Op& op) const {
    return op.kind == "SoftMax" || (op.kind == "Subtract" && next(op).kind == "Exp");
  }

  bool masks_a_softmax(const Op& op) const {
    const Op& after = next(op);
    return begins_a_softmax(after) || (after.kind == "Select" && begins_a_softmax(next(after)));
  }

  // The deviation of weights that give a product's output the variance of its input.
  double weight_deviation(const Op& product) const {
    const Op* after = &next(product);
    // Attention scales its own scores.
    if (is_one_of(*after, {"Multiply", "Divide"}) &&
        std::ranges::any_of(after->inputs, is_single)) {
      return 1;
    }
    if (is_one_of(*after, {"BatchNormInference", "BiasAdd"})) after = &next(*after);
    // A rectifier halves the variance. Left unmade, that would hide early layers from the check.
    return std::sqrt((is_one_of(*after, {"ReLU", "Clamp"}) ? 2 : 1) / fan_in(product));
  }

  // Weights that are too large for their scale would saturate most results, and so hide errors.
  void narrow(Distribution& weights, const Tensor& tensor, const Op& product) const {
    const Op& reader = reader_of(tensor);
    if (reader.kind != "Dequantize") return;
    const Dims zero_points = reader.integers("zps", Dims{});
    const double zero = std::clamp(zero_points.empty() ? 0 : static_cast<double>(zero_points[0]),
                                   weights.low, weights.high);
    const double reach =
        std::ceil(std::sqrt(3) * weight_deviation(product) / std::abs(scale_of(tensor)));
    weights = between(std::max(weights.low, zero - reach), std::min(weights.high, zero + reach));
  }

  Distribution for_scales(const Op& op) const {
    if (op.kind == "DynamicQuantize") return near(0.03);
    const Format& stored = format_of(op.inputs[0].type);
    const Use use = use_of(op.outputs[0].id);
    const double wanted = use.is_weights() ? weight_deviation(*use.op) : 1;
    if (stored.is_float()) return near(1);
    return near(wanted * std::sqrt(12) / (stored.highest - stored.lowest));
  }

  Distribution for_float(const Tensor& tensor, const Use& use) const {
    const Op& op = *use.op;
    if (use.is_quantization(1)) return for_scales(op);
    if (use.is_quantization(2)) return between(2, 2);
    if (use.is_weights()) return with_deviation(weight_deviation(op));
    if (op.kind == "ReduceProd") return between(0.95, 1.05);
    if (op.kind.find("Norm") != std::string::npos &&
        use.port > (op.kind.ends_with("Backward") ? 1 : 0)) {
      return use.port == gamma_port(op) || needs_positive(op, use.port) ? near(1)
                                                                        : with_deviation(0.1);
    }
    if (compares(op)) return {Shape::kWhole, -2, 2};
    if (op.kind == "RotaryEmbedding" && use.port > 0) return between(-1, 1);
    if (op.kind == "ScaledDotProductAttention" && use.port == 3) return {Shape::kMask};
    if (is_single(tensor)) {
      if (op.kind == "Select" && masks_a_softmax(op)) return between(-HUGE_VAL, -HUGE_VAL);
      return op.kind == "Divide" && use.port == 1 ? between(4, 8) : between(0.1, 0.3);
    }
    if (op.kind == "Add" && use.port == 1 && masks_a_softmax(op)) return {Shape::kMask};
    // The statistics from which attention's backward pass rebuilds its softmax.
    if (op.kind == "Subtract" && use.port == 1 && next(op).kind == "Exp") return between(5, 7);
    if (needs_spread(op) && use.port == 0) return with_deviation(4);
    const Op& reader = reader_of(tensor);
    if (reader.kind == "TypeCast" && !format_of(reader.outputs[0].type).is_float()) {
      return with_deviation(60);
    }
    const bool is_bias =
        (is_product(op) && use.port == 2) || (op.kind == "BiasAdd" && use.port == 1);
    return with_deviation(is_bias ? 0.1 : 1);
  }

  Distribution for_integer(const Format& format, const Use& use) const {
    if (use.is_quantization(2)) {
      // A zero point lies near the middle of the data that it belongs to.
      const Op& op = *use.op;
      const Distribution data =
          op.kind == "DynamicQuantize"
              ? between(format_of(op.outputs[0].type).lowest, format_of(op.outputs[0].type).highest)
              : for_data(format_of(op.inputs[0].type), use_of(op.outputs[0].id));
      const double middle = std::min(std::ceil((data.low + data.high) / 2), format.highest - 1);
      return between(std::max(middle - 2, format.lowest), middle + 1);
    }
    return for_data(format, use);
  }

  static Distribution for_wide_integer(const Tensor& tensor, const Use& use) {
    const Op& op = *use.op;
    if (const auto list = restated_shape(op, use.port))
      return {.shape = Shape::kList, .list = *list};
    if (op.kind == "Dropout") return between(1, 0x1p40);
    if ((op.kind.starts_with("Gather") || op.kind.starts_with("Scatter")) && use.port == 1) {
      // Among several indices, some are just out of range at either end.
      const double length = length_of(op.inputs[0], op.integer("axis", 0));
      return is_single(tensor) ? between(0, std::max(length - 1, 0.0))
                               : between(-length - 1, length);
    }
    if (op.kind == "ScaledDotProductAttention") {
      const bool of_queries =
          op.choice("lengths", "none") == "key_and_query" && use.port + 1 == op.inputs.size();
      const double length = length_of(op.inputs[of_queries ? 0 : 1], -2);
      return between(std::ceil(length / 3), length + 1);
    }
    return is_single(tensor) ? between(1, 8) : Distribution{Shape::kPeaked, -9, 9};
  }

  static Distribution for_data(const Format& format, const Use& use) {
    if (format.bits > 8) return between(1, 8);
    if (compares(*use.op))
      return between(std::max(format.lowest, -2.0), std::min(format.highest, 2.0));
    if (use.is_weights() || format.highest < 127) return between(format.lowest, format.highest);
    return {Shape::kPeaked, std::max(format.lowest, -31.0), 31};
  }

  std::map<uint64_t, Use> uses_;
  std::map<uint64_t, const Op*> readers_;  // the first of each tensor
  std::set<uint64_t> positive_;
  bool quantizes_ = false;
};

}  // namespace

std::map<uint64_t, Distribution> choose_distributions(const Case& graph) {
  const Roles roles(graph);
  std::map<uint64_t, Distribution> distributions;
  for (const auto& [id, tensor] : graph.inputs()) distributions[id] = roles.choose(tensor);
  return distributions;
}

}  // namespace benchdnn
