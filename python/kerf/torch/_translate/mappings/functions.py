"""Functions of one element: activations, their gradients, and those built from Kerf's."""

import functools
import math
from collections.abc import Callable

from ..builder import Builder
from ..values import Number, Value
from .arithmetic import promoted, scaled, truncated
from .registry import maps


def _direct(kind: str, b: Builder, x: Value) -> Value:
    x = x.to(b.out.dtype)
    return (x if x.is_floating else x.widened()).apply(kind)


for _name, _kind in {
    "abs": "Abs",
    "cos": "Cos",
    "erf": "Erf",
    "exp": "Exp",
    "hardswish": "HardSwish",
    "log": "Log",
    "mish": "Mish",
    "neg": "Neg",
    "reciprocal": "Reciprocal",
    "rsqrt": "Rsqrt",
    "sigmoid": "Sigmoid",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
}.items():
    maps(_name)(functools.partial(_direct, _kind))


def _rounded(kind: str, b: Builder, x: Value) -> Value:
    return x.apply(kind) if x.is_floating else x


for _name in ("ceil", "floor", "round"):
    maps(_name)(functools.partial(_rounded, _name.title()))


@maps("trunc")
def trunc(b: Builder, x: Value) -> Value:
    return truncated(x) if x.is_floating else x


@maps("sign sgn")
def sign(b: Builder, x: Value) -> Value:
    x = x.widened()
    return (x > 0).to(x.dtype) - (x < 0)


@maps("isnan")
def is_nan(b: Builder, x: Value) -> Value:
    return x.is_nan()


@maps("isinf")
def is_infinite(b: Builder, x: Value) -> Value:
    return abs(x).equals(math.inf) if x.is_floating else x.is_nan()


@maps("relu")
def relu(b: Builder, x: Value) -> Value:
    return x.apply("ReLU") if x.is_floating else x.widened().binary("Maximum", 0)


def _gelu_mode(approximate: str) -> str:
    return "gelu_tanh" if approximate == "tanh" else "gelu_erf"


@maps("gelu")
def gelu(b: Builder, x: Value, approximate: str) -> Value:
    return x.apply("GELU", mode=_gelu_mode(approximate))


@maps("gelu_backward")
def gelu_backward(b: Builder, gradient: Value, x: Value, approximate: str) -> Value:
    return x.apply("GELUBackward", gradient.to(x.dtype), mode=_gelu_mode(approximate))


@maps("threshold_backward")
def threshold_backward(b: Builder, gradient: Value, x: Value, threshold: Number) -> Value:
    return (x.widened() <= threshold).select(0, gradient)


@maps("leaky_relu")
def leaky_relu(b: Builder, x: Value, slope: Number) -> Value:
    if isinstance(slope, int | float):
        return x.apply("LeakyReLU", alpha=float(slope))
    x = x.widened()
    return (x > 0).select(x, x * slope)


@maps("elu")
def elu(b: Builder, x: Value, alpha: float, scale: Number, input_scale: Number) -> Value:
    x = x.widened()
    if input_scale == 1:
        return scaled(x.apply("Elu", alpha=alpha), scale)
    return scaled((x > 0).select(x, expm1(x * input_scale) * alpha), scale)


@maps("hardsigmoid")
def hard_sigmoid(b: Builder, x: Value) -> Value:
    return x.apply("HardSigmoid", alpha=1 / 6, beta=0.5)


@maps("softplus")
def softplus(b: Builder, x: Value, beta: float, threshold: Number) -> Value:
    x = x.widened()
    return (scaled(x, beta) > threshold).select(x, x.apply("SoftPlus", beta=beta))


