// The C API of symbolic sizes, executables and plans.
#include "executable/handle.hpp"

#include <algorithm>

#include "interface/conversions.hpp"
#include "interface/engine.hpp"
#include "interface/graph.hpp"
#include "interface/partition.hpp"
#include "interface/state.hpp"
#include "ops/extraction.hpp"

using namespace kerf::impl;

kerf_executable::kerf_executable(Graph graph, std::vector<Engine> engines,
                                 ExecutableOptions options)
    : executable(std::move(graph), std::move(engines), std::move(options)) {
  for (const LogicalTensor& port : executable.inputs()) inputs.push_back(to_c(port));
  for (const LogicalTensor& port : executable.outputs()) outputs.push_back(to_c(port));
  for (const auto& [name, id] : executable.options().taps) {
    taps.push_back({name.c_str(), id});
  }
  for (const auto& [name, lowest, highest] : executable.symbols()) {
    symbols.push_back({name.c_str(), lowest, highest});
  }
}

kerf_status kerf_size_from_symbol(int64_t* size, const char* name, int64_t lowest,
                                  int64_t highest) {
  return guarded([&] {
    required(size, "size") =
        make_symbol({std::string(required_text(name, "name")), lowest, highest});
  });
}

kerf_status kerf_size_from_text(int64_t* size, const char* text) {
  return guarded([&] { required(size, "size") = parse_size(required_text(text, "text")); });
}

kerf_status kerf_size_get_text(int64_t size, const char** text) {
  return guarded(
      [&] { required(text, "text") = is_symbolic(size) ? symbolic_text(size).c_str() : nullptr; });
}

kerf_status kerf_executable_create(kerf_executable** executable, const kerf_graph* graph,
                                   const kerf_engine* engine,
                                   const kerf_executable_options* options) {
  return guarded([&] {
    kerf_executable*& result = required(executable, "executable");
    const Graph& source = required(graph, "graph").graph;
    const kerf_executable_options given = read_options(options, "options");
    const std::vector<Engine> engines = read_engines(engine, given.placement);
    result = new kerf_executable(source, engines, read_executable_options(given, engines));
  });
}

kerf_status kerf_executable_create_from_partition(kerf_executable** executable,
                                                  const kerf_partition* partition,
                                                  const kerf_engine* engine,
                                                  const kerf_executable_options* options) {
  return guarded([&] {
    kerf_executable*& result = required(executable, "executable");
    const Subgraph& subgraph = required(partition, "partition").partition->subgraph;
    const Graph source = to_graph(subgraph);
    const kerf_executable_options given = read_options(options, "options");
    const std::vector<Engine> engines = read_engines(engine, given.placement);
    ExecutableOptions chosen = read_executable_options(given, engines);
    for (TensorIndex index = 0; index < source.tensor_count(); ++index) {
      const GraphTensor& tensor = source.tensor(index);
      if (tensor.marked || !tensor.consumers.empty()) continue;
      chosen.omitted_outputs.push_back(tensor.facts.id);
    }
    result = new kerf_executable(source, engines, std::move(chosen));
  });
}

void kerf_executable_destroy(kerf_executable* executable) { delete executable; }

kerf_status kerf_executable_get_info(const kerf_executable* executable,
                                     kerf_executable_info* info) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    write_info(
        info, {.mode = source.options().generalised ? KERF_COMPILE_GENERALISED : KERF_COMPILE_EXACT,
               .input_count = executable->inputs.size(),
               .inputs = executable->inputs.data(),
               .output_count = executable->outputs.size(),
               .outputs = executable->outputs.data(),
               .tap_count = executable->taps.size(),
               .taps = executable->taps.data(),
               .symbol_count = executable->symbols.size(),
               .symbols = executable->symbols.data(),
               .partition_count = source.schedule().stages().size(),
               .engine_count = source.engines().size()});
  });
}

