// Attaches the example back end, adds an op of its own, and saves and loads a model with both.
#include <iostream>
#include <kerf/backend.hpp>
#include <limits>

namespace {

constexpr auto f32 = kerf::data_type::f32;

// Reverses each row of a matrix, and multiplies by `scale`.
void register_flip() {
  kerf::custom_op flip{"demo.Flip"};
  flip.attrs = {{"scale", 1.0F}};
  flip.infer = [](const kerf::op_view& op) {
    if (op.input(0).type() != f32 || op.input(0).rank() != 2) {
      throw kerf::error(kerf::status::invalid_shape, "it takes a matrix of f32");
    }
    return op.inputs();
  };
  flip.run = [](const kerf::kernel_call& call) {
    const std::vector<std::int64_t> dims = call.subgraph().input(0).dims();
    const auto scale = call.subgraph().op().attr<float>("scale");
    for (std::int64_t row = 0; row < dims[0]; ++row) {
      const float* end = call.input<float>(0) + (row + 1) * dims[1];
      float* result = call.output<float>() + row * dims[1];
      for (std::int64_t i = 0; i < dims[1]; ++i) result[i] = scale * end[-1 - i];
    }
  };
  kerf::register_op(flip);
}

bool demonstrate(const char* library) {
  register_flip();
  kerf::engine cpu(kerf::engine_kind::cpu);
  kerf::attach(cpu, kerf::backend::load(library));

  kerf::graph g;
  auto x = g.input(f32, {1, 2});
  auto w = g.constant(f32, {2, 3});
  auto product = g.add("MatMul", {x, w});
  auto positive =
      g.add("Clamp", {product}, {{"min", 0}, {"max", std::numeric_limits<float>::infinity()}});
  auto y = g.add("demo.Flip", {g.add("Square", {positive})}, {{"scale", 10}});

  const std::vector<float> weights{1, -1, 0, 1, -1, 1};
  kerf::executable_options options;
  options.constants = {{w, cpu, weights.data()}};
  const std::string file = kerf::executable(g, cpu, options).save_to_buffer();
  const kerf::executable model(kerf::saved_model::from_buffer(file.data(), file.size()), cpu);
  const std::string steps = model.plan({}).description();
  std::cout << steps;

  const std::vector<float> input{1, 2};
  std::vector<float> output(3);
  kerf::stream stream(cpu);
  model.run(stream, {{x, cpu, input.data()}}, {{y, cpu, output.data()}});
  stream.wait();
  return output == std::vector<float>{40, 0, 90} &&
         steps.find("example:dense_relu, restored") != std::string::npos;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count == 2) return demonstrate(arguments[1]) ? 0 : 1;
    std::cerr << "usage: " << arguments[0] << " LIBRARY\n";
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
  }
  return 1;
}
