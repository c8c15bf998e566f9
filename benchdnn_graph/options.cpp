#include "options.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "batch_file.hpp"
#include "case/text_file.hpp"
#include "flags.hpp"
#include "rewrite/syntax.hpp"

namespace benchdnn {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Batches that include each other, or long lists, could otherwise ask for work without end.
constexpr size_t kDeepestBatch = 32;
constexpr size_t kMostBatches = 10000;
constexpr size_t kMostBatchBytes = size_t{16} << 20;
constexpr size_t kMostProblems = 200000;
constexpr size_t kMostFlagBytes = size_t{128} << 20;

// Flags after the last case would change nothing, so they move before the first.
void hoist_trailing_flags(Words& words) {
  const auto names_cases = [](const std::string& word) {
    return word.starts_with("--case") || word.starts_with("--load") || word.starts_with("--batch");
  };
  const auto first = std::ranges::find_if(words, names_cases);
  if (first == words.end()) return;
  const auto after_last = std::find_if(words.rbegin(), words.rend(), names_cases).base();
  const auto trailing =
      std::find_if(after_last, words.end(), [](auto& word) { return word.starts_with('-'); });
  if (std::find(trailing, words.end(), "--reset") == words.end())
    std::rotate(first, trailing, words.end());
}

// As in benchdnn, each flag takes effect where it stands, and each case sees the flags before it.
class Reader {
 public:
  Options options;

  // A batch is read in the middle of its parent's line, and so needs a parser of its own.
  std::unique_ptr<CLI::App> make_parser() {
    auto app = std::make_unique<CLI::App>(
        "Checks and times graphs on Kerf. Flags apply to the cases after them, and a comma list "
        "runs each case with each item.",
        "benchdnn_graph");
    const auto add = [&](const char* name, const char* form, const char* help,
                         const std::function<void(const std::string&)>& take) {
      const auto take_each = [take](const CLI::results_t& values) {
        std::ranges::for_each(values, take);
        return true;
      };
      CLI::Option* option = app->add_option(name, take_each, help)->trigger_on_parse();
      return form != nullptr ? option->type_name(form) : option->expected(0);
    };
    add("--graph", nullptr, "Accepted as in benchdnn, and changes nothing", [](auto&) {});
    add("--case", "FILE", "Graphs in oneDNN Graph's JSON format",
        [this](auto& path) { add_case(path, false); })
        ->expected(1, -1)
        ->allow_extra_args();
    add("--load", "FILE", "A saved model, as a case", [this](auto& path) { add_case(path, true); });
    add("--batch", "FILE", "Read more flags from this file", [this](auto& path) { include(path); });
    add("--reset", nullptr, "Restore the flags from --mb to --expected-n-partitions",
        [this](auto&) { settings_.reset(); });
    for (const Flag& flag : problem_flags()) {
      CLI::Option* option = add(flag.name, flag.form, flag.help,
                                [this, &flag](auto& text) { settings_.set(flag, text); });
      if (option->check_sname("v")) option->expected(0, 1)->default_str("1");
      if (option->check_lname("explain")) option->expected(0, 1)->default_str("-");
    }
    add("--start", "N", "Skip the cases before this one", [this](auto& text) {
      options.start = within("--start", [&] { return parse_integer(text, 0); });
    });
    add("--progress", "SECONDS", "Between progress lines (default 10)", [this](auto& text) {
      options.progress_seconds = within("--progress", [&] { return parse_real(text); });
    });
    add("--report-csv", "FILE", "Write a row for each case",
        [this](auto& path) { options.csv_path = path; });
    add("--report-json", "FILE", "Write an object for each case",
        [this](auto& path) { options.json_path = path; });
    add("--trace", "FILE", "Profile, and write a Chrome trace",
        [this](auto& path) { options.trace_path = path; });
    add("--infer-shapes", "[FILE]", "Only write the case back, with every shape filled in",
        [this](auto& path) { options.inferred_path = path.empty() ? "-" : path; })
        ->expected(0, 1)
        ->default_str("-");
    add("--list-passes", nullptr, "Only list the engine's passes and patterns", [this](auto&) {
      make_room("");
      settings_.expand("", false, [&](const Problem& each) { options.passes_of = each.target; });
    });
    return app;
  }

  static void parse(CLI::App& parser, const Words& words) {
    Words reversed;
    for (auto word = words.rbegin(); word != words.rend(); ++word) {
      // The parser would take the next word for the value of "--flag=".
      const bool empty_value = word->starts_with("--") && word->find('=') == word->size() - 1;
      if (empty_value) reversed.emplace_back();
      reversed.push_back(word->substr(0, word->size() - (empty_value ? 1 : 0)));
    }
    parser.parse(reversed);
  }

