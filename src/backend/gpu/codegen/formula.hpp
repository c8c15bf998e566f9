// Prints a scalar expression, with the loads of its inputs and the stores of its results.
#pragma once

#include <optional>

#include "backend/gpu/codegen/fragment.hpp"

namespace kerf::impl::gpu {

// The opcode on reals. A reduction stands for its step.
std::string apply_to_reals(Opcode opcode, const std::string& a, const std::string& b = "",
                           const std::string& c = "");
std::string sum_of(Domain domain, const std::string& a, const std::string& b);

inline constexpr const char* kNaNText = "as_float(0x7fc00000u)";
// Whether a score that is -inf for a product of NaN is so for every product, and can be.
bool has_mask_that_ignores_products(const Expr& scores);

// In the text that it reads and writes, the lane is `l`.
class Formula {
 public:
  Formula(Writer& writer, const Expr& expr, std::span<const View> inputs, Lanes lanes,
          int64_t steps = 1);

  // The term has been computed, as `value`.
  void bind(TermId term, std::string value) { bound_[term] = std::move(value); }
  void bind_accumulator(const std::string& value);

  // Declares registers for the inputs that the terms need and that have none, and returns these.
  std::vector<int64_t> declare(const std::vector<TermId>& roots);
  // Their scope has ended.
  void forget(const std::vector<int64_t>& inputs);
  void load(const std::vector<int64_t>& inputs, const Coordinates& coordinates,
            const std::string& step = "0");

  // Computes the terms for one lane, and returns their values.
  std::vector<std::string> evaluate(const std::vector<TermId>& roots,
                                    const std::string& step = "0");
  // Computes the terms for every lane, and stores each in its view.
  void write(const std::vector<TermId>& roots, const std::vector<View>& outputs,
             const Coordinates& coordinates, const std::string& step = "0");

 private:
  std::vector<bool> to_compute(const std::vector<TermId>& roots) const;
  std::string compute(TermId term, const std::vector<std::string>& values) const;

  Writer& writer_;
  const Expr& expr_;
  std::span<const View> inputs_;
  Lanes lanes_;
  int64_t steps_;
  std::vector<std::string> bound_;
  std::vector<std::optional<Fragment>> fragments_;
};

// The whole of a node's expression at one place. `accumulator` is its value in lane `l`.
void write_epilogue(Writer& writer, const Node& node, const Coordinates& coordinates, Lanes lanes,
                    const std::string& accumulator = "");

}  // namespace kerf::impl::gpu
