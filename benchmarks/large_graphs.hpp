// Graphs of any number of ops, in the forms that make a graph library slow, and all that a user
// does with one. The benchmark times this, and tests/limits counts its memory.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <kerf/kerf.hpp>

namespace large {

using Tensor = kerf::logical_tensor;
using Tensors = std::vector<Tensor>;

constexpr auto f32 = kerf::data_type::f32;
constexpr std::int64_t kSide = 4;

// Of square matrices.
struct Builder {
  Tensor input() { return graph.input(f32, {kSide, kSide}); }
  Tensor constant() { return graph.constant(f32, {kSide, kSide}); }
  Tensor unknown() { return Tensor(graph.new_id()); }

  Tensor add(const char* kind, kerf::array_ref<Tensor> inputs,
             kerf::array_ref<kerf::attribute> attributes = {}) {
    --ops_left;
    return graph.add(kind, inputs, attributes);
  }
  Tensor callback(kerf::array_ref<Tensor> inputs) {
    --ops_left;
    const Tensor output = input();
    graph.add_op({graph.new_id(), "Wildcard", inputs, {output}});
    return output;
  }
  void assign(const Tensor& target, const Tensor& value) {
    --ops_left;
    graph.assign(target, value);
  }

  int ops_left;
  kerf::graph graph = {};
};

inline void chain(Builder& b) {
  for (Tensor x = b.input(); b.ops_left > 0;) x = b.add("Neg", {b.add("Tanh", {x})});
}

// Each op simplifies to nothing.
inline void copies(Builder& b) {
  for (Tensor x = b.input(); b.ops_left > 0;) x = b.add("Reorder", {x});
}

// One tensor has many readers, and one op reads them all.
inline void fan(Builder& b) {
  const Tensor hub = b.add("ReLU", {b.input()});
  Tensors blades;
  while (b.ops_left > 1) blades.push_back(b.add("Multiply", {hub, b.input()}));
  b.add("Concat", blades, {{"axis", 0}});
}

// One op has many outputs, which a tree sums.
inline void tree(Builder& b) {
  const Tensor whole = b.graph.input(f32, {b.ops_left * kSide, kSide});
  const Tensors leaves = b.graph.add_multi("Split", {whole}, b.ops_left);
  std::deque<Tensor> terms(leaves.begin(), leaves.end());
  for (; terms.size() > 1; terms.erase(terms.begin(), terms.begin() + 2)) {
    terms.push_back(b.add("Add", {terms[0], terms[1]}));
  }
}

inline void transformer(Builder& b) {
  const auto project = [&](const Tensor& x) { return b.add("MatMul", {x, b.constant()}); };
  for (Tensor x = b.input(); b.ops_left > 0;) {
    const Tensor scores = b.add("MatMul", {project(x), project(x)}, {{"transpose_b", true}});
    x = b.add("Add", {x, b.add("MatMul", {b.add("SoftMax", {scores}), project(x)})});
    const Tensor gated = b.add("Multiply", {b.add("Sigmoid", {project(x)}), project(x)});
    x = b.add("Tanh", {b.add("Add", {x, project(gated)})});
  }
}

// Nested as in a U-Net, so half of all the tensors are alive at once.
inline void skips(Builder& b) {
  Tensors waiting{b.input()};
  const Tensor weights = b.constant();
  while (b.ops_left > static_cast<int>(waiting.size())) {
    waiting.push_back(b.add("MatMul", {waiting.back(), weights}));
  }
  Tensor x = waiting.back();
  for (; b.ops_left > 0; waiting.pop_back()) x = b.add("Add", {x, waiting.back()});
}

// Each op has a constant that is packed or folded.
inline void constants(Builder& b) {
  for (Tensor x = b.input(); b.ops_left > 0;) {
    x = b.add("Add", {b.add("MatMul", {x, b.constant()}), b.add("Tanh", {b.constant()})});
  }
}

// Each op has an input and an output of the graph, with a symbolic dim.
inline void ports(Builder& b) {
  const std::int64_t rows = kerf::size::symbol("rows", kSide, kSide);
  const auto matrix = [&] { return b.graph.input(f32, {rows, kSide}); };
  for (; b.ops_left > 0; --b.ops_left) {
    b.graph.add_op({b.graph.new_id(), "Tanh", {matrix()}, {matrix()}});
  }
}

// Each partition needs a longer part of one chain of constants, and the last callback reads all.
inline void callbacks(Builder& b) {
  Tensors all{b.input()};
  for (Tensor folded = b.constant(); b.ops_left > 1;) {
    folded = b.add("Sin", {folded});
    all.push_back(b.callback({b.add("Subtract", {folded, all.back()})}));
  }
  b.callback(all);
}

// Each layer's weights are read on the way forward and back, and then overwritten.
inline void training(Builder& b) {
  Tensors weights;
  Tensors values{b.input()};
  for (int layers = b.ops_left / 5; layers > 0; --layers) {
    values.push_back(b.add("MatMul", {values.back(), weights.emplace_back(b.input())}));
  }
  for (Tensor gradient = values.back(); !weights.empty(); weights.pop_back()) {
    values.pop_back();
    const Tensor earlier = b.add("MatMul", {gradient, weights.back()}, {{"transpose_b", true}});
    const Tensor step = b.add("MatMul", {values.back(), gradient}, {{"transpose_a", true}});
    b.assign(weights.back(), b.add("Subtract", {weights.back(), step}));
    gradient = earlier;
  }
}

// One While carries a value for each op of its body, for one turn.
inline void loop(Builder& b) {
  kerf::op node(b.graph.new_id(), "While");
  kerf::graph body = b.graph.nested();
  Tensors values;
  Tensors results;
  for (; b.ops_left > 3; --b.ops_left) {
    node.add_input(b.input()).add_output(b.unknown());
    results.push_back(body.add("Neg", {values.emplace_back(b.input())}));
  }
  kerf::graph condition = b.graph.nested();
  const Tensor sum = condition.add("ReduceSum", {values[0]}, {{"axes", {0, 1}}});
  const Tensor go_on = condition.add("Greater", {sum, b.graph.input(f32, {})});
  b.graph.add_op(node.set_graph("condition", condition, values, {go_on})
                     .set_graph("body", body, values, results));
}

struct Form {
  const char* name;
  void (*build)(Builder&);
};

inline constexpr auto kForms = std::to_array<Form>({{"chain", chain},
                                                    {"copies", copies},
                                                    {"fan", fan},
                                                    {"tree", tree},
                                                    {"transformer", transformer},
                                                    {"skips", skips},
                                                    {"constants", constants},
                                                    {"ports", ports},
                                                    {"callbacks", callbacks},
                                                    {"training", training},
                                                    {"loop", loop}});

inline kerf::tensor filled(const Tensor& logical, const kerf::engine& cpu) {
  kerf::tensor tensor = kerf::tensor::allocate(logical, cpu);
  for (std::size_t i = 0; i < logical.bytes() / sizeof(float); ++i) {
    tensor.data<float>()[i] = static_cast<float>((logical.id() * 7 + i * 3) % 11 + 1) / 32;
  }
  return tensor;
}

// With its constants bound. Each callback copies its last input.
inline kerf::executable_options options_for(const std::vector<kerf::partition>& partitions,
                                            const kerf::engine& cpu) {
  kerf::executable_options options;
  for (const kerf::partition& partition : partitions) {
    for (const Tensor& input : partition.inputs()) {
      if (input.property() != kerf::property::constant) continue;
      options.constants.push_back(filled(input, cpu));
    }
  }
  options.callbacks.run = [](const kerf::op_call& call) {
    std::copy_n(call.input_data<float>(call.input_count() - 1), kSide * kSide,
                call.output_data<float>(0));
  };
  return options;
}

// The values of its inputs after one run, and those of its outputs.
inline std::vector<float> run(const kerf::executable& executable, const kerf::engine& cpu) {
  std::vector<kerf::tensor> inputs;
  std::vector<kerf::tensor> outputs;
  for (const Tensor& port : executable.inputs()) inputs.push_back(filled(port, cpu));
  for (const Tensor& port : executable.outputs()) outputs.push_back(filled(port, cpu));
  kerf::stream stream(cpu);
  executable.run(stream, inputs, outputs);
  std::vector<float> values;
  for (const auto* side : {&inputs, &outputs}) {
    for (const kerf::tensor& tensor : *side) {
      const float* data = tensor.data<float>();
      const size_t count = tensor.logical().bytes() / sizeof(float);
      values.insert(values.end(), data, data + count);
    }
  }
  return values;
}

// Takes a graph from nothing to a loaded model, through calls of `measure(name, work)`.
template <class Measure>
void go_through(const Form& form, int ops, Measure measure) {
  const kerf::engine cpu(kerf::engine_kind::cpu);
  Builder builder{ops};
  measure("build", [&] { form.build(builder); });
  std::vector<kerf::partition> partitions;
  measure("fusion", [&] { builder.graph.partition(cpu, kerf::policy::fusion); });
  measure("max", [&] { partitions = builder.graph.partition(cpu); });

  const kerf::executable_options options = options_for(partitions, cpu);
  std::string bytes;
  {
    kerf::executable compiled;
    kerf::clear_cache(kerf::cache::compile);
    measure("compile", [&] { compiled = {builder.graph, cpu, options}; });
    measure("run", [&] { run(compiled, cpu); });
    measure("save", [&] { bytes = compiled.save_to_buffer(); });
  }
  kerf::clear_cache(kerf::cache::compile);
  measure("load", [&] {
    const auto model = kerf::saved_model::from_buffer(bytes.data(), bytes.size());
    const kerf::executable loaded(model, cpu, {options.callbacks});
  });
}

}  // namespace large
