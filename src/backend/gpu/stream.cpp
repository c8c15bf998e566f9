#include "backend/gpu/stream.hpp"

#include <algorithm>

#include "compiler/sequence.hpp"

namespace kerf::impl::gpu {
namespace {

std::atomic<uint64_t> stream_count;

}  // namespace

Stream::Stream(Device& device, const Allocator& allocator, bool replays)
    : device_(device),
      allocator_(allocator),
      serial_(stream_count++),
      frontier_(device.reclaimer().add_stream()),
      replays_(replays ? std::make_unique<ReplayCache>() : nullptr) {}

Stream::~Stream() {
  frontier_.reset();
  device_.reclaimer().collect();
}

void Stream::wait() {
  try {
    synchronize();
  } catch (...) {
    // Callers free their memory after an error too, so try to leave no work pending.
    synchronize();
    throw;
  }
  device_.reclaimer().collect();
}

void Stream::begin_execution(std::shared_ptr<const void> plan) {
  capture_ = enter();
  Reclaimer::executing = true;
  plan_ = std::move(plan);
  device_.reclaimer().poll();
}

void Stream::end_execution() noexcept {
  plan_.reset();
  leave();
  Reclaimer::executing = false;
}

void Stream::advance_frontier() {
  if (capturing()) return;
  try {
    const std::scoped_lock lock(frontier_->mutex);
    std::shared_ptr<Mark> mark = frontier_->mark;
    constexpr long kUnshared = 2;  // the frontier's and this one
    if (mark.use_count() != kUnshared) {
      mark = std::make_shared<Mark>(device_.make_event(false), serial_);
    }
    record(*mark->event);
    mark->known_reached = false;
    frontier_->mark = std::move(mark);
  } catch (...) {
    // Nothing else could now keep the work's memory from being freed too early.
    synchronize();
    throw;
  }
}

void Stream::copy(std::byte* to, const std::byte* from, size_t bytes) {
  const Execution span(*this, nullptr);
  queue_copy(to, from, bytes);
  advance_frontier();
}

void Stream::hold_memory_of(Accelerator& other) {
  try {
    std::shared_ptr<Frontier>& frontier = frontiers_on_other_devices_[&other];
    if (frontier == nullptr) frontier = static_cast<Device&>(other).reclaimer().add_stream();
    const std::scoped_lock lock(frontier_->mutex, frontier->mutex);
    frontier->mark = frontier_->mark;
  } catch (const std::bad_alloc&) {
    synchronize();  // after which there is nothing to hold
  }
}

std::byte* Stream::scratch(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (capturing()) {
    std::shared_ptr<const Block> block = captured_scratch_.lock();
    if (capture_of_scratch_ != capture_ || block == nullptr || block->size() < bytes) {
      block = std::make_shared<const Block>(allocator_, bytes);
      keep(block);
      captured_scratch_ = block;
      capture_of_scratch_ = capture_;
    }
    return block->data();
  }
  scratch_.grow(allocator_, bytes);
  return scratch_.data();
}

std::byte** Stream::table(size_t buffers) {
  if (table_.size() < buffers) table_.resize(buffers);
  return table_.data();
}

void Stream::submit(const Submission& submission) {
  const auto& [steps, table, arena, timeline, recurs] = submission;
  if (capturing()) keep(plan_);
  if (timeline != nullptr) return steps.run(table, arena, this, *timeline);
  if (recurs && steps.size() > 1 && replays_ != nullptr && !capturing()) {
    if (ReplayCache::Entry* entry = replays_->find(submission)) {
      if (entry->plan == nullptr || (entry->recording != nullptr && entry->recording->is_stale())) {
        entry->plan = plan_;
        entry->recording = make_recording(submission);
      }
      Recording* recording = entry->recording.get();
      if (recording != nullptr && recording->can_replay()) return recording->replay();
    }
  }
  steps.run(table, arena, this);
}

void Stream::run(const Submission& submission) {
  try {
    submit(submission);
  } catch (...) {
    // The earlier steps are queued all the same. The first failure is the one to report.
    const std::exception_ptr failure = std::current_exception();
    try {
      advance_frontier();
    } catch (const Error&) {
      std::rethrow_exception(failure);
    }
    throw;
  }
  advance_frontier();
}

std::shared_ptr<const Event> Stream::mark() {
  const std::scoped_lock lock(frontier_->mutex);
  return frontier_->mark;
}

void Stream::follow(const Event& mark) {
  const auto& own = static_cast<const Mark&>(mark);
  // A captured graph may be launched on any stream.
  if ((own.stream == serial_ && !capturing()) || own.reached()) return;
  await_mark(*own.event);
}

}  // namespace kerf::impl::gpu
