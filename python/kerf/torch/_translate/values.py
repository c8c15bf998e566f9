"""Tensors and ops as mappings draft them, before any of them joins a Kerf graph."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import sympy
import torch
from torch.fx import Node

import kerf

from .sizes import Dim, Unsupported, plain

if TYPE_CHECKING:
    from .builder import Builder

DATA_TYPES = {
    torch.float32: kerf.DataType.f32,
    torch.bfloat16: kerf.DataType.bf16,
    torch.float16: kerf.DataType.f16,
    torch.int64: kerf.DataType.s64,
    torch.int32: kerf.DataType.s32,
    torch.int8: kerf.DataType.s8,
    torch.uint8: kerf.DataType.u8,
    torch.bool: kerf.DataType.boolean,
}

Number: TypeAlias = bool | int | float | sympy.Basic


@dataclass(eq=False, slots=True)
class Body:
    """A nested graph of an If or a While."""

    parameters: list[Value] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Draft:
    kind: str
    inputs: list[Value]
    outputs: list[Value]
    attrs: dict[str, Any]
    node: Node
    bodies: dict[str, Body] = field(default_factory=dict)
    kept: bool = False
    """It has an effect, and so stays even if nothing reads its outputs."""


class Value:
    """A tensor. Operators and methods draft ops; both operands of an operator have one type."""

    __slots__ = ("builder", "constant", "declared", "dims", "dtype", "flaw", "id", "producer")

    def __init__(self, builder: Builder, dtype: torch.dtype, dims: Iterable[Dim]) -> None:
        self.builder = builder
        self.id = builder.new_id()
        self.dtype = dtype
        self.dims: tuple[Dim, ...] = tuple(it if type(it) is int else plain(it) for it in dims)
        self.producer: Draft | None = None
        self.constant = False
        # It is a node's tensor, whose symbolic dims PyTorch has vouched for.
        self.declared = False
        # Why no op but a Wildcard may touch it.
        self.flaw: str | None = None

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def count(self) -> Dim:
        return math.prod(self.dims)

    @property
    def is_floating(self) -> bool:
        return self.dtype.is_floating_point

    def require_known(self) -> None:
        if self.flaw:
            raise Unsupported(self.flaw)

    def made_by(self, *kinds: str) -> Draft | None:
        """The op that gives these elements, if it is of one of the kinds."""
        draft = self.producer
        while draft and draft.kind == "Reorder":
            draft = draft.inputs[0].producer
        return draft if draft and draft.kind in kinds else None

    def number(self) -> Any:
        """The value of every element, if a Fill gives them. Otherwise None."""
        fill = self.unexpanded().made_by("Fill")
        return fill.attrs.get("value", fill.attrs.get("integer_value")) if fill else None

    def counts_from(self) -> Dim | None:
        """n, if its elements are n, n + 1, ... in row-major order."""
        reshape = self.made_by("StaticReshape")
        iota = (reshape.inputs[0] if reshape else self).made_by("Iota")
        return iota.attrs["start"] if iota and iota.attrs["step"] == 1 else None

    def axis(self, axis: int) -> int:
        return axis % max(self.rank, 1)

    def dims_with(self, axis: int, *dims: Dim) -> tuple[Dim, ...]:
        """The dims, with those given in place of one axis."""
        return (*self.dims[:axis], *dims, *self.dims[axis + 1 :])

    def apply(self, kind: str, *others: Value, **attrs: Any) -> Value:
        """An op whose result has this tensor's type and dims."""
        return self.builder.op(kind, [self, *others], self.dims, self.dtype, **attrs)

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        # PyTorch wraps where Kerf saturates.
        wraps = self.is_floating and dtype in (torch.int8, torch.uint8)
        return self.builder.map("TypeCast", [self.to(torch.int64) if wraps else self], dtype)

    def widened(self) -> Value:
        """In the type in which PyTorch computes with such a tensor."""
        return self.to(computing_type(self.dtype))

    def reshape(self, dims: Sequence[Dim]) -> Value:
        dims = tuple(dims)
        if dims == self.dims:
            return self
        if earlier := self.made_by("StaticReshape"):
            source = earlier.inputs[0]
            if source.dims == dims:
                return source
        else:
            source = self
        return self.builder.op(
            "StaticReshape", [source], dims, self.dtype, shape=dims, special_zero=False
        )

    def flatten(self) -> Value:
        return self.reshape([self.count])

    def at_least_1d(self) -> Value:
        return self if self.dims else self.reshape([1])

    def unsqueeze(self, axis: int) -> Value:
        axis %= self.rank + 1
        return self.reshape([*self.dims[:axis], 1, *self.dims[axis:]])

    def along(self, axis: int, rank: int) -> Value:
        """A vector, shaped to broadcast along one axis."""
        return self.reshape([self.count, *[1] * (rank - axis - 1)])

    def permute(self, order: Iterable[int]) -> Value:
        order = [self.axis(axis) for axis in order]
        if order == list(range(self.rank)):
            return self
        dims = [self.dims[axis] for axis in order]
        return self.builder.op("StaticTranspose", [self], dims, self.dtype, order=order)

    def transpose(self, first: int = -2, second: int = -1) -> Value:
        order = list(range(self.rank))
        if order:
            order[first], order[second] = order[second], order[first]
        return self.permute(order)

    def expand(self, dims: Sequence[Dim]) -> Value:
        if tuple(dims) == self.dims:
            return self
        return self.builder.op("Broadcast", [self.unexpanded()], dims, self.dtype, shape=dims)

    def unexpanded(self) -> Value:
        """A tensor that broadcasts to this one."""
        draft = self.made_by("Broadcast")
        return draft.inputs[0] if draft else self

    def narrow(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Value:
        """`count` elements from `start` on, which may count from the end."""
        if count == self.dims[axis] and start == 0 and step == 1:
            return self
        start = self.builder.from_front(start, self.dims[axis])
        return self.builder.op(
            "Slice",
            [self],
            self.dims_with(axis, count),
            self.dtype,
            axes=[axis],
            starts=[start],
            ends=[start + count * step],
            steps=[step],
        )

    def pad(self, before: Sequence[Dim], after: Sequence[Dim], **attrs: Any) -> Value:
        """The lists are for the last axes."""
        zeros = [0] * (self.rank - len(before))
        before, after = [*zeros, *before], [*zeros, *after]
        if all(it == 0 for it in (*before, *after)):
            return self
        dims = map(sum, zip(self.dims, before, after, strict=True))
        return self.builder.op(
            "Pad", [self], dims, self.dtype, pads_begin=before, pads_end=after, **attrs
        )

    def reduce(self, kind: str, axes: Iterable[int], keep: bool = True) -> Value:
        axes = sorted(axes)
        if not axes:
            return self
        dims = [1 if i in axes else it for i, it in enumerate(self.dims) if keep or i not in axes]
        return self.builder.op(kind, [self], dims, self.dtype, axes=axes, keep_dims=keep)

    def any(self) -> Value:
        """Whether a boolean tensor has a true element."""
        return self.to(torch.float32).reduce("ReduceSum", range(self.rank), keep=False) > 0

    def gather(self, axis: int, index: Value) -> Value:
        dims = self.dims_with(axis, *index.dims)
        return self.builder.op("Gather", [self, index], dims, self.dtype, axis=axis)

    def binary(self, kind: str, other: Operand, **attrs: Any) -> Value:
        operands = [self, self.builder.tensor(other, self.dtype)]
        return self.builder.map(kind, operands, self.dtype, **attrs)

    def compare(self, kind: str, other: Operand) -> Value:
        return self.builder.map(kind, [self, self.builder.tensor(other, self.dtype)], torch.bool)

    def select(
        self, if_true: Operand, if_false: Operand, dtype: torch.dtype | None = None
    ) -> Value:
        """The type is that of the operands that are tensors, unless it is given."""
        dtype = dtype or next(it.dtype for it in (if_true, if_false) if isinstance(it, Value))
        choices = [self.builder.tensor(it, dtype) for it in (if_true, if_false)]
        return self.builder.map("Select", [self, *choices], dtype)

    def equals(self, other: Operand) -> Value:
        return self.compare("Equal", other)

    def is_nan(self) -> Value:
        return self.compare("NotEqual", self)

    def __add__(self, other: Operand) -> Value:
        return self.binary("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary("Subtract", other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary("Multiply", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("Divide", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Number) -> Value:
        return self.builder.tensor(other, self.dtype) - self

    def __rtruediv__(self, other: Number) -> Value:
        return self.builder.tensor(other, self.dtype) / self

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __abs__(self) -> Value:
        return self.apply("Abs")

    def __lt__(self, other: Operand) -> Value:
        return self.compare("Less", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("LessEqual", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("Greater", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("GreaterEqual", other)

    def __and__(self, other: Value) -> Value:
        return self.binary("LogicalAnd", other)

    def __or__(self, other: Value) -> Value:
        return self.binary("LogicalOr", other)

    def __invert__(self) -> Value:
        return self.apply("LogicalNot")


Operand: TypeAlias = Value | Number


def computing_type(dtype: torch.dtype) -> torch.dtype:
    """Narrow integers wrap alike when a 32-bit result is cast back."""
    if dtype in (torch.bfloat16, torch.float16):
        return torch.float32
    return torch.int32 if dtype in (torch.bool, torch.int8, torch.uint8) else dtype


def broadcast_dims(values: Iterable[Value]) -> list[Dim]:
    dims: list[Dim] = []
    for value in values:
        dims[:0] = [1] * (value.rank - len(dims))
        for axis, dim in enumerate(value.dims, len(dims) - value.rank):
            if dims[axis] == 1 or (isinstance(dim, int) and dim != 1):
                dims[axis] = dim
    return dims
