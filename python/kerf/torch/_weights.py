"""Decides which tensors count as constants, and notices when they change.

A tensor's version counts most writes, but not those through `.data` or NumPy, nor those of fused
optimisers, of batch norm's statistics and of collectives. So on the CPU its bytes are compared too.
"""

import ctypes
import operator
import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import kerf

# The smallest weights are compared whole, up to this many bytes in all, and the others in samples.
_WHOLE_BYTES = 512 * 1024
_SAMPLE_COUNT = 4
_SAMPLE_BYTES = 128

_version_of = operator.attrgetter("_version")


def is_weight(tensor: Tensor) -> bool:
    """Whether it is a parameter, or a tensor that Dynamo found in a module, and has a version."""
    in_module = getattr(tensor, "_dynamo_static_input_type", None) is not None
    return (isinstance(tensor, torch.nn.Parameter) or in_module) and not tensor.is_inference()


def _span_of(tensor: Tensor) -> int:
    if tensor.numel() == 0:
        return 0
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return (last + 1) * tensor.element_size()


def _pieces_of(address: int, span: int, whole: bool) -> list[memoryview]:
    memory = memoryview((ctypes.c_char * span).from_address(address))
    if whole or span <= _SAMPLE_COUNT * _SAMPLE_BYTES:
        return [memory]
    starts = ((span - _SAMPLE_BYTES) * i // (_SAMPLE_COUNT - 1) for i in range(_SAMPLE_COUNT))
    return [memory[start : start + _SAMPLE_BYTES] for start in starts]


class Watch:
    """Watches the weights at one set of addresses, and keeps none of them alive."""

    def __init__(self, weights: Sequence[Tensor], on_free: Callable[[object], None]) -> None:
        self._storages = [weakref.ref(weight.untyped_storage(), on_free) for weight in weights]
        self._extents = [(weight.data_ptr(), _span_of(weight)) for weight in weights]
        self._pieces: list[memoryview] = []
        self._owners: list[int] = []
        total = 0
        for index in sorted(range(len(weights)), key=lambda index: self._extents[index][1]):
            address, span = self._extents[index]
            total += span
            if weights[index].is_cpu and span:
                pieces = _pieces_of(address, span, whole=total <= _WHOLE_BYTES)
                self._pieces += pieces
                self._owners += [index] * len(pieces)
        self._seen = self._look_at(weights)

    @property
    def freed(self) -> set[int]:
        """The positions of the weights that are gone."""
        return {index for index, storage in enumerate(self._storages) if storage() is None}

    def refresh(self, weights: Sequence[Tensor]) -> bool:
        """Has Kerf forget what it made from those that changed. They are at the same addresses.

        Returns whether they can still be watched.
        """
        versions, contents = self._seen
        try:
            same_versions = versions == tuple(map(_version_of, weights))
        except RuntimeError:  # from a tensor that was made in inference mode
            return False
        # This method compares a view without copying it.
        if same_versions and all(map(bytes.startswith, contents, self._pieces)):
            return True
        now = self._look_at(weights)
        counted = {index for index, version in enumerate(versions) if version != now[0][index]}
        sampled = {self._owners[i] for i, content in enumerate(contents) if content != now[1][i]}
        # What wrote to one weight without counting may have written to any, between the samples.
        for index in counted if sampled <= counted else range(len(weights)):
            kerf.invalidate_constants(*self._extents[index])
        # Only now may another thread find that nothing has changed.
        self._seen = now
        return True

    def _look_at(self, weights: Sequence[Tensor]) -> tuple[tuple[int, ...], list[bytes]]:
        return tuple(map(_version_of, weights)), list(map(bytes, self._pieces))
