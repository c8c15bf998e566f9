#include "random/builder.hpp"

#include <numeric>
#include <utility>

#include "case/mentions.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn::random {
namespace {

constexpr uint64_t kIdCount = 10007;

bool is_one_of(const Op& op, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, op.kind) != kinds.end();
}

}  // namespace

Dims Dice::permutation(int64_t count) {
  Dims order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[between(0, i)]);
  return order;
}

Builder::Builder(uint64_t seed)
    : Dice(seed),
      empty_rate_(chance(0.06) ? 0.12 : 0),
      miss_rate_(pick({0.0, 0.04, 0.12})),
      layout_rate_(pick({0.0, 0.2, 0.6})),
      real_type_(pick({kF32, kF32, kF32, kF32, KERF_TYPE_BF16, KERF_TYPE_F16})),
      next_id_(between(0, kIdCount)) {
  // Most graphs are tiny, and so quick. The others cross the sizes of tiles and of threads' shares.
  if (chance(0.015)) {
    sizes_ = {1, 2, 3, 13, 32, 64, 65, 96, 97, 127, 128, 129, 192, 200, 256, 257, 513, 1100, 4099};
    most_elements_ = 60000;
  } else if (chance(0.2)) {
    sizes_ = {1, 2, 3, 4, 6, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 70, 130};
    most_elements_ = 4000;
  } else {
    sizes_ = {1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17};
    most_elements_ = 400;
  }
  if (chance(0.06)) {
    graph_.math_mode = pick({KERF_MATH_TF32, KERF_MATH_BF16, KERF_MATH_F16, KERF_MATH_ANY});
    graph_.math_mode_covers_integers = chance(0.5);
  }
}

int64_t Builder::dim(int64_t others) {
  if (chance(empty_rate_)) return 0;
  for (int attempt = 0; attempt < 6; ++attempt) {
    // Equal dims let a confusion of axes pass every check of shapes.
    const int64_t size = chance(0.2) ? latest_dim_ : pick(sizes_);
    if (size * others <= most_elements_) return latest_dim_ = size;
  }
  return 1;
}

Dims Builder::dims(int64_t rank, int64_t others) {
  Dims result(rank);
  Dims order = permutation(rank);
  if (chance(0.6)) std::ranges::sort(order, std::greater());
  for (const int64_t axis : order) others *= std::max<int64_t>(result[axis] = dim(others), 1);
  return result;
}

Dims Builder::narrowed(Dims dims) {
  const double rate = pick({0.0, 0.0, 0.4, 0.4, 1.0});
  for (int64_t& size : dims) size = chance(rate) ? 1 : size;
  if (chance(0.4)) dims.erase(dims.begin(), dims.begin() + between(0, std::ssize(dims)));
  return dims;
}

Type Builder::real_type() {
  return chance(0.9) ? real_type_ : pick({kF32, KERF_TYPE_BF16, KERF_TYPE_F16});
}

// Ids tell nothing of the order, and they seed the driver's data.
uint64_t Builder::new_id() { return next_id_++ * 7919 % kIdCount; }

Tensor Builder::parameter(const Tensor& like) {
  return {.id = new_id(), .type = like.type, .dims = like.dims};
}

Tensor Builder::input(Type type, const Dims& dims, Role role) {
  Tensor x = parameter({.type = type, .dims = dims});
  roles_[x.id] = role;
  return x;
}

Tensor Builder::literal(Type type, float value) {
  return add("Fill", {}, {{"shape", Dims{}}, {"value", value}}, type);
}

double Builder::magnitude(const Tensor& x) const {
  if (magnitudes_.contains(x.id)) return magnitudes_.at(x.id);
  return format_of(x.type).is_float() || x.type == kBoolean ? 1 : 100;
}

double Builder::guess_magnitude(const Op& op) const {
  if (!is_real(op.outputs[0].type)) return magnitude(op.outputs[0]);
  if (op.inputs.empty() || op.kind.ends_with("Norm") ||
      is_one_of(op, {"Tanh", "Sigmoid", "HardSigmoid", "Clamp", "Sin", "Cos", "Erf", "SoftMax"})) {
    return 1;
  }
  if (op.kind.ends_with("Dequantize")) return is_input(op.inputs[0]) ? 1 : 2;
  const double first = magnitude(op.inputs[0]);
  const double last = magnitude(op.inputs.back());
  if (op.kind == "Exp") return std::exp(2 * std::min(first, 20.0));
  if (is_one_of(op, {"Multiply", "Square", "SquaredDifference", "Pow"})) return first * last;
  const auto ratio = static_cast<double>(count_of(op.inputs[0])) /
                     static_cast<double>(std::max<int64_t>(count_of(op.outputs[0]), 1));
  if (is_one_of(op, {"ReduceSum", "ReduceL1", "ReduceL2"})) return first * std::sqrt(1 + ratio);
  if (op.kind == "MatMul" && !is_input(op.inputs[1])) return 3 * first * magnitude(op.inputs[1]);
  if (op.kind == "CumSum" || op.kind.ends_with("Weights")) return 4 * first;
  double largest = 0;
  for (const Tensor& x : op.inputs) largest = std::max(largest, is_real(x.type) ? magnitude(x) : 1);
  return op.kind == "TypeCast" ? first : largest;
}

