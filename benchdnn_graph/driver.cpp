#include "driver.hpp"

#include <algorithm>

#include "case/case_json.hpp"
#include "check/check.hpp"
#include "data/fill.hpp"
#include "inspect.hpp"
#include "options.hpp"
#include "profile/profile_report.hpp"
#include "reference/wildcard.hpp"
#include "report/console.hpp"
#include "report/files.hpp"
#include "report/text.hpp"
#include "rewrite/resize.hpp"
#include "run/saved_case.hpp"

namespace benchdnn {
namespace {

constexpr int64_t kFewestTrustedPasses = 3;
constexpr int64_t kMostProfiledPasses = 200;

// A tapped tensor is a result, for the reference and the check.
Case with_taps(Case graph, const std::vector<uint64_t>& taps) {
  graph.listed_outputs.insert(taps.begin(), taps.end());
  for (const uint64_t id : taps) {
    if (!graph.results().contains(id)) reject("--taps: no op of the graph produces tensor ", id);
  }
  return graph;
}

// A case with its data. Consecutive problems on one graph share it, and so its reference.
class Workload {
 public:
  explicit Workload(const Problem& problem)
      : flags(problem.case_flags),
        model(problem.target.load_path.empty() ? kerf::saved_model() : open_model(problem.path)),
        graph(with_taps(
            model ? case_of(model, problem.target, problem.rewrite)
                  : rewritten(read_case(problem.path, problem.target.symbols), problem.rewrite),
            problem.target.taps)) {}

  const Buffers& inputs() {
    if (inputs_) return *inputs_;
    inputs_ = make_inputs(graph);
    if (model) take_constants(model, *inputs_);
    return *inputs_;
  }
  const std::map<uint64_t, Expectation>& expectations() {
    if (expectations_.empty()) expectations_ = make_expectations(graph, inputs());
    return expectations_;
  }
  // Whether it was expected.
  bool drop_expectation(uint64_t id) { return expectations_.erase(id) != 0; }

  const std::string flags;
  const kerf::saved_model model;  // null for a graph's file
  const Case graph;

 private:
  std::optional<Buffers> inputs_;
  std::map<uint64_t, Expectation> expectations_;
};

template <class Work>
double milliseconds_of(const Work& work) {
  const Stopwatch watch;
  work();
  return watch.ms();
}

// The report of the first verdict that is in this state.
std::string reason_for(State state, const std::vector<Verdict>& verdicts) {
  return state == State::kPassed ? "" : std::ranges::find(verdicts, state, &Verdict::state)->report;
}

// Takes one problem from its workload to its outcome, and prints its details on the way.
class Trial {
 public:
  Trial(Workload& workload, KeptExecutables& kept, Outcome& outcome, std::ostream& out)
      : workload_(workload), kept_(kept), problem_(outcome.problem), outcome_(outcome), out_(out) {}

  void run() {
    outcome_.ops = workload_.graph.ops.size();
    outcome_.state = State::kListed;
    if (!problem_.partition_folder.empty()) write_partitions(workload_.graph, problem_);
    if (problem_.mode == Mode::kList) return explain();
    outcome_.phases.fill = milliseconds_of([&] { workload_.inputs(); });
    compile();
    outcome_.state = State::kInitialized;
    if (problem_.mode == Mode::kCompile) return;
    outcome_.state = State::kExecuted;
    if (problem_.mode == Mode::kRun) kerf_->run_on_buffers();
    if (problem_.checks()) check_kerf();
    if (problem_.mode != Mode::kTime && !kerf_->note.empty()) print_digest();
    if (problem_.with_peer) start_peer();
    if (problem_.times() && !outcome_.failed()) time();
    if (problem_.profiles && outcome_.timing) profile();
  }

 private:
  void explain() {
    if (problem_.explanation_path.empty()) return;
    write_explanation(workload_.graph, kerf_.get(), problem_, out_);
  }

