// Part of <kerf/kerf.hpp>: the caches of plans and constants.
#ifndef KERF_CPP_CACHE_HPP
#define KERF_CPP_CACHE_HPP

#include <kerf/cpp/base.hpp>

namespace kerf {

using cache_info = kerf_cache_info;

// Zero switches the cache off.
inline void set_cache_capacity(cache which, std::size_t bytes) {
  check(kerf_cache_set_capacity(kerf_cache(which), bytes));
}
inline cache_info get_cache_info(cache which) {
  return detail::query_info<cache_info>(kerf_cache_get_info, kerf_cache(which));
}
inline void clear_cache(cache which) { check(kerf_cache_clear(kerf_cache(which))); }
// Call it after changing a constant's data and before the next execution that reads it.
inline void invalidate_constants(const void* data, std::size_t bytes) {
  check(kerf_constant_cache_invalidate(data, bytes));
}

}  // namespace kerf

#endif  // KERF_CPP_CACHE_HPP
