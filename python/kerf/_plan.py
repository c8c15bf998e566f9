"""What an executable does for one set of shapes, and the quickest way to run that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from kerf import _native
from kerf._engine import Engine, Stream
from kerf._explanation import Explanation
from kerf._logical import LogicalTensor, id_of, raw_list, wrap_list
from kerf._placement import Locations
from kerf._records import StateInfo, StepInfo, states_from, step_from

if TYPE_CHECKING:
    from kerf._executable import Executable

Symbols: TypeAlias = Mapping[str, int]


def raw_shapes(
    inputs: Iterable[LogicalTensor],
    outputs: Iterable[LogicalTensor],
    symbols: Symbols | None,
    locations: Locations | None,
) -> _native.Shapes:
    return _native.Shapes(
        raw_list(inputs),
        raw_list(outputs),
        list((symbols or {}).items()),
        [(id_of(tensor), engine._handle) for tensor, engine in (locations or {}).items()],
    )


class Plan:
    """What an executable does for one set of shapes. Its ports are complete."""

    def __init__(self, handle: _native.Plan, engines: Sequence[Engine]) -> None:
        self._handle = handle
        info = _native.plan_get_info(handle)
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.symbols: dict[str, int] = info["symbols"]
        self.inplace_pairs: list[tuple[int, int]] = info["inplace_pairs"]
        self.scratch_bytes: int = info["scratch_bytes"]
        self.constant_bytes: int = info["constant_bytes"]
        self.step_count: int = info["step_count"]
        self.step_engines: list[Engine] = [engines[index] for index in info["step_engines"]]
        self.description: str = info["description"]

    def port(self, tensor: LogicalTensor | int) -> LogicalTensor:
        return LogicalTensor._wrap(_native.plan_get_logical_tensor(self._handle, id_of(tensor)))

    def explain(self) -> Explanation:
        return Explanation(_native.explanation_create_from_plan(self._handle))

    @property
    def steps(self) -> list[StepInfo]:
        return [
            step_from(_native.plan_get_step_info(self._handle, index))
            for index in range(self.step_count)
        ]

    @property
    def states(self) -> list[StateInfo]:
        return states_from(_native.plan_get_states(self._handle))


class BoundCall:
    """Runs one set of shapes on raw addresses, from any number of threads at once.

    The addresses are in the order of `inputs` and `outputs`. Nothing checks what lies at them, or
    keeps it alive, and a constant's is subject to `invalidate_constants`.
    """

    def __init__(
        self,
        executable: Executable,
        inputs: tuple[LogicalTensor, ...],
        outputs: tuple[LogicalTensor, ...],
        symbols: Symbols | None,
        locations: Locations | None,
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._engine = executable.engines[0]
        self._kept = executable._kept
        self._run = _native.BoundCall(
            executable._handle,
            self._engine._handle,
            raw_shapes(inputs, outputs, symbols, locations),
        ).run

    def __call__(
        self,
        inputs: Sequence[int],
        outputs: Sequence[int],
        stream: Stream | None = None,
        *,
        symbols: Symbols | None = None,
        context: Any = None,
    ) -> None:
        """Queues one run, by default on `engines[0].stream()`. `symbols` replace the bound ones."""
        if stream is None:
            stream = self._engine.stream()
        values = None if symbols is None else list(symbols.items())
        self._run(stream._handle, inputs, outputs, values, (stream, context))
