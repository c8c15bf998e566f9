"""Matrix products."""

import torch

from ..builder import Builder
from ..sizes import Unsupported
from ..values import Number, Value, broadcast_dims
from .arithmetic import scaled
from .registry import maps


def _untransposed(x: Value) -> tuple[Value, bool]:
    draft = x.made_by("StaticTranspose")
    if draft and draft.attrs["order"] == [*range(x.rank - 2), x.rank - 1, x.rank - 2]:
        return draft.inputs[0], True
    return x, False


def matmul(
    x: Value, y: Value, bias: Value | None = None, dtype: torch.dtype | None = None
) -> Value:
    """Of matrices, or batches of them."""
    if not x.is_floating:
        raise Unsupported("Kerf has no matrix product of integers")
    batch = broadcast_dims(Value(x.builder, x.dtype, it.dims[:-2]) for it in (x, y))
    dims = [*batch, x.dims[-2], y.dims[-1]]
    (left, transpose_a), (right, transpose_b) = _untransposed(x), _untransposed(y)
    inputs = [left, right] if bias is None else [left, right, bias.unexpanded()]
    return x.builder.op(
        "MatMul", inputs, dims, dtype or x.dtype, transpose_a=transpose_a, transpose_b=transpose_b
    )


def _as_matrices(x: Value, y: Value) -> tuple[Value, Value]:
    return x.unsqueeze(0) if x.rank == 1 else x, y.unsqueeze(1) if y.rank == 1 else y


@maps("mm mv dot vdot")
def multiply(b: Builder, x: Value, y: Value) -> Value:
    return matmul(*_as_matrices(x, y))


@maps("bmm")
def multiply_batches(b: Builder, x: Value, y: Value) -> Value:
    """PyTorch joins the batch axes first, which copies the heads of attention. Kerf need not."""
    for operand in (x, y):
        joined = operand.made_by("StaticReshape")
        if joined and (dims := joined.inputs[0].dims)[-2:] == operand.dims[1:] and len(dims) > 3:
            left, right = (it.reshape([*dims[:-2], *it.dims[1:]]) for it in (x, y))
            return matmul(left, right)
    return matmul(x, y)


@maps("addmm baddbmm addmv")
def multiply_and_add(
    b: Builder, bias: Value, x: Value, y: Value, beta: Number, alpha: Number
) -> Value:
    if y.rank == 1:
        bias = bias.unsqueeze(-1)
    x, y = _as_matrices(x, y)
    # A bias of weight 0 is not read, even if it is NaN.
    if alpha == 1 and beta in (0, 1):
        return matmul(x, y, bias if beta else None)
    product = scaled(matmul(x, y, dtype=torch.float32), alpha)
    return product if beta == 0 else product + scaled(bias.widened(), beta)


@maps("_weight_int8pack_mm")
def multiply_by_quantized(b: Builder, x: Value, weights: Value, scales: Value) -> Value:
    inputs = [weights, scales]
    real = b.op("DynamicDequantize", inputs, weights.dims, x.dtype, qtype="per_channel", axis=0)
    return matmul(x, real.transpose())
