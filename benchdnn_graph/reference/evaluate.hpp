// Runs a case through the driver's own reference, in double precision.
#pragma once

#include <map>

#include "data/buffer.hpp"
#include "reference/array.hpp"

namespace benchdnn {

// By tensor id. They are dense, with the shapes that the reference inferred.
using Results = std::map<uint64_t, Array>;

struct Evaluation {
  Results results;  // no float was ever rounded, except to f8
  std::vector<Results> imitations;
  int64_t elements = 0;  // read and written by all ops in one pass: a measure of the cost
};

inline constexpr int kFirstFurtherSample = 16;

// For each sample number, the reference also imitates a library that fuses nothing: each op has the
// errors of f32 arithmetic and rounds to its output's type. Sample 0 rounds to nearest, and the
// others round at random, each in its own way. From kFirstFurtherSample on, they also take the
// liberties that seldom matter, which doc/testing.md lists.
Evaluation evaluate(const Case& graph, const Buffers& inputs, const std::vector<int>& samples = {});

// The exact outputs of one op.
std::vector<Array> evaluate(const Op& op, std::vector<Array> inputs);

bool reference_knows(const std::string& kind);

}  // namespace benchdnn
