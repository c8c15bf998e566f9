// The functions that both the precompiled routines and generated code evaluate, so that they give
// the same bits. The including namespace supplies Floats, its operators and the helpers used here.
// The coefficients are minimax fits on the ranges given.

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLog2E = 1.44269504F;

// The coefficients come lowest power first.
template <class... Rest>
KERF_FORMULA Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return mul_add(polynomial(x, rest...), x, splat(first));
  }
}

// e^x = 2^exponent * (1 + fraction)
struct ExpParts {
  Floats exponent;
  Floats fraction;
};

KERF_FORMULA ExpParts exp_parts(Floats x) {
  // Adding 1.5 * 2^23 rounds to a whole number.
  const Floats shifter = splat(0x1.8p23F);
  const Floats n = mul_add(x, splat(kLog2E), shifter) - shifter;
  // ln 2 in two parts, so that the first product is exact.
  const Floats r = mul_add(n, splat(-1.42860677e-6F), mul_add(n, splat(-0.693145752F), x));
  // (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2.
  const Floats rest =
      polynomial(r, 0.499999982F, 0.166665436F, 0.0416671998F, 0.00836652225F, 0.00138825297F);
  return {n, mul_add(rest, r * r, r)};
}

// Results below the smallest normal number become 0: subnormals stall some processors.
KERF_FORMULA Floats exp(Floats x) {
  const Floats lowest = splat(-87.33F);
  const ExpParts parts = exp_parts(at_most(at_least(x, lowest), splat(89)));
  return choose(x < lowest, splat(0),
                times_power_of_two(parts.fraction + splat(1), parts.exponent));
}

// For |x| < 87.
KERF_FORMULA Floats expm1_in_range(Floats x) {
  const ExpParts parts = exp_parts(x);
  const Floats power = times_power_of_two(splat(1), parts.exponent);
  return mul_add(parts.fraction, power, power - splat(1));
}

KERF_FORMULA Floats expm1(Floats x) {
  const Floats moderate = expm1_in_range(at_most(at_least(x, splat(-20)), splat(20)));
  return choose(splat(20) < x, exp(x), with_sign_of(moderate, x));
}

KERF_FORMULA Floats log(Floats x) {
  constexpr uint32_t kRootOfHalf = 0x3f3504f3;
  const Floats least_normal = splat(std::numeric_limits<float>::min());
  const Floats scaled = choose(x < least_normal, x * splat(0x1p24F), x);
  // x = 2^n * m, with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
  const Floats parts = add_to_bits(scaled, 0x3f800000 - kRootOfHalf);
  const Floats m = add_to_bits(keep_bits(parts, 0x007fffff), kRootOfHalf);
  // In the fraction of 2^16, the high bits of the exponent's field count in ones.
  const Floats n = add_to_bits(high_bits(keep_bits(parts, 0x7f800000)), 0x47800000) -
                   choose(x < least_normal, splat(0x1p16F + 127 + 24), splat(0x1p16F + 127));
  const Floats s = (m - splat(1)) / (m + splat(1));
  const Floats series = s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Floats positive = choose(x < splat(kInfinity), mul_add(n, splat(0.693147181F), series), x);
  return choose(x < splat(0), splat(std::numeric_limits<float>::quiet_NaN()),
                choose(scaled < least_normal, splat(-kInfinity), positive));
}

KERF_FORMULA Floats tanh(Floats x) {
  const Floats size = at_most(magnitude(x), splat(10));
  const Floats grown = expm1_in_range(size + size);
  return with_sign_of(grown / (grown + splat(2)), x);
}

KERF_FORMULA Floats sigmoid(Floats x) { return splat(1) / (splat(1) + exp(splat(0) - x)); }

// 0.5 * (1 + tanh(u)) is sigmoid(2 u).
KERF_FORMULA Floats gelu_tanh(Floats x) {
  return x / (splat(1) + exp(x * polynomial(x * x, -1.59576912F, -0.0713548163F)));
}

// ln erfc(a) for a >= 0. The fit ends at 4, where erfc is under 2e-8; beyond that it only decays.
// It weighs erf's relative error and GELU's absolute one, and leaves them under 1e-7 and 4e-8.
KERF_FORMULA Floats log_erfc(Floats a) {
  return a * polynomial(at_most(a, splat(4)), -1.12837923F, -0.636614084F, -0.102839425F,
                        0.019412756F, -0.000354319956F, -0.0011335325F, 0.000336405647F,
                        -3.43516149e-05F);
}

KERF_FORMULA Floats erf(Floats x) {
  return with_sign_of(expm1_in_range(log_erfc(at_most(magnitude(x), splat(5)))), x);
}

KERF_FORMULA Floats gelu_erf(Floats x) {
  const Floats tail = splat(0.5F) * exp(log_erfc(magnitude(x) * splat(0.707106781F)));
  return x * choose(x < splat(0), tail, splat(1) - tail);
}
