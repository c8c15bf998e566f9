// Attention for a few queries, whose cost is reading K and V. A team of neighbouring threads reads
// a key's row as vectors, for all the queries and heads that share it. The keys are split among the
// teams and among blocks, and a map joins the blocks' softmaxes.
#include <cmath>

#include "backend/gpu/codegen/families.hpp"
#include "backend/gpu/codegen/formula.hpp"
#include "backend/gpu/codegen/parts.hpp"
#include "backend/gpu/codegen/spaces.hpp"
#include "backend/gpu/codegen/team.hpp"

namespace kerf::impl::gpu {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMostQueries = 4;

// How a team shares the rows of K or V.
struct Share {
  Share(const View& view, int last)
      : lanes{last, power_of_two_in(view.dims[last], vector_lanes(view.type))},
        groups(view.dims[last] / lanes.count) {}

  Lanes lanes;
  int64_t groups;
  int64_t steps = 1;  // the groups of one member

  int64_t elements() const { return steps * lanes.count; }
};

class DecodingKernel {
 public:
  DecodingKernel(Generator& generator, const Node& node)
      : generator_(generator),
        node_(node),
        attention_(*node.as<Attention>()),
        last_(node.space.rank() - 1),
        keys_(node.operands[1].dims[last_ - 1]),
        batch_dims_(leading(node.space, first_row_axis({&node.operands[1], 2}))),
        row_dims_(node.space.begin() + batch_dims_.rank(), node.space.end() - 1),
        rows_(std::min(element_count(row_dims_), kMostQueries)),
        k_(node.operands[1], last_),
        v_(node.operands[2], last_),
        team_(std::min<int64_t>(power_of_two_above(std::max(k_.groups, v_.groups)), 32)) {
    for (Share* share : {&k_, &v_}) share->steps = ceil_div(share->groups, team_);
    at_once_ = std::max(k_.steps, v_.steps) > 1 ? 2 : 4;
  }

  void generate() {
    const int64_t chunks = ceil_div(keys_, at_once_ * teams());
    Dims grid{1, element_count(batch_dims_), ceil_div(element_count(row_dims_), rows_)};
    const int64_t to_fill = ceil_div(generator_.busy_threads() / 2, element_count(grid) * kThreads);
    const int64_t parts = grid[0] = std::clamp<int64_t>(chunks / 2, 1, to_fill);
    Dims per_row = node_.space;
    per_row[last_] = 1;
    const View peaks = scratch_for_parts(generator_, parts, per_row);
    const View totals = scratch_for_parts(generator_, parts, per_row);
    const View sums = scratch_for_parts(generator_, parts, node_.space);

    Writer w(generator_, "decoding_attention", element_count(grid), kThreads);
    const Coordinates place = w.unflatten("block", grid);
    batch_ = w.unflatten(place[1], batch_dims_);
    w.line("const Index part = $, first_row = $, member = THREAD % $, team = THREAD / $;", place[0],
           times(place[2], rows_), team_, team_);
    load_queries(w);
    w.line("float largest[$], total[$] = {0}, sums[$] = {0};", rows_, rows_, rows_ * v_.elements());
    w.line("UNROLL for (s32 m = 0; m < $; ++m) largest[m] = -INFINITE;", rows_);
    open_chunks(w, chunks, parts);
    const Fragment keys = load_rows(w, node_.operands[1], k_);
    const Fragment values = load_rows(w, node_.operands[2], v_);
    compute_scores(w, keys);
    accumulate(w, values);
    w.close();
    join_teams(w);
    store_part(w, peaks, totals, sums);
    w.finish();

    fold_parts(generator_, node_, parts, [&](Node& map) {
      const auto read = [&](const View& view) {
        return Term(map.expr, map.read(broadcast(view, map.space)));
      };
      const Term peak = apply(Opcode::reduce_max, read(peaks));
      const Term factor =
          apply(Opcode::exp, read(peaks) - select(equal(peak, -INFINITY), 0.0F, peak));
      const Term total = apply(Opcode::reduce_sum, factor * read(totals));
      return apply(Opcode::reduce_sum, factor * read(sums)) /
             (attention_.inf_as_zero ? select(equal(total, 0.0F), 1.0F, total) : total);
    });
  }

