#include "flags.hpp"

#include <cctype>

#include "case/names.hpp"
#include "inspect.hpp"
#include "report/perf_template.hpp"
#include "rewrite/resize.hpp"
#include "rewrite/syntax.hpp"

namespace benchdnn {
namespace {

using enum Flag::Scope;
using Text = const std::string&;

void set_mode(Text text, Problem& problem) {
  std::string letters = text;
  for (char& c : letters) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  using enum Mode;
  problem.mode = value_of<Mode>(letters, {{"C", kCheck},
                                          {"P", kTime},
                                          {"CP", kCheckAndTime},
                                          {"PC", kCheckAndTime},
                                          {"R", kRun},
                                          {"I", kCompile},
                                          {"L", kList}});
}

void set_engine(Text text, Problem& problem) {
  const size_t colon = text.find(':');
  if (colon != std::string::npos) problem.target.device = parse_integer(text.substr(colon + 1), 0);
  if (const std::string kind = text.substr(0, colon); kind != "gpu") {
    problem.target.engine = value_of(kind, kEngineNames);
    return;
  }
  size_t intel_devices = 0;
  kerf_engine_get_device_count(KERF_ENGINE_LEVEL_ZERO, &intel_devices);
  problem.target.engine = intel_devices > 0 ? KERF_ENGINE_LEVEL_ZERO : KERF_ENGINE_CUDA;
}

void set_peer(Text text, Problem& problem) {
  problem.with_peer = value_of<bool>(text, {{"none", false}, {"onednn", true}});
#ifndef KERF_WITH_ONEDNN
  if (problem.with_peer) reject("this build has no oneDNN");
#endif
}

void set_fault(Text text, Problem& problem) {
  using enum Fault::Kind;
  problem.fault.kind = value_of<Fault::Kind>(text, {{"none", kNone},
                                                    {"element", kElement},
                                                    {"scale", kScale},
                                                    {"unwritten", kUnwritten},
                                                    {"overrun", kOverrun}});
}

void set_template(Text text, Problem& problem) {
  if (text == "def") return;
  problem.perf_template = text == "csv" ? "perf,%engine%,%desc%,%-time%,%0time%" : text;
  fill_template(problem.perf_template, {.timing = Timing()});
}

template <void (*kParse)(Text, Rewrite&)>
void rewrite_by(Text text, Problem& problem) {
  kParse(text, problem.rewrite);
}

// A * stays bare, as benchdnn prints it: no file matches a pattern that starts with a flag.
std::string shell_word(Text text) {
  if (text.find_first_of(" \t'\"\\$`?&|;<>()[]{}!#~") == std::string::npos) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('"'"')" : std::string(1, c);
  return word + "'";
}

void set_symbols(Text text, Problem& problem) {
  for (Text entry : split(text, '+')) {
    const std::vector<std::string> parts = split(entry, ':');
    if (parts.size() != 2) reject('"', entry, "\" is not of the form NAME:N");
    problem.target.symbols[parts[0]] = parse_integer(parts[1], 0);
  }
}

std::vector<uint64_t> parse_ids(Text text) {
  std::vector<uint64_t> ids;
  for (Text id : split(text, '+')) ids.push_back(parse_integer(id, 0));
  return ids;
}

void set_taps(Text text, Problem& problem) { problem.target.taps = parse_ids(text); }

void set_nesting_limit(Text text, Problem& problem) {
  const auto levels = static_cast<int>(parse_integer(text, 0, INT32_MAX));
  problem.target.nesting_limit = levels == 0 ? KERF_NO_NESTING : levels;
}

// A saved model has its graph and its options, and leaves at most its shapes open.
bool applies_to_saved(const Flag& flag) {
  const std::string_view name = flag.name;
  if (flag.scope == kCase)
    return name == "--in-shapes" || name == "--mb" || name == "--symbols" || name == "--taps";
  return name != "--policy" && name != "--force-large-partition" && name != "--dump-stages" &&
         name != "--compile" && name != "--cache-bytes" && name != "--nesting-limit";
}

Problem make_problem(const std::map<const Flag*, std::string>& values, Text path, bool is_saved) {
  Problem problem{.path = path};
  if (is_saved) problem.target.load_path = path;
  // The flags lie in one array, so the map has them in its order.
  for (const auto& [flag, value] : values) {
    if (value.empty()) continue;
    if (is_saved && !applies_to_saved(*flag)) reject(flag->name, " cannot change a saved model");
    flag->apply(value, problem);
    const bool is_switch = flag->form == nullptr;
    if (flag->scope == kReport || (is_switch && !parse_bool(value))) continue;
    (flag->scope == kCase ? problem.case_flags : problem.run_flags) +=
        flag->name + (is_switch ? "" : '=' + shell_word(value)) + ' ';
  }
  problem.run_flags += "--graph ";
  problem.case_flags += (is_saved ? "--load=" : "--case=") + shell_word(path);
  if (problem.rewrite.extracted_ops.empty() && !problem.rewrite.extracted_outputs.empty()) {
    reject("--extract-outputs needs --extract");
  }
  if (problem.mode == Mode::kList && !problem.target.save_path.empty()) {
    reject("--save needs a mode that compiles");
  }
  if (problem.mode == Mode::kList && !problem.target.stage_folder.empty()) {
    reject("--dump-stages needs a mode that compiles");
  }
  Target& target = problem.target;
  if (target.compilation == Compilation::kPartitions && !is_saved && target.save_path.empty() &&
      (!target.taps.empty() || target.prewarms || target.cache_bytes != 0)) {
    reject("--taps, --prewarm and --cache-bytes need --compile=exact or --compile=generalised");
  }
  if (target.compilation == Compilation::kGeneralised && !target.symbols.empty()) {
    // Kerf reads the file itself, to see the symbols, and so would miss a rewrite.
    target.symbolic_path = path;
    for (const auto& [flag, value] : values) {
      if (flag->scope != kCase || value.empty() || flag->apply == set_symbols ||
          flag->apply == set_taps)
        continue;
      reject(flag->name, " does not go with --symbols and --compile=generalised");
    }
  }
  if (problem.fault.kind != Fault::Kind::kNone && !problem.checks()) {
    reject("--plant-fault needs --mode=C or --mode=CP");
  }
  return problem;
}

}  // namespace

const std::vector<Flag>& problem_flags() {
  static const std::vector<Flag> kFlags = {
      {"--mode", "C|P|CP|R|I|L", kRun, 0, "Check (default), time, both, only run, compile or list",
       set_mode},
      {"--engine", "KIND[:INDEX]", kRun, 0, "cpu (default), gpu, cuda or level_zero", set_engine},
      {"--backend", "FILE[:FILE...]", kRun, 0, "Attach the back ends in these shared libraries",
       [](Text text, Problem& p) { p.target.backends = text; }},
      {"--policy", "max|fusion|debug", kRun, 9, "How to partition (default max)",
       [](Text text, Problem& p) { p.target.policy = value_of(text, kPolicyNames); }},
      {"--force-large-partition", nullptr, kRun, 10,
       "Run every op as its own steps; =false,true runs both ways",
       [](Text text, Problem& p) { p.target.force_large_partition = parse_bool(text); }},
      {"--compile", "partitions|exact|generalised", kRun, 14,
       "Each partition (default), or one executable; a generalised one serves each --resize",
       [](Text text, Problem& p) {
         using enum Compilation;
         p.target.compilation = value_of<Compilation>(
             text, {{"partitions", kPartitions}, {"exact", kExact}, {"generalised", kGeneralised}});
       }},
      {"--prewarm", nullptr, kRun, 0, "Prewarm the executable, as a part of its compile",
       [](Text text, Problem& p) { p.target.prewarms = parse_bool(text); }},
      {"--cache-bytes", "N", kRun, 0, "Limit the executable's plans; 0 lets Kerf choose",
       [](Text text, Problem& p) { p.target.cache_bytes = parse_integer(text, 0); }},
      {"--nesting-limit", "N", kRun, 0, "How many levels of nested graphs Kerf runs (default 5)",
       set_nesting_limit},
      {"--peer", "none|onednn", kRun, 0, "Also run this library, on the same data", set_peer},
      {"--max-ms-per-prb", "MS", kRun, 0, "Time each library for this long (default 3000)",
       [](Text text, Problem& p) {
         p.budget.max_ms = parse_real(text);
         if (!(p.budget.max_ms >= 1 && p.budget.max_ms <= INT32_MAX))
           reject(text, " is out of range");
       }},
      {"--fix-times-per-prb", "N", kRun, 0, "Time this many passes instead, unless 0",
       [](Text text, Problem& p) { p.budget.fixed_passes = parse_integer(text, 0, INT32_MAX); }},
      {"--plant-fault", "none|element|scale|unwritten|overrun", kRun, 0,
       "Spoil Kerf's results, to test the check", set_fault},
      {"--fault-size", "X", kRun, 0, "The relative size of that fault (default 0.5)",
       [](Text text, Problem& p) { p.fault.size = parse_real(text); }},
      {"--save", "FILE", kRun, 0,
       "Compile the case as one executable with its constants, and save that",
       [](Text text, Problem& p) { p.target.save_path = text; }},
      {"--mb", "N", kCase, 8, "The minibatch; 0 keeps the file's",
       [](Text text, Problem& p) { p.rewrite.minibatch = parse_integer(text, 0); }},
      {"--resize", "FROM:TO", kCase, 15, "Replace a size in all inputs and shape attributes",
       [](Text text, Problem& p) { p.rewrite.resizing = parse_resizing(text); }},
      {"--dt", "TYPE|ID:TYPE+...", kCase, 7, "The type of all floating tensors, or of these",
       rewrite_by<parse_types>},
      {"--op-kind", "ID:KIND+...", kCase, 5, "Replace ops; undef removes one",
       rewrite_by<parse_kinds>},
      {"--tensor-property", "ID:PROPERTY+...", kCase, 6, "variable, constant or host_scalar",
       rewrite_by<parse_properties>},
      {"--in-shapes", "ID:SHAPE*LAYOUT+...", kCase, 1, "Such as 0:2x8x4, 0:2x8x4*acb or 0:*64x1x8",
       rewrite_by<parse_shapes>},
      {"--op-attrs", "ID:NAME:VALUE*...+...", kCase, 2, "Such as 0:strides:2x2*groups:4",
       rewrite_by<parse_attributes>},
      {"--attr-fpmath", "MODE[:true]", kCase, 4,
       "strict, tf32, bf16, f16 or any; true covers integers", rewrite_by<parse_math_mode>},
      {"--symbols", "NAME:N+...", kCase, 13, "The values of the symbols in the graph's sizes",
       set_symbols},
      {"--disable-passes", "NAME+...", kCase, 11,
       "Switch off passes or patterns; see --list-passes",
       [](Text text, Problem& p) {
         for (Text name : split(text, '+')) p.rewrite.disabled_passes.insert(name);
       }},
      {"--extract", "ID+...", kCase, 12, "Take only these ops, as a graph of their own",
       [](Text text, Problem& p) { p.rewrite.extracted_ops = parse_ids(text); }},
      {"--extract-outputs", "ID+...", kCase, 0, "The tensors that are its outputs",
       [](Text text, Problem& p) { p.rewrite.extracted_outputs = parse_ids(text); }},
      {"--taps", "ID+...", kCase, 0, "Tap these tensors of the executable, and check them too",
       set_taps},
      {"--expected-n-partitions", "N", kCase, 3,
       "Fail with more; 0 allows any (default 1 where max should give one)",
       [](Text text, Problem& p) { p.most_partitions = parse_integer(text, 0); }},
      {"--perf-template", "def|csv|TEXT", kReport, 0, "The line of a timed case", set_template},
      {"--dump-stages", "FOLDER", kReport, 0, "Write the IR after each stage of optimisation",
       [](Text text, Problem& p) { p.target.stage_folder = text; }},
      {"--dump-partitions", "FOLDER", kReport, 0, "Write each partition as a case of its own",
       [](Text text, Problem& p) { p.partition_folder = text; }},
      {"--explain", "[FILE]", kReport, 0,
       "Print what runs where and why, or write it as .txt, .json, .dot, .svg, .png or .pdf",
       [](Text text, Problem& p) { p.explanation_path = checked_explanation_path(text); }},
      {"--profile", nullptr, kReport, 0, "After timing, show each step's time and rates",
       [](Text text, Problem& p) { p.profiles = parse_bool(text); }},
      {"-v,--verbose", "[N]", kReport, 0, "Show partitions, steps and errors",
       [](Text text, Problem& p) { p.verbosity = static_cast<int>(parse_integer(text, 0, 99)); }},
  };
  return kFlags;
}

void Settings::set(const Flag& flag, const std::string& text) {
  const std::vector<std::string> items = flag.loop > 0 ? split(text, ',') : std::vector{text};
  for (const std::string& item : items) {
    Problem trial;
    if (!item.empty()) within(flag.name, [&] { flag.apply(item, trial); });
  }
  values_[&flag] = items;
}

void Settings::reset() {
  std::erase_if(values_, [](const auto& entry) { return entry.first->scope == kCase; });
}

double Settings::problem_count() const {
  double count = 1;
  for (const auto& [flag, items] : values_) count *= static_cast<double>(items.size());
  return count;
}

double Settings::mean_bytes() const {
  double mean = 0;
  for (const auto& [flag, items] : values_) {
    size_t bytes = 0;
    for (const std::string& item : items) bytes += item.size();
    mean += static_cast<double>(bytes) / static_cast<double>(items.size());
  }
  return mean;
}

void Settings::expand(const std::string& path, bool is_saved,
                      const std::function<void(Problem)>& receive) const {
  std::vector<std::pair<const Flag*, size_t>> counters;
  for (const auto& [flag, items] : values_) counters.emplace_back(flag, 0);
  std::ranges::sort(counters, std::greater(),
                    [](const auto& counter) { return counter.first->loop; });
  for (bool more = true; more;) {
    std::map<const Flag*, std::string> chosen;
    for (const auto& [flag, position] : counters) chosen[flag] = values_.at(flag)[position];
    receive(make_problem(chosen, path, is_saved));
    more = false;
    for (auto& [flag, position] : counters) {
      position = (position + 1) % values_.at(flag).size();
      more = position != 0;
      if (more) break;
    }
  }
}

}  // namespace benchdnn
