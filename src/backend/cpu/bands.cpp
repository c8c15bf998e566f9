#include "backend/cpu/bands.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "backend/cpu/threads.hpp"
#include "backend/cpu/window_step.hpp"
#include "backend/cpu/workspace.hpp"

namespace kerf::impl::cpu {
namespace {

// A thread's share of a smaller image stays in its cache anyway.
constexpr int64_t kLargeShareBytes = int64_t{384} * 1024;
// The bands and the weights of a chain share that cache.
constexpr int64_t kBandBytes = int64_t{320} * 1024;
constexpr int64_t kMostWeightBytes = int64_t{512} * 1024;
constexpr size_t kLongestChain = 6;

struct Rows {
  int64_t first = 0;
  int64_t end = 0;
};

int64_t row_bytes_of(const Node& node) {
  return bytes_of(DataType::f32, node.space[2] * node.space[3]);
}

// How many rows of its source a stage reads for so many of its own.
int64_t source_rows(const Window& window, int64_t rows) {
  return (rows - 1) * window.strides[0] + (window.kernel[0] - 1) * window.dilations[0] + 1;
}

// The bytes of each stage's band, when `next` follows them and makes so many rows.
std::vector<int64_t> band_sizes(std::span<const Job> stages, const Node& next, int64_t rows) {
  std::vector<int64_t> sizes(stages.size());
  const Node* reader = &next;
  for (size_t at = stages.size(); at-- > 0;) {
    const Node& node = stages[at].node;
    rows = std::min(node.space[1], source_rows(window_of(*reader), rows));
    sizes[at] = rows * row_bytes_of(node);
    reader = &node;
  }
  return sizes;
}

int64_t total(const std::vector<int64_t>& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

class ChainStep final : public Step {
 public:
  ChainStep(std::vector<Job> jobs, const Program& program, const Machine& machine)
      : threads_(machine.threads) {
    int64_t stage_bytes = 0;
    for (Job& job : jobs) {
      const Node& node = job.node;
      stages_.push_back({.step = std::unique_ptr<const BandStep>(
                             static_cast<const BandStep*>(job.step.release())),
                         .window = window_of(node),
                         .buffer = node.outputs[0].buffer,
                         .height = node.space[1],
                         .width = node.space[2],
                         .row_bytes = row_bytes_of(node)});
      stage_bytes = std::max(stage_bytes, stages_.back().step->thread_workspace_bytes());
      node.for_each_read([&](const View& view) { buffers_.push_back(view.buffer); });
      for (const View& view : node.outputs) buffers_.push_back(view.buffer);
    }
    const Node& last = jobs.back().node;
    images_ = last.space[0];
    const auto sizes = [&] {
      return band_sizes({jobs.data(), jobs.size() - 1}, last, ceil_div(last.space[1], bands_));
    };
    while (bands_ < last.space[1] &&
           (total(sizes()) > kBandBytes || images_ * bands_ % threads_ != 0)) {
      ++bands_;
    }
    for (size_t at = 0; const int64_t bytes : sizes()) {
      stages_[at++].band = layout_.add<std::byte>(bytes);
    }
    held_ = layout_.add<Rows>(std::ssize(stages_));
    table_ = layout_.add<std::byte*>(std::ssize(program.buffers));
    stage_workspace_ = layout_.add<std::byte>(stage_bytes);
  }

  int64_t workspace_bytes() const { return layout_.bytes() * threads_; }

  void run(const Frame& frame) const override {
    for (int thread = 0; thread < threads_; ++thread) {
      std::fill_n(held_.in(frame.workspace + thread * layout_.bytes()), stages_.size(), Rows{});
    }
    const int64_t height = stages_.back().height;
    parallel_shares(threads_, images_ * bands_, 1, [&](int thread, int64_t begin, int64_t end) {
      std::byte* workspace = frame.workspace + thread * layout_.bytes();
      for (const BufferId id : buffers_) table_.in(workspace)[id] = frame.buffers[id];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t band = task % bands_;
        run_band(task / bands_, {height * band / bands_, height * (band + 1) / bands_}, workspace);
      }
    });
  }

 private:
  struct Stage {
    std::unique_ptr<const BandStep> step;
    Window window;
    BufferId buffer = kNoBuffer;
    int64_t height = 0;
    int64_t width = 0;
    int64_t row_bytes = 0;
    Region<std::byte> band;  // stands for the buffer, in all but the last stage
  };

  void run_band(int64_t image, Rows rows, std::byte* workspace) const {
    Rows* const held = held_.in(workspace);
    std::byte** const table = table_.in(workspace);
    // From the last stage to the first, each keeps those of its rows that the next one still reads.
    // Rows are counted through all the images.
    std::array<Rows, kLongestChain> missing{};
    size_t at = stages_.size() - 1;
    missing[at] = {image * stages_[at].height + rows.first, image * stages_[at].height + rows.end};
    for (; at > 0; --at) {
      const Stage& source = stages_[at - 1];
      const Window& window = stages_[at].window;
      const int64_t top = image * source.height;
      const int64_t first = top +
                            (missing[at].first - image * stages_[at].height) * window.strides[0] -
                            window.pads_begin[0];
      const int64_t end = first + source_rows(window, missing[at].end - missing[at].first);
      const Rows wanted{std::max(first, top), std::min(end, top + source.height)};
      if (wanted.first >= wanted.end) break;
      const Rows had = std::exchange(held[at - 1], wanted);
      const int64_t kept =
          had.first <= wanted.first
              ? std::clamp<int64_t>(had.end - wanted.first, 0, wanted.end - wanted.first)
              : 0;
      std::byte* band = source.band.in(workspace);
      if (kept > 0) {
        std::memmove(band, band + (wanted.first - had.first) * source.row_bytes,
                     kept * source.row_bytes);
      }
      // Where the whole buffer would begin.
      table[source.buffer] = reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(band) -
                                                          wanted.first * source.row_bytes);
      missing[at - 1] = {wanted.first + kept, wanted.end};
      if (missing[at - 1].first == wanted.end) break;
    }
    for (; at < stages_.size(); ++at) {
      const Stage& stage = stages_[at];
      stage.step->run_pixels({table, stage_workspace_.in(workspace)},
                             missing[at].first * stage.width, missing[at].end * stage.width);
    }
  }

