#include "interface/compiled_partition.hpp"

#include <memory>
#include <vector>

#include "compiler/compile.hpp"
#include "interface/conversions.hpp"
#include "interface/engine.hpp"
#include "interface/partition.hpp"
#include "interface/ports.hpp"
#include "interface/profile.hpp"
#include "interface/state.hpp"

using namespace kerf::impl;

namespace {

std::vector<int> written_ports(const Plan& plan) {
  std::vector<int> ports;
  for (const WrittenInput& input : plan.written_inputs()) ports.push_back(input.port);
  return ports;
}

}  // namespace

struct kerf_compiled_partition {
  kerf_compiled_partition(std::shared_ptr<const Compiled> result,
                          std::shared_ptr<const Partition> source, const Engine& engine)
      : partition(std::move(source)),
        compiled(std::move(result)),
        device(engine.device),
        lease(engine.lease),
        ports(compiled->inputs, compiled->outputs, compiled->plan.in_place_pairs(),
              written_ports(compiled->plan)),
        constants(constant_store(), compiled->plan.prologue(), engine.allocator),
        states(resolved_states(partition->states, partition->subgraph.ops,
                               compiled->plan.written_inputs())) {
    const Subgraph& subgraph = partition->subgraph;
    for (const auto& [input, output] : compiled->plan.in_place_pairs()) {
      inplace_pairs.push_back({compiled->inputs[input].id, compiled->outputs[output].id});
    }
    for (const StepFacts& step : compiled->plan.steps()) {
      first_op_of_step.push_back(step_op_ids.size());
      for (const int32_t position : step.ops) step_op_ids.push_back(subgraph.ops[position].id);
    }
  }

  std::shared_ptr<const Partition> partition;
  // Shared with the compile cache and with other handles, unlike the constants.
  std::shared_ptr<const Compiled> compiled;
  Device device;
  std::shared_ptr<void> lease;
  Ports ports;
  ConstantClient constants;
  std::vector<State> states;
  std::vector<kerf_inplace_pair> inplace_pairs;
  // Partitions whose ops have other ids may share the plan.
  std::vector<uint64_t> step_op_ids;
  std::vector<size_t> first_op_of_step;
};

namespace {

// The part of the caller's scratch that the plan uses, or none if the stream is to supply it.
std::span<std::byte> callers_scratch(const kerf_execute_options& options, const Plan& plan) {
  if (options.scratch == nullptr) return {};
  if (options.scratch_bytes < plan.scratch_bytes()) {
    fail(KERF_INVALID_ARGUMENT, "the scratch has ", options.scratch_bytes,
         " bytes, but the partition needs ", plan.scratch_bytes());
  }
  return {static_cast<std::byte*>(options.scratch), plan.scratch_bytes()};
}

}  // namespace

CompiledParts kerf::impl::parts_of(const kerf_compiled_partition& handle) {
  return {*handle.partition, *handle.compiled, handle.device, handle.states};
}

kerf_status kerf_partition_compile(const kerf_partition* partition, const kerf_engine* engine,
                                   const kerf_logical_tensor* inputs, size_t input_count,
                                   const kerf_logical_tensor* outputs, size_t output_count,
                                   const kerf_compile_options* options,
                                   kerf_compiled_partition** compiled) {
  return guarded([&] {
    const Engine& target = required(engine, "engine").engine;
    const Subgraph& subgraph = required(partition, "partition").subgraph_for(target);
    kerf_compiled_partition*& result = required(compiled, "compiled");
    const kerf_compile_options chosen = read_options(options, "options");
    check_reserved(chosen.reserved);
    const std::vector<LogicalTensor> given_inputs = read_tensors(inputs, input_count, "inputs");
    const std::vector<LogicalTensor> given_outputs = read_tensors(outputs, output_count, "outputs");
    const CompileRequest request{subgraph,           given_inputs,
                                 given_outputs,      backend_for(*partition->partition, target),
                                 target.device.kind, chosen.force_large_partition != 0};
    result = new kerf_compiled_partition(compile(request, compile_cache()), partition->partition,
                                         target);
  });
}