Tensors Builder::add_op(Op op) {
  op.id = new_id();
  for (Tensor& output : op.outputs) output.id = new_id();
  if (!std::ranges::all_of(op.outputs, &Tensor::has_rank)) {
    calling_kerf([&] {
      kerf::graph alone;
      alone.add_op(to_kerf(op));
      for (Tensor& output : op.outputs) {
        const kerf::logical_tensor inferred = alone.logical(output.id);
        output = {.id = output.id, .type = inferred.get().data_type, .dims = inferred.dims()};
      }
    });
  }
  for (const Tensor& output : op.outputs) magnitudes_[offer(output).id] = guess_magnitude(op);
  return graph_.ops.emplace_back(std::move(op)).outputs;
}

Tensors Builder::add_many(const std::string& kind, const Tensors& inputs, Attributes attributes,
                          const std::vector<Type>& types) {
  Op op{.kind = kind, .attributes = std::move(attributes), .inputs = inputs};
  for (const Type type : types) op.outputs.push_back({.type = type, .has_rank = false});
  return add_op(std::move(op));
}

Tensor Builder::add(const std::string& kind, const Tensors& inputs, Attributes attributes,
                    Type type) {
  return add_many(kind, inputs, std::move(attributes), {type})[0];
}

void Builder::mark(const Tensor& x) {
  if (depth_ > 0 || is_input(x)) return;
  if (chance(0.3)) {
    add_op({.kind = "End", .inputs = {x}});
  } else {
    graph_.listed_outputs.insert(x.id);
  }
}

void Builder::assign(const Tensor& target, const Tensor& value) {
  if (depth_ > 0 || !is_input(target) || target.id == value.id || format_of(target.type).bits < 8 ||
      !assigned_.insert(target.id).second) {
    return;
  }
  roles_[target.id] = Role::kState;
  add_op({.kind = "Assign", .inputs = {target, value}});
}

Nested Builder::nest(const Tensors& parameters, const std::function<Tensors()>& fill) {
  std::vector<Op> outer_ops = std::exchange(graph_.ops, {});
  const Tensors outer_values = values_;
  for (const Tensor& parameter : parameters) offer(parameter);
  ++depth_;
  Tensors results = fill();
  --depth_;
  values_ = outer_values;
  return {std::exchange(graph_.ops, std::move(outer_ops)), parameters, std::move(results)};
}

Dims Builder::strides(const Tensor& x, bool may_overlap) {
  if (!chance(layout_rate_)) return {};
  Dims order = permutation(rank_of(x));
  if (chance(0.4)) std::ranges::sort(order, std::greater());
  // Two elements share a byte, whose other half the check could not tell from a stray write.
  const double gap_rate = format_of(x.type).bits < 8 && !may_overlap ? 0 : pick({0.0, 0.4});
  Dims result(order.size());
  int64_t reach = chance(gap_rate / 2) ? between(2, 3) : 1;
  for (const int64_t axis : order) {
    if (may_overlap && chance(0.05)) continue;
    result[axis] = x.dims[axis] == 1 && chance(0.3) ? between(0, 99) : reach;
    reach = reach * std::max<int64_t>(x.dims[axis], 1) + (chance(gap_rate) ? between(1, 5) : 0);
  }
  return result;
}

Case Builder::finish() {
  std::map<uint64_t, Tensor> ports = graph_.results();
  ports.merge(graph_.inputs());
  const double constant_rate = pick({0.0, 0.15, 0.15, 0.5});
  for (auto& [id, port] : ports) {
    const Role role = is_input(port) ? roles_.at(id) : Role::kState;
    if (role == Role::kShapeList) continue;
    port.strides = strides(port, role != Role::kState);
    if (role == Role::kState) continue;
    if (port.dims.empty() && format_of(port.type).bits >= 8 && chance(0.4)) {
      port.property = KERF_PROPERTY_HOST_SCALAR;
    } else if (chance(role == Role::kWeights ? 0.7 : constant_rate)) {
      port.property = KERF_PROPERTY_CONSTANT;
    }
  }
  for_each_mention(graph_.ops, [&](Tensor& x) {
    if (ports.contains(x.id)) x = ports.at(x.id);
  });
  return std::move(graph_);
}

}  // namespace benchdnn::random
