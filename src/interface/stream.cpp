#include <algorithm>
#include <chrono>
#include <cstring>

#include "compiler/constant_store.hpp"
#include "interface/boundary.hpp"
#include "interface/engine.hpp"

using namespace kerf::impl;

namespace {

// A CPU stream has run all its work by the time that an event is recorded.
struct HostEvent final : Event {
  bool reached() const override { return true; }
  void wait() const override {}
  double seconds_since(const Event& start) const override {
    return std::chrono::duration<double>(time - static_cast<const HostEvent&>(start).time).count();
  }
  void* native() const override { return nullptr; }

  std::chrono::steady_clock::time_point time;
};

bool share_context(const Device& a, const Device& b) {
  if (a.kind != b.kind || a.context != b.context) return false;
  if (a.kind != KERF_ENGINE_LEVEL_ZERO || a.index == b.index) return true;
  // Kerf has a context of its own for each driver.
  return open_device(a, nullptr).accelerator->native_context() ==
         open_device(b, nullptr).accelerator->native_context();
}

void check_copy(const kerf_tensor& to, const kerf_tensor& from, const Device& device) {
  const auto refuse = [&](kerf_status status, const char* rule) {
    fail(status, "cannot copy ", from.logical, " to ", to.logical, ": ", rule);
  };
  if (to.format.type != from.format.type) refuse(KERF_INVALID_DATA_TYPE, "the data types differ");
  if (to.logical.dims != from.logical.dims) refuse(KERF_INVALID_SHAPE, "the dims differ");
  for (int i = 0; i < to.format.rank; ++i) {
    if (to.format.axes[i].stride == from.format.axes[i].stride) continue;
    refuse(KERF_INVALID_SHAPE, "the layouts differ; a Reorder op changes one into another");
  }
  for (const kerf_tensor* side : {&to, &from}) {
    if (side->device.kind != KERF_ENGINE_CPU && !share_context(side->device, device)) {
      fail(KERF_INVALID_ARGUMENT, "a stream of ", device, " cannot reach ", side->logical, " on ",
           side->device);
    }
    if (side->data == nullptr && side->format.bytes != 0) {
      fail(KERF_INVALID_ARGUMENT, side->logical, " is not empty, but its data is null");
    }
  }
  const auto [low, high] =
      std::minmax({reinterpret_cast<uintptr_t>(to.data), reinterpret_cast<uintptr_t>(from.data)});
  if (high - low < to.format.bytes) refuse(KERF_INVALID_ARGUMENT, "they overlap");
}

}  // namespace

kerf_status kerf_stream_create(kerf_stream** stream, const kerf_engine* engine,
                               const kerf_stream_options* options) {
  return guarded([&] {
    kerf_stream*& result = required(stream, "stream");
    const Engine& owner = required(engine, "engine").engine;
    const kerf_stream_options chosen = read_options(options, "options");
    checked_enum(chosen.native_kind, KERF_NATIVE_STREAM_LEVEL_ZERO_COMMAND_LIST,
                 "a kind of native stream");
    if (chosen.native_kind == KERF_NATIVE_STREAM_NONE && chosen.native != nullptr) {
      fail(KERF_INVALID_ARGUMENT, "a native stream needs its `native_kind`");
    }
    if (chosen.native_kind == KERF_NATIVE_STREAM_CUDA && owner.device.kind != KERF_ENGINE_CUDA) {
      fail(KERF_INVALID_ARGUMENT, "the engine ", owner.device, " cannot use a CUDA stream");
    }
    if (chosen.native_kind > KERF_NATIVE_STREAM_CUDA) {
      // The handle is of some context, and only the caller's own can be that one.
      if (owner.device.context == nullptr) {
        fail(KERF_INVALID_ARGUMENT,
             "a Level Zero queue or list needs a level_zero engine with its `native_context`, not ",
             owner.device);
      }
      if (chosen.native == nullptr) fail(KERF_INVALID_ARGUMENT, "`native` is null");
    }
    std::unique_ptr<Queue> queue;
    if (owner.accelerator != nullptr)
      queue = owner.accelerator->make_queue(chosen, owner.allocator);
    result = new kerf_stream{owner, std::move(queue)};
  });
}

void kerf_stream_destroy(kerf_stream* stream) { delete stream; }

