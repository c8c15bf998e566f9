"""Decides which tensors count as constants, and notices when they change.

A tensor's version counts most writes, but not those through `.data` or NumPy, nor those of batch
norm's statistics and of collectives. So on the CPU its bytes are compared too. Nor does it count the
steps of fused optimisers, which a hook does.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import weakref
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

import kerf

# The smallest weights are compared whole, up to this many bytes in all, and the others in samples.
_WHOLE_BYTES = 512 * 1024
_SAMPLE_COUNT = 4
_SAMPLE_BYTES = 128

# The weights that are compared whole, and the samples of the others.
_Reading: TypeAlias = tuple[list[bytes], bytes]

_version_of = operator.attrgetter("_version")


class _State(NamedTuple):
    versions: tuple[int, ...]
    contents: _Reading
    total_steps: int
    steps: list[int]


def is_weight(tensor: Tensor) -> bool:
    """Whether it is a parameter, or a tensor that Dynamo found in a module, and has a version."""
    in_module = getattr(tensor, "_dynamo_static_input_type", None) is not None
    return (isinstance(tensor, torch.nn.Parameter) or in_module) and not tensor.is_inference()


def is_aligned(tensor: Tensor) -> bool:
    """Kerf needs that, and a tensor in a mapped file need not be."""
    return tensor.data_ptr() % tensor.element_size() == 0


def _span_of(tensor: Tensor) -> int:
    if tensor.numel() == 0:
        return 0
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return (1 + sum((size - 1) * stride for size, stride in axes)) * tensor.element_size()


def _bytes_at(address: int, span: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * span).from_address(address)).cast("B")


class _Probe:
    """Reads the bytes by which weights are compared. Their memory must be there whenever it does."""

    def __init__(self, extents: Mapping[int, tuple[int, int]]) -> None:
        self._whole: dict[int, memoryview] = {}
        self._sampled: list[int] = []
        starts: list[int] = []
        total = 0
        for index, (address, span) in sorted(extents.items(), key=lambda item: item[1][1]):
            total += span
            if total <= _WHOLE_BYTES or span <= _SAMPLE_COUNT * _SAMPLE_BYTES:
                self._whole[index] = _bytes_at(address, span)
            else:
                self._sampled.append(index)
                last = span - _SAMPLE_BYTES
                starts += (address + last * i // (_SAMPLE_COUNT - 1) for i in range(_SAMPLE_COUNT))
        # One gather from an array over all their addresses lets the cache misses overlap.
        first, count = min(starts, default=0), max(starts, default=0) - min(starts, default=0) + 1
        memory = _bytes_at(first, count + _SAMPLE_BYTES) if starts else bytes(_SAMPLE_BYTES)
        windows = np.ndarray((count,), f"V{_SAMPLE_BYTES}", memory, strides=(1,))
        offsets = np.array(starts, np.intp) - first
        # The array has holes, so it is kept where no debugger will print it.
        self._samples: Callable[[], bytes] = lambda: windows[offsets].tobytes()

    def read(self) -> _Reading:
        return list(map(bytes, self._whole.values())), self._samples()

    def finds(self, reading: _Reading) -> bool:
        whole, samples = reading
        # `startswith` compares a view without copying it.
        return samples == self._samples() and all(
            map(bytes.startswith, whole, self._whole.values())
        )

    def differing(self, old: _Reading, new: _Reading) -> set[int]:
        def by_weight(reading: _Reading) -> dict[int, bytes]:
            size = _SAMPLE_COUNT * _SAMPLE_BYTES
            parts = (reading[1][at : at + size] for at in range(0, len(reading[1]), size))
            return dict(zip([*self._whole, *self._sampled], [*reading[0], *parts], strict=True))

        return {index for index, _ in by_weight(old).items() - by_weight(new).items()}


class _AlignedCopy:
    """All graphs share one for each weight, so that they also share what Kerf packs from it."""

    _all: ClassVar[MutableMapping[tuple[int, int], _AlignedCopy]] = weakref.WeakValueDictionary()
    rewrites: ClassVar[int] = 0

    def __init__(self, address: int, span: int) -> None:
        self._source = _bytes_at(address, span)
        self._bytes = bytearray(self._source)
        self.address = ctypes.addressof(ctypes.c_ubyte.from_buffer(self._bytes))

    @classmethod
    def of(cls, address: int, span: int) -> _AlignedCopy:
        if (copy := cls._all.get((address, span))) is None:
            return cls._all.setdefault((address, span), cls(address, span))
        copy.update()
        return copy

    def update(self) -> None:
        if not self._bytes.startswith(self._source):
            memoryview(self._bytes)[:] = self._source
            kerf.invalidate_constants(self.address, len(self._bytes))
            _AlignedCopy.rewrites += 1


# By the address of a weight that is watched, how often a fused optimiser has written it.
_steps: MutableMapping[int, _Steps] = weakref.WeakValueDictionary()


class _Steps:
    total: ClassVar[int] = 0
    count = 0


@functools.cache
def _count_fused_steps() -> None:
    """A step may change only a few rows, as of an embedding, and samples would miss those."""

    def count(optimiser: torch.optim.Optimizer, *_: object) -> None:
        for group in optimiser.param_groups:
            for weight in group["params"] if _steps and group.get("fused") else ():
                if weight.grad is not None and (steps := _steps.get(weight.data_ptr())):
                    steps.count += 1
                    _Steps.total += 1

    register_optimizer_step_post_hook(torch.compiler.disable(count))


class Watch:
    """Watches the weights at one set of addresses, and keeps none of them alive."""

    def __init__(self, weights: Sequence[Tensor], on_free: Callable[[object], None]) -> None:
        self._storages = [weakref.ref(weight.untyped_storage(), on_free) for weight in weights]
        self._extents = [(weight.data_ptr(), _span_of(weight)) for weight in weights]
        self._probe = _Probe(
            {i: self._extents[i] for i, each in enumerate(weights) if each.is_cpu and each.numel()}
        )
        _count_fused_steps()
        self._steps = [_steps.setdefault(address, _Steps()) for address, _ in self._extents]
        self._seen = self._look_at(weights)
        self._copies = {
            index: _AlignedCopy.of(*self._extents[index])
            for index, weight in enumerate(weights)
            if weight.is_cpu and weight.numel() and not is_aligned(weight)
        }
        self._rewrites = _AlignedCopy.rewrites

    @property
    def addresses(self) -> list[int]:
        """Where Kerf may read the weights."""
        return [
            self._copies[index].address if index in self._copies else address
            for index, (address, _) in enumerate(self._extents)
        ]

    @property
    def freed(self) -> set[int]:
        """The positions of the weights that are gone."""
        return {index for index, storage in enumerate(self._storages) if storage() is None}

    def refresh(self, weights: Sequence[Tensor]) -> bool:
        """Has Kerf forget what it made from those that changed. They are at the same addresses.

        Returns whether they can still be watched.
        """
        versions, contents, total, steps = self._seen
        try:
            same_versions = versions == tuple(map(_version_of, weights))
        except RuntimeError:  # from a tensor that was made in inference mode
            return False
        if self._rewrites != _AlignedCopy.rewrites:
            # Another graph may have copied a change that has been undone since.
            for copy in self._copies.values():
                copy.update()
            self._rewrites = _AlignedCopy.rewrites
        if same_versions and total == _Steps.total and self._probe.finds(contents):
            return True
        now = self._look_at(weights)
        counted = {
            index
            for index, counts in enumerate(zip(versions, steps, strict=True))
            if counts != (now.versions[index], now.steps[index])
        }
        sampled = self._probe.differing(contents, now.contents)
        # What wrote to one weight without counting may have written to any, between the samples.
        for index in counted if sampled <= counted else range(len(weights)):
            if index in self._copies:
                self._copies[index].update()
            else:
                kerf.invalidate_constants(*self._extents[index])
        # Only now may another thread find that nothing has changed.
        self._seen = now
        return True

    def release(self) -> None:
        self._copies = {}

    def _look_at(self, weights: Sequence[Tensor]) -> _State:
        versions = tuple(map(_version_of, weights))
        return _State(versions, self._probe.read(), _Steps.total, [s.count for s in self._steps])
