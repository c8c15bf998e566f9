"""The kernels that torch.nn's MultiheadAttention and TransformerEncoderLayer call in inference."""

import math

import torch

from ..builder import Builder
from ..sizes import Unsupported
from ..values import Value
from .products import matmul
from .registry import maps

# The `mask_type` of a mask with one row for each sequence. The others broadcast as they are.
_KEY_PADDING = 1


def _linear(x: Value, weight: Value, bias: Value) -> Value:
    return matmul(x, weight.transpose(), bias)


def _added_to_scores(mask: Value, mask_type: int | None) -> Value:
    """These kernels hide a key wherever the mask is not 0, even if it is floating."""
    if mask_type is None:
        raise Unsupported("its mask has no type")
    if mask_type == _KEY_PADDING:
        mask = mask.unsqueeze(1).unsqueeze(1)
    return mask.to(torch.bool).select(-math.inf, 0, torch.float32)


def _attend(
    inputs: list[Value],
    width: int,
    heads: int,
    weight: Value,
    bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> tuple[Value, Value]:
    """Gives the heads' results side by side, and the probabilities."""
    if all(x is inputs[0] for x in inputs):
        joined = _linear(inputs[0], weight, bias)
        parts = [joined.narrow(2, i * width, width) for i in range(3)]
    else:
        parts = [
            _linear(x, weight.narrow(0, i * width, width), bias.narrow(0, i * width, width))
            for i, x in enumerate(inputs)
        ]
    query, key, value = (
        it.reshape(it.dims_with(2, heads, width // heads)).transpose(1, 2) for it in parts
    )
    masks = [_added_to_scores(mask, mask_type)] if mask else []
    result = query.apply("ScaledDotProductAttention", key, value, *masks)
    scores = matmul(query, key.transpose(), dtype=torch.float32) / math.sqrt(width // heads)
    probabilities = (scores + masks[0] if masks else scores).apply("SoftMax", axis=-1)
    return result.transpose(1, 2).reshape(inputs[0].dims), probabilities


@maps("_native_multi_head_attention")
def multi_head_attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    mask: Value | None,
    gives_probabilities: bool,
    averages_heads: bool,
    mask_type: int | None,
) -> tuple[Value, Value]:
    inputs = [query, key, value]
    result, probabilities = _attend(inputs, width, heads, in_weight, in_bias, mask, mask_type)
    if not gives_probabilities:
        probabilities = b.full([0], 0, query.dtype)
    elif averages_heads:
        probabilities = probabilities.reduce("ReduceMean", [1], keep=False)
    return _linear(result, out_weight, out_bias), probabilities


@maps("_transformer_encoder_layer_fwd")
def encoder_layer(
    b: Builder,
    x: Value,
    width: int,
    heads: int,
    in_weight: Value,
    in_bias: Value,
    out_weight: Value,
    out_bias: Value,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    first_gamma: Value,
    first_beta: Value,
    second_gamma: Value,
    second_beta: Value,
    up_weight: Value,
    up_bias: Value,
    down_weight: Value,
    down_bias: Value,
    mask: Value | None,
    mask_type: int | None,
) -> Value:
    def attention(x: Value) -> Value:
        result, _ = _attend([x] * 3, width, heads, in_weight, in_bias, mask, mask_type)
        return _linear(result, out_weight, out_bias)

    def feed_forward(x: Value) -> Value:
        hidden = _linear(x, up_weight, up_bias).apply("GELU" if uses_gelu else "ReLU")
        return _linear(hidden, down_weight, down_bias)

    def norm(x: Value, affine: tuple[Value, Value]) -> Value:
        return x.apply("LayerNorm", *affine, keep_stats=False, epsilon=epsilon)

    affines = (first_gamma, first_beta), (second_gamma, second_beta)
    for block, affine in zip((attention, feed_forward), affines, strict=True):
        x = x + block(norm(x, affine)) if norms_first else norm(x + block(x), affine)
    return x
