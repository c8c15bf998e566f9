#include "backend/cpu/gemm/gemm_step.hpp"

#include <algorithm>

#include "backend/cpu/bands.hpp"
#include "backend/cpu/loop/epilogue.hpp"
#include "backend/cpu/threads.hpp"
#include "backend/cpu/workspace.hpp"

namespace kerf::impl::cpu {
namespace {

// A panel is taken this many words at a time, so that it and the next stay in the second-level
// cache.
constexpr int64_t kBlockWords = 512;
// Rows that meet one panel before the next. More spread the cost of fetching or expanding it.
constexpr int64_t kBlockRows = 256;
// With weights that stay in cache, few rows keep the source and the result's rows there as well.
constexpr int64_t kBlockRowsWithCachedWeights = 48;
constexpr int64_t kCachedWeightBytes = int64_t{256} * 1024;

// Few tiles wait for memory, which one core reads a fifth faster in several places at once.
constexpr int32_t prefetch_streams_for(int32_t tile_count) {
  if (tile_count > 3) return 1;
  return tile_count == 1 ? 8 : 4;
}

// Some whole runs of the source's rows, or part of one.
struct DepthBlock {
  size_t first_offset = 0;
  int64_t runs = 1;
  int64_t words = 0;       // in each run
  int64_t first_word = 0;  // in the panel
};

class GemmStep final : public BandStep {
 public:
  GemmStep(const Node& node, const Gemm& gemm, const Machine& machine);
  int64_t workspace_bytes() const { return layout_.bytes() * threads_; }
  int64_t thread_workspace_bytes() const override { return layout_.bytes(); }
  void run(const Frame& frame) const override;
  void run_pixels(const Frame& frame, int64_t first, int64_t end) const override;

 private:
  // A block of rows in one batch.
  struct RowBlock {
    const std::byte* matrix = nullptr;
    int64_t rows = 0;
    int64_t result_row = 0;
    int64_t result_col = 0;
  };

  void cut_depth(const Gemm& gemm);
  void cut_rows(const Machine& machine);
  RowBlock enter_block(const Frame& frame, int64_t index, std::byte* workspace) const;
  RowBlock enter_rows(const Frame& frame, int64_t batch_index, int64_t first, int64_t rows,
                      std::byte* workspace) const;
  void multiply_panel(const Frame& frame, const RowBlock& block, int64_t panel,
                      std::byte* workspace) const;

