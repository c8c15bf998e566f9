// The softmax as terms, for the op that lowers to them and the back ends that recognise them.
#pragma once

#include <limits>

#include "ir/term.hpp"

namespace kerf::impl {

// Along the reduced axes. With `inf_as_zero`, a row of -inf gives 0 for both results.
class SoftmaxTerms {
 public:
  SoftmaxTerms(Term scores, bool inf_as_zero)
      : inf_as_zero_(inf_as_zero), peak_(apply(Opcode::reduce_max, scores)) {
    const Term all_masked = inf_as_zero ? is_all_masked() : Term(0.0F);
    if (inf_as_zero) peak_ = select(all_masked, 0.0F, peak_);
    weight_ = apply(Opcode::exp, scores - peak_);
    total_ = apply(Opcode::reduce_sum, weight_);
    if (inf_as_zero) total_ = select(all_masked, 1.0F, total_);
  }

  Term probability() const { return weight_ * (1.0F / total_); }
  Term log_sum_exp() const {
    const Term sum = peak_ + apply(Opcode::log, total_);
    return inf_as_zero_ ? sum : select(is_all_masked(), peak_, sum);
  }

 private:
  Term is_all_masked() const { return equal(peak_, -std::numeric_limits<float>::infinity()); }

  bool inf_as_zero_;
  Term peak_;
  Term weight_ = 0.0F;
  Term total_ = 0.0F;
};

}  // namespace kerf::impl
