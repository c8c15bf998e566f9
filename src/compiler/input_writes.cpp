#include "compiler/input_writes.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/in_place.hpp"
#include "compiler/passes/dataflow.hpp"
#include "compiler/passes/node_facts.hpp"
#include "ir/write_order.hpp"

namespace kerf::impl {
namespace {

// The ways to make a write, from the best to the one that always works.
enum class Method : uint8_t {
  chained,  // the scatters that lead up to the value work in the input's memory too
  direct,
  copied,
};

// `to` is written over `from`.
struct Overwrite {
  BufferId from = kNoBuffer;
  BufferId to = kNoBuffer;
  size_t write = 0;
};

View moved_to(View view, BufferId buffer) {
  view.buffer = buffer;
  return view;
}

// The buffer that a copy or a scatter's fill takes over to the same places of its output, if any.
BufferId kept_buffer(const Node& node) {
  if (!is_copy(node) && node.as<Scatter>() == nullptr) return kNoBuffer;
  const Instruction& value = node.expr[node.expr.results[0]];
  if (value.opcode != Opcode::input) return kNoBuffer;
  const View& kept = node.inputs[value.immediate];
  return moved_to(kept, node.outputs[0].buffer) == node.outputs[0] ? kept.buffer : kNoBuffer;
}

class CopyUnlessInPlace final : public Step {
 public:
  CopyUnlessInPlace(const Node& node, std::unique_ptr<const Step> copy)
      : from_(node.inputs[0].buffer), to_(node.outputs[0].buffer), copy_(std::move(copy)) {}

  void run(const Frame& frame) const override {
    if (frame.buffers[from_] != frame.buffers[to_]) copy_->run(frame);
  }

  void export_binaries(Binaries& binaries) const override { copy_->export_binaries(binaries); }

