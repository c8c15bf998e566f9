// Streams, events, capture and graphs.
#include <algorithm>
#include <chrono>
#include <utility>

#include "cuda_stand_in/machine.hpp"

namespace stand_in {

struct UserObject {
  UserObject(void* pointer, CUhostFn function) : data(pointer), destroy(function) {
    ++machine().resources.user_objects;
  }
  ~UserObject() {
    --machine().resources.user_objects;
    machine().in_callback = true;
    destroy(data);
    machine().in_callback = false;
  }
  void* data;
  CUhostFn destroy;
};

namespace {

using Time = std::chrono::steady_clock::time_point;

// No two events get the same time, however coarse the host's clock is.
Time next_time() {
  static Time last;
  last = std::max(std::chrono::steady_clock::now(), last + std::chrono::microseconds(1));
  return last;
}

struct Event {
  Device* device = nullptr;
  bool timed = false;
  // Of its latest record.
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<Time> time;
  std::shared_ptr<Capture> capture;

  bool reached() const { return stream == nullptr || stream->done >= position; }
};

struct Handles {
  Registry<CUstream, Stream> streams;
  Registry<CUevent, Event> events;
  Registry<CUgraph, Graph> graphs;
  Registry<CUgraphExec, Graph> executables;
  Registry<CUuserObject, UserObject> user_objects;  // each with the caller's one reference
};

Handles& handles() {
  static auto* const all = new Handles;
  return *all;
}

bool is_default(CUstream handle) { return handle == nullptr || handle == CU_STREAM_LEGACY; }

[[noreturn]] void invalidate(Capture& capture, CUresult result, const char* rule) {
  capture.invalidated = true;
  throw Refusal(result, rule);
}

Graph& graph_of(const Capture& capture) {
  if (capture.invalidated) throw Refusal(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return *handles().graphs.at(capture.graph);
}

const Event& event_outside_capture(CUevent handle) {
  const Event& event = *handles().events.at(handle);
  if (event.capture != nullptr) {
    invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
  }
  return event;
}

void push_wait(Stream& stream, const Event& event) {
  if (event.reached()) return;
  stream.push([other = event.stream, position = event.position] { other->run_until(position); });
}

void wait_in_capture(Stream& stream, CUevent handle, unsigned flags) {
  const Event& event = *handles().events.at(handle);
  Graph& graph = graph_of(*stream.capture);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    graph.nodes.emplace_back(
        [handle](Stream& target) { push_wait(target, event_outside_capture(handle)); });
  } else if (event.capture != stream.capture && event.stream != nullptr) {
    invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
               "the event is of work outside the capture");
  }
}

}  // namespace

void Stream::push(std::function<void()> item) {
  std::vector<std::shared_ptr<Stream>>& busy = machine().busy_streams;
  std::erase_if(busy, [](const std::shared_ptr<Stream>& stream) { return stream->work.empty(); });
  if (work.empty()) busy.push_back(shared_from_this());
  work.push_back(std::move(item));
}

void Stream::submit(std::function<void()> item) {
  if (capture == nullptr) return push(std::move(item));
  graph_of(*capture).nodes.emplace_back(
      [item = std::move(item)](Stream& target) { target.push(item); });
}

void Stream::run_until(uint64_t position) {
  Device* const outer = std::exchange(machine().running, &device);
  for (; done < position; ++done, work.pop_front()) {
    try {
      if (!device.lost) work.front()();
    } catch (const std::runtime_error& error) {
      machine().violations.push_back(std::string("on the device: ") + error.what());
      device.lost = true;
    }
  }
  machine().running = outer;
}

Stream& stream_of(CUstream handle) {
  if (!is_default(handle)) {
    Stream& stream = *handles().streams.at(handle);
    require(&stream.device == &current_device(), CUDA_ERROR_INVALID_HANDLE,
            "the stream is not of the current context");
    return stream;
  }
  for (const std::shared_ptr<Capture>& capture : machine().captures) {
    if (!capture->origin->blocking || &capture->origin->device != &current_device()) continue;
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the default stream depends on a capture");
  }
  return *current_device().default_stream;
}

size_t queued_work_count() {
  const std::scoped_lock lock(machine().mutex);
  size_t count = 0;
  for (const std::shared_ptr<Stream>& stream : machine().busy_streams) count += stream->work.size();
  return count;
}

void run_all_work() {
  const std::scoped_lock lock(machine().mutex);
  for (const std::shared_ptr<Stream>& stream : machine().busy_streams)
    stream->run_until(stream->queued());
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  return call(__func__, 0, [&] { stream_of(stream).submit(std::move(work)); });
}

}  // namespace stand_in

