// What a result should be, how far a correct library may stray from that, and the comparison.
#pragma once

#include "data/buffer.hpp"
#include "reference/array.hpp"

namespace benchdnn {

// How far some values are from the exact ones. An element's relative error is its error over
// |its exact value| + the median magnitude of the tensor.
struct Distance {
  double peak = 0;           // the largest error
  double relative_peak = 0;  // the largest relative error
  double norm = 0;           // the root mean square of the relative errors
  double bias = 0;           // their mean, counted positive away from zero
  bool all_finite = true;    // the figures above leave out the errors that are not
};

struct Verdict {
  State state = State::kPassed;
  int64_t errors = 0;  // elements that are out of tolerance
  int64_t total = 0;
  std::string report;  // one line, with the worst element
};

class Expectation {
 public:
  Expectation(const Tensor& tensor, Array exact);

  // Widens the tolerance to cover one run of the imitating reference.
  void allow(const Array& sample);
  Verdict check(const Buffer& actual) const;
  int64_t size() const { return exact_.size(); }

 private:
  bool accepts_special(int64_t index, double value) const;
  Distance distance_of(const Array& values) const;
  Distance limits() const;
  std::string doubt(const Distance& limit) const;

  uint64_t id_;
  const Format* format_;
  Array exact_;
  double median_ = 1;
  Distance noise_;
  // Where rounding alone turns a result into, or out of, NaN or an infinity: the sample's value.
  std::multimap<int64_t, double> overflows_;
};

// Runs the reference: once exactly, then imitating, as often as is cheap or necessary.
std::map<uint64_t, Expectation> make_expectations(const Case& graph, const Buffers& inputs);
// Adds the imitations with the numbers from `first` up to `end`, and any missing expectation.
// Returns the elements that one pass reads and writes.
int64_t add_imitations(const Case& graph, const Buffers& inputs, int first, int end,
                       std::map<uint64_t, Expectation>& expectations);

}  // namespace benchdnn
