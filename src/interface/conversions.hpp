// Between the C API's structs and the library's, where more than one handle needs it.
#pragma once

#include <kerf/kerf.h>

#include <span>
#include <vector>

#include "compiler/cache_statistics.hpp"
#include "compiler/step_facts.hpp"
#include "interface/boundary.hpp"

namespace kerf::impl {

// For an index that the caller gave.
template <class Item>
const Item& item_at(const std::vector<Item>& items, size_t index, const char* what) {
  if (index >= items.size()) {
    fail(KERF_INVALID_ARGUMENT, "there is no ", what, " ", index, " among ", items.size());
  }
  return items[index];
}

inline void write_step_info(kerf_step_info* info, const StepFacts& step,
                            std::span<const uint64_t> op_ids) {
  write_info(info, {.kernel = step.kernel.c_str(),
                    .auxiliary = step.auxiliary ? 1 : 0,
                    .flop_type = static_cast<kerf_data_type>(step.flop_type),
                    .flops = step.flops,
                    .bytes_read = step.bytes_read,
                    .bytes_written = step.bytes_written,
                    .op_count = op_ids.size(),
                    .op_ids = op_ids.data(),
                    .rank = step.space.size(),
                    .dims = step.space.data()});
}

inline void write_cache_info(kerf_cache_info* info, const CacheStatistics& statistics) {
  write_info(info, {.capacity_bytes = statistics.capacity_bytes,
                    .used_bytes = statistics.used_bytes,
                    .entry_count = statistics.entry_count,
                    .hits = statistics.hits,
                    .misses = statistics.misses});
}

}  // namespace kerf::impl
