"""Collects the ops that mappings draft. A mapping that gives up leaves nothing behind."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils._sympy import functions

import kerf

from .sizes import Dim, Sizes, Unsupported, plain
from .values import DATA_TYPES, Body, Draft, Number, Operand, Value, broadcast_dims

_REAL_OPS: dict[Any, str] = {
    sympy.Add: "Add",
    sympy.Mul: "Multiply",
    sympy.Pow: "Power",
    functions.FloatPow: "Power",
    functions.FloatTrueDiv: "Divide",
    functions.IntTrueDiv: "Divide",
}


# Kerf takes these numbers for symbolic sizes.
_RESERVED = range(-0x4B45524600000000, -0x4B45524600000000 + 2**40)


def _outside_symbols(number: int) -> int:
    if number in _RESERVED or not -(2**63) <= number < 2**63:
        raise Unsupported(f"Kerf's attributes cannot hold {number}")
    return number


@dataclass
class Failure:
    """A `Check` that is not yet in a graph."""

    flag: Value
    node: Node
    error: type[Exception]
    message: str


class Builder:
    node: Node
    expected: list[Any]
    """The types and dims of the node's results, as PyTorch inferred them."""
    wanted: set[int]
    """The positions of the results that are used. A mapping may give None for the others."""

    def __init__(self, sizes: Sizes, checked: bool) -> None:
        self.sizes, self.checked = sizes, checked
        self.new_id = itertools.count().__next__
        self.drafts: list[Draft] = []
        self.failures: list[Failure] = []
        self._first_id = 0

    @property
    def out(self) -> Value:
        """The type and dims of the first result. No op gives this tensor."""
        first: Value = self.expected[0]
        return first

    @contextlib.contextmanager
    def node_scope(self, node: Node) -> Iterator[None]:
        self.node, self._first_id = node, self.new_id()
        drafts, failures = len(self.drafts), len(self.failures)
        try:
            yield
        except Unsupported:
            del self.drafts[drafts:], self.failures[failures:]
            raise

    @contextlib.contextmanager
    def body(self) -> Iterator[Body]:
        """Ops go into a nested graph meanwhile."""
        body, outer = Body(), self.drafts
        state = self.node, self.expected, self.wanted, self._first_id
        self.drafts = body.drafts
        try:
            yield body
        finally:
            self.drafts = outer
            self.node, self.expected, self.wanted, self._first_id = state

    def value_like(self, example: torch.Tensor) -> Value:
        dims = [1] * example.dim() if example.is_nested else example.shape
        value = Value(self, example.dtype, map(self.sizes.number, dims))
        value.declared = True
        try:
            if example.layout != torch.strided or example.is_nested:
                raise Unsupported("Kerf has no sparse or nested tensors")
            if example.is_conj() or example.is_neg():
                raise Unsupported("Kerf has no lazily negated tensors")
            self._check_describable(value)
            for dim in value.dims:
                self.sizes.formula(dim)
        except Unsupported as error:
            value.flaw = str(error)
        return value

    def token(self) -> Value:
        token = Value(self, torch.complex128, ())
        token.flaw = "it is no tensor"
        return token

    def add(self, draft: Draft) -> None:
        for output in draft.outputs:
            output.producer = draft
        self.drafts.append(draft)

    def ops(self, kind: str, inputs: Iterable[Value], outputs: list[Value], **attrs: Any) -> Draft:
        """One op with any number of outputs. Attributes may hold symbolic sizes."""
        inputs = list(inputs)
        for value in inputs:
            value.require_known()
        for value in outputs:
            self._check_describable(value)
        self.attributes(attrs)
        self.add(Draft(kind, inputs, outputs, attrs, self.node, kept=not outputs))
        return self.drafts[-1]

    def op(
        self,
        kind: str,
        inputs: Iterable[Value],
        dims: Iterable[Dim],
        dtype: torch.dtype,
        **attrs: Any,
    ) -> Value:
        return self.ops(kind, inputs, [Value(self, dtype, dims)], **attrs).outputs[0]

    def map(self, kind: str, inputs: Sequence[Value], dtype: torch.dtype, **attrs: Any) -> Value:
        """An elementwise op. Expanding comes after it, so that it has the least work."""
        small = [value.unexpanded() for value in inputs]
        result = self.op(kind, small, broadcast_dims(small), dtype, **attrs)
        return result if small == inputs else result.expand(broadcast_dims(inputs))

    def result(self, value: Value, like: Value) -> Value:
        """Gives a mapping's result the node's type and rank, and a tensor of its own."""
        value = value.to(like.dtype)
        if value.rank != like.rank:
            value = value.reshape(like.dims)
        if value.declared or value.id < self._first_id:
            value = value.apply("Reorder")
        value.dims, value.declared = like.dims, True
        return value

    def tensor(self, operand: Operand, dtype: torch.dtype) -> Value:
        if isinstance(operand, Value):
            return operand.to(dtype)
        operand = plain(operand)
        if isinstance(operand, sympy.Basic) and not operand.is_integer:
            return self._real(operand).to(dtype)
        return self.op("Fill", [], (), dtype, shape=(), **self.filling(operand, dtype))

    def full(self, dims: Sequence[Dim], operand: Operand, dtype: torch.dtype) -> Value:
        return self.tensor(operand, dtype).expand(dims)

    def filling(self, number: Number, dtype: torch.dtype) -> dict[str, Any]:
        """The attribute by which Fill and Pad take a number."""
        if not isinstance(number, int | float | sympy.Basic):
            raise Unsupported(f"Kerf has no numbers of the type {type(number).__name__}")
        if isinstance(number, sympy.Basic):
            return {"integer_value": number}
        if dtype.is_floating_point:
            return {"value": float(number)}
        if dtype == torch.bool:
            return {"integer_value": int(bool(number))}
        if not math.isfinite(number):
            raise Unsupported(f"{number} is no integer")
        return {"integer_value": int(number)}

    def iota(self, count: Dim, start: Dim = 0, step: Dim = 1) -> Value:
        # The signs make integers of booleans.
        return self.op("Iota", [], [count], torch.int64, shape=[count], start=+start, step=+step)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.dims[axis] != 0] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        dims = parts[0].dims_with(axis, sum(part.dims[axis] for part in parts))
        return self.op("Concat", parts, dims, parts[0].dtype, axis=axis)

    @staticmethod
    def from_front(position: Dim, dim: Dim) -> Dim:
        """A position that counts from the end if it is negative, as one that does not."""
        if isinstance(position, int):
            return position + dim if position < 0 else position
        if position.is_nonnegative:
            return position
        return position - dim * functions.Max(functions.Min(position, 0), -1)

    def fail_if(self, flags: Value, error: type[Exception], message: str) -> None:
        if self.checked and 0 not in flags.dims:
            flag = flags.unexpanded().any()
            self.failures.append(Failure(flag, self.node, error, message))

    def _real(self, number: sympy.Basic) -> Value:
        if number.is_integer or not number.free_symbols:
            return self.tensor(number, torch.float32)
        name = type(number).__name__
        if isinstance(number, functions.ToFloat):
            return self._real(number.args[0])
        if name == "OpaqueUnaryFn_sqrt":
            return self._real(number.args[0]).apply("Sqrt")
        if type(number) in _REAL_OPS:
            terms = map(self._real, number.args)
            return functools.reduce(lambda a, b: a.binary(_REAL_OPS[type(number)], b), terms)
        raise Unsupported(f"Kerf has no formula for {number}")

    def attributes(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """As Kerf takes them. Raises Unsupported if it cannot."""
        return {name: self._attribute(value) for name, value in attrs.items()}

    def _attribute(self, value: Any) -> Any:
        if type(value) is int:
            return _outside_symbols(value)
        if isinstance(value, list | tuple):
            return [self._attribute(item) for item in value]
        if isinstance(value, complex):
            raise Unsupported("Kerf has no complex numbers")
        value = plain(value)
        return self.sizes.formula(value) if isinstance(value, sympy.Basic) else value

    @staticmethod
    def _check_describable(value: Value) -> None:
        if value.dtype not in DATA_TYPES:
            raise Unsupported(f"Kerf has no type for {value.dtype}")
        if value.rank > kerf.MAX_RANK:
            raise Unsupported(f"Kerf's tensors have at most {kerf.MAX_RANK} axes")
