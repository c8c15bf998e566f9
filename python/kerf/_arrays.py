"""Other libraries' arrays, seen through DLPack."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kerf import _native
from kerf._elements import BEYOND_NUMPY, ELEMENT_TYPES
from kerf._enums import DataType, EngineKind, Layout, Property
from kerf._errors import InvalidArgumentError, InvalidDataTypeError, InvalidShapeError
from kerf._logical import LogicalTensor, dense_strides

if TYPE_CHECKING:
    from kerf._engine import Engine, Stream


_BY_CODE = {(element.code, element.bits): dtype for dtype, element in ELEMENT_TYPES.items()}
_BY_EXTENSION = {ELEMENT_TYPES[dtype].name: dtype for dtype in BEYOND_NUMPY}

# DLPack's device types.
DEVICE_TYPES = {EngineKind.cpu: 1, EngineKind.cuda: 2, EngineKind.level_zero: 14}
_CUDA_PINNED = 3
_CUDA_MANAGED = 13
_CUDA_ORDERED = (DEVICE_TYPES[EngineKind.cuda], _CUDA_MANAGED)
LEGACY_DEFAULT_STREAM = 1


def is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def holder_of(array: Any, engines: Sequence[Engine]) -> Engine:
    """The engine in whose own memory an array is, or else the first."""
    if len(engines) == 1:
        return engines[0]
    kind, index = DEVICE_TYPES[EngineKind.cpu], 0
    if hasattr(array, "__dlpack_device__"):
        kind, index = array.__dlpack_device__()
    if kind == _CUDA_PINNED:
        kind, index = DEVICE_TYPES[EngineKind.cpu], 0
    elif kind == _CUDA_MANAGED:
        kind = DEVICE_TYPES[EngineKind.cuda]
    holders = (e for e in engines if (DEVICE_TYPES[e.kind], e.index) == (kind, index))
    return next(holders, engines[0])


def is_elementwise(logical: LogicalTensor) -> bool:
    """Whether an array can show its elements. Otherwise an array is a run of its bytes."""
    return logical.layout != Layout.opaque and logical.dtype not in (DataType.s4, DataType.u4)


class View:
    """An array's memory, which stays valid while the view lives."""

    __slots__ = (
        "_kept",
        "address",
        "bits",
        "device_index",
        "device_type",
        "dims",
        "dtype",
        "source",
        "strides",
        "writable",
    )
    address: int
    bits: int
    device_index: int
    device_type: int
    dtype: DataType | None
    writable: bool

    def __init__(self, array: Any, stream: Stream | None = None) -> None:
        """On CUDA, the stream's later work waits for the work that makes the array."""
        self.source = array
        extension = None
        if isinstance(array, np.generic):
            array = np.asarray(array)
        if isinstance(array, np.ndarray):
            if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
                raise InvalidArgumentError("the array's mask would be lost; call filled()")
            if array.dtype.isbuiltin == 2 and (extension := _BY_EXTENSION.get(array.dtype.name)):
                array = array.view(f"u{array.itemsize}")
        elif hasattr(array, "__dlpack__"):
            array = _capsule(array, stream)
        kept = _native.view_array(array) if array is not None else None
        if kept is None:
            raise InvalidArgumentError(
                f"this {_name_of(self.source)} cannot share its memory through DLPack"
            )
        self._kept = kept
        (
            self.address,
            code,
            self.bits,
            dims,
            strides,
            self.device_type,
            self.device_index,
            self.writable,
        ) = kept.fields()
        if self.bits % 8:  # packed or padded, by a flag that nanobind hides
            raise InvalidDataTypeError(f"this {_name_of(self.source)} must be given as its bytes")
        self.dtype = extension or _BY_CODE.get((code, self.bits))
        self.dims: tuple[int, ...] = tuple(dims)
        self.strides: tuple[int, ...] = tuple(strides)
        # No element is found by the stride of an axis that has one, or by any of an empty array.
        if 0 in dims:
            self.strides = dense_strides(dims)
        elif 1 in dims:
            self.strides = tuple(
                dense if dim == 1 else stride
                for dim, stride, dense in zip(dims, strides, dense_strides(dims), strict=True)
            )
        if min(self.strides, default=0) < 0:
            raise InvalidShapeError(f"the array has negative strides, {strides}; pass a copy")

    @property
    def on_host(self) -> bool:
        return self.device_type in (DEVICE_TYPES[EngineKind.cpu], _CUDA_PINNED, _CUDA_MANAGED)

    @property
    def nbytes(self) -> int:
        """From the first element to the last."""
        if 0 in self.dims:
            return 0
        last = sum((dim - 1) * stride for dim, stride in zip(self.dims, self.strides, strict=True))
        return (last + 1) * self.bits // 8

    def check_device(self, logical: LogicalTensor, engine: Engine) -> None:
        if engine.kind == EngineKind.cpu or logical.property == Property.host_scalar:
            place, reachable = "in host memory", self.on_host
        else:
            place = f"on {engine.kind} device {engine.index}"
            reachable = (
                (self.device_type, self.device_index) == (DEVICE_TYPES[engine.kind], engine.index)
                or (
                    engine.kind == EngineKind.cuda
                    and self.device_type in (_CUDA_PINNED, _CUDA_MANAGED)
                )
                or (self.on_host and engine.device.reads_host_memory)
            )
        if not reachable:
            raise InvalidArgumentError(
                f"tensor {logical.id} must be {place}, but its array is on DLPack's device "
                f"({self.device_type}, {self.device_index})"
            )

    def complete(self, logical: LogicalTensor) -> LogicalTensor:
        """The description with what it leaves open taken from the array, which must fit the rest."""
        if not is_elementwise(logical):
            if self.strides != dense_strides(self.dims) or self.nbytes < logical.nbytes:
                raise InvalidShapeError(
                    f"{logical} needs a dense array of {logical.nbytes} bytes, but its array has "
                    f"dims {list(self.dims)}, strides {list(self.strides)} and {self.nbytes} bytes"
                )
            return logical
        if self.dtype is None or logical.dtype not in (self.dtype, DataType.unknown):
            raise InvalidDataTypeError(
                f"tensor {logical.id} has the type {logical.dtype}, but got a {_name_of(self.source)}"
            )
        dims, strides = logical.dims, logical.strides
        if dims is not None and (
            len(dims) != len(self.dims)
            or any(isinstance(a, int) and a != b for a, b in zip(dims, self.dims, strict=True))
        ):
            raise InvalidShapeError(f"{logical} got an array with dims {list(self.dims)}")
        if strides is None or None in strides:
            strides = self.strides
        elif 0 not in self.dims and any(
            dim > 1 and a != b for dim, a, b in zip(self.dims, strides, self.strides, strict=True)
        ):
            raise InvalidShapeError(f"{logical} got an array with strides {list(self.strides)}")
        return LogicalTensor(logical.id, self.dtype, self.dims, strides, property=logical.property)


