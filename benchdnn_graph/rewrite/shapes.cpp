#include "rewrite/shapes.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "reference/wildcard.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn {
namespace {

Dims row_major(size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims strides_in_order(const Dims& dims, const Dims& order) {
  Dims stored;
  for (const int64_t axis : order) stored.push_back(std::max<int64_t>(dims[axis], 1));
  const Dims dense = dense_strides(stored);
  Dims strides(dims.size());
  for (size_t i = 0; i < order.size(); ++i) strides[order[i]] = dense[i];
  return strides;
}

// Outermost first. Of axes with equal strides, the longer is the outer.
Dims order_of(const Tensor& tensor) {
  Dims order = row_major(tensor.dims.size());
  if (tensor.strides.empty() || std::ranges::count(tensor.strides, 0) > 0) return order;
  std::ranges::sort(order, std::greater(), [&](int64_t axis) {
    return std::tuple(tensor.strides[axis], tensor.dims[axis], -axis);
  });
  return order;
}

bool is_dense(const Tensor& tensor) {
  if (tensor.strides.empty() || !tensor.has_shape()) return true;
  const Dims dense = strides_in_order(tensor.dims, order_of(tensor));
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (tensor.dims[axis] > 1 && tensor.strides[axis] != dense[axis]) return false;
  }
  return true;
}

// Dense, and row-major unless the order has the right rank.
void set_shape(Tensor& tensor, const Dims& dims, const Dims& order) {
  tensor.strides =
      strides_in_order(dims, order.size() == dims.size() ? order : row_major(dims.size()));
  tensor.dims = dims;
  tensor.has_rank = true;
}

void apply(const Reshaping& reshaping, Tensor& tensor) {
  const Dims dims = reshaping.dims.value_or(tensor.dims);
  const size_t layout_rank = reshaping.order.size() + reshaping.strides.size();
  if (layout_rank != 0 && layout_rank != dims.size()) {
    reject("--in-shapes: tensor ", tensor.id, " has the shape ", to_text(dims),
           ", but a layout of rank ", layout_rank);
  }
  set_shape(tensor, dims, reshaping.order);
  if (!reshaping.strides.empty()) tensor.strides = reshaping.strides;
}

// The weights of a ConvTranspose show one group's output channels, and may have scales for all.
int64_t groups_that_read(const Case& graph, const Op& producer) {
  if (producer.attributes.contains("groups")) return producer.integer("groups");
  for (const Op& op : graph.ops) {
    if (op.kind == "ConvTranspose" && op.inputs.size() > 1 && !producer.outputs.empty() &&
        op.inputs[1].id == producer.outputs[0].id) {
      return std::max<int64_t>(op.integer("groups", 1), 1);
    }
  }
  return 1;
}

// Repeats the scales and pads the zero points to the number of channels.
void fit_channels(const Case& graph, Op& op) {
  if (op.choice("qtype", "") != "per_channel" || op.inputs.empty()) return;
  const Dims& dims = op.inputs[0].dims;
  const int64_t axis = op.integer("axis", 1);
  if (axis < -std::ssize(dims) || axis >= std::ssize(dims)) return;
  const int64_t channels = dims[axis < 0 ? axis + dims.size() : axis];
  const std::vector<double> given = op.reals("scales");
  if (given.empty() || channels < 0) return;
  const int64_t groups = groups_that_read(graph, op);
  if (groups > 1 && std::ssize(given) % groups == 0 && std::ssize(given) / groups == channels) {
    return;
  }
  constexpr int64_t kMostChannels = 1 << 24;
  if (channels > std::max(kMostChannels, std::ssize(given))) {
    reject("scales are repeated for at most ", kMostChannels, " channels, not ", channels);
  }
  std::vector<float> scales(channels);
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = static_cast<float>(given[i % given.size()]);
  op.attributes["scales"] = scales;
  if (!op.attributes.contains("zps")) return;
  Dims zero_points = op.integers("zps");
  zero_points.resize(channels);
  op.attributes["zps"] = zero_points;
}

class Reshaper {
 public:
  Reshaper(Case& graph, const Rewrite& rewrite)
      : graph_(graph), rewrite_(rewrite), tensors_(graph.inputs()) {}

  void run() {
    const std::map<uint64_t, Tensor> results = graph_.results();
    for (const auto& [id, input] : tensors_) {
      if (input.type == KERF_TYPE_UNKNOWN) reject("the input tensor ", id, " has no dtype");
    }
    for (const auto& [id, reshaping] : rewrite_.shapes) {
      if (!tensors_.contains(id)) {
        if (results.contains(id)) continue;
        reject("--in-shapes: the graph has no input or result with id ", id);
      }
      Tensor& input = tensors_.at(id);
      const Dims old_order = order_of(input);
      apply(reshaping, input);
      follows_inputs_ = follows_inputs_ || reshaping.order != old_order;
    }
    if (rewrite_.minibatch > 0) set_minibatch();
    reshape_ops(graph_.ops);
  }

