"""Kernels written in Python, for back ends and custom ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from kerf._callbacks import lent
from kerf._engine import Engine, host_engine
from kerf._enums import DataType, EngineKind, MathMode, Property, from_number, to_number
from kerf._errors import InvalidArgumentError
from kerf._logical import LogicalTensor, wrap_list
from kerf._op import OpInfo, op_from
from kerf._tensor import Tensor


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """Some ops with their ports, which are complete in a compile and may be open before it.

    Of a match, `pattern` names the pattern, and `ops` and `inputs` are in the order of its text.
    In a compile for a loaded model, `saved` is what `Kernel.save` gave for the same ops and ports.
    """

    engine_kind: EngineKind
    device_index: int
    native_context: int
    native_device: int
    pattern: str | None
    ops: list[OpInfo]
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]
    math_mode: MathMode
    math_applies_to_int: bool
    saved: bytes | None


@dataclass(frozen=True, kw_only=True)
class KernelCall:
    """Its tensors, and arrays made of them, end when the function returns.

    `workspace` and `packed` are bytes. In `pack` there are no outputs and no workspace, and only
    the constant inputs have data. On a GPU, queue the work on `native_stream`.
    """

    subgraph: Subgraph
    inputs: list[Tensor]
    outputs: list[Tensor]
    workspace: Tensor
    packed: Tensor
    native_stream: int


RunKernel: TypeAlias = Callable[[KernelCall], object]


@dataclass(frozen=True)
class Kernel:
    """A subgraph, compiled. Any thread may call its functions, and several at once.

    Args:
        pack: Turns the constant inputs into `packed_bytes` bytes, once for each set of them.
        packed_format: Names all else that those bytes depend on, so that other kernels share them.
        save: Gives what a saved model should keep, so that the kernel is quick to make again.
    """

    run: RunKernel
    _: KW_ONLY
    name: str = ""
    workspace_bytes: int = 0
    flops: float = 0
    pack: RunKernel | None = None
    packed_bytes: int = 0
    packed_format: str = ""
    save: Callable[[], bytes] | None = None


Compile: TypeAlias = Callable[[Subgraph], Kernel]


def subgraph_from(record: dict[str, Any]) -> Subgraph:
    typed = {
        "engine_kind": from_number(EngineKind, record["engine_kind"]),
        "ops": [op_from(op) for op in record["ops"]],
        "inputs": wrap_list(record["inputs"]),
        "outputs": wrap_list(record["outputs"]),
        "math_mode": from_number(MathMode, record["math_mode"]),
    }
    return Subgraph(**record | typed)


def engine_bits(kinds: str | Iterable[EngineKind | str]) -> int:
    kinds = [kinds] if isinstance(kinds, str) else kinds
    return sum({1 << to_number(EngineKind, kind) for kind in kinds})


class KernelState:
    """What the extension calls."""

    def __init__(self, compile: Compile, record: dict[str, Any]) -> None:
        self._subgraph = part = subgraph_from(record)
        self.kernel = compile(part)
        if not isinstance(self.kernel, Kernel):
            raise InvalidArgumentError(f"compile must return a Kernel, not {self.kernel!r}")
        self._engine = _engine_of(part)
        # Here even a host scalar is in the engine's memory.
        self._inputs = [
            port.with_property(Property.variable) if port.property == Property.host_scalar else port
            for port in part.inputs
        ]
        self._workspace = LogicalTensor(0, DataType.u8, [self.kernel.workspace_bytes])
        self._packed = LogicalTensor(0, DataType.u8, [self.kernel.packed_bytes])

    def run(
        self, inputs: list[int], outputs: list[int], workspace: int, packed: int, stream: int
    ) -> None:
        self._call(self.kernel.run, inputs, outputs, workspace, packed, stream)

    def pack(self, inputs: list[int], packed: int, stream: int) -> None:
        assert self.kernel.pack is not None
        self._call(self.kernel.pack, inputs, [], 0, packed, stream)

    def _call(
        self,
        function: RunKernel,
        inputs: list[int],
        outputs: list[int],
        workspace: int,
        packed: int,
        stream: int,
    ) -> None:
        def tensors(ports: Iterable[LogicalTensor], data: list[int]) -> list[Tensor]:
            return [
                Tensor.from_address(port, self._engine, at)
                for port, at in zip(ports, data, strict=False)
            ]

        call = KernelCall(
            subgraph=self._subgraph,
            inputs=tensors(self._inputs, inputs),
            outputs=tensors(self._subgraph.outputs, outputs),
            workspace=Tensor.from_address(self._workspace, self._engine, workspace),
            packed=Tensor.from_address(self._packed, self._engine, packed),
            native_stream=stream,
        )
        for tensor in [*call.inputs, call.packed] if outputs else call.inputs:
            tensor._writable = False
        everything = [*call.inputs, *call.outputs, call.workspace, call.packed]
        with lent(everything, f"the kernel of op {self._subgraph.ops[0].id}"):
            function(call)


def _engine_of(part: Subgraph) -> Engine:
    if part.engine_kind == EngineKind.cpu:
        return host_engine()
    context = part.native_context if part.engine_kind == EngineKind.level_zero else 0
    return Engine(part.engine_kind, part.device_index, native_context=context)
