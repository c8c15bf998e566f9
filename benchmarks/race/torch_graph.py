"""A graph JSON as a PyTorch module: the independent oracle (in float64) and the peers' model."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Fields = dict[str, Any]  # an op's attributes, or a tensor as the file describes it
Op = Callable[..., Tensor]  # takes the attributes, then the inputs

DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "s8": torch.int8,
    "u8": torch.uint8,
    "u4": torch.uint8,
    "s32": torch.int32,
    "boolean": torch.bool,
}


def to_nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def to_nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def quant_params(x: Tensor, a: Fields) -> tuple[Tensor, Tensor]:
    shape = [-1 if i == a.get("axis") else 1 for i in range(x.dim())]
    scale, zero = (
        torch.tensor(a[key], device=x.device).reshape(shape) for key in ("scales", "zps")
    )
    return scale, zero


def dequantize(a: Fields, x: Tensor) -> Tensor:
    scale, zero = quant_params(x, a)
    return (x.float() - zero) * scale


def quantize(a: Fields, x: Tensor) -> Tensor:
    scale, zero = quant_params(x, a)
    return (torch.round(x / scale) + zero).clamp(0, 255)


def dequantize_groups(a: Fields, w: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    scale, zero = (t.repeat_interleave(a["group_shape"][0], 0) for t in (scale, zero))
    return (w.to(scale.dtype) - zero.to(scale.dtype)) * scale


def matmul(a: Fields, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    x = x.transpose(-1, -2) if a.get("transpose_a") else x
    w = w.transpose(-1, -2) if a.get("transpose_b") else w
    return x @ w if bias is None else x @ w + bias


def softmax(a: Fields, x: Tensor) -> Tensor:
    y = x.softmax(a["axis"])
    return y.nan_to_num(0.0) if a.get("mode") == "inf_as_zero" else y


def gen_index(a: Fields, x: Tensor) -> Tensor:
    return torch.arange(x.shape[a["axis"]], device=x.device).reshape(
        [-1] + [1] * (x.dim() - 1 - a["axis"])
    )


def plain(f: Callable[..., Tensor]) -> Op:
    return lambda a, *xs: f(*xs)


def reduction(f: Callable[..., Tensor]) -> Op:
    return lambda a, x: f(x, a["axes"], bool(a["keep_dims"]))


OPS: dict[str, Op] = {
    "Add": plain(torch.add),
    "Subtract": plain(torch.sub),
    "Multiply": plain(torch.mul),
    "Divide": plain(torch.div),
    "Maximum": plain(torch.maximum),
    "Minimum": plain(torch.minimum),
    "GreaterEqual": plain(torch.ge),
    "Select": plain(torch.where),
    "ReLU": plain(F.relu),
    "GELU": plain(F.gelu),
    "Sigmoid": plain(torch.sigmoid),
    "Tanh": plain(torch.tanh),
    "Abs": plain(torch.abs),
    "Sqrt": plain(torch.sqrt),
    "Square": plain(lambda x: x * x),
    "Exp": plain(torch.exp),
    "TypeCast": plain(lambda x: x),
    "ReduceMean": reduction(torch.mean),
    "ReduceSum": reduction(torch.sum),
    "ReduceMax": reduction(torch.amax),
    "MatMul": matmul,
    "SoftMax": softmax,
    "GenIndex": gen_index,
    "Dequantize": dequantize,
    "Quantize": quantize,
    "DynamicDequantize": dequantize_groups,
    "Clamp": lambda a, x: x.clamp(a["min"], a["max"]),
    "Concat": lambda a, *xs: torch.cat(xs, a["axis"]),
    "StaticReshape": lambda a, x: x.reshape(a["shape"]),
    "StaticTranspose": lambda a, x: x.permute(a["order"]),
    "LayerNorm": lambda a, x, g, b: F.layer_norm(
        x, g.shape, g.to(x.dtype), b.to(x.dtype), a["epsilon"]
    ),
    "RMSNorm": lambda a, x, g: F.rms_norm(x, g.shape, g.to(x.dtype), a["epsilon"]),
    "GroupNorm": lambda a, x, g, b: to_nhwc(
        F.group_norm(to_nchw(x), a["groups"], g, b, a["epsilon"])
    ),
    "BatchNormInference": lambda a, x, g, b, m, v: to_nhwc(
        F.batch_norm(to_nchw(x), m, v, g, b, eps=a["epsilon"])
    ),
    "MaxPool": lambda a, x: to_nhwc(
        F.max_pool2d(to_nchw(x), a["kernel"], a["strides"], a["pads_begin"])
    ),
    "Convolution": lambda a, x, w, b=None: to_nhwc(
        F.conv2d(to_nchw(x), w, b, a["strides"], a["pads_begin"], a["dilations"], a["groups"])
    ),
}


def sample(t: Fields, kind: str, port: int, rng: torch.Generator) -> Tensor:
    """Values that keep a deep network in range; the tensor's first reader decides which."""
    shape = t["shape"]

    def uniform(low: float, high: float) -> Tensor:
        return torch.rand(shape, generator=rng) * (high - low) + low

    if t["dtype"] in ("u4", "u8", "s8"):
        lo, hi = (
            (-64, 64)
            if t["dtype"] == "s8"
            else (7, 9)
            if port == 2
            else (0, 16 if t["dtype"] == "u4" else 64)
        )
        return torch.randint(lo, hi, shape, generator=rng).to(DTYPES[t["dtype"]])
    if kind == "Select" and port == 2 and math.prod(shape) == 1:
        x = torch.full(shape, -math.inf)
    elif math.prod(shape) == 1:
        x = uniform(0.1, 0.3)
    elif kind == "DynamicDequantize":
        x = uniform(0.002, 0.004)
    elif "Norm" in kind and port in (1, 4):
        x = uniform(0.7, 1.2)
    elif t["property_type"] == "constant" and len(shape) > 1:
        x = torch.randn(shape, generator=rng) / math.sqrt(
            math.prod(shape[1:]) if kind == "Convolution" else shape[-2]
        )
    else:
        x = torch.randn(shape, generator=rng) * (0.1 if t["property_type"] == "constant" else 1)
    return x.to(DTYPES[t["dtype"]])


