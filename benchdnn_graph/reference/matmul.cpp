#include "reference/call.hpp"
#include "reference/product.hpp"

namespace benchdnn {
namespace {

void matmul(Call& call) {
  Array a = call.factor(0);
  Array b = call.factor(1);
  // A vector is a row on the left and a column on the right, and that axis leaves the result.
  const bool a_is_vector = a.rank() == 1;
  const bool b_is_vector = b.rank() == 1;
  if (a_is_vector) {
    a = a.along(1, 2);
  } else if (call.op.flag("transpose_a", false)) {
    a = a.with_axis_moved(-1, -2);
  }
  if (b_is_vector) {
    b = b.along(0, 2);
  } else if (call.op.flag("transpose_b", false)) {
    b = b.with_axis_moved(-1, -2);
  }
  Array result = call.skips_hidden ? multiply_sparse_matrices(a, b)
                                   : multiply_matrices(a, b, call.summation());
  Dims dims = result.dims();
  if (a_is_vector) dims.erase(dims.end() - 2);
  if (b_is_vector) dims.pop_back();
  result = result.reshaped(dims);
  if (call.has_input(2)) result = map(std::plus<>(), std::move(result), call.input(2));
  call.give(std::move(result),
            Slack::of_sum(a.dims().back(), a.root_mean_square() * b.root_mean_square()));
}

}  // namespace

void add_matmul_ops(OpTable& table) { table["MatMul"] = matmul; }

}  // namespace benchdnn
