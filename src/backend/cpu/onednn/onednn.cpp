#include "backend/cpu/onednn/onednn.hpp"

#include <algorithm>

#include "backend/cpu/loop/map_step.hpp"
#include "backend/cpu/onednn/advantage.hpp"
#include "backend/cpu/onednn/post_ops.hpp"
#include "backend/cpu/onednn/problem.hpp"
#include "backend/cpu/onednn/thread_count.hpp"
#include "backend/cpu/threads.hpp"

namespace kerf::impl::cpu::onednn {
namespace {

// A way to run a node. Finding one adds nothing to the schedule.
struct Solution {
  Problem problem;
  std::optional<PostOps> post_ops;  // or else a map finishes the f32 result
  dnnl::primitive_desc primitive;
  dnnl::reorder::primitive_desc packing;  // empty if the weights are read where they are
  dnnl::primitive code;
  dnnl::primitive packing_code;
};

bool is_acceptable(const dnnl::primitive_desc& primitive, DataType source) {
  if (!primitive || !is_optimized(primitive)) return false;
  // The older 8-bit multiply of x86 saturates at 16 bits.
  return !is_quantized(source) || this_processor().is_arm ||
         is_named(primitive, {"vnni", "avx10", "amx"});
}

// Many of oneDNN's kernels keep offsets in 32 bits.
bool fits_offsets(const Node& node) {
  constexpr int64_t kMostElements = INT32_MAX / sizeof(float);
  const View& last = node.operands.size() > 1 ? node.operands[1] : node.operands[0];
  return std::max({element_count(node.space), node.operands[0].count(),
                   without_broadcast(last).count()}) <= kMostElements;
}

dnnl::fpmath_mode allowed_rounding(const MathMode& math, DataType source,
                                   bool has_quantized_weights) {
  // Quantised weights stand for numbers of the source's type.
  if (has_quantized_weights && source == DataType::bf16) return dnnl::fpmath_mode::bf16;
  if (has_quantized_weights && source == DataType::f16) return dnnl::fpmath_mode::f16;
  if (has_quantized_weights && !math.apply_to_int) return dnnl::fpmath_mode::strict;
  switch (math.mode) {
    case KERF_MATH_BF16:
      return dnnl::fpmath_mode::bf16;
    case KERF_MATH_F16:
      return dnnl::fpmath_mode::f16;
    case KERF_MATH_TF32:
      return dnnl::fpmath_mode::tf32;
    case KERF_MATH_ANY:
      return dnnl::fpmath_mode::any;
    default:
      return dnnl::fpmath_mode::strict;
  }
}

dnnl::primitive_attr user_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::primitive_attr attributes_of(const Solution& solution, const MathMode& math) {
  const Problem& problem = solution.problem;
  dnnl::primitive_attr attributes = user_scratchpad();
  const bool decompresses = !problem.parameters.empty();
  if (problem.weights && is_floating(problem.source.type)) {
    attributes.set_fpmath_mode(allowed_rounding(math, problem.source.type, decompresses),
                               decompresses);
  }
  if (decompresses) problem.describe_parameters(attributes);
  if (problem.source_zero_point != 0) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  if (solution.post_ops) attributes.set_post_ops(solution.post_ops->chain);
  return attributes;
}

// oneDNN runs a convolution whose kernel covers the image as a matmul over whole images. That may
// ask for the weights in another order than the source's, and then pairs the wrong elements.
bool has_channels_within_taps(const Desc& weights) {
  const dnnl::memory::dims dims = weights.get_dims();
  const dnnl::memory::dims strides = weights.get_strides();
  for (size_t axis = 2; axis < strides.size(); ++axis) {
    if (dims[1] > 1 && dims[axis] > 1 && strides[axis] < strides[1]) return false;
  }
  return true;
}

// Fills in the descriptors of the primitive and the packing.
bool find_descriptors(Solution& solution, const Program& program, const Node& node) {
  const Problem& problem = solution.problem;
  Operand result = problem.result;
  if (solution.post_ops) result.type = node.outputs[0].type;
  // oneDNN's f32 convolution rounds to bf16 with an instruction that the processor may lack.
  const bool narrows_f32 = problem.source.type == DataType::f32 && result.type == DataType::bf16;
  if (narrows_f32 && this_processor().isa < Isa::avx512_bf16) return false;
  solution.primitive = problem.find_primitive(problem, result.desc(),
                                              attributes_of(solution, math_mode_of(program, node)));
  if (!is_acceptable(solution.primitive, problem.source.type)) return false;
  if (node.as<Convolution>() != nullptr && is_named(solution.primitive, {"amx"})) {
    // It takes the tiles for any other result than f32, even where it has no kernel for an f32
    // source, and then fails or reads past the source.
    if (problem.source.type == DataType::f32 && result.type != DataType::f32) return false;
    // The older kernel for tiles spreads NaN beyond a window.
    if (is_floating(problem.source.type) && !is_named(solution.primitive, {"brg"})) return false;
  }
  // The kernel for dilated depthwise convolutions in f16 misreads the inputs of post-ops.
  const bool has_inputs = solution.post_ops && !solution.post_ops->inputs.empty();
  if (has_inputs && problem.source.type == DataType::f16 &&
      is_named(solution.primitive, {"jit_dw"}))
    return false;
  if (!problem.weights) return true;
  const Desc given = problem.weights->desc();
  const Desc wanted = solution.primitive.weights_desc();
  if (is_named(solution.primitive, {"ip:"}) && !has_channels_within_taps(wanted)) return false;
  if (given == wanted) return true;
  if (wanted.get_format_kind() != dnnl::memory::format_kind::blocked) return false;
  solution.packing = {engine(), given, engine(), wanted, user_scratchpad(), /*allow_empty=*/true};
  return static_cast<bool>(solution.packing);
}

// oneDNN accepts some descriptors whose code it then cannot generate.
bool complete(Solution& solution, const Program& program, const Node& node) {
  if (!find_descriptors(solution, program, node)) return false;
  solution.code = try_generate(solution.primitive);
  if (solution.code && solution.packing) solution.packing_code = try_generate(solution.packing);
  return solution.code && (!solution.packing || solution.packing_code);
}

std::optional<Solution> solve(const Program& program, const Node& node, DataType type) {
  std::optional<Problem> problem = state_problem(program, node, type);
  if (!problem || problem->result.shape.rank() > DNNL_MAX_NDIMS) return std::nullopt;
  Solution solution{*problem, as_post_ops(node, problem->result)};
  if (solution.post_ops && complete(solution, program, node)) return solution;
  solution = {std::move(*problem)};
  if (complete(solution, program, node)) return solution;
  return std::nullopt;
}

std::string describe(const Desc& desc) {
  const auto list = [](const dnnl::memory::dims& sizes) {
    return Dims(sizes.begin(), sizes.end());
  };
  return concat("type ", static_cast<int>(desc.get_data_type()), " ", list(desc.get_dims()),
                " strides ", list(desc.get_strides()), " blocks ", list(desc.get_inner_blks()),
                " of ", list(desc.get_inner_idxs()));
}

// Packed integer weights end in sums that compensate for the source's sign and zero point. A
// descriptor does not tell which, so the format names their cause.
std::string format_of(const Solution& solution) {
  const Problem& problem = solution.problem;
  std::string format = concat("onednn from ", describe(solution.packing.src_desc()), " to ",
                              describe(solution.packing.dst_desc()));
  if (!is_quantized(problem.source.type)) return format;
  return concat(format, " for ", problem.source.type,
                problem.source_zero_point != 0 ? " with a zero point" : "", " on ",
                solution.primitive.impl_info_str());
}

View pack(Schedule& schedule, const Solution& solution, const View& weights) {
  const dnnl::reorder::primitive_desc& packing = solution.packing;
  const Desc from = packing.src_desc();
  const Desc to = packing.dst_desc();
  Node node{.primitive = Pack{format_of(solution)},
            .operands = {weights},
            .space = {static_cast<int64_t>(to.get_size())}};
  View packed =
      schedule.add_buffer(DataType::u8, node.space, schedule.program().is_constant(weights));
  node.outputs = {packed};
  Job job = make_primitive_job(
      std::move(node), packing, solution.packing_code,
      {argument_at(DNNL_ARG_FROM, from, weights), argument_at(DNNL_ARG_TO, to, packed)});
  job.kernel = "pack for onednn";
  schedule.add_auxiliary(std::move(job));
  return packed;
}

// The node's epilogue as a map over `sums`.
Node epilogue_of(const Node& node, const View& sums) {
  Node map{.space = node.space, .inputs = node.inputs, .outputs = node.outputs};
  map.expr.results = map.expr.import(node.expr, node.expr.results, [&](TermId term) {
    return node.expr[term].opcode == Opcode::accumulator ? map.read(sums) : kNoTerm;
  });
  return map;
}

void add_jobs(Schedule& schedule, const Node& node, const Solution& solution) {
  const Problem& problem = solution.problem;
  Node product = node;
  product.operands.clear();
  std::vector<Argument> arguments;
  const auto add_operand = [&](int id, const Desc& desc, const View& view) {
    product.operands.push_back(view);
    arguments.push_back(argument_at(id, desc, view));
  };
  add_operand(DNNL_ARG_SRC, problem.source.desc(), problem.source.make_dense(schedule));
  if (problem.weights) {
    const View weights = problem.weights->make_dense(schedule);
    add_operand(DNNL_ARG_WEIGHTS, solution.primitive.weights_desc(),
                solution.packing ? pack(schedule, solution, weights) : weights);
  }
  for (const Operand& parameter : problem.parameters) {
    add_operand(parameter.id, parameter.desc(), parameter.make_dense(schedule));
  }
  if (solution.post_ops) {
    for (const Operand& input : solution.post_ops->inputs) {
      arguments.push_back(argument_at(input.id, input.desc(), input.view));
    }
  } else {
    const bool constant = std::ranges::all_of(
        node.operands, [&](const View& view) { return schedule.program().is_constant(view); });
    product.expr = {};
    product.expr.results = {product.expr.accumulator()};
    product.inputs.clear();
    product.outputs = {schedule.add_buffer(DataType::f32, node.space, constant)};
  }
  const View result = product.outputs[0];
  arguments.push_back(argument_at(DNNL_ARG_DST, solution.primitive.dst_desc(), result));
  Job job = make_primitive_job(std::move(product), solution.primitive, solution.code,
                               std::move(arguments), problem.source_zero_point);
  job.flop_type = is_quantized(problem.source.type) ? DataType::s8 : problem.source.type;
  if (solution.post_ops) return schedule.add(std::move(job));
  schedule.add_auxiliary(std::move(job));
  schedule.add(make_map_job(epilogue_of(node, result), schedule.machine()));
}

}  // namespace

std::string fingerprint() {
  const dnnl::version_t& version = *dnnl::version();
  return concat("oneDNN ", version.major, ".", version.minor, ".", version.patch, " ", version.hash,
                " isa ", static_cast<int>(dnnl_get_effective_cpu_isa()));
}

bool try_schedule(Schedule& schedule, const Node& node, KernelChoice choice) {
  const bool is_known = node.as<MatMul>() != nullptr || node.as<Convolution>() != nullptr ||
                        node.as<Pool>() != nullptr;
  if (choice == KernelChoice::own || !is_known || !can_set_thread_count()) return false;
  // oneDNN's own limit on instructions belongs to the whole process, so Kerf never sets it.
  const Isa limit = schedule.machine().isa;
  if (limit < std::min(machine_isa(), this_processor().isa) || !fits_offsets(node)) return false;
  const Program& program = schedule.program();
  const bool forced = choice == KernelChoice::onednn;
  if (!forced && !has_advantage(program, node, this_processor())) return false;

  const ThreadCount threads(threads_for(work_of(node) / (2 * kMaxLanes), element_count(node.space),
                                        schedule.machine().threads));
  const DataType type = node.operands[0].type;
  try {
    std::optional<Solution> solution = solve(program, node, type);
    // Narrow groups win by so much that a copy in f32 is worth making.
    if (!solution && type != DataType::f32 && (forced || has_narrow_groups(node))) {
      solution = solve(program, node, DataType::f32);
    }
    if (solution) add_jobs(schedule, node, *solution);
    return solution.has_value();
  } catch (const dnnl::error& error) {
    fail_with(error);
  }
}

}  // namespace kerf::impl::cpu::onednn
