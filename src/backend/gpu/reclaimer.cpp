#include "backend/gpu/reclaimer.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace kerf::impl::gpu {
namespace {

// A device that has failed runs nothing more, so its work counts as done.
bool is_done(const std::shared_ptr<const Mark>& mark) noexcept {
  try {
    return mark->reached();
  } catch (const std::exception&) {
    return true;
  }
}

void finish(const std::shared_ptr<const Mark>& mark) noexcept {
  try {
    if (!mark->reached()) mark->wait();
  } catch (const std::exception&) {
    return;
  }
}

class Heap : public std::enable_shared_from_this<Heap> {
 public:
  Heap(Reclaimer& reclaimer, const Allocator& source, bool is_callers)
      : reclaimer_(reclaimer), source_(source), is_callers_(is_callers) {}

  void* allocate(size_t bytes, size_t alignment) {
    void* data = is_callers_ ? nullptr : reclaimer_.take(this, bytes);
    if (data == nullptr) data = take_from_source(bytes, alignment);
    if (data == nullptr && reclaimer_.drain()) data = take_from_source(bytes, alignment);
    return data;
  }

  // Destructors call it. The function is small enough to need no memory.
  void deallocate(void* data, size_t bytes) {
    reclaimer_.retire({.release = [this, data] { give_back(data); },
                       .may_block = !is_callers_,
                       .heap = this,
                       .data = data,
                       .bytes = bytes});
  }

  // The source is never called again, even for the blocks that a captured graph still holds.
  void close() {
    reclaimer_.collect();
    std::unique_lock lock(mutex_);
    if (taken_.empty()) return;
    lock.unlock();
    reclaimer_.wait_for_streams();
    lock.lock();
    for (const auto& [data, bytes] : taken_) source_.deallocate(source_.context, data, bytes);
    taken_.clear();
  }

 private:
  void* take_from_source(size_t bytes, size_t alignment) {
    void* data = source_.allocate(source_.context, bytes, alignment);
    if (data == nullptr) return nullptr;
    try {
      const std::scoped_lock lock(mutex_);
      taken_[data] = bytes;
      if (blocks_out_++ == 0) self_ = shared_from_this();
    } catch (...) {
      source_.deallocate(source_.context, data, bytes);
      throw;
    }
    return data;
  }

  void give_back(void* data) {
    std::shared_ptr<Heap> last_owner;  // outlives the lock
    std::unique_lock lock(mutex_);
    if (--blocks_out_ == 0) last_owner = std::move(self_);
    const auto block = taken_.extract(data);
    // Only close() needs the lock to be held, and another thread's execution must not wait for it.
    if (!is_callers_) lock.unlock();
    if (block) source_.deallocate(source_.context, data, block.mapped());
  }

  Reclaimer& reclaimer_;
  Allocator source_;
  bool is_callers_;
  std::mutex mutex_;
  std::unordered_map<void*, size_t> taken_;
  size_t blocks_out_ = 0;       // in use or retired
  std::shared_ptr<Heap> self_;  // while there are any, since each holds a plain pointer
};

}  // namespace

bool Mark::reached() const {
  if (known_reached.load(std::memory_order_acquire)) return true;
  if (!event->reached()) return false;
  known_reached.store(true, std::memory_order_release);
  return true;
}

thread_local bool Reclaimer::executing = false;

std::shared_ptr<Frontier> Reclaimer::add_stream() {
  const std::scoped_lock lock(mutex_);
  return frontiers_.emplace_back(std::make_shared<Frontier>());
}

Reclaimer::Marks Reclaimer::marks_of_streams() {
  Marks marks;
  for (const std::shared_ptr<Frontier>& frontier : frontiers_) {
    const std::scoped_lock lock(frontier->mutex);
    if (frontier->mark != nullptr && !frontier->mark->known_reached)
      marks.push_back(frontier->mark);
  }
  return marks;
}

void Reclaimer::count_prompt_items() {
  const auto is_prompt = [](const Retired& retired) { return !retired.item.may_block; };
  prompt_count_ = std::ranges::count_if(retired_, is_prompt);
}

void Reclaimer::retire(Item item) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    // Only a call that succeeds takes the item.
    retired_.push_back({.after = marks_of_streams()});
    retired_.back().item = std::move(item);
  } catch (const std::bad_alloc&) {
    wait_for_streams();
    return item.release();
  }
  collect();
}

void Reclaimer::collect() noexcept {
  std::list<Retired> due;
  Objects objects;
  if (has_abandoned_.exchange(false)) {
    const std::scoped_lock lock(abandoned_mutex_);
    objects.swap(abandoned_);
  }
  {
    const std::scoped_lock lock(mutex_);
    for (auto at = retired_.begin(); at != retired_.end();) {
      const auto retired = at++;
      if (executing && retired->item.may_block) continue;
      // Marks only move on, so the later items wait at least as long.
      if (!std::ranges::all_of(retired->after, is_done)) break;
      due.splice(due.end(), retired_, retired);
    }
    count_prompt_items();
    std::erase_if(frontiers_, [](const std::shared_ptr<Frontier>& frontier) {
      if (frontier.use_count() != 1) return false;
      const std::scoped_lock frontier_lock(frontier->mutex);
      return frontier->mark == nullptr || is_done(frontier->mark);
    });
  }
  for (const Retired& retired : due) retired.item.release();
}

void* Reclaimer::take(const void* heap, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(retired_, [&](const Retired& retired) {
    return retired.item.heap == heap && retired.item.bytes == bytes;
  });
  if (found == retired_.end() || !std::ranges::all_of(found->after, is_done)) return nullptr;
  void* data = found->item.data;
  retired_.erase(found);
  return data;
}

bool Reclaimer::drain() {
  const bool had_abandoned = has_abandoned_;
  if (had_abandoned) collect();
  std::list<Retired> all;
  {
    const std::scoped_lock lock(mutex_);
    all.swap(retired_);
    count_prompt_items();
  }
  for (const Retired& retired : all) {
    std::ranges::for_each(retired.after, finish);
    retired.item.release();
  }
  return had_abandoned || !all.empty();
}

// It allocates nothing. Going backwards, it misses no stream if others leave the list meanwhile.
void Reclaimer::wait_for_streams() noexcept {
  for (size_t left = SIZE_MAX;; --left) {
    std::shared_ptr<const Mark> mark;
    {
      const std::scoped_lock lock(mutex_);
      left = std::min(left, frontiers_.size());
      if (left == 0) return;
      const std::scoped_lock frontier_lock(frontiers_[left - 1]->mutex);
      mark = frontiers_[left - 1]->mark;
    }
    if (mark != nullptr) finish(mark);
  }
}

void Reclaimer::abandon(Objects& objects) noexcept {
  const std::scoped_lock lock(abandoned_mutex_);
  abandoned_.splice(abandoned_.end(), objects);
  has_abandoned_ = true;
}

DeviceMemory make_heap(Reclaimer& reclaimer, const Allocator& source, bool is_callers) {
  const auto heap = std::make_shared<Heap>(reclaimer, source, is_callers);
  const Allocator allocator{heap.get(),
                            [](void* context, size_t bytes, size_t alignment) {
                              return static_cast<Heap*>(context)->allocate(bytes, alignment);
                            },
                            [](void* context, void* data, size_t bytes) {
                              static_cast<Heap*>(context)->deallocate(data, bytes);
                            }};
  if (!is_callers) return {allocator, heap};
  return {allocator, std::shared_ptr<void>(heap.get(), [heap](void*) { heap->close(); })};
}

}  // namespace kerf::impl::gpu
