"""Whole graphs, compiled in one call and run in another."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kerf import _native
from kerf._arrays import View, holder_of, is_elementwise, is_torch
from kerf._callbacks import Dispatcher, InferOp, RunOp, dispatcher_for
from kerf._engine import Engine, Profile, Stream, host_engine
from kerf._enums import EngineKind, Layout, Policy, Property, to_number
from kerf._errors import InvalidArgumentError
from kerf._graph import Graph
from kerf._logical import LogicalTensor, id_of, wrap_list
from kerf._partition import Partition, raw_nesting_limit
from kerf._paths import Path, encode_path
from kerf._placement import Engines, Locations, Pins, engine_list, placement
from kerf._plan import BoundCall, Plan, Symbols, raw_shapes
from kerf._ports import Ports
from kerf._records import CacheInfo
from kerf._saved import SavedModel, Source
from kerf._sizes import UNBOUNDED
from kerf._tensor import Arguments, Tensor, new_array, read_only, tensor_list, view_for

# How many sets of shapes `Executable.__call__` remembers. It holds no plan.
_REMEMBERED_CALLS = 256


class Executable:
    """A graph or a partition, compiled. Many threads may plan and run it at once.

    Args:
        engines: One, or several in priority order. By default it is the CPU.
        generalised: Compile for all the shapes that the graph allows, with a plan for each.
        constants: Inputs with their data, which is copied. They leave `inputs`.
        borrow_constants: Keep the arrays instead. A change then needs `invalidate_constants`.
        taps: Names for inner tensors, which a run may ask for.
        run_op: Runs each op that no back end takes.
        infer_op: Completes such an op's outputs where the graph does not.
        inputs, outputs, symbols, locations: An exact compile's shapes, or a generalised one's first.
        pins: The engine, or the `Pin`, where an op must run, by its id.
        min_partition_flops: A GPU leaves less work than this to a later engine. 0 is no minimum.
        callback_engine: Whose memory and stream `run_op` gets without a pin; by default the first.
        policy, nesting_limit: As in `Graph.partition`.
        force_large_partition: As in `Partition.compile`.
        cache_bytes: The limit on plans and their packed constants. The last one to run stays.
    """

    def __init__(
        self,
        source: Graph | Partition,
        engines: Engines = None,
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
        locations: Locations | None = None,
        pins: Pins | None = None,
        min_partition_flops: int | None = None,
        callback_engine: Engine | None = None,
        policy: Policy | str = Policy.max,
        force_large_partition: bool = False,
        cache_bytes: int | None = None,
        nesting_limit: int | None = None,
    ) -> None:
        engines = engine_list(engines)
        bound = _bind_constants(constants, source, engines)
        dispatcher = dispatcher_for(run_op, infer_op, engines)
        has_shapes = any(given is not None for given in (inputs, outputs, symbols, locations))
        options = (
            placement(engines, pins, min_partition_flops, callback_engine),
            int(generalised),
            to_number(Policy, policy),
            force_large_partition,
            borrow_constants,
            [tensor._handle for tensor in bound],
            [(name, id_of(tensor)) for name, tensor in (taps or {}).items()],
            dispatcher,
            raw_shapes(inputs or (), outputs or (), symbols, locations) if has_shapes else None,
            _raw_cache_bytes(cache_bytes),
            raw_nesting_limit(nesting_limit),
        )
        if isinstance(source, Graph):
            handle = _native.executable_create(source._handle, *options)
        else:
            handle = _native.executable_create_from_partition(source._handle, *options)
        borrowed = [tensor._memory for tensor in bound] if borrow_constants else []
        self._adopt(handle, engines, dispatcher, borrowed)

    def _adopt(
        self,
        handle: _native.Executable,
        engines: tuple[Engine, ...],
        dispatcher: Dispatcher | None,
        borrowed: list[object],
    ) -> None:
        self._handle = handle
        self._kept = (dispatcher, borrowed)
        self._calls: dict[object, BoundCall] = {}
        self.engines = engines
        info = _native.executable_get_info(handle)
        self.generalised = bool(info["mode"])
        self.inputs = wrap_list(info["inputs"])
        self.outputs = wrap_list(info["outputs"])
        self.taps: dict[str, LogicalTensor] = {name: self._tap(name) for name in info["taps"]}
        self.symbols: dict[str, tuple[int, int | None]] = {
            name: (lowest, None if highest == UNBOUNDED else highest)
            for name, (lowest, highest) in info["symbols"].items()
        }
        self._partition_count: int = info["partition_count"]

    @staticmethod
    def load(
        source: Source | SavedModel,
        engines: Engines = None,
        *,
        run_op: RunOp | None = None,
        infer_op: InferOp | None = None,
        pins: Pins | None = None,
        drop_saved_pins: bool = False,
        min_partition_flops: int | None = None,
        callback_engine: Engine | None = None,
    ) -> Executable:
        """From a path, from bytes or from an open model. Pins replace the saved ones of their ops."""
        model = source if isinstance(source, SavedModel) else SavedModel(source)
        engines = engine_list(engines)
        dispatcher = dispatcher_for(run_op, infer_op, engines)
        places = placement(engines, pins, min_partition_flops, callback_engine)
        handle = _native.executable_load(model._handle, places, dispatcher, drop_saved_pins)
        loaded = Executable.__new__(Executable)
        loaded._adopt(handle, engines, dispatcher, [])
        return loaded

    def save(self, path: Path, *, portable_only: bool = False) -> None:
        """Replaces the file in one step. `portable_only` leaves out the packed weights."""
        _native.executable_save(self._handle, encode_path(path), portable_only)

    def to_bytes(self, *, portable_only: bool = False) -> bytes:
        return _native.executable_save_to_blob(self._handle, portable_only)

    def _tap(self, name: str) -> LogicalTensor:
        return LogicalTensor._wrap(_native.executable_get_tap(self._handle, name))

    @functools.cached_property
    def partitions(self) -> list[Partition]:
        """The partitions, in the order in which they run."""
        return [
            Partition(_native.executable_get_partition(self._handle, index))
            for index in range(self._partition_count)
        ]

    @property
    def cache_info(self) -> CacheInfo:
        return CacheInfo(**_native.executable_get_cache_info(self._handle))

    @functools.cached_property
    def _ports(self) -> Ports:
        written = [id for part in self.partitions for id in part.written_input_ids]
        ports = (*self.taps.values(), *self.inputs, *self.outputs)
        if self.generalised:
            # A run may give any layout.
            ports = tuple(_with_open_strides(port) for port in ports)
        return Ports(ports, written)

    def plan(
        self,
        inputs: Iterable[LogicalTensor] = (),
        outputs: Iterable[LogicalTensor] = (),
        *,
        symbols: Symbols | None = None,
        locations: Locations | None = None,
    ) -> Plan:
        """Finds or makes the plan. By default a port is as in the graph, and on the first engine."""
        shapes = raw_shapes(inputs, outputs, symbols, locations)
        return Plan(_native.executable_plan(self._handle, shapes), self.engines)

    def prewarm(
        self,
        inputs: Iterable[LogicalTensor] = (),
        outputs: Iterable[LogicalTensor] = (),
        *,
        symbols: Symbols | None = None,
        locations: Locations | None = None,
        stream: Stream | None = None,
    ) -> None:
        """Plans, packs the bound constants and takes scratch, as the first run would."""
        stream = stream or self.engines[0].stream()
        shapes = raw_shapes(inputs, outputs, symbols, locations)
        _native.executable_prewarm(self._handle, stream._handle, shapes)

    def bind(
        self,
        inputs: Iterable[LogicalTensor] | None = None,
        outputs: Iterable[LogicalTensor] | None = None,
        *,
        symbols: Symbols | None = None,
        locations: Locations | None = None,
    ) -> BoundCall:
        """Plans for these shapes. The call's ports are these, in this order, and complete."""
        inputs = self.inputs if inputs is None else tuple(inputs)
        outputs = self.outputs if outputs is None else tuple(outputs)
        plan = self.plan(inputs, outputs, symbols=symbols, locations=locations)
        return BoundCall(
            self, tuple(map(plan.port, inputs)), tuple(map(plan.port, outputs)), symbols, locations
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
        run = self._ports.prepare(stream, self.engines, inputs, outputs, scratch)
        _native.executable_run(
            self._handle,
            stream._handle,
            *run.native(),
            profile._handle if profile else None,
            list((symbols or {}).items()),
            (stream, context),
        )
        stream._hold((self._handle, self._kept, run), run.written)

    def __call__(
        self,
        *arrays: Any,
        symbols: Symbols | None = None,
        taps: str | Sequence[str] = (),
        stream: Stream | None = None,
        context: Any = None,
    ) -> Any:
        """Takes an array for each of `inputs`, or one {logical tensor or id: array}.

        Returns a new array for each of `outputs` and then for each of `taps`: one by itself, or
        else a tuple. They are PyTorch's if an input is, and otherwise NumPy's or Kerf's own. Of
        several engines, the first that has an input gets them.
        """
        arrays = self._in_order(arrays)
        home = self._home_of(arrays)
        library = _library_of(arrays, home)
        waits = False
        if stream is None and library == "torch" and home.kind == EngineKind.cuda:
            stream = home.stream(sys.modules["torch"].cuda.current_stream(home.index).cuda_stream)
        elif stream is None:
            stream, waits = home.stream(), home.kind != EngineKind.cpu

        views = [
            view_for(port, array, holder_of(array, self.engines), stream)
            for port, array in zip(self.inputs, arrays, strict=True)
        ]
        call = self._call_for(views, symbols, [taps] if isinstance(taps, str) else taps, home)
        ports = self._ports
        for port, view in zip(self.inputs, views, strict=True):
            if port.id in ports.constant_ids:
                ports.hold_constant(port.id, view.address, view.nbytes, view)
            if port.id in ports.written_ids and not view.writable:
                raise read_only(port.id)
        made = [new_array(port, home, library) for port in call.outputs]
        call([view.address for view in views], [at for _, at in made], stream, context=context)
        results = tuple(array for array, _ in made)
        if waits or (home.kind == EngineKind.cpu and stream.engine.kind != EngineKind.cpu):
            stream.wait()
        elif stream.engine.kind != EngineKind.cpu:
            assigned = (
                a for p, a in zip(self.inputs, arrays, strict=True) if p.id in ports.written_ids
            )
            written = [array for array in (*results, *assigned) if isinstance(array, Tensor)]
            stream._hold((call, views, results), written)
        return results[0] if len(results) == 1 else results

    def _home_of(self, arrays: tuple[Any, ...]) -> Engine:
        if len(self.engines) == 1:
            return self.engines[0]
        holders = {
            holder_of(array, self.engines)
            for port, array in zip(self.inputs, arrays, strict=True)
            if port.property != Property.host_scalar
        }
        return next((engine for engine in self.engines if engine in holders), self.engines[0])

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
        self, views: list[View], symbols: Symbols | None, taps: Sequence[str], home: Engine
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
            inputs, locations = [], {}
            for port, view in zip(self.inputs, views, strict=True):
                locations[port.id] = holder_of(view.source, self.engines)
                view.check_device(port, locations[port.id])
                inputs.append(view.complete(self._ports.by_id[port.id]))
            outputs = [
                port.with_layout(Layout.strided) if port.layout == Layout.any else port
                for port in (*self.outputs, *map(self._tap, taps))
            ]
            locations |= {port.id: home for port in outputs}
            call = self.bind(inputs, outputs, symbols=symbols, locations=locations)
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls = {}
            self._calls[key] = call
        return call


def _raw_cache_bytes(limit: int | None) -> int:
    """In C, zero is the default."""
    if limit is not None and limit < 0:
        raise InvalidArgumentError(f"cache_bytes is negative: {limit}")
    return 0 if limit is None else limit or 1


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
    constants: Arguments, source: Graph | Partition, engines: Sequence[Engine]
) -> list[Tensor]:
    if not isinstance(constants, Mapping):
        return tensor_list(constants)
    streams = set()
    tensors = []
    for key, data in constants.items():
        if isinstance(key, LogicalTensor):
            port = key
        elif isinstance(source, Graph):
            port = source.logical(key)
        else:
            port = next(
                (port for port in source.inputs if port.id == key), LogicalTensor(id_of(key))
            )
        engine = holder_of(data, engines)
        stream = engine.stream()
        streams.add(stream)
        view = view_for(port, data, engine, stream)
        place = host_engine() if view.on_host and engine.kind != EngineKind.cpu else engine
        tensors.append(Tensor(port, place, view))
    for stream in streams:
        stream.wait()
    return tensors