 private:
  int64_t teams() const { return kThreads / team_; }

  // The coordinates, but the last, of the block's row `m`. Any past the end repeat the last one.
  Coordinates open_row(Writer& w) const {
    w.unrolled("m", rows_);
    const std::string row = clamped_below("first_row + m", element_count(row_dims_));
    return followed_by(batch_, w.unflatten(row, row_dims_));
  }
  std::string open_key(Writer& w) const {
    w.unrolled("u", at_once_);
    w.line("const Index key = (chunk * $ + u) * $ + team;", at_once_, teams());
    return w.let(clamped_below("key", keys_));
  }
  // Returns the coordinate along the row. The member has it if it is `inside`.
  std::string open_step(Writer& w, const Share& share) const {
    w.unrolled("s", share.steps);
    w.line("const bool inside = s * $ + member < $;", team_, share.groups);
    return w.let(times(fill("inside ? s * $ + member : 0", team_), share.lanes.count));
  }

  void load_queries(Writer& w) const {
    w.line("float queries[$][$][$];", rows_, k_.steps, k_.lanes.count);
    const Coordinates row = open_row(w);
    const Fragment query =
        load(w, node_.operands[0], followed_by(row, {open_step(w, k_)}), k_.lanes);
    w.line("UNROLL for (s32 l = 0; l < $; ++l) queries[m][s][l] = $;", k_.lanes.count,
           query.value("l"));
    w.close(2);
  }

  Fragment load_rows(Writer& w, const View& view, const Share& share) const {
    Fragment fragment(w, view, share.lanes, at_once_ * share.steps);
    Coordinates at = batch_;
    at.resize(last_ - 1, "0");
    at.push_back(open_key(w));
    at.push_back(open_step(w, share));
    fragment.load(at, step_of(share));
    w.close(2);
    return fragment;
  }
  static std::string step_of(const Share& share) { return fill("u * $ + s", share.steps); }
  std::string score() const { return fill("scores[m * $ + u]", at_once_); }

  void compute_scores(Writer& w, const Fragment& keys) const {
    w.line("float scores[$] = {0};", rows_ * at_once_);
    w.unrolled("u", at_once_);
    w.unrolled("m", rows_);
    open_step(w, k_);
    w.line("float dot = $;", score());
    w.line("UNROLL for (s32 l = 0; l < $; ++l) dot = fma(queries[m][s][l], $, dot);",
           k_.lanes.count, keys.value("l", step_of(k_)));
    w.line("if (inside) $ = dot;", score());
    w.close(3);
    combine(w, {team_}, Opcode::reduce_sum, "scores", rows_ * at_once_);

    const Coordinates row = open_row(w);
    w.line("$ = $;", score(), open_score(w, followed_by(row, {open_key(w)}), score()));
    w.close(3);
  }

  // Of `key`, which may be past the end, from its product with the query.
  std::string open_score(Writer& w, const Coordinates& at, const std::string& product) const {
    const std::vector<TermId>& result = attention_.scores.results;
    Formula formula(w, attention_.scores, std::span(node_.operands).subspan(3), {});
    formula.bind_accumulator(product);
    formula.load(formula.declare(result), at);
    w.unrolled("l", 1);
    return fill("key < $ ? $ : -INFINITE", keys_, formula.evaluate(result)[0]);
  }

