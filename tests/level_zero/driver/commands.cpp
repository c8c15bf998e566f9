// Queues, command lists, events and fences.
#include <algorithm>
#include <cstring>
#include <utility>

#include "level_zero/driver/objects.hpp"

namespace kerf::test_driver {
namespace {

struct Queue;

// An event or a fence.
struct Flag : Object {
  bool is_set = false;
  Queue* setter = nullptr;  // that has the command which will set it
};
struct Event : Flag {};
struct Fence : Flag {};
struct EventPool : Object {
  std::vector<bool> taken;
};

struct Command {
  std::function<void()> work;  // empty for one that orders the others
  std::vector<std::shared_ptr<Object>> uses;
  std::shared_ptr<Flag> awaited;
  std::shared_ptr<Flag> signalled;
};

struct Queue : Object {
  std::deque<Command> commands;
};

// An immediate one is its own queue.
struct List : Queue {
  enum class State : uint8_t { open, closed, immediate, synchronous } state = State::open;
  std::vector<Command> recorded;
};

void finish(const Flag& flag);

void complete(const Command& command) {
  if (const auto& flag = command.signalled) {
    flag->is_set = true;
    flag->setter = nullptr;
  }
  for (const auto& object : command.uses) --object->pending_uses;
}

// Runs all the work up to the next ordering command, last first, and then that command.
void advance(Queue& queue) {
  std::deque<Command>& commands = queue.commands;
  const auto last = std::ranges::find_if(commands, [](const Command& c) { return !c.work; });
  const auto end = last == commands.end() ? last : last + 1;
  const std::vector<Command> due(commands.begin(), end);
  commands.erase(commands.begin(), end);
  for (auto command = due.rbegin(); command != due.rend(); ++command) {
    if (!command->work) continue;
    for (const auto& object : command->uses) object->expose(true);
    command->work();
    for (const auto& object : command->uses) object->expose(false);
  }
  if (due.back().awaited != nullptr) finish(*due.back().awaited);
  std::ranges::for_each(due, complete);
}

void finish(const Flag& flag) {
  while (!flag.is_set) {
    require(flag.setter != nullptr && !flag.setter->commands.empty(), "a wait can end");
    advance(*flag.setter);
  }
}

void enqueue(const std::shared_ptr<Queue>& queue, Command command) {
  command.uses.push_back(queue);
  for (const auto& flag : {command.awaited, command.signalled}) {
    if (flag != nullptr) command.uses.push_back(flag);
  }
  for (const auto& object : command.uses) {
    require(object->alive, "a command names nothing that was destroyed");
    require(object->context == queue->context, "a command stays within its context");
    ++object->pending_uses;
  }
  if (const auto& flag = command.signalled) {
    require(!flag->is_set && flag->setter == nullptr,
            "an event or fence is reset before it is signalled again");
    flag->setter = queue.get();
  }
  queue->commands.push_back(std::move(command));
}

void append(ze_command_list_handle_t handle, Command command) {
  const auto list = get<List>(handle);
  require(list->state != List::State::closed, "a closed list takes no commands");
  if (list->state == List::State::open) return list->recorded.push_back(std::move(command));
  enqueue(list, std::move(command));
  while (list->state == List::State::synchronous && !list->commands.empty()) advance(*list);
}

template <class Kind, class Handle>
Kind& create(ze_context_handle_t context, ze_device_handle_t device, Handle* out) {
  const auto object = std::make_shared<Kind>();
  object->parent = context_for(context, device);
  object->context = context;
  object->device = device;
  if (std::is_same_v<Kind, EventPool>) object->census = nullptr;
  *out = static_cast<Handle>(add(object));
  return *object;
}

void require_compute(uint32_t ordinal) {
  require(ordinal == kComputeOrdinal, "a queue is of the group that runs kernels");
}

void create_queue(ze_context_handle_t context, ze_device_handle_t device,
                  const ze_command_queue_desc_t* description, ze_command_queue_handle_t* out) {
  require_compute(description->ordinal);
  create<Queue>(context, device, out);
}

void create_list(ze_context_handle_t context, ze_device_handle_t device,
                 const ze_command_list_desc_t* description, ze_command_list_handle_t* out) {
  require_compute(description->commandQueueGroupOrdinal);
  create<List>(context, device, out);
}

void create_immediate_list(ze_context_handle_t context, ze_device_handle_t device,
                           const ze_command_queue_desc_t* description,
                           ze_command_list_handle_t* out) {
  require_compute(description->ordinal);
  create<List>(context, device, out).state = description->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS
                                                 ? List::State::synchronous
                                                 : List::State::immediate;
}

void close_list(ze_command_list_handle_t handle) {
  const auto list = get<List>(handle);
  require(list->state == List::State::open, "only an open list is closed");
  list->state = List::State::closed;
}

void reset_list(ze_command_list_handle_t handle) {
  const auto list = get<List>(handle);
  require(list->pending_uses == 0 && list->state <= List::State::closed,
          "a list is reset only when it is idle");
  list->recorded.clear();
  list->state = List::State::open;
}

void execute(ze_command_queue_handle_t handle, uint32_t count, ze_command_list_handle_t* lists,
             ze_fence_handle_t fence) {
  const auto queue = get<Queue>(handle);
  Command end;
  for (uint32_t i = 0; i < count; ++i) {
    const auto list = get<List>(lists[i]);
    require(list->state == List::State::closed && list->pending_uses == 0,
            "a list is closed and idle when it is submitted");
    require(list->device == queue->device, "a list runs on its own device");
    for (const Command& command : list->recorded) enqueue(queue, command);
    end.uses.push_back(list);
  }
  if (fence != nullptr) {
    end.signalled = get<Fence>(fence);
    require(end.signalled->parent == queue, "a fence is of its queue");
  }
  enqueue(queue, std::move(end));
}

void append_wait(ze_command_list_handle_t list, uint32_t count, ze_event_handle_t* events) {
  for (uint32_t i = 0; i < count; ++i) append(list, {.awaited = get<Event>(events[i])});
}

void append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t waits,
                    ze_event_handle_t* /*events*/) {
  require(waits == 0, "a barrier names no events, for then it would order nothing else");
  append(list, {.signalled = signal != nullptr ? get<Event>(signal) : nullptr});
}

// Waits are commands of their own in Kerf, so the rest of each call is not modelled.
void append_work(ze_command_list_handle_t list, Launch work, ze_event_handle_t signal,
                 uint32_t waits) {
  require(waits == 0, "work waits for no events");
  require(signal != nullptr || get<List>(list)->state != List::State::synchronous,
          "work on a synchronous list signals an event, without which the host may not see it");
  std::erase(work.uses, nullptr);
  append(list, {std::move(work.run), std::move(work.uses)});
  if (signal != nullptr) append(list, {.signalled = get<Event>(signal)});
}

void append_launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                   const ze_group_count_t* groups, ze_event_handle_t signal, uint32_t waits,
                   ze_event_handle_t* /*events*/) {
  require(get<Object>(kernel)->device == get<List>(list)->device,
          "a kernel runs on its own device");
  append_work(list, prepare_launch(kernel, *groups), signal, waits);
}

