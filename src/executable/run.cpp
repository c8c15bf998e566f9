// How an executable runs. Once the plan and the stream are warm, nothing here allocates.
#include <algorithm>

#include "executable/executable.hpp"
#include "executable/plan_key.hpp"
#include "interface/boundary.hpp"
#include "interface/engine.hpp"
#include "interface/profile.hpp"

namespace kerf::impl {
namespace {

// Holds a stream and one of its workspaces. A callback that runs on the same stream gets the next.
class Turn {
 public:
  explicit Turn(kerf_stream& stream) : in_order_(stream.running), stream_(stream) {
    if (stream.workspaces.size() == stream.workspaces_in_use) stream.workspaces.emplace_back();
    workspace_ = &stream.workspaces[stream.workspaces_in_use++];
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { --stream_.workspaces_in_use; }

  Workspace& workspace() const { return *workspace_; }

 private:
  std::scoped_lock<std::recursive_mutex> in_order_;
  kerf_stream& stream_;
  Workspace* workspace_ = nullptr;
};

std::byte* own_scratch(kerf_stream& stream, Workspace& workspace, size_t bytes) {
  if (stream.queue == nullptr) {
    workspace.arena.grow(stream.engine.allocator, bytes);
    return workspace.arena.data();
  }
  const Queue::Execution execution(*stream.queue, nullptr);
  if (!stream.queue->capturing()) {
    workspace.arena.grow(stream.engine.allocator, bytes);
    return workspace.arena.data();
  }
  // The caller's graph may be launched beside the stream's later work.
  const auto arena = std::make_shared<const Block>(stream.engine.allocator, bytes);
  stream.queue->keep(arena);
  return arena->data();
}

// A captured graph reads the executable's copies of its constants, and may outlive it.
void share_constants_with_capture(const Run& run, const Setting& setting) {
  const kerf_stream& stream = run.stream;
  if (stream.queue == nullptr || setting.options.constants.empty()) return;
  const Queue::Execution execution(*stream.queue, nullptr);
  if (!stream.queue->capturing()) return;
  for (const BoundConstant& constant : setting.options.constants) {
    if (constant.device == stream.engine.device) stream.queue->keep(constant.owner);
  }
  const std::scoped_lock lock(setting.constant_copies.mutex);
  for (const auto& [source, copy] : setting.constant_copies.by_source) {
    const auto& [address, bytes, engine] = source;
    if (engine == run.engine) stream.queue->keep(copy.lock());
  }
}

void refuse_capture(const kerf_stream& stream) {
  if (stream.queue == nullptr) return;
  if (const Queue::Execution execution(*stream.queue, nullptr); stream.queue->capturing()) {
    fail(KERF_UNSUPPORTED, "the plan uses other engines than ", stream.engine.device,
         ", which it cannot do while the stream is being captured");
  }
}

std::vector<LogicalTensor> described(GivenTensors tensors) {
  std::vector<LogicalTensor> result;
  for (const kerf_tensor* tensor : tensors) result.push_back(tensor->logical);
  return result;
}

}  // namespace

void Executable::Side::arrange(GivenTensors given, size_t needed,
                               const kerf_tensor** arranged) const {
  std::fill_n(arranged, tensors.size(), nullptr);
  for (size_t position = 0; position < given.size(); ++position) {
    const kerf_tensor* tensor = given[position];
    if (tensor == nullptr) fail(KERF_INVALID_ARGUMENT, "`", name, "s[", position, "]` is null");
    if (std::exchange(arranged[port_of(tensor->format.id, position)], tensor) != nullptr) {
      fail(KERF_INVALID_ARGUMENT, name, " tensor ", tensor->format.id, " is given twice");
    }
  }
  const size_t missing = std::find(arranged, arranged + needed, nullptr) - arranged;
  if (missing != needed) {
    fail(KERF_INVALID_ARGUMENT, name, " tensor ", tensors[missing].id, " is missing");
  }
}

size_t Executable::engine_of(const kerf_stream& stream) const {
  if (const std::optional<size_t> index = find_engine(engines(), stream.engine.device))
    return *index;
  fail(KERF_INVALID_ARGUMENT, "the stream belongs to the engine ", stream.engine.device,
       ", but the executable was compiled for ", names_of(engines()));
}

size_t Executable::engine_of(const kerf_tensor& tensor, size_t position) const {
  const std::span<const LogicalTensor> declared = inputs();
  if (position < declared.size() && declared[position].property == Property::host_scalar) {
    if (tensor.device == Device()) return 0;
    fail(KERF_INVALID_ARGUMENT, tensor.logical, " is in the memory of ", tensor.device,
         ", but was compiled as a host scalar");
  }
  if (const std::optional<size_t> index = find_engine(engines(), tensor.device)) return *index;
  fail(KERF_INVALID_ARGUMENT, tensor.logical, " belongs to the engine ", tensor.device,
       ", but the executable was compiled for ", names_of(engines()));
}

void Executable::check_borrowed_constants(std::span<const Extent> written) const {
  for (const auto& [id, begin, end] : borrowed_) {
    const auto next = std::ranges::upper_bound(written, begin, {}, &Extent::end);
    if (next == written.end() || next->begin >= end) continue;
    fail(KERF_INVALID_ARGUMENT, "the borrowed constant tensor ", id,
         " overlaps what the run writes: an output, an assigned input or the scratch");
  }
}

void Executable::execute(const ShapePlan& plan, Run run, Workspace& workspace,
                         std::byte* scratch) const {
  const PlannedStage& body = *plan.body;
  std::vector<std::byte*>& inputs = workspace.arguments.inputs;
  inputs.resize(inputs_.tensors.size());
  for (const BoundConstant& constant : options().constants) inputs.push_back(constant.data);
  std::optional<CrewPool::Loan> loan;
  if (body.scratch_bytes.size() > body.scratch_bytes.count(run.engine)) {
    refuse_capture(run.stream);
    run.crew = &loan.emplace(crews_).crew();
  }
  share_constants_with_capture(run, *setting_);
  // The table begins with each engine's scratch.
  std::vector<std::byte*>& table = workspace.table;
  table.resize(std::max(table.size(), engines().size() + body.table_size));
  for (const auto& [engine, bytes] : body.scratch_bytes) {
    if (engine == 0 && scratch != nullptr) {
      table[engine] = scratch + -reinterpret_cast<uintptr_t>(scratch) % kBufferAlignment;
    } else {
      table[engine] = engine == run.engine ? own_scratch(run.stream, workspace, bytes)
                                           : run.crew->scratch(engine, bytes);
    }
  }
  const Addresses at{inputs.data(), workspace.arguments.outputs.data(), table.data(),
                     table.data() + engines().size()};
  if (run.crew == nullptr) {
    body.run(run, at);
  } else {
    run.crew->perform(body, run, at);
  }
  plans_.note_run(plan);
  if (plan.has_run.load(std::memory_order_relaxed)) return;
  if (!run.prewarming) plan.has_run = true;
  plans_.trim();
}

void Executable::prewarm(kerf_stream& stream, const Shapes& shapes) const {
  const size_t engine = engine_of(stream);
  const PlanCache::Pointer chosen = plan(shapes);
  const Turn turn(stream);
  Workspace& workspace = turn.workspace();
  workspace.arguments.inputs.assign(inputs_.tensors.size(), nullptr);
  workspace.arguments.outputs.assign(outputs_.tensors.size(), nullptr);
  execute(*chosen, {.stream = stream, .engine = engine, .prewarming = true}, workspace, nullptr);
}

void Executable::run(kerf_stream& stream, GivenTensors inputs, GivenTensors outputs,
                     const kerf_run_options& options) const {
  const size_t engine = engine_of(stream);
  const Turn turn(stream);
  Workspace& workspace = turn.workspace();
  std::vector<const kerf_tensor*>& tensors = workspace.tensors;
  const size_t input_count = inputs_.tensors.size();
  tensors.resize(input_count + outputs_.tensors.size());
  inputs_.arrange(inputs, input_count, tensors.data());
  outputs_.arrange(outputs, output_count_, tensors.data() + input_count);
  std::erase(tensors, nullptr);
  inputs = std::span(tensors).first(input_count);
  outputs = std::span(tensors).subspan(input_count);

  const std::span symbols(options.symbols, options.symbol_count);
  workspace.key.clear();
  for (const kerf_tensor* tensor : tensors) append_port(tensor->format, workspace.key);
  const bool has_locations = engines().size() > 1;
  for (size_t position = 0; has_locations && position < tensors.size(); ++position) {
    workspace.key.push_back(static_cast<int64_t>(engine_of(*tensors[position], position)));
  }
  append_symbols(symbols, workspace.key);
  PlanCache::Pointer chosen = plans_.find(workspace.key);
  if (chosen == nullptr) {
    Shapes shapes{described(inputs), described(outputs)};
    for (const auto& [name, value] : symbols) shapes.symbols.emplace_back(name, value);
    for (size_t position = 0; has_locations && position < tensors.size(); ++position) {
      const kerf_tensor& tensor = *tensors[position];
      shapes.locations.push_back({tensor.format.id, engine_of(tensor, position)});
    }
    chosen = plan(shapes);
  }

  std::span<std::byte> scratch;
  if (options.scratch != nullptr) {
    scratch = {static_cast<std::byte*>(options.scratch), chosen->scratch_bytes()};
    if (options.scratch_bytes < scratch.size()) {
      fail(KERF_INVALID_ARGUMENT, "the scratch has ", options.scratch_bytes,
           " bytes, but the plan needs ", scratch.size());
    }
  }
  chosen->ports.bind(inputs, outputs, scratch, has_locations ? nullptr : &stream.engine.device,
                     workspace.arguments);
  check_borrowed_constants(workspace.arguments.written);
  const Run run{stream, engine, options.profile, options.run_context};
  if (options.profile == nullptr) return execute(*chosen, run, workspace, scratch.data());
  options.profile->record_parts(stream.engine.device,
                                [&] { execute(*chosen, run, workspace, scratch.data()); });
}

}  // namespace kerf::impl
