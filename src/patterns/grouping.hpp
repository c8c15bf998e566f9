// The three policies. Each puts every vertex into one group, and lists the groups in an order that
// can be run. A group has one back end; a vertex without one is alone.
#pragma once

#include <string_view>
#include <vector>

#include "patterns/cuts.hpp"
#include "patterns/dataflow.hpp"

namespace kerf::impl {

inline constexpr std::string_view kSingleOpName = "single_op";
inline constexpr std::string_view kRegionName = "region";

struct Group {
  std::vector<int> vertices;  // ascending
  std::string_view name;
};

// The name of a group that holds only this vertex.
std::string_view name_alone(const OpDataflow& flow, int vertex);

std::vector<Group> group_singly(const OpDataflow& flow, CutNotes& notes);
std::vector<Group> group_by_pattern(const OpDataflow& flow, CutNotes* notes);  // may be null
std::vector<Group> group_into_regions(const OpDataflow& flow, CutNotes& notes);

}  // namespace kerf::impl