void append_copy(ze_command_list_handle_t list, void* to, const void* from, size_t bytes,
                 ze_event_handle_t signal, uint32_t waits, ze_event_handle_t* /*events*/) {
  const Launch copy{[=] { std::memcpy(to, from, bytes); },
                    {memory_at(to, bytes), memory_at(from, bytes)}};
  require(std::ranges::count(copy.uses, nullptr) == 0 || reads_host_memory(),
          "a copy is of memory that the device can reach");
  append_work(list, copy, signal, waits);
}

void append_fill(ze_command_list_handle_t list, void* to, const void* pattern, size_t pattern_bytes,
                 size_t bytes, ze_event_handle_t signal, uint32_t waits,
                 ze_event_handle_t* /*events*/) {
  require(pattern_bytes == sizeof(uint32_t) && bytes % pattern_bytes == 0 &&
              reinterpret_cast<uintptr_t>(to) % pattern_bytes == 0,
          "a fill is of whole words");
  const uint32_t word = *static_cast<const uint32_t*>(pattern);
  const auto fill = [=] { std::fill_n(static_cast<uint32_t*>(to), bytes / sizeof(word), word); };
  append_work(list, {fill, {memory_at(to, bytes)}}, signal, waits);
}

// The timer advances by a millisecond for each reading, and wraps round after the first.
void append_timestamp(ze_command_list_handle_t list, uint64_t* to, ze_event_handle_t signal,
                      uint32_t waits, ze_event_handle_t* /*events*/) {
  const std::shared_ptr<Object> memory = memory_at(to, sizeof(*to));
  require(memory != nullptr, "a timestamp goes to memory that the driver allocated");
  const auto read_timer = [to] {
    static uint64_t readings = 0;
    *to = (readings++ * (kTicksPerSecond / 1000) - 1) % (uint64_t{1} << kTimestampBits);
  };
  append_work(list, {read_timer, {memory}}, signal, waits);
}

