"""A description with memory."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kerf import _native
from kerf._arrays import (
    DEVICE_TYPES,
    LEGACY_DEFAULT_STREAM,
    View,
    holder_of,
    is_elementwise,
    view_on,
)
from kerf._elements import BEYOND_NUMPY, ELEMENT_TYPES, numpy_type
from kerf._engine import Engine, Event, Stream, host_engine
from kerf._enums import DataType, EngineKind, Property
from kerf._errors import InvalidArgumentError, InvalidDataTypeError
from kerf._logical import LogicalTensor, id_of, raw_of

_NO_SYNCHRONISATION = -1  # as DLPack's stream


class Tensor:
    """Wraps memory without copying it, and shows it to other libraries through DLPack.

    `data` is an array, which the tensor keeps alive and which fills in what `logical` leaves open,
    or None until `set_data` or `set_address`.
    """

    def __init__(self, logical: LogicalTensor, engine: Engine, data: Any = None) -> None:
        self.engine = engine
        self._memory: object = None
        self._ready: Event | None = None  # the end of the queued work that last wrote it
        self._writable = True
        address = 0
        if data is not None:
            view = data if isinstance(data, View) else View(data)
            view.check_device(logical, engine)
            logical = view.complete(logical)
            address, self._memory, self._writable = view.address, view, view.writable
        self._handle = _native.tensor_create(raw_of(logical), engine._handle, address)

    @staticmethod
    def from_address(logical: LogicalTensor, engine: Engine, address: int) -> Tensor:
        """Nothing checks what lies there, or keeps it alive."""
        tensor = Tensor(logical, engine)
        tensor.set_address(address)
        return tensor

    @staticmethod
    def allocate(logical: LogicalTensor, engine: Engine) -> Tensor:
        """With uninitialised memory from the engine's allocator."""
        owner = _native.tensor_allocate(raw_of(logical), engine._handle)
        tensor = Tensor.from_address(logical, engine, _native.tensor_get_data(owner))
        tensor._memory = owner
        return tensor

    @property
    def logical(self) -> LogicalTensor:
        return LogicalTensor._wrap(_native.tensor_get_logical_tensor(self._handle))

    @property
    def address(self) -> int:
        return _native.tensor_get_data(self._handle)

    @property
    def writable(self) -> bool:
        return self._writable

    def set_address(self, address: int) -> None:
        """Points it at memory that the caller keeps, or with 0 at none."""
        _native.tensor_set_data(self._handle, address)
        self._writable = True

    def set_data(self, data: Any) -> None:
        """Points it at another array of the same type, dims and strides."""
        logical = self.logical
        view = View(data)
        view.check_device(logical, self.engine)
        view.complete(
            logical.with_strides(logical.element_strides) if is_elementwise(logical) else logical
        )
        _native.tensor_set_data(self._handle, view.address)
        self._memory, self._writable = view, view.writable

    def numpy(self) -> np.ndarray[Any, Any]:
        """The same memory, which is the host's. bf16 and 8-bit floats need ml_dtypes."""
        if self.__dlpack_device__()[0] != DEVICE_TYPES[EngineKind.cpu]:
            raise InvalidArgumentError(f"{self} is not in host memory; use Stream.copy")
        dtype, dims, strides = self._as_array()
        if self._ready:
            self._ready.wait()
        element = numpy_type(dtype)
        if 0 in dims:
            return np.empty(dims, element)
        interface = {
            "version": 3,
            "typestr": f"<u{element.itemsize}",
            "shape": dims,
            "strides": tuple(stride * element.itemsize for stride in strides),
            "data": (self.address, not self.writable),
        }
        return np.asarray(_Exported(interface, self._memory)).view(element)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.engine.kind == EngineKind.cpu or self.logical.property == Property.host_scalar:
            return DEVICE_TYPES[EngineKind.cpu], 0
        return DEVICE_TYPES[self.engine.kind], self.engine.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The consumer's stream waits for the last run or copy that was given it to write."""
        dtype, dims, strides = self._as_array()
        if copy:
            return self._copy().__dlpack__(max_version=max_version, dl_device=dl_device)
        if not self.writable and (max_version or (0, 0)) < (1, 0):
            raise BufferError(f"{self} is read-only, which DLPack before 1.0 cannot tell")
        if self._ready and not self._ready.reached and stream != _NO_SYNCHRONISATION:
            if self.engine.kind == EngineKind.cuda:
                native = 0 if stream in (None, LEGACY_DEFAULT_STREAM) else stream
                Stream(self.engine, native).wait_for(self._ready)
            else:
                self._ready.wait()
        code, bits, _ = ELEMENT_TYPES[dtype]
        device_type, index = self.__dlpack_device__()
        return _native.export_array(
            (self._memory,),
            self.address,
            code,
            bits,
            dims,
            strides,
            device_type,
            index,
            self.writable,
        ).__dlpack__(max_version=max_version, dl_device=dl_device)

    def _copy(self) -> Tensor:
        logical = self.logical
        engine = host_engine() if logical.property == Property.host_scalar else self.engine
        logical = logical.with_property(Property.variable)
        twin, stream = Tensor.allocate(logical, engine), Stream(engine)
        if self._ready:
            self._ready.wait()
        stream.copy(twin, Tensor.from_address(logical, engine, self.address))
        stream.wait()
        return twin

    def _as_array(self) -> tuple[DataType, tuple[int, ...], tuple[int, ...]]:
        logical = self.logical
        if not self.address and logical.nbytes:
            raise InvalidArgumentError(f"tensor {logical.id} has no data")
        if is_elementwise(logical):
            return logical.dtype, logical.shape, logical.element_strides
        return DataType.u8, (logical.nbytes,), (1,)

    def _check_writable(self) -> None:
        if not self.writable:
            raise read_only(self.logical.id)

    def __repr__(self) -> str:
        return f"Tensor({self.logical}, {self.engine})"


