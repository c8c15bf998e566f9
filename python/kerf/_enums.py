"""The enums of the C API. Wherever one is taken, its member's name does too."""

import enum

from kerf import _native
from kerf._errors import InvalidArgumentError


class _Named(enum.IntEnum):
    def __str__(self) -> str:
        return self.name.rstrip("_")

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


def member(kind: type[_Named], value: int | str) -> int:
    """The number of a member that may be given by its name."""
    if isinstance(value, kind):
        return value
    if isinstance(value, str) and value in kind.__members__:
        return kind[value]
    raise InvalidArgumentError(
        f"{value!r} is no {kind.__name__}; the choices are {', '.join(kind.__members__)}"
    )


class DataType(_Named):
    unknown = 0
    f32 = 1
    bf16 = 2
    f16 = 3
    s8 = 4
    u8 = 5
    s4 = 6
    u4 = 7
    s32 = 8
    s64 = 9
    boolean = 10
    f8_e5m2 = 11
    f8_e4m3 = 12


class Layout(_Named):
    strided = 0
    any = 1
    opaque = 2


class Property(_Named):
    variable = 0
    constant = 1
    host_scalar = 2


class MathMode(_Named):
    strict = 0
    tf32 = 1
    bf16 = 2
    f16 = 3
    any = 4


class EngineKind(_Named):
    cpu = 0
    cuda = 1
    level_zero = 2


class KernelKind(_Named):
    fused = 0
    large_partition = 1
    dummy = 2


class Policy(_Named):
    max = 0
    fusion = 1
    debug = 2


class Cache(_Named):
    compile = 0
    constant = 1


class NativeStreamKind(_Named):
    none = 0
    cuda = 1
    level_zero_queue = 2
    level_zero_command_list = 3


class Stage(_Named):
    original = 0
    quantization = 1
    subgraph = 2
    whole_graph = 3
    before_build = 4

    def __str__(self) -> str:
        return _native.stage_name(self)


class Conflict(_Named):
    none = 0
    ordered = 1
    copied = 2


class OpenMode(_Named):
    default = 0
    copy = 1
    in_place = 2


class Runner(_Named):
    backend = 0
    caller = 1
    control = 2


class Fate(_Named):
    not_compiled = 0
    in_step = 1
    runs_once = 2
    no_work = 3
    removed = 4


class Decision(_Named):
    not_taken = 0
    cut = 1
    not_fused = 2
    removed = 3


class Rule(_Named):
    declined = 0
    wildcard = 1
    control_flow = 2
    nesting_limit = 3
    pinned = 4
    too_small = 5
    compile_failed = 6
    other_place = 7
    policy = 8
    switched_off = 9
    cycle = 10
    read_elsewhere = 11
    guard = 12
    no_pattern = 13
    taken = 14
    size_limit = 15
    operand = 16
    no_epilogue = 17
    reduction = 18
    layout = 19
    cost = 20
    pass_ = 21


class ExplanationFormat(_Named):
    text = 0
    json = 1
    dot = 2
