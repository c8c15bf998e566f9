"""The enums of the C API. A member is a string, and its number in C is its position."""

import functools
from enum import StrEnum, auto
from typing import TypeVar

from kerf._errors import InvalidArgumentError

Member = TypeVar("Member", bound=StrEnum)


@functools.cache
def _members(kind: type[StrEnum]) -> tuple[StrEnum, ...]:
    return tuple(kind)


def to_number(kind: type[StrEnum], name: object) -> int:
    members = _members(kind)
    if not isinstance(name, str) or name not in members:
        raise InvalidArgumentError(
            f"{name!r} is no {kind.__name__}; the choices are {', '.join(members)}"
        )
    return members.index(name)


def from_number(kind: type[Member], number: int) -> Member:
    return _members(kind)[number]  # type: ignore[return-value]


class DataType(StrEnum):
    unknown = auto()
    f32 = auto()
    bf16 = auto()
    f16 = auto()
    s8 = auto()
    u8 = auto()
    s4 = auto()
    u4 = auto()
    s32 = auto()
    s64 = auto()
    boolean = auto()
    f8_e5m2 = auto()
    f8_e4m3 = auto()


class Layout(StrEnum):
    strided = auto()
    any = auto()
    opaque = auto()


class Property(StrEnum):
    variable = auto()
    constant = auto()
    host_scalar = auto()


class MathMode(StrEnum):
    strict = auto()
    tf32 = auto()
    bf16 = auto()
    f16 = auto()
    any = auto()


class EngineKind(StrEnum):
    cpu = auto()
    cuda = auto()
    level_zero = auto()


class KernelKind(StrEnum):
    fused = auto()
    large_partition = auto()
    dummy = auto()


class Policy(StrEnum):
    max = auto()
    fusion = auto()
    debug = auto()


class Cache(StrEnum):
    compile = auto()
    constant = auto()


class NativeStreamKind(StrEnum):
    none = auto()
    cuda = auto()
    level_zero_queue = auto()
    level_zero_command_list = auto()


class Stage(StrEnum):
    original = auto()
    quantization = auto()
    subgraph = auto()
    whole_graph = auto()
    before_build = auto()


class Conflict(StrEnum):
    none = auto()
    ordered = auto()
    copied = auto()


class OpenMode(StrEnum):
    automatic = auto()
    copy = auto()
    in_place = auto()


class Runner(StrEnum):
    backend = auto()
    caller = auto()
    control = auto()


class Fate(StrEnum):
    not_compiled = auto()
    in_step = auto()
    runs_once = auto()
    no_work = auto()
    removed = auto()


class Decision(StrEnum):
    not_taken = auto()
    cut = auto()
    not_fused = auto()
    removed = auto()


class Rule(StrEnum):
    declined = auto()
    wildcard = auto()
    control_flow = auto()
    nesting_limit = auto()
    pinned = auto()
    too_small = auto()
    compile_failed = auto()
    other_place = auto()
    policy = auto()
    switched_off = auto()
    cycle = auto()
    read_elsewhere = auto()
    guard = auto()
    no_pattern = auto()
    taken = auto()
    size_limit = auto()
    operand = auto()
    no_epilogue = auto()
    reduction = auto()
    layout = auto()
    cost = auto()
    pass_ = "pass"


class ExplanationFormat(StrEnum):
    text = auto()
    json = auto()
    dot = auto()
