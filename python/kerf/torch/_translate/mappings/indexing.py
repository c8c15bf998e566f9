"""Ops that read or write at positions that a tensor gives."""

import math
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Dim, Unsupported
from ..values import Number, Operand, Value, broadcast_dims
from .arithmetic import scaled
from .registry import maps
from .views import inverse


def _in_range(
    b: Builder,
    index: Value,
    dim: Dim,
    *,
    from_end: bool = False,
    error: type[Exception] = IndexError,
) -> Value:
    """Kerf lets every negative index count from the end, and PyTorch only those of some ops."""
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported("the size of a selection by a mask depends on its data")
    if b.checked and not _counts_within(index, dim):
        outside = (index < (-dim if from_end else 0)) | (index >= dim)
        b.fail_if(outside, error, f"index out of range in {b.node.target}")
    return index


def _counts_within(index: Value, dim: Dim) -> bool:
    if index.counts_from() != 0:
        return False
    spare = dim - index.count
    return spare >= 0 if isinstance(spare, int) else bool(spare.is_nonnegative)


@maps("embedding")
def embedding(b: Builder, table: Value, index: Value, *_: Any) -> Value:
    if _counts_within(index, table.dims[0]):
        return table.narrow(0, 0, index.count).reshape(table.dims_with(0, *index.dims))
    return table.gather(0, _in_range(b, index, table.dims[0]))


@maps("embedding_dense_backward")
def embedding_backward(
    b: Builder, gradient: Value, index: Value, rows: Dim, padding: Dim, by_frequency: bool
) -> Value:
    gradient = gradient.widened()
    if by_frequency:
        ones = b.full(index.dims, 1, gradient.dtype)
        counts = b.full([rows], 0, gradient.dtype).apply("Scatter", index, ones, reduction="add")
        gradient = gradient / counts.gather(0, index).unsqueeze(-1)
    if padding != -1:
        # An index beyond the end writes nothing.
        index = index.equals(padding).select(rows, index)
    return b.full(b.out.dims, 0, gradient.dtype).apply("Scatter", index, gradient, reduction="add")


@maps("index_select")
def index_select(b: Builder, x: Value, axis: int, index: Value) -> Value:
    x = x.at_least_1d()
    return x.gather(x.axis(axis), _in_range(b, index.at_least_1d(), x.dims[axis]))


def gather_elements(x: Value, axis: int, index: Value) -> Value:
    return x.builder.op("GatherElements", [x, index], index.dims, x.dtype, axis=axis)


@maps("gather")
def gather(b: Builder, x: Value, axis: int, index: Value, *_: Any) -> Value:
    x = x.at_least_1d()
    index = _in_range(b, index.at_least_1d(), x.dims[axis], error=RuntimeError)
    return gather_elements(x, axis, index)


def _write(kind: str, x: Value, axis: int, index: Value, updates: Value, add: bool) -> Value:
    if not add:
        return x.apply(kind, index, updates.to(x.dtype), axis=axis)
    updates = updates.to(x.dtype).widened()
    return x.widened().apply(kind, index, updates, axis=axis, reduction="add")


def _scatter(b: Builder, x: Value, axis: int, index: Value, source: Operand, add: bool) -> Value:
    if 0 in index.dims:
        return x
    x = x.at_least_1d()
    index = _in_range(b, index.at_least_1d(), x.dims[axis], error=RuntimeError)
    if isinstance(source, Value):
        updates = source.at_least_1d()
        for i, dim in enumerate(index.dims):
            updates = updates.narrow(i, 0, dim)
    else:
        updates = b.full(index.dims, source, x.dtype)
    return _write("ScatterElements", x, axis, index, updates, add)


@maps("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(
    b: Builder, x: Value, axis: int, index: Value, source: Operand, reduce: str | None = None
) -> Value:
    if reduce not in (None, "add"):
        raise Unsupported("Kerf's scatters can only add")
    return _scatter(b, x, axis, index, source, reduce == "add")


@maps("scatter_add")
def scatter_add(b: Builder, x: Value, axis: int, index: Value, source: Value) -> Value:
    return _scatter(b, x, axis, index, source, True)


