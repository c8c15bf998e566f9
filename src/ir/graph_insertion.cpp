// Adds an op to a graph as one transaction.
#include <algorithm>

#include "ir/graph.hpp"
#include "ir/graph_ordering.hpp"
#include "ir/limits.hpp"

namespace kerf::impl {
namespace {

// Inferring an op costs time for each port, so doing it for every fact that is learnt of a port
// would be quadratic. An op with more ports than this is inferred on arrival, and again once all
// its inputs are complete.
constexpr size_t kMostPortsInferredEagerly = 64;

void collect_nested_ids(const OpSpec& op, NestedIds& ids) {
  for (const NestedGraph& graph : op.graphs) {
    for (const LogicalTensor& parameter : graph.parameters) ids.tensors.insert(parameter.id);
    for (const Op& inner : *graph.ops) {
      if (!ids.ops.insert(inner.id).second) {
        fail(KERF_INVALID_GRAPH, "the id of the nested ", inner, " is taken by another nested op");
      }
      for (const LogicalTensor& output : inner.outputs) ids.tensors.insert(output.id);
      collect_nested_ids(inner, ids);
    }
  }
}

}  // namespace

class GraphInsertion {
 public:
  GraphInsertion(Graph& graph, InferOutputs infer)
      : graph_(graph),
        infer_(infer),
        index_(graph.op_count()),
        old_tensor_count_(graph.tensor_count()) {}

  void run(Op op) {
    try {
      with_context([&] { insert(op); }, static_cast<const OpSpec&>(op));
    } catch (...) {
      roll_back();
      throw;
    }
  }

 private:
  void insert(Op& op) {
    if (const std::optional<OpIndex> other = graph_.find_op(op.id)) {
      fail(KERF_INVALID_GRAPH, "its id is taken by ", graph_.op(*other));
    }
    if (graph_.nested_ids_.ops.contains(op.id)) {
      fail(KERF_INVALID_GRAPH, "its id is taken by an op of a nested graph");
    }
    GraphOp added;
    for (const LogicalTensor& input : op.inputs) added.inputs.push_back(describe(input));
    for (const LogicalTensor& output : op.outputs) added.outputs.push_back(describe(output));
    static_cast<OpSpec&>(added) = {op.id, op.kind, op.name, std::move(op.attrs), op.graphs};
    graph_.ops_.push_back(std::move(added));
    graph_.op_by_id_.emplace(op.id, index_);
    NestedIds nested = check_nested_ids(op);
    kOpLimit.check(graph_.ops_.size() + graph_.nested_ids_.ops.size() + nested.ops.size(),
                   KERF_INVALID_GRAPH);
    link();
    place_in_order(graph_, index_, graph_.order_);
    placed_ = true;

    infer(index_);
    while (!pending_.empty()) {
      const OpIndex other = pending_.back();
      pending_.pop_back();
      with_context([&] { infer(other); }, "it conflicts with ", graph_.op(other));
    }
    graph_.nested_ids_.ops.merge(nested.ops);
    graph_.nested_ids_.tensors.merge(nested.tensors);
  }

  // Also makes room for them, so that recording them cannot fail.
  NestedIds check_nested_ids(const OpSpec& op) {
    NestedIds ids;
    if (op.graphs.empty()) return ids;
    collect_nested_ids(op, ids);
    NestedIds& known = graph_.nested_ids_;
    for (const uint64_t id : ids.ops) {
      if (!graph_.find_op(id) && !known.ops.contains(id)) continue;
      fail(KERF_INVALID_GRAPH, "the id of the nested op ", id,
           " is taken; a graph and its nested graphs share one set of ids");
    }
    for (const uint64_t id : ids.tensors) {
      if (graph_.find_tensor(id)) fail_as_nested(id);
    }
    known.ops.reserve(known.ops.size() + ids.ops.size());
    known.tensors.reserve(known.tensors.size() + ids.tensors.size());
    return ids;
  }

  [[noreturn]] static void fail_as_nested(uint64_t tensor_id) {
    fail(KERF_INVALID_GRAPH, "tensor ", tensor_id,
         " is a parameter of a nested graph or is produced in one, so its id cannot be used "
         "outside that graph");
  }

  TensorIndex describe(const LogicalTensor& description) {
    validate(description);
    const std::optional<TensorIndex> known = graph_.find_tensor(description.id);
    if (!known) {
      if (graph_.nested_ids_.tensors.contains(description.id)) fail_as_nested(description.id);
      graph_.tensors_.push_back({description});
      graph_.tensor_by_id_.emplace(description.id, graph_.tensor_count() - 1);
      return graph_.tensor_count() - 1;
    }
    const GraphTensor& tensor = graph_.tensor(*known);
    if (tensor.facts == description) return *known;
    LogicalTensor merged = tensor.facts;
    merge(merged, description, KERF_INVALID_GRAPH);
    if (tensor.producer != kNoOp) check_can_be_produced(merged);
    if (update(*known, std::move(merged)) && tensor.producer != kNoOp &&
        graph_.op(tensor.producer).outputs.size() <= kMostPortsInferredEagerly) {
      pending_.push_back(tensor.producer);
    }
    return *known;
  }

