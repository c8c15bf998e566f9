// A partition compiled for concrete shapes: a prologue that runs once, and a body.
#pragma once

#include <kerf/c/partition.h>

#include <cstddef>
#include <string>
#include <vector>

#include "compiler/allocator.hpp"
#include "compiler/backend.hpp"
#include "compiler/constant_store.hpp"
#include "compiler/in_place.hpp"
#include "compiler/input_writes.hpp"
#include "compiler/prologue.hpp"
#include "compiler/sequence.hpp"
#include "compiler/step_facts.hpp"

namespace kerf::impl {

// Immutable, so that many threads can run it at once. It holds none of the caller's data.
class Plan {
 public:
  // Schedules a program that optimize() has been through.
  Plan(Program program, const PortLayouts& layouts, const Backend& backend, const Target& target,
       bool force_large_partition);
  // Of jobs that are scheduled already. Their steps are called on every execution, and never
  // recorded for replay.
  Plan(const Program& program, std::vector<Job> jobs, const PortLayouts& layouts,
       const Backend& backend, const Target& target);

  kerf_kernel_kind kind() const { return kind_; }
  // Of the body, without its auxiliary steps.
  size_t step_count() const { return step_count_; }
  // Of the body, with its auxiliary steps.
  const std::vector<StepFacts>& steps() const { return steps_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t constant_bytes() const;
  // An estimate of the memory that the plan itself takes.
  size_t footprint() const { return footprint_; }
  const std::vector<PortPair>& in_place_pairs() const { return in_place_pairs_; }
  const std::vector<WrittenInput>& written_inputs() const { return written_inputs_; }
  const std::string& description() const { return description_; }
  const Prologue& prologue() const { return prologue_; }

  // These three serve saved models.
  void export_binaries(Binaries& binaries) const;
  // By buffer, for the prologue. `inputs` has an address for each port, or null.
  std::vector<std::byte*> table_of_sources(std::byte* const* inputs) const;
  // The results of a group of the prologue, on the host, with zeros in their gaps.
  static Block fold(const ConstantGroup& group, std::byte** table);

  // The addresses are by port and have been checked. The scratch may have any alignment.
  void run(std::byte* const* inputs, std::byte* const* outputs, std::byte* scratch,
           const ConstantClient& constants, Timeline* timeline = nullptr) const;
  // The same on a device, within an execution of the queue.
  void submit(Queue& queue, std::byte* const* inputs, std::byte* const* outputs, std::byte* scratch,
              const ConstantClient& constants, Timeline* timeline) const;
  // Runs the prologue ahead of time, but for the groups that have a source at a null address. The
  // queue is null on the CPU.
  void make_constants(Queue* queue, std::byte* const* inputs,
                      const ConstantClient& constants) const;

 private:
  struct PortBuffer {
    BufferId buffer = kNoBuffer;
    int port = 0;
  };
  struct HostScalar {
    BufferId buffer = kNoBuffer;
    size_t bytes = 0;
  };

  void arrange(const Program& program, std::vector<Job> jobs, const PortLayouts& layouts,
               const Backend& backend, const Target& target);
  void place_ports_and_literals(const Program& program, const std::vector<Job>& jobs);
  void locate_ports_and_literals(std::byte* const* inputs, std::byte* const* outputs,
                                 std::byte** table) const;

  std::vector<PortBuffer> inputs_;
  std::vector<PortBuffer> outputs_;
  std::vector<HostScalar> host_scalars_;  // on a device, which gets them in slots after the arena
  std::vector<Placement> literals_;
  Block literal_memory_;
  Prologue prologue_;
  Sequence body_;
  size_t buffer_count_ = 0;
  bool table_in_scratch_ = false;
  bool replays_ = true;

  kerf_kernel_kind kind_ = KERF_KERNEL_DUMMY;
  size_t step_count_ = 0;
  size_t scratch_bytes_ = 0;
  size_t footprint_ = 0;
  std::vector<PortPair> in_place_pairs_;
  std::vector<WrittenInput> written_inputs_;
  std::string description_;
  std::vector<StepFacts> steps_;
};

}  // namespace kerf::impl
