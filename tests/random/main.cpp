// Checks random graphs, or graphs from files, and shrinks those that fail. See doc/testing.md.
#include <getopt.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <iostream>

#include "case/case_json.hpp"
#include "case/names.hpp"
#include "ops/op_def.hpp"
#include "random/examine.hpp"
#include "random/recipes.hpp"
#include "random/shrink.hpp"
#include "rewrite/syntax.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn::random {
namespace {

constexpr int kMostSecondsOnAGraph = 120;
constexpr const char* kUsage =
    "usage: random_graphs [--first=SEED] [--count=N] [--engine=KIND] [--one-way] [--every-op]\n"
    "                     [--plant=order|crash] [FILE...]";

struct Options {
  uint64_t first = 0;
  uint64_t count = 1000;
  kerf_engine_kind engine = KERF_ENGINE_CPU;
  bool one_way = false;
  bool needs_every_op = false;
  Plant plant = Plant::kNone;
  std::vector<std::string> files;  // in the place of seeds
};

Options parse(int argc, char** argv) {
  constexpr std::array<option, 7> kFlags{{{"first", required_argument, nullptr, 'f'},
                                          {"count", required_argument, nullptr, 'c'},
                                          {"engine", required_argument, nullptr, 'e'},
                                          {"plant", required_argument, nullptr, 'p'},
                                          {"one-way", no_argument, nullptr, '1'},
                                          {"every-op", no_argument, nullptr, 'o'}}};
  Options options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kFlags.data(), nullptr)) != -1;) {
    const std::string value = optarg != nullptr ? optarg : "";
    if (flag == '?' || (flag == 'p' && value != "order" && value != "crash")) reject(kUsage);
    if (flag == 'f') options.first = parse_integer(value, 0);
    if (flag == 'c') options.count = parse_integer(value, 1);
    if (flag == 'e') options.engine = value_of(value, kEngineNames);
    if (flag == 'p') options.plant = value == "order" ? Plant::kOrder : Plant::kCrash;
    if (flag == '1') options.one_way = true;
    if (flag == 'o') options.needs_every_op = true;
  }
  options.files.assign(argv + optind, argv + argc);
  if (!options.files.empty()) options.count = options.files.size();
  return options;
}

// Runs the work in a process of its own. Returns the signal that ended it, or 0.
int signal_of(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) reject("cannot start a process");
  if (WIFSIGNALED(status)) return WTERMSIG(status);
  return status == 0 ? 0 : SIGABRT;  // as a sanitizer ends it
}

// It lies in memory that all the processes share. The first one never runs a graph, since a process
// that has OpenMP's or a driver's threads cannot fork.
struct Tally {
  uint64_t done = 0;
  size_t way = 0;
  uint64_t ops = 0;
  uint64_t runs = 0;
  uint64_t passed = 0;
  uint64_t mistrusted = 0;
  uint64_t unrun = 0;  // of the mistrusted ones
  uint64_t second_looks = 0;
  std::array<bool, 1024> passed_kinds{};  // in the order of all_op_defs()
};

class Sweep {
 public:
  explicit Sweep(Options options) : options_(std::move(options)) {}

  bool run() {
    while (tally_.done < options_.count) {
      const int signal = signal_of([&] {
        for (; tally_.done < options_.count; ++tally_.done) check_next();
      });
      if (signal == 0) break;
      const Ways way = {ways().at(tally_.way)};
      const Case crashing = graph();
      const auto crashes = [&](const Case& smaller) {
        return signal_of([&] { examine_in_time(smaller, way); }) != 0;
      };
      report(crashing, signal == SIGPROF ? crashing : shrink(crashing, crashes), way[0],
             concat("ended by signal ", signal));
      ++tally_.done;
    }
    const bool has_every_op = !options_.needs_every_op || every_op_has_passed();
    print_summary();
    return has_every_op && tally_.passed + tally_.mistrusted == options_.count;
  }

