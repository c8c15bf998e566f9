// Seeded random programs of every primitive.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "passes/sketch.hpp"

namespace kerf::impl {

// Every step takes f32 values from those made so far, mostly the latest, and adds one.
class RandomProgram : public Sketch {
 public:
  explicit RandomProgram(uint32_t seed) : random_(seed) {
    Dims dims(1 + below(4));
    for (int64_t& dim : dims) dim = below(60) == 0 ? 0 : size();
    values_.push_back(fresh(dims));
    for (int steps = 2 + below(14); steps > 0; --steps) {
      const View value = step(pick());
      if (value.count() <= kMaxElements && value.rank() <= 5) values_.push_back(value);
    }
    for (int extra = below(3); extra > 0; --extra) emit(pick());
    emit(values_.back());
  }

 private:
  static constexpr int64_t kMaxElements = 400;

  int below(int64_t bound) { return static_cast<int>(random_() % bound); }
  bool coin() { return below(2) == 0; }
  template <class Choice>
  Choice one_of(std::initializer_list<Choice> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  int64_t size() { return one_of({1, 2, 2, 3, 4, 4, 6}); }
  View pick() { return below(4) != 0 ? values_.back() : values_[below(std::ssize(values_))]; }

  Dims shuffled_axes(int rank) {
    Dims order = identity_order(rank);
    for (int i = 1; i < rank; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }
  Dims some_order(int rank) { return below(4) == 0 ? shuffled_axes(rank) : identity_order(rank); }

  View fresh(const Dims& dims, DataType type = DataType::f32) {
    const Dims order = some_order(dims.rank());
    return permute(input(permuted(dims, order), type, below(3) == 0), inverse_order(order));
  }

  void emit(View value) {
    if (below(6) == 0) value = quantize(value, 0.5F, 1, DataType::s8);
    builder.output(0, value, dense_strides(value.dims, some_order(value.rank())));
  }

  // Something that broadcasts to `dims`.
  View partner(Dims dims) {
    for (int tries = 0; tries < 3; ++tries) {
      const View& old = values_[below(std::ssize(values_))];
      const auto fits = [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; };
      if (std::ranges::equal(old.dims, dims, fits)) return old;
    }
    if (below(5) == 0) return number(one_of({0.0F, 1.0F, 2.0F, -0.5F, 3.0F}));
    if (below(3) == 0) return constant({dims.back()});
    for (int64_t& dim : dims) dim = below(3) == 0 ? 1 : dim;
    return fresh(dims);
  }

  View reshaped(const View& x) {
    if (x.count() == 0) return x;
    Dims dims;
    int64_t left = x.count();
    for (int axes = below(4); axes > 0; --axes) {
      const int64_t dim = size();
      if (left % dim != 0) continue;
      dims.push_back(dim);
      left /= dim;
    }
    dims.insert(dims.begin() + below(dims.rank() + 1), left);
    return builder.reshape(x, dims);
  }

  // The same dims, sometimes by way of other ones.
  View detour(const View& x) {
    if (below(3) != 0) return x;
    const View other = reshaped(x);
    return builder.reshape(coin() ? other : add(other, partner(other.dims)), x.dims);
  }

  View power_of_two_scales(const Dims& dims) {
    std::vector<float> scales(element_count(dims));
    for (float& scale : scales) scale = one_of({0.125F, 0.25F, 0.5F});
    return builder.literal(std::move(scales), dims);
  }

  View quantized_weights(const Dims& dims) {
    const DataType type = one_of({DataType::s8, DataType::s8, DataType::u8, DataType::u4});
    Dims space = dims;
    const bool grouped = dims.rank() == 2 && dims[0] % 2 == 0 && coin();
    if (grouped) space = {dims[0] / 2, 2, dims[1]};
    Dims varying = space;
    for (int axis = 0; axis < space.rank(); ++axis) {
      const bool usual = axis == space.rank() - 1 || (grouped && axis == 0);
      if (below(6) < (usual ? 1 : 5)) varying[axis] = 1;
    }
    std::vector<View> parameters{coin() ? power_of_two_scales(varying) : fresh(varying)};
    if (below(3) == 0) parameters.push_back(fresh(varying, DataType::u4));
    const View weights = dequantize(builder.reshape(fresh(dims, type), space), parameters);
    return builder.reshape(below(4) == 0 ? cast(weights, DataType::f32) : weights, dims);
  }

  View requantized(const View& x) {
    const float zero_point = one_of({0.0F, 3.0F});
    const View narrow =
        quantize(x, one_of({0.25F, 0.75F}), zero_point, one_of({DataType::u8, DataType::s8}));
    return dequantize(narrow, {number(0.25F), number(zero_point)});
  }

  View product(const View& x) {
    if (x.rank() < 2) return x;
    if (below(6) == 0) return matmul(x, transpose(x));
    Dims dims = coin() ? Dims{0, 0} : x.dims;
    dims.end()[-2] = x.dims.back();
    dims.back() = coin() ? x.dims.back() : size();
    if (below(3) == 0) return matmul(coin() ? requantized(x) : x, quantized_weights(dims));
    const View bias = fresh({dims.back()});
    return builder.matmul(x, fresh(dims), coin() ? &bias : nullptr, DataType::f32);
  }

  View windowed(const View& x) {
    if (x.rank() != 4) return product(x);
    if (below(3) == 0) {
      const Pool pool{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}, static_cast<Pool::Kind>(below(3))};
      return builder.pool(x, pool, x.dims, DataType::f32);
    }
    const Dims dims{3, 3, x.dims.back(), size()};
    const View bias = fresh({dims.back()});
    if (coin()) return convolution(x, fresh(dims), &bias);
    const View source = requantized(x);
    return convolution(source, quantized_weights(dims), &bias);
  }

  View attention(const View& queries) {
    if (queries.rank() < 2) return queries;
    const int last = queries.rank() - 1;
    Dims dims = queries.dims;
    for (int axis = 0; axis < last - 1; ++axis) dims[axis] = below(3) == 0 ? 1 : dims[axis];
    dims[last - 1] = coin() ? dims[last - 1] : size();
    const View keys = fresh(dims);
    View scores = below(5) == 0 ? transpose(matmul(keys, transpose(queries)))
                                : matmul(queries, transpose(keys));
    if (coin()) scores = mul(scores, partner(Dims{1}));
    if (coin()) scores = add(scores, partner(scores.dims));
    if (coin()) scores = causal(scores, number(-HUGE_VALF));
    if (below(8) == 0) values_.push_back(binary(Opcode::max, scores, number(-2)));
    const View detoured = detour(scores);
    const int axis = below(5) == 0 ? below(last + 1) : last;
    View probabilities = softmax(detoured, axis, coin());
    if (below(8) == 0) values_.push_back(probabilities);
    if (below(4) == 0) probabilities = cast(probabilities, DataType::f32);
    if (below(8) == 0) probabilities = builder.reshape(transpose(probabilities), scores.dims);
    dims[last] = size();
    return matmul(probabilities, fresh(dims));
  }

  View elementwise(const View& x) {
    using enum Opcode;
    if (below(4) == 0) return unary(one_of({neg, abs, tanh, sigmoid}), x);
    if (below(8) == 0) return binary(div, x, coin() ? number(4) : constant({x.dims.back()}));
    const Opcode opcode = one_of({add, add, sub, sub, mul, mul, max, less});
    const View other = partner(x.dims);
    return coin() ? binary(opcode, x, other) : binary(opcode, other, x);
  }

  View reduction(const View& x) {
    const AxisMask axes = coin() ? axis_bit(x.rank() - 1) : 1 + below(axis_bit(x.rank()) - 1);
    const bool sum = coin() || x.count() == 0;
    View total = reduce(sum ? Opcode::reduce_sum : Opcode::reduce_max, x, axes);
    if (coin()) return total;
    // Unscaled, the last bit of a tanh that is almost 1 would decide later ties.
    return binary(Opcode::sub, x, coin() ? total : mul(unary(Opcode::tanh, total), number(0.713F)));
  }

  View joined(const View& x) {
    const int axis = below(x.rank());
    Dims dims = x.dims;
    dims[axis] = below(3);
    return builder.concatenate({x, coin() ? relu(x) : fresh(dims)}, axis);
  }

  View step(const View& x) {
    const int axis = below(x.rank());
    switch (below(20)) {
        // clang-format off
      case 0: case 1: return reshaped(x);
      case 2: case 3: return permute(x, shuffled_axes(x.rank()));
      case 4: return x.dims[axis] < 2 ? x : slice(x, axis, below(2), x.dims[axis] - 1);
      case 5: return joined(x);
      case 6: case 7: return reduction(x);
      case 8: case 9: return product(x);
      case 10: return windowed(x);
      case 11: return attention(x);
      case 12: return coin() ? requantized(x) : softmax(x, axis);
      case 13: return cast(cast(x, one_of({DataType::s32, DataType::boolean, DataType::s4})), DataType::f32);
      default: return elementwise(x);
        // clang-format on
    }
  }

  std::mt19937 random_;
  std::vector<View> values_;
};

// GoogleTest's seed is 0 unless --gtest_random_seed asks for other programs.
inline uint32_t first_seed() { return static_cast<uint32_t>(GTEST_FLAG_GET(random_seed)) * 10000; }

}  // namespace kerf::impl
