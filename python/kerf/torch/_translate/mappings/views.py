"""Ops that rearrange elements by their arguments alone."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.fx import Node

from .. import effects
from ..builder import Builder
from ..sizes import Dim, Unsupported, larger, smaller, static
from ..values import Number, Value
from .registry import maps


@maps("view _unsafe_view view_copy unsqueeze squeeze squeeze.dim squeeze.dims")
def reshape(b: Builder, x: Value, *_: Any) -> Value:
    return x.reshape(b.out.dims)


@maps("permute")
def permute(b: Builder, x: Value, order: list[int]) -> Value:
    return x.permute(order)


@maps("transpose.int t")
def transpose(b: Builder, x: Value, first: int = 0, second: int = -1) -> Value:
    return x.transpose(first, second)


@maps("expand")
def expand(b: Builder, x: Value, *_: Any) -> Value:
    return x.expand(b.out.dims)


@maps("repeat")
def repeat(b: Builder, x: Value, times: list[Dim]) -> Value:
    single: list[Dim] = []
    repeated: list[Dim] = []
    for count, dim in zip(times, [*[1] * (len(times) - x.rank), *x.dims], strict=True):
        single += [dim] if 1 in (count, dim) else [1, dim]
        repeated += [count * dim] if 1 in (count, dim) else [count, dim]
    return x.reshape(single).expand(repeated).reshape(b.out.dims)


def _first_of_slice(b: Builder, start: Dim | None, dim: Dim) -> Dim:
    if start is None or start == 0:
        return 0
    return smaller(larger(b.from_front(start, dim), 0), dim)


@maps("slice.Tensor")
def slice_(b: Builder, x: Value, axis: int, start: Dim | None, end: Any, step: Dim) -> Value:
    axis = x.axis(axis)
    first = _first_of_slice(b, start, x.dims[axis])
    return x.narrow(axis, first, b.out.dims[axis], *static([step], "step"))


@maps("select.int")
def select(b: Builder, x: Value, axis: int, index: Dim) -> Value:
    axis = x.axis(axis)
    return x.narrow(axis, b.from_front(index, x.dims[axis]), 1)


@maps("split.Tensor split_with_sizes unsafe_split.Tensor unsafe_split_with_sizes")
def split(b: Builder, x: Value, sizes: Any, axis: int) -> list[Value]:
    axis, parts = x.axis(axis), []
    start: Dim = 0
    for like in b.expected:
        parts.append(x.narrow(axis, start, like.dims[axis]))
        start += like.dims[axis]
    return parts


@maps("unbind.int")
def unbind(b: Builder, x: Value, axis: int) -> list[Value]:
    return [x.narrow(x.axis(axis), i, 1) for i in range(len(b.expected))]


@maps("cat")
def concatenate(b: Builder, parts: list[Value], axis: int) -> Value:
    # An empty vector may stand among tensors of any rank.
    parts = [part.to(b.out.dtype) for part in parts if part.dims != (0,)]
    return b.concat(parts, b.out.axis(axis))


@maps("stack")
def stack(b: Builder, parts: list[Value], axis: int) -> Value:
    return concatenate(b, [part.unsqueeze(axis) for part in parts], axis)


@maps("flip")
def flip(b: Builder, x: Value, axes: list[int]) -> Value:
    if not x.dims or not axes:
        return x
    count = len(axes)
    ends = [-1 - x.dims[axis] for axis in axes]
    return x.apply("Slice", axes=axes, starts=[-1] * count, ends=ends, steps=[-1] * count)


def _place(b: Builder, x: Value, part: Value, axis: int, first: Dim, step: Dim) -> Value:
    count = part.dims[axis]
    if step != 1:
        return x.apply("Scatter", b.iota(count, first, step), part, axis=axis)
    after = x.narrow(axis, first + count, x.dims[axis] - first - count)
    return b.concat([x.narrow(axis, 0, first), part, after], axis)


@maps("slice_scatter")
def slice_scatter(
    b: Builder, x: Value, part: Value, axis: int, start: Dim | None, end: Any, step: Dim
) -> Value:
    axis = x.axis(axis)
    return _place(b, x, part.to(x.dtype), axis, _first_of_slice(b, start, x.dims[axis]), step)


@maps("select_scatter")
def select_scatter(b: Builder, x: Value, part: Value, axis: int, index: Dim) -> Value:
    axis = x.axis(axis)
    part = part.to(x.dtype).unsqueeze(axis)
    return _place(b, x, part, axis, b.from_front(index, x.dims[axis]), 1)


def _diagonal_places(b: Builder, columns: Dim, above: int, count: Dim) -> Value:
    return b.iota(count, above if above >= 0 else -above * columns, columns + 1)


def _matrices_last(x: Value, first: int, second: int) -> tuple[Value, list[int]]:
    """With the two axes joined into the last. Also gives the order that brought them there."""
    pair = [x.axis(first), x.axis(second)]
    order = [axis for axis in range(x.rank) if axis not in pair] + pair
    x = x.permute(order)
    return x.reshape([*x.dims[:-2], math.prod(x.dims[-2:])]), order


@maps("diagonal")
def diagonal(b: Builder, x: Value, above: int, first: int, second: int) -> Value:
    flat, _ = _matrices_last(x, first, second)
    return flat.gather(flat.rank - 1, _diagonal_places(b, x.dims[second], above, b.out.dims[-1]))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@maps("diagonal_scatter")
def diagonal_scatter(
    b: Builder, x: Value, part: Value, above: int, first: int, second: int
) -> Value:
    flat, order = _matrices_last(x, first, second)
    places = _diagonal_places(b, x.dims[second], above, part.dims[-1])
    flat = flat.apply("Scatter", places, part.to(x.dtype), axis=-1)
    return flat.reshape([x.dims[axis] for axis in order]).permute(inverse(order))


@maps("unfold")
def unfold(b: Builder, x: Value, axis: int, size: Dim, step: Dim) -> Value:
    if not x.dims:
        return x
    axis = x.axis(axis)
    windows = x.gather(axis, b.iota(b.out.dims[axis], 0, step).unsqueeze(1) + b.iota(size))
    return windows.permute([*(i for i in range(windows.rank) if i != axis + 1), axis + 1])


@maps("as_strided")
def as_strided(
    b: Builder, x: Value, dims: list[Dim], strides: list[Dim], offset: Dim | None
) -> Value:
    source = b.node.args[0]
    assert isinstance(source, Node)
    example = source.meta["val"]
    # Where an input lies in its storage may change from call to call.
    if effects.viewed(source) or source.op != "call_function":
        raise Unsupported("it may read the memory around its input")
    if not is_non_overlapping_and_dense_or_false(example):
        raise Unsupported("its input has gaps or overlaps")
    steps = [b.sizes.number(it) for it in example.stride()]
    # A global pool changes only the strides of its axes of one element.
    moves = (dim != 1 and old != new for dim, old, new in zip(dims, steps, strides, strict=False))
    if tuple(dims) == x.dims and not offset and not any(moves):
        return x
    steps = static(steps, "input's strides")
    memory = x.permute(sorted(range(x.rank), key=lambda axis: -steps[axis])).flatten()
    places = b.tensor(offset or 0, torch.int64)
    for dim, stride in zip(dims, strides, strict=True):
        places = places.unsqueeze(-1) + b.iota(dim, 0, stride)
    return memory.gather(0, places)


@maps("constant_pad_nd")
def pad(b: Builder, x: Value, pads: list[Dim], filler: Number) -> Value:
    return x.pad(pads[-2::-2], pads[::-2], **b.filling(filler, x.dtype))


def _pad_by_mode(mode: str, b: Builder, x: Value, pads: list[Dim]) -> Value:
    # PyTorch extends before it crops.
    before, after = pads[-2::-2], pads[::-2]
    x = x.pad([larger(it, 0) for it in before], [larger(it, 0) for it in after], mode=mode)
    return x.pad([smaller(it, 0) for it in before], [smaller(it, 0) for it in after])


for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    maps(*(f"{_name}_pad{rank}d" for rank in (1, 2, 3)))(functools.partial(_pad_by_mode, _mode))
