// Looks into a graph: switches off a pass, takes some ops alone, and writes a partition as JSON.
// With a folder as its argument, it also dumps the IR there after each stage.
#include <iostream>
#include <kerf/kerf.hpp>

int main(int count, char** arguments) try {
  const auto f32 = kerf::data_type::f32;
  const kerf::logical_tensor x(10, f32, {64, 64}), product(11), positive(12), y(13);
  kerf::graph g;
  g.add_op({1, "MatMul", {x, x}, {product}});
  g.add_op({2, "ReLU", {product}, {positive}});
  g.add_op({3, "Add", {positive, product}, {y}});
  if (count > 1) g.set_dump_folder(arguments[1]);

  const kerf::engine cpu(kerf::engine_kind::cpu);
  const kerf::compiled_partition fused = g.partition(cpu).at(0).compile(cpu);
  g.disable_pass("fuse_epilogues");
  const kerf::compiled_partition apart = g.partition(cpu).at(0).compile(cpu);
  std::cout << fused.description() << "and without fuse_epilogues:\n" << apart.description();

  // Op 3 reads both results, so both are outputs.
  const kerf::partition head = g.extract_partition(cpu, {1, 2});
  std::cout << "ops 1 and 2, for benchdnn_graph:\n" << kerf::graph::from_partition(head).to_json();

  try {
    g.extract_graph({1, 3});
    return 1;
  } catch (const kerf::error& error) {
    std::cout << "ops 1 and 3: " << error.what() << '\n';
  }
  return fused.main_step_count() < apart.main_step_count() && head.outputs().size() == 2 ? 0 : 1;
} catch (const kerf::error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
