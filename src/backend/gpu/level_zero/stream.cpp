#include "backend/gpu/level_zero/stream.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <list>
#include <optional>

#include "backend/gpu/stream.hpp"
#include "compiler/sequence.hpp"

namespace kerf::impl::level_zero {
namespace {

using CommandList = Owned<ze_command_list_handle_t>;

// The commands up to a signal, and all that must outlive them.
struct Batch {
  // Both are null on an immediate list.
  CommandList list{nullptr, nullptr};
  Owned<ze_fence_handle_t> fence{nullptr, nullptr};

  std::shared_ptr<const CommandList> replayed;  // runs before `list`
  std::shared_ptr<const Signal> awaited;
  std::shared_ptr<const Signal> end;
  bool is_used = false;  // so the list and the fence need a reset

  bool is_done() const {
    if (fence == nullptr) return end->reached();
    const ze_result_t result = api().zeFenceQueryStatus(fence.get());
    if (result != ZE_RESULT_NOT_READY) check(result, "query a Level Zero fence");
    return result == ZE_RESULT_SUCCESS;
  }
  void wait() const {
    if (fence == nullptr) return end->wait();
    check(api().zeFenceHostSynchronize(fence.get(), UINT64_MAX), "wait for the Level Zero stream");
  }
  void let_go() {
    replayed.reset();
    awaited.reset();
    end.reset();
  }
};

class LevelZeroStream final : public gpu::Stream {
 public:
  LevelZeroStream(Device& device, const kerf_stream_options& options, const Allocator& allocator)
      : Stream(device, allocator,
               options.disable_replay == 0 &&
                   options.native_kind != KERF_NATIVE_STREAM_LEVEL_ZERO_COMMAND_LIST),
        device_(device) {
    if (options.native_kind == KERF_NATIVE_STREAM_LEVEL_ZERO_COMMAND_LIST) {
      immediate_ = static_cast<ze_command_list_handle_t>(options.native);
    } else if (options.native_kind == KERF_NATIVE_STREAM_LEVEL_ZERO_QUEUE) {
      queue_ = static_cast<ze_command_queue_handle_t>(options.native);
    } else {
      const auto description =
          device.hardware().queue_description(ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
      own_queue_ = create("create a Level Zero queue", api().zeCommandQueueDestroy,
                          api().zeCommandQueueCreate, device.context(), device.hardware().handle,
                          &description);
      queue_ = own_queue_.get();
    }
  }

  // Lists and fences cannot go while they are in use, nor stay longer than the caller's queue.
  ~LevelZeroStream() override {
    leave();
    for (const Batch& batch : submitted_) {
      try {
        batch.wait();
      } catch (const std::exception&) {
        continue;  // a device that has failed runs nothing more
      }
    }
  }

  void* native() const override {
    return queue_ != nullptr ? static_cast<void*>(queue_) : immediate_;
  }
  void* target() const override { return recorder_ != nullptr ? recorder_ : open_list(); }
  void keep(std::shared_ptr<const void> /*object*/) override {}

  void record(Event& event) override {
    auto& moving = static_cast<MovingEvent&>(event);
    moving.move_to(flush(moving.timed()));
  }

  void await(const Event& event) override {
    const auto& moving = static_cast<const MovingEvent&>(event);
    if (moving.context() != device_.context()) return event.wait();
    std::shared_ptr<const Signal> signal = moving.signal();
    if (signal == nullptr) return;
    // A wait that was appended before a failure still needs its signal.
    if (open_batch().awaited != nullptr) flush();
    ze_event_handle_t handle = signal->event.get();
    check(api().zeCommandListAppendWaitOnEvents(open_list(), 1, &handle),
          "make the Level Zero stream wait for an event");
    open_batch().awaited = std::move(signal);
    flush();
  }

  // A fill takes its value along, where a copy would read the host's memory later.
  void write(std::byte* to, uint64_t value, size_t bytes) override {
    append_barrier(open_list());
    for (size_t done = 0; done < bytes; done += sizeof(uint32_t), value >>= 32) {
      const auto word = static_cast<uint32_t>(value);
      check(api().zeCommandListAppendMemoryFill(open_list(), to + done, &word, sizeof(word),
                                                sizeof(word), nullptr, 0, nullptr),
            "send a host scalar to the Level Zero device");
    }
  }

 private:
  class ListRecording final : public gpu::Recording {
   public:
    ListRecording(LevelZeroStream& stream, CommandList list, const Submission& submission)
        : stream_(stream), list_(std::make_shared<const CommandList>(std::move(list))) {
      std::vector<uint64_t> addresses;
      submission.steps.append_bindings(submission.table, submission.arena, addresses);
      for (const uint64_t address : addresses) {
        const auto* data = std::bit_cast<const void*>(address);
        if (data != nullptr) allocations_.emplace_back(data, stream.device_.allocation_at(data).id);
      }
    }

    // A list names allocations, so it does not serve a new one at the address of one that was
    // freed.
    bool is_stale() const override {
      return std::ranges::any_of(allocations_, [&](const auto& known) {
        return stream_.device_.allocation_at(known.first).id != known.second;
      });
    }
    // A list must not be submitted while it runs.
    bool can_replay() override {
      stream_.retire_batches();
      return list_.use_count() == 1;
    }
    void replay() override {
      if (!stream_.open_.empty()) stream_.flush();
      stream_.open_batch().replayed = list_;
    }

   private:
    LevelZeroStream& stream_;
    std::shared_ptr<const CommandList> list_;
    std::vector<std::pair<const void*, std::optional<uint64_t>>> allocations_;
  };

  CommandList make_list() const {
    const ze_command_list_desc_t description{
        .stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
        .commandQueueGroupOrdinal = device_.hardware().compute_ordinal};
    return create("create a Level Zero command list", api().zeCommandListDestroy,
                  api().zeCommandListCreate, device_.context(), device_.hardware().handle,
                  &description);
  }

  void retire_batches() const {
    while (!submitted_.empty() && submitted_.front().is_done()) {
      submitted_.front().let_go();
      spare_.splice(spare_.begin(), submitted_, submitted_.begin());
    }
  }

  Batch& open_batch() const {
    if (!open_.empty()) return open_.front();
    retire_batches();
    if (spare_.empty()) spare_.emplace_back();
    Batch& batch = spare_.front();
    if (queue_ != nullptr) prepare(batch);
    open_.splice(open_.begin(), spare_, spare_.begin());
    return batch;
  }

  void prepare(Batch& batch) const {
    if (batch.is_used) {
      check(api().zeCommandListReset(batch.list.get()), "reset a Level Zero command list");
      check(api().zeFenceReset(batch.fence.get()), "reset a Level Zero fence");
      return;
    }
    const ze_fence_desc_t description{ZE_STRUCTURE_TYPE_FENCE_DESC};
    batch.list = make_list();
    batch.fence = create("create a Level Zero fence", api().zeFenceDestroy, api().zeFenceCreate,
                         queue_, &description);
    batch.is_used = true;
  }

  ze_command_list_handle_t open_list() const {
    const Batch& batch = open_batch();
    return queue_ != nullptr ? batch.list.get() : immediate_;
  }

  void execute(const Batch& batch) {
    constexpr const char* kAction = "submit a Level Zero command list";
    check(api().zeCommandListClose(batch.list.get()), kAction);
    std::array<ze_command_list_handle_t, 2> lists{};
    uint32_t count = 0;
    if (batch.replayed != nullptr) lists[count++] = batch.replayed->get();
    lists[count++] = batch.list.get();
    check(api().zeCommandQueueExecuteCommandLists(queue_, count, lists.data(), batch.fence.get()),
          kAction);
  }

  // Sends all commands so far on their way, and returns the signal that follows them.
  std::shared_ptr<const Signal> flush(bool timed = false) {
    Batch& batch = open_batch();
    try {
      batch.end = device_.signals().take();
      if (timed) {
        append_barrier(open_list());
        check(api().zeCommandListAppendWriteGlobalTimestamp(open_list(), batch.end->timestamp,
                                                            nullptr, 0, nullptr),
              "read the Level Zero device's timer");
      }
      append_barrier(open_list(), batch.end->event.get());
      if (queue_ != nullptr) execute(batch);
    } catch (...) {
      // A queue's commands are dropped. Those of an immediate list are on their way already.
      if (queue_ != nullptr) {
        batch.let_go();
        spare_.splice(spare_.begin(), open_);
      }
      throw;
    }
    submitted_.splice(submitted_.end(), open_);
    return batch.end;
  }

  uint64_t enter() override { return kNoCapture; }
  // Only a failure leaves commands that no signal follows, and nothing would keep their memory.
  void leave() noexcept override {
    try {
      if (!open_.empty()) synchronize();
    } catch (const std::exception&) {
      return;  // the first failure is the one to report
    }
  }
  void await_mark(const Event& event) override { await(event); }

  // The barrier covers the caller's own work too.
  void synchronize() override {
    flush();
    submitted_.back().wait();
    retire_batches();
  }

  // Nothing puts off the freeing of the host's own memory, so a copy that uses it blocks.
  void queue_copy(std::byte* to, const std::byte* from, size_t bytes) override {
    const bool to_host = !device_.is_usm(to);
    const bool from_host = !device_.is_usm(from);
    if (!to_host && !from_host) {
      append_barrier(open_list());
      return check(
          api().zeCommandListAppendMemoryCopy(open_list(), to, from, bytes, nullptr, 0, nullptr),
          "queue a Level Zero copy");
    }
    synchronize();
    if (to_host && from_host) {
      std::memmove(to, from, bytes);
    } else {
      device_.copy_through_staging(to, from, bytes, to_host);
    }
  }

  // A step that fails here runs again directly, and reports its fault then.
  std::unique_ptr<gpu::Recording> make_recording(const Submission& submission) override {
    std::unique_ptr<gpu::Recording> recording;
    try {
      CommandList list = make_list();
      recorder_ = list.get();
      submission.steps.run(submission.table, submission.arena, this);
      check(api().zeCommandListClose(recorder_), "close a Level Zero command list");
      recording = std::make_unique<ListRecording>(*this, std::move(list), submission);
    } catch (const std::exception&) {
      recording.reset();
    }
    recorder_ = nullptr;
    return recording;
  }

  Device& device_;
  Owned<ze_command_queue_handle_t> own_queue_{nullptr, nullptr};
  ze_command_queue_handle_t queue_ = nullptr;     // either this
  ze_command_list_handle_t immediate_ = nullptr;  // or this
  ze_command_list_handle_t recorder_ = nullptr;   // while steps are being recorded
  // Batches move between these, so that a warm execution allocates nothing. At most one is open.
  mutable std::list<Batch> open_, submitted_, spare_;
};

}  // namespace

void append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal) {
  check(api().zeCommandListAppendBarrier(list, signal, 0, nullptr), "order Level Zero commands");
}

std::unique_ptr<Queue> make_stream(Device& device, const kerf_stream_options& options,
                                   const Allocator& allocator) {
  return std::make_unique<LevelZeroStream>(device, options, allocator);
}

}  // namespace kerf::impl::level_zero
