#include "compiler/compile.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "compiler/fusion_report.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/stages/dump.hpp"
#include "compiler/stages/stages.hpp"

namespace kerf::impl {
namespace {

std::string describe(std::span<const LogicalTensor> ports) {
  std::vector<std::string> lines;
  for (const LogicalTensor& port : ports) lines.push_back(concat(port, "\n"));
  std::ranges::sort(lines);
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

std::string cache_key(const CompileRequest& request, const Target& target) {
  const MathMode& math = request.subgraph.math;
  return concat("engine ", static_cast<int>(request.engine_kind), " ", request.backend.name(),
                " threads ", target.threads, " features ", target.features, "\nlarge ",
                static_cast<int>(request.force_large_partition), " math ",
                static_cast<int>(math.mode), " ", static_cast<int>(math.apply_to_int), "\ninputs\n",
                describe(request.inputs), "outputs\n", describe(request.outputs), "ops\n",
                canonical_text(request.subgraph));
}

// The nodes name their ops by position among the caller's, although the stages may drop or add
// some.
Lowered optimize_ops_and_lower(const CompileRequest& request, Removals* removals = nullptr) {
  const Subgraph& given = request.subgraph;
  if (given.pipeline.ops_are_optimized || request.force_large_partition) {
    return lower(given, request.inputs, request.outputs);
  }
  Subgraph subgraph = given;
  const Offer* offer = &request.backend.offer();
  optimize_ops(subgraph, {&offer, 1}, removals);
  Lowered lowered = lower(subgraph, request.inputs, request.outputs);
  std::unordered_map<uint64_t, int32_t> positions;
  for (const Op& op : given.ops) positions.emplace(op.id, positions.size());
  for (Node& node : lowered.program.nodes) {
    const auto found = positions.find(subgraph.ops[node.ops.front()].id);
    node.ops = found != positions.end() ? OpPositions{found->second} : OpPositions{};
  }
  for (InputWrite& write : lowered.program.writes) {
    write.op = positions.at(subgraph.ops[write.op].id);
  }
  return lowered;
}

Target target_of(const CompileRequest& request) {
  Target target = request.backend.target();
  target.fuses = !request.force_large_partition;
  return target;
}

std::shared_ptr<const Compiled> compile_for(const CompileRequest& request, const Target& target) {
  const PipelineSettings& settings = request.subgraph.pipeline;
  Lowered lowered = optimize_ops_and_lower(request);
  optimize(lowered.program, request.backend, target.fuses, settings,
           request.backend.offer().passes);
  dump_program(lowered.program, settings, request.backend.name());
  Plan plan(std::move(lowered.program), number_layouts(lowered.inputs, lowered.outputs),
            request.backend, target, request.force_large_partition);
  return std::make_shared<const Compiled>(Compiled{std::move(lowered.inputs),
                                                   std::move(lowered.outputs), std::move(plan),
                                                   &request.backend, target.fuses});
}

}  // namespace

PortLayouts number_layouts(std::span<const LogicalTensor> inputs,
                           std::span<const LogicalTensor> outputs) {
  std::map<std::tuple<int, Dims, Dims>, int> numbers;
  const auto number = [&](const LogicalTensor& port) {
    if (port.property == Property::host_scalar) return PortLayouts::kNeverShared;
    const View view = make_view(kNoBuffer, port.type, port.dims, concrete_strides(port));
    const std::tuple layout(bits_of(port.type), view.dims, view.strides);
    return numbers.emplace(layout, numbers.size()).first->second;
  };
  PortLayouts layouts;
  for (const LogicalTensor& port : inputs) {
    if (port.property == Property::host_scalar)
      layouts.host_scalars.push_back(layouts.inputs.size());
    layouts.inputs.push_back(number(port));
  }
  for (const LogicalTensor& port : outputs) layouts.outputs.push_back(number(port));
  return layouts;
}

std::shared_ptr<const Compiled> compile(const CompileRequest& request) {
  const auto* outside = dynamic_cast<const OutsideBackend*>(&request.backend);
  if (outside != nullptr) return outside->compile(request);
  return compile_for(request, target_of(request));
}

std::shared_ptr<const Compiled> compile(const CompileRequest& request, CompileCache& cache) {
  if (request.backend.offer().is_outside) return compile(request);
  const Target target = target_of(request);
  std::string key = cache_key(request, target);
  if (request.subgraph.pipeline.dump_folder.empty()) {
    if (std::shared_ptr<const Compiled> found = cache.find(key)) return found;
  }

  std::shared_ptr<const Compiled> compiled = compile_for(request, target);
  const size_t bytes = sizeof(Compiled) + compiled->plan.footprint() +
                       (compiled->inputs.size() + compiled->outputs.size()) * sizeof(LogicalTensor);
  cache.insert(std::move(key), compiled, bytes);
  return compiled;
}

FusionReport report_fusion(const CompiledSubgraph& source) {
  const Compiled& compiled = source.compiled;
  FusionReport report;
  if (compiled.backend == nullptr) return report;
  const Backend& backend = *compiled.backend;
  Subgraph subgraph = source.subgraph;
  subgraph.pipeline.dump_folder.clear();
  const CompileRequest request{subgraph, source.inputs,   source.outputs,
                               backend,  KERF_ENGINE_CPU, !compiled.fuses};
  Program program = optimize_ops_and_lower(request, &report.removals).program;
  FusionLog log(true);
  optimize(program, backend, compiled.fuses, subgraph.pipeline, backend.offer().passes, &log);
  for (const Node& node : program.nodes) {
    if (!program.is_constant(node.outputs[0])) continue;
    report.constant_ops.insert(node.ops.begin(), node.ops.end());
  }
  report.unfused = log.unfused_pairs(program);
  return report;
}

}  // namespace kerf::impl
