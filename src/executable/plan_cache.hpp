// An executable's plans by their shapes, least recently used out first.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/cache_statistics.hpp"
#include "executable/stage.hpp"
#include "interface/ports.hpp"

namespace kerf::impl {

// An executable for one set of shapes.
struct ShapePlan {
  std::shared_ptr<const Setting> setting;
  std::unique_ptr<const PlannedStage> body;  // the bound constants are its last inputs
  Ports ports;
  std::vector<kerf_symbol_value> symbols;
  std::vector<kerf_inplace_pair> inplace_pairs;
  std::vector<size_t> step_engines;
  mutable std::atomic<bool> has_run = false;

  const std::vector<StageRecord>& records() const { return body->records; }
  // On the first engine, at any alignment.
  size_t scratch_bytes() const {
    const auto found = body->scratch_bytes.find(0);
    const size_t bytes = found != body->scratch_bytes.end() ? found->second : 0;
    return bytes == 0 ? 0 : bytes + kBufferAlignment - 1;
  }
};

using PlanKey = std::span<const int64_t>;

// Thread-safe.
class PlanCache {
 public:
  using Pointer = std::shared_ptr<const ShapePlan>;

  explicit PlanCache(const Setting& setting) : setting_(setting) {}

  // It allocates nothing.
  Pointer find(PlanKey key);
  // The keys all mean the same. Returns the plan that one of them has already, if there is one.
  Pointer insert(std::initializer_list<PlanKey> keys, const Pointer& plan, bool is_new);
  // It has packed constants that the next plan will want, and so stays until another has run.
  void note_run(const ShapePlan& plan) {
    if (last_to_run_.load(std::memory_order_relaxed) != &plan) last_to_run_ = &plan;
  }
  // Drops plans until the limit holds.
  void trim();
  CacheStatistics statistics() const;
  std::vector<Pointer> all() const;

 private:
  struct Entry {
    Pointer plan;
    std::vector<std::vector<int64_t>> keys;
  };
  using Entries = std::list<Entry>;

  size_t capacity() const;
  size_t constant_bytes() const;
  // Null if the limit holds, or if no plan may go.
  Pointer remove_one();

  const Setting& setting_;
  mutable std::mutex mutex_;
  Entries entries_;  // the latest first
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
  std::atomic<const ShapePlan*> last_to_run_ = nullptr;
  size_t plan_bytes_ = 0;
  size_t most_constant_bytes_ = 0;  // of one plan
  CacheStatistics counts_;
};

}  // namespace kerf::impl
