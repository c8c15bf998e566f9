"""Whole graphs, compiled in one call and run in another."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from kerf import _native
from kerf._arrays import View, is_elementwise, is_torch
from kerf._callbacks import Dispatcher, InferOp, RunOp, dispatcher_for
from kerf._engine import Engine, Profile, Stream, host_engine
from kerf._enums import EngineKind, Layout, OpenMode, Policy, member
from kerf._errors import InvalidArgumentError
from kerf._graph import Graph
from kerf._logical import LogicalTensor, id_of, raw_list, wrap_list
from kerf._partition import Partition, raw_nesting_limit
from kerf._paths import Path, encode_path
from kerf._ports import Ports
from kerf._records import CacheInfo, StateInfo, StepInfo, states_from, step_from
from kerf._saved import SavedModel, Source
from kerf._sizes import UNBOUNDED
from kerf._tensor import Arguments, Tensor, new_array, read_only, view_for

Symbols: TypeAlias = Mapping[str, int]

# How many sets of shapes `Executable.__call__` remembers. It holds no plan.
_REMEMBERED_CALLS = 256


def _shapes(
    inputs: Iterable[LogicalTensor], outputs: Iterable[LogicalTensor], symbols: Symbols | None
) -> _native.Shapes:
    return _native.Shapes(raw_list(inputs), raw_list(outputs), list((symbols or {}).items()))


class Plan:
    """What an executable does for one set of shapes. Its ports are complete."""

    def __init__(self, handle: _native.Plan) -> None:
        self._handle = handle
        info = _native.plan_get_info(handle)
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.symbols: dict[str, int] = info["symbols"]
        self.inplace_pairs: list[tuple[int, int]] = info["inplace_pairs"]
        self.scratch_bytes: int = info["scratch_bytes"]
        self.constant_bytes: int = info["constant_bytes"]
        self.step_count: int = info["step_count"]
        self.description: str = info["description"]

    def port(self, tensor: LogicalTensor | int) -> LogicalTensor:
        return LogicalTensor._wrap(_native.plan_get_logical_tensor(self._handle, id_of(tensor)))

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
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._engine = executable.engine
        self._kept = executable._kept
        self._run = _native.BoundCall(
            executable._handle, self._engine._handle, _shapes(inputs, outputs, symbols)
        ).run

    def __call__(
        self,
        inputs: Sequence[int],
        outputs: Sequence[int],
        stream: Stream | None = None,
        symbols: Symbols | None = None,
        context: Any = None,
    ) -> None:
        """Queues one run, by default on `engine.stream()`. `symbols` replace the bound ones."""
        if stream is None:
            stream = self._engine.stream()
        values = None if symbols is None else list(symbols.items())
        self._run(stream._handle, inputs, outputs, values, (stream, context))


class Executable:
    """A graph or a partition, compiled. Many threads may plan and run it at once.

    Args:
        generalised: Compile for all the shapes that the graph allows, with a plan for each.
        constants: Inputs with their data, which is copied. They leave `inputs`.
        borrow_constants: Keep the arrays instead. A change then needs `invalidate_constants`.
        taps: Names for inner tensors, which a run may ask for.
        run_op: Runs each op that no back end takes.
        infer_op: Completes such an op's outputs where the graph does not.
        inputs, outputs, symbols: The shapes of an exact compile, or a generalised one's first.
        cache_bytes: The limit on plans and their packed constants.
    """

    def __init__(
        self,
        source: Graph | Partition,
        engine: Engine | None = None,
        *,
        generalised: bool = False,
        constants: Arguments = (),
        borrow_constants: bool = False,
        taps: Mapping[str, LogicalTensor | int] | None = None,
        run_op: RunOp | None = None,
        infer_op: InferOp | None = None,
        inputs: Iterable[LogicalTensor] | None = None,
        outputs: Iterable[LogicalTensor] | None = None,
        symbols: Symbols | None = None,
        policy: Policy | str = Policy.max,
        force_large_partition: bool = False,
        cache_bytes: int | None = None,
        nesting_limit: int | None = None,
    ) -> None:
        engine = engine or host_engine()
        bound = _bind_constants(constants, source, engine)
        dispatcher = dispatcher_for(run_op, infer_op)
        has_shapes = inputs is not None or outputs is not None or symbols is not None
        options = (
            engine._handle,
            int(generalised),
            member(Policy, policy),
            force_large_partition,
            borrow_constants,
            [tensor._handle for tensor in bound],
            [(name, id_of(tensor)) for name, tensor in (taps or {}).items()],
            dispatcher,
            _shapes(inputs or (), outputs or (), symbols) if has_shapes else None,
            cache_bytes or 0,
            raw_nesting_limit(nesting_limit),
        )
        if isinstance(source, Graph):
            handle = _native.executable_create(source._handle, *options)
        else:
            handle = _native.executable_create_from_partition(source._handle, *options)
        borrowed = [tensor._memory for tensor in bound] if borrow_constants else []
        self._adopt(handle, engine, dispatcher, borrowed)

    def _adopt(
        self,
        handle: _native.Executable,
        engine: Engine,
        dispatcher: Dispatcher | None,
        borrowed: list[object],
    ) -> None:
        self._handle = handle
        self._kept = (dispatcher, borrowed)
        self._calls: dict[object, BoundCall] = {}
        self.engine = engine
        info = _native.executable_get_info(handle)
        self.generalised = bool(info["mode"])
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.taps: dict[str, LogicalTensor] = {name: self.tap(name) for name in info["taps"]}
        self.symbols: dict[str, tuple[int, int | None]] = {
            name: (lowest, None if highest == UNBOUNDED else highest)
            for name, (lowest, highest) in info["symbols"].items()
        }
        self._stage_count: int = info["stage_count"]

    @staticmethod
    def load(
        source: Source | SavedModel,
        engine: Engine | None = None,
        *,
        mode: OpenMode | str = OpenMode.default,
        run_op: RunOp | None = None,
        infer_op: InferOp | None = None,
    ) -> Executable:
        """From a path, from bytes or from an open model."""
        model = source if isinstance(source, SavedModel) else SavedModel(source, mode)
        engine = engine or host_engine()
        dispatcher = dispatcher_for(run_op, infer_op)
        handle = _native.executable_load(model._handle, engine._handle, dispatcher)
        loaded = Executable.__new__(Executable)
        loaded._adopt(handle, engine, dispatcher, [])
        return loaded

    def save(self, path: Path, *, portable_only: bool = False) -> None:
        """Replaces the file in one step. `portable_only` leaves out the packed weights."""
        _native.executable_save(self._handle, encode_path(path), portable_only)

    def to_bytes(self, *, portable_only: bool = False) -> bytes:
        return _native.executable_save_to_blob(self._handle, portable_only)

    def tap(self, name: str) -> LogicalTensor:
        return LogicalTensor._wrap(_native.executable_get_tap(self._handle, name))

    @functools.cached_property
    def stages(self) -> list[Partition]:
        """The partitions, in the order in which they run."""
        return [
            Partition(_native.executable_get_stage(self._handle, index))
            for index in range(self._stage_count)
        ]

    @property
    def cache_info(self) -> CacheInfo:
        return CacheInfo(**_native.executable_get_cache_info(self._handle))

    @functools.cached_property
    def _ports(self) -> Ports:
        written = [id for stage in self.stages for id in stage.written_input_ids]
        ports = (*self.taps.values(), *self.inputs, *self.outputs)
        if self.generalised:
            # A run may give any layout.
            ports = tuple(_with_open_strides(port) for port in ports)
        return Ports(ports, written)

    def plan(
        self,
        inputs: Iterable[LogicalTensor] = (),
        outputs: Iterable[LogicalTensor] = (),
        symbols: Symbols | None = None,
    ) -> Plan:
        """Finds or makes the plan. A port that is left out is as the graph describes it."""
        return Plan(_native.executable_plan(self._handle, _shapes(inputs, outputs, symbols)))

    def prewarm(
        self,
        stream: Stream | None = None,
        inputs: Iterable[LogicalTensor] = (),
        outputs: Iterable[LogicalTensor] = (),
        symbols: Symbols | None = None,
    ) -> None:
        """Plans, packs the bound constants and takes scratch, as the first run would."""
        stream = stream or self.engine.stream()
        _native.executable_prewarm(self._handle, stream._handle, _shapes(inputs, outputs, symbols))

    def bind(
        self,
        inputs: Iterable[LogicalTensor] | None = None,
        outputs: Iterable[LogicalTensor] | None = None,
        symbols: Symbols | None = None,
    ) -> BoundCall:
        """Plans for these shapes. The call's ports are these, in this order, and complete."""
        inputs = self.inputs if inputs is None else tuple(inputs)
        outputs = self.outputs if outputs is None else tuple(outputs)
        plan = self.plan(inputs, outputs, symbols)
        return BoundCall(
            self, tuple(map(plan.port, inputs)), tuple(map(plan.port, outputs)), symbols
        )

    def run(
        self,
        stream: Stream,
        inputs: Arguments,
        outputs: Arguments,
        *,
        symbols: Symbols | None = None,
        scratch: Any = None,
        profile: Profile | None = None,
        context: Any = None,
    ) -> None:
        """Queues one run. It takes lists of tensors, or {logical tensor or id: array}."""
        run = self._ports.prepare(stream, inputs, outputs, scratch)
        _native.executable_run(
            self._handle,
            stream._handle,
            *run.native(),
            profile._handle if profile else None,
            list((symbols or {}).items()),
            (stream, context),
        )
        stream._hold((self._handle, self._kept, run))

    def __call__(
        self,
        *arrays: Any,
        symbols: Symbols | None = None,
        taps: Sequence[str] = (),
        stream: Stream | None = None,
        context: Any = None,
    ) -> Any:
        """Takes an array for each of `inputs`, or one {logical tensor or id: array}.

        Returns a new array for each of `outputs` and then for each of `taps`: one by itself, or
        else a tuple. They are PyTorch's if an input is, and otherwise NumPy's or Kerf's own.
        """
        arrays = self._in_order(arrays)
        library = _library_of(arrays, self.engine)
        waits = False
        if stream is None and library == "torch" and self.engine.kind == EngineKind.cuda:
            current = sys.modules["torch"].cuda.current_stream(self.engine.index)
            stream = self.engine.stream(current.cuda_stream)
        elif stream is None:
            stream, waits = self.engine.stream(), self.engine.kind != EngineKind.cpu

        views = [
            view_for(port, array, stream) for port, array in zip(self.inputs, arrays, strict=True)
        ]
        call = self._call_for(views, symbols, taps)
        ports = self._ports
        for port, view in zip(self.inputs, views, strict=True):
            if port.id in ports.constant_ids:
                ports.hold_constant(port.id, view.address, view.nbytes, view)
            if port.id in ports.written_ids and not view.writable:
                raise read_only(port.id)
        made = [new_array(port, self.engine, library) for port in call.outputs]
        call([view.address for view in views], [at for _, at in made], stream, None, context)
        if waits:
            stream.wait()
        else:
            stream._hold((call, views, made))
        return made[0][0] if len(made) == 1 else tuple(array for array, _ in made)

    def _in_order(self, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
        ids = [port.id for port in self.inputs]
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):
            by_id = {id_of(key): array for key, array in arrays[0].items()}
            if by_id.keys() != set(ids):
                raise InvalidArgumentError(f"the inputs are tensors {ids}, but got {sorted(by_id)}")
            return tuple(by_id[id] for id in ids)
        if len(arrays) != len(ids):
            raise InvalidArgumentError(
                f"the inputs are tensors {ids}, but got {len(arrays)} arrays"
            )
        return arrays

    def _call_for(
        self, views: list[View], symbols: Symbols | None, taps: Sequence[str]
    ) -> BoundCall:
        key = (
            tuple(
                (v.dtype, v.bits, v.dims, v.strides, v.device_type, v.device_index) for v in views
            ),
            tuple(symbols.items()) if symbols else (),
            tuple(taps),
        )
        call = self._calls.get(key)
        if call is None:
            inputs = []
            for port, view in zip(self.inputs, views, strict=True):
                view.check_device(port, self.engine)
                inputs.append(view.complete(self._ports.by_id[port.id]))
            outputs = [
                port.with_layout(Layout.strided) if port.layout == Layout.any else port
                for port in (*self.outputs, *map(self.tap, taps))
            ]
            call = self.bind(inputs, outputs, symbols)
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls = {}
            self._calls[key] = call
        return call


def _with_open_strides(port: LogicalTensor) -> LogicalTensor:
    return (
        port.with_strides(None) if port.layout == Layout.strided and is_elementwise(port) else port
    )


def _library_of(arrays: Sequence[Any], engine: Engine) -> str:
    if engine.kind != EngineKind.level_zero and any(map(is_torch, arrays)):
        return "torch"
    if engine.kind == EngineKind.cpu and not any(isinstance(array, Tensor) for array in arrays):
        return "numpy"
    return "kerf"


def _bind_constants(
    constants: Arguments, source: Graph | Partition, engine: Engine
) -> list[Tensor]:
    if not isinstance(constants, Mapping):
        return list(constants)
    stream = engine.stream() if engine.kind != EngineKind.cpu else None
    tensors = []
    for key, data in constants.items():
        if isinstance(key, LogicalTensor):
            port = key
        elif isinstance(source, Graph):
            port = source.logical(key)
        else:
            port = next((port for port in source.inputs if port.id == key), LogicalTensor(key))
        view = view_for(port, data, stream)
        place = host_engine() if view.on_host and engine.kind != EngineKind.cpu else engine
        tensors.append(Tensor(port, place, view))
    if stream:
        stream.wait()
    return tensors
