"""Pools and their gradients."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Dim, Unsupported, ceil_div, floor_div, larger
from ..values import Value
from .convolution import per_axis
from .registry import maps

# Finding the position of a maximum takes a few ops for each element of the window.
_MOST_TAPS = 64
_NOWHERE = 2**31 - 1


def _batched(x: Value, spatial: int) -> Value:
    return x.unsqueeze(0) if x.rank == spatial + 1 else x


class _Window:
    """`x` and `y` have the dims of a pool's input and result, with a batch axis."""

    def __init__(
        self,
        x: Value,
        y: Value,
        kernel: list[Dim],
        stride: list[Dim],
        padding: list[Dim],
        dilation: list[Dim],
        ceil: bool,
    ) -> None:
        count = x.rank - 2
        self.sizes, self.counts = x.dims[2:], y.dims[-count:]
        self.dims = (*x.dims[:2], *self.counts)
        self.kernel = per_axis(kernel, count, "kernel")
        self.strides = per_axis(stride or kernel, count, "stride")
        self.pads = per_axis(padding, count, "padding")
        self.dilations = per_axis(dilation, count, "dilation")
        self.ceil = bool(ceil)
        self.extents = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def attrs(self) -> dict[str, Any]:
        pads = {"pads_begin": self.pads, "pads_end": self.pads}
        return {"kernel": self.kernel, "strides": self.strides, "data_format": "NCX", **pads}

    def pool(self, kind: str, x: Value, **attrs: Any) -> Value:
        b = x.builder
        if not self.ceil:
            return b.op(kind, [x], self.dims, x.dtype, **self.attrs(), **attrs)
        attrs |= self.attrs() | {"rounding_type": "ceil"}
        y = b.op(kind, [x], [*self.dims[:2], *self.most_counts()], x.dtype, **attrs)
        for axis, count in enumerate(self.counts, 2):
            y = y.narrow(axis, 0, count)
        return y

    def most_counts(self) -> list[Dim]:
        """When rounding up, PyTorch drops a last window that starts in the padding. Kerf does not."""
        return [
            ceil_div(size + 2 * pad - extent, stride) + 1
            for size, pad, extent, stride in zip(
                self.sizes, self.pads, self.extents, self.strides, strict=True
            )
        ]

    def overhang(self) -> list[Dim]:
        """How far the last window reaches beyond the input."""
        return [
            larger((count - 1) * stride + extent - size - pad, 0)
            for count, stride, extent, size, pad in zip(
                self.counts, self.strides, self.extents, self.sizes, self.pads, strict=True
            )
        ]

    def taps(self, x: Value, **filling: Any) -> list[Value]:
        """For each place in a window, that element of every window."""
        padded, taps = x.pad(self.pads, self.overhang(), **filling), []
        for place in itertools.product(*map(range, self.kernel)):
            tap = padded
            for i, offset in enumerate(place):
                tap = tap.narrow(i + 2, offset * self.dilations[i], self.counts[i], self.strides[i])
            taps.append(tap)
        return taps

    def divisors(self, b: Builder, count_padding: bool) -> Value:
        """The number of elements by which an average pool divides each window's sum."""
        total = b.tensor(1, torch.int64)
        for i, size in enumerate(self.sizes):
            margin = self.pads[i] if count_padding else 0
            first = b.iota(self.counts[i], -self.pads[i], self.strides[i])
            end = (first + self.kernel[i]).binary("Minimum", size + margin)
            total = total.unsqueeze(-1) * (end - first.binary("Maximum", -margin))
        return total.to(torch.float32)


def _positions_of_maxima(b: Builder, window: _Window, x: Value, maxima: Value) -> Value:
    """As in PyTorch: that of the last NaN, or else of the first largest element."""
    if math.prod(window.kernel) > _MOST_TAPS:
        raise Unsupported(
            f"Kerf finds the positions only in windows of up to {_MOST_TAPS} elements"
        )
    places = b.iota(math.prod(window.sizes)).reshape(window.sizes)
    keys = window.taps(x.is_nan().select(-1 - places, places), integer_value=_NOWHERE)
    found = [
        (tap < maxima).select(_NOWHERE, key) for tap, key in zip(window.taps(x), keys, strict=True)
    ]
    best = functools.reduce(lambda first, second: first.binary("Minimum", second), found)
    return (best < 0).select(-1 - best, best)


def _max_pool(spatial: int, b: Builder, x: Value, *geometry: Any) -> list[Value]:
    if x.dtype in (torch.int32, torch.int64):
        raise Unsupported("Kerf has no pool of wide integers")
    x = _batched(x if x.is_floating else x.to(torch.float32), spatial)
    window = _Window(x, b.out, *geometry)
    maxima = window.pool("MaxPool", x, dilations=window.dilations)
    return [maxima, _positions_of_maxima(b, window, x, maxima)] if 1 in b.wanted else [maxima]


