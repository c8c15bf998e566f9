// Attention for many queries. A block keeps a running softmax for a tile of queries while it walks
// over tiles of keys.
#include "backend/gpu/codegen/dialect.hpp"
#include "backend/gpu/codegen/families.hpp"
#include "backend/gpu/codegen/formula.hpp"
#include "backend/gpu/codegen/spaces.hpp"
#include "backend/gpu/codegen/team.hpp"
#include "backend/gpu/codegen/tiles.hpp"

namespace kerf::impl::gpu {
namespace {

constexpr int64_t kKeys = 64;

DataType tile_type(const Generator& generator, const Node& node) {
  const DataType type = node.operands[0].type;
  const bool alike = node.operands[1].type == type && node.operands[2].type == type;
  return alike && has_matrix_units(generator.device) ? type : DataType::f32;
}

class AttentionKernel {
 public:
  AttentionKernel(Generator& generator, const Node& node)
      : node_(node),
        attention_(*node.as<Attention>()),
        last_(node.space.rank() - 1),
        queries_(node.space[last_ - 1]),
        keys_(node.operands[1].dims[last_ - 1]),
        type_(tile_type(generator, node)),
        rows_(queries_ > 32 && largest_tile_area(generator.device) >= 64 * 128 ? 64 : 32),
        columns_(std::clamp<int64_t>(power_of_two_above(node.space[last_]),
                                     Accumulators::kSmallestArea / rows_, 128)),
        team_{kUsualThreads / rows_},
        share_(kKeys / team_.size),
        grid_{element_count(leading(node.space, last_ - 1)), ceil_div(queries_, rows_),
              ceil_div(node.space[last_], columns_)},
        w_(generator, "tiled_attention", element_count(grid_), kUsualThreads) {}

  void generate() {
    const Coordinates place = w_.unflatten("block", grid_);
    batch_ = w_.unflatten(place[0], leading(node_.space, last_ - 1));
    // Under a causal mask the last queries have the most keys, so they start first.
    w_.line("const Index first_query = ($ - $) * $, first_column = $;", grid_[1] - 1, place[1],
            rows_, times(place[2], columns_));
    w_.line("const s32 own_row = THREAD / $, own_key = THREAD % $ * $;", team_.size, team_.size,
            share_);
    w_.line("float largest = -INFINITE, total[1] = {0};");
    w_.shared("float", "factors", rows_);
    const Accumulators results(w_, "results", type_, rows_, columns_);

    w_.line("ROLLED for (Index first_key = 0; first_key < $; first_key += $) {", keys_, kKeys);
    if (has_mask_that_ignores_products(attention_.scores)) skip_if_masked();
    const Tile probabilities{type_, rows_, kKeys, type_ != DataType::f32};
    const int64_t first_free_word = std::max(probabilities.end_word(), rows_ * kScorePitch);
    multiply_queries_and_keys(first_free_word);
    update_softmax(probabilities);
    w_.line("$ *= factors[y];\n}", results.open_each());
    const Matrix values = matrix(2, false);
    const int64_t depth = type_ == DataType::f32 ? 32 : kKeys;
    results.add_products({probabilities},
                         results.operand(values, "first_column", false, depth, first_free_word),
                         "first_key", clamped_below(fill("first_key + $", kKeys), keys_ + 1));
    w_.close();
    write_results(results);
    w_.finish();
  }

 private:
  static constexpr int64_t kScorePitch = kKeys + 1;

  Matrix matrix(int operand, bool sums_last_axis) const {
    const View& view = node_.operands[operand];
    const int outer = sums_last_axis ? last_ - 1 : last_;
    const int depth = sums_last_axis ? last_ : last_ - 1;
    Matrix matrix{view, view.dims[outer], view.dims[depth]};
    matrix.follow_strides(outer, matrix.outer, depth, matrix.depth);
    matrix.locate = [this, sums_last_axis](const std::string& o, const std::string& d) {
      return Matrix::Place{followed_by(batch_, {sums_last_axis ? o : d, sums_last_axis ? d : o})};
    };
    return matrix;
  }

