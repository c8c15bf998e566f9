// The one Wildcard that has a meaning here, so that a case can hold an op that the framework runs.
#pragma once

#include <string_view>

#include "case/case.hpp"
#include "reference/array.hpp"

namespace benchdnn {

// A Wildcard of this name gives each input with its elements in reverse row-major order.
inline constexpr std::string_view kReversingName = "reverse";

inline bool is_reversing(const Op& op) {
  return op.kind == "Wildcard" && op.name == kReversingName;
}

inline Array reversed(const Array& array) {
  const int64_t count = array.size();
  return array.reshaped({count}).sliced(0, count - 1, count, -1).reshaped(array.dims());
}

}  // namespace benchdnn
