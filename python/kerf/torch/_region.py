"""Runs one piece of an ATen graph in Kerf, on PyTorch's tensors."""

from __future__ import annotations

import operator
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.fx._lazy_graph_module import _LazyGraphModule

import kerf
from kerf.torch._cutting import Piece
from kerf.torch._devices import Place
from kerf.torch._nodes import body_of, is_number, value_of
from kerf.torch._report import PartitionReport
from kerf.torch._sizes import Symbols, Values
from kerf.torch._translate import DATA_TYPES, translate
from kerf.torch._translate.effects import written
from kerf.torch._weights import Watch, is_aligned, is_weight

# How many sets of shapes one set of weights remembers. The executable limits their plans.
_REMEMBERED_CALLS = 1024
# A weight that is replaced after a single call this often in a row becomes an ordinary input.
_REPLACEMENTS = 3

_address_of = Tensor.data_ptr
_shape_and_type_of = operator.attrgetter("shape", "dtype")


def _picker(positions: Sequence[int]) -> Callable[[tuple[Tensor, ...]], tuple[Tensor, ...]]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class _Call(NamedTuple):
    run: kerf.BoundCall
    symbols: dict[str, int]
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    spare_bytes: list[int]
    """For each output of the graph that nothing reads."""


class _Loaded:
    """An executable that has borrowed one set of weights."""

    def __init__(self, executable: kerf.Executable, watch: Watch) -> None:
        self.executable: kerf.Executable | None = executable
        self.watch = watch
        self.calls: dict[object, _Call | str] = {}
        self.latest_call: _Call | None = None
        self.uses = 0

    def unload(self) -> None:
        self.executable, self.calls, self.latest_call = None, {}, None
        self.watch.release()


class _Form:
    """The piece as a Kerf graph, for one choice of which inputs are weights."""

    def __init__(self, region: Region, weights: Collection[int]) -> None:
        inputs = region.placeholders
        self.translation = translate(region.module, [inputs[i] for i in weights], checked=True)
        if self.translation.reasons:
            raise kerf.UnsupportedError(next(iter(self.translation.reasons.values())))
        self.graph = self.translation.graph
        self.ports = [self.translation.tensors[node] for node in inputs]
        read = [i for i, node in enumerate(inputs) if self.translation.reads(node)]
        self.weights = [i for i in read if i in weights]
        self.variables = [i for i in read if i not in weights]
        self.pick_weights, self.pick_variables = _picker(self.weights), _picker(self.variables)
        self.checks = self.translation.checks
        self.symbol_values = region.symbols.function(list(self.translation.symbols.values()))
        # Modules of one class share Dynamo's graph, so there may be many sets of weights.
        self.loaded: dict[tuple[int, ...], _Loaded] = {}


