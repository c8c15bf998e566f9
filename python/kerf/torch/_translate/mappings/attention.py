"""scaled_dot_product_attention in its forms for the CPU and for CUDA, and their gradients."""

import functools
import math
from typing import Any

import torch

from ..builder import Builder
from ..sizes import Unsupported, floor_div
from ..values import Value
from .attention_masks import split_mask
from .products import matmul
from .registry import maps


def _unrepeated(x: Value) -> Value:
    """Models copy each head of keys and values for the queries that share it. Kerf needs no copy."""
    joined = x.made_by("StaticReshape")
    if joined is None or x.rank != 4:
        return x
    single, repeated = joined.inputs[0].unexpanded(), joined.inputs[0]
    if repeated.rank != 5 or single.dims != repeated.dims_with(2, 1):
        return x
    dims = x.dims_with(1, repeated.dims[1])
    return single.reshape(dims) if dims == repeated.dims_with(2) else x


class _Attention:
    """The forms name their arguments alike, but order them differently."""

    def __init__(self, b: Builder, corner: str, arguments: tuple[Any, ...]) -> None:
        names = (argument.name for argument in b.node.target._schema.arguments)  # type: ignore[union-attr]
        self.given = given = dict(zip(names, arguments, strict=True))
        if given["dropout_p"] != 0:
            raise Unsupported("its dropout draws from PyTorch's random generator")
        if given.get("return_debug_mask"):
            raise Unsupported("it gives a mask for debugging")
        self.b = b
        self.query: Value = given["query"]
        self.key: Value = given["key"]
        self.value: Value = given["value"]
        mask = given.get("attn_mask") or given.get("attn_bias")
        self.causal = corner if given["is_causal"] else "none"
        self.mask: Value | None = mask and mask.unexpanded()
        if mask and self.causal == "none":
            self.causal, self.mask = split_mask(mask, self.query.dims[-2], self.key.dims[-2])
        self.scale = given["scale"]

    def whole(self) -> Value:
        attrs = {} if self.scale is None else {"scale": self.scale}
        key, value = _unrepeated(self.key), _unrepeated(self.value)
        if key.dims[:-2] != value.dims[:-2]:
            key, value = self.key, self.value
        inputs = [self.query, key, value, *filter(None, [self.mask])]
        dims = [*self.query.dims[:-1], self.value.dims[-1]]
        kind = "ScaledDotProductAttention"
        return self.b.op(kind, inputs, dims, self.query.dtype, causal=self.causal, **attrs)

    def grouped(self, x: Value) -> Value:
        """Splits the heads into those of the keys, and the queries' that share each."""
        shared = self.key.dims[-3]
        if shared == self.query.dims[-3] or x.rank < 3:
            return x
        heads = x.dims[-3]
        split = (1, 1) if heads == 1 else (shared, floor_div(heads, shared))
        return x.reshape(x.dims_with(x.rank - 3, *split))

    def scaled(self, x: Value) -> Value:
        depth = self.query.dims[-1]
        if self.scale is not None or isinstance(depth, int):
            return x * (1 / math.sqrt(depth) if self.scale is None else self.scale)
        return x * self.b.tensor(depth, x.dtype).apply("Rsqrt")

    def scores(self) -> Value:
        query, key = self.grouped(self.query), self.grouped(self.key)
        scores = self.scaled(matmul(query, key.transpose(), dtype=torch.float32))
        if self.mask:
            mask = self.grouped(self.mask)
            scores = scores + mask if mask.is_floating else mask.select(scores, -math.inf)
        if self.causal == "none":
            return scores
        rows, columns = scores.dims[-2:]
        last_seen = self.b.iota(rows, columns - rows if self.causal == "bottom_right" else 0)
        return (self.b.iota(columns) <= last_seen.unsqueeze(1)).select(scores, -math.inf)


def _forward(corner: str, b: Builder, *arguments: Any) -> list[Value | None]:
    attention = _Attention(b, corner, arguments)
    # These hold the state of the dropout's generator, and the offsets of nested tensors.
    rest = [
        b.full(like.dims, 0, like.dtype) if isinstance(like, Value) and i in b.wanted else None
        for i, like in enumerate(b.expected[2:], 2)
    ]
    if 1 not in b.wanted:
        return [attention.whole(), None, *rest]
    scores, query = attention.scores(), attention.query
    weights = Value(b, query.dtype, scores.dims)
    log_sums = Value(b, torch.float32, [*scores.dims[:-1], 1])
    b.ops("SoftMax", [scores], [weights, log_sums], axis=-1, mode="inf_as_zero")
    result = matmul(weights, attention.grouped(attention.value))
    # One form rounds the number of queries up.
    spare = b.expected[1].dims[query.rank - 2] - query.dims[-2]
    return [result, log_sums.reshape(query.dims[:-1]).pad([0], [spare]), *rest]


def _sum_to(x: Value, dims: tuple[Any, ...]) -> Value:
    """Undoes a broadcast."""
    dims = (1,) * (x.rank - len(dims)) + dims
    return x.reduce("ReduceSum", [i for i, dim in enumerate(dims) if dim == 1 != x.dims[i]])


def _backward(corner: str, b: Builder, *arguments: Any) -> list[Value]:
    attention = _Attention(b, corner, arguments)
    given, dtype = attention.given, attention.query.dtype
    axis = attention.query.rank - 2
    log_sums = given["logsumexp"].narrow(axis, 0, attention.query.dims[axis])
    log_sums = attention.grouped(log_sums.reshape([*attention.query.dims[:-1], 1]))
    gradient, result, query, key, value = (
        attention.grouped(it)
        for it in (arguments[0], given["out"], attention.query, attention.key, attention.value)
    )
    weights = (attention.scores() - log_sums).apply("Exp")
    expected = (gradient.widened() * result).reduce("ReduceSum", [result.rank - 1])
    of_scores = weights * (matmul(gradient, value.transpose(), dtype=torch.float32) - expected)
    of_products = attention.scaled(of_scores).to(dtype)
    gradients = [
        matmul(of_products, key),
        _sum_to(matmul(of_products.transpose(), query), key.dims),
        _sum_to(matmul(weights.to(dtype).transpose(), gradient), value.dims),
    ]
    if 3 in b.wanted and b.expected[3] is not None:
        of_scores = of_scores.reshape([*attention.query.dims[:-1], key.dims[-2]])
        gradients.append(_sum_to(of_scores, b.expected[3].dims))
    return gradients


for _form, _corner in {
    "flash_attention_for_cpu": "top_left",
    "flash_attention": "bottom_right",
    "efficient_attention": "top_left",
    "cudnn_attention": "top_left",
}.items():
    maps(f"_scaled_dot_product_{_form}")(functools.partial(_forward, _corner))
    maps(f"_scaled_dot_product_{_form}_backward")(functools.partial(_backward, _corner))
