"""Reductions, running sums, ordering and the softmax."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Dim, Unsupported
from ..values import Number, Value
from .arithmetic import power
from .indexing import gather_elements
from .registry import maps

Axes = Sequence[int] | int | None


def _axes(x: Value, axes: Axes) -> list[int]:
    """None and the empty list both name all."""
    axes = [axes] if isinstance(axes, int) else axes
    return sorted({x.axis(axis) for axis in axes}) if axes and x.dims else list(range(x.rank))


def _total(x: Value, axes: list[int], keep: bool = True) -> Value:
    if x.is_floating:
        return x.reduce("ReduceSum", axes, keep)
    # Kerf's reductions are floating, but its running sums are exact.
    x = x.widened()
    for axis in axes:
        if x.dims[axis] == 0:
            x = x.builder.full(x.dims_with(axis, 1), 0, x.dtype)
        x = x.apply("CumSum", axis=axis).narrow(axis, x.dims[axis] - 1, 1)
    return x


@maps("sum sum.dim_IntList")
def total(b: Builder, x: Value, axes: Any = None, keep: bool = False, *_: Any) -> Value:
    axes = None if isinstance(axes, torch.dtype) else axes
    return _total(x.to(b.out.dtype), _axes(x, axes), keep)


@maps("mean mean.dim")
def mean(b: Builder, x: Value, axes: Any = None, keep: bool = False, *_: Any) -> Value:
    axes = None if isinstance(axes, torch.dtype) else axes
    return x.to(b.out.dtype).reduce("ReduceMean", _axes(x, axes), keep)


@maps("prod prod.dim_int")
def product(b: Builder, x: Value, axis: Any = None, keep: bool = False, *_: Any) -> Value:
    if not b.out.is_floating:
        raise Unsupported("Kerf has no product of integers")
    axis = None if isinstance(axis, torch.dtype) else axis
    return x.to(b.out.dtype).reduce("ReduceProd", _axes(x, axis), keep)


def _position(side: str, x: Value, axis: int) -> Value:
    dims = x.dims_with(axis, 1)
    return x.builder.op(f"Arg{side}", [x], dims, torch.int64, axis=axis, keep_dims=True)


def _extreme(side: str, b: Builder, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    axes = _axes(x, axes)
    if x.dtype not in (torch.int32, torch.int64):
        return (x if x.is_floating else x.to(torch.float32)).reduce(f"Reduce{side}", axes, keep)
    for axis in axes:
        x = gather_elements(x, axis, _position(side, x, axis))
    return x


def _extreme_position(side: str, b: Builder, x: Value, axis: int | None, keep: bool) -> Value:
    if axis is None or not x.dims:
        return _position(side, x.flatten(), 0)
    return _position(side, x, x.axis(axis))


def _extreme_and_position(
    side: str, b: Builder, x: Value, axis: int, keep: bool
) -> tuple[Value, Value]:
    return _extreme(side, b, x, axis, keep), _extreme_position(side, b, x, axis, keep)


for _name in ("max", "min"):
    maps(f"a{_name} {_name}")(functools.partial(_extreme, _name.title()))
    maps(f"arg{_name}")(functools.partial(_extreme_position, _name.title()))
    maps(f"{_name}.dim")(functools.partial(_extreme_and_position, _name.title()))


@maps("any any.dim any.dims")
def any_(b: Builder, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    axes = [] if axes == [] else _axes(x, axes)
    return x.to(torch.bool).to(torch.float32).reduce("ReduceSum", axes, keep) > 0


@maps("all all.dim all.dims")
def all_(b: Builder, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return ~any_(b, ~x.to(torch.bool), axes, keep)


@maps("var_mean.correction")
def variance_and_mean(
    b: Builder, x: Value, axes: Axes, correction: Number | None, keep: bool
) -> tuple[Value, Value]:
    x, axes = x.widened(), _axes(x, axes)
    middle = x.reduce("ReduceMean", axes)
    squares = power(x - middle, 2)
    if correction == 0:
        return squares.reduce("ReduceMean", axes), middle
    count = b.tensor(math.prod(x.dims[axis] for axis in axes), x.dtype)
    freedom = (count - (1 if correction is None else correction)).binary("Maximum", 0)
    return squares.reduce("ReduceSum", axes) / freedom, middle


@maps("var.correction")
def variance(b: Builder, x: Value, axes: Axes, correction: Number | None, keep: bool) -> Value:
    return variance_and_mean(b, x, axes, correction, keep)[0]


@maps("std_mean.correction")
def deviation_and_mean(b: Builder, *arguments: Any) -> tuple[Value, Value]:
    spread, middle = variance_and_mean(b, *arguments)
    return spread.apply("Sqrt"), middle


@maps("std.correction")
def deviation(b: Builder, *arguments: Any) -> Value:
    return deviation_and_mean(b, *arguments)[0]


@maps("linalg_vector_norm")
def norm(b: Builder, x: Value, order: Number, axes: Axes, *_: Any) -> Value:
    if not isinstance(order, int | float):
        raise Unsupported("its order must not be symbolic")
    size, axes = abs(x.widened()), _axes(x, axes)
    kinds = {1: "ReduceSum", 2: "ReduceL2", math.inf: "ReduceMax", -math.inf: "ReduceMin"}
    if order in kinds:
        return size.reduce(kinds[order], axes)
    if order == 0:
        return size.to(torch.bool).to(size.dtype).reduce("ReduceSum", axes)
    return power(power(size, order).reduce("ReduceSum", axes), 1 / order)


@maps("_cdist_forward")
def distances(b: Builder, x: Value, y: Value, order: float, *_: Any) -> Value:
    return norm(b, x.widened().unsqueeze(-2) - y.widened().unsqueeze(-3), order, -1)


@maps("cumsum")
def running_sum(b: Builder, x: Value, axis: int, *_: Any) -> Value:
    return x.to(b.out.dtype).widened().at_least_1d().apply("CumSum", axis=axis)


@maps("topk")
def top(b: Builder, x: Value, count: Dim, axis: int, largest: bool, *_: Any) -> list[Value]:
    x = x.at_least_1d()
    dims = x.dims_with(x.axis(axis), count)
    results = [Value(b, x.dtype, dims), Value(b, torch.int64, dims)]
    b.ops("TopK", [x], results, k=count, axis=axis, largest=bool(largest))
    return results


@maps("sort")
def sort(b: Builder, x: Value, axis: int, descending: bool) -> list[Value]:
    return top(b, x, x.at_least_1d().dims[axis], axis, descending)


@maps("sort.stable")
def stable_sort(b: Builder, x: Value, stable: Any, axis: int, descending: bool) -> list[Value]:
    return sort(b, x, axis, descending)


def _softmax(kind: str, b: Builder, x: Value, axis: int, *_: Any, **attrs: Any) -> Value:
    return x.to(b.out.dtype).at_least_1d().apply(kind, axis=axis, **attrs)


maps("_softmax")(functools.partial(_softmax, "SoftMax"))
maps("_safe_softmax")(functools.partial(_softmax, "SoftMax", mode="inf_as_zero"))
maps("_log_softmax")(functools.partial(_softmax, "LogSoftmax"))


def _softmax_backward(
    kind: str, b: Builder, gradient: Value, y: Value, axis: int, *_: Any
) -> Value:
    return gradient.at_least_1d().apply(kind, y.to(gradient.dtype).at_least_1d(), axis=axis)


maps("_softmax_backward_data")(functools.partial(_softmax_backward, "SoftMaxBackward"))
maps("_log_softmax_backward_data")(functools.partial(_softmax_backward, "LogSoftmaxBackward"))
