#include "patterns/pattern.hpp"

namespace kerf::impl {

namespace {

using enum FusionClass;

constexpr ClassSet kConversions{cast, quantize, dequantize};
constexpr ClassSet kPointwise = kConversions | ClassSet{elementwise, index};
constexpr ClassSet kPrologue{view, cast, dequantize};
constexpr ClassSet kEpilogue{elementwise, index, cast, quantize};
constexpr ClassSet kViews{view};

const LogicalTensor& input(const Graph& graph, const GraphOp& op, int port) {
  return graph.tensor(op.inputs[port]).facts;
}

bool is_last_axis(int64_t axis, int rank) { return axis == -1 || (rank > 0 && axis == rank - 1); }

// A vector operand drops an axis from the result, so that rows and columns lose their places.
bool multiplies_matrices(const Graph& graph, const GraphOp& op) {
  return input(graph, op, 0).rank() != 1 && input(graph, op, 1).rank() != 1;
}

bool contracts_last_axis(const Graph& /*graph*/, const GraphOp& op) {
  return !op.attrs.boolean("transpose_a");
}

bool weighs_values(const Graph& graph, const GraphOp& op) {
  return contracts_last_axis(graph, op) && multiplies_matrices(graph, op);
}

bool is_softmax_over_keys(const Graph& graph, const GraphOp& op) {
  return op.kind == "SoftMax" && is_last_axis(op.attrs.integer("axis"), input(graph, op, 0).rank());
}

// Grouped heads reshape the scores, which is harmless while each row of keys stays whole.
bool keeps_rows(const Graph& graph, const GraphOp& op) {
  if (op.kind == "StaticTranspose") {
    const Dims& order = op.attrs.integers("order");
    return order.empty() || is_last_axis(order.back(), order.rank());
  }
  if (op.kind != "StaticReshape") return true;
  const Dims& before = input(graph, op, 0).dims;
  const Dims& after = graph.tensor(op.outputs.front()).facts.dims;
  return !before.empty() && !after.empty() && before.back() != kUnknownDim &&
         before.back() == after.back();
}

bool is_multiply(const Graph& /*graph*/, const GraphOp& op) { return op.kind == "Multiply"; }

// A matmul's first operand, before the casts and dequantisation that only this matmul reads.
TensorIndex source_of_rows(const Graph& graph, OpIndex product) {
  constexpr ClassSet kWidening{cast, dequantize};
  for (TensorIndex index = graph.op(product).inputs.front();;) {
    const GraphTensor& tensor = graph.tensor(index);
    if (tensor.producer == kNoOp || tensor.consumers.size() > 1) return index;
    const GraphOp& producer = graph.op(tensor.producer);
    if (!kWidening.has(def_of(producer).fusion_class)) return index;
    index = producer.inputs.front();
  }
}

bool projects_one_input_twice(const Graph& graph, std::span<const OpIndex> anchors) {
  return source_of_rows(graph, anchors[2]) == source_of_rows(graph, anchors[3]);
}

// softmax(f(Q K)) V, where f holds any scale, cap and masks.
Pattern attention_from_parts() {
  constexpr std::string_view kBreaksRows = "a reshape or a transpose breaks the rows of keys";
  return {.name = "attention",
          .core = {{.classes = {matmul},
                    .guard = weighs_values,
                    .complaint = "the last matmul has transpose_a, or a vector operand"},
                   {.classes = {softmax},
                    .guard = is_softmax_over_keys,
                    .complaint = "the softmax is not a SoftMax along the last axis",
                    .feeds = 0,
                    .via = kConversions | kViews,
                    .via_guard = keeps_rows,
                    .via_complaint = kBreaksRows},
                   {.classes = {matmul},
                    .guard = multiplies_matrices,
                    .complaint = "the first matmul has a vector operand",
                    .feeds = 1,
                    .via = kPointwise | kViews,
                    .via_guard = keeps_rows,
                    .via_complaint = kBreaksRows}},
          .prologue = kPrologue,
          .epilogue = kEpilogue | kViews,
          .feeders = kPointwise};
}

// (f(x W1) * g(x W2)) W3
Pattern gated_mlp() {
  const auto projection = [](int port) {
    return Anchor{.classes = {matmul},
                  .guard = contracts_last_axis,
                  .complaint = "a projection has transpose_a",
                  .feeds = 1,
                  .port = port,
                  .via = kPointwise};
  };
  return {.name = "gated_mlp",
          .core = {{.classes = {matmul},
                    .guard = contracts_last_axis,
                    .complaint = "the last matmul has transpose_a"},
                   {.classes = {elementwise},
                    .guard = is_multiply,
                    .complaint = "the gate is not a Multiply",
                    .via = kConversions},
                   projection(0),
                   projection(1)},
          .guard = projects_one_input_twice,
          .complaint = "the two projections read different tensors",
          .prologue = kPrologue,
          .epilogue = kEpilogue | kViews};
}

Pattern around(std::string_view name, FusionClass anchor, ClassSet epilogue, ClassSet feeders) {
  return {.name = name,
          .core = {{.classes = {anchor}}},
          .prologue = kPrologue,
          .epilogue = epilogue,
          .feeders = feeders};
}

}  // namespace

const std::vector<Pattern>& standard_patterns() {
  // Never destroyed, like the offers that list them.
  static const auto* const patterns = new std::vector<Pattern>{
      attention_from_parts(),
      around("attention_op", FusionClass::attention, kEpilogue | kViews, kPointwise),
      gated_mlp(),
      around("convolution", convolution, kEpilogue, {}),
      around("matmul", matmul, kEpilogue | kViews, {}),
      around("pool", pool, kEpilogue, {}),
      around("norm", norm, kEpilogue, kPointwise),
      around("softmax", softmax, kEpilogue, kPointwise),
      around("reduction", reduction, kEpilogue, kPointwise),
      around("concat", FusionClass::concat, {cast, quantize}, {}),
      around("indexing", indexing, kEpilogue, kPointwise),
      {.name = "elementwise", .group = kPointwise | kViews},
  };
  return *patterns;
}

}  // namespace kerf::impl
