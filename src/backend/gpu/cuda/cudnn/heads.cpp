#include "backend/gpu/cuda/cudnn/heads.hpp"

#include <algorithm>

#include "backend/gpu/cuda/staging.hpp"

namespace kerf::impl::cuda::cudnn {

void require_vectors(const std::vector<View>& views) {
  for (const View& view : views) {
    // It does take f32, but rounds it to f16.
    if (view.type != views[0].type || (view.type != DataType::f16 && view.type != DataType::bf16)) {
      fail(KERF_UNSUPPORTED, "its attention is all in f16 or all in bf16");
    }
    if (!is_aligned(view.type, view.dims.back())) {
      fail(KERF_UNSUPPORTED, "the head size ", view.dims.back(), " is no multiple of 8");
    }
  }
}

Heads::Heads(gpu::Schedule& schedule, const std::vector<View>& views, int shared_axes)
    : schedule_(schedule), shared_axes_(shared_axes) {
  int best = 0;
  int64_t most = -1;
  for (first_head_ = std::max(views[0].rank() - 2 - std::max(shared_axes, 1), 0); first_head_ >= 0;
       --first_head_) {
    const int64_t taken =
        std::ranges::count_if(views, [&](const View& view) { return takes(view); });
    if (taken > most || (taken == most && first_head_ > 0)) best = first_head_;
    most = std::max(most, taken);
  }
  first_head_ = best;
}

std::optional<View> Heads::flattened(const View& view) const {
  const auto heads = view.dims.begin() + first_head_;
  const auto rows = view.dims.end() - 2;
  return try_reshape(view, {element_count(Dims(view.dims.begin(), heads)),
                            element_count(Dims(heads, rows)), rows[0], rows[1]});
}

bool Heads::takes(const View& vectors) const {
  const std::optional<View> flat = flattened(vectors);
  return flat && flat->strides[3] == 1 && has_distinct_elements(*flat) &&
         is_aligned(flat->type, flat->offset) &&
         std::all_of(flat->strides.begin(), flat->strides.end() - 1,
                     [&](int64_t stride) { return is_aligned(flat->type, stride); });
}

TensorId Heads::bind(const View& flat, std::vector<View>& role) {
  arguments_.push_back(flat);
  role.push_back(flat);
  return add_tensor(graph, Tensor::Kind::memory, flat);
}

TensorId Heads::read(View& vectors) {
  if (!takes(vectors)) vectors = packed(schedule_, vectors, vectors.type);
  return bind(flattened(vectors).value(), reads_);
}

TensorId Heads::read_shared(View& vectors) {
  View distinct = vectors;
  std::fill_n(distinct.dims.end() - 2 - shared_axes_, shared_axes_, 1);
  const TensorId id = read(distinct);
  vectors = broadcast(distinct, vectors.dims);
  return id;
}

TensorId Heads::read_statistics(View& statistics) {
  statistics = packed(schedule_, statistics, DataType::f32);
  return bind(flattened(statistics).value(), reads_);
}

// cuDNN broadcasts along the sequences and the heads. Along the queries it takes a stride of 0.
TensorId Heads::read_scores(const View& scores) {
  const int queries = scores.rank() - 2;
  View distinct = scores;
  for (const auto& [begin, end] :
       {std::pair(0, first_head_), {first_head_, queries}, {queries, queries + 1}}) {
    if (std::all_of(scores.strides.begin() + begin, scores.strides.begin() + end,
                    std::logical_not())) {
      std::fill(distinct.dims.begin() + begin, distinct.dims.begin() + end, 1);
    }
  }
  if (!takes(distinct)) {
    Dims padded = distinct.dims;
    padded.back() = round_up(padded.back(), kLibraryAlignment / bytes_of(scores.type, 1));
    const View whole = add_result(schedule_, scores.type, padded, {.inputs = {scores}});
    const View copy = slice(whole, queries + 1, 0, scores.dims.back());
    add_copy(schedule_, distinct, copy);
    distinct = copy;
  }
  const TensorId id = bind(flattened(distinct).value(), reads_);
  Tensor& tensor = graph.tensors[id];
  if (tensor.dims[2] != scores.dims[queries]) tensor.strides[2] = 0;
  tensor.dims[2] = scores.dims[queries];
  return id;
}

TensorId Heads::read_scale(const Scores& scores) {
  if (const std::optional<float> known = scores.number(scores.scale))
    return add_literal(graph, *known, 4);
  const View scale = without_broadcast(scores.evaluate(schedule_, scores.scale, DataType::f32));
  return bind(flattened(packed(schedule_, scale, DataType::f32)).value(), reads_);
}

TensorId Heads::write(View& result, bool may_have_gaps) {
  const bool has_gaps = element_span(result.dims, result.strides) != result.count();
  const bool is_statistics = result.type == DataType::f32;
  if (is_statistics ? !is_packed(result) : !takes(result) || (has_gaps && !may_have_gaps)) {
    copies_.emplace_back(add_result(schedule_, result.type, result.dims, {.inputs = reads_}),
                         result);
    result = copies_.back().first;
  }
  return bind(flattened(result).value(), writes_);
}

void Heads::add_job(const Library& library, std::string kernel, Node node,
                    std::optional<Job> fallback) {
  // It builds plans for both of these, which then fail at their launch or give wrong results.
  constexpr int64_t kLongestGridSide = 65535;
  const Sizes& queries = graph.tensors[graph.operations[0].inputs[0]].dims;
  if (std::max(queries[0], queries[1]) > kLongestGridSide) {
    fail(KERF_UNSUPPORTED, "it takes at most ", kLongestGridSide, " sequences and as many heads");
  }
  if (queries[2] == 1) fail(KERF_UNSUPPORTED, "it is faulty for a single query");
  graph.allows_slow_engines = true;
  LibraryCall call = library.plan(graph, std::move(kernel));
  call.arguments = arguments_;
  for (const View& view : reads_) {
    if (std::ranges::count(node.operands, view.buffer, &View::buffer) == 0)
      node.operands.push_back(view);
  }
  node.outputs = writes_;
  add_library_job(schedule_, std::move(node), std::move(call), std::move(fallback));
}

void Heads::finish() {
  for (const auto& [from, to] : copies_) add_copy(schedule_, from, to);
}

}  // namespace kerf::impl::cuda::cudnn
