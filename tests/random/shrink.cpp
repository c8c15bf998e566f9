#include "random/shrink.hpp"

#include "case/mentions.hpp"
#include "rewrite/rewrite.hpp"

namespace benchdnn::random {
namespace {

class Shrinker {
 public:
  Shrinker(Case& graph, const std::function<bool(const Case&)>& still_fails)
      : graph_(graph), still_fails_(still_fails) {}

  // Whether anything changed.
  bool run_once() {
    changed_ = false;
    remove_ops();
    enter_nested_graphs();
    bypass_ops();
    simplify_ports();
    reduce_sizes();
    return changed_;
  }

 private:
  void attempt(const std::function<void(Case&)>& change) {
    Case candidate = graph_;
    try {
      change(candidate);
    } catch (const Failure&) {
      return;
    }
    if (candidate.results().empty() || !still_fails_(candidate)) return;
    graph_ = std::move(candidate);
    changed_ = true;
  }

  // What they produced becomes an input, and what only they read becomes a result.
  void remove_ops() {
    for (int64_t count = (std::ssize(graph_.ops) + 1) / 2; count > 0; count /= 2) {
      for (int64_t end = std::ssize(graph_.ops); end >= count; end -= count) {
        attempt([&](Case& graph) {
          graph.ops.erase(graph.ops.begin() + end - count, graph.ops.begin() + end);
        });
      }
    }
  }

  void enter_nested_graphs() {
    for (const Op& op : std::vector(graph_.ops)) {
      for (const auto& entry : op.graphs) {
        if (entry.second.ops.size() >= graph_.all_ops().size()) continue;
        attempt([&](Case& graph) { graph.ops = entry.second.ops; });
      }
    }
  }

  static void erase_op(std::vector<Op>& ops, uint64_t id) {
    std::erase_if(ops, [&](const Op& op) { return op.id == id; });
    for (Op& op : ops) {
      for (auto& [name, nested] : op.graphs) erase_op(nested.ops, id);
    }
  }

  // Their readers get an input of the same type and dims.
  void bypass_ops() {
    // One bypass renames the inputs of other ops, so each is looked up afresh.
    for (size_t place = graph_.all_ops().size(); place-- > 0;) {
      const Case before = graph_;
      const std::vector<const Op*> ops = before.all_ops();
      if (place >= ops.size() || ops[place]->outputs.size() != 1) continue;
      const Op* op = ops[place];
      const Tensor& output = op->outputs[0];
      const auto input = std::ranges::find_if(op->inputs, [&](const Tensor& x) {
        return x.type == output.type && x.dims == output.dims;
      });
      if (input == op->inputs.end()) continue;
      attempt([&](Case& graph) {
        erase_op(graph.ops, op->id);
        for_each_mention(graph.ops, [&](Tensor& x) { x = x.id == output.id ? *input : x; });
      });
    }
  }

  void change_tensor(uint64_t id, const std::function<void(Tensor&)>& change) {
    attempt([&](Case& graph) {
      for_each_mention(graph.ops, [&](Tensor& x) {
        if (x.id == id) change(x);
      });
    });
  }

  void simplify_ports() {
    std::map<uint64_t, Tensor> tensors;
    for_each_mention(graph_.ops, [&](const Tensor& x) { tensors[x.id] = x; });
    bool has_narrow_floats = false;
    const auto is_narrow = [](const Tensor& x) {
      return x.type == KERF_TYPE_BF16 || x.type == KERF_TYPE_F16;
    };
    for (const auto& [id, tensor] : tensors) {
      if (!tensor.strides.empty()) change_tensor(id, [](Tensor& x) { x.strides.clear(); });
      if (tensor.property != KERF_PROPERTY_VARIABLE) {
        change_tensor(id, [](Tensor& x) { x.property = KERF_PROPERTY_VARIABLE; });
      }
      has_narrow_floats = has_narrow_floats || is_narrow(tensor);
    }
    for (const uint64_t id : std::set(graph_.listed_outputs)) {
      attempt([&](Case& graph) { graph.listed_outputs.erase(id); });
    }
    if (graph_.math_mode != KERF_MATH_STRICT) {
      attempt([](Case& graph) { graph.math_mode = KERF_MATH_STRICT; });
    }
    if (!has_narrow_floats) return;
    attempt([&](Case& graph) {
      for_each_mention(graph.ops,
                       [&](Tensor& x) { x.type = is_narrow(x) ? KERF_TYPE_F32 : x.type; });
    });
  }

  void reduce_sizes() {
    std::set<int64_t, std::greater<>> sizes;
    for (const auto& [id, input] : graph_.inputs())
      sizes.insert(input.dims.begin(), input.dims.end());
    for (const int64_t size : sizes) {
      for (const int64_t smaller : std::set<int64_t>{1, 2, size / 2}) {
        if (smaller < 1 || smaller >= size) continue;
        attempt([&](Case& graph) { graph = rewritten(graph, {.resizing = {{size, smaller}}}); });
      }
    }
  }

  Case& graph_;
  const std::function<bool(const Case&)>& still_fails_;
  bool changed_ = false;
};

}  // namespace

Case shrink(Case graph, const std::function<bool(const Case&)>& still_fails) {
  for (Shrinker shrinker(graph, still_fails); shrinker.run_once();) {
  }
  return graph;
}

}  // namespace benchdnn::random
