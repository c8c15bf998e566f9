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

const char* heading_of(Flag::Scope scope) {
  if (scope == Flag::Scope::kRun) return "HOW A CASE RUNS";
  return scope == Flag::Scope::kCase ? "CHANGING A CASE" : "LOOKING INTO A CASE";
}

// One name for each file, whether or not it exists yet.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real;
}

// A run must not write over a file that it reads, or write one twice.
void check_files(const Options& options, const std::set<std::string>& batches) {
  std::set<std::string> names = batches;
  std::set<std::string> model_names;
  for (const Problem& problem : options.problems)
    (problem.target.load_path.empty() ? names : model_names).insert(problem.path);
  std::set<fs::path> texts;
  std::set<fs::path> models;
  for (const std::string& name : names) texts.insert(real_path(name));
  for (const std::string& name : model_names) models.insert(real_path(name));

  std::set<fs::path> written;
  const auto claim = [&](std::string_view flag, const std::string& path) {
    std::error_code ignored;
    if (path.empty() || fs::is_other(path, ignored)) return;
    const fs::path real = real_path(path);
    // Saving over a loaded model renews its cache.
    if (texts.contains(real) || (models.contains(real) && flag != "--save"))
      reject(flag, " would overwrite \"", path, "\", which this run reads");
    if (!written.insert(real).second)
      reject(flag, ": several cases or flags would write \"", path, '"');
  };
  claim("--report-csv", options.csv_path);
  claim("--report-json", options.json_path);
  claim("--trace", options.trace_path);
  std::map<fs::path, std::string> dumped;
  for (const Problem& problem : options.problems) {
    claim("--save", problem.target.save_path);
    if (problem.explanation_path != "-") claim("--explain", problem.explanation_path);
    if (problem.partition_folder.empty()) continue;
    const fs::path prefix = problem.partition_folder / fs::path(problem.path).stem();
    if (dumped.try_emplace(prefix, problem.case_flags).first->second != problem.case_flags)
      reject("--dump-partitions: several cases would write \"", prefix.string(), "_*\"");
  }
}

// As in benchdnn, each flag takes effect where it stands, and each case sees the flags before it.
class Reader {
 public:
  Options options;

  // A batch is read in the middle of its parent's line, and so needs a parser of its own.
  std::unique_ptr<CLI::App> make_parser() {
    auto app = std::make_unique<CLI::App>(
        "Checks and times graphs on Kerf. A flag applies to the cases after it, or to all if it "
        "follows the last. One marked [,...] takes a comma list, and runs each case with each "
        "item. An empty value is the default.",
        "benchdnn_graph");
    app->set_version_flag("--version", kerf_version(), "Print Kerf's version and exit");
    const char* group = "CASES";
    const auto add = [&](const char* name, const char* form, const char* help,
                         const std::function<void(const std::string&)>& take) {
      const auto take_each = [take](const CLI::results_t& values) {
        std::ranges::for_each(values, take);
        return true;
      };
      CLI::Option* option = app->add_option(name, take_each, help)->trigger_on_parse();
      option->group(group);
      if (form == nullptr) return option->expected(0);
      // The help would show the stand-in for a missing value as a default.
      option->option_text(form);
      if (std::string_view(form).ends_with("FILE...")) option->expected(1, -1)->allow_extra_args();
      return option;
    };
    add("--case", "FILE...", "Graphs in oneDNN Graph's JSON format",
        [this](auto& path) { add_case(path, false); });
    add("--load", "FILE...", "Saved models, as cases",
        [this](auto& path) { add_case(path, true); });
    add("--batch", "FILE...", "Read more flags from these files",
        [this](auto& path) { include(path); });
    add("--reset", nullptr, "Restore the flags under CHANGING A CASE",
        [this](auto&) { settings_.reset(); });
    add("--graph", nullptr, "Accepted as in benchdnn, and changes nothing", [](auto&) {});
    for (const Flag& flag : problem_flags()) {
      group = heading_of(flag.scope);
      CLI::Option* option = add(flag.name, flag.form, flag.help,
                                [this, &flag](auto& text) { settings_.set(flag, text); });
      if (flag.form != nullptr && flag.loop > 0) option->option_text(concat(flag.form, "[,...]"));
      if (option->check_sname("v")) option->expected(0, 1)->default_str("1");
      if (option->check_lname("explain")) option->expected(0, 1)->default_str("-");
    }
    group = "THE WHOLE RUN";
    add("--start", "N", "Skip the cases before this one", [this](auto& text) {
      options.start = text.empty() ? 0 : within("--start", [&] { return parse_integer(text, 0); });
    });
    add("--progress", "SECONDS", "Between a batch's progress lines (default 10)",
        [this](auto& text) {
          options.progress_seconds = text.empty()
                                         ? Options().progress_seconds
                                         : within("--progress", [&] { return parse_real(text); });
          if (!(options.progress_seconds >= 0)) reject("--progress: ", text, " is out of range");
        });
    add("--report-csv", "FILE", "Write a row for each case",
        [this](auto& path) { options.csv_path = path; });
    add("--report-json", "FILE", "Write an object for each case",
        [this](auto& path) { options.json_path = path; });
    add("--trace", "FILE", "Profile, and write a Chrome trace",
        [this](auto& path) { options.trace_path = path; });
    add("--infer-shapes", "[FILE]", "Only write the case back, with every shape filled in",
        [this](auto& path) { options.inferred_path = path; })
        ->expected(0, 1)
        ->default_str("-");
    add("--list-passes", nullptr, "Only list the engine's passes and patterns",
        [this](auto&) { lists_passes_ = true; });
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

  // For what can be judged only once all the flags are read.
  void finish() {
    if (lists_passes_) {
      make_room("");
      settings_.expand("", false, [&](const Problem& each) { options.passes_of = each.target; });
      return;
    }
    if (options.problems.empty()) {
      reject("--case is required, or --load, on the command line or in a --batch");
    }
    if (!options.inferred_path.empty() && options.problems.size() > 1) {
      reject("--infer-shapes takes one case, not ", options.problems.size());
    }
    for (Problem& problem : options.problems) {
      problem.profiles = problem.profiles || !options.trace_path.empty();
      if (problem.profiles && !problem.times())
        reject("--profile and --trace need --mode=P or --mode=CP");
    }
    check_files(options, batch_files_);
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
    batch_files_.insert(path);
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
  std::set<std::string> batch_files_;
  bool lists_passes_ = false;
  size_t batches_read_ = 0;
  size_t batch_bytes_ = 0;
  double problems_ = 0;  // lists multiply, and could overflow an integer
  double flag_bytes_ = 0;
};

}  // namespace

std::variant<Options, int> parse_options(Words arguments, std::ostream& out, std::ostream& err) {
  Reader reader;
  const std::unique_ptr<CLI::App> parser = reader.make_parser();
  try {
    hoist_trailing_flags(arguments);
    Reader::parse(*parser, arguments);
    reader.finish();
    return std::move(reader.options);
  } catch (const CLI::ParseError& error) {
    return parser->exit(error, out, err) == 0 ? 0 : kExitUsage;
  } catch (const Failure& failure) {
    err << failure.what() << "\nRun with --help for more information.\n";
    return kExitUsage;
  }
}

}  // namespace benchdnn
