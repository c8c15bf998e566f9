// What the API needs of a device with memory and queues of its own.
#pragma once

#include <kerf/c/engine.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "compiler/allocator.hpp"
#include "compiler/backend.hpp"
#include "compiler/queue.hpp"

namespace kerf::impl {

// The devices of one kind.
struct Census {
  size_t count = 0;
  std::string why_none;
};

struct DeviceFacts {
  std::string name;
  std::string architecture;
  size_t memory_bytes = 0;
  size_t compute_units = 0;
  bool reads_host_memory = false;
};

// An allocator that puts off freeing a block until the work that was queued before is done.
struct DeviceMemory {
  Allocator allocator;
  // Each handle that may own such blocks holds this. The last one to go gives all of them back.
  std::shared_ptr<void> lease;
};

// Thread-safe. It lives as long as the process.
class Accelerator {
 public:
  virtual ~Accelerator() = default;
  virtual const Backend& backend() const = 0;
  // From the caller's allocator, or from Kerf's own if that is null.
  virtual DeviceMemory memory(const Allocator* callers) = 0;
  virtual std::unique_ptr<Queue> make_queue(const kerf_stream_options& options,
                                            const Allocator& allocator) = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;

  // The rest serves back ends from outside. The handles are as in kerf_target.
  virtual void* native_context() const = 0;
  virtual void* native_device() const { return nullptr; }
  // Makes a call that queues no work, in the device's context.
  virtual void call_aside(const std::function<void()>& call) const { call(); }
  // Within an execution: what the queue is given next starts after all that it was given before.
  virtual void order_work(Queue& /*queue*/) const {}
  // Makes the call once the work that any stream has queued so far is done.
  virtual void after_queued_work(std::function<void()> release) = 0;
};

}  // namespace kerf::impl
