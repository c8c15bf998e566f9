#include "executable/crew.hpp"

#include "interface/engine.hpp"

namespace kerf::impl {
namespace {

void copy_and_wait(Queue& queue, std::byte* to, const std::byte* from, size_t bytes) {
  queue.copy(to, from, bytes);
  queue.wait();
}

// After a failure, which is the one to report.
void settle(const kerf_stream& stream) noexcept {
  try {
    if (stream.queue != nullptr) stream.queue->wait();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

kerf_stream& Run::stream_of(size_t index) const {
  return index == engine ? stream : crew->stream(index);
}

Crew::Crew(Engines engines) : engines_(engines), members_(engines.size()) {}
Crew::~Crew() = default;

kerf_stream& Crew::stream(size_t engine) {
  std::unique_ptr<kerf_stream>& stream = members_[engine].stream;
  if (stream != nullptr) return *stream;
  const Engine& owner = engines_[engine];
  std::unique_ptr<Queue> queue;
  if (owner.accelerator != nullptr) queue = owner.accelerator->make_queue({}, owner.allocator);
  stream = std::make_unique<kerf_stream>(owner, std::move(queue));
  return *stream;
}

std::byte* Crew::scratch(size_t engine, size_t bytes) {
  Block& block = members_[engine].scratch;
  with_context([&] { block.grow(engines_[engine].allocator, bytes); }, "the scratch on ",
               engines_[engine].device);
  return block.data();
}

void Crew::order(const Run& run, size_t earlier, size_t later) {
  Queue* first = run.stream_of(earlier).queue.get();
  if (first == nullptr || earlier == later) return;
  // No driver can wait for another's event, so there the host does.
  if (engines_[earlier].device.kind != engines_[later].device.kind) return first->wait();
  std::unique_ptr<Event>& event = members_[earlier].event;
  if (event == nullptr) event = engines_[earlier].accelerator->make_event(false);
  first->record(*event);
  run.stream_of(later).queue->await(*event);
}

void Crew::perform(const PlannedStage& body, const Run& run, const Addresses& at) {
  try {
    for (const auto& [engine, bytes] : body.scratch_bytes) order(run, run.engine, engine);
    body.run(run, at);
    for (const auto& [engine, bytes] : body.scratch_bytes) order(run, engine, run.engine);
  } catch (...) {
    // The caller can wait only for its own stream, and may free its tensors after that.
    for (const Member& member : members_) {
      if (member.stream != nullptr) settle(*member.stream);
    }
    settle(run.stream);
    throw;
  }
}

void Crew::copy(const Run& run, size_t to_engine, std::byte* to, size_t from_engine,
                const std::byte* from, size_t bytes) {
  Queue* source = run.stream_of(from_engine).queue.get();
  Queue* target = run.stream_of(to_engine).queue.get();
  // The host's next stage may read or overwrite its side at once.
  if (source == nullptr) return copy_and_wait(*target, to, from, bytes);
  if (target == nullptr) return copy_and_wait(*source, to, from, bytes);
  // Only CUDA's driver copies between any two of its devices.
  if (engines_[from_engine].device.kind == KERF_ENGINE_CUDA &&
      engines_[to_engine].device.kind == KERF_ENGINE_CUDA) {
    order(run, from_engine, to_engine);
    target->copy(to, from, bytes);
    target->hold_memory_of(*engines_[from_engine].accelerator);
    return order(run, to_engine, from_engine);
  }
  staging_.grow(host_allocator(), bytes);
  copy_and_wait(*source, staging_.data(), from, bytes);
  copy_and_wait(*target, to, staging_.data(), bytes);
}

CrewPool::Loan::Loan(CrewPool& pool) : pool_(pool) {
  const std::scoped_lock lock(pool.mutex_);
  if (pool.idle_.empty()) pool.idle_.emplace_back(pool.engines_);
  taken_.splice(taken_.begin(), pool.idle_, pool.idle_.begin());
}

CrewPool::Loan::~Loan() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.splice(pool_.idle_.begin(), taken_);
}

}  // namespace kerf::impl
