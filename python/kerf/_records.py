"""What the library tells about devices, passes, steps, states and caches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kerf._enums import Conflict, DataType, Stage, from_number


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    name: str
    architecture: str
    memory_bytes: int
    compute_units: int
    reads_host_memory: bool


@dataclass(frozen=True, kw_only=True)
class PassInfo:
    name: str
    description: str
    stage: Stage
    is_pattern: bool


@dataclass(frozen=True, kw_only=True)
class CacheInfo:
    capacity_bytes: int
    used_bytes: int
    entry_count: int
    hits: int
    misses: int


@dataclass(frozen=True, kw_only=True)
class StepInfo:
    """One step of an execution. Names and counts are for people, and may change."""

    kernel: str
    auxiliary: bool
    flop_type: DataType
    flops: float
    bytes_read: int
    bytes_written: int
    op_ids: list[int]
    dims: list[int]


@dataclass(frozen=True, kw_only=True)
class StateInfo:
    """What is done about an input that an Assign writes into."""

    tensor_id: int
    value_id: int
    op_id: int
    conflict: Conflict
    in_place: bool
    reader_ids: list[int]
    description: str


@dataclass(frozen=True, kw_only=True)
class ProfileRecord:
    execution: int
    step: int
    start_ns: int
    duration_ns: int


def step_from(record: dict[str, Any]) -> StepInfo:
    return StepInfo(**record | {"flop_type": from_number(DataType, record["flop_type"])})


def states_from(records: list[dict[str, Any]]) -> list[StateInfo]:
    return [
        StateInfo(**record | {"conflict": from_number(Conflict, record["conflict"])})
        for record in records
    ]
