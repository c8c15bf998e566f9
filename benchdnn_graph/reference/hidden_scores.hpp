// Follows the scores that a mask of positions hides. A library may leave those out of the sums
// that come after, so that a NaN or an infinity there does not spread.
#pragma once

#include <map>
#include <set>

#include "reference/call.hpp"

namespace benchdnn {

class HiddenScores {
 public:
  // Learns from an op and its exact first output.
  void follow(const Op& op, const Array& output);
  // Makes the call leave out what is hidden, if it is a sum over scores.
  void skip_in(Call& call) const;

 private:
  std::set<uint64_t> positions_;      // the tensors that derive from a GenIndex
  std::map<uint64_t, Array> hidden_;  // 1 where the tensor's element is hidden
};

}  // namespace benchdnn