  std::vector<Stage> stages_;
  std::vector<BufferId> buffers_;
  int threads_;
  int64_t images_ = 1;
  int64_t bands_ = 1;  // in each image
  WorkspaceLayout layout_;
  Region<Rows> held_;
  Region<std::byte*> table_;
  Region<std::byte> stage_workspace_;
};

class ChainFinder {
 public:
  ChainFinder(const Program& program, const std::vector<Job>& jobs, const Machine& machine)
      : program_(program), threads_(machine.threads) {
    for (const Job& job : jobs) {
      job.node.for_each_read([&](const View& view) { ++mentions_[view.buffer]; });
      for (const View& view : job.node.outputs) ++mentions_[view.buffer];
    }
  }

  bool continues(const std::vector<Job>& chain, const Job& job) const {
    if (chain.size() == kLongestChain || !is_stage(chain.back()) || !is_stage(job)) return false;
    int64_t weights = weight_bytes(job);
    for (const Job& earlier : chain) weights += weight_bytes(earlier);
    // The bands that one row of results needs; a global pool's is the whole image.
    const int64_t bands = total(band_sizes(chain, job.node, 1));
    return weights <= kMostWeightBytes && bands <= 2 * kBandBytes &&
           feeds(chain.back().node, job.node);
  }

 private:
  static bool is_stage(const Job& job) {
    const Node& node = job.node;
    return dynamic_cast<const BandStep*>(job.step.get()) != nullptr && node.space.rank() == 4 &&
           (node.as<Convolution>() != nullptr || node.as<Pool>() != nullptr);
  }

  int64_t weight_bytes(const Job& job) const {
    if (job.node.operands.size() < 2) return 0;
    const Buffer& weights = program_.buffers[job.node.operands[1].buffer];
    return bytes_of(weights.type, weights.elements);
  }

  // Whether the one writes a large dense image that only the other reads, row for row.
  bool feeds(const Node& producer, const Node& consumer) const {
    const View& image = producer.outputs[0];
    const View& source = consumer.operands[0];
    const View dense =
        make_view(source.buffer, DataType::f32, producer.space, dense_strides(producer.space));
    // A convolution may have split the channels into groups.
    return producer.outputs.size() == 1 && image == dense &&
           try_reshape(source, image.dims) == dense &&
           std::ranges::equal(std::span(source.dims.begin(), 3),
                              std::span(image.dims.begin(), 3)) &&
           program_.buffers[image.buffer].role == BufferRole::temporary &&
           mentions_.at(image.buffer) == 2 &&
           consumer.space[0] * consumer.space[1] >= 2 * int64_t{threads_} &&
           bytes_of(image.type, image.count()) / threads_ > kLargeShareBytes;
  }

  const Program& program_;
  int threads_;
  std::map<BufferId, int> mentions_;
};

Job join(std::vector<Job> chain, const Program& program, const Machine& machine) {
  if (chain.size() == 1) return std::move(chain[0]);
  const Node& last = chain.back().node;
  Job joined{.node = {.primitive = last.primitive, .space = last.space, .outputs = last.outputs}};
  BufferId between = kNoBuffer;
  for (const Job& job : chain) {
    job.node.for_each_read([&](const View& view) {
      if (view.buffer != between) joined.node.operands.push_back(view);
    });
    between = job.node.outputs[0].buffer;
    add_ops(joined.node.ops, job.node.ops);
    joined.node.primitive_flops += job.node.primitive_flops;
    joined.kernel += concat(joined.kernel.empty() ? "bands of " : " + ", job.kernel);
  }
  auto step = std::make_unique<ChainStep>(std::move(chain), program, machine);
  joined.workspace_bytes = step->workspace_bytes();
  joined.step = std::move(step);
  return joined;
}

}  // namespace

std::vector<Job> join_into_bands(const Program& program, std::vector<Job> jobs,
                                 const Machine& machine) {
  const ChainFinder finder(program, jobs, machine);
  std::vector<Job> joined;
  std::vector<Job> chain;
  for (Job& job : jobs) {
    // Work on constants depends on nothing in a chain, and so may come before it.
    if (std::ranges::all_of(job.node.outputs,
                            [&](const View& view) { return program.is_constant(view); })) {
      joined.push_back(std::move(job));
      continue;
    }
    if (!chain.empty() && !finder.continues(chain, job)) {
      joined.push_back(join(std::exchange(chain, {}), program, machine));
    }
    chain.push_back(std::move(job));
  }
  if (!chain.empty()) joined.push_back(join(std::move(chain), program, machine));
  return joined;
}

}  // namespace kerf::impl::cpu