kerf_status kerf_executable_get_tap(const kerf_executable* executable, const char* name,
                                    kerf_logical_tensor* tensor) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    const std::vector<Tap>& taps = source.options().taps;
    const auto found = std::ranges::find(taps, required_text(name, "name"), &Tap::name);
    if (found == taps.end()) fail(KERF_INVALID_ARGUMENT, "there is no tap \"", name, "\"");
    required(tensor, "tensor") = to_c(source.output(found->tensor_id));
  });
}

kerf_status kerf_executable_get_partition(const kerf_executable* executable, size_t index,
                                          kerf_partition** partition) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    kerf_partition*& result = required(partition, "partition");
    const Stage& stage = *item_at(source.schedule().stages(), index, "partition");
    result = new kerf_partition(stage.partition,
                                source.engines()[stage.first_choice.engine].device.kind);
  });
}

kerf_status kerf_executable_get_cache_info(const kerf_executable* executable,
                                           kerf_cache_info* info) {
  return guarded([&] {
    write_cache_info(info, required(executable, "executable").executable.cache_statistics());
  });
}

kerf_status kerf_executable_run(const kerf_executable* executable, kerf_stream* stream,
                                const kerf_tensor* const* inputs, size_t input_count,
                                const kerf_tensor* const* outputs, size_t output_count,
                                const kerf_run_options* options) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    require_array(inputs, input_count, "inputs");
    require_array(outputs, output_count, "outputs");
    const kerf_run_options chosen = read_options(options, "options");
    require_array(chosen.symbols, chosen.symbol_count, "symbols");
    source.run(required(stream, "stream"), {inputs, input_count}, {outputs, output_count}, chosen);
  });
}

kerf_status kerf_executable_prewarm(const kerf_executable* executable, kerf_stream* stream,
                                    const kerf_shapes* shapes) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    source.prewarm(required(stream, "stream"), read_shapes(shapes, source.engines()));
  });
}

kerf_status kerf_executable_plan(const kerf_executable* executable, const kerf_shapes* shapes,
                                 kerf_plan** plan) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    kerf_plan*& result = required(plan, "plan");
    result = new kerf_plan{source.plan(read_shapes(shapes, source.engines()))};
  });
}

void kerf_plan_destroy(kerf_plan* plan) { delete plan; }

kerf_status kerf_plan_get_info(const kerf_plan* plan, kerf_plan_info* info) {
  return guarded([&] {
    const ShapePlan& source = *required(plan, "plan").plan;
    write_info(info, {.input_count = source.ports.inputs.size(),
                      .inputs = source.ports.inputs.described().data(),
                      .output_count = source.ports.outputs.size(),
                      .outputs = source.ports.outputs.described().data(),
                      .symbol_count = source.symbols.size(),
                      .symbols = source.symbols.data(),
                      .inplace_pair_count = source.inplace_pairs.size(),
                      .inplace_pairs = source.inplace_pairs.data(),
                      .scratch_bytes = source.scratch_bytes(),
                      .constant_bytes = source.body->constant_bytes,
                      .step_count = source.body->steps.size(),
                      .description = source.body->description.c_str(),
                      .step_engines = source.step_engines.data()});
  });
}

kerf_status kerf_plan_get_logical_tensor(const kerf_plan* plan, uint64_t tensor_id,
                                         kerf_logical_tensor* tensor) {
  return guarded([&] {
    required(tensor, "tensor") = required(plan, "plan").plan->ports.described(tensor_id);
  });
}

kerf_status kerf_plan_get_states(const kerf_plan* plan, kerf_state_list** list) {
  return guarded([&] {
    kerf_state_list*& result = required(list, "list");
    result = new kerf_state_list(required(plan, "plan").plan->body->states);
  });
}

kerf_status kerf_plan_get_step_info(const kerf_plan* plan, size_t index, kerf_step_info* info) {
  return guarded([&] {
    const PlannedStep& step = item_at(required(plan, "plan").plan->body->steps, index, "step");
    write_step_info(info, *step.facts, step.op_ids);
  });
}
