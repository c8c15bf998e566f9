"""New kinds of op, with their shape rule and kernel in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import GenericAlias
from typing import Any, TypeAlias

from kerf import _native
from kerf._callbacks import inferred_outputs
from kerf._enums import EngineKind
from kerf._errors import InvalidArgumentError
from kerf._kernels import Compile, Kernel, KernelState, RunKernel, engine_bits
from kerf._logical import LogicalTensor
from kerf._op import Attribute, Op, OpInfo, op_from

ShapeRule: TypeAlias = Callable[[OpInfo], Iterable[LogicalTensor]]

# A value of each type that a required attribute may have.
_SAMPLES: dict[object, Attribute] = {
    bool: False,
    int: 0,
    float: 0.0,
    str: "",
    list[int]: [0],
    list[float]: [0.0],
}


def register_op(
    kind: str,
    infer: ShapeRule,
    run: RunKernel | None = None,
    *,
    compile: Compile | None = None,
    input_count: int = 1,
    optional_input_count: int = 0,
    output_count: int = 1,
    attrs: Mapping[str, Attribute | type] | None = None,
    version: str = "",
    engine_kinds: Iterable[EngineKind | str] = (EngineKind.cpu,),
    infers_unknown_dims: bool = False,
    takes_strides: bool = False,
) -> None:
    """Adds a kind of op to the process, for good. Its outputs depend only on inputs and attributes.

    Args:
        kind: A prefix of your own, a dot and a name, such as "acme.Swish".
        infer: Checks the op, and gives the type and dims of each output.
        run: Its kernel. Give `compile` instead for one with state, workspace, packing or saving.
        attrs: Each one's default or, if it is required, its type, such as `int` or `list[float]`.
        infers_unknown_dims: `infer` is also called while some dims are None.
        takes_strides: Ports come with any strides, rather than dense and row-major.
    """
    if run is not None:
        if compile is not None:
            raise InvalidArgumentError(f"{kind} may have run or compile, but not both")
        kernel = Kernel(run)

        def compile(_: object) -> Kernel:
            return kernel

    samples = Op(0, "Wildcard")
    required = []
    defaults: Mapping[str, Any] = attrs or {}
    for name, default in defaults.items():
        if isinstance(default, type | GenericAlias) and default in _SAMPLES:
            required.append(name)
        samples.set_attr(name, _SAMPLES[default] if name in required else default)
    _native.custom_op_register(
        _Dispatcher(infer, compile),
        kind,
        version,
        input_count,
        optional_input_count,
        output_count,
        samples._handle,
        required,
        infers_unknown_dims,
        takes_strides,
        engine_bits(engine_kinds),
        compile is not None,
    )


class _Dispatcher:
    """What the extension calls."""

    def __init__(self, infer: ShapeRule, compile: Compile | None) -> None:
        self._infer, self._compile = infer, compile

    def infer(self, record: dict[str, Any]) -> list[_native.LogicalTensor]:
        op = op_from(record)
        return inferred_outputs(op.id, op.outputs, self._infer(op))

    def compile(self, record: dict[str, Any]) -> KernelState:
        assert self._compile is not None
        return KernelState(self._compile, record)
