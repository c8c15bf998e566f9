#include "executable/stage.hpp"

#include "compiler/constant_store.hpp"
#include "compiler/queue.hpp"
#include "compiler/sequence.hpp"

namespace kerf::impl {

Setting::Setting(std::vector<Engine> given_engines, ExecutableOptions given_options,
                 const Graph& graph)
    : engines(std::move(given_engines)),
      options(std::move(given_options)),
      sites(engines, options.placement, graph),
      family(new_constant_family()) {}

Stage::Stage(std::shared_ptr<const Partition> source, const Setting& setting)
    : partition(std::move(source)),
      first_choice(setting.sites.first_choice(*partition)),
      can_move(partition->supported() && !setting.sites.is_pinned(*partition)) {
  if (partition->supported()) passed_over = setting.sites.passed_over(*partition);
}

void mark_outside_work(Queue* queue, Timeline* timeline) {
  if (queue == nullptr) {
    if (timeline != nullptr) timeline->mark({});
    return;
  }
  const Queue::Execution execution(*queue, nullptr);
  if (timeline != nullptr) timeline->mark({.queue = queue});
  if (!queue->capturing()) queue->run({.steps = Sequence()});
}

std::vector<kerf_symbol_value> list_values(const Setting& setting, const SymbolValues& values) {
  std::vector<kerf_symbol_value> list;
  for (const Symbol& symbol : setting.symbols) {
    if (const std::optional<int64_t> value = values.find(symbol.name)) {
      list.push_back({symbol.name.c_str(), *value});
    }
  }
  return list;
}

}  // namespace kerf::impl
