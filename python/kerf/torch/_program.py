"""A whole ATen graph: Kerf's partitions, with PyTorch's ops between them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.runtime_wrappers import mark_dynamo_propagated_dynamic_indices
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.graph import _BoxedCodeGen
from torch.fx.node import map_arg

import kerf
from kerf.torch._cutting import Cut, Piece
from kerf.torch._devices import Place, device_of
from kerf.torch._nodes import (
    attribute_of,
    body_of,
    first_argument,
    is_number,
    is_op,
    op_name,
    ops_within,
    source_of,
    tensors_of,
    value_of,
)
from kerf.torch._options import Settings
from kerf.torch._region import Region
from kerf.torch._report import GraphReport, OpReport, note_call, open_reports
from kerf.torch._sizes import Symbols, UnknownSizeError
from kerf.torch._translate import Translation, translate
from kerf.torch._translate.effects import viewed, written
from kerf.torch._translate.sizes import SYMBOLIC

_AS_STRIDED = torch.ops.aten.as_strided.default
_COND = torch.ops.higher_order.cond
_INVOKE = torch.ops.higher_order.invoke_subgraph
_WHILE_LOOP = torch.ops.higher_order.while_loop


def translate_for(
    module: GraphModule,
    device: torch.device,
    settings: Settings,
    constants: Collection[Node] = (),
    left: Mapping[Node, str] | None = None,
) -> Translation:
    """With Wildcards also for what the options or a tensor's place keep in PyTorch."""

    reads_memory = any("as_strided" in str(node.target) for node in module.graph.nodes)

    def leave(node: Node) -> str | None:
        if left and node in left:
            return left[node]
        if node.target in settings.leave:
            return "the option `leave` names it"
        for each in (node, *node.all_input_nodes):
            for tensor in tensors_of(each):
                if tensor.device != device:
                    return f"it has a tensor on {tensor.device}, and the graph is on {device}"
        if reads_memory and not viewed(node) and not written(node):
            for tensor in tensors_of(node):
                if tensor.layout == torch.strided and str(tensor.storage_offset()) != "0":
                    return "its result begins in the middle of its memory"
        return None

    return translate(module, constants, leave)


def _growing_outputs(graph: Graph) -> Iterator[tuple[Node, int]]:
    """Outputs that were appended to an empty tensor, as a new KV cache is, with that axis."""
    for node in graph.output_node().all_input_nodes:
        if node.target is torch.ops.aten.cat.default:
            arguments: Any = node.args
            if statically_known_true(value_of(arguments[0][0]).numel() == 0):
                yield node, (arguments[1] if len(arguments) > 1 else 0) % value_of(node).ndim


def _expect_other_sizes(tensor: torch.Tensor, axis: int) -> None:
    """A graph that reads it is then traced once for all sizes, and not first for this one."""
    mark_dynamo_propagated_dynamic_indices(tensor, {axis})


