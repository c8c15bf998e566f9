"""Ops that make, copy or convert tensors."""

from typing import Any

import torch
from torch.fx import Node

from ..builder import Builder
from ..sizes import Dim, Unsupported, is_whole
from ..values import Number, Operand, Value, computing_type
from .registry import maps


def _filled(b: Builder, filler: Operand) -> Value:
    return b.full(b.out.dims, filler, b.out.dtype)


@maps(
    "zeros zeros_like new_zeros zero",
    "empty.memory_format empty_like empty_strided empty_permuted new_empty new_empty_strided",
)
def zeros(b: Builder, *_: Any) -> Value:
    return _filled(b, 0)


@maps("ones ones_like new_ones")
def ones(b: Builder, *_: Any) -> Value:
    return _filled(b, 1)


@maps("scalar_tensor")
def scalar_tensor(b: Builder, number: Number, *_: Any) -> Value:
    return _filled(b, number)


@maps("full full_like fill.Scalar fill.Tensor")
def full(b: Builder, size: Any, filler: Operand, *_: Any) -> Value:
    return _filled(b, filler)


@maps("new_full")
def new_full(b: Builder, x: Value, size: Any, filler: Number, *_: Any) -> Value:
    return _filled(b, filler)


def _range(b: Builder, start: Number, step: Number) -> Value:
    count = b.out.dims[0]
    if is_whole(start) and is_whole(step):
        return b.iota(count, start, step)
    if not b.out.is_floating:
        raise Unsupported("it counts integers from or by a fraction")
    return b.iota(count).to(computing_type(b.out.dtype)) * step + start


@maps("arange")
def arange(b: Builder, *_: Any) -> Value:
    return _range(b, 0, 1)


@maps("arange.start")
def arange_from(b: Builder, start: Number, *_: Any) -> Value:
    return _range(b, start, 1)


@maps("arange.start_step")
def arange_by(b: Builder, start: Number, end: Number, step: Number, *_: Any) -> Value:
    return _range(b, start, step)


@maps("linspace")
def linspace(b: Builder, start: Number, end: Number, count: Dim, *_: Any) -> Value:
    if not b.out.is_floating:
        raise Unsupported("it counts integers from or by a fraction")
    if count == 1:
        return _filled(b, start)
    first, last = b.tensor(start, torch.float32), b.tensor(end, torch.float32)
    step = (last - first) / (count - 1)
    # Each half counts from its own end, so that both ends are exact.
    up, down = b.iota(count), b.iota(count, count - 1, -1)
    return (up < down).select(first + step * up, last - step * down)


@maps("prims::iota")
def iota(b: Builder, count: Dim, start: Dim, step: Dim, *_: Any) -> Value:
    return _range(b, start, step)


@maps("alias clone detach lift_fresh lift_fresh_copy prims::convert_element_type")
def same(b: Builder, x: Value, *_: Any) -> Value:
    return x


def _require_one_device(b: Builder, source: Any) -> None:
    if isinstance(source, Node) and source.meta["val"].device != b.node.meta["val"].device:
        raise Unsupported("it copies to another device")


@maps("_to_copy")
def convert(
    b: Builder, x: Value, dtype: Any, layout: Any, device: Any, pinned: bool | None, *_: Any
) -> Value:
    _require_one_device(b, b.node.args[0])
    if pinned:
        raise Unsupported("it pins memory")
    return x


@maps("copy")
def copy(b: Builder, target: Value, source: Operand, *_: Any) -> Value:
    _require_one_device(b, b.node.args[1])
    return _filled(b, source)


@maps("copy_")
def assign(b: Builder, target: Value, source: Operand, *_: Any) -> Value:
    written = b.node.args[0]
    if not isinstance(written, Node) or written.op not in ("placeholder", "get_attr"):
        raise Unsupported("it writes into a tensor that is no input of the graph")
    if any(user > b.node and user.op != "output" for user in written.users):
        raise Unsupported("the tensor that it writes is used afterwards")
    value = copy(b, target, source)
    # A Reorder would hide from Kerf that the value can be made in place.
    if not (value.declared and value.producer):
        value = b.result(value, b.out)
    b.ops("Assign", [target, value], [])
    return value


def _diagonals(b: Builder, rows: Dim, columns: Dim, above: Dim) -> tuple[Value, Value]:
    """The two are equal on the diagonal that lies so far above the main one."""
    return b.iota(columns), b.iota(rows, start=above).unsqueeze(1)


@maps("tril")
def lower_triangle(b: Builder, x: Value, above: Dim) -> Value:
    column, diagonal = _diagonals(b, x.dims[-2], x.dims[-1], above)
    return (column <= diagonal).select(x, 0)


@maps("triu")
def upper_triangle(b: Builder, x: Value, above: Dim) -> Value:
    column, diagonal = _diagonals(b, x.dims[-2], x.dims[-1], above)
    return (column >= diagonal).select(x, 0)


@maps("native_dropout")
def dropout(b: Builder, x: Value, probability: float, train: bool | None) -> tuple[Value, Value]:
    if train is not False:
        raise Unsupported("it draws from PyTorch's random generator")
    return x, b.full(x.dims, True, torch.bool)
