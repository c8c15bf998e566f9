"""A model's ops, connected by the ids of their tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from kerf import _native
from kerf._elements import DataTypeLike
from kerf._engine import Engine
from kerf._enums import MathMode, Policy, Property, to_number
from kerf._errors import InvalidArgumentError
from kerf._logical import LogicalTensor, id_of
from kerf._op import Attribute, Op, OpInfo, op_from
from kerf._partition import Partition, raw_nesting_limit
from kerf._paths import Path, encode_path
from kerf._records import StateInfo, states_from
from kerf._sizes import Dim

Results: TypeAlias = LogicalTensor | Iterable[LogicalTensor]


class Graph:
    """`add` chooses ids, and `add_op` takes the caller's own. A refused op leaves no trace."""

    def __init__(self) -> None:
        self._handle = _native.graph_create()
        self._outermost = self._handle

    @staticmethod
    def _wrap(handle: _native.Graph) -> Graph:
        graph = Graph.__new__(Graph)
        graph._handle = graph._outermost = handle
        return graph

    @staticmethod
    def from_json(text: str | bytes) -> Graph:
        """Reads oneDNN Graph's JSON format."""
        return Graph._wrap(
            _native.graph_create_from_json(text.encode() if isinstance(text, str) else text)
        )

    @staticmethod
    def from_partition(partition: Partition) -> Graph:
        return Graph._wrap(_native.graph_create_from_partition(partition._handle))

    def to_json(self) -> str:
        return _native.graph_to_json(self._handle).decode()

    def set_math_mode(self, mode: MathMode | str, *, apply_to_int: bool = False) -> None:
        """The narrowest type to which the f32 operands of a matmul or convolution may be rounded."""
        _native.graph_set_math_mode(self._handle, to_number(MathMode, mode), apply_to_int)

    def disable_pass(self, name: str) -> None:
        _native.graph_set_pass_enabled(self._handle, name, False)

    def enable_pass(self, name: str) -> None:
        _native.graph_set_pass_enabled(self._handle, name, True)

    def set_dump_folder(self, folder: Path | None) -> None:
        """Each compile then writes a file there after each stage. None stops it."""
        _native.graph_set_dump_folder(self._handle, encode_path(folder or ""))

    def new_id(self) -> int:
        """An id that no op or tensor of the graph has, and that was not given before."""
        return _native.graph_new_id(self._outermost)

    def input(
        self,
        dtype: DataTypeLike,
        dims: Iterable[Dim] | None,
        strides: Iterable[int | None] | None = None,
    ) -> LogicalTensor:
        """A tensor joins the graph with the first op that reads it."""
        return LogicalTensor(self.new_id(), dtype, dims, strides)

    def constant(
        self,
        dtype: DataTypeLike,
        dims: Iterable[Dim] | None,
        strides: Iterable[int | None] | None = None,
    ) -> LogicalTensor:
        """An input whose data stays the same, and so is folded and packed once."""
        return LogicalTensor(self.new_id(), dtype, dims, strides, property=Property.constant)

    def host_scalar(self, dtype: DataTypeLike) -> LogicalTensor:
        return LogicalTensor(self.new_id(), dtype, (), property=Property.host_scalar)

    def add_op(self, op: Op) -> None:
        """Checks and copies the op. Ops may come in any order."""
        _native.graph_add_op(self._handle, op._handle)

    def add(
        self,
        kind: str,
        inputs: Iterable[LogicalTensor],
        attrs: Mapping[str, Attribute] | None = None,
        *,
        dtype: DataTypeLike = None,
        name: str = "",
    ) -> LogicalTensor:
        """Adds an op of one output and returns that, with inferred dims and, by default, type."""
        return self.add_multi(kind, inputs, 1, attrs, dtypes=[dtype], name=name)[0]

    def add_multi(
        self,
        kind: str,
        inputs: Iterable[LogicalTensor],
        output_count: int,
        attrs: Mapping[str, Attribute] | None = None,
        *,
        dtypes: Sequence[DataTypeLike] | None = None,
        name: str = "",
    ) -> list[LogicalTensor]:
        """The same for an op of any number of outputs."""
        inputs = list(inputs)
        types = [None] * output_count if dtypes is None else dtypes
        if len(types) != output_count:
            raise InvalidArgumentError(f"{kind} has {output_count} outputs but {len(types)} dtypes")
        outputs = [LogicalTensor(self._new_id_apart_from(inputs), dtype) for dtype in types]
        return self._add_with_outputs(
            Op(self.new_id(), kind, inputs, (), attrs, name=name), outputs
        )

    def assign(self, target: LogicalTensor, value: LogicalTensor) -> None:
        """Each run leaves `value` in the input `target`, whose readers all get the old content."""
        self.add_op(Op(self.new_id(), "Assign", [target, value]))

    def mark_output(self, tensor: LogicalTensor | int) -> None:
        """Keeps a tensor as an output although other ops read it."""
        _native.graph_mark_output(self._handle, id_of(tensor))

    def logical(self, tensor: LogicalTensor | int) -> LogicalTensor:
        """All that the graph knows of a tensor, with the type and dims inferred so far."""
        return LogicalTensor._wrap(_native.graph_get_logical_tensor(self._handle, id_of(tensor)))

    def producer(self, tensor: LogicalTensor | int) -> int:
        """The id of the op that produces a tensor."""
        return _native.graph_get_producer(self._handle, id_of(tensor))

    @property
    def ops(self) -> list[OpInfo]:
        """In an order that can be run."""
        return [op_from(record) for record in _native.graph_get_ops(self._handle)]

    @property
    def states(self) -> list[StateInfo]:
        return states_from(_native.graph_get_states(self._handle))

    def nested(self) -> Graph:
        """An empty graph for `Op.set_graph`, which takes its ids from this one."""
        inner = Graph()
        inner._outermost = self._outermost
        return inner

    def add_if(
        self,
        condition: LogicalTensor,
        if_true: Callable[[Graph], Results],
        if_false: Callable[[Graph], Results],
    ) -> list[LogicalTensor]:
        """Each function fills a nested graph, and may use the tensors of the enclosing ones."""
        op = Op(self._new_id_apart_from([condition]), "If", [condition])
        count = self._nest(op, "then", [], if_true)
        self._nest(op, "else", [], if_false)
        outputs = [LogicalTensor(self._new_id_apart_from([condition])) for _ in range(count)]
        return self._add_with_outputs(op, outputs)

    def add_while(
        self,
        initial: Iterable[LogicalTensor],
        condition: Callable[[Graph, list[LogicalTensor]], Results],
        body: Callable[[Graph, list[LogicalTensor]], Results],
    ) -> list[LogicalTensor]:
        """As `add_if`, but the functions also get the loop's values."""
        initial = list(initial)
        values = [
            LogicalTensor(self._new_id_apart_from(initial), first.dtype, first.dims)
            for first in initial
        ]
        op = Op(self.new_id(), "While", initial)
        self._nest(op, "condition", values, lambda inner: condition(inner, list(values)))
        self._nest(op, "body", values, lambda inner: body(inner, list(values)))
        outputs = [LogicalTensor(self._new_id_apart_from(initial)) for _ in values]
        return self._add_with_outputs(op, outputs)

    def partition(
        self, engine: Engine, policy: Policy | str = Policy.max, *, nesting_limit: int | None = None
    ) -> list[Partition]:
        """Every op lands in exactly one partition, and the list is in an order that can be run.

        `nesting_limit` is how many levels of nested graphs are cut too: by default 5.
        """
        handles = _native.graph_partition(
            self._handle,
            engine._handle,
            to_number(Policy, policy),
            raw_nesting_limit(nesting_limit),
        )
        return [Partition(handle) for handle in handles]

    def extract_graph(
        self, op_ids: Iterable[int], outputs: Iterable[LogicalTensor | int] = ()
    ) -> Graph:
        """Some ops as a graph of their own. Outputs that are not given are collected."""
        return Graph._wrap(
            _native.graph_extract_graph(self._handle, list(op_ids), list(map(id_of, outputs)))
        )

    def extract_partition(
        self, engine: Engine, op_ids: Iterable[int], outputs: Iterable[LogicalTensor | int] = ()
    ) -> Partition:
        """The same as one partition, which is unsupported if the engine does not take them all."""
        return Partition(
            _native.graph_extract_partition(
                self._handle, engine._handle, list(op_ids), list(map(id_of, outputs))
            )
        )

    def _new_id_apart_from(self, inputs: list[LogicalTensor]) -> int:
        """Inputs with the caller's own ids may be new to the graph."""
        taken = {tensor.id for tensor in inputs if isinstance(tensor, LogicalTensor)}
        while (id := self.new_id()) in taken:
            pass
        return id

    def _add_with_outputs(self, op: Op, outputs: list[LogicalTensor]) -> list[LogicalTensor]:
        for output in outputs:
            op.add_output(output)
        self.add_op(op)
        return [self.logical(output) for output in outputs]

    def _nest(
        self, op: Op, name: str, parameters: list[LogicalTensor], fill: Callable[[Graph], Results]
    ) -> int:
        inner = self.nested()
        filled = fill(inner)
        results = [filled] if isinstance(filled, LogicalTensor) else list(filled)
        op.set_graph(name, inner, parameters, results)
        return len(results)