kerf_status kerf_stream_wait(kerf_stream* stream) {
  return guarded([&] {
    const std::scoped_lock in_order(required(stream, "stream").running);
    if (stream->queue != nullptr) stream->queue->wait();
  });
}

kerf_status kerf_stream_get_native(const kerf_stream* stream, void** native) {
  return guarded([&] {
    const Queue* queue = required(stream, "stream").queue.get();
    required(native, "native") = queue != nullptr ? queue->native() : nullptr;
  });
}

kerf_status kerf_stream_copy(kerf_stream* stream, const kerf_tensor* destination,
                             const kerf_tensor* source) {
  return guarded([&] {
    const std::scoped_lock in_order(required(stream, "stream").running);
    const kerf_tensor& to = required(destination, "destination");
    const kerf_tensor& from = required(source, "source");
    check_copy(to, from, stream->engine.device);
    if (to.format.bytes == 0) return;
    if (stream->queue != nullptr) {
      stream->queue->copy(to.data, from.data, to.format.bytes);
      for (const Device& device : {to.device, from.device}) {
        if (device.kind == KERF_ENGINE_CPU || device == stream->engine.device) continue;
        stream->queue->hold_memory_of(*open_device(device, nullptr).accelerator);
      }
    } else {
      std::memcpy(to.data, from.data, to.format.bytes);
    }
    if (to.logical.property == Property::constant) {
      constant_store().invalidate(to.data, to.format.bytes);
    }
  });
}

kerf_status kerf_event_create(kerf_event** event, const kerf_engine* engine,
                              const kerf_event_options* options) {
  return guarded([&] {
    kerf_event*& result = required(event, "event");
    const Engine& owner = required(engine, "engine").engine;
    const kerf_event_options chosen = read_options(options, "options");
    check_reserved(chosen.reserved);
    const bool timed = chosen.timed != 0;
    result =
        new kerf_event{.device = owner.device,
                       .timed = timed,
                       .event = owner.accelerator != nullptr ? owner.accelerator->make_event(timed)
                                                             : std::make_unique<HostEvent>()};
  });
}

void kerf_event_destroy(kerf_event* event) { delete event; }

kerf_status kerf_stream_record_event(kerf_stream* stream, kerf_event* event) {
  return guarded([&] {
    const std::scoped_lock in_order(required(stream, "stream").running);
    if (required(event, "event").device != stream->engine.device) {
      fail(KERF_INVALID_ARGUMENT, "the event belongs to the engine ", event->device,
           ", but the stream to ", stream->engine.device);
    }
    if (stream->queue != nullptr) {
      stream->queue->record(*event->event);
    } else {
      static_cast<HostEvent&>(*event->event).time = std::chrono::steady_clock::now();
    }
    event->recorded = true;
  });
}

kerf_status kerf_stream_wait_event(kerf_stream* stream, const kerf_event* event) {
  return guarded([&] {
    const std::scoped_lock in_order(required(stream, "stream").running);
    if (!required(event, "event").recorded) return;
    if (stream->queue != nullptr && event->device.kind == stream->engine.device.kind) {
      stream->queue->await(*event->event);
    } else {
      event->event->wait();
    }
  });
}

kerf_status kerf_event_is_reached(const kerf_event* event, int* reached) {
  return guarded(
      [&] { required(reached, "reached") = required(event, "event").event->reached() ? 1 : 0; });
}

kerf_status kerf_event_wait(const kerf_event* event) {
  return guarded([&] { required(event, "event").event->wait(); });
}

kerf_status kerf_event_get_elapsed(const kerf_event* start, const kerf_event* end,
                                   double* seconds) {
  return guarded([&] {
    double& result = required(seconds, "seconds");
    if (required(start, "start").device != required(end, "end").device) {
      fail(KERF_INVALID_ARGUMENT, "the events belong to ", start->device, " and ", end->device);
    }
    for (const kerf_event* event : {start, end}) {
      if (!event->timed) fail(KERF_INVALID_ARGUMENT, "an event was created without `timed`");
      if (!event->recorded) fail(KERF_INVALID_ARGUMENT, "an event was never recorded");
      event->event->wait();
    }
    result = end->event->seconds_since(*start->event);
  });
}

kerf_status kerf_event_get_native(const kerf_event* event, void** native) {
  return guarded([&] { required(native, "native") = required(event, "event").event->native(); });
}
