#include "backend/cpu/cpu_backend.hpp"

#include <omp.h>

#include <algorithm>

#include "backend/cpu/attention/attention.hpp"
#include "backend/cpu/bands.hpp"
#include "backend/cpu/gemm/products.hpp"
#include "backend/cpu/gemm/winograd_step.hpp"
#include "backend/cpu/indexing/indexing.hpp"
#include "backend/cpu/kernel_choice.hpp"
#include "backend/cpu/loop/map_step.hpp"
#include "backend/cpu/onednn/onednn.hpp"
#include "backend/cpu/product_sums_step.hpp"
#include "backend/cpu/resample_step.hpp"
#include "backend/cpu/slab/slab_step.hpp"
#include "backend/cpu/window_step.hpp"

namespace kerf::impl {
namespace cpu {
namespace {

void schedule_node(Schedule& schedule, const Node& node) {
  if (node.as<Map>() != nullptr && try_schedule_product_sums(schedule, node)) return;
  if (node.as<Map>() != nullptr) return schedule.add(make_map_job(node, schedule.machine()));
  if (node.as<Gather>() != nullptr) return schedule.add(make_gather_job(node, schedule.machine()));
  if (node.as<Scatter>() != nullptr)
    return schedule.add(make_scatter_job(node, schedule.machine()));
  if (node.as<Scan>() != nullptr) return schedule.add(make_scan_job(node, schedule.machine()));
  if (node.as<Ranking>() != nullptr)
    return schedule.add(make_ranking_job(node, schedule.machine()));
  if (node.as<Attention>() != nullptr) return schedule_attention(schedule, node);
  if (node.as<Resample>() != nullptr) return schedule_resample(schedule, node);
#ifdef KERF_WITH_ONEDNN
  if (onednn::try_schedule(schedule, node, kernel_choice())) return;
#endif
  if (node.as<Pool>() != nullptr || is_depthwise(node)) return schedule_window(schedule, node);
  if (node.as<MatMul>() != nullptr) return schedule_matmul(schedule, node);
  schedule_convolution(schedule, node);
}

class CpuBackend final : public Backend {
 public:
  std::string_view name() const override { return "cpu"; }
  const Offer& offer() const override { return cpu_offer(); }
  Target target() const override {
    return {omp_get_max_threads(),
            concat(allowed_isa(), " ", kernel_choice(), winograd_is_allowed() ? "" : " direct")};
  }

  std::string fingerprint() const override {
    std::string text = concat("machine ", machine_isa(), ", kernels ", target().features);
#ifdef KERF_WITH_ONEDNN
    text += concat(", ", onednn::fingerprint());
#endif
    return text;
  }

  bool takes(const Program& /*program*/, const Node& node) const override {
    if (node.as<Map>() != nullptr) return true;
    // An epilogue's threads could meet in one byte.
    if (std::ranges::any_of(node.outputs, [](const View& view) { return bits_of(view.type) < 8; }))
      return false;
    if (node.as<Attention>() != nullptr) return attention_takes(node);
    const bool is_product = node.as<MatMul>() != nullptr || node.as<Convolution>() != nullptr;
    return !is_product || gemm_takes(node);
  }

  std::vector<Job> schedule(Program& program, const Target& target) const override {
    Schedule schedule(program, {allowed_isa(), target.threads});
    const auto takes = [&](const ScoreChain& chain) { return target.fuses && slab_takes(chain); };
    for (const NodeOrChain& work : with_score_chains(program, takes)) {
      if (const auto* chain = std::get_if<ScoreChain>(&work)) {
        schedule.add(make_slab_job(*chain, schedule.machine()));
      } else {
        schedule_node(schedule, *std::get<const Node*>(work));
      }
    }
    if (!target.fuses) return schedule.take_jobs();
    return join_into_bands(program, schedule.take_jobs(), schedule.machine());
  }
};

}  // namespace
}  // namespace cpu

const Backend& cpu_backend() {
  // Never destroyed, so that Kerf still works in the destructors of the caller's static objects.
  static const auto* const backend = new cpu::CpuBackend;
  return *backend;
}

}  // namespace kerf::impl
