// Gives benchdnn_graph a command line, batch files and a case, in a folder of their own.
#include <sstream>

#include "batch_file.hpp"
#include "case/case_json.hpp"
#include "driver.hpp"
#include "fuzz/exercise.hpp"
#include "options.hpp"
#include "run/to_kerf.hpp"

namespace kerf::fuzz {
namespace {

namespace fs = std::filesystem;
using benchdnn::Problem;
using Words = std::vector<std::string>;

constexpr size_t kMostProblems = 3;

// The working directory, while it lives. No flag has a slash, so none can name more than "..", to
// which the search for a batch's files adds another. Both are still inside the private folder.
class Sandbox {
 public:
  Sandbox() {
    std::string name = fs::temp_directory_path() / "kerf_fuzz_XXXXXX";
    require(mkdtemp(name.data()) != nullptr, "cannot make ", name);
    root_ = name;
    fs::create_directories(root_ / "a/b");
    fs::current_path(root_ / "a/b");
    // Reading --engine=gpu looks for a driver.
    setenv("KERF_LEVEL_ZERO_LIBRARY", (root_ / "none").c_str(), 1);
  }
  ~Sandbox() {
    fs::current_path(before_);
    fs::remove_all(root_);
  }

 private:
  fs::path before_ = fs::current_path();
  fs::path root_;
};

// What the standard library's exceptions say tells a user nothing. But messages quote the input.
void check_message(std::string_view message, std::string_view input) {
  require(!message.empty(), "a failure has no message");
  for (const std::string_view sign : {"Kerf: internal_error", "error: map::at", "error: vector::",
                                      "error: std::", "error: basic_string", "error: \n"}) {
    const bool is_quoted = input.find(sign.substr(0, 6)) != std::string_view::npos;
    require(is_quoted || message.find(sign) == std::string_view::npos,
            "the driver says: ", message);
  }
}

bool stays_inside(const Problem& problem) {
  const fs::path ending = fs::path(problem.explanation_path).extension();
  const bool starts_graphviz = ending == ".svg" || ending == ".png" || ending == ".pdf";
  return problem.target.backends.empty() && problem.target.engine == KERF_ENGINE_CPU &&
         !starts_graphviz && !problem.with_peer;
}

bool is_small_op(const benchdnn::Op* node) {
  const auto is_short = [](const benchdnn::Tensor& port) {
    return is_small(benchdnn::to_kerf(port)) &&
           std::ranges::all_of(port.strides, [](int64_t stride) { return stride < kMostElements; });
  };
  // The reference visits each place of a window, even in the padding.
  const auto window = node->attributes.find("kernel");
  const auto* sizes =
      window != node->attributes.end() ? std::get_if<benchdnn::Dims>(&window->second) : nullptr;
  return node->kind != "While" && std::ranges::all_of(node->inputs, is_short) &&
         std::ranges::all_of(node->outputs, is_short) &&
         (sizes == nullptr || std::ranges::all_of(*sizes, [](int64_t size) { return size < 16; }));
}

// It rewrites the case, as the driver then does again.
bool is_quick_problem(const Problem& problem, std::string_view input) {
  // The first profile measures the machine's peaks.
  const benchdnn::Budget& budget = problem.budget;
  if (problem.profiles || (problem.times() && (budget.max_ms > 1 || budget.fixed_passes > 3))) {
    return false;
  }
  // A saved model is one that an earlier problem wrote, and these flags could enlarge it.
  if (!problem.target.load_path.empty()) {
    return problem.case_flags.starts_with("--load") || problem.case_flags.starts_with("--taps");
  }
  try {
    const benchdnn::Case graph =
        rewritten(benchdnn::read_case(problem.path, problem.target.symbols), problem.rewrite);
    return problem.mode == benchdnn::Mode::kList || benchdnn::calling_kerf([&] {
             return std::ranges::all_of(graph.all_ops(), is_small_op);
           });
  } catch (const benchdnn::Failure& failure) {
    check_message(failure.what(), input);
    return false;
  }
}

void check_reproducing_line(const Problem& problem) {
  const std::string line = problem.flags();
  // In these, a batch file differs from a shell.
  if (line.find_first_of("\\\r") != std::string::npos) return;
  std::ostringstream said;
  const auto parsed = benchdnn::parse_options(benchdnn::parse_batch(line, "")[0].words, said, said);
  const auto* options = std::get_if<benchdnn::Options>(&parsed);
  require(
      options != nullptr && options->problems.size() == 1 && options->problems[0].flags() == line,
      "this line does not give its problem: ", line, '\n', said.str());
}

}  // namespace

std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

bool driver_flags(std::string_view input) {
  std::string text(input);
  std::ranges::replace(text, '/', '_');
  Words parts = split_at(text, kBetweenParts);
  // No argument of a program has a zero byte.
  std::erase(parts[0], '\0');
  const Words arguments = split_at(parts[0], "\n");
  const Sandbox sandbox;
  for (size_t i = 1; i < parts.size() && i <= kDriverFiles.size(); ++i) {
    std::ofstream(kDriverFiles[i - 1], std::ios::binary) << parts[i];
  }

  std::ostringstream said;
  const auto parsed = benchdnn::parse_options(arguments, said, said);
  if (const int* exit_code = std::get_if<int>(&parsed)) {
    require(*exit_code == 0 || *exit_code == benchdnn::kExitUsage, "exit code ", *exit_code);
    check_message(said.str(), input);
    return false;
  }
  const auto& options = std::get<benchdnn::Options>(parsed);
  const std::vector<Problem>& problems = options.problems;
  if (!problems.empty() && input.size() % 4 == 0) check_reproducing_line(problems.back());
  if (problems.size() > kMostProblems || !std::ranges::all_of(problems, stays_inside) ||
      (options.passes_of && !stays_inside({.target = *options.passes_of})) ||
      !std::ranges::all_of(problems,
                           [&](const Problem& one) { return is_quick_problem(one, input); })) {
    return false;
  }
  const int exit_code = benchdnn::run_driver(arguments, said, said);
  if (exit_code != 0) check_message(said.str(), input);
  return exit_code == 0 && said.str().find("PASSED") != std::string::npos;
}

}  // namespace kerf::fuzz