  // Declares the thread's `scores` and their maximum `most`. Its key number `j` has this product.
  void compute_scores(const std::string& product) {
    const Lanes lanes{last_, power_of_two_in(keys_, 4)};
    w_.line("float scores[$], most[1] = {-INFINITE};", share_);
    w_.line("UNROLL for (s32 first = 0; first < $; first += $) {", share_, lanes.count);
    w_.line("const Index key = first_key + own_key + first, query = first_query + own_row;");
    Formula formula(w_, attention_.scores, std::span(node_.operands).subspan(3), lanes);
    formula.bind_accumulator(product);
    const std::vector<TermId>& result = attention_.scores.results;
    formula.load(formula.declare(result), followed_by(batch_, {clamped_below("query", queries_),
                                                               fill("key < $ ? key : 0", keys_)}));
    w_.unrolled("l", lanes.count);
    w_.line("const s32 j = first + l;");
    w_.line("scores[j] = key < $ ? $ : -INFINITE;", keys_, formula.evaluate(result)[0]);
    w_.line("most[0] = larger(most[0], scores[j]);");
    w_.close(2);
  }

  void skip_if_masked() {
    w_.line("{");
    compute_scores(kNaNText);
    combine(w_, {kUsualThreads}, Opcode::reduce_max, "most", 1);
    w_.line("if (most[0] == -INFINITE) continue;\n}");
  }

  void multiply_queries_and_keys(int64_t first_word) {
    const Matrix queries = matrix(0, true);
    const Matrix keys = matrix(1, true);
    const int64_t depth =
        std::clamp<int64_t>(power_of_two_above(keys.depth), 16, type_ == DataType::f32 ? 32 : 64);
    const Accumulators products(w_, "products", type_, rows_, kKeys);
    const auto left = products.operand(queries, "first_query", true, depth, first_word);
    products.add_products(left,
                          products.operand(keys, "first_key", false, depth, left.tile.end_word()),
                          "0", to_text(keys.depth));
    w_.line("tiles[y * $ + x] = as_uint($);\n}\nBARRIER();", kScorePitch, products.open_each());
  }

  // The probabilities take the place of the products.
  void update_softmax(const Tile& probabilities) {
    compute_scores(fill("as_float(tiles[own_row * $ + own_key + j])", kScorePitch));
    combine(w_, team_, Opcode::reduce_max, "most", 1);
    w_.line(R"(const float peak = larger(largest, most[0]), shift = peak == -INFINITE ? 0.0f : peak;
               const float factor = exp(largest - shift);
               largest = peak;
               total[0] *= factor;
               UNROLL for (s32 j = 0; j < $; ++j) total[0] += scores[j] = exp(scores[j] - shift);
               if (own_key == 0) factors[own_row] = factor;
               BARRIER();)",
            share_);
    probabilities.store(w_, "own_row", "own_key", "scores", share_, true);
  }

  void write_results(const Accumulators& results) {
    combine(w_, team_, Opcode::reduce_sum, "total", 1);
    w_.line(
        "if (own_key == 0) factors[own_row] = $;",
        attention_.inf_as_zero ? "total[0] == 0.0f ? 1.0f : 1.0f / total[0]" : "1.0f / total[0]");
    if (const std::optional<View>& statistics = w_.generator().extras.statistics) {
      w_.line("if (own_key == 0 && first_column == 0 && first_query + own_row < $) {", queries_);
      store_one(w_, *statistics, followed_by(batch_, {"first_query + own_row", "0"}),
                fill("(total[0] == 0.0f ? $ : largest + log(total[0]))",
                     attention_.inf_as_zero ? "0.0f" : kNaNText));
      w_.close();
    }
    const Lanes lanes{last_, power_of_two_in(node_.space[last_], best_lanes(node_, last_))};
    results.drain(lanes.count, false, [&](const std::string& sum) {
      w_.line("if (first_query + y < $ && first_column + x < $) {", queries_, node_.space[last_]);
      write_epilogue(w_, node_, followed_by(batch_, {"first_query + y", "first_column + x"}), lanes,
                     sum + " * factors[y]");
      w_.close();
    });
  }

  const Node& node_;
  const Attention& attention_;
  int last_;
  int64_t queries_;
  int64_t keys_;
  DataType type_;
  int64_t rows_;
  int64_t columns_;
  Team team_;      // of one query
  int64_t share_;  // of a tile's keys, for each member
  Dims grid_;
  Writer w_;
  Coordinates batch_;
};

}  // namespace

void generate_tiled_attention(Generator& generator, const Node& node) {
  AttentionKernel(generator, node).generate();
}

}  // namespace kerf::impl::gpu
