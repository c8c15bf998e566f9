"""Layer, group, RMS and batch norms. Each is one op unless a backward pass wants its statistics."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Dim, floor_div, static
from ..values import Value
from .registry import maps


def _standardised(x: Value, axes: Iterable[int], epsilon: float) -> tuple[Value, Value, Value]:
    """With the mean, and the reciprocal of the standard deviation."""
    x, axes = x.widened(), list(axes)
    mean = x.reduce("ReduceMean", axes)
    centred = x - mean
    scale = ((centred * centred).reduce("ReduceMean", axes) + epsilon).apply("Rsqrt")
    return centred * scale, mean, scale


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _weight_and_bias(
    x: Value, dims: Iterable[Dim], weight: Value | None, bias: Value | None
) -> list[Value]:
    """Kerf's norms take both."""
    b, dims = x.builder, list(dims)
    return [weight or b.full(dims, 1, torch.float32), bias or b.full(dims, 0, torch.float32)]


def _is_one_op(b: Builder, epsilon: float) -> bool:
    return b.wanted == {0} and isinstance(epsilon, int | float) and epsilon >= 0


def _whole(
    kind: str, x: Value, dims: Iterable[Dim], weight: Value | None, bias: Value | None, **attrs: Any
) -> list[Value]:
    affine = _weight_and_bias(x, dims, weight, bias) if weight or bias else []
    return [x.apply(kind, *affine, use_affine=bool(affine), keep_stats=False, **attrs)]


@maps("native_layer_norm")
def layer_norm(
    b: Builder, x: Value, dims: list[Dim], weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    first = x.rank - len(dims)
    if _is_one_op(b, epsilon):
        return _whole("LayerNorm", x, dims, weight, bias, begin_norm_axis=first, epsilon=epsilon)
    y, mean, scale = _standardised(x, range(first, x.rank), epsilon)
    return [_affine(y, weight, bias), mean, scale]


@maps("native_layer_norm_backward")
def layer_norm_backward(
    b: Builder,
    gradient: Value,
    x: Value,
    dims: list[Dim],
    mean: Value,
    scale: Value,
    weight: Value | None,
    *_: Any,
) -> list[Value]:
    outer, inner = range(x.rank - len(dims)), range(x.rank - len(dims), x.rank)
    gradient = gradient.widened()
    y = (x.widened() - mean) * scale
    weighted = _affine(gradient, weight, None)
    along_y = (weighted * y).reduce("ReduceMean", inner)
    return [
        (weighted - weighted.reduce("ReduceMean", inner) - y * along_y) * scale,
        (gradient * y).reduce("ReduceSum", outer, keep=False),
        gradient.reduce("ReduceSum", outer, keep=False),
    ]


@maps("_fused_rms_norm")
def rms_norm(
    b: Builder, x: Value, dims: list[Dim], weight: Value | None, epsilon: float | None
) -> list[Value]:
    first = x.rank - len(dims)
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    if _is_one_op(b, epsilon):
        weights = [weight] if weight else []
        return [x.apply("RMSNorm", *weights, begin_norm_axis=first, epsilon=epsilon)]
    x = x.widened()
    scale = ((x * x).reduce("ReduceMean", range(first, x.rank)) + epsilon).apply("Rsqrt")
    return [_affine(x * scale, weight, None), scale]


@maps("native_group_norm")
def group_norm(
    b: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Dim,
    channels: Dim,
    area: Dim,
    groups: int,
    epsilon: float,
) -> list[Value]:
    if _is_one_op(b, epsilon) and x.rank > 2:
        attrs = {"groups": static([groups], "groups")[0], "data_format": "NCX", "epsilon": epsilon}
        return _whole("GroupNorm", x, [channels], weight, bias, **attrs)
    grouped = x.reshape([batch, groups, floor_div(channels, groups), math.prod(x.dims[2:])])
    y, mean, scale = _standardised(grouped, [2, 3], epsilon)
    weight, bias = (it and it.along(1, x.rank) for it in (weight, bias))
    return [_affine(y.reshape(x.dims), weight, bias), mean, scale]


@maps("_native_batch_norm_legit_no_training")
def batch_norm(
    b: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    affine = _weight_and_bias(x, mean.dims, weight, bias)
    y = x.apply("BatchNormInference", *affine, mean, variance, epsilon=epsilon, data_format="NCX")
    # The statistics are empty on the CPU.
    if b.expected[1].dims == (0,):
        return [y, *[b.full([0], 0, x.dtype)] * 2]
    return [y, mean, (variance.widened() + epsilon).apply("Rsqrt")]
