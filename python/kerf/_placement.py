"""Which of an executable's engines runs an op, and which has a port."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from kerf import _native
from kerf._engine import Engine, host_engine
from kerf._errors import InvalidArgumentError
from kerf._logical import LogicalTensor

_NO_MINIMUM = -1


@dataclass(frozen=True)
class Pin:
    """Where an op must run: on an engine, and by this one of its back ends or by any."""

    engine: Engine
    backend: str = ""


# One engine, or several in priority order. None is the CPU.
Engines: TypeAlias = Engine | Iterable[Engine] | None
# By the op's id.
Pins: TypeAlias = Mapping[int, Engine | Pin]
Locations: TypeAlias = Mapping[LogicalTensor, Engine] | Mapping[int, Engine]


def engine_list(engines: Engines) -> tuple[Engine, ...]:
    if engines is None:
        return (host_engine(),)
    listed: tuple[object, ...] = tuple(engines) if isinstance(engines, Iterable) else (engines,)
    valid = tuple(engine for engine in listed if isinstance(engine, Engine))
    if not valid or valid != listed:
        raise InvalidArgumentError(f"an Engine or a list of them is needed, not {engines!r}")
    return valid


def placement(
    engines: tuple[Engine, ...],
    pins: Pins | None,
    min_partition_flops: int | None,
    callback_engine: Engine | None,
) -> _native.Placement:
    if min_partition_flops is not None and min_partition_flops < 0:
        raise InvalidArgumentError(f"min_partition_flops is negative: {min_partition_flops}")
    for id, pin in (pins or {}).items():
        if isinstance(id, LogicalTensor) or not isinstance(pin, Engine | Pin):
            raise InvalidArgumentError(
                "pins map an op's id, as from Graph.producer, to an Engine or a Pin, "
                f"and not {id!r} to {pin!r}"
            )
    named = {id: Pin(pin) if isinstance(pin, Engine) else pin for id, pin in (pins or {}).items()}
    return _native.Placement(
        [engine._handle for engine in engines],
        [(id, pin.engine._handle, pin.backend) for id, pin in named.items()],
        0 if min_partition_flops is None else min_partition_flops or _NO_MINIMUM,
        (callback_engine or engines[0])._handle,
    )
