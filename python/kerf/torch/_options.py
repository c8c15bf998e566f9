"""What a user may choose."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch._C import DispatchKey
from torch._ops import OperatorBase, OpOverload, OpOverloadPacket

import kerf

Device: TypeAlias = kerf.Engine | torch.device | str
Operator: TypeAlias = OperatorBase | OpOverloadPacket[..., Any]

# These can be iterated, but each is one choice.
_ALONE = str, OpOverloadPacket

_PRECISIONS: dict[object, kerf.MathMode] = {
    **{mode: mode for mode in kerf.MathMode},
    torch.float32: kerf.MathMode.strict,
    torch.bfloat16: kerf.MathMode.bf16,
    torch.float16: kerf.MathMode.f16,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The same names are the keys of `torch.compile(..., options={...})`.

    Args:
        engines: In priority order, such as ["cuda:0", "cpu"]. The tensors' own comes last.
        precision: The narrowest type to which matmuls and convolutions may round f32 operands.
        min_partition_ops: A partition of fewer ATen ops, without its views, stays in PyTorch.
        min_partition_flops: A GPU leaves a partition of less work to a later engine.
        leave: Ops that stay in PyTorch, as `torch.ops.aten.gelu`, "aten.gelu" or one overload.
            One that no graph can have, such as "aten.linear", is an error.
        constant_weights: Whether inference packs weights once. By default it does on the CPU.
            It may then miss a write that PyTorch does not count, such as `p.data[7] = 0`.
    """

    engines: Device | Sequence[Device] = ()
    precision: kerf.MathMode | str | torch.dtype = kerf.MathMode.strict
    min_partition_ops: int = 1
    min_partition_flops: int | None = None
    leave: Operator | str | Collection[Operator | str] = ()
    constant_weights: bool | None = None


GivenOptions: TypeAlias = Options | Mapping[str, Any] | None


def as_dict(options: GivenOptions) -> dict[str, Any]:
    return dict(vars(options) if isinstance(options, Options) else options or {})


class Settings:
    """Options that have been checked."""

    def __init__(self, given: GivenOptions) -> None:
        names = [field.name for field in dataclasses.fields(Options)]
        values = as_dict(given)
        for name in values:
            if name not in names:
                raise kerf.InvalidArgumentError(
                    f"{name!r} is no option of Kerf's; the choices are {', '.join(names)}"
                )
        options = Options(**values)
        self.engines = [_engine(engine) for engine in _listed(options.engines)]
        self.precision = _precision(options.precision)
        self.min_partition_ops = _count("min_partition_ops", options.min_partition_ops)
        self.min_partition_flops = options.min_partition_flops
        if self.min_partition_flops is not None:
            _count("min_partition_flops", self.min_partition_flops)
        self.leave = frozenset(op for each in _listed(options.leave) for op in _overloads(each))
        self.constant_weights = options.constant_weights
        if not isinstance(self.constant_weights, bool | None):
            raise kerf.InvalidArgumentError(
                f"constant_weights must be True, False or None, not {self.constant_weights!r}"
            )


@functools.cache
def shared_engine(kind: str, index: int) -> kerf.Engine:
    """One for the process, so that all graphs on a thread share a stream's scratch memory."""
    return kerf.Engine(kind, index)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, _ALONE) else [value]


def _count(name: str, value: object) -> int:
    if type(value) is not int or value < 0:
        raise kerf.InvalidArgumentError(f"{name} must be a whole number from 0, not {value!r}")
    return value


def _precision(given: object) -> kerf.MathMode:
    if not isinstance(given, str | torch.dtype) or given not in _PRECISIONS:
        choices = ", ".join(map(str, _PRECISIONS))
        raise kerf.InvalidArgumentError(f"{given!r} is no precision; the choices are {choices}")
    return _PRECISIONS[given]


def _engine(given: Device) -> kerf.Engine:
    if isinstance(given, kerf.Engine):
        return given
    kind, _, index = str(given).partition(":")
    if index and not index.isdecimal():
        raise kerf.InvalidArgumentError(f'{given!r} is no engine; write "cpu" or "cuda:0"')
    return shared_engine(kind, int(index or 0))


def _operator(given: object) -> Operator:
    candidates = [given]
    if isinstance(given, str):
        # A report names `cond` without its namespace.
        candidates = [torch.ops.aten, torch.ops.higher_order, torch.ops]
        for part in given.replace("::", ".").split("."):
            candidates = [getattr(each, part, None) for each in candidates]
    for found in candidates:
        if isinstance(found, OperatorBase | OpOverloadPacket):
            return found
    raise kerf.InvalidArgumentError(
        f'{given!r} is no operator; write torch.ops.aten.gelu, "aten.gelu" or "aten.add.Tensor"'
    )


def _overloads(given: object) -> list[OperatorBase]:
    found = _operator(given)
    overloads = [found] if isinstance(found, OperatorBase) else found.op_overloads()
    if not any(map(_survives_tracing, overloads)):
        raise kerf.InvalidArgumentError(
            f"`leave` cannot take {found}, since PyTorch turns it into other ops before Kerf sees "
            "it; name those as kerf.torch.explain does, such as aten.addmm for aten.linear"
        )
    return list(overloads)


def _survives_tracing(op: OperatorBase) -> bool:
    """Tracing spells out composite ops, and turns ATen's writes into new tensors and `copy_`."""
    if not isinstance(op, OpOverload) or op is torch.ops.aten.copy_.default:
        return True
    name, composite = op.name(), DispatchKey.CompositeImplicitAutograd
    if not torch._C._dispatch_has_kernel(name):  # only TorchScript has it
        return False
    spelled_out_in_python = composite in op.py_kernels or DispatchKey.Autograd in op.py_kernels
    if op.namespace == "aten" and (spelled_out_in_python or op._schema.is_mutable):
        return False
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return has_kernel(DispatchKey.CPU) or has_kernel(DispatchKey.CUDA) or not has_kernel(composite)
