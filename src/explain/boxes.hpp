// The nodes of a picture. A box holds the ops that run together, or one op that is not compiled.
#pragma once

#include <unordered_map>
#include <vector>

#include "explain/explanation.hpp"

namespace kerf::impl {

struct Box {
  size_t partition = KERF_NO_INDEX;
  std::vector<size_t> ops;  // among the explanation's, ascending
  std::vector<const ExplainedStep*> steps;
};

class Boxes {
 public:
  // Unless `parts_constants`, work on constants is in the box of its first reader.
  Boxes(const Explanation& explanation, bool parts_constants);

  const std::vector<Box>& all() const { return boxes_; }
  // The last box that holds the op.
  size_t box_of(size_t op) const { return box_of_[op]; }
  // The op that makes the tensor, by preference in that partition, or KERF_NO_INDEX.
  size_t producer_of(uint64_t tensor_id, size_t partition) const;

 private:
  void add_steps(size_t partition);
  void add_idle_ops(bool parts_constants);
  void put(size_t op, size_t box);

  const Explanation& source_;
  std::vector<Box> boxes_;
  std::vector<size_t> box_of_;
  std::unordered_map<uint64_t, std::vector<size_t>> producers_;
};

}  // namespace kerf::impl
