"""What ran where, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import kerf


@dataclass(frozen=True, kw_only=True)
class OpReport:
    """One node of an ATen graph."""

    name: str
    """The node's, such as "addmm_1"."""
    op: str
    """Such as "aten.addmm.default", which the option `leave` takes."""
    partition: int | None
    """Its place among the graph's partitions, or None if it ran in PyTorch."""
    reason: str
    """Why it ran in PyTorch."""
    source: str
    """The line of the model that it came from, where PyTorch tells."""


@dataclass(frozen=True, kw_only=True)
class PartitionReport:
    engines: tuple[str, ...]
    """Those that ran its latest call."""
    weight_count: int
    """Of the inputs that count as constants."""
    explanation: kerf.Explanation | None
    """Of its latest shapes, with the nodes' names on the ops. None if it did not run in Kerf."""


@dataclass(frozen=True, kw_only=True)
class GraphReport:
    kind: str
    """"inference", "forward" or "backward", and the way to a branch or a loop's body."""
    calls: int
    ops: tuple[OpReport, ...]
    partitions: tuple[PartitionReport, ...]

    @property
    def op_count(self) -> int:
        return len(self.ops)

    @property
    def kerf_op_count(self) -> int:
        return sum(op.partition is not None for op in self.ops)

    def __str__(self) -> str:
        head = (
            f"{self.kind}, {_some(self.calls, 'call')}: {self.kerf_op_count} of "
            f"{_some(self.op_count, 'ATen op')} in {_some(len(self.partitions), 'partition')}"
        )
        lines = [head]
        for index, partition in enumerate(self.partitions):
            ops = Counter(op.op for op in self.ops if op.partition == index)
            lines.append(
                f"  partition {index} on {', '.join(partition.engines)}, "
                f"with {_some(partition.weight_count, 'weight')}: "
                + ", ".join(f"{count} {op}" for op, count in ops.most_common())
            )
        left = Counter((op.op, op.reason, op.source) for op in self.ops if op.partition is None)
        for (op, reason, source), count in left.items():
            lines.append(f"  in PyTorch: {count} {op}{source and f' at {source}'}: {reason}")
        return "\n".join(lines)


Describe = Callable[[int], GraphReport]


class Report:
    """The graphs that ran. Each op counts once, however often it ran."""

    def __init__(self) -> None:
        self._calls: Counter[Describe] = Counter()
        self._closed: tuple[GraphReport, ...] | None = None

    @property
    def graphs(self) -> tuple[GraphReport, ...]:
        if self._closed is not None:
            return self._closed
        return tuple(describe(calls) for describe, calls in list(self._calls.items()))

    @property
    def op_count(self) -> int:
        return sum(graph.op_count for graph in self.graphs)

    @property
    def kerf_op_count(self) -> int:
        return sum(graph.kerf_op_count for graph in self.graphs)

    @property
    def share_in_kerf(self) -> float:
        """From 0 to 1. It is 0 if no graph ran."""
        return self.kerf_op_count / max(self.op_count, 1)

    def __str__(self) -> str:
        head = (
            f"{self.kerf_op_count} of {_some(self.op_count, 'ATen op')} ran in Kerf "
            f"({self.share_in_kerf:.1%}), in {_some(len(self.graphs), 'graph')}"
        )
        return "\n".join([head, *map(str, self.graphs)])


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


open_reports: list[Report] = []


def note_call(describe: Describe) -> None:
    for report in tuple(open_reports):
        report._calls[describe] += 1


@contextmanager
def record() -> Iterator[Report]:
    """Reports each graph of Kerf's that runs meanwhile, on any thread, whenever it was compiled."""
    report = Report()
    open_reports.append(report)
    try:
        yield report
    finally:
        open_reports.remove(report)
        report._closed = report.graphs
        report._calls.clear()