 private:
  void reshape_ops(std::vector<Op>& ops) {
    for (Op& op : ops) {
      within(op.label(), [&] {
        if (op.kind == "DynamicDequantize") fit_groups(op);
        for (Tensor& input : op.inputs) input = tensors_.at(input.id);
        if (op.kind == "Quantize" || op.kind == "Dequantize") fit_channels(graph_, op);
      });
      for (auto& [name, nested] : op.graphs) reshape_nested(op, nested);
      infer_outputs(op);
    }
  }

  void reshape_nested(const Op& op, Nested& nested) {
    for (size_t i = 0; i < nested.parameters.size(); ++i) {
      Tensor& parameter = nested.parameters[i];
      if (op.inputs[i].has_shape()) set_shape(parameter, op.inputs[i].dims, {});
      if (parameter.type == KERF_TYPE_UNKNOWN) parameter.type = op.inputs[i].type;
      tensors_[parameter.id] = parameter;
    }
    reshape_ops(nested.ops);
    for (Tensor& result : nested.results) result = tensors_.at(result.id);
  }

  void set_minibatch() {
    const std::set<uint64_t> ids = inputs_with_minibatch(graph_);
    if (ids.empty()) reject("--mb: no input of the graph has a minibatch that can change");
    for (const uint64_t id : ids) {
      Tensor& input = tensors_.at(id);
      Dims dims = input.dims;
      if (dims.empty() || std::exchange(dims[0], rewrite_.minibatch) == rewrite_.minibatch)
        continue;
      const bool has_given_strides =
          rewrite_.shapes.contains(id) && !rewrite_.shapes.at(id).strides.empty();
      if (has_given_strides) {
        input.dims = dims;
      } else {
        set_shape(input, dims, order_of(input));
      }
    }
  }

  // The source's dims are the scales' times group_shape. Whichever the flags leave out follows.
  void fit_groups(Op& op) {
    if (op.choice("qtype", "") != "per_group" || op.inputs.size() < 2) return;
    const bool new_shapes = std::ranges::any_of(
        op.inputs, [&](const Tensor& input) { return rewrite_.shapes.contains(input.id); });
    const bool new_groups = rewrite_.attributes.contains(op.id) &&
                            rewrite_.attributes.at(op.id).contains("group_shape");
    if (new_shapes == new_groups) return;
    Dims quotients = tensors_.at(op.inputs[0].id).dims;
    const Dims divisors =
        new_groups ? op.integers("group_shape") : tensors_.at(op.inputs[1].id).dims;
    const auto divides = [](int64_t a, int64_t b) { return a > 0 && b % a == 0; };
    if (!std::ranges::equal(divisors, quotients, divides)) {
      reject(to_text(divisors), " does not divide the source's shape ", to_text(quotients));
    }
    std::ranges::transform(quotients, divisors, quotients.begin(), std::divides());
    if (new_shapes) op.attributes["group_shape"] = quotients;
    for (size_t port = 1; new_groups && port < op.inputs.size(); ++port) {
      Tensor& parameter = tensors_.at(op.inputs[port].id);
      set_shape(parameter, quotients, order_of(parameter));
    }
  }

  void infer_outputs(Op& op) {
    Op open = op;
    for (Tensor& output : open.outputs)
      output = {.id = output.id, .type = output.type, .has_rank = false};
    if (is_reversing(op)) {
      for (size_t port = 0; port < std::min(op.inputs.size(), op.outputs.size()); ++port) {
        if (op.inputs[port].has_shape()) set_shape(open.outputs[port], op.inputs[port].dims, {});
      }
    }
    kerf::graph scratch;
    scratch.add_op(to_kerf(open));
    for (Tensor& output : op.outputs) {
      const kerf::logical_tensor port = scratch.logical(output.id);
      const Tensor inferred{.has_rank = port.rank() >= 0, .dims = port.dims()};
      output.type = port.get().data_type;
      // Where the dims depend on data, only the file knows them.
      if (inferred.has_shape()) settle(op, output, inferred.dims);
      if (rewrite_.shapes.contains(output.id)) apply(rewrite_.shapes.at(output.id), output);
      tensors_[output.id] = output;
    }
  }

  void settle(const Op& op, Tensor& output, const Dims& dims) const {
    const bool same_dims = output.has_rank && output.dims == dims;
    if (same_dims && (!follows_inputs_ || !is_dense(output))) return;
    if (!follows_inputs_) return set_shape(output, dims, order_of(output));
    const bool moves_data =
        op.kind == "Reorder" || op.kind == "StaticReshape" || op.kind == "StaticTranspose";
    const bool inherits = !moves_data && !op.inputs.empty() && is_dense(op.inputs[0]);
    set_shape(output, dims, inherits ? order_of(op.inputs[0]) : Dims());
  }

  Case& graph_;
  const Rewrite& rewrite_;
  std::map<uint64_t, Tensor> tensors_;
  // Once an input's layout is replaced, each result takes the layout of its op's first input.
  bool follows_inputs_ = false;
};

}  // namespace

void reshape(Case& graph, const Rewrite& rewrite) {
  calling_kerf([&] { Reshaper(graph, rewrite).run(); });
}

}  // namespace benchdnn
