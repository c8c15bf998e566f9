"""An op with the caller's own ids."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kerf import _native
from kerf._errors import InvalidArgumentError, InvalidOpError, InvalidShapeError
from kerf._logical import LogicalTensor, raw_list, raw_of, wrap_list
from kerf._sizes import Dim, Size, size_or_number, to_raw

if TYPE_CHECKING:
    from kerf._graph import Graph

Attribute: TypeAlias = bool | float | str | Dim | Iterable[float | Dim]


class Op:
    """`kind` is a name from the op reference, such as "MatMul". `name` is for messages."""

    def __init__(
        self,
        id: int,
        kind: str,
        inputs: Iterable[LogicalTensor] = (),
        outputs: Iterable[LogicalTensor] = (),
        attrs: Mapping[str, Attribute] | None = None,
        *,
        name: str = "",
    ) -> None:
        if not 0 <= id < 2**64:
            raise InvalidArgumentError(f"the op id {id} is outside 0..2**64-1")
        self.id, self.kind, self.name = id, kind, name
        self._handle = _native.op_create(id, kind, self.name)
        for tensor in inputs:
            self.add_input(tensor)
        for tensor in outputs:
            self.add_output(tensor)
        for key, value in (attrs or {}).items():
            self.set_attr(key, value)

    def add_input(self, tensor: LogicalTensor) -> None:
        _native.op_add_input(self._handle, raw_of(tensor))

    def add_output(self, tensor: LogicalTensor) -> None:
        _native.op_add_output(self._handle, raw_of(tensor))

    def set_attr(self, name: str, value: Attribute) -> None:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        try:
            if isinstance(value, bool):
                _native.op_set_attr_bool(self._handle, name, value)
            elif isinstance(value, str):
                _native.op_set_attr_string(self._handle, name, value)
            elif isinstance(value, float):
                _native.op_set_attr_float(self._handle, name, value)
            elif value is None or isinstance(value, int | Size):
                _native.op_set_attr_int(self._handle, name, to_raw(value))
            else:
                self._set_list(name, list(value))
        except (TypeError, InvalidShapeError) as error:
            raise InvalidOpError(f"{self}: the attribute {name} cannot be {value!r}") from error

    def set_graph(
        self,
        name: str,
        graph: Graph,
        parameters: Iterable[LogicalTensor],
        results: Iterable[LogicalTensor],
    ) -> None:
        """Gives an If or a While a copy of a graph that `Graph.nested` made."""
        _native.op_set_graph(
            self._handle, name, graph._handle, raw_list(parameters), raw_list(results)
        )

    def _set_list(self, name: str, items: list[Any]) -> None:
        if all(item is None or isinstance(item, numbers.Integral | Size) for item in items):
            _native.op_set_attr_ints(self._handle, name, [to_raw(item) for item in items])
        else:
            _native.op_set_attr_floats(self._handle, name, items)

    def __repr__(self) -> str:
        return f"op {self.id} ({self.kind})"


@dataclass(frozen=True, kw_only=True)
class OpInfo:
    """An op of a graph, with its attributes' defaults and all that is known of its tensors."""

    id: int
    kind: str
    name: str
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]
    attrs: dict[str, Any]


def op_from(record: dict[str, Any]) -> OpInfo:
    typed = {
        "inputs": wrap_list(record["inputs"]),
        "outputs": wrap_list(record["outputs"]),
        "attrs": {name: _with_sizes(value) for name, value in record["attrs"].items()},
    }
    return OpInfo(**record | typed)


def _with_sizes(value: object) -> object:
    if isinstance(value, list):
        return [_with_sizes(item) for item in value]
    return size_or_number(value) if isinstance(value, int) else value
