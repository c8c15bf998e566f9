"""The parts into which a graph is cut, and what each compiles to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kerf import _native
from kerf._engine import Engine, Profile, Stream
from kerf._enums import EngineKind, KernelKind, from_number
from kerf._logical import LogicalTensor, id_of, raw_list, wrap_list
from kerf._op import Op, OpInfo, op_from
from kerf._ports import Ports
from kerf._records import StateInfo, StepInfo, states_from, step_from
from kerf._tensor import Arguments


def raw_nesting_limit(limit: int | None) -> int:
    """In C, zero is the default and -1 means none."""
    return 0 if limit is None else limit or -1


class Partition:
    """If it is not `supported`, `reason` says why, and the caller runs `op_ids` itself."""

    def __init__(self, handle: _native.Partition) -> None:
        self._handle = handle
        info = _native.partition_get_info(handle)
        self.supported: bool = info["supported"]
        self.reason: str = info["reason"]
        self.engine_kind = from_number(EngineKind, info["engine_kind"])
        self.backend: str = info["backend"]
        self.pattern: str = info["pattern"]
        self.op_ids: list[int] = info["op_ids"]
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.written_input_ids: list[int] = info["written_input_ids"]
        self.nested_names: list[str] = info["nested_names"]

    @staticmethod
    def from_op(op: Op, engine: Engine) -> Partition:
        return Partition(_native.partition_create_from_op(op._handle, engine._handle))

    @property
    def ops(self) -> list[OpInfo]:
        return [op_from(record) for record in _native.partition_get_ops(self._handle)]

    def nested(self, name: str) -> list[Partition]:
        """The partitions of one graph of an If or a While."""
        return [Partition(handle) for handle in _native.partition_get_nested(self._handle, name)]

    def compile(
        self,
        engine: Engine,
        inputs: Iterable[LogicalTensor] | None = None,
        outputs: Iterable[LogicalTensor] | None = None,
        *,
        force_large_partition: bool = False,
    ) -> CompiledPartition:
        """For these shapes, matched by id. By default they are as the graph describes them.

        `force_large_partition` fuses nothing across ops, which gives a slow second opinion.
        """
        handle = _native.partition_compile(
            self._handle,
            engine._handle,
            raw_list(self.inputs if inputs is None else inputs),
            raw_list(self.outputs if outputs is None else outputs),
            force_large_partition,
        )
        return CompiledPartition(handle, self.written_input_ids)

    def __repr__(self) -> str:
        state = (
            f"{self.backend}, {self.pattern}" if self.supported else f"unsupported: {self.reason}"
        )
        return f"Partition({len(self.op_ids)} ops, {state})"


class CompiledPartition:
    """It never changes, and many threads may execute it at once, each with its own stream."""

    def __init__(self, handle: _native.CompiledPartition, written_ids: list[int]) -> None:
        self._handle = handle
        info = _native.compiled_partition_get_info(handle)
        self.kernel_kind = from_number(KernelKind, info["kernel_kind"])
        self.step_count: int = info["step_count"]
        self.main_step_count: int = info["main_step_count"]
        self.scratch_bytes: int = info["scratch_bytes"]
        self.constant_bytes: int = info["constant_bytes"]
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.inplace_pairs: list[tuple[int, int]] = info["inplace_pairs"]
        self.description: str = info["description"]
        self._ports = Ports(self.inputs + self.outputs, written_ids)

    def port(self, tensor: LogicalTensor | int) -> LogicalTensor:
        """With type, dims and layout filled in."""
        return LogicalTensor._wrap(
            _native.compiled_partition_get_logical_tensor(self._handle, id_of(tensor))
        )

    @property
    def steps(self) -> list[StepInfo]:
        """With those that only prepare another."""
        return [
            step_from(_native.compiled_partition_get_step_info(self._handle, index))
            for index in range(self.step_count)
        ]

    @property
    def states(self) -> list[StateInfo]:
        return states_from(_native.compiled_partition_get_states(self._handle))

    def execute(
        self,
        stream: Stream,
        inputs: Arguments,
        outputs: Arguments,
        *,
        scratch: Any = None,
        profile: Profile | None = None,
    ) -> None:
        """Queues one run. It takes lists of tensors, or {logical tensor or id: array}."""
        run = self._ports.prepare(stream, (stream.engine,), inputs, outputs, scratch)
        _native.compiled_partition_execute(
            self._handle, stream._handle, *run.native(), profile._handle if profile else None
        )
        stream._hold((self, run), run.written)