def _formula(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Maps an op to a function of f32 tensors."""

    def register(function: Callable[..., Value]) -> Callable[..., Value]:
        maps(name)(lambda b, *operands: function(*promoted(b, *operands)))
        return function

    return register


def _is_negative(x: Value) -> Value:
    """True for -0 too."""
    return (x < 0) | (x.apply("Reciprocal") < 0)


def _with_sign_of(x: Value, magnitude: Value) -> Value:
    return _is_negative(x).select(-magnitude, magnitude)


@_formula("silu")
def silu(x: Value) -> Value:
    return x * x.apply("Sigmoid")


def _logarithm(x: Value, base: int, lowest: float, highest: float) -> Value:
    """Exact at powers of the base, since users round the result to count bits or digits.

    The bounds are the exponents of the powers that f32 holds as normal numbers.
    """
    scale = 1 / math.log(base)
    whole = (x.apply("Log") * scale).apply("Round").apply("Clamp", min=lowest, max=highest)
    unit = x.builder.tensor(base, x.dtype).binary("Power", whole)
    return whole + (x / unit).apply("Log") * scale


@_formula("log2")
def log2(x: Value) -> Value:
    return _logarithm(x, 2, -126.0, 127.0)


@_formula("log10")
def log10(x: Value) -> Value:
    return _logarithm(x, 10, -37.0, 38.0)


@_formula("exp2")
def exp2(x: Value) -> Value:
    return x.builder.tensor(2, x.dtype).binary("Power", x)


@_formula("log1p")
def log1p(x: Value) -> Value:
    # The quotient makes up for the rounding of 1 + x.
    rounded = x + 1
    corrected = rounded.apply("Log") * (x / (rounded - 1))
    return (rounded.equals(1) | x.equals(math.inf)).select(x, corrected)


@_formula("expm1")
def expm1(x: Value) -> Value:
    half = (x * 0.5).apply("Tanh")
    return (abs(x) < 1).select((half + half) / (1 - half), x.apply("Exp") - 1)


@_formula("tan")
def tan(x: Value) -> Value:
    return x.apply("Sin") / x.apply("Cos")


@_formula("cosh")
def cosh(x: Value) -> Value:
    # exp(x) overflows before cosh(x) does.
    root = (abs(x) * 0.5).apply("Exp")
    half = root * 0.5 * root
    return half + 0.25 / half


@_formula("sinh")
def sinh(x: Value) -> Value:
    return x.apply("Tanh") * cosh(x)


@_formula("asinh")
def asinh(x: Value) -> Value:
    size = abs(x)
    square = x * x
    near = log1p(size + square / ((square + 1).apply("Sqrt") + 1))
    return _with_sign_of(x, (size > 2**12).select(size.apply("Log") + math.log(2), near))


@_formula("acosh")
def acosh(x: Value) -> Value:
    excess = x - 1
    near = log1p(excess + excess.apply("Sqrt") * (x + 1).apply("Sqrt"))
    return (x > 2**12).select(x.apply("Log") + math.log(2), near)


@_formula("atanh")
def atanh(x: Value) -> Value:
    size = abs(x)
    return _with_sign_of(x, log1p((size + size) / (1 - size)) * 0.5)


def _atan_up_to_1(x: Value) -> Value:
    # Halving the angle leaves at most tan(pi / 8), where nine terms of the series are enough.
    x = x / ((x * x + 1).apply("Sqrt") + 1)
    square = x * x
    series = square * (2 / 17)
    for power in range(7, 0, -1):
        series = (series + (-1) ** power * 2 / (2 * power + 1)) * square
    return (series + 2) * x


def _angle(rise: Value, run: Value) -> Value:
    """In the first quadrant."""
    low, high = rise.binary("Minimum", run), rise.binary("Maximum", run)
    angle = _atan_up_to_1(rise.equals(run).select(rise > 0, low / high, rise.dtype))
    return (rise > run).select(math.pi / 2 - angle, angle)


@_formula("atan2")
def atan2(y: Value, x: Value) -> Value:
    angle = _angle(abs(y), abs(x))
    return _with_sign_of(y, _is_negative(x).select(math.pi - angle, angle))


@_formula("atan")
def atan(x: Value) -> Value:
    return _with_sign_of(x, _angle(abs(x), x.builder.tensor(1, x.dtype)))


def _other_leg(x: Value) -> Value:
    return ((1 - x) * (x + 1)).apply("Sqrt")


@_formula("asin")
def asin(x: Value) -> Value:
    return _with_sign_of(x, _angle(abs(x), _other_leg(x)))


@_formula("acos")
def acos(x: Value) -> Value:
    return atan2(_other_leg(x), x)
