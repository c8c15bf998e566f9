#include "inspect.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>

#include "case/names.hpp"
#include "report/graphviz.hpp"
#include "run/to_kerf.hpp"

namespace benchdnn {
namespace {

namespace fs = std::filesystem;

// The file may be the case itself, which a failure must leave whole.
void write_file(const fs::path& path, const std::string& text) {
  std::error_code error;
  const bool replaces = fs::is_regular_file(fs::symlink_status(path, error));
  const fs::path draft = replaces ? fs::path(path) += ".draft" : path;
  std::ofstream file(draft);
  file << text;
  file.close();
  error.clear();
  if (file && replaces) fs::rename(draft, path, error);
  if (file && !error) return;
  if (replaces) fs::remove(draft, error);
  reject("cannot write the file ", path);
}

std::vector<kerf::partition> partitions_of(const Case& graph, const Target& target) {
  return to_kerf(graph).partition(engine_of(target), static_cast<kerf::policy>(target.policy),
                                  target.nesting_limit);
}

}  // namespace

void print_passes(const Target& target, std::ostream& out) {
  for (const kerf::pass_info& pass :
       calling_kerf([&] { return kerf::passes(engine_of(target)); })) {
    out << std::left << std::setw(14) << (pass.is_pattern ? "pattern" : stage_name(pass.stage))
        << std::setw(24) << pass.name << pass.description << '\n';
  }
}

void write_partitions(const Case& graph, const Problem& problem) {
  const Target& target = problem.target;
  const fs::path folder = problem.partition_folder;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  calling_kerf([&] {
    int index = 0;
    for (const kerf::partition& partition : partitions_of(graph, target)) {
      write_file(folder / concat(fs::path(problem.path).stem().string(), '_',
                                 name_of(target.policy, kPolicyNames), '_', index++, ".json"),
                 kerf::graph::from_partition(partition).to_json());
    }
  });
}

std::string checked_explanation_path(const std::string& path) {
  const std::set<fs::path> endings{".txt", ".json", ".dot", ".svg", ".png", ".pdf"};
  if (path == "-" || endings.contains(fs::path(path).extension())) return path;
  reject('"', path, "\" does not end in .txt, .json, .dot, .svg, .png or .pdf");
}

void write_explanation(const Case& graph, const Executable* compiled, const Problem& problem,
                       std::ostream& out) {
  const std::string& path = problem.explanation_path;
  const std::string ending = fs::path(path).extension();
  const std::string text = calling_kerf([&] {
    const kerf::explanation explained =
        compiled != nullptr ? compiled->explain()
                            : kerf::explanation(partitions_of(graph, problem.target));
    if (path == "-" || ending == ".txt") return explained.to_text();
    if (ending == ".json") return explained.to_json();
    const std::string dot = explained.to_dot();
    return ending == ".dot" ? dot : draw_with_graphviz(dot, ending.substr(1));
  });
  if (path != "-") return write_file(path, text);
  (out << text).flush();
}

void write_with_shapes(const Case& graph, const std::string& path, std::ostream& out) {
  for (const Op* op : graph.all_ops()) {
    for (const std::vector<Tensor>* ports : {&op->inputs, &op->outputs}) {
      const auto open = std::ranges::find_if_not(*ports, &Tensor::has_shape);
      if (open == ports->end()) continue;
      reject("the shape of tensor ", open->id, " of ", op->label(),
             " does not follow from the graph; give it with --in-shapes");
    }
  }
  const std::string json = calling_kerf([&] { return to_kerf(graph).to_json(); });
  if (path != "-") return write_file(path, json);
  out << json;
}

}  // namespace benchdnn
