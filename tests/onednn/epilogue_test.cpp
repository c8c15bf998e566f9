#include <algorithm>
#include <cmath>

#include "backend/cpu/isa.hpp"
#include "onednn/trial.hpp"

namespace kerf::impl {
namespace {

using enum DataType;

// Each test runs after a matmul, and after a convolution.
class Epilogue : public OnednnTest, public testing::WithParamInterface<bool> {
 protected:
  static constexpr int64_t kColumns = 37;

  View product(DataType type = f32) {
    const bool convolves = GetParam();
    View x = s.input({2, 5, 6, 32}, type);
    View w = s.constant(convolves ? Dims{3, 3, 32, kColumns} : Dims{32, kColumns},
                        is_floating(type) ? type : s8);
    weights = w;
    if (!is_floating(type)) {
      x = s.dequantize(x, {s.number(1.0F / 16), s.number(3)});
      w = s.dequantize(w, {s.number(1.0F / 16)});
    }
    return convolves ? s.convolution(x, w) : s.matmul(x, w);
  }

  // The bias has NaN and both infinities.
  void check(const View& result, bool as_post_ops) {
    s.output(result);
    Trial trial(s);
    for (int64_t i = 0; zeroes_weights && i < weights.count(); ++i) trial.set(weights, i, 0);
    trial.set(bias, 1, NAN);
    trial.set(bias, 2, INFINITY);
    trial.set(bias, kColumns - 1, -INFINITY);
    EXPECT_TRUE(is_right_on_onednn(trial));
    EXPECT_EQ(trial.jobs().back().kernel.starts_with("onednn"), as_post_ops) << trial.kernels();
    EXPECT_EQ(std::ranges::count(trial.jobs(), false, &Job::auxiliary), 1);
  }

  Sketch s;
  View weights;
  bool zeroes_weights = false;
  View bias = s.input({kColumns});
};

TEST_P(Epilogue, ScaleBiasAndResidualArePostOps) {
  const View scaled = s.add(s.mul(product(), s.input({kColumns})), bias);
  check(s.add(scaled, s.input(scaled.dims)), true);
}

TEST_P(Epilogue, RoundingToBf16IsAPostOp) {
  if (cpu::allowed_isa() < cpu::Isa::avx512_bf16) GTEST_SKIP() << "it needs AVX-512 with bf16";
  check(s.cast(s.add(product(bf16), bias), bf16), true);
}

TEST_P(Epilogue, ReluKeepsNaN) { check(s.relu(s.add(product(), bias)), false); }

TEST_P(Epilogue, OtherBroadcastsAreAMap) {
  check(s.add(s.add(product(), bias), s.input({2, 1, 6, 1})), false);
}

TEST_P(Epilogue, AResidualInF8IsAMap) {
  const View biased = s.add(product(), bias);
  const View residual = s.input(biased.dims, f8_e4m3);
  s.output(s.add(biased, s.cast(residual, f32)));
  EXPECT_TRUE(is_right_on_onednn(Trial(s)));
}

TEST_P(Epilogue, TiesGoToEvenInU8) {
  // The weights are 0, so each result is its bias: a multiple of 1/4.
  zeroes_weights = true;
  check(s.quantize(s.add(product(u8), bias), 0.5F, 101, u8), true);
}

TEST_P(Epilogue, ReluThatSaturationImpliesIsAPostOp) {
  check(s.quantize(s.relu(s.add(product(u8), bias)), 4, 0, u8), true);
}

TEST_P(Epilogue, ReluBeforeAZeroPointTurnsNaNIntoZero) {
  check(s.quantize(s.relu(s.add(product(u8), bias)), 4, 20, u8), false);
}

TEST_P(Epilogue, S8TurnsNaNIntoZero) {
  check(s.quantize(s.add(product(s8), bias), 4, 0, s8), false);
}

INSTANTIATE_TEST_SUITE_P(Onednn, Epilogue, testing::Bool());

}  // namespace
}  // namespace kerf::impl