class Region:
    """Takes the symbols' values and a tensor for each of `inputs`, and gives the piece's outputs.

    It is compiled by its first call, since only real tensors tell which of them are weights.
    """

    def __init__(
        self,
        root: GraphModule,
        piece: Piece,
        symbols: Symbols,
        place: Place,
        steady: Collection[Node],
    ) -> None:
        """`steady` are the nodes that may be weights."""
        self.symbols, self.place = symbols, place
        self.inputs = [node for node in piece.inputs if isinstance(value_of(node), Tensor)]
        numbers = [node for node in piece.inputs if is_number(node)]
        self.module = _module_of(root, piece, [*self.inputs, *numbers], symbols)
        self.placeholders = self.module.graph.find_nodes(op="placeholder")[: len(self.inputs)]
        self._numbers = symbols.function([*map(value_of, numbers), *symbols.numbers])
        results = [value_of(node) for node in piece.outputs]
        self._layouts = symbols.function(
            [[r.shape for r in results], [r.stride() for r in results]]
        )
        self._dtypes = [result.dtype for result in results]
        targets = {target for node in piece.nodes for target in written(node)}
        self._targets = {i for i, node in enumerate(self.inputs) if node in targets}
        self._candidates = {i for i, node in enumerate(self.inputs) if node in steady}
        self._form: _Form | None = None
        self._latest: _Loaded | None = None
        self._replacements: Counter[int] = Counter()
        self.failure: str | None = None
        """Why some call ran in PyTorch after all."""

    def run(self, values: Values, *tensors: Tensor) -> Sequence[Tensor]:
        try:
            form, loaded = self._find_weights(tensors)
        except _Refused as refusal:
            return self._run_in_pytorch(values, tensors, str(refusal))
        inputs = form.pick_variables(tensors)
        key = values, tuple(map(_shape_and_type_of, inputs)), tuple(map(Tensor.stride, inputs))
        call = loaded.calls.get(key) or self._plan(form, loaded, key, values, inputs)
        if isinstance(call, str):
            return self._run_in_pytorch(values, tensors, call)
        loaded.latest_call = call

        allocate = self.place.allocate
        outputs = list(map(allocate, call.sizes, call.strides, self._dtypes))
        addresses = list(map(_address_of, outputs))
        if call.spare_bytes:
            spares = [allocate((size,), (1,), torch.uint8) for size in call.spare_bytes]
            addresses += map(_address_of, spares)
        if count := len(form.checks):
            flags = allocate((count,), (1,), torch.bool)
            first = flags.data_ptr()
            addresses += range(first, first + count)
        try:
            call.run(list(map(_address_of, inputs)), addresses, self.place.stream())
        except kerf.InvalidArgumentError as error:
            if unaligned := [i for i in form.variables if not is_aligned(tensors[i])]:
                return self._run_on_copies(values, tensors, unaligned)
            # Before it writes anything, Kerf refuses a target that lies among another's elements.
            if not self._targets:
                raise
            return self._run_in_pytorch(values, tensors, str(error))
        if count:
            self._raise_first(form, flags)
        return outputs

    def _run_on_copies(
        self, values: Values, tensors: Sequence[Tensor], positions: Collection[int]
    ) -> Sequence[Tensor]:
        copies = [each.clone() if i in positions else each for i, each in enumerate(tensors)]
        outputs = self.run(values, *copies)
        for i in self._targets.intersection(positions):
            tensors[i].data.copy_(copies[i])  # AOTAutograd counts the write
        return outputs

    def _raise_first(self, form: _Form, flags: Tensor) -> None:
        if not flags.is_cpu:
            # As in PyTorch's own kernels, the device asserts, and the host does not wait for it.
            torch._assert_async(~flags.any(), "; or ".join({c.message: 0 for c in form.checks}))
        elif True in (raised := flags.tolist()):
            check = form.checks[raised.index(True)]
            raise check.error(check.message)

    def _find_weights(self, tensors: tuple[Tensor, ...]) -> tuple[_Form, _Loaded]:
        form = self._form
        if form is not None:
            weights = form.pick_weights(tensors)
            loaded = form.loaded.get(tuple(map(_address_of, weights)))
            if loaded is not None and loaded.watch.refresh(weights):
                loaded.uses += 1
                self._latest = loaded
                return form, loaded
        elif self.failure is not None:
            raise _Refused(self.failure)
        try:
            return self._load_weights(tensors)
        except _REFUSALS as error:
            self._form = None
            raise _Refused(str(error)) from error

    def _load_weights(self, tensors: tuple[Tensor, ...]) -> tuple[_Form, _Loaded]:
        form = self._form
        if form is None:
            form = _Form(self, {i for i in self._candidates if is_weight(tensors[i])})
        elif unsteady := self._unsteady(form, tensors):
            form = _Form(self, set(form.weights) - unsteady)
        weights = form.pick_weights(tensors)
        key = tuple(map(_address_of, weights))
        watch = Watch(weights, _unloader(form, key))
        constants = [
            kerf.Tensor.from_address(
                _described(form.ports[i], *_layout(weight)), self.place.home, address
            )
            for i, weight, address in zip(form.weights, weights, watch.addresses, strict=True)
        ]
        loaded = _Loaded(self.place.compile(form.graph, constants), watch)
        form.loaded[key] = self._latest = loaded
        self._form = form
        return form, loaded

    def _unsteady(self, form: _Form, tensors: tuple[Tensor, ...]) -> set[int]:
        """The weights that cannot be watched, or for which a new executable would not pay."""
        latest = self._latest
        replaced = set() if latest is None or latest.uses else latest.watch.freed
        self._replacements = Counter(
            {i: self._replacements[i] + 1 for n, i in enumerate(form.weights) if n in replaced}
        )
        return {
            i
            for i in form.weights
            if self._replacements[i] >= _REPLACEMENTS or tensors[i].is_inference()
        }

    def _plan(
        self, form: _Form, loaded: _Loaded, key: object, values: Values, inputs: Sequence[Tensor]
    ) -> _Call | str:
        """Gives the reason instead, if Kerf cannot run these shapes."""
        sizes, strides = self._layouts(values)
        results = self.module.graph.output_node().all_input_nodes
        symbols = dict(zip(form.translation.symbols, form.symbol_values(values), strict=True))
        call: _Call | str
        try:
            given = [
                _described(form.ports[i], *_layout(tensor))
                for i, tensor in zip(form.variables, inputs, strict=True)
            ]
            wanted = [
                _described(form.translation.tensors[node], *layout)
                for node, *layout in zip(results, self._dtypes, sizes, strides, strict=True)
            ]
            wanted += [*form.translation.unread, *(check.tensor for check in form.checks)]
            assert loaded.executable is not None
            locations = self.place.locations([*given, *wanted])
            run = loaded.executable.bind(given, wanted, symbols=symbols, locations=locations)
            spares = run.outputs[len(results) :][: len(form.translation.unread)]
            call = _Call(run, symbols, sizes, strides, [port.nbytes for port in spares])
        except _REFUSALS as error:
            call = str(error)
        if len(loaded.calls) >= _REMEMBERED_CALLS:
            loaded.calls = {}
        loaded.calls[key] = call
        return call

    def _run_in_pytorch(
        self, values: Values, tensors: Sequence[Tensor], why: str
    ) -> Sequence[Tensor]:
        if self.failure is None:
            self.failure = why
            warnings.warn(
                f"Kerf leaves a partition to PyTorch: {why}", RuntimeWarning, stacklevel=1
            )
        outputs: Sequence[Tensor] = Interpreter(self.module).run(*tensors, *self._numbers(values))
        return outputs

    def describe(self) -> PartitionReport:
        form, loaded = self._form, self._latest
        if not (form and loaded and loaded.executable and (call := loaded.latest_call)):
            return PartitionReport(engines=(), weight_count=0, explanation=None)
        inputs, outputs = call.run.inputs, call.run.outputs
        locations = self.place.locations([*inputs, *outputs])
        plan = loaded.executable.plan(inputs, outputs, symbols=call.symbols, locations=locations)
        engines = dict.fromkeys(plan.step_engines or [self.place.home])
        names = tuple(f"{engine.kind}:{engine.index}" for engine in engines)
        return PartitionReport(
            engines=names, weight_count=len(form.weights), explanation=plan.explain()
        )