void create_pool(ze_context_handle_t context, const ze_event_pool_desc_t* description,
                 uint32_t /*count*/, ze_device_handle_t* /*devices*/, ze_event_pool_handle_t* out) {
  require((description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0,
          "the host can see the events that it queries");
  create<EventPool>(context, nullptr, out).taken.resize(description->count);
}

template <class Kind>
void* add_flag(const std::shared_ptr<Object>& parent, size_t& census) {
  const auto flag = std::make_shared<Kind>();
  flag->parent = parent;
  flag->context = parent->context;
  flag->census = &census;
  return add(flag);
}

void create_event(ze_event_pool_handle_t handle, const ze_event_desc_t* description,
                  ze_event_handle_t* out) {
  const auto pool = get<EventPool>(handle);
  require(description->index < pool->taken.size() && !pool->taken[description->index],
          "an event has a slot of its own");
  require((description->signal & ZE_EVENT_SCOPE_FLAG_HOST) != 0,
          "an event shows the host what was written before it");
  pool->taken[description->index] = true;
  *out = static_cast<ze_event_handle_t>(add_flag<Event>(pool, control().live_events));
}

void create_fence(ze_command_queue_handle_t queue, const ze_fence_desc_t* /*description*/,
                  ze_fence_handle_t* out) {
  *out = static_cast<ze_fence_handle_t>(add_flag<Fence>(get<Queue>(queue), control().live_objects));
}

template <class Kind>
ze_result_t query(const void* flag) {
  return get<Kind>(flag)->is_set ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

template <class Kind>
void synchronize(const void* flag, uint64_t /*timeout*/) {
  finish(*get<Kind>(flag));
}

template <class Kind>
void reset(const void* handle) {
  const auto flag = get<Kind>(handle);
  require(flag->pending_uses == 0, "no queued work names an event or fence that is reset");
  flag->is_set = false;
}

}  // namespace

// Its events count as signalled, so that a test can go on after it has turned the switch off.
void drop_queued_work() {
  for (const auto& [handle, object] : objects()) {
    if (auto* queue = dynamic_cast<Queue*>(object.get())) {
      std::ranges::for_each(std::exchange(queue->commands, {}), complete);
    }
  }
}

}  // namespace kerf::test_driver

using namespace kerf::test_driver;

KERF_TABLE(zeGetCommandQueue, ze_command_queue_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_queue>;
  table.pfnDestroy = kEntry<destroy<Queue>>;
  table.pfnExecuteCommandLists = kFallibleEntry<execute>;
}
KERF_TABLE(zeGetCommandList, ze_command_list_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_list>;
  table.pfnCreateImmediate = kFallibleEntry<create_immediate_list>;
  table.pfnDestroy = kEntry<destroy<List>>;
  table.pfnClose = kFallibleEntry<close_list>;
  table.pfnReset = kFallibleEntry<reset_list>;
  table.pfnAppendBarrier = kFallibleEntry<append_barrier>;
  table.pfnAppendWaitOnEvents = kFallibleEntry<append_wait>;
  table.pfnAppendLaunchKernel = kFallibleEntry<append_launch>;
  table.pfnAppendMemoryCopy = kFallibleEntry<append_copy>;
  table.pfnAppendMemoryFill = kFallibleEntry<append_fill>;
  table.pfnAppendWriteGlobalTimestamp = kFallibleEntry<append_timestamp>;
}
KERF_TABLE(zeGetEventPool, ze_event_pool_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_pool>;
  table.pfnDestroy = kEntry<destroy<EventPool>>;
}
KERF_TABLE(zeGetEvent, ze_event_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_event>;
  table.pfnDestroy = kEntry<destroy<Event>>;
  table.pfnQueryStatus = kWaitingEntry<query<Event>>;
  table.pfnHostSynchronize = kWaitingEntry<synchronize<Event>>;
  table.pfnHostReset = kFallibleEntry<reset<Event>>;
}
KERF_TABLE(zeGetFence, ze_fence_dditable_t) {
  table.pfnCreate = kFallibleEntry<create_fence>;
  table.pfnDestroy = kEntry<destroy<Fence>>;
  table.pfnQueryStatus = kWaitingEntry<query<Fence>>;
  table.pfnHostSynchronize = kWaitingEntry<synchronize<Fence>>;
  table.pfnReset = kFallibleEntry<reset<Fence>>;
}
