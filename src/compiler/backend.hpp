// What a back end gives the compiler: the ops that it takes, and a step for each node.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/allocator.hpp"
#include "ir/program.hpp"

namespace kerf::impl {

struct Binaries;
struct Offer;
class Queue;

inline constexpr size_t kBufferAlignment = 64;

// One execution, as a step sees it.
struct Frame {
  std::byte* const* buffers = nullptr;  // the address of each buffer, by id
  std::byte* workspace = nullptr;       // aligned, uninitialised, and the step's alone
  Queue* queue = nullptr;  // takes the step's work; null on the CPU, where it runs at once
};

// Immutable, so that many threads can run it at once. It allocates nothing.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Frame& frame) const = 0;
  // Adds what a saved model should keep, so that this step is quick to make again.
  virtual void export_binaries(Binaries& /*binaries*/) const {}
};

struct Job {
  Node node;           // names every buffer that the step reads or writes
  std::string kernel;  // for people to read
  std::unique_ptr<const Step> step;
  size_t workspace_bytes = 0;
  // Helps the next job, as packing does, and so does not count towards the kernel kind.
  bool auxiliary = false;
  // At each point the step reads all its inputs before it writes an output, and never again. An
  // output may then share memory with an input that has the same view.
  bool allows_in_place = false;
  DataType flop_type = DataType::f32;  // that it multiplies in; s8 for any 8-bit integers
  bool owns_foreign_code = false;      // that another library made, and whose size it does not tell
};

// Moments between the steps that a device runs.
class Timeline {
 public:
  virtual ~Timeline() = default;
  // Adds the moment at which all the work queued so far for this execution is done.
  virtual void mark(const Frame& frame) = 0;
  // From the first mark to that one, which it waits for.
  virtual int64_t nanoseconds(size_t mark) const = 0;
  // Keeps only the first `count` marks.
  virtual void truncate(size_t count) = 0;
};

// For steps that have finished when they return.
std::unique_ptr<Timeline> make_host_timeline();

// All that a plan depends on, other than its partition.
struct Target {
  int threads = 1;
  std::string features;  // the instruction set and any switches, for cache keys
  bool fuses = true;     // if not, no step may do the work of several nodes
  bool operator==(const Target&) const = default;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string_view name() const = 0;
  // The ops and patterns that it takes.
  virtual const Offer& offer() const = 0;
  // As of now, on the calling thread.
  virtual Target target() const = 0;
  // Whether it can run a node that a pass proposes. Whatever ProgramBuilder makes, it must take.
  virtual bool takes(const Program& program, const Node& node) const = 0;
  // The jobs that compute `program.nodes`, in order. It may add buffers; one that a job fills from
  // constants alone is marked constant. No node has an empty output.
  virtual std::vector<Job> schedule(Program& program, const Target& target) const = 0;
  // Whether its steps go to a Queue, and cannot read the host's memory.
  virtual bool is_device() const { return false; }
  // Gives the bytes of a block of host memory in memory that steps can read.
  virtual Block upload(Block bytes) const { return bytes; }
  virtual std::unique_ptr<Timeline> make_timeline() const { return make_host_timeline(); }
  // The machine and the libraries. A saved model's cache is used only where this is the same.
  virtual std::string fingerprint() const { return ""; }
  // Lets schedule() use what steps exported, for as long as the caller holds it.
  virtual void import_binaries(const std::shared_ptr<const Binaries>& /*binaries*/) const {}
};

}  // namespace kerf::impl