  View source_;
  int64_t element_size_;
  PackedFormat format_;
  BufferId packed_;
  bool decodes_in_registers_;
  bool expands_;
  Axes batches_;
  Axes outer_rows_;
  Axis inner_rows_;
  int64_t row_count_;
  int64_t panels_;
  int64_t panel_bytes_;
  int64_t matrix_bytes_;
  int64_t last_width_;
  const TileKernels& tiles_;
  const CompactKernels& compact_;
  std::vector<int64_t> offsets_;
  std::vector<DepthBlock> depth_blocks_;
  int64_t row_blocks_ = 1;
  int threads_ = 1;
  Epilogue epilogue_;
  bool finishes_in_registers_;
  WorkspaceLayout layout_;
  Region<const std::byte*> row_starts_;
  Region<float> sums_;
  Region<std::byte> expanded_;
  Region<std::byte> scratch_;
};

GemmStep::GemmStep(const Node& node, const Gemm& gemm, const Machine& machine)
    : source_(gemm.source),
      element_size_(bytes_of(gemm.source.type, 1)),
      format_(gemm.format),
      packed_(gemm.packed.buffer),
      decodes_in_registers_(gemm.decodes_in_registers),
      expands_(gemm.format.is_compact() && !gemm.decodes_in_registers),
      batches_(gemm.batches),
      outer_rows_(gemm.rows),
      inner_rows_(outer_rows_.take_innermost()),
      row_count_(gemm.rows.count()),
      panels_(format_.panel_count()),
      panel_bytes_(format_.panel_bytes()),
      matrix_bytes_(format_.matrix_bytes()),
      last_width_(format_.width_of(panels_ - 1)),
      tiles_(tile_kernels(machine.isa, format_.dot)),
      compact_(compact_kernels(machine.isa)),
      epilogue_(node, machine.isa, format_.panel_width, format_.panel_width),
      finishes_in_registers_(!decodes_in_registers_ && epilogue_.simple_form() != nullptr &&
                             tile_applies(format_.dot, *epilogue_.simple_form())) {
  cut_depth(gemm);
  cut_rows(machine);
  const int64_t block_rows = ceil_div(row_count_, row_blocks_);
  row_starts_ = layout_.add<const std::byte*>(block_rows + kMaxTileRows);
  sums_ = layout_.add<float>((depth_blocks_.size() > 1 ? block_rows : kMaxTileRows) *
                             format_.panel_width);
  expanded_ = layout_.add<std::byte>(
      expands_ ? depth_blocks_[0].words * format_.panel_width * kWordBytes : 0);
  scratch_ = layout_.add<std::byte>(epilogue_.scratch_bytes());
}

void GemmStep::cut_depth(const Gemm& gemm) {
  if (decodes_in_registers_) {
    depth_blocks_ = {{.words = format_.segments * format_.segment_words()}};
    offsets_ = {0};
    return;
  }
  const int64_t run_words = gemm.run_depth / values_per_word(format_.dot);
  const int64_t runs = std::ssize(gemm.run_offsets);
  // A multiple of 8 is a whole number of any compact format's words.
  const int64_t words =
      std::min(run_words, round_up(ceil_div(run_words, ceil_div(run_words, kBlockWords)), 8));
  const int64_t together =
      ceil_div(runs, ceil_div(runs, std::max<int64_t>(1, kBlockWords / run_words)));
  for (int64_t run = 0; run < runs; run += together) {
    for (int64_t word = 0; word < run_words; word += words) {
      const DepthBlock block{offsets_.size(), std::min(together, runs - run),
                             std::min(words, run_words - word), run * run_words + word};
      for (int64_t i = run; i < run + block.runs; ++i) {
        offsets_.push_back(gemm.run_offsets[i] * element_size_ + word * kWordBytes);
      }
      depth_blocks_.push_back(block);
    }
  }
}

// Takes the count of row blocks with which the busiest thread has least to do.
void GemmStep::cut_rows(const Machine& machine) {
  const bool cached = matrix_bytes_ <= kCachedWeightBytes && !expands_;
  const int64_t columns = batches_.count() * panels_;
  const double vectors =
      static_cast<double>(matrix_bytes_) / static_cast<double>(format_.lanes * kWordBytes);
  const double cycles =
      static_cast<double>(batches_.count()) * vectors * (static_cast<double>(row_count_) / 2 + 2);
  threads_ = threads_for(cycles, columns * row_count_, machine.threads);

  const int64_t fewest = ceil_div(row_count_, cached ? kBlockRowsWithCachedWeights : kBlockRows);
  // Fetching a panel costs about as much as multiplying it by this many rows.
  const int64_t overhead = cached ? 2 : 12;
  int64_t least = INT64_MAX;
  for (int64_t blocks = fewest; blocks <= std::min(row_count_, fewest + threads_); ++blocks) {
    const int64_t cost =
        ceil_div(blocks * columns, threads_) * (ceil_div(row_count_, blocks) + overhead);
    if (cost >= least) continue;
    least = cost;
    row_blocks_ = blocks;
  }
}

GemmStep::RowBlock GemmStep::enter_block(const Frame& frame, int64_t index,
                                         std::byte* workspace) const {
  if (row_blocks_ == 1) return enter_rows(frame, index, 0, row_count_, workspace);
  const int64_t block = index % row_blocks_;
  const int64_t first = row_count_ * block / row_blocks_;
  return enter_rows(frame, index / row_blocks_, first,
                    row_count_ * (block + 1) / row_blocks_ - first, workspace);
}

GemmStep::RowBlock GemmStep::enter_rows(const Frame& frame, int64_t batch_index, int64_t first,
                                        int64_t rows, std::byte* workspace) const {
  std::array<int64_t, 4> batch{source_.offset};
  batches_.add_offsets(batch_index, [&](size_t which, int64_t by) { batch[which] += by; });
  const std::byte** start = row_starts_.in(workspace);
  for (int64_t row = first; row < first + rows;) {
    const int64_t outer = row < inner_rows_.size ? 0 : row / inner_rows_.size;
    const int64_t offset = batch[0] + outer_rows_.offset(outer, 0);
    for (int64_t inner = row - outer * inner_rows_.size;
         inner < inner_rows_.size && row < first + rows; ++inner, ++row) {
      *start++ =
          frame.buffers[source_.buffer] + (offset + inner * inner_rows_.strides[0]) * element_size_;
    }
  }
  return {frame.buffers[packed_] + batch[1] * matrix_bytes_, rows, batch[2] + first, batch[3]};
}

void GemmStep::multiply_panel(const Frame& frame, const RowBlock& block, int64_t panel,
                              std::byte* workspace) const {
  const bool is_last_panel = panel + 1 == panels_;
  const int64_t width = is_last_panel ? last_width_ : format_.panel_width;
  const int64_t row_bytes = width * kWordBytes;
  const auto vectors = static_cast<int32_t>(width) / static_cast<int32_t>(format_.lanes);
  const auto tallest =
      static_cast<int32_t>(decodes_in_registers_ ? kMaxCompactRows : tiles_.max_rows[vectors]);
  // Tiles of nearly equal height avoid a last one that is too short to be efficient.
  const auto rows = static_cast<int32_t>(block.rows);
  const int32_t tile_count = (rows + tallest - 1) / tallest;
  const int32_t height = rows / tile_count;
  const int32_t taller_tiles = rows % tile_count;
  const int64_t col = panel * format_.panel_width;
  const int64_t cols = std::min(width, format_.cols - col);
  const std::byte* const start = block.matrix + panel * panel_bytes_;
  const std::byte* next = is_last_panel ? block.matrix : start + panel_bytes_;
  // Where threads' shares of the only block of rows end, nothing more is worth fetching.
  if (row_blocks_ == 1 && batches_.count() == 1 && (panel + 1) * threads_ % panels_ < threads_)
    next = start;
  const bool keeps_sums = depth_blocks_.size() > 1;

  const int32_t streams = expands_ || decodes_in_registers_ || matrix_bytes_ <= kCachedWeightBytes
                              ? 1
                              : prefetch_streams_for(tile_count);
  const int32_t fetches = tile_count * streams;  // for each word

  Tile tile{.sums_stride = format_.panel_width, .prefetch_streams = streams, .cols = cols};
  const std::optional<SimpleOperands> operands =
      finishes_in_registers_ && cols > width - format_.lanes
          ? epilogue_.simple_operands(frame, block.result_row, rows, block.result_col + col)
          : std::nullopt;
  for (const DepthBlock& depth : depth_blocks_) {
    const int64_t words = depth.runs * depth.words;
    tile.segment_offsets = &offsets_[depth.first_offset];
    tile.segments = depth.runs;
    tile.words = depth.words;
    tile.is_last = &depth == &depth_blocks_.back();
    if (tile.is_last && operands) {
      tile.epilogue = epilogue_.simple_form();
      tile.operands = *operands;
    }
    tile.panel = start + (format_.leading_rows() + depth.first_word) * row_bytes;
    // Between them, the tiles fetch the weights that come next.
    tile.prefetch = tile.is_last ? next : tile.panel + words * row_bytes;
    tile.prefetch_gap = words * row_bytes / streams;
    tile.prefetch_step = std::min(static_cast<int32_t>(kCacheLine),
                                  (static_cast<int32_t>(row_bytes) + fetches - 1) / fetches);
    if (expands_) {
      const int64_t growth = 32 / format_.bits / values_per_word(format_.dot);
      compact_.expand(format_.compact(), start, depth.first_word / growth,
                      (depth.first_word + words) / growth, format_.dot, expanded_.in(workspace));
      tile.panel = expanded_.in(workspace);
      tile.prefetch = start + panel_bytes_ * (depth.first_word + words) / growth /
                                  (format_.segments * format_.segment_words());
      tile.prefetch_step = ceil_div(tile.prefetch_step, growth);
    }
    for (int32_t index = 0, row = 0; index < tile_count; ++index) {
      const int32_t count = height + (index < taller_tiles ? 1 : 0);
      std::copy_n(row_starts_.in(workspace) + row, kMaxTileRows, tile.rows.begin());
      tile.sums = sums_.in(workspace) + (keeps_sums ? row * tile.sums_stride : 0);
      if (depth.first_word > 0) {
        tile.initial = tile.sums;
        tile.initial_stride = tile.sums_stride;
      } else if (format_.dot == Dot::int8) {
        tile.initial = reinterpret_cast<const float*>(start);
      }
      if (decodes_in_registers_) {
        compact_.multiply(format_.compact(), tile, element_size_ == 2 ? Dot::bf16 : Dot::f32,
                          count);
      } else {
        tiles_.kernels[count][vectors](tile);
      }
      if (tile.epilogue != nullptr) {
        epilogue_.advance(tile.operands, count);
      } else if (tile.is_last) {
        epilogue_.apply(frame, tile.sums, block.result_row + row, block.result_col + col,
                        {count, cols}, scratch_.in(workspace));
      }
      tile.prefetch += words * tile.prefetch_step;
      row += count;
    }
  }
}

void GemmStep::run(const Frame& frame) const {
  const int64_t tasks = batches_.count() * row_blocks_ * panels_;
  // A task is long enough to be worth taking on its own if its rows meet all the cached panels.
  const int64_t grain =
      row_blocks_ >= 4 * int64_t{threads_} && matrix_bytes_ <= kCachedWeightBytes ? panels_ : 1;
  parallel_shares(threads_, tasks, grain, [&](int thread, int64_t begin, int64_t end) {
    std::byte* workspace = frame.workspace + thread * layout_.bytes();
    int64_t index = begin == 0 ? 0 : begin / panels_;
    for (int64_t task = begin; task < end; ++index) {
      const RowBlock block = enter_block(frame, index, workspace);
      for (int64_t panel = task - index * panels_; panel < panels_ && task < end; ++panel, ++task) {
        multiply_panel(frame, block, panel, workspace);
      }
    }
  });
}

void GemmStep::run_pixels(const Frame& frame, int64_t first, int64_t end) const {
  const int64_t most = ceil_div(row_count_, row_blocks_);
  for (int64_t blocks = ceil_div(end - first, most); blocks > 0; --blocks) {
    const int64_t rows = (end - first) / blocks;
    for (int64_t batch = 0; batch < batches_.count(); ++batch) {
      const RowBlock block = enter_rows(frame, batch, first, rows, frame.workspace);
      for (int64_t panel = 0; panel < panels_; ++panel)
        multiply_panel(frame, block, panel, frame.workspace);
    }
    first += rows;
  }
}

}  // namespace

void add_gemm_job(Schedule& schedule, Node node, const Gemm& gemm) {
  static constexpr std::array kDotNames{"f32", "bf16", "int8"};
  std::string kernel = concat("gemm ", kDotNames[static_cast<size_t>(gemm.format.dot)]);
  if (gemm.format.is_compact()) kernel += concat(" with ", gemm.format.bits, "-bit weights");
  auto step = std::make_unique<GemmStep>(node, gemm, schedule.machine());
  node.operands = {gemm.source, gemm.packed};
  Job job = make_job(std::move(node), std::move(kernel), std::move(step));
  job.flop_type = is_quantized(gemm.source.type) ? DataType::s8 : gemm.source.type;
  // Sums stay in the workspace until the epilogue, which can thus update weights in place.
  job.allows_in_place = job.node.as<MatMul>() != nullptr && !schedule.program().writes.empty();
  schedule.add(std::move(job));
}

}  // namespace kerf::impl::cpu
