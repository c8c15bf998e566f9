#include "compat/dump.hpp"

#include <atomic>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>

#include "compat/lenient_graph.hpp"

namespace kerf::compat {
namespace {

unsigned modes_in_environment() {
  unsigned modes = 0;
  std::istringstream words(onednn_setting("GRAPH_DUMP"));
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "graph") modes |= dnnl_graph_dump_mode_graph;
    if (word == "subgraph") modes |= dnnl_graph_dump_mode_subgraph;
  }
  return modes;
}

std::atomic<unsigned>& dump_modes() {
  static std::atomic<unsigned> modes = modes_in_environment();
  return modes;
}

void write(size_t id, const std::string& suffix, const std::string& text) {
  const std::string name = "graph-" + std::to_string(id) + suffix + ".json";
  std::ofstream file(name, std::ios::binary);
  file << text << std::flush;
  report("dump", (file ? "wrote " : "could not write ") + name);
}

std::string json_of(const Ops& ops, MathMode math, const Describe& describe) {
  return with_lenient_graph(ops, math, describe,
                            [](const graph& whole) { return whole.to_json(); });
}

std::string with_partitions(const std::string& text, const Partitions& partitions) {
  std::unordered_map<size_t, const Partition*> partition_of_op;
  for (const auto& partition : partitions) {
    for (const auto& op : partition->ops) partition_of_op.emplace(op->id, partition.get());
  }
  auto document = nlohmann::ordered_json::parse(text);
  for (auto& op : document.at("graph")) {
    const Partition& partition = *partition_of_op.at(op.at("id").get<size_t>());
    const auto set = [&](const char* name, const std::string& value) {
      op["attrs"][name] = {{"type", "string"}, {"value", value}};
    };
    set("partition_id", std::to_string(partition.id));
    set("backend", partition.supported ? partition.supported.backend() : "fake_backend");
  }
  return document.dump(2) + "\n";
}

}  // namespace

void dump_graph(size_t id, const Ops& ops, MathMode math, const Partitions& partitions) {
  if ((dump_modes() & dnnl_graph_dump_mode_graph) == 0) return;
  guarded([&] {
    const std::string text = json_of(ops, math, to_kerf);
    write(id, "", text);
    write(id, "-partitioning", with_partitions(text, partitions));
  });
}

void dump_subgraph(const Partition& partition, const Describe& describe) {
  if ((dump_modes() & dnnl_graph_dump_mode_subgraph) == 0) return;
  guarded([&] {
    const std::string text = json_of(partition.ops, partition.math, describe);
    write(partition.id, "-" + std::to_string(std::hash<std::string>()(text)), text);
  });
}

}  // namespace kerf::compat

using namespace kerf::compat;

dnnl_status_t dnnl_graph_set_dump_mode(dnnl_graph_dump_mode_t modes) {
  return guarded([&] {
    constexpr unsigned kAllModes = dnnl_graph_dump_mode_graph | dnnl_graph_dump_mode_subgraph;
    require((modes & ~kAllModes) == 0, "there is no such dump mode");
    dump_modes() = modes;
  });
}
