"""A tensor's description, without data."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from kerf import _native
from kerf._elements import DataTypeLike, data_type_name
from kerf._enums import DataType, Layout, Property, from_number, to_number
from kerf._errors import InvalidArgumentError, InvalidShapeError
from kerf._sizes import Dim, from_raw, to_raw

MAX_RANK = 12


class LogicalTensor:
    """An immutable value. Equal ids are the same tensor, and that is how ops are connected.

    `dims` is None while the rank is unknown, and `()` for a scalar. `strides` are in elements, and
    None means dense row-major. `dtype` may also be a type of NumPy's or PyTorch's.
    """

    __slots__ = ("_fields", "_raw")
    _raw: _native.LogicalTensor
    _fields: tuple[Any, ...]

    def __init__(
        self,
        id: int,
        dtype: DataTypeLike = None,
        dims: Iterable[Dim] | None = None,
        strides: Iterable[int | None] | None = None,
        *,
        layout: Layout | str = Layout.strided,
        property: Property | str = Property.variable,
        layout_id: int = 0,
    ) -> None:
        if not 0 <= id < 2**64:
            raise InvalidArgumentError(f"the tensor id {id} is outside 0..2**64-1")
        self._adopt(
            _native.logical_tensor_init(
                id,
                to_number(DataType, DataType.unknown if dtype is None else data_type_name(dtype)),
                to_number(Layout, layout),
                to_number(Property, property),
                None if dims is None else [to_raw(dim) for dim in dims],
                None if strides is None else [to_raw(stride) for stride in strides],
                layout_id,
            )
        )

    def _adopt(self, raw: _native.LogicalTensor) -> None:
        id, dtype, layout, kind, rank, dims, strides, layout_id = raw.fields()
        self._raw = raw
        self._fields = (
            id,
            from_number(DataType, dtype),
            tuple(map(from_raw, dims)) if rank >= 0 else None,
            tuple(map(from_raw, strides))
            if rank >= 0 and strides.count(-1) < max(rank, 1)
            else None,
            from_number(Layout, layout),
            from_number(Property, kind),
            layout_id,
        )

    @staticmethod
    def _wrap(raw: _native.LogicalTensor) -> LogicalTensor:
        tensor = LogicalTensor.__new__(LogicalTensor)
        tensor._adopt(raw)
        return tensor

    @builtins.property
    def id(self) -> int:
        value: int = self._fields[0]
        return value

    @builtins.property
    def dtype(self) -> DataType:
        value: DataType = self._fields[1]
        return value

    @builtins.property
    def dims(self) -> tuple[Dim, ...] | None:
        value: tuple[Dim, ...] | None = self._fields[2]
        return value

    @builtins.property
    def strides(self) -> tuple[int | None, ...] | None:
        value: tuple[int | None, ...] | None = self._fields[3]
        return value

    @builtins.property
    def layout(self) -> Layout:
        value: Layout = self._fields[4]
        return value

    @builtins.property
    def property(self) -> Property:
        value: Property = self._fields[5]
        return value

    @builtins.property
    def layout_id(self) -> int:
        value: int = self._fields[6]
        return value

    @builtins.property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    @builtins.property
    def shape(self) -> tuple[int, ...]:
        """The dims, which must all be numbers."""
        dims = self.dims
        known = tuple(dim for dim in dims or () if isinstance(dim, int))
        if known != dims:
            raise InvalidShapeError(f"not all the dims of {self} are known")
        return known

    @builtins.property
    def element_strides(self) -> tuple[int, ...]:
        """The strides as numbers, also where they are left to mean dense row-major."""
        known = tuple(stride for stride in self.strides or () if stride is not None)
        return known if known == self.strides else dense_strides(self.shape)

    @builtins.property
    def nbytes(self) -> int:
        """The size of a buffer that holds it. Its type, dims and layout must be known."""
        return _native.logical_tensor_get_bytes(self._raw)

    def _with(self, **changes: Any) -> LogicalTensor:
        return LogicalTensor(**(dict(zip(_NAMES, self._fields, strict=True)) | changes))

    def with_id(self, id: int) -> LogicalTensor:
        return self._with(id=id)

    def with_dtype(self, dtype: DataTypeLike) -> LogicalTensor:
        return self._with(dtype=dtype)

    def with_property(self, property: Property | str) -> LogicalTensor:
        return self._with(property=property)

    def with_layout(self, layout: Layout | str) -> LogicalTensor:
        """Forgets the strides and the layout id."""
        return self._with(layout=layout, strides=None, layout_id=0)

    def with_dims(
        self, dims: Iterable[Dim] | None, strides: Iterable[int | None] | None = None
    ) -> LogicalTensor:
        """The result is strided."""
        return LogicalTensor(self.id, self.dtype, dims, strides, property=self.property)

    def with_strides(self, strides: Iterable[int | None] | None) -> LogicalTensor:
        return self.with_dims(self.dims, strides)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LogicalTensor) and self._fields == other._fields

    def __hash__(self) -> int:
        return hash(self._fields)

    def __reduce__(self) -> tuple[object, ...]:
        return _from_fields, (self._fields,)

    def __repr__(self) -> str:
        parts = [str(self.id), str(self.dtype)]
        if self.dims is not None:
            parts.append(f"[{', '.join(map(str, self.dims))}]")
        if self.strides:
            parts.append(f"strides={list(self.strides)}")
        parts += [it for it in (self.layout, self.property) if it not in _DEFAULTS]
        return f"LogicalTensor({', '.join(parts)})"


_DEFAULTS = (Layout.strided, Property.variable)
_NAMES = ("id", "dtype", "dims", "strides", "layout", "property", "layout_id")


def _from_fields(fields: tuple[Any, ...]) -> LogicalTensor:
    return LogicalTensor(**dict(zip(_NAMES, fields, strict=True)))


def dense_strides(dims: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(dims)
    for axis in range(len(dims) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(dims[axis], 1)
    return tuple(strides)


def id_of(tensor: object) -> int:
    if isinstance(tensor, LogicalTensor):
        return tensor.id
    if not isinstance(tensor, numbers.Integral):
        raise InvalidArgumentError(f"a LogicalTensor or its id is needed, not {tensor!r}")
    return int(tensor)


def raw_of(tensor: object) -> _native.LogicalTensor:
    if not isinstance(tensor, LogicalTensor):
        raise InvalidArgumentError(f"a LogicalTensor is needed, not {type(tensor).__name__}")
    return tensor._raw


def raw_list(tensors: Iterable[LogicalTensor]) -> list[_native.LogicalTensor]:
    return list(map(raw_of, tensors))


def wrap_list(raws: Iterable[_native.LogicalTensor]) -> tuple[LogicalTensor, ...]:
    return tuple(map(LogicalTensor._wrap, raws))