class TorchGraph(torch.nn.Module):
    def __init__(self, path: Path, exact: bool = False, seed: int = 0) -> None:
        super().__init__()
        doc, rng = json.loads(path.read_bytes()), torch.Generator().manual_seed(seed)
        self.exact, self.output_ids = exact, doc["output_ports"]
        self.described: dict[int, Fields] = {}
        self.values: dict[int, Tensor] = {}
        self.steps: list[tuple[str, Fields, list[int], int, torch.dtype]] = []
        for o in doc["graph"]:
            for port, t in enumerate(o["inputs"]):
                if t["id"] in doc["input_ports"] and t["id"] not in self.values:
                    self.values[t["id"]] = sample(t, o["kind"], port, rng)
            self.described.update({t["id"]: t for t in o["inputs"] + o["outputs"]})
            if o["kind"] != "End":
                out = o["outputs"][0]
                self.steps.append(
                    (
                        o["kind"],
                        {k: v["value"] for k, v in o["attrs"].items()},
                        [t["id"] for t in o["inputs"]],
                        out["id"],
                        DTYPES[out["dtype"]],
                    )
                )
        self.constant_ids = [
            i for i in self.values if self.described[i]["property_type"] == "constant"
        ]
        self.input_ids = [i for i in sorted(self.values) if i not in self.constant_ids]
        for i in self.constant_ids:
            self.register_parameter(
                f"c{i}", torch.nn.Parameter(self.values[i], requires_grad=False)
            )

    def example(self) -> tuple[Tensor, ...]:
        return tuple(self.values[i] for i in self.input_ids)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        env = dict(zip(self.input_ids, inputs, strict=True))
        env |= {i: getattr(self, f"c{i}") for i in self.constant_ids}
        if self.exact:
            env = {i: x.double() if x.is_floating_point() else x for i, x in env.items()}
        for kind, attrs, ins, out, dtype in self.steps:
            y = OPS[kind](attrs, *[env[i] for i in ins])
            env[out] = y.to(torch.float64 if self.exact and dtype.is_floating_point else dtype)
        return tuple(env[i] for i in self.output_ids)

    def stored(self, i: int) -> Tensor:
        """An input's elements as they lie in memory."""
        flat = self.values[i].contiguous().flatten()
        return flat[0::2] | flat[1::2] << 4 if self.described[i]["dtype"] == "u4" else flat

    def write_inputs(self, folder: Path) -> None:
        for i in self.values:
            flat = self.stored(i)
            (folder / f"{i}.bin").write_bytes(
                flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
            )

    def error_of(self, folder: Path, expected: tuple[Tensor, ...]) -> float:
        """That of the folder's outputs."""

        def read(i: int) -> Tensor:
            raw = bytearray((folder / f"{i}.bin").read_bytes())
            return torch.frombuffer(raw, dtype=DTYPES[self.described[i]["dtype"]])

        pairs = zip(self.output_ids, expected, strict=True)
        return worst_error([read(i) if want.numel() else want for i, want in pairs], expected)


def worst_error(results: list[Tensor], expected: tuple[Tensor, ...]) -> float:
    """The worst relative L2 error; infinite if one is not finite."""
    worst = 0.0
    for got, want in zip(results, expected, strict=True):
        got, want = got.double().flatten(), want.double().flatten()
        error = float((got - want).norm() / want.norm().clamp_min(1e-3))
        worst = max(worst, error if math.isfinite(error) else math.inf)
    return worst
