"""Arithmetic, comparisons and logic, with PyTorch's type promotion."""

import functools
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Unsupported, is_whole
from ..values import Number, Operand, Value, computing_type
from .registry import maps
from .spelled_gelu import as_gelu

Real = int | float


def _tier_and_type(operand: Operand) -> tuple[int, torch.dtype]:
    if isinstance(operand, Value):
        return (2 if operand.dims else 1), operand.dtype
    if isinstance(operand, bool):
        return 0, torch.bool
    return 0, torch.int64 if is_whole(operand) else torch.get_default_dtype()


def _category(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point or dtype.is_complex else int(dtype != torch.bool)


def common_type(*operands: Operand) -> torch.dtype:
    """A 0-d tensor, and below it a number, counts only if it is of a higher category."""
    ranked = [_tier_and_type(operand) for operand in operands]
    best = max((_category(dtype), tier) for tier, dtype in ranked)
    types = [dtype for tier, dtype in ranked if (_category(dtype), tier) == best]
    return functools.reduce(torch.promote_types, types)


def promoted(b: Builder, *operands: Operand) -> list[Value]:
    """As PyTorch computes with them. Numbers keep their precision beside 16-bit tensors."""
    dtype = b.out.dtype
    wide = computing_type(dtype)

    def convert(operand: Operand) -> Value:
        is_scalar = not isinstance(operand, Value) or not operand.dims
        if dtype.is_floating_point and is_scalar:
            return b.tensor(operand, wide)
        return b.tensor(operand, dtype).to(wide)

    return [convert(operand) for operand in operands]


def scaled(x: Value, factor: Number) -> Value:
    return x if factor == 1 else x * factor


def _binary(b: Builder, kind: str, x: Operand, y: Operand, **attrs: Any) -> Value:
    alike = all(isinstance(it, Value) and it.dtype == b.out.dtype for it in (x, y))
    if alike and b.out.is_floating:
        return b.tensor(x, b.out.dtype).binary(kind, y, **attrs)
    left, right = promoted(b, x, y)
    return left.binary(kind, right, **attrs)


def _sum(b: Builder, kind: str, x: Operand, y: Operand, alpha: Number) -> Value:
    # Attention's masks are known by positions that still count.
    shifts = is_whole(y) and alpha == 1 and b.out.dtype == torch.int64
    if shifts and isinstance(x, Value) and (first := x.counts_from()) is not None:
        return b.iota(x.count, first + y if kind == "Add" else first - y).reshape(x.dims)
    if alpha == 1:
        return _binary(b, kind, x, y)
    left, right = promoted(b, x, y)
    return left.binary(kind, right * alpha)


@maps("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: Number) -> Value:
    return _sum(b, "Add", x, y, alpha)


@maps("sub.Tensor sub.Scalar")
def subtract(b: Builder, x: Operand, y: Operand, alpha: Number) -> Value:
    return _sum(b, "Subtract", x, y, alpha)


@maps("rsub.Tensor rsub.Scalar")
def subtract_from(b: Builder, x: Operand, y: Operand, alpha: Number) -> Value:
    return _sum(b, "Subtract", y, x, alpha)


@maps("mul.Tensor mul.Scalar")
def multiply(b: Builder, x: Operand, y: Operand) -> Value:
    return as_gelu(_binary(b, "Multiply", x, y))


def _check_divisor(b: Builder, y: Operand) -> None:
    if b.checked and not b.out.is_floating and not (isinstance(y, int) and 0 < abs(y) < 256):
        b.fail_if(b.tensor(y, b.out.dtype).equals(0), RuntimeError, "ZeroDivisionError")


def truncated(x: Value) -> Value:
    return (x < 0).select(x.apply("Ceil"), x.apply("Floor"))


@maps("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def divide(b: Builder, x: Operand, y: Operand, rounding: str | None = None) -> Value:
    _check_divisor(b, y)
    quotient = _binary(b, "FloorDivide" if rounding == "floor" else "Divide", x, y)
    return truncated(quotient) if rounding == "trunc" and quotient.is_floating else quotient


@maps("floor_divide")
def floor_divide(b: Builder, x: Operand, y: Operand) -> Value:
    return divide(b, x, y, "floor")


def _remainder(mode: str, b: Builder, x: Operand, y: Operand) -> Value:
    _check_divisor(b, y)
    return _binary(b, "Remainder", b.tensor(x, b.out.dtype), b.tensor(y, b.out.dtype), mode=mode)


maps("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(
    functools.partial(_remainder, "floor")
)
maps("fmod.Tensor fmod.Scalar")(functools.partial(_remainder, "trunc"))


def power(x: Value, exponent: Operand) -> Value:
    """With PyTorch's short cuts, which are faster than C's pow and differ at -0 and -inf."""
    if isinstance(exponent, Real):
        if exponent in (1, 2, 3):
            return functools.reduce(Value.__mul__, [x] * int(exponent))
        if x.is_floating and exponent in (-1, -2):
            return power(x, -exponent).apply("Reciprocal")
        if x.is_floating and exponent in (0.5, -0.5):
            return x.apply("Sqrt" if exponent > 0 else "Rsqrt")
    return x.binary("Power", exponent)


@maps("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def raise_to(b: Builder, x: Operand, y: Operand) -> Value:
    base, exponent = promoted(b, b.tensor(x, b.out.dtype), y)
    return power(base, exponent if isinstance(y, Value) else y)


@maps("maximum")
def maximum(b: Builder, x: Operand, y: Operand) -> Value:
    return _binary(b, "Maximum", x, y)


@maps("minimum")
def minimum(b: Builder, x: Operand, y: Operand) -> Value:
    return _binary(b, "Minimum", x, y)


@maps("clamp clamp.Tensor clamp_min clamp_min.Tensor hardtanh")
def clamp(b: Builder, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    if x.is_floating and isinstance(low, Real) and isinstance(high, Real) and low <= high:
        return x.apply("Clamp", min=float(low), max=float(high))
    (result,) = promoted(b, x)
    for kind, bound in (("Maximum", low), ("Minimum", high)):
        # Unlike other operands, a bound does not wrap around.
        if isinstance(bound, Real) and not b.out.is_floating and b.out.dtype != torch.bool:
            limits = torch.iinfo(b.out.dtype)
            bound = min(max(bound, limits.min), limits.max)
        if bound is not None:
            result = result.binary(kind, *promoted(b, bound))
    return result


@maps("clamp_max clamp_max.Tensor")
def clamp_above(b: Builder, x: Value, high: Operand) -> Value:
    return clamp(b, x, None, high)


@maps("addcmul")
def add_product(b: Builder, x: Value, y: Value, z: Value, factor: Number) -> Value:
    x, y, z = promoted(b, x, y, z)
    return x + scaled(y, factor) * z


@maps("addcdiv")
def add_quotient(b: Builder, x: Value, y: Value, z: Value, factor: Number) -> Value:
    x, y, z = promoted(b, x, y, z)
    return x + scaled(y, factor) / z


def _compare(kind: str, b: Builder, x: Value, y: Operand) -> Value:
    # Masks spell "every query" so, and without it they need no axis for the queries.
    if kind == "GreaterEqual" and y == 0 and x.counts_from() == 0:
        return b.full(x.dims, True, torch.bool)
    dtype = common_type(x, y)
    dtype = torch.int32 if dtype == torch.int16 else dtype
    return x.to(dtype).compare(kind, b.tensor(y, dtype))


for _name, _kind in {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "Less",
    "le": "LessEqual",
    "gt": "Greater",
    "ge": "GreaterEqual",
}.items():
    maps(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_compare, _kind))


def _logical(kind: str, b: Builder, x: Value, y: Operand) -> Value:
    left, right = x.to(torch.bool), b.tensor(y, torch.bool)
    for one, other in ((left, right), (right, left)):
        if one.number() == (kind == "LogicalAnd"):
            return other.expand(b.out.dims)
    return left.binary(kind, right)


def _bitwise(kind: str, b: Builder, x: Value, y: Operand) -> Value:
    if b.out.dtype != torch.bool:
        raise Unsupported("Kerf has bitwise ops only for booleans")
    return _logical(kind, b, x, y)


for _name in ("and", "or", "xor"):
    _kind = f"Logical{_name.title()}"
    maps(f"logical_{_name}")(functools.partial(_logical, _kind))
    maps(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar")(functools.partial(_bitwise, _kind))


@maps("logical_not")
def logical_not(b: Builder, x: Value) -> Value:
    return ~x.to(torch.bool)


@maps("bitwise_not")
def bitwise_not(b: Builder, x: Value) -> Value:
    return ~x if x.dtype == torch.bool else -1 - x.widened()


@maps("where.self")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return condition.to(torch.bool).select(x, y, b.out.dtype)


@maps("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(b: Builder, x: Value, mask: Value, filler: Operand) -> Value:
    return mask.select(filler, x, x.dtype)