class _Exported:
    def __init__(self, interface: dict[str, Any], memory: object) -> None:
        self.__array_interface__ = interface
        self._memory = memory


def read_only(tensor_id: int) -> InvalidArgumentError:
    return InvalidArgumentError(f"tensor {tensor_id} is written, but its array is read-only")


# Tensors, or arrays by their descriptions or ids.
Arguments: TypeAlias = Iterable[Tensor] | Mapping[LogicalTensor, Any] | Mapping[int, Any]


def tensors_in(arguments: Mapping[Any, Any]) -> Iterable[Tensor]:
    return (value for value in arguments.values() if isinstance(value, Tensor))


def view_for(port: LogicalTensor, data: Any, holder: Engine, stream: Stream) -> View:
    """Here a Python number stands for an array of one element."""
    if isinstance(data, bool | int | float) and port.dtype in ELEMENT_TYPES:
        element = numpy_type(port.dtype)
        if isinstance(data, float) and element.kind in "biu":
            raise InvalidDataTypeError(
                f"tensor {port.id} has the type {port.dtype}, but got {data}"
            )
        data = np.full([1] * (port.rank or 0), data, element)
    return view_on(data, holder, stream)


def tensor_list(arguments: Iterable[Tensor]) -> list[Tensor]:
    tensors = list(arguments)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise InvalidArgumentError(
                f"a list of arguments holds kerf.Tensor, not {type(tensor).__name__}; "
                "give arrays as {logical_tensor: array}"
            )
    return tensors


def as_tensors(
    arguments: Arguments,
    ports: Mapping[int, LogicalTensor],
    stream: Stream,
    engines: Sequence[Engine],
) -> list[Tensor]:
    if not isinstance(arguments, Mapping):
        return tensor_list(arguments)
    tensors = []
    for key, data in arguments.items():
        given = key if isinstance(key, LogicalTensor) else LogicalTensor(id_of(key))
        port = ports.get(given.id, given)
        holder = holder_of(data, engines)
        tensors.append(Tensor(port, holder, view_for(port, data, holder, stream)))
    return tensors


def new_array(logical: LogicalTensor, engine: Engine, library: str) -> tuple[Any, int]:
    """An array of "torch", of "numpy" or of Kerf's own, where that can hold it, and its address."""
    if is_elementwise(logical):
        dims, strides = logical.shape, logical.element_strides
        if library == "torch":
            torch = sys.modules["torch"]
            dtype = getattr(torch, ELEMENT_TYPES[logical.dtype].name)
            device = (
                torch.device("cpu")
                if engine.kind == EngineKind.cpu
                else torch.device("cuda", engine.index)
            )
            array = torch.empty_strided(dims, strides, dtype=dtype, device=device)
            return array, array.data_ptr()
        if library == "numpy" and (logical.dtype not in BEYOND_NUMPY or "ml_dtypes" in sys.modules):
            tensor = Tensor.allocate(logical, engine)
            return tensor.numpy(), tensor.address
    tensor = Tensor.allocate(logical, engine)
    return tensor, tensor.address
