"""Kerf's data types as DLPack, NumPy and PyTorch name them."""

import importlib
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kerf._enums import DataType

# A DataType or its name, or else a type of NumPy's or PyTorch's.
DataTypeLike: TypeAlias = Any


class ElementType(NamedTuple):
    code: int  # DLPack's
    bits: int
    name: str  # NumPy's or ml_dtypes', and PyTorch's


# DLPack has no settled form for 4-bit integers, so they travel as bytes.
ELEMENT_TYPES = {
    DataType.f32: ElementType(2, 32, "float32"),
    DataType.bf16: ElementType(4, 16, "bfloat16"),
    DataType.f16: ElementType(2, 16, "float16"),
    DataType.s8: ElementType(0, 8, "int8"),
    DataType.u8: ElementType(1, 8, "uint8"),
    DataType.s32: ElementType(0, 32, "int32"),
    DataType.s64: ElementType(0, 64, "int64"),
    DataType.boolean: ElementType(6, 8, "bool"),
    DataType.f8_e5m2: ElementType(12, 8, "float8_e5m2"),
    DataType.f8_e4m3: ElementType(10, 8, "float8_e4m3fn"),
}
BEYOND_NUMPY = (DataType.bf16, DataType.f8_e5m2, DataType.f8_e4m3)
_BY_NAME = {element.name: dtype for dtype, element in ELEMENT_TYPES.items()}


def data_type_name(dtype: DataTypeLike) -> object:
    """What is no type of another library's that Kerf has too comes back as it is."""
    if isinstance(dtype, str):
        return dtype
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        return _BY_NAME.get(dtype.__name__, dtype)
    return _BY_NAME.get(str(dtype).removeprefix("torch."), dtype)


def numpy_type(dtype: DataType) -> np.dtype[Any]:
    if dtype in BEYOND_NUMPY:
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    return np.dtype(ELEMENT_TYPES[dtype].name)
