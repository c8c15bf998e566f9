#include "executable/plan_cache.hpp"

#include <algorithm>

#include "compiler/constant_store.hpp"

namespace kerf::impl {
namespace {

// Without a limit from the caller, plans may take this much, and constants as much again beside
// the weights, which very different shapes may want in different formats.
constexpr size_t kDefaultRoom = size_t{128} << 20;
constexpr size_t kDefaultWeightFormats = 3;

std::string_view bytes_in(PlanKey key) {
  return {reinterpret_cast<const char*>(key.data()), key.size_bytes()};
}

}  // namespace

PlanCache::Pointer PlanCache::find(PlanKey key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(bytes_in(key));
  if (found == by_key_.end()) return nullptr;
  ++counts_.hits;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

PlanCache::Pointer PlanCache::insert(std::initializer_list<PlanKey> keys, const Pointer& plan,
                                     bool is_new) {
  const std::scoped_lock lock(mutex_);
  if (is_new) ++counts_.misses;
  auto found = by_key_.end();
  for (const PlanKey key : keys) {
    if (found == by_key_.end()) found = by_key_.find(bytes_in(key));
  }
  Entries added;
  const auto place = found != by_key_.end() ? found->second : added.insert(added.end(), {plan});
  Entry& entry = *place;
  const size_t old_keys = entry.keys.size();
  try {
    for (const PlanKey name : keys) {
      if (by_key_.contains(bytes_in(name))) continue;
      by_key_.emplace(bytes_in(entry.keys.emplace_back(name.begin(), name.end())), place);
    }
  } catch (...) {
    for (; entry.keys.size() > old_keys; entry.keys.pop_back())
      by_key_.erase(bytes_in(entry.keys.back()));
    throw;
  }
  if (!added.empty()) {
    plan_bytes_ += plan->body->footprint;
    most_constant_bytes_ = std::max(most_constant_bytes_, plan->body->constant_bytes);
  }
  entries_.splice(entries_.begin(), added.empty() ? entries_ : added, place);
  return entry.plan;
}

size_t PlanCache::capacity() const {
  if (setting_.options.cache_bytes != 0) return setting_.options.cache_bytes;
  return 2 * kDefaultRoom + kDefaultWeightFormats * most_constant_bytes_;
}

size_t PlanCache::constant_bytes() const { return constant_store().family_bytes(setting_.family); }

PlanCache::Pointer PlanCache::remove_one() {
  const std::scoped_lock lock(mutex_);
  const bool too_many = setting_.options.cache_bytes == 0 && plan_bytes_ > kDefaultRoom;
  if (entries_.empty() || (!too_many && plan_bytes_ + constant_bytes() <= capacity())) {
    return nullptr;
  }
  auto oldest = std::prev(entries_.end());
  if (oldest != entries_.begin() && oldest->plan.get() == last_to_run_) --oldest;
  if (oldest == entries_.begin()) return nullptr;
  for (const std::vector<int64_t>& key : oldest->keys) by_key_.erase(bytes_in(key));
  Pointer plan = std::move(oldest->plan);
  entries_.erase(oldest);
  plan_bytes_ -= plan->body->footprint;
  return plan;
}

void PlanCache::trim() {
  // Each is destroyed outside the lock, and before the next is chosen, since it frees constants.
  while (remove_one() != nullptr) continue;
}

std::vector<PlanCache::Pointer> PlanCache::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Pointer> plans;
  for (const Entry& entry : entries_) plans.push_back(entry.plan);
  return plans;
}

CacheStatistics PlanCache::statistics() const {
  const std::scoped_lock lock(mutex_);
  CacheStatistics result = counts_;
  result.capacity_bytes = capacity();
  result.used_bytes = plan_bytes_ + constant_bytes();
  result.entry_count = entries_.size();
  return result;
}

}  // namespace kerf::impl
