"""What a user may choose."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch._ops import OperatorBase, OpOverloadPacket

import kerf

Operator: TypeAlias = OperatorBase | OpOverloadPacket[..., Any]

# These can be iterated, but each is one choice.
_ALONE = str, OpOverloadPacket


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The same names are the keys of `torch.compile(..., options={...})`.

    Args:
        engines: In priority order, such as ["cuda:0", "cpu"]. The tensors' own comes last.
        precision: The narrowest type to which matmuls and convolutions may round f32 operands.
        min_partition_ops: A partition of fewer ATen ops, without its views, stays in PyTorch.
        min_partition_flops: A GPU leaves a partition of less work to a later engine.
        leave: Ops that stay in PyTorch, as `torch.ops.aten.gelu`, "aten.gelu" or one overload.
        constant_weights: Whether inference packs weights once. By default it does on the CPU.
    """

    engines: Sequence[kerf.Engine | str] = ()
    precision: kerf.MathMode | str = kerf.MathMode.strict
    min_partition_ops: int = 1
    min_partition_flops: int | None = None
    leave: Collection[Operator | str] = ()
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
        self.precision = options.precision
        kerf.Graph().set_math_mode(self.precision)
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
    if not isinstance(value, int) or value < 0:
        raise kerf.InvalidArgumentError(f"{name} must be a whole number from 0, not {value!r}")
    return value


def _engine(given: kerf.Engine | str) -> kerf.Engine:
    if isinstance(given, kerf.Engine):
        return given
    kind, _, index = str(given).partition(":")
    if index and not index.isdecimal():
        raise kerf.InvalidArgumentError(f'{given!r} is no engine; write "cpu" or "cuda:0"')
    return shared_engine(kind, int(index or 0))


def _overloads(given: Operator | str) -> list[OperatorBase]:
    found: Any = given
    if isinstance(given, str):
        found = torch.ops
        for part in given.replace("::", ".").split("."):
            found = getattr(found, part, None)
    if isinstance(found, OpOverloadPacket):
        return [getattr(found, name) for name in found.overloads()]
    if isinstance(found, OperatorBase):
        return [found]
    raise kerf.InvalidArgumentError(
        f'{given!r} is no operator; write torch.ops.aten.gelu, "aten.gelu" or "aten.add.Tensor"'
    )
