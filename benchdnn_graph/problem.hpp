// One thing that the driver is asked to do, and what came of it.
#pragma once

#include <optional>

#include "check/fault.hpp"
#include "rewrite/rewrite.hpp"
#include "run/executable.hpp"
#include "run/timing.hpp"

namespace benchdnn {

// Each mode does all that the ones before it do, except that timing needs no check.
enum class Mode : uint8_t { kList, kCompile, kRun, kCheck, kTime, kCheckAndTime };

struct Problem {
  std::string path;
  Rewrite rewrite;
  Target target;
  Mode mode = Mode::kCheck;
  bool with_peer = false;
  bool profiles = false;
  std::optional<size_t> most_partitions;  // zero for any number
  Fault fault;
  Budget budget;
  std::string perf_template = "perf,%engine%,%prb%,%-time%,%0time%";
  int verbosity = 0;
  std::string partition_folder;  // empty if their files are not wanted
  std::string explanation_path;  // likewise; "-" for the standard output

  // The flags that run it alone, ready for a shell, in benchdnn's two groups.
  std::string run_flags;
  std::string case_flags;

  std::string flags() const { return run_flags + case_flags; }
  bool checks() const { return mode == Mode::kCheck || mode == Mode::kCheckAndTime; }
  bool times() const { return mode >= Mode::kTime; }
};

// What the driver's own time went into, in milliseconds.
struct Phases {
  double fill = 0;
  double reference = 0;
  double compare = 0;  // with the runs that it compares
};

struct Outcome {
  Problem problem;
  size_t index = 0;
  State state = State::kPassed;
  std::string reason;  // why it failed or is mistrusted
  int64_t errors = 0;
  int64_t total = 0;
  double elapsed_ms = 0;
  Phases phases;
  size_t ops = 0;
  double input_bytes = 0;
  double output_bytes = 0;
  std::vector<PartitionSummary> partitions;
  double partition_ms = 0;
  double compile_ms = 0;
  std::optional<Timing> timing;
  std::string peer_verdict;  // "agrees", "is wrong: ..." or "cannot run this case: ..."
  std::optional<Timing> peer_timing;
  Profile profile;

  bool failed() const { return state >= State::kFailed; }
  // Over 1 where Kerf is faster. Needs both timings.
  double ratio() const { return peer_timing->median_ms / timing->median_ms; }
};

}  // namespace benchdnn