using namespace stand_in;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call(__func__, 0, [&] {
    *stream = handles().streams.add(
        std::make_shared<Stream>(current_device(), flags != CU_STREAM_NON_BLOCKING));
    ++machine().resources.streams;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return call(__func__, kCleanUp, [&] {
    require(handles().streams.at(stream)->capture == nullptr, CUDA_ERROR_ILLEGAL_STATE,
            "the stream is capturing");
    handles().streams.remove(stream);
    --machine().resources.streams;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call(__func__, kNoContext, [&] {
    *context =
        context_of(is_default(stream) ? current_device() : handles().streams.at(stream)->device);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, kUnsafe | kBlocking, [&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != nullptr) {
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
    }
    stream.run_until(stream.queued());
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return call(__func__, 0, [&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != nullptr) return wait_in_capture(stream, event, flags);
    require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_ILLEGAL_STATE, "the flag needs a capture");
    // A stream joins the capture that it waits for.
    const std::shared_ptr<Capture>& capture = handles().events.at(event)->capture;
    if (capture != nullptr && std::ranges::count(machine().captures, capture) != 0) {
      stream.capture = capture;
    } else {
      push_wait(stream, event_outside_capture(event));
    }
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call(__func__, 0, [&] {
    *event = handles().events.add(
        std::make_shared<Event>(Event{&current_device(), (flags & CU_EVENT_DISABLE_TIMING) == 0}));
    ++machine().resources.events;
  });
}

CUresult cuEventDestroy(CUevent event) {
  return call(__func__, kCleanUp, [&] {
    handles().events.remove(event);
    --machine().resources.events;
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  return call(__func__, 0, [&] {
    Stream& stream = stream_of(stream_handle);
    Event& event = *handles().events.at(handle);
    require(event.device == &stream.device, CUDA_ERROR_INVALID_HANDLE, "the contexts differ");
    event.capture = stream.capture;
    event.stream = stream.shared_from_this();
    event.time = std::make_shared<Time>();
    if (stream.capture != nullptr) return;
    stream.push([time = event.time] { *time = next_time(); });
    event.position = stream.queued();
  });
}

CUresult cuEventQuery(CUevent event) {
  return call(__func__, kUnsafe, [&] {
    if (!event_outside_capture(event).reached()) throw Refusal(CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, kUnsafe | kBlocking, [&] {
    const Event& event = event_outside_capture(handle);
    if (!event.reached()) event.stream->run_until(event.position);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, kUnsafe, [&] {
    const auto time_of = [](CUevent handle) {
      const Event& event = event_outside_capture(handle);
      require(event.timed && event.time != nullptr, CUDA_ERROR_INVALID_HANDLE,
              "the event has no time");
      require(event.reached(), CUDA_ERROR_NOT_READY, "the event is not reached");
      return *event.time;
    };
    *milliseconds = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call(__func__, 0, [&] {
    require(!is_default(handle), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the default stream cannot capture");
    Stream& stream = stream_of(handle);
    require(stream.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing");
    stream.capture =
        std::make_shared<Capture>(Capture{new_handle(), mode, std::this_thread::get_id(), &stream,
                                          handles().graphs.add(std::make_shared<Graph>())});
    machine().captures.push_back(stream.capture);
    ++machine().resources.graphs;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call(__func__, kCleanUp, [&] {
    const std::shared_ptr<Capture> capture = stream_of(handle).capture;
    require(capture != nullptr && capture->origin == &stream_of(handle),
            CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "no capture began on this stream");
    require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    std::erase(machine().captures, capture);
    for (const auto& [unused, stream] : handles().streams.objects) {
      if (stream->capture == capture) stream->capture = nullptr;
    }
    *graph = capture->graph;
    if (!capture->invalidated && !current_device().lost) return;
    handles().graphs.remove(std::exchange(*graph, nullptr));
    --machine().resources.graphs;
    throw Refusal(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** nodes,
                                const CUgraphEdgeData** edges, size_t* node_count) {
  return call(__func__, 0, [&] {
    require(nodes == nullptr && edges == nullptr && node_count == nullptr, CUDA_ERROR_NOT_SUPPORTED,
            "the stand-in has no nodes to give");
    const Capture* capture = stream_of(stream).capture.get();
    *status = capture == nullptr     ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    if (id != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = capture->graph;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, kNoContext | kCleanUp, [&] {
    handles().graphs.remove(graph);
    --machine().resources.graphs;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return call(__func__, kUnsafe, [&] {
    require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the stand-in knows no flags");
    *executable = handles().executables.add(std::make_shared<Graph>(*handles().graphs.at(graph)));
    ++machine().resources.graphs;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call(__func__, kUnsafe | kCleanUp, [&] {
    handles().executables.remove(executable);
    --machine().resources.graphs;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return call(__func__, 0, [&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != nullptr) {
      invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
    }
    const std::shared_ptr<Graph> graph = handles().executables.at(executable);
    for (const auto& node : graph->nodes) node(stream);
    stream.push([graph] {});  // its user objects live until here
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  return call(__func__, kNoContext, [&] {
    require(references == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, CUDA_ERROR_INVALID_VALUE,
            "it takes one reference and the one flag");
    *object = handles().user_objects.add(std::make_shared<UserObject>(data, destroy));
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return call(__func__, kNoContext | kCleanUp, [&] {
    require(count == 1, CUDA_ERROR_INVALID_VALUE, "the caller has one reference");
    handles().user_objects.remove(object);
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  return call(__func__, kNoContext, [&] {
    require(count == 1, CUDA_ERROR_INVALID_VALUE, "the stand-in takes one reference");
    handles().graphs.at(graph)->user_objects.push_back(handles().user_objects.at(object));
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) handles().user_objects.remove(object);
  });
}