  void compile() {
    Target target = problem_.target;
    if (target.compilation == Compilation::kGeneralised && problem_.rewrite.resizing) {
      Case original = read_case(problem_.path);
      target.resized_places = resize(original, *problem_.rewrite.resizing);
    }
    try {
      kerf_ = compile_with_kerf(workload_.graph, workload_.inputs(), target, &kept_);
    } catch (const Failure& failure) {
      if (failure.state() == State::kUnimplemented) explain();
      throw;
    }
    explain();
    outcome_.partitions = kerf_->partitions;
    outcome_.partition_ms = kerf_->partition_ms;
    outcome_.compile_ms = kerf_->compile_ms;
    count_bytes();
    if (!kerf_->note.empty()) out_ << "  " << kerf_->note << '\n';
    const size_t count = kerf_->partitions.size();
    if (problem_.verbosity > 0) {
      describe("Kerf", *kerf_);
      for (size_t index = 0; index < count; ++index) {
        out_ << "  partition " << index << ": " << kerf_->partitions[index].description;
      }
      out_.flush();
    }
    const bool is_one_region =
        problem_.target.policy == KERF_POLICY_MAX && problem_.target.backends.empty() &&
        std::ranges::all_of(workload_.graph.ops,
                            [](const Op& op) { return op.graphs.empty() && !is_reversing(op); });
    const size_t most = problem_.most_partitions.value_or(is_one_region ? 1 : 0);
    if (most > 0 && count > most) {
      throw Failure(State::kFailed, concat(count, " partitions, but at most ", most, " expected"));
    }
  }

  // For comparing the bits of two processes.
  void print_digest() {
    std::string sums;
    for (const auto& [id, buffer] : kerf_->written) sums += concat(buffer.checksum(), ' ');
    out_ << "  digest of the results: " << std::hash<std::string>()(sums) << '\n';
  }

  void count_bytes() {
    const std::map<uint64_t, Tensor> results = workload_.graph.results();
    for (const auto& [id, buffer] : workload_.inputs())
      outcome_.input_bytes += static_cast<double>(buffer.bytes());
    for (const auto& [id, buffer] : kerf_->written) {
      if (results.contains(id)) outcome_.output_bytes += static_cast<double>(buffer.bytes());
    }
  }

  void describe(const char* library, const Executable& executable) {
    out_ << "  " << library << ": " << executable.partitions.size() << " partitions, found in "
         << rounded(executable.partition_ms) << " ms and compiled in "
         << rounded(executable.compile_ms) << " ms\n";
  }

  Verdict judge(const char* library, Executable& executable, const Fault& fault) {
    const auto verdicts = check(executable, workload_.inputs(), workload_.expectations(), fault);
    for (const Verdict& verdict : verdicts) {
      if (problem_.verbosity == 0 && verdict.state == State::kPassed) continue;
      out_ << "  " << library << (verdict.state == State::kFailed ? " is wrong: " : ": ")
           << verdict.report << '\n';
    }
    Verdict combined = combine(verdicts);
    combined.report = reason_for(combined.state, verdicts);
    return combined;
  }

  // A model that was saved from a partition may omit some results of an op that has several.
  void skip_omitted_results() {
    for (const Op& op : workload_.graph.ops) {
      if (op.outputs.size() < 2) continue;
      for (const Tensor& output : op.outputs) {
        if (kerf_->written.contains(output.id) || !workload_.drop_expectation(output.id)) continue;
        out_ << "  tensor " << output.id
             << " is no output of the saved model, and is not checked\n";
      }
    }
  }

  void check_kerf() {
    outcome_.phases.reference = milliseconds_of([&] { workload_.expectations(); });
    if (workload_.model) skip_omitted_results();
    const Stopwatch watch;
    const Verdict verdict = judge("Kerf", *kerf_, problem_.fault);
    outcome_.phases.compare = watch.ms();
    outcome_.state = verdict.state;
    outcome_.reason = verdict.report;
    outcome_.errors = verdict.errors;
    outcome_.total = verdict.total;
  }

  // The peer is a second opinion: what goes wrong in it is reported, and fails no case.
  void start_peer() {
    try {
#ifdef KERF_WITH_ONEDNN
      peer_ = compile_with_onednn(workload_.graph, workload_.inputs());
#endif
      if (problem_.verbosity > 0) describe("oneDNN", *peer_);
      if (!problem_.checks()) return peer_->run();
      const Verdict verdict = judge("oneDNN", *peer_, {});
      const bool agrees = verdict.state != State::kFailed;
      outcome_.peer_verdict = agrees ? "agrees" : "is wrong: " + verdict.report;
      if (agrees) out_ << "  oneDNN agrees with the reference\n";
    } catch (const std::exception& error) {
      outcome_.peer_verdict = concat("cannot run this case: ", error.what());
      out_ << "  oneDNN " << outcome_.peer_verdict << '\n';
      peer_.reset();
    }
  }

