// Finds the items of a long list by id.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

#include "ir/logical_tensor.hpp"

namespace kerf::impl {

using Positions = std::unordered_map<uint64_t, size_t>;

// Of the first item with each id.
template <class Item, class Id = decltype(&LogicalTensor::id)>
Positions positions_in(const std::vector<Item>& items, Id id = &LogicalTensor::id) {
  Positions positions;
  for (size_t at = 0; at < items.size(); ++at) positions.emplace(std::invoke(id, items[at]), at);
  return positions;
}

}  // namespace kerf::impl