  static void check_can_be_produced(const LogicalTensor& tensor) {
    if (tensor.property == Property::host_scalar) {
      fail(KERF_INVALID_GRAPH, "tensor ", tensor.id, " is a host scalar, which no op may produce");
    }
  }

  void link() {
    const GraphOp& op = graph_.op(index_);
    graph_.incomplete_inputs_.push_back(0);
    for (const TensorIndex input : op.inputs) {
      GraphTensor& tensor = graph_.tensors_[input];
      if (!tensor.consumers.empty() && tensor.consumers.back() == index_) continue;
      tensor.consumers.push_back(index_);
      if (!tensor.facts.is_complete()) ++graph_.incomplete_inputs_.back();
    }
    for (const TensorIndex output : op.outputs) {
      GraphTensor& tensor = graph_.tensors_[output];
      if (tensor.producer != kNoOp) {
        fail(KERF_INVALID_GRAPH, "tensor ", tensor.facts.id, " is already produced by ",
             graph_.op(tensor.producer));
      }
      check_can_be_produced(tensor.facts);
      tensor.producer = index_;
    }
  }

  void infer(OpIndex index) {
    const GraphOp& op = graph_.op(index);
    inputs_.clear();
    outputs_.clear();
    for (const TensorIndex input : op.inputs) inputs_.push_back(&graph_.tensor(input).facts);
    for (const TensorIndex output : op.outputs) outputs_.push_back(graph_.tensor(output).facts);
    infer_(op, inputs_, outputs_);
    for (size_t i = 0; i < outputs_.size(); ++i) update(op.outputs[i], std::move(outputs_[i]));
  }

  // True if its type or dims grew more precise, which can happen only rank + 2 times.
  bool update(TensorIndex index, LogicalTensor facts) {
    GraphTensor& tensor = graph_.tensors_[index];
    if (facts == tensor.facts) return false;
    validate(facts);
    const bool sharper = facts.type != tensor.facts.type || facts.rank() != tensor.facts.rank() ||
                         facts.dims != tensor.facts.dims;
    replaced_.emplace_back(index, tensor.facts);
    set_facts(tensor, std::move(facts));
    if (!sharper) return false;
    for (const OpIndex consumer : tensor.consumers) {
      if (graph_.op(consumer).inputs.size() <= kMostPortsInferredEagerly ||
          graph_.incomplete_inputs_[consumer] == 0) {
        pending_.push_back(consumer);
      }
    }
    return true;
  }

  void set_facts(GraphTensor& tensor, LogicalTensor facts) {
    if (facts.is_complete() != tensor.facts.is_complete()) {
      for (const OpIndex consumer : tensor.consumers) {
        graph_.incomplete_inputs_[consumer] += facts.is_complete() ? -1 : 1;
      }
    }
    tensor.facts = std::move(facts);
  }

  // It allocates nothing, so it also works when memory has run out.
  void roll_back() {
    if (placed_) graph_.order_.remove(index_);
    if (graph_.op_count() > index_) {
      const GraphOp& op = graph_.op(index_);
      for (const TensorIndex input : op.inputs) {
        std::vector<OpIndex>& consumers = graph_.tensors_[input].consumers;
        if (!consumers.empty() && consumers.back() == index_) consumers.pop_back();
      }
      for (const TensorIndex output : op.outputs) {
        if (graph_.tensor(output).producer == index_) graph_.tensors_[output].producer = kNoOp;
      }
      graph_.op_by_id_.erase(op.id);
      graph_.ops_.pop_back();
      graph_.incomplete_inputs_.resize(index_);
    }
    for (; !replaced_.empty(); replaced_.pop_back()) {
      auto& [index, facts] = replaced_.back();
      set_facts(graph_.tensors_[index], std::move(facts));
    }
    while (graph_.tensor_count() > old_tensor_count_) {
      graph_.tensor_by_id_.erase(graph_.tensors_.back().facts.id);
      graph_.tensors_.pop_back();
    }
  }

  Graph& graph_;
  InferOutputs infer_;
  OpIndex index_;
  TensorIndex old_tensor_count_;
  bool placed_ = false;
  std::vector<std::pair<TensorIndex, LogicalTensor>> replaced_;  // the facts before each update
  std::vector<OpIndex> pending_;                                 // to be inferred again
  std::vector<const LogicalTensor*> inputs_;
  std::vector<LogicalTensor> outputs_;
};

void Graph::insert(Op op, InferOutputs infer) { GraphInsertion(*this, infer).run(std::move(op)); }

}  // namespace kerf::impl