 private:
  uint64_t seed() const { return options_.first + tally_.done; }
  bool is_random() const { return options_.files.empty(); }
  std::string name() const {
    return is_random() ? concat("seed ", seed()) : options_.files[tally_.done];
  }
  std::string path() const { return concat("random_", seed(), ".json"); }
  Case graph() const {
    return within(name(), [&] { return is_random() ? generate(seed()) : read_case(name()); });
  }
  Ways ways() const {
    const Ways all = all_ways(options_.engine);
    if (options_.one_way) return {all[seed() % all.size()]};
    return is_random() ? ways_for(seed(), options_.engine) : all;
  }

  Finding examine_in_time(const Case& graph, const Ways& ways, size_t* way = nullptr) const {
    const itimerval limit{.it_value = {.tv_sec = kMostSecondsOnAGraph}};
    setitimer(ITIMER_PROF, &limit, nullptr);
    return examine(graph, ways, options_.plant, way);
  }

  void check_next() {
    tally_.way = 0;
    Case subject;
    try {
      subject = graph();
    } catch (const Failure& failure) {
      std::cout << failure.what() << '\n';
      return;
    }
    const Ways all = ways();
    const Finding finding = examine_in_time(subject, all, &tally_.way);
    tally_.ops += subject.all_ops().size();
    tally_.runs += finding.way;
    if (finding.state == State::kSkipped) {
      std::cout << name() << " is invalid: " << finding.report << '\n';
      if (is_random()) std::ofstream(path()) << to_kerf(subject).to_json();
    } else if (finding.failed()) {
      shrink_and_report(subject, all[finding.way], finding);
    } else {
      ++(finding.state == State::kPassed ? tally_.passed : tally_.mistrusted);
      tally_.unrun += finding.way == 0 ? 1 : 0;
      tally_.second_looks += finding.needed_more_samples ? 1 : 0;
      if (finding.state == State::kPassed) note_kinds(subject);
    }
  }

  void shrink_and_report(const Case& graph, const Way& way, Finding finding) const {
    const auto fails_alike = [&](const Case& smaller) {
      const Finding found = examine_in_time(smaller, {way});
      if (found.state == finding.state) finding = found;
      return found.state == finding.state;
    };
    const Case small = is_random() ? shrink(graph, fails_alike) : graph;
    report(graph, small, way, finding.report);
  }

  void report(const Case& graph, const Case& small, const Way& way, const std::string& why) const {
    std::cout << name() << " failed";
    if (is_random()) {
      std::ofstream(path()) << to_kerf(small).to_json();
      std::cout << ", shrunk from " << graph.all_ops().size() << " ops to ";
      for (const Op* op : small.all_ops()) std::cout << op->kind << ", ";
      std::cout << "in " << path();
    }
    std::cout << "\n  " << way.name << ": " << why << '\n';
  }

  void note_kinds(const Case& graph) {
    const auto& defs = kerf::impl::all_op_defs();
    for (const Op* op : graph.all_ops()) {
      const auto def = std::ranges::find(defs, op->kind, &kerf::impl::OpDef::kind);
      tally_.passed_kinds.at(def - defs.begin()) = true;
    }
  }

  bool every_op_has_passed() const {
    bool holds = true;
    size_t index = 0;
    for (const kerf::impl::OpDef& def : kerf::impl::all_op_defs()) {
      if (tally_.passed_kinds.at(index++)) continue;
      std::cout << "no graph that passed has " << def.kind << ": give it a recipe\n";
      holds = false;
    }
    return holds;
  }

  void print_summary() const {
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    const auto ms = [](timeval time) { return time.tv_sec * 1000 + time.tv_usec / 1000; };
    std::cout << "graphs:" << options_.count << " passed:" << tally_.passed
              << " mistrusted:" << tally_.mistrusted << " unrun:" << tally_.unrun
              << " failed:" << options_.count - tally_.passed - tally_.mistrusted
              << " second_looks:" << tally_.second_looks << " ops:" << tally_.ops
              << " ways:" << tally_.runs
              << " processor_ms:" << ms(usage.ru_utime) + ms(usage.ru_stime) << '\n';
  }

  Options options_;
  Tally& tally_ =
      *new (mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          Tally;
};

}  // namespace
}  // namespace benchdnn::random

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  try {
    return benchdnn::random::Sweep(benchdnn::random::parse(argc, argv)).run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
