// Fits a line by gradient descent with momentum. Each run updates the weights and their velocity in
// place, and an If skips the update when a batch gives a loss that is not finite.
#include <cmath>
#include <cstdio>
#include <kerf/kerf.hpp>
#include <vector>

namespace {

using tensor = kerf::logical_tensor;

bool fit() {
  const auto f32 = kerf::data_type::f32;
  kerf::graph g;
  const tensor x = g.input(f32, {4, 2}), y = g.input(f32, {4, 1}), rate = g.host_scalar(f32);
  const tensor w = g.input(f32, {2, 1}), velocity = g.input(f32, {2, 1});
  const auto number = [](kerf::graph& in, float value) {
    return in.add("Fill", {}, {{"shape", {1}}, {"value", value}});
  };

  const tensor error = g.add("Subtract", {g.add("MatMul", {x, w}), y});
  const tensor loss = g.add("ReduceMean", {g.add("Square", {error})}, {{"axes", {0, 1}}});
  const std::vector<tensor> updated = g.add_if(
      g.add("Less", {loss, number(g, INFINITY)}),
      [&](kerf::graph& step) {
        const tensor gradient = step.add("MatMul", {x, error}, {{"transpose_a", true}});
        const tensor faster =
            step.add("Add", {step.add("Multiply", {velocity, number(step, 0.8F)}), gradient});
        return std::vector{step.add("Subtract", {w, step.add("Multiply", {faster, rate})}), faster};
      },
      [&](kerf::graph& /*skip*/) { return std::vector{w, velocity}; });
  g.assign(w, updated[0]);
  g.assign(velocity, updated[1]);
  g.mark_output(loss);

  const kerf::engine cpu(kerf::engine_kind::cpu);
  kerf::stream stream(cpu);
  const kerf::executable train(g, cpu);
  for (const kerf::state_info& state : train.plan().states()) std::puts(state.description.c_str());

  // y = 3 x - 1
  const std::vector<float> points{-1, 1, 0, 1, 1, 1, 2, 1}, good{-4, -1, 2, 5}, bad{-4, NAN, 2, 5};
  std::vector<float> weights(2), speeds(2);
  const float learning_rate = 0.05F;
  float latest_loss = 0;
  for (int batch = 0; batch < 200; ++batch) {
    train.run(stream,
              {{x, cpu, points.data()},
               {y, cpu, (batch == 7 ? bad : good).data()},
               {rate, cpu, &learning_rate},
               {w, cpu, weights.data()},
               {velocity, cpu, speeds.data()}},
              {{loss, cpu, &latest_loss}});
  }
  stream.wait();
  std::printf("y = %.4f x + %.4f, with the loss %g\n", weights[0], weights[1], latest_loss);
  return std::abs(weights[0] - 3) < 1e-4F && std::abs(weights[1] + 1) < 1e-4F;
}

}  // namespace

int main() {
  try {
    return fit() ? 0 : 1;
  } catch (const kerf::error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