void kerf_compiled_partition_destroy(kerf_compiled_partition* compiled) { delete compiled; }

kerf_status kerf_compiled_partition_get_info(const kerf_compiled_partition* compiled,
                                             kerf_compiled_partition_info* info) {
  return guarded([&] {
    const Plan& plan = required(compiled, "compiled").compiled->plan;
    const Ports& ports = compiled->ports;
    write_info(info, {.kernel_kind = plan.kind(),
                      .step_count = plan.steps().size(),
                      .main_step_count = plan.step_count(),
                      .scratch_bytes = plan.scratch_bytes(),
                      .constant_bytes = plan.constant_bytes(),
                      .input_count = ports.inputs.size(),
                      .inputs = ports.inputs.described().data(),
                      .output_count = ports.outputs.size(),
                      .outputs = ports.outputs.described().data(),
                      .inplace_pair_count = compiled->inplace_pairs.size(),
                      .inplace_pairs = compiled->inplace_pairs.data(),
                      .description = plan.description().c_str()});
  });
}

kerf_status kerf_compiled_partition_get_step_info(const kerf_compiled_partition* compiled,
                                                  size_t index, kerf_step_info* info) {
  return guarded([&] {
    const StepFacts& step =
        item_at(required(compiled, "compiled").compiled->plan.steps(), index, "step");
    const size_t first = compiled->first_op_of_step[index];
    write_step_info(info, step, std::span(compiled->step_op_ids).subspan(first, step.ops.size()));
  });
}

kerf_status kerf_compiled_partition_get_states(const kerf_compiled_partition* compiled,
                                               kerf_state_list** list) {
  return guarded([&] {
    kerf_state_list*& result = required(list, "list");
    result = new kerf_state_list(required(compiled, "compiled").states);
  });
}

kerf_status kerf_compiled_partition_get_logical_tensor(const kerf_compiled_partition* compiled,
                                                       uint64_t tensor_id,
                                                       kerf_logical_tensor* tensor) {
  return guarded([&] {
    required(tensor, "tensor") = required(compiled, "compiled").ports.described(tensor_id);
  });
}

kerf_status kerf_compiled_partition_execute(const kerf_compiled_partition* compiled,
                                            kerf_stream* stream, const kerf_tensor* const* inputs,
                                            size_t input_count, const kerf_tensor* const* outputs,
                                            size_t output_count,
                                            const kerf_execute_options* options) {
  return guarded([&] {
    const Plan& plan = required(compiled, "compiled").compiled->plan;
    if (required(stream, "stream").engine.device != compiled->device) {
      fail(KERF_INVALID_ARGUMENT, "the stream belongs to the engine ", stream->engine.device,
           ", but the partition was compiled for ", compiled->device);
    }
    require_array(inputs, input_count, "inputs");
    require_array(outputs, output_count, "outputs");
    const kerf_execute_options chosen = read_options(options, "options");
    const std::span<std::byte> scratch = callers_scratch(chosen, plan);

    const std::scoped_lock in_order(stream->running);
    Arguments& arguments = stream->arguments;
    compiled->ports.bind({inputs, input_count}, {outputs, output_count}, scratch, &compiled->device,
                         arguments);
    const auto run = [&](Timeline* timeline) {
      if (Queue* queue = stream->queue.get()) {
        const Queue::Execution execution(*queue, compiled->compiled);
        return plan.submit(*queue, arguments.inputs.data(), arguments.outputs.data(),
                           scratch.empty() ? queue->scratch(plan.scratch_bytes()) : scratch.data(),
                           compiled->constants, timeline);
      }
      if (scratch.empty()) stream->scratch.grow(stream->engine.allocator, plan.scratch_bytes());
      plan.run(arguments.inputs.data(), arguments.outputs.data(),
               scratch.empty() ? stream->scratch.data() : scratch.data(), compiled->constants,
               timeline);
    };
    if (chosen.profile == nullptr) return run(nullptr);
    chosen.profile->record(compiled->device, plan.steps().size(), run);
  });
}
