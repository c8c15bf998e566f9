"""One exception for each status of the C API."""

from enum import StrEnum, auto
from typing import ClassVar


class Status(StrEnum):
    success = auto()
    out_of_memory = auto()
    invalid_argument = auto()
    invalid_graph = auto()
    invalid_op = auto()
    invalid_shape = auto()
    invalid_data_type = auto()
    invalid_format = auto()
    unsupported = auto()
    runtime_error = auto()
    internal_error = auto()
    file_error = auto()


class Error(Exception):
    """A call failed and changed nothing. The message names the op, the tensor and the rule."""

    __module__ = "kerf"
    status: ClassVar[Status]

    def __init_subclass__(cls, status: Status | None = None) -> None:
        if status is not None:
            cls.status = status
            cls.__module__ = "kerf"
            _CLASSES[status] = cls


_CLASSES: dict[Status, type[Error]] = {}


def class_of(status: int) -> type[Error]:
    return _CLASSES[list(Status)[status]]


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
