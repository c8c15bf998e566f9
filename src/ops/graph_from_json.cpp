// Makes a graph of a file's ops, and forgives what oneDNN's own tools forgive.
#include <unordered_map>

#include "ir/json.hpp"
#include "ops/add_op.hpp"
#include "ops/op_def.hpp"

namespace kerf::impl {
namespace {

// A file repeats a tensor's shape at each use, and oneDNN's tools go by the producer's alone, so
// the copies in a file that was edited may be stale.
void drop_stale_shapes(std::vector<Op>& ops) {
  std::unordered_map<uint64_t, const LogicalTensor*> produced;
  for (const Op& op : ops) {
    for (const LogicalTensor& output : op.outputs) {
      if (output.has_dims()) produced.emplace(output.id, &output);
    }
  }
  for (Op& op : ops) {
    for (LogicalTensor& input : op.inputs) {
      const auto found = produced.find(input.id);
      if (found != produced.end() && input.dims != found->second->dims) {
        input = {.id = input.id, .type = input.type, .property = input.property};
      }
    }
  }
}

// Early files of oneDNN say Backprop for Backward, and Filters for Weights.
void rename_old_kind(std::string& kind) {
  if (find_op_def(kind) != nullptr) return;
  for (const auto& [old_word, word] :
       {std::pair<std::string_view, const char*>{"Backprop", "Backward"}, {"Filters", "Weights"}}) {
    if (const size_t at = kind.find(old_word); at != std::string::npos) {
      kind.replace(at, old_word.size(), word);
    }
  }
}

}  // namespace

Graph graph_from_json(std::string_view text) {
  GraphFile file = parse_graph_json(text);
  drop_stale_shapes(file.ops);
  Graph graph;
  graph.math = file.math;
  for (const std::string& name : file.disabled_passes) graph.pipeline.set_allowed(name, false);
  for (Op& op : file.ops) {
    rename_old_kind(op.kind);
    add_op(graph, std::move(op));
  }
  for (const uint64_t id : file.output_ids) {
    // Files that were edited after oneDNN wrote them may list a tensor that is gone.
    if (graph.find_tensor(id)) graph.mark_output(id);
  }
  return graph;
}

}  // namespace kerf::impl