def _max_pool_backward(spatial: int, b: Builder, gradient: Value, x: Value, *rest: Any) -> Value:
    def planes(value: Value) -> Value:
        return value.reshape([*value.dims[:-spatial], math.prod(value.dims[-spatial:])])

    zeros = planes(b.full(x.dims, 0, x.dtype))
    positions = planes(rest[-1])
    sums = zeros.apply("ScatterElements", positions, planes(gradient), axis=-1, reduction="add")
    return sums.reshape(x.dims)


def _require_floating(x: Value) -> None:
    if not x.is_floating:
        raise Unsupported("Kerf has no average of integers")


def _average_pool(
    spatial: int,
    b: Builder,
    x: Value,
    kernel: list[Dim],
    stride: list[Dim],
    padding: list[Dim],
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
) -> Value:
    _require_floating(x)
    x = _batched(x, spatial)
    window = _Window(x, b.out, kernel, stride, padding, [1], ceil)
    if divisor is None:
        return window.pool("AvgPool", x, exclude_pad=not count_padding)
    means = window.pool("AvgPool", x.widened(), exclude_pad=False)
    return means * (window.divisors(b, True) / divisor)


def _average_pool_backward(
    spatial: int,
    b: Builder,
    gradient: Value,
    x: Value,
    kernel: list[Dim],
    stride: list[Dim],
    padding: list[Dim],
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
) -> Value:
    x, gradient = _batched(x, spatial), _batched(gradient, spatial)
    window = _Window(x, gradient, kernel, stride, padding, [1], ceil)
    attrs = window.attrs() | {"src_shape": x.dims, "exclude_pad": not count_padding}
    if ceil or divisor is not None:
        # Kerf then divides by the kernel's size.
        attrs["exclude_pad"] = False
        divisors = window.divisors(b, count_padding) if divisor is None else divisor
        gradient = gradient.widened() * math.prod(window.kernel) / divisors
    if ceil:
        # Rounding up is rounding down with more padding.
        attrs["pads_end"] = [
            pad + it - 1 for pad, it in zip(window.pads, window.strides, strict=True)
        ]
        dropped = [most - it for most, it in zip(window.most_counts(), window.counts, strict=True)]
        gradient = gradient.pad([0] * spatial, dropped)
    return b.op("AvgPoolBackward", [gradient], x.dims, gradient.dtype, **attrs)


def _adaptive_windows(b: Builder, size: Dim, count: Dim) -> tuple[Value, Value]:
    """The positions in each window, made equally long by ones out of range, and its length."""
    first = b.iota(count, 0, size) / count
    end = b.iota(count, size + count - 1, size) / count
    positions = first.unsqueeze(1) + b.iota(ceil_div(size, count) + 1)
    return (positions < end.unsqueeze(1)).select(positions, size), (end - first).to(torch.float32)


def _adaptive_average_pool(spatial: int, b: Builder, x: Value, *_: Any) -> Value:
    _require_floating(x)
    pairs = list(zip(x.dims[-spatial:], b.out.dims[-spatial:], strict=True))
    if all(isinstance(size + count, int) and size % count == 0 for size, count in pairs):
        kernel = [floor_div(size, count) for size, count in pairs]
        return _average_pool(spatial, b, x, kernel, kernel, [0], False, True, None)
    x = x.widened()
    for axis, (size, count) in enumerate(pairs, x.rank - spatial):
        positions, lengths = _adaptive_windows(b, size, count)
        sums = x.gather(axis, positions).reduce("ReduceSum", [axis + 1], keep=False)
        x = sums / lengths.along(axis, x.rank)
    return x


def _adaptive_average_pool_backward(spatial: int, b: Builder, gradient: Value, x: Value) -> Value:
    gradient = gradient.widened()
    for axis in range(x.rank - spatial, x.rank):
        positions, lengths = _adaptive_windows(b, x.dims[axis], gradient.dims[axis])
        shares = (gradient / lengths.along(axis, x.rank)).unsqueeze(axis + 1)
        shares = shares.expand(gradient.dims_with(axis, *positions.dims))
        zeros = b.full(gradient.dims_with(axis, x.dims[axis]), 0, gradient.dtype)
        gradient = zeros.apply("Scatter", positions, shares, axis=axis, reduction="add")
    return gradient


_POOLS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_average_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_average_pool_backward,
}
for (_name, _mapping), _spatial in itertools.product(_POOLS.items(), (2, 3)):
    maps(_name.format(_spatial))(functools.partial(_mapping, _spatial))