class _Refused(Exception):
    """The message says why a region runs in PyTorch."""


# What Kerf says of work that it cannot do. A failure of a device or of memory is passed on.
_REFUSALS = (
    kerf.UnsupportedError,
    kerf.InvalidShapeError,
    kerf.InvalidDataTypeError,
    kerf.InvalidOpError,
    kerf.InternalError,
)


def _layout(tensor: Tensor) -> tuple[torch.dtype, Sequence[int], Sequence[int]]:
    return tensor.dtype, tensor.shape, tensor.stride()


def _described(
    port: kerf.LogicalTensor, dtype: torch.dtype, sizes: Sequence[int], strides: Sequence[int]
) -> kerf.LogicalTensor:
    if DATA_TYPES.get(dtype) != port.dtype:
        raise kerf.InvalidDataTypeError(f"a tensor that was traced as {port.dtype} is {dtype}")
    return port.with_dims(sizes, strides)


def _unloader(form: _Form, key: tuple[int, ...]) -> Callable[[object], None]:
    """Once a weight is freed, its address may come to hold another's."""
    owner = weakref.ref(form)

    def unload(_: object) -> None:
        if (alive := owner()) is not None and (loaded := alive.loaded.pop(key, None)) is not None:
            loaded.unload()

    return unload


def _module_of(
    root: GraphModule, piece: Piece, inputs: Sequence[Node], symbols: Symbols
) -> GraphModule:
    """It takes the inputs, and then the sizes that have the symbols."""
    graph = Graph()

    def placeholder(name: str, value: Any) -> Node:
        node = graph.placeholder(name)
        node.meta["val"] = value
        return node

    copies: dict[Node, Any] = {node: placeholder(node.name, value_of(node)) for node in inputs}
    for index, number in enumerate(symbols.numbers):
        placeholder(f"kerf_size_{index}", number)
    for node in piece.inputs:
        if node not in copies:
            copies[node] = graph.node_copy(node) if body_of(node) else value_of(node)
    for node in piece.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in piece.outputs])
    return _LazyGraphModule(root, graph)