class Program:
    """Has the graph's inputs and outputs."""

    def __init__(
        self,
        module: GraphModule,
        settings: Settings,
        kind: str,
        steady: Collection[Node] | None = None,
    ) -> None:
        """`steady` are the inputs that may be weights: in inference, by default, all of them."""
        self._module, self._settings, self._kind = module, settings, kind
        self._regions: list[tuple[Region, Piece]] = []
        self._reasons: dict[Node, str] = {}
        self._in_pytorch: list[Node] = []
        self._bodies: dict[object, Program] = {}
        device = device_of(module.graph.nodes)
        self._steady = self._find_steady(steady, device)
        try:
            self._forward = self._assemble(Place(device, settings))
        except (kerf.UnsupportedError, UnknownSizeError) as error:
            self._regions, self._in_pytorch = [], list(module.graph.nodes)
            self._reasons = dict.fromkeys(self._in_pytorch, str(error))
            self._forward = lambda inputs: module(*inputs)

    def boxed(self) -> Callable[[list[Any]], Any]:
        """Takes the inputs in a list, and empties it, so that each is freed after its last use."""
        forward, describe = self._forward, self._describe

        def run(inputs: list[Any]) -> Any:
            if open_reports:
                note_call(describe)
            return forward(inputs)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _find_steady(self, given: Collection[Node] | None, device: torch.device) -> set[Node]:
        graph, chosen = self._module.graph, self._settings.constant_weights
        # On a device, a write that a tensor's version misses cannot be noticed without waiting.
        if chosen is False or (chosen is None and device.type != "cpu"):
            return set()
        if given is None:
            given = graph.find_nodes(op="placeholder") if self._kind == "inference" else ()
        changed = {target for node in graph.nodes for target in written(node)}
        return {
            node
            for node in given
            if isinstance(value := value_of(node), torch.Tensor)
            and node not in changed
            and value.layout == torch.strided
            and all(isinstance(number, int) for number in (*value.shape, *value.stride()))
        }

    def _cut(self, place: Place, left: Mapping[Node, str]) -> Cut:
        translation = translate_for(self._module, place.device, self._settings, left=left)
        partitions = translation.graph.partition(place.home)
        return Cut(self._module.graph, translation, partitions, self._settings.min_partition_ops)

    def _assemble(self, place: Place) -> Callable[[list[Any]], Any]:
        source = self._module
        inputs = source.graph.find_nodes(op="placeholder")
        symbols = Symbols(inputs)
        cut = self._cut(place, {})
        # It addresses its argument's memory, so it cannot be in another partition than that.
        strided = source.graph.find_nodes(op="call_function", target=_AS_STRIDED)
        if len(cut.steps) > 1 and set(strided) - cut.reasons.keys():
            cut = self._cut(
                place, dict.fromkeys(strided, "it may read the memory around its input")
            )
        self._reasons = cut.reasons

        graph = Graph()
        graph.set_codegen(_BoxedCodeGen())
        copies: dict[Node, Any] = {node: graph.placeholder(node.name) for node in inputs}
        values = graph.call_function(tuple, (symbols.emit(graph, copies),))

        def copy_of(node: Node) -> Any:
            if node in copies:
                return copies[node]
            if node.op == "get_attr":
                copies[node] = graph.node_copy(node)
            elif not is_number(node):
                self._reasons.setdefault(node, "it is a view, which shares its argument's memory")
                add_node(node)
            elif isinstance(value_of(node), SYMBOLIC):
                copies[node] = graph.call_function(symbols.function(value_of(node)), (values,))
            else:
                copies[node] = value_of(node)
            return copies[node]

        def add_node(node: Node) -> None:
            self._in_pytorch.append(node)
            if function := self._control_flow(node):
                operands = [
                    each for each in node.args if not isinstance(each, Node) or not body_of(each)
                ]
                copies[node] = graph.call_function(function, map_arg(tuple(operands), copy_of))
            else:
                copies[node] = graph.node_copy(node, copy_of)

        for step in cut.steps:
            if isinstance(step, Node):
                add_node(step)
                continue
            region = Region(source, step, symbols, place, self._steady)
            self._regions.append((region, step))
            results = graph.call_function(region.run, (values, *map(copy_of, region.inputs)))
            for index, node in enumerate(step.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, index))
            for node in filter(written, step.nodes):
                copies[node] = copies[first_argument(node)]
        if self._kind == "inference":
            for node, axis in _growing_outputs(source.graph):
                graph.call_function(_expect_other_sizes, (copy_of(node), axis))
        graph.output(map_arg(source.graph.output_node().args[0], copy_of))
        forward: Callable[[list[Any]], Any] = GraphModule(source, graph).forward
        return forward

    def _control_flow(self, node: Node) -> Callable[..., Any] | None:
        """For control flow that Kerf does not take whole, a function whose graphs are programs.

        It takes the node's arguments without the graphs.
        """
        if node.target not in (_COND, _INVOKE, _WHILE_LOOP) or node.kwargs:
            return None
        arguments: Any = node.args
        if node.target is _INVOKE:
            region = self._nested(arguments[0], "repeated region", arguments[2:])
            return lambda _, *operands: region(list(operands))
        if node.target is _COND:
            if_true = self._nested(arguments[1], "true branch", arguments[3])
            if_false = self._nested(arguments[2], "false branch", arguments[3])

            def cond(condition: Any, operands: Sequence[Any]) -> Any:
                return (if_true if condition else if_false)(list(operands))

            return cond
        operands = [None] * len(arguments[2]) + list(arguments[3])
        test = self._nested(arguments[0], "loop condition", operands)
        body = self._nested(arguments[1], "loop body", operands)

        def while_loop(state: Sequence[Any], fixed: Sequence[Any]) -> Any:
            if not test([*state, *fixed]):
                return [each.clone() if isinstance(each, torch.Tensor) else each for each in state]
            while test([*(state := body([*state, *fixed])), *fixed]):
                pass
            return state

        return while_loop

    def _nested(self, node: Node, name: str, operands: Sequence[Any]) -> Callable[[list[Any]], Any]:
        body = attribute_of(node)
        inputs = zip(body.graph.find_nodes(op="placeholder"), operands, strict=True)
        steady = [inner for inner, outer in inputs if outer in self._steady]
        key = body, tuple(steady)
        if key not in self._bodies:
            self._bodies[key] = Program(body, self._settings, f"{self._kind}, {name}", steady)
        return self._bodies[key].boxed()

    def _describe(self, calls: int) -> GraphReport:
        places: dict[Node, tuple[int | None, str]] = {}
        for node in filter(is_op, self._in_pytorch):
            places[node] = None, self._reasons[node]
        for index, (region, piece) in enumerate(self._regions):
            for node in piece.nodes:
                for op in ops_within(node):
                    places[op] = (index, "") if region.failure is None else (None, region.failure)
        every = (op for node in self._module.graph.nodes for op in ops_within(node))
        ops = (
            OpReport(
                name=op.name,
                op=op_name(op),
                partition=places[op][0],
                reason=places[op][1],
                source=source_of(op),
            )
            for op in every
            if op in places
        )
        partitions = (region.describe() for region, _ in self._regions)
        return GraphReport(
            kind=self._kind, calls=calls, ops=tuple(ops), partitions=tuple(partitions)
        )
