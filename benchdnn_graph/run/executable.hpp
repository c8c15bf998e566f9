// A case that one library has partitioned and compiled, bound to its buffers.
#pragma once

#include <functional>
#include <memory>

#include "data/buffer.hpp"
#include "profile/step_profile.hpp"

namespace kerf {
class executable;
class explanation;
}  // namespace kerf

namespace benchdnn {

struct PartitionSummary {
  std::string kernel_kind;
  std::string description;  // whole lines, for people to read
  double flops = 0;
};

class Executable {
 public:
  virtual ~Executable() = default;
  // Runs every partition once, and waits.
  virtual void run() = 0;
  // The same, for a check: a device gets all the buffers first, and gives them back afterwards.
  virtual void run_on_buffers() { run(); }
  // Runs that many passes and times each step, if the library can.
  virtual Profile profile(int64_t /*passes*/) { return {}; }

  Buffers written;                             // the outputs of all partitions
  std::function<kerf::explanation()> explain;  // only Kerf has it
  std::vector<PartitionSummary> partitions;
  double partition_ms = 0;
  double compile_ms = 0;
  std::string note;  // on a save or a load
};

enum class Compilation : uint8_t { kPartitions, kExact, kGeneralised };

// The generalised executables of the latest graph and constants, one for each target, so that
// cases which differ only by --resize run on the same one.
struct KeptExecutables {
  std::string source;
  std::map<std::string, std::shared_ptr<const kerf::executable>> by_target;
};

struct Target {
  kerf_engine_kind engine = KERF_ENGINE_CPU;
  size_t device = 0;
  std::string backends;  // the files of those to attach, with colons between them
  kerf_policy policy = KERF_POLICY_MAX;
  bool force_large_partition = false;
  Compilation compilation = Compilation::kPartitions;
  std::vector<uint64_t> taps;  // among the case's listed outputs
  bool prewarms = false;
  size_t cache_bytes = 0;  // zero lets Kerf choose, and so for the next
  int nesting_limit = 0;
  Symbols symbols;
  std::set<std::string> resized_places;  // where a generalised compile has a symbol
  // Each is empty if it is not wanted.
  std::string symbolic_path;  // of the graph with its symbols
  std::string stage_folder;
  std::string save_path;
  std::string load_path;
};

// Each library chooses the layouts between partitions. The graph's inputs and results keep the
// case's strides. `inputs` must outlive the executable.
std::unique_ptr<Executable> compile_with_kerf(const Case& graph, const Buffers& inputs,
                                              const Target& target,
                                              KeptExecutables* kept = nullptr);
// Defined only with KERF_WITH_ONEDNN.
std::unique_ptr<Executable> compile_with_onednn(const Case& graph, const Buffers& inputs);

}  // namespace benchdnn
