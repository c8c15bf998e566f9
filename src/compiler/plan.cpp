#include "compiler/plan.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/memory_planner.hpp"
#include "compiler/queue.hpp"

namespace kerf::impl {
namespace {

constexpr size_t kStackTableSize = 512;
constexpr size_t kScalarSlotBytes = 16;
// Estimates of a step's memory.
constexpr size_t kStepFootprint = size_t{4} << 10;
constexpr size_t kFootprintWithForeignCode = size_t{32} << 10;

std::string describe(const std::vector<Job>& jobs, std::string_view prefix) {
  std::string text;
  for (const Job& job : jobs) text += concat(prefix, job.kernel, " ", job.node.space, "\n");
  return text;
}

bool every_output_is_empty(const Program& program) {
  return std::ranges::none_of(program.buffers, [](const Buffer& buffer) {
    return buffer.role == BufferRole::output && buffer.elements != 0;
  });
}

// An input that is written into can share its memory only with the output of the same value.
std::vector<PortPair> pairs_beside(const std::vector<WrittenInput>& written, const Program& program,
                                   const std::vector<Job>& jobs, PortLayouts layouts) {
  std::vector<PortPair> pairs;
  for (const WrittenInput& input : written) {
    layouts.inputs[input.port] = PortLayouts::kNeverShared;
    if (input.output_port < 0) continue;
    layouts.outputs[input.output_port] = PortLayouts::kNeverShared;
    pairs.push_back({input.port, input.output_port});
  }
  for (const PortPair& pair : find_in_place_pairs(program, jobs, layouts)) pairs.push_back(pair);
  return pairs;
}

std::byte* aligned(std::byte* scratch) {
  return scratch + -reinterpret_cast<uintptr_t>(scratch) % kBufferAlignment;
}

}  // namespace

Plan::Plan(Program program, const PortLayouts& layouts, const Backend& backend,
           const Target& target, bool force_large_partition) {
  if (every_output_is_empty(program)) return;
  for (Node& node : program.nodes) node.primitive_flops = count_primitive_flops(node);
  std::vector<Job> jobs = schedule_with_writes(program, backend, target, written_inputs_);
  arrange(program, std::move(jobs), layouts, backend, target);
  if (force_large_partition) kind_ = KERF_KERNEL_LARGE_PARTITION;
}

Plan::Plan(const Program& program, std::vector<Job> jobs, const PortLayouts& layouts,
           const Backend& backend, const Target& target)
    : replays_(false) {
  if (!jobs.empty()) arrange(program, std::move(jobs), layouts, backend, target);
}

void Plan::arrange(const Program& program, std::vector<Job> jobs, const PortLayouts& layouts,
                   const Backend& backend, const Target& target) {
  credit_added_jobs(jobs);
  place_ports_and_literals(program, jobs);
  literal_memory_ = backend.upload(std::move(literal_memory_));
  footprint_ = literal_memory_.size();
  for (const Job& job : jobs) {
    const bool is_foreign = job.owns_foreign_code || backend.is_device();
    footprint_ += is_foreign ? kFootprintWithForeignCode : kStepFootprint;
  }

  std::vector<Job> constant_jobs = take_constant_jobs(program, jobs);
  description_ = describe(constant_jobs, "once: ") + describe(jobs, "");
  for (const Job& job : jobs) steps_.push_back(facts_of(program, job));
  step_count_ = std::ranges::count(jobs, false, &Job::auxiliary);
  kind_ = step_count_ > 1 ? KERF_KERNEL_LARGE_PARTITION : KERF_KERNEL_FUSED;
  in_place_pairs_ = pairs_beside(written_inputs_, program, jobs, layouts);
  prologue_ = make_prologue(program, std::move(constant_jobs), jobs,
                            concat(backend.name(), " ", target.features));
  for (const ConstantGroup& group : prologue_.groups) footprint_ += group.recipe.size();
  body_ = Sequence(program, std::move(jobs),
                   [&](BufferId id) { return program.buffers[id].role == BufferRole::temporary; });

  buffer_count_ = program.buffers.size();
  table_in_scratch_ = !backend.is_device() && buffer_count_ > kStackTableSize;
  for (const auto& [buffer, port] : inputs_) {
    if (!backend.is_device() || !std::ranges::binary_search(layouts.host_scalars, port)) continue;
    host_scalars_.push_back(
        {buffer, static_cast<size_t>(bytes_of(program.buffers[buffer].type, 1))});
  }
  scratch_bytes_ = body_.arena_bytes() + host_scalars_.size() * kScalarSlotBytes;
  if (table_in_scratch_) scratch_bytes_ += buffer_count_ * sizeof(std::byte*);
  if (scratch_bytes_ != 0) scratch_bytes_ += kBufferAlignment - 1;
}

void Plan::place_ports_and_literals(const Program& program, const std::vector<Job>& jobs) {
  const BufferUses uses = find_uses(jobs);
  int64_t literal_bytes = 0;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    if (!uses.contains(id)) continue;
    const Buffer& buffer = program.buffers[id];
    if (buffer.role == BufferRole::input) inputs_.push_back({id, buffer.port});
    if (buffer.role == BufferRole::output) outputs_.push_back({id, buffer.port});
    // No job writes an empty temporary, but one may name it and so needs some address.
    if (buffer.role == BufferRole::literal || buffer.elements == 0) {
      literals_.push_back({id, literal_bytes});
      literal_bytes += aligned_size(bytes_of(DataType::f32, std::ssize(buffer.values)));
    }
  }
  literal_memory_ = Block(host_allocator(), literal_bytes);
  for (const auto& [id, offset] : literals_) {
    std::ranges::copy(program.buffers[id].values,
                      reinterpret_cast<float*>(literal_memory_.data() + offset));
  }
}