 private:
  // The parent folder serves a batch that was written to be included from there.
  std::string locate(const std::string& name) const {
    if (batches_.empty()) return name;
    std::vector<fs::path> folders;
    for (auto batch = batches_.rbegin(); batch != batches_.rend(); ++batch)
      folders.push_back(batch->parent_path());
    folders.insert(folders.end(), {folders.front() / "..", ""});
    std::error_code ignored;
    for (const fs::path& folder : folders) {
      if (fs::exists(folder / name, ignored)) return folder / name;
    }
    return folders.front() / name;
  }

  // For the problems that the flags would now give, each of which keeps its own copy of them.
  void make_room(const std::string& path) {
    const double count = settings_.problem_count();
    problems_ += count;
    flag_bytes_ += count * (settings_.mean_bytes() + static_cast<double>(path.size()));
    if (problems_ > kMostProblems) reject("there are over ", kMostProblems, " cases");
    if (flag_bytes_ > kMostFlagBytes) {
      reject("the flags of all the cases are over the limit of ", kMostFlagBytes, " bytes");
    }
  }

  void add_case(const std::string& name, bool is_saved) {
    const std::string path = locate(name);
    make_room(path);
    settings_.expand(path, is_saved,
                     [&](Problem problem) { options.problems.push_back(std::move(problem)); });
  }

  void include(const std::string& name) {
    const std::string path = locate(name);
    const std::string text = read_text(path, kMostBatchBytes);
    std::error_code ignored;
    for (const fs::path& open : batches_) {
      if (fs::equivalent(open, path, ignored)) reject('"', path, "\" includes itself");
    }
    if (batches_.size() == kDeepestBatch) reject("batches nest over ", kDeepestBatch, " deep");
    if (++batches_read_ > kMostBatches) reject("over ", kMostBatches, " batches are included");
    batch_bytes_ += text.size();
    if (batch_bytes_ > kMostBatchBytes) {
      reject("the included batches are over the limit of ", kMostBatchBytes, " bytes");
    }
    options.has_batch = true;
    if (parsers_.size() == batches_.size()) parsers_.push_back(make_parser());
    CLI::App& parser = *parsers_[batches_.size()];
    batches_.emplace_back(path);
    for (const BatchLine& line : parse_batch(text, path)) {
      within(concat(path, ':', line.number), [&] {
        try {
          parse(parser, line.words);
        } catch (const CLI::ParseError& error) {
          reject(error.what());
        }
      });
    }
    batches_.pop_back();
  }

  Settings settings_;
  std::vector<fs::path> batches_;                   // that are being read, outermost first
  std::vector<std::unique_ptr<CLI::App>> parsers_;  // one for each depth
  size_t batches_read_ = 0;
  size_t batch_bytes_ = 0;
  double problems_ = 0;  // lists multiply, and could overflow an integer
  double flag_bytes_ = 0;
};

void finish(Options& options) {
  if (options.passes_of) return;
  if (options.problems.empty()) {
    reject("--case is required, or --load, on the command line or in a --batch");
  }
  if (!options.inferred_path.empty() && options.problems.size() > 1) {
    reject("--infer-shapes takes one case, not ", options.problems.size());
  }
  std::set<std::string> saved;
  std::set<std::string> explained;
  for (Problem& problem : options.problems) {
    const std::string& path = problem.target.save_path;
    if (!path.empty() && !saved.insert(path).second)
      reject("several cases would be saved as ", path);
    const std::string& report = problem.explanation_path;
    if (!report.empty() && report != "-" && !explained.insert(report).second)
      reject("several cases would be explained in ", report);
    std::error_code ignored;
    if (fs::equivalent(report, problem.path, ignored))
      reject("--explain would overwrite the case ", report);
    problem.profiles = problem.profiles || !options.trace_path.empty();
    if (problem.profiles && !problem.times())
      reject("--profile and --trace need --mode=P or --mode=CP");
  }
}

}  // namespace

std::variant<Options, int> parse_options(Words arguments, std::ostream& out, std::ostream& err) {
  Reader reader;
  const std::unique_ptr<CLI::App> parser = reader.make_parser();
  try {
    hoist_trailing_flags(arguments);
    Reader::parse(*parser, arguments);
    finish(reader.options);
    return std::move(reader.options);
  } catch (const CLI::ParseError& error) {
    return parser->exit(error, out, err) == 0 ? 0 : kExitUsage;
  } catch (const Failure& failure) {
    err << failure.what() << "\nRun with --help for more information.\n";
    return kExitUsage;
  }
}

}  // namespace benchdnn
