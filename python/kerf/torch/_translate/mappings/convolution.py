"""Convolutions, transposed ones, and their gradients."""

from typing import Any

from ..builder import Builder
from ..sizes import Dim, Unsupported, static
from ..values import Value
from .registry import maps


def per_axis(numbers: list[Dim], count: int, what: str) -> list[int]:
    """One number may stand for all the spatial axes."""
    return static(numbers * count if len(numbers) == 1 else numbers, what)


def _geometry(
    weights: Value,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    transposed: bool,
    groups: Dim,
) -> dict[str, Any]:
    if not weights.is_floating:
        raise Unsupported("Kerf has no convolution of integers")
    count = weights.rank - 2
    pads = per_axis(padding, count, "padding")
    return {
        "strides": per_axis(stride, count, "stride"),
        "pads_begin": pads,
        "pads_end": pads,
        "dilations": per_axis(dilation, count, "dilation"),
        "groups": static([groups], "number of groups")[0],
        "data_format": "NCX",
        "weights_format": "IOX" if transposed else "OIX",
    }


@maps("convolution")
def convolution(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    transposed: bool,
    output_padding: list[Dim],
    groups: Dim,
) -> Value:
    attrs = _geometry(weights, stride, padding, dilation, transposed, groups)
    if transposed:
        attrs["output_padding"] = per_axis(output_padding, weights.rank - 2, "output padding")
    inputs = [x, weights] if bias is None else [x, weights, bias]
    kind = "ConvTranspose" if transposed else "Convolution"
    return b.op(kind, inputs, b.out.dims, x.dtype, **attrs)


@maps("convolution_backward")
def convolution_backward(
    b: Builder,
    gradient: Value,
    x: Value,
    weights: Value,
    bias_dims: Any,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    transposed: bool,
    output_padding: list[Dim],
    groups: Dim,
    mask: Any,
) -> tuple[Value, Value, Value]:
    attrs = _geometry(weights, stride, padding, dilation, transposed, groups)
    kind = "ConvTransposeBackward" if transposed else "ConvolutionBackward"
    if transposed:
        attrs["output_padding"] = per_axis(output_padding, weights.rank - 2, "output padding")
    data_attrs = attrs if transposed else attrs | {"dst_shape": x.dims}
    attrs = attrs | {"weights_shape": weights.dims}
    return (
        b.op(f"{kind}Data", [gradient, weights], x.dims, x.dtype, **data_attrs),
        b.op(f"{kind}Weights", [x, gradient], weights.dims, x.dtype, **attrs),
        gradient.reduce("ReduceSum", [0, *range(2, x.rank)], keep=False),
    )
