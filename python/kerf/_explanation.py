"""What runs where, and why."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from kerf import _native
from kerf._enums import (
    Decision,
    EngineKind,
    ExplanationFormat,
    Fate,
    KernelKind,
    Rule,
    Runner,
    from_number,
    to_number,
)
from kerf._logical import LogicalTensor, wrap_list
from kerf._partition import CompiledPartition, Partition
from kerf._records import StepInfo, step_from


@dataclass(frozen=True, kw_only=True)
class ExplainedPartition:
    """`parent` is the index of the partition of the If or While whose graph `graph_name` has it."""

    parent: int | None
    graph_name: str
    runner: Runner
    engine_kind: EngineKind
    device_index: int | None
    backend: str
    pattern: str
    op_ids: list[int]
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]
    compiled: bool
    kernel_kind: KernelKind
    steps: list[StepInfo]
    scratch_bytes: int
    constant_bytes: int


@dataclass(frozen=True, kw_only=True)
class ExplainedOp:
    """`partition` is an index, or None if the op was removed before the graph was cut."""

    id: int
    kind: str
    name: str
    partition: int | None
    fate: Fate
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]


@dataclass(frozen=True, kw_only=True)
class ExplainedCopy:
    """Between two engines, or within one into an input that cannot be written in place."""

    partition: int | None
    tensor_id: int
    nbytes: int
    from_kind: EngineKind
    to_kind: EngineKind
    from_device_index: int
    to_device_index: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Reason:
    """`producer_id` is the op that it is cut from or not fused with, or else `op_id` again."""

    decision: Decision
    rule: Rule
    partition: int | None
    op_id: int
    producer_id: int
    decided_by: str
    text: str


_ENUM_FIELDS = {
    "runner": Runner,
    "engine_kind": EngineKind,
    "from_kind": EngineKind,
    "to_kind": EngineKind,
    "kernel_kind": KernelKind,
    "fate": Fate,
    "decision": Decision,
    "rule": Rule,
}
_FIELD_TYPES: dict[str, Callable[[Any], object]] = {
    **{name: functools.partial(from_number, kind) for name, kind in _ENUM_FIELDS.items()},
    "inputs": wrap_list,
    "outputs": wrap_list,
    "steps": lambda steps: [step_from(step) for step in steps],
}


class Explanation:
    """Made by `Plan.explain` or `from_partitions`. Its texts are for people, and may change."""

    def __init__(self, handle: _native.Explanation) -> None:
        self._handle = handle
        self._info = _native.explanation_get_info(handle)
        self.scratch_bytes: int = self._info["scratch_bytes"]
        self.constant_bytes: int = self._info["constant_bytes"]

    @staticmethod
    def from_partitions(
        partitions: Iterable[Partition], compiled: Iterable[CompiledPartition] = ()
    ) -> Explanation:
        """Each of `compiled` adds its steps to the partition that it came from."""
        return Explanation(
            _native.explanation_create_from_partitions(
                [part._handle for part in partitions], [part._handle for part in compiled]
            )
        )

    @functools.cached_property
    def partitions(self) -> list[ExplainedPartition]:
        """In the order in which they run, with those of nested graphs."""
        records = self._read(_native.explanation_get_partition, "partition_count")
        return [ExplainedPartition(**record) for record in records]

    @functools.cached_property
    def ops(self) -> list[ExplainedOp]:
        records = self._read(_native.explanation_get_op, "op_count")
        return [ExplainedOp(**record) for record in records]

    @functools.cached_property
    def copies(self) -> list[ExplainedCopy]:
        records = self._read(_native.explanation_get_copy, "copy_count")
        return [ExplainedCopy(**record) for record in records]

    @functools.cached_property
    def reasons(self) -> list[Reason]:
        records = self._read(_native.explanation_get_reason, "reason_count")
        return [Reason(**record) for record in records]

    def to_json(self) -> str:
        return self._render(ExplanationFormat.json)

    def to_dot(self, *, draw_constants: bool = False) -> str:
        """For Graphviz."""
        return self._render(ExplanationFormat.dot, draw_constants)

    def __str__(self) -> str:
        return self._render(ExplanationFormat.text)

    def _render(self, form: ExplanationFormat, draw_constants: bool = False) -> str:
        number = to_number(ExplanationFormat, form)
        return _native.explanation_render(self._handle, number, draw_constants).decode()

    def _read(
        self, get: Callable[[_native.Explanation, int], dict[str, Any]], count: str
    ) -> Iterable[dict[str, Any]]:
        for index in range(self._info[count]):
            record = get(self._handle, index)
            yield record | {
                key: _FIELD_TYPES[key](record[key]) for key in record.keys() & _FIELD_TYPES.keys()
            }