def view_on(array: Any, holder: Engine, stream: Stream) -> View:
    """For a run on the stream, which may be of another device than the array."""
    if holder.kind != EngineKind.cuda or holder._shares_device_with(stream.engine):
        return View(array, stream)
    own = holder.stream()
    view = View(array, own)
    own.wait()
    return view


def _name_of(array: object) -> str:
    dtype = getattr(array, "dtype", None)
    return type(array).__name__ + (f" of {dtype}" if dtype is not None else "")


def _capsule(array: Any, stream: Stream | None) -> Any:
    if is_torch(array):
        if array.is_neg():
            raise InvalidArgumentError("the tensor's sign is not in its memory; call resolve_neg()")
        if array.requires_grad:
            array = array.detach()
    options = {}
    try:
        on_cuda = stream is not None and stream.engine.kind == EngineKind.cuda
        if stream and on_cuda and array.__dlpack_device__()[0] in _CUDA_ORDERED:
            options["stream"] = stream.native or LEGACY_DEFAULT_STREAM
        try:
            # Left to itself a producer may give a copy, and what Kerf writes there would be lost.
            return array.__dlpack__(max_version=(1, 1), copy=False, **options)
        except TypeError:  # from a producer older than DLPack 1.0
            return array.__dlpack__(**options)
    except (BufferError, ValueError) as error:
        raise InvalidArgumentError(f"this {_name_of(array)} cannot be shared: {error}") from error