 private:
  BufferId from_;
  BufferId to_;
  std::unique_ptr<const Step> copy_;
};

// Only a back end's jobs tell whether a step may overwrite what it reads, so a choice of methods is
// tried by scheduling it.
class Attempt {
 public:
  Attempt(Program original, const std::vector<Method>& methods) : program(std::move(original)) {
    Dataflow flow(program);
    for (size_t i = 0; i < methods.size(); ++i) {
      InputWrite& write = program.writes[i];
      if (methods[i] == Method::copied) {
        write.value = add_copy(write.value, -1, write.op, to_inputs_);
        overwrites_.push_back({write.input, write.value.buffer, i});
      } else {
        write_in_place(flow, i, methods[i]);
      }
      if (write.output_port >= 0) add_copy(write.value, write.output_port, write.op, to_ports_);
    }
    std::erase_if(program.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  // Returns, for each write that cannot be made in this way, a job that reads the input too late.
  std::map<size_t, const Job*> schedule(const Backend& backend, const Target& target) {
    jobs_ = backend.schedule(program, target);
    for (const Node& copy : to_inputs_) {
      program.buffers[copy.inputs[0].buffer].role = BufferRole::temporary;
    }
    for (Job& job : schedule_copies(std::move(to_inputs_), backend, target)) {
      jobs_.push_back(std::move(job));
    }
    add_dataflow();
    std::map<size_t, const Job*> failures;
    for (int i = 0; i < std::ssize(overwrites_); ++i) {
      if (const Job* reader = put_readers_first(i)) failures.emplace(overwrites_[i].write, reader);
    }
    WriteOrder ordered = order_writes(std::ssize(jobs_), std::ssize(overwrites_), precedences_);
    for (size_t i = 0; i < overwrites_.size(); ++i) {
      if (ordered.late_reader[i] == WriteOrder::kNoCycle) continue;
      failures.emplace(overwrites_[i].write, &jobs_[ordered.late_reader[i]]);
    }
    order_ = std::move(ordered.order);
    return failures;
  }

  bool is_chained(size_t write) const {
    return std::ranges::equal_range(overwrites_, write, {}, &Overwrite::write).size() > 1;
  }

  // Whether the value was whole before it reached the input.
  bool only_copies(size_t write) const {
    const auto writers = writers_.find(program.writes[write].value.buffer);
    if (writers == writers_.end() || writers->second.size() != 1) return false;
    // A job that stands for several nodes has no expression.
    const Node& node = jobs_[writers->second.front()].node;
    return !node.expr.results.empty() && is_copy(node) &&
           node.outputs[0].count() == program.writes[write].value.count();
  }

  std::vector<Job> finish(const Backend& backend, const Target& target) {
    std::vector<Job> jobs;
    jobs.reserve(order_.size());
    for (const int at : order_) jobs.push_back(std::move(jobs_[at]));
    for (Job& job : schedule_copies(std::move(to_ports_), backend, target)) {
      job.step = std::make_unique<CopyUnlessInPlace>(job.node, std::move(job.step));
      job.kernel = "copy, unless in place";
      job.auxiliary = true;
      jobs.push_back(std::move(job));
    }
    for (const Overwrite& overwrite : overwrites_) {
      Buffer& buffer = program.buffers[overwrite.to];
      buffer.role = BufferRole::input;
      buffer.port = program.buffers[program.writes[overwrite.write].input].port;
    }
    return jobs;
  }

  Program program;

 private:
  // Apart from the rest, or a back end could fuse one with a step that still reads its input.
  std::vector<Job> schedule_copies(std::vector<Node> copies, const Backend& backend,
                                   const Target& target) {
    std::erase_if(copies, [](const Node& node) { return element_count(node.space) == 0; });
    if (copies.empty()) return {};
    program.nodes = std::move(copies);
    return backend.schedule(program, target);
  }

  View add_copy(const View& from, int port, int32_t op, std::vector<Node>& nodes) {
    program.buffers.push_back({.role = BufferRole::output,
                               .type = from.type,
                               .elements = program.buffers[from.buffer].elements,
                               .port = port});
    Node& node = nodes.emplace_back(Node{.space = from.dims, .ops = {op}});
    node.expr.results = {node.read(from)};
    node.outputs = {moved_to(from, static_cast<BufferId>(program.buffers.size() - 1))};
    return node.outputs[0];
  }

  // The input, the results of any scatters that lead from it to the value, and the value.
  std::vector<BufferId> versions(const Dataflow& flow, const InputWrite& write) const {
    std::vector<BufferId> chain{write.value.buffer};
    while (chain.back() != write.input) {
      const NodeId writer = flow.sole_writer(moved_to(write.value, chain.back()));
      const bool scatters = writer != kNoNode && flow[writer].as<Scatter>() != nullptr;
      const BufferId base = scatters ? kept_buffer(flow[writer]) : kNoBuffer;
      if (base != write.input &&
          (base == kNoBuffer || program.buffers[base].role != BufferRole::temporary ||
           flow[writer].outputs[0].count() != program.buffers[base].elements)) {
        return {write.input, write.value.buffer};
      }
      chain.push_back(base);
    }
    std::ranges::reverse(chain);
    return chain;
  }

  void write_in_place(Dataflow& flow, size_t index, Method method) {
    const InputWrite& write = program.writes[index];
    const std::vector<BufferId> chain = method == Method::chained
                                            ? versions(flow, write)
                                            : std::vector{write.input, write.value.buffer};
    for (size_t i = 1; i < chain.size(); ++i) {
      overwrites_.push_back({chain[i - 1], chain[i], index});
      program.buffers[chain[i]].role = BufferRole::output;
      for (const NodeId id : std::set(flow.writers(chain[i]))) {
        if (kept_buffer(flow[id]) != chain[i - 1]) continue;
        auto* scatter = std::get_if<Scatter>(&program.nodes[id].primitive);
        if (scatter != nullptr) {
          scatter->in_place = true;
        } else {
          flow.remove(id);
        }
      }
    }
  }

  void require(int before, int after, int overwrite = Precedence::kAlways) {
    if (before != after) precedences_.push_back({before, after, overwrite});
  }

  // A buffer's writers are kept in order, so its last one and its first stand for them all.
  void add_dataflow() {
    for (int at = 0; at < std::ssize(jobs_); ++at) {
      jobs_[at].node.for_each_read([&](const View& view) {
        const std::vector<int>& writers = writers_[view.buffer];
        if (!writers.empty()) require(writers.back(), at);
        readers_[view.buffer].push_back(at);
      });
      // A back end may fill a buffer in one job and change it in another.
      for (const View& view : jobs_[at].node.outputs) {
        std::vector<int>& writers = writers_[view.buffer];
        if (!writers.empty()) require(writers.back(), at);
        for (const int reader : readers_[view.buffer]) require(reader, at);
        writers.push_back(at);
      }
    }
  }

  // Whether a job that writes `to` reads `from` only at each place that it is about to write.
  static bool may_overwrite(const Job& job, const Overwrite& overwrite) {
    if (const auto* scatter = job.node.as<Scatter>()) {
      return scatter->in_place &&
             std::ranges::count(job.node.operands, overwrite.from, &View::buffer) == 0;
    }
    return std::ranges::count(overwritable_inputs(job, overwrite.to), overwrite.from) != 0;
  }

  // Returns a job that would disturb its own reads, if there is one.
  const Job* put_readers_first(int index) {
    const Overwrite& overwrite = overwrites_[index];
    const std::vector<int>& writers = writers_[overwrite.to];
    std::vector<int> others;
    for (const int reader : readers_[overwrite.from]) {
      if (!std::ranges::binary_search(writers, reader)) {
        others.push_back(reader);
      } else if (!may_overwrite(jobs_[reader], overwrite)) {
        return &jobs_[reader];
      }
    }
    if (writers.empty()) return nullptr;
    for (const int reader : others) require(reader, writers.front(), index);
    return nullptr;
  }

  std::vector<Overwrite> overwrites_;  // in the order of the writes
  std::vector<Node> to_inputs_;
  std::vector<Node> to_ports_;
  std::vector<Job> jobs_;
  std::unordered_map<BufferId, std::vector<int>> readers_;
  std::unordered_map<BufferId, std::vector<int>> writers_;
  std::vector<Precedence> precedences_;
  std::vector<int> order_;
};

}  // namespace

std::vector<Job> schedule_with_writes(Program& program, const Backend& backend,
                                      const Target& target, std::vector<WrittenInput>& written) {
  if (program.writes.empty()) return backend.schedule(program, target);
  for (const InputWrite& write : program.writes) {
    written.push_back({program.buffers[write.input].port, write.output_port, write.op});
  }
  std::vector<Method> methods(program.writes.size(), Method::chained);
  for (;;) {
    Attempt attempt(program, methods);
    const std::map<size_t, const Job*> failures = attempt.schedule(backend, target);
    for (const auto& [write, reader] : failures) {
      if (methods[write] == Method::copied) fail(KERF_INTERNAL_ERROR, "a copy has a conflict");
      methods[write] = attempt.is_chained(write) ? Method::direct : Method::copied;
      written[write].in_conflict = true;
      written[write].late_readers = reader->node.ops;
    }
    if (!failures.empty()) continue;
    for (size_t i = 0; i < written.size(); ++i) {
      written[i].in_place = !written[i].in_conflict && !attempt.only_copies(i);
    }
    std::vector<Job> jobs = attempt.finish(backend, target);
    program = std::move(attempt.program);
    return jobs;
  }
}

std::vector<State> resolved_states(std::vector<State> foreseen, const std::vector<Op>& ops,
                                   const std::vector<WrittenInput>& written) {
  // Both are in the order of the ops. A plan with no work lists no writes.
  for (size_t i = 0; i < written.size(); ++i) {
    State& state = foreseen.at(i);
    state.in_place = written[i].in_place;
    if (written[i].in_conflict) {
      state.conflict = KERF_CONFLICT_COPIED;
      state.reader_ids.clear();
      for (const int32_t position : written[i].late_readers) {
        state.reader_ids.push_back(ops[position].id);
      }
    } else if (state.in_place && state.conflict == KERF_CONFLICT_COPIED) {
      state.conflict = KERF_CONFLICT_ORDERED;
    }
  }
  return foreseen;
}

}  // namespace kerf::impl