size_t Plan::constant_bytes() const {
  size_t bytes = 0;
  for (const ConstantGroup& group : prologue_.groups) bytes += group.result_bytes;
  return bytes;
}

void Plan::export_binaries(Binaries& binaries) const {
  for (const ConstantGroup& group : prologue_.groups) group.steps.export_binaries(binaries);
  body_.export_binaries(binaries);
}

std::vector<std::byte*> Plan::table_of_sources(std::byte* const* inputs) const {
  std::vector<std::byte*> table(buffer_count_);
  for (const auto& [buffer, port] : inputs_) table[buffer] = inputs[port];
  locate(literals_, literal_memory_.data(), table.data());
  return table;
}

Block Plan::fold(const ConstantGroup& group, std::byte** table) {
  const auto zeros = [](size_t bytes) {
    Block block(host_allocator(), bytes);
    std::fill_n(block.data(), bytes, std::byte{});
    return block;
  };
  Block results = zeros(group.result_bytes);
  locate(group.results, results.data(), table);
  group.steps.run(table, zeros(group.steps.arena_bytes()).data());
  return results;
}

inline void Plan::locate_ports_and_literals(std::byte* const* inputs, std::byte* const* outputs,
                                            std::byte** table) const {
  for (const auto& [buffer, port] : inputs_) table[buffer] = inputs[port];
  for (const auto& [buffer, port] : outputs_) table[buffer] = outputs[port];
  locate(literals_, literal_memory_.data(), table);
}

void Plan::run(std::byte* const* inputs, std::byte* const* outputs, std::byte* scratch,
               const ConstantClient& constants, Timeline* timeline) const {
  std::byte* arena = aligned(scratch);
  std::array<std::byte*, kStackTableSize> stack_table;
  std::byte** table = table_in_scratch_ ? reinterpret_cast<std::byte**>(arena + body_.arena_bytes())
                                        : stack_table.data();
  locate_ports_and_literals(inputs, outputs, table);
  const ConstantClient::Pin pin = constants.bind(table);
  if (timeline != nullptr) return body_.run(table, arena, nullptr, *timeline);
  body_.run(table, arena);
}

void Plan::make_constants(Queue* queue, std::byte* const* inputs,
                          const ConstantClient& constants) const {
  const ConstantClient::Pin pin = constants.bind(table_of_sources(inputs).data(), queue);
  // The graph may wait for their event.
  if (queue != nullptr && queue->capturing()) queue->keep(pin);
}

void Plan::submit(Queue& queue, std::byte* const* inputs, std::byte* const* outputs,
                  std::byte* scratch, const ConstantClient& constants, Timeline* timeline) const {
  if (body_.size() == 0) return;
  std::byte** table = queue.table(buffer_count_);
  locate_ports_and_literals(inputs, outputs, table);
  const ConstantClient::Pin pin = constants.bind(table, &queue);
  if (queue.capturing()) queue.keep(pin);
  std::byte* arena = aligned(scratch);
  std::byte* slot = arena + body_.arena_bytes();
  for (const auto& [buffer, bytes] : host_scalars_) {
    uint64_t value = 0;
    std::memcpy(&value, table[buffer], bytes);
    queue.write(slot, value, bytes);
    table[buffer] = slot;
    slot += kScalarSlotBytes;
  }
  queue.run(
      {.steps = body_, .table = table, .arena = arena, .timeline = timeline, .recurs = replays_});
}

}  // namespace kerf::impl