  void time() {
    std::vector<std::function<void()>> contenders = {[this] { kerf_->run(); }};
    if (peer_) contenders.emplace_back([this] { peer_->run(); });
    const std::vector<Timing> timings = race(contenders, problem_.budget);
    outcome_.timing = timings[0];
    print_timing("Kerf", timings[0]);
    if (!peer_) return;
    outcome_.peer_timing = timings[1];
    print_timing("oneDNN", timings[1]);
    out_ << "  ratio: " << rounded(outcome_.ratio()) << "x by medians, "
         << rounded(timings[1].min_ms / timings[0].min_ms) << "x by minima\n";
  }

  void profile() {
    outcome_.profile = kerf_->profile(std::min(outcome_.timing->passes, kMostProfiledPasses));
    if (outcome_.profile.empty()) return;
    const bool on_cpu = problem_.target.engine == KERF_ENGINE_CPU;
    print_profile(out_, outcome_.profile, on_cpu ? measured_peaks() : Peaks{.threads = 0});
  }

  void print_timing(const char* library, const Timing& timing) {
    out_ << "  " << library << ": min " << rounded(timing.min_ms) << " ms, median "
         << rounded(timing.median_ms) << " ms, passes " << timing.passes;
    if (timing.passes < kFewestTrustedPasses && problem_.budget.fixed_passes == 0) {
      out_ << " (too slow for more within --max-ms-per-prb)";
    }
    out_ << '\n';
  }

  Workload& workload_;
  KeptExecutables& kept_;
  const Problem& problem_;
  Outcome& outcome_;
  std::ostream& out_;
  std::unique_ptr<Executable> kerf_;
  std::unique_ptr<Executable> peer_;
};

void solve(Outcome& outcome, std::optional<Workload>& workload, KeptExecutables& kept,
           std::ostream& out) {
  const Problem& problem = outcome.problem;
  if (problem.verbosity > 0) (out << "run: " << problem.flags() << '\n').flush();
  const Stopwatch watch;
  try {
    if (!workload || workload->flags != problem.case_flags) workload.emplace(problem);
    Trial(*workload, kept, outcome, out).run();
  } catch (const std::exception& error) {
    const auto* failure = dynamic_cast<const Failure*>(&error);
    outcome.state = failure != nullptr ? failure->state() : State::kFailed;
    outcome.reason = error.what();
    out << "  error: " << indented(outcome.reason) << '\n';
  }
  outcome.elapsed_ms = watch.ms();
}

int solve_all(const Options& options, std::ostream& out, std::ostream& err) {
  ReportFiles files(options);
  std::optional<Workload> workload;
  KeptExecutables kept;
  std::vector<Outcome> outcomes;
  Stopwatch since_progress;
  for (const Problem& problem : options.problems) {
    Outcome& outcome = outcomes.emplace_back(Outcome{.problem = problem, .index = outcomes.size()});
    if (outcome.index >= options.start) {
      solve(outcome, workload, kept, out);
    } else {
      outcome.state = State::kSkipped;
      outcome.reason = "Skip-start option hit";
    }
    print_latest(out, outcomes);
    files.add(outcome);
    outcome.profile.clear();
    if (options.has_batch && since_progress.ms() >= options.progress_seconds * 1e3) {
      print_progress(err, outcomes, options.problems.size());
      since_progress = {};
    }
  }
  print_summary(out, outcomes, options.has_batch);
  files.finish(outcomes);
  return std::ranges::any_of(outcomes, &Outcome::failed) ? 1 : 0;
}

}  // namespace

int run_driver(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& err) {
  const auto parsed = parse_options(arguments, out, err);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  try {
    const auto& options = std::get<Options>(parsed);
    if (options.passes_of) {
      print_passes(*options.passes_of, out);
    } else if (!options.inferred_path.empty()) {
      write_with_shapes(Workload(options.problems.front()).graph, options.inferred_path, out);
    } else {
      return solve_all(options, out, err);
    }
    return 0;
  } catch (const Failure& failure) {
    err << failure.what() << '\n';
    return kExitUsage;
  }
}

}  // namespace benchdnn
