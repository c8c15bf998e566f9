"""One exception for each status of the C API."""

import enum
from typing import ClassVar

from kerf import _native


class Status(enum.IntEnum):
    success = 0
    out_of_memory = 1
    invalid_argument = 2
    invalid_graph = 3
    invalid_op = 4
    invalid_shape = 5
    invalid_data_type = 6
    invalid_format = 7
    unsupported = 8
    runtime_error = 9
    internal_error = 10
    file_error = 11

    def __str__(self) -> str:
        return _native.status_name(self)


class Error(Exception):
    """A call failed and changed nothing. The message names the op, the tensor and the rule."""

    __module__ = "kerf"
    status: ClassVar[Status]

    def __init_subclass__(cls, status: Status | None = None) -> None:
        if status is not None:
            cls.status = status
            cls.__module__ = "kerf"
            _CLASSES[status] = cls


_CLASSES: dict[int, type[Error]] = {}


def class_of(status: int) -> type[Error]:
    return _CLASSES[status]


class OutOfMemoryError(Error, MemoryError, status=Status.out_of_memory):
    """The allocator or a device has no memory left."""


class InvalidArgumentError(Error, ValueError, status=Status.invalid_argument):
    """A bad value, a wrong tensor id, or overlapping memory."""


class InvalidGraphError(Error, ValueError, status=Status.invalid_graph):
    """A cycle, a reused id, or two descriptions of a tensor that conflict."""


class InvalidOpError(Error, ValueError, status=Status.invalid_op):
    """An unknown kind, a bad or missing attribute, or a missing port."""


class InvalidShapeError(Error, ValueError, status=Status.invalid_shape):
    """Dims or strides that break a rule."""


class InvalidDataTypeError(Error, TypeError, status=Status.invalid_data_type):
    """A type that the op or port does not take or give."""


class InvalidFormatError(Error, ValueError, status=Status.invalid_format):
    """JSON or a saved model that cannot be read."""


class UnsupportedError(Error, status=Status.unsupported):
    """Valid, but not in this build or on this machine."""


class RunError(Error, RuntimeError, status=Status.runtime_error):
    """A device or another library failed."""


class InternalError(Error, status=Status.internal_error):
    """A fault in Kerf."""


class FileError(Error, OSError, status=Status.file_error):
    """The system cannot open, read or write a file."""
