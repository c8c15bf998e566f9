#include <kerf/c/pipeline.h>

#include <map>
#include <mutex>

#include "compiler/stages/dump.hpp"
#include "compiler/stages/stages.hpp"
#include "interface/conversions.hpp"
#include "interface/engine.hpp"
#include "interface/graph.hpp"
#include "ir/limits.hpp"

using namespace kerf::impl;

namespace {

// Never destroyed, because the caller keeps pointers to the strings.
const std::vector<PassFacts>& passes_of(const kerf_engine* engine) {
  static std::mutex mutex;
  static auto* const lists = new std::map<std::string, std::vector<PassFacts>>;
  std::vector<PassFacts> list = list_passes(offers_of(required(engine, "engine").engine));
  std::string key;
  for (const PassFacts& pass : list) {
    key += concat(pass.name, "\n", pass.description, "\n", name_of(pass.stage), pass.is_pattern);
  }
  const std::scoped_lock lock(mutex);
  return lists->try_emplace(std::move(key), std::move(list)).first->second;
}

}  // namespace

const char* kerf_stage_name(kerf_stage stage) { return name_of(stage); }

kerf_status kerf_engine_get_pass_count(const kerf_engine* engine, size_t* count) {
  return guarded([&] { required(count, "count") = passes_of(engine).size(); });
}

kerf_status kerf_engine_get_pass_info(const kerf_engine* engine, size_t index,
                                      kerf_pass_info* info) {
  return guarded([&] {
    const PassFacts& pass = item_at(passes_of(engine), index, "pass");
    write_info(info, {.name = pass.name.c_str(),
                      .description = pass.description.c_str(),
                      .stage = pass.stage,
                      .is_pattern = pass.is_pattern ? 1 : 0});
  });
}

kerf_status kerf_graph_set_pass_enabled(kerf_graph* graph, const char* name, int enabled) {
  return guarded([&] {
    PipelineSettings& settings = required(graph, "graph").graph.pipeline;
    if (settings.allows(required_text(name, "name")) && enabled == 0) {
      kDisabledPassLimit.check(settings.disabled.size() + 1, KERF_INVALID_ARGUMENT);
    }
    settings.set_allowed(name, enabled != 0);
  });
}

kerf_status kerf_graph_set_dump_folder(kerf_graph* graph, const char* folder) {
  return guarded([&] {
    required(graph, "graph").graph.pipeline.dump_folder = folder != nullptr ? folder : "";
  });
}