  // The parts take turns at the chunks. A block first finds its first and last turn with a key that
  // the mask leaves, so that the loop which streams K and V needs no vote.
  void open_chunks(Writer& w, int64_t chunks, int64_t parts) const {
    constexpr int64_t kExactInFloat = 1 << 24;
    const int64_t turns = ceil_div(chunks, parts);
    if (chunks == 1 || turns > kExactInFloat ||
        !has_mask_that_ignores_products(attention_.scores)) {
      return w.line("ROLLED for (Index chunk = part; chunk < $; chunk += $) {", chunks, parts);
    }
    const int64_t length = at_once_ * teams();
    w.line(R"(float ends[2] = {-$.0f, -1.0f};
              ROLLED for (Index n = thread; n < $; n += $) {
                const Index turn = n / $, key = (turn * $ + part) * $ + n % $;)",
           turns, turns * length, kThreads, length, parts, length, length);
    const Coordinates row = open_row(w);
    w.line(R"(if (($) != -INFINITE) {
                ends[0] = fmax(ends[0], -(float)turn);
                ends[1] = (float)turn;
              })",
           open_score(w, followed_by(row, {w.let(clamped_below("key", keys_))}), kNaNText));
    w.close(3);
    combine(w, {kThreads}, Opcode::reduce_max, "ends", 2);
    w.line(R"(ROLLED for (Index turn = (Index)-ends[0]; turn <= (Index)ends[1]; ++turn) {
                const Index chunk = turn * $ + part;)",
           parts);
  }

  // Moves row `m` from its largest score so far to `peak`.
  void rescale(Writer& w) const {
    w.line(R"(const float shift = peak == -INFINITE ? 0.0f : peak, factor = exp(largest[m] - shift);
              largest[m] = peak;
              total[m] *= factor;
              UNROLL for (s32 e = 0; e < $; ++e) sums[m * $ + e] *= factor;)",
           v_.elements(), v_.elements());
  }

  void accumulate(Writer& w, const Fragment& values) const {
    w.unrolled("m", rows_);
    w.line("float peak = largest[m];");
    w.line("UNROLL for (s32 u = 0; u < $; ++u) peak = larger(peak, $);", at_once_, score());
    rescale(w);
    w.line("UNROLL for (s32 u = 0; u < $; ++u) total[m] += $ = exp($ - shift);\n}", at_once_,
           score(), score());
    open_key(w);
    w.line("if (key < $) {", keys_);
    w.unrolled("m", rows_);
    w.unrolled("s", v_.steps);
    const std::string sum = fill("sums[m * $ + s * $ + l]", v_.elements(), v_.lanes.count);
    w.line("UNROLL for (s32 l = 0; l < $; ++l) $ = fma($, $, $);", v_.lanes.count, sum, score(),
           values.value("l", step_of(v_)), sum);
    w.close(4);
  }

  void join_teams(Writer& w) const {
    const Team peers{teams(), team_};
    w.line("float peaks[$];\nUNROLL for (s32 m = 0; m < $; ++m) peaks[m] = largest[m];", rows_,
           rows_);
    combine(w, peers, Opcode::reduce_max, "peaks", rows_);
    w.unrolled("m", rows_);
    w.line("const float peak = peaks[m];");
    rescale(w);
    w.close();
    combine(w, peers, Opcode::reduce_sum, "total", rows_);
    combine(w, peers, Opcode::reduce_sum, "sums", rows_ * v_.elements());
  }

  void store_part(Writer& w, const View& peaks, const View& totals, const View& sums) const {
    w.line("if (team != 0) return;");
    const Coordinates row = followed_by({"part"}, open_row(w));
    w.line("if (first_row + m >= $) return;\nif (member == 0) {", element_count(row_dims_));
    store_one(w, peaks, followed_by(row, {"0"}), "largest[m]");
    store_one(w, totals, followed_by(row, {"0"}), "total[m]");
    w.close();
    const Coordinates at = followed_by(row, {open_step(w, v_)});
    w.line("if (inside) {");
    store(w, sums, at, {last_ + 1, v_.lanes.count},
          fill("(sums + m * $ + s * $)", v_.elements(), v_.lanes.count));
    w.close(3);
  }

  Generator& generator_;
  const Node& node_;
  const Attention& attention_;
  int last_;
  int64_t keys_;
  Dims batch_dims_;
  Dims row_dims_;
  int64_t rows_;  // of a block
  Share k_;
  Share v_;
  int64_t team_;
  int64_t at_once_ = 1;  // the keys that a team has in flight
  Coordinates batch_;
};

}  // namespace

bool suits_decoding(const Node& node) {
  constexpr int64_t kLongestRow = 256;
  return node.space[node.space.rank() - 2] <= kMostQueries &&
         std::max(node.operands[0].dims.back(), node.space.back()) <= kLongestRow;
}

void generate_decoding_attention(Generator& generator, const Node& node) {
  DecodingKernel(generator, node).generate();
}

}  // namespace kerf::impl::gpu
