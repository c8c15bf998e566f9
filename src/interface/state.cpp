#include "interface/state.hpp"

#include "interface/conversions.hpp"
#include "interface/graph.hpp"
#include "ops/op_def.hpp"

using namespace kerf::impl;

kerf_state_list::kerf_state_list(std::vector<State> all) : states(std::move(all)) {
  for (const State& state : states) descriptions.push_back(explain(state));
}

kerf_status kerf_graph_get_states(const kerf_graph* graph, kerf_state_list** list) {
  return guarded([&] {
    const Graph& source = required(graph, "graph").graph;
    kerf_state_list*& result = required(list, "list");
    const auto kerf_runs = [&](OpIndex op) {
      const FusionClass kind = def_of(source.op(op)).fusion_class;
      return kind != FusionClass::wildcard && kind != FusionClass::custom;
    };
    std::vector<State> states;
    for (const auto& [op, state] : plan_state(source, kerf_runs).states) states.push_back(state);
    result = new kerf_state_list(std::move(states));
  });
}

void kerf_state_list_destroy(kerf_state_list* list) { delete list; }

kerf_status kerf_state_list_get_size(const kerf_state_list* list, size_t* size) {
  return guarded([&] { required(size, "size") = required(list, "list").states.size(); });
}

kerf_status kerf_state_list_get_info(const kerf_state_list* list, size_t index,
                                     kerf_state_info* info) {
  return guarded([&] {
    const State& state = item_at(required(list, "list").states, index, "state");
    write_info(info, {.tensor_id = state.tensor_id,
                      .value_id = state.value_id,
                      .op_id = state.op_id,
                      .conflict = state.conflict,
                      .in_place = state.in_place ? 1 : 0,
                      .reader_count = state.reader_ids.size(),
                      .reader_ids = state.reader_ids.data(),
                      .description = list->descriptions[index].c_str()});
  });
}
