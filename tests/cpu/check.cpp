#include "kernels/check.hpp"

#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/isa.hpp"
#include "backend/cpu/kernel_choice.hpp"
#include "compiler/pipeline.hpp"
#include "kernels/compare.hpp"

namespace kerf::impl {
namespace {

class Trial {
 public:
  Trial(Program program, const Memory& before, const Memory& after, const Tolerance& tolerance)
      : program_(std::move(program)), before_(before), after_(after), tolerance_(tolerance) {}

  std::string run(int threads, bool at_end, bool in_place) {
    Program program = program_;
    const std::vector<Job> jobs = cpu_backend().schedule(program, {.threads = threads});
    const Node& node = program.nodes.front();
    std::map<BufferId, std::span<std::byte>> placed;
    std::vector<std::byte*> table(program.buffers.size(), nullptr);
    const auto place = [&](const View& view) {
      if (placed.contains(view.buffer)) return;
      // A caller's buffers are aligned to an element only; the back end's own to a cache line.
      const bool given = view.buffer < std::ssize(before_);
      const int64_t bytes = bytes_of(view.type, program.buffers[view.buffer].elements);
      const std::span<std::byte> memory =
          guarded(1 + placed.size())
              .place(given ? bytes : round_up(bytes, kBufferAlignment), at_end);
      if (given) std::ranges::copy(before_[view.buffer], memory.begin());
      placed[view.buffer] = memory;
      table[view.buffer] = memory.data();
    };
    for (const Job& job : jobs) {
      job.node.for_each_read(place);
      std::ranges::for_each(job.node.outputs, place);
    }
    const size_t regions = 1 + placed.size();
    if (const std::optional<BufferId> twin = find_twin(program, node);
        twin && in_place && jobs.back().allows_in_place) {
      placed[node.outputs.front().buffer] = placed[*twin];
      table[node.outputs.front().buffer] = table[*twin];
      placed.erase(*twin);
    }
    for (const Job& job : jobs) {
      const int64_t bytes = round_up(static_cast<int64_t>(job.workspace_bytes), kBufferAlignment);
      job.step->run({table.data(), guarded(0).place(bytes, at_end).data()});
      for (size_t i = 0; i < regions; ++i) {
        if (!guarded(i).border_is_intact()) return job.kernel + " wrote outside its memory";
      }
    }
    for (const auto& [id, memory] : placed) {
      const std::string fault = id < std::ssize(before_) ? judge(id, memory) : "";
      if (!fault.empty()) return concat(jobs.back().kernel, ": in buffer ", id, ", ", fault);
    }
    return {};
  }

 private:
  std::string judge(BufferId id, Bytes actual) {
    if (same_bytes(actual, after_[id]) || same_bytes(actual, accepted_[id])) return {};
    accepted_[id].assign(actual.begin(), actual.end());
    return compare(program_.buffers[id], actual, after_[id], tolerance_);
  }

  Program program_;
  const Memory& before_;
  const Memory& after_;
  Tolerance tolerance_;
  std::map<BufferId, std::vector<std::byte>> accepted_;
};

}  // namespace

uint32_t seeds_to_run(uint32_t count) { return count; }

void optimize_for_kernels(Program& program, bool fuse) { optimize(program, cpu_backend(), fuse); }

// Under each instruction set that the machine has and with each count of threads.
std::string find_kernel_fault(const Program& program, const Node& node, Memory& memory,
                              const Tolerance& tolerance, const std::vector<int>& thread_counts) {
  const Program alone{program.buffers, {node}, program.math};
  if (!cpu_backend().takes(alone, node)) return concat("the back end declines ", node);
  const Memory before = memory;
  interpret(alone, memory);
  Trial trial(alone, before, memory, tolerance);
  const auto best = static_cast<int>(cpu::machine_isa());
  // A lower limit turns oneDNN off.
  const int lowest = cpu::kernel_choice() == cpu::KernelChoice::onednn ? best : 0;
  for (int level = lowest; level <= best; ++level) {
    const std::string isa = to_text(static_cast<cpu::Isa>(level));
    setenv("KERF_MAX_CPU_ISA", isa.c_str(), 1);
    for (size_t i = 0; i < thread_counts.size(); ++i) {
      const std::string fault = trial.run(thread_counts[i], i % 2 == 0, (i + level) % 4 >= 2);
      if (fault.empty()) continue;
      return concat(fault, "\nwith ", isa, " and ", thread_counts[i], " threads, for ", node);
    }
  }
  // As within a caller's parallel region, where a team is smaller than was planned.
  omp_set_max_active_levels(0);
  const std::string fault = trial.run(thread_counts.back(), false, false);
  omp_set_max_active_levels(1);
  return fault.empty() ? fault : concat(fault, "\nwith a team of one, for ", node);
}

}  // namespace kerf::impl
