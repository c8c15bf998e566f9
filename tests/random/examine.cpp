#include "random/examine.hpp"

#include <omp.h>
#include <unistd.h>

#include <filesystem>

#include "check/check.hpp"
#include "data/fill.hpp"
#include "rewrite/resize.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn::random {
namespace {

// Each imitation can only widen the limits, so a result that is within the first few needs no more.
// The driver's 16 can miss a rare rounding, which some of many graphs meet.
constexpr int kFirstImitations = 2;
constexpr int kDriversImitations = 16;
constexpr int kMostImitations = 256;

Case with_planted(Case graph, Plant plant) {
  for (Op& op : graph.ops) {
    if (op.kind != "Subtract") continue;
    if (plant == Plant::kOrder) std::swap(op.inputs[0], op.inputs[1]);
    if (plant == Plant::kCrash) std::abort();
  }
  return graph;
}

// Applies a way's threads and environment for as long as it lives.
class Machine {
 public:
  explicit Machine(const Way& way) : variable_(way.variable) {
    omp_set_num_threads(way.threads);
    if (!variable_.empty()) setenv(variable_.c_str(), way.value.c_str(), 1);
  }
  Machine(const Machine&) = delete;
  ~Machine() {
    omp_set_num_threads(1);
    if (!variable_.empty()) unsetenv(variable_.c_str());
  }

 private:
  std::string variable_;
};

// A graph with its data and what the reference expects of it.
class Subject {
 public:
  explicit Subject(const Case& graph) : graph_(graph), inputs_(make_inputs(graph)) {
    imitate(kFirstImitations);
  }

  // Throws at a failure.
  void check_on(const Way& way, const Target& target, Plant plant, Finding& finding,
                KeptExecutables* kept = nullptr) {
    const Machine machine(way);
    const auto executable = compile_with_kerf(with_planted(graph_, plant), inputs_, target, kept);
    const std::vector<Verdict> broken = run_and_check_rules(*executable, inputs_, expectations_);
    if (!broken.empty()) throw Failure(State::kFailed, broken[0].report);
    std::vector<Verdict> verdicts = check_values(*executable, expectations_);
    // Wider limits judge the same values again. Another run could hide a fault that comes and goes.
    while (combine(verdicts).state == State::kFailed && imitations_ < kMostImitations) {
      imitate(imitations_ < kDriversImitations ? kDriversImitations : kMostImitations);
      finding.needed_more_samples |= imitations_ == kMostImitations;
      verdicts = check_values(*executable, expectations_);
    }
    for (const Verdict& verdict : verdicts) {
      if (verdict.state == State::kFailed) throw Failure(State::kFailed, verdict.report);
      finding.state = std::max(finding.state, verdict.state);
    }
  }

 private:
  void imitate(int total) {
    add_imitations(graph_, inputs_, std::exchange(imitations_, total), total, expectations_);
  }

  int imitations_ = 0;
  Case graph_;
  Buffers inputs_;
  std::map<uint64_t, Expectation> expectations_;
};

// Its marked intermediates become taps.
void check_saved(Subject& subject, const Case& graph, const Way& way, Finding& finding) {
  struct File {
    std::string path =
        std::filesystem::temp_directory_path() / concat("random-", getpid(), ".kerf");
    ~File() { std::remove(path.c_str()); }
  } const file;
  Target target = way.target;
  Case unmarked = graph;
  unmarked.listed_outputs.clear();
  const std::map<uint64_t, Tensor> outputs = unmarked.results();
  for (const auto& [id, tensor] : graph.results()) {
    if (!outputs.contains(id)) target.taps.push_back(id);
  }
  target.save_path = file.path;
  subject.check_on(way, target, Plant::kNone, finding);
  std::swap(target.save_path, target.load_path);
  within("after loading", [&] { subject.check_on(way, target, Plant::kNone, finding); });
}

// A size of a variable input that may become a symbol, or 0. Nested graphs and shapes that come as
// tensors need the dims that a symbol would replace.
int64_t free_size(const Case& graph) {
  for (const Op& op : graph.ops) {
    const bool has_shape_list =
        op.kind.find("Backward") != std::string::npos && op.inputs.back().type == KERF_TYPE_S32;
    if (!op.graphs.empty() || has_shape_list) return 0;
  }
  for (const auto& [id, input] : graph.inputs()) {
    if (input.property != KERF_PROPERTY_VARIABLE || input.dims.empty()) continue;
    const int64_t size = input.dims[id % input.dims.size()];
    if (size > 1) return size;
  }
  return 0;
}

// Where the graph is also valid at another size, the same executable runs that first.
void check_generalised(Subject& subject, const Case& graph, const Way& way, Finding& finding) {
  Target target = way.target;
  KeptExecutables kept;
  if (const int64_t size = free_size(graph)) {
    const Resizing resizing{size, size % 3 == 0 ? 1 : size + 1};
    Case other = graph;
    target.resized_places = resize(other, resizing);
    std::optional<Subject> resized;
    try {
      resized.emplace(rewritten(other, {}));
    } catch (const Failure& failure) {
      if (failure.state() != State::kInvalidArguments) throw;
    }
    if (resized) {
      Finding at_other_size;
      within(concat("--resize=", size, ':', resizing.to),
             [&] { resized->check_on(way, target, Plant::kNone, at_other_size, &kept); });
    }
  }
  subject.check_on(way, target, Plant::kNone, finding, &kept);
}

}  // namespace

Finding examine(const Case& graph, const Ways& ways, Plant plant, size_t* current_way) {
  omp_set_num_threads(1);
  std::optional<Subject> subject;
  try {
    calling_kerf([&] { to_kerf(graph); });
    subject.emplace(graph);
  } catch (const Failure& failure) {
    const bool is_doubt = failure.state() == State::kMistrusted;
    return {.state = is_doubt ? State::kMistrusted : State::kSkipped, .report = failure.what()};
  }
  Finding finding;
  try {
    for (; finding.way < ways.size(); ++finding.way) {
      const Way& way = ways[finding.way];
      if (current_way != nullptr) *current_way = finding.way;
      if (way.is_saved) {
        check_saved(*subject, graph, way, finding);
      } else if (way.target.compilation == Compilation::kGeneralised) {
        check_generalised(*subject, graph, way, finding);
      } else {
        subject->check_on(way, way.target, plant, finding);
      }
    }
  } catch (const Failure& failure) {
    finding.state = failure.state();
    finding.report = failure.what();
  }
  return finding;
}

}  // namespace benchdnn::random