@maps("scatter_reduce.two")
def scatter_reduce(
    b: Builder, x: Value, axis: int, index: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    if reduce not in ("sum", "mean"):
        raise Unsupported("Kerf's scatters can only add")
    start = x if include_self else _scatter(b, x, axis, index, 0, False)
    total = _scatter(b, start, axis, index, source, True).widened()
    if reduce == "sum":
        return total
    counts = _scatter(b, b.full(x.dims, int(include_self), total.dtype), axis, index, 1, True)
    kind = "Divide" if x.is_floating else "FloorDivide"
    return total.binary(kind, counts.binary("Maximum", 1))


def _write_slices(
    b: Builder, x: Value, axis: int, index: Value, source: Value, add: bool = False
) -> Value:
    x = x.at_least_1d()
    index = _in_range(b, index.at_least_1d(), x.dims[axis])
    return _write("Scatter", x, axis, index, source.at_least_1d(), add)


maps("index_copy")(_write_slices)


@maps("index_add")
def index_add(b: Builder, x: Value, axis: int, index: Value, source: Value, alpha: Number) -> Value:
    return _write_slices(b, x, axis, index, scaled(source.widened(), alpha), True)


class _Selection:
    """NumPy's advanced indexing, as one index into the indexed axes joined."""

    def __init__(self, b: Builder, x: Value, indices: list[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if "unsafe" not in str(b.node.target):
            for axis, index in given.items():
                _in_range(b, index, x.dims[axis], from_end=True)
        axes = list(given)
        others = [axis for axis in range(x.rank) if axis not in given]
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = others[: self.axis] + axes + others[self.axis :]
        self.moved = x.permute(self.order)
        self.given = given
        self.index_dims = broadcast_dims(given.values())
        self.indexed_dims = [x.dims[axis] for axis in axes]
        self._outer = self.moved.dims[: self.axis], self.moved.dims[self.axis + len(axes) :]

    def dims_around(self, dims: list[Dim]) -> list[Dim]:
        return [*self._outer[0], *dims, *self._outer[1]]

    def joined(self) -> Value:
        return self.moved.reshape(self.dims_around([math.prod(self.indexed_dims)]))

    def index(self) -> Value:
        first, *rest = self.given.values()
        # A negative first index still counts from the end of the joined axes.
        joined = first.to(torch.int64) if rest else first
        for index, dim in zip(rest, self.indexed_dims[1:], strict=True):
            index = index.to(torch.int64)
            joined = joined * dim + (index < 0).select(index + dim, index)
        return joined

    def as_view(self) -> Value | None:
        """If each index counts along an axis of its own, in order, and so picks a corner."""
        corner, last = self.moved, -math.inf
        for position, index in enumerate(self.given.values()):
            if not _counts_within(index, self.indexed_dims[position]):
                return None
            for axis, dim in enumerate(index.dims, -index.rank):
                if dim != 1 and axis <= last:
                    return None
                last = last if dim == 1 else axis
            corner = corner.narrow(self.axis + position, 0, index.count)
        return corner.reshape(self.dims_around(self.index_dims))


@maps("index.Tensor _unsafe_index.Tensor")
def index(b: Builder, x: Value, indices: list[Value | None]) -> Value:
    selection = _Selection(b, x, indices)
    return selection.as_view() or selection.joined().gather(selection.axis, selection.index())


def _put_by_mask(x: Value, axis: int, mask: Value, values: Value, add: bool) -> Value:
    trailing = x.rank - axis - mask.rank
    outer = values.dims[: max(values.rank - trailing, 0)]
    if any(dim != 1 for dim in outer):
        raise Unsupported("the size of a selection by a mask depends on its data")
    values = values.to(x.dtype).reshape(values.dims[len(outer) :])
    mask = mask.to(torch.bool).reshape([*mask.dims, *[1] * trailing])
    return mask.select(x.widened() + values if add else values, x, x.dtype)


@maps("index_put _unsafe_index_put")
def index_put(b: Builder, x: Value, indices: list[Value | None], values: Value, add: bool) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype in (torch.bool, torch.uint8):
        return _put_by_mask(x, *given[0], values, add)
    selection = _Selection(b, x, indices)
    dims = selection.dims_around(selection.index_dims)
    updates = values.reshape(values.dims[max(values.rank - len(dims), 0) :]).expand(dims)
    written = _write("Scatter", selection.joined(), selection.axis, selection.index(), updates, add)
    return written.reshape(selection.moved.dims).permute(inverse(selection.order))


@maps("masked_scatter")
def masked_scatter(b: Builder, x: Value, mask: Value, source: Value) -> Value:
    mask = mask.expand(b.out.dims)
    taken = mask.flatten().to(torch.int64).apply("CumSum", axis=0)
    message = "masked_scatter: the source has fewer elements than the mask has ones"
    b.fail_if(taken > source.count, RuntimeError, message)
    return mask.select(source.flatten().gather(0, taken - 1).reshape(b.out.dims), x)


@maps("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    b: Builder,
    table: Value,
    index: Value,
    offsets: Value,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    last_offset_ends: bool,
    padding: int,
) -> list[Value]:
    if b.wanted != {0}:
        raise Unsupported("only PyTorch's kernel gives the results that a backward pass needs")
    if mode not in (0, 1):
        raise Unsupported("Kerf's scatters can only add")
    count, bags = index.count, b.out.dims[0]
    rows = embedding(b, table, index).widened()
    if weights is not None:
        rows = rows * weights.unsqueeze(1)
    starts = _write(
        "Scatter",
        b.full([count], 0, torch.int64),
        0,
        offsets,
        b.full(offsets.dims, 1, torch.int64),
        True,
    )
    bag = starts.apply("CumSum", axis=0) - 1
    if padding >= 0:
        bag = index.equals(padding).select(bags, bag)
    sums = _write("Scatter", b.full(b.out.dims, 0, rows.dtype), 0, bag, rows, True)
    if mode == 0:
        return [sums]
    sizes = _write(
        "Scatter", b.full([bags], 0, rows.dtype), 0, bag, b.full([count], 1, rows.dtype), True
    )
    return [sums / sizes.binary("Maximum", 1).unsqueeze(1)]
