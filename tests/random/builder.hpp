// What the recipes build a random graph with.
#pragma once

#include "case/case.hpp"
#include "case/types.hpp"
#include "data/random.hpp"

namespace benchdnn::random {

using Type = kerf_data_type;
using Tensors = std::vector<Tensor>;
using Attributes = std::map<std::string, Attribute>;

inline constexpr Type kInferred = KERF_TYPE_UNKNOWN;
inline constexpr Type kF32 = KERF_TYPE_F32;
inline constexpr Type kS32 = KERF_TYPE_S32;
inline constexpr Type kS64 = KERF_TYPE_S64;
inline constexpr Type kBoolean = KERF_TYPE_BOOLEAN;

inline int64_t rank_of(const Tensor& x) { return std::ssize(x.dims); }
inline int64_t count_of(const Tensor& x) { return element_count(x.dims); }
inline bool is_real(Type type) { return format_of(type).is_float() && !format_of(type).is_f8(); }

// Unlike the standard distributions, it draws the same numbers with every library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(random_bits(seed)) {}

  // Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_bits(state_++) % (high - low + 1));
  }
  float real(double low, double high) {
    return static_cast<float>(low + (high - low) * uniform(random_bits(state_++)));
  }
  bool chance(double probability) { return uniform(random_bits(state_++)) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  Dims permutation(int64_t count);

 private:
  uint64_t state_;
};

// How a graph's input may be given.
enum class Role : uint8_t {
  kData,       // in any layout, and sometimes constant
  kWeights,    // likewise, but mostly constant
  kState,      // variable, with distinct elements
  kShapeList,  // dense, since the driver fills it with a list
};

class Builder : public Dice {
 public:
  explicit Builder(uint64_t seed);

  // ---- Choices ----

  // A size that keeps a tensor of `others` times as many elements within the graph's limit.
  int64_t dim(int64_t others = 1);
  int64_t nonzero_dim(int64_t others = 1) { return std::max<int64_t>(dim(others), 1); }
  Dims dims(int64_t rank, int64_t others = 1);
  // Dims that broadcast to these.
  Dims narrowed(Dims dims);
  // Counts the axis from the end half of the time.
  int64_t spelled(int64_t axis, int64_t rank) { return chance(0.5) ? axis : axis - rank; }
  // Mostly the same throughout a graph.
  Type real_type();
  // Whether to stray here from the form that a fusion expects.
  bool misses() { return chance(miss_rate_); }
  int64_t most_elements() const { return most_elements_; }

  // ---- Tensors and ops ----

  Tensor input(Type type, const Dims& dims, Role role = Role::kData);
  Tensor weights(Type type, const Dims& dims) { return input(type, dims, Role::kWeights); }
  // Without a producer or a role, for a nested graph.
  Tensor parameter(const Tensor& like);
  Tensor literal(Type type, float value);
  Tensor add(const std::string& kind, const Tensors& inputs, Attributes attributes = {},
             Type type = kInferred);
  // An output without a rank gets the dims that Kerf infers, which the reference checks later.
  Tensors add_op(Op op);
  Tensors add_many(const std::string& kind, const Tensors& inputs, Attributes attributes,
                   const std::vector<Type>& types);
  // Makes it a result, by listing it or by an End. Does nothing in a nested graph.
  void mark(const Tensor& x);
  // Does nothing where the rules allow no Assign.
  void assign(const Tensor& target, const Tensor& value);
  // The ops that `fill` adds, and the results that it returns.
  Nested nest(const Tensors& parameters, const std::function<Tensors()>& fill);
  int depth() const { return depth_; }

  // ---- What is known ----

  // The tensors that later ops may read: those produced, and the inputs that were offered.
  const Tensors& values() const { return values_; }
  Tensor offer(const Tensor& x) { return values_.emplace_back(x); }
  bool is_input(const Tensor& x) const { return roles_.contains(x.id); }
  // A rough guess at its elements, by which recipes keep clear of overflow.
  double magnitude(const Tensor& x) const;

  // Chooses the layouts and properties of the ports.
  Case finish();

 private:
  uint64_t new_id();
  double guess_magnitude(const Op& op) const;
  Dims strides(const Tensor& x, bool may_overlap);

  Case graph_;
  Tensors values_;
  std::map<uint64_t, Role> roles_;
  std::map<uint64_t, double> magnitudes_;
  std::set<uint64_t> assigned_;
  Dims sizes_;
  int64_t most_elements_ = 0;
  int64_t latest_dim_ = 2;
  double empty_rate_;
  double miss_rate_;
  double layout_rate_;
  Type real_type_;
  uint64_t next_id_;
  int depth_ = 0;
};

}  // namespace benchdnn::random
