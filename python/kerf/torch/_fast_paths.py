"""Spells out the two ops to which `torch.nn`'s transformer layers turn in inference."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kerf.torch.translate import DATA_TYPES

aten = torch.ops.aten
_PADDING_MASK = 1


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, x.flatten(0, 1), weight.t()).view(*x.shape[:2], weight.shape[0])


def _self_attention(
    x: Tensor, heads: int, weight: Tensor, bias: Tensor, mask: Tensor | None, mask_type: int | None
) -> tuple[Tensor, Tensor]:
    """Gives the joined heads, and their probabilities."""
    query, key, value = _linear(x, weight, bias).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    scores = query @ key.transpose(2, 3) / math.sqrt(weight.shape[1] // heads)
    if mask is not None:
        # As in PyTorch's kernel, any value but 0 hides a key.
        hidden = mask[:, None, None] if mask_type == _PADDING_MASK else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    probabilities = scores.softmax(-1)
    return (probabilities @ value).transpose(1, 2).flatten(2), probabilities


def _is_plain(x: Tensor) -> bool:
    return x.dtype in DATA_TYPES and not x.is_nested and x.numel() != 0


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    if not (query is key is value and _is_plain(query)):
        return NotImplemented
    joined, probabilities = _self_attention(query, heads, in_weight, in_bias, mask, mask_type)
    if need_weights and average_attn_weights:
        probabilities = probabilities.mean(1)
    return _linear(joined, out_weight, out_bias), probabilities if need_weights else None


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_scale: Tensor,
    first_shift: Tensor,
    second_scale: Tensor,
    second_shift: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Any:
    if not _is_plain(x):
        return NotImplemented

    def attend(y: Tensor) -> Tensor:
        joined, _ = _self_attention(y, heads, in_weight, in_bias, mask, mask_type)
        return _linear(joined, out_weight, out_bias)

    def feed_forward(y: Tensor) -> Tensor:
        activation = aten.gelu if use_gelu else aten.relu
        return _linear(activation(_linear(y, up_weight, up_bias)), down_weight, down_bias)

    norms = (first_scale, first_shift), (second_scale, second_shift)
    for block, affine in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = block(aten.layer_norm(x, [width], *affine, epsilon)) + x
        else:
            x = aten.layer_norm(block(x) + x, [width], *affine, epsilon)
    return x


FAST_PATHS: dict[Any, Callable[..., Any]] = {
    aten._native_multi_head_attention.default: _multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
