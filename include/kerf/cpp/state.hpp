// Part of <kerf/kerf.hpp>: the inputs that Assign ops write into.
#ifndef KERF_CPP_STATE_HPP
#define KERF_CPP_STATE_HPP

#include <kerf/cpp/base.hpp>
#include <vector>

namespace kerf {

enum class conflict {
  none = KERF_CONFLICT_NONE,
  ordered = KERF_CONFLICT_ORDERED,
  copied = KERF_CONFLICT_COPIED,
};

// See kerf_state_info.
struct state_info {
  std::uint64_t tensor_id = 0;
  std::uint64_t value_id = 0;
  std::uint64_t op_id = 0;
  kerf::conflict conflict = kerf::conflict::none;
  bool in_place = false;
  std::vector<std::uint64_t> reader_ids;
  std::string description;
};

namespace detail {

template <class Function, class... Arguments>
std::vector<state_info> read_states(Function function, Arguments... arguments) {
  const handle<kerf_state_list, kerf_state_list_destroy> list(
      query<kerf_state_list*>(function, arguments...));
  std::vector<state_info> all(query<std::size_t>(kerf_state_list_get_size, list.get()));
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto raw = query_info<kerf_state_info>(kerf_state_list_get_info, list.get(), i);
    all[i] = {raw.tensor_id,     raw.value_id,
              raw.op_id,         conflict(raw.conflict),
              raw.in_place != 0, {raw.reader_ids, raw.reader_ids + raw.reader_count},
              raw.description};
  }
  return all;
}

}  // namespace detail

}  // namespace kerf

#endif  // KERF_CPP_STATE_HPP
