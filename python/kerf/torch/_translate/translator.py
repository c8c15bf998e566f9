"""Walks an FX graph, and gives each node either its mapping's ops or a Wildcard."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from . import effects
from .assembly import assemble
from .builder import Builder
from .mappings import MAPPINGS
from .sizes import NUMBERS, Sizes, Unsupported
from .translation import Translation
from .values import Draft, Value

Leave = Callable[[Node], str | None]


def translate(
    gm: GraphModule,
    constants: Collection[Node] = (),
    leave: Leave | None = None,
    *,
    checked: bool = False,
) -> Translation:
    """Translates a graph whose nodes have `meta["val"]`. The graph is not changed.

    Args:
        constants: The placeholders and `get_attr` nodes whose data stays the same.
        leave: Gives a reason to leave a node to PyTorch, or None. It also sees the nodes inside
            `torch.cond` and `torch.while_loop`, which are left whole if one of those is.
        checked: Fill `Translation.checks`. Without it, a bad index reads 0 and writes nothing.
    """
    refused: dict[Node, str] = {}
    unchanging = set(constants) - {it for node in gm.graph.nodes for it in effects.written(node)}
    sizes = Sizes(node.meta.get("val") for node in gm.graph.find_nodes(op="placeholder"))
    while True:
        walk = _Walk(gm, Builder(sizes, checked), leave)
        outputs = walk.whole_graph(unchanging, refused)
        translation, newly_refused = assemble(walk.builder, walk.values, outputs, walk.reasons)
        if not newly_refused:
            return translation
        refused |= newly_refused


def _arguments(node: Node) -> list[Any]:
    """All of them, in the order of the op's schema."""
    arguments = list(node.args)
    if isinstance(node.target, torch._ops.OpOverload):
        rest = node.target._schema.arguments[len(arguments) :]
        arguments += [node.kwargs.get(it.name, it.default_value) for it in rest]
    return arguments


def _wanted(node: Node, count: int) -> set[int]:
    if any(user.target is not operator.getitem for user in node.users):
        return set(range(count))
    return {range(count)[user.args[1]] for user in node.users if user.users}  # type: ignore[index]


class _Walk:
    def __init__(self, gm: GraphModule, builder: Builder, leave: Leave | None) -> None:
        self.gm, self.builder, self.leave = gm, builder, leave
        self.values: dict[Node, Any] = {}
        self.reasons: dict[Node, str] = {}
        self._tokens: dict[Node, Value] = {}
        self._last_effect: list[Value] = []

    def whole_graph(self, constants: Collection[Node], refused: dict[Node, str]) -> list[Value]:
        """Returns what the graph's outputs need."""
        refused = effects.views_of_read_storage(self.gm.graph) | refused
        for node in self.gm.graph.nodes:
            if node.op in ("placeholder", "get_attr"):
                self.values[node] = self._input(node, node in constants)
            elif node.op != "output" and not self._needs_no_op(node):
                reason = refused.get(node) or self._take(node)
                if reason:
                    self._leave(node, reason)
        return self._ports(self.gm.graph.output_node().all_input_nodes)

    def _body(self, gm: GraphModule, arguments: Sequence[Any]) -> list[Any]:
        inner = _Walk(gm, self.builder, self.leave)
        inner.values = dict(zip(gm.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in gm.graph.nodes:
            if node.op == "get_attr":
                inner.values[node] = inner._input(node, False)
                if isinstance(inner.values[node], Value):
                    raise Unsupported("its body has a tensor of its own")
            elif node.op not in ("placeholder", "output") and not inner._needs_no_op(node):
                reason = "it writes in place" if effects.written(node) else inner._take(node)
                if reason:
                    raise Unsupported(f"its body has {node.target}, and {reason}")
        return tree_leaves(map_arg(gm.graph.output_node().args, inner.values.__getitem__))

    def _input(self, node: Node, constant: bool) -> Any:
        example = node.meta.get("val")
        if node.op == "get_attr" and not isinstance(example, torch.Tensor):
            example = operator.attrgetter(str(node.target))(self.gm)
            if isinstance(example, GraphModule):
                return lambda arguments: self._body(example, arguments)
        value = self._described(example)
        if isinstance(value, Value):
            value.constant = constant
        return value

    def _described(self, example: Any) -> Any:
        if isinstance(example, torch.Tensor):
            return self.builder.value_like(example)
        if isinstance(example, list | tuple):
            return [self._described(item) for item in example]
        return self.builder.sizes.number(example) if isinstance(example, NUMBERS) else example

    def _needs_no_op(self, node: Node) -> bool:
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            source = node.args[0]
            if isinstance(self.values[source], list) and isinstance(node.args[1], int):
                self.values[node] = self.values[source][node.args[1]]
                if source in self._tokens and not isinstance(self.values[node], Value):
                    self._tokens[node] = self._tokens[source]
                return True
        # Tracing has checked this, and the guards keep it true.
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            return True
        example = node.meta.get("val")
        if isinstance(example, NUMBERS) and not effects.has_effect(node):
            self.values[node] = self._described(example)
            return self.builder.sizes.follows_from_inputs(self.values[node])
        return False

    def _take(self, node: Node) -> str | None:
        """Adds the node's ops, or else adds nothing and says why."""
        if self.leave and (reason := self.leave(node)):
            return reason
        mapping = MAPPINGS.get(node.target)
        if mapping is None:
            return effects.why_unmapped(node)
        if any(
            alias in self.reasons for it in effects.written(node) for alias in effects.views(it)
        ):
            return "PyTorch holds a view of the tensor that it writes"
        try:
            with self.builder.node_scope(node):
                self.values[node] = self._map(node, mapping)
        except Unsupported as error:
            return str(error)
        return None

    def _map(self, node: Node, mapping: Callable[..., Any]) -> Any:
        builder = self.builder
        example = node.meta.get("val")
        if example is None:
            raise Unsupported("the type and the sizes of its result are not recorded")
        several = isinstance(example, list | tuple)
        builder.expected = self._described(example if several else [example])
        builder.wanted = _wanted(node, len(example)) if several else {0}
        wanted = {i: builder.expected[i] for i in sorted(builder.wanted)}
        wanted = {i: like for i, like in wanted.items() if isinstance(like, Value)}
        for like in wanted.values():
            like.require_known()

        for source in node.all_input_nodes:
            if not builder.sizes.follows_from_inputs(self.values[source]):
                raise Unsupported(f"{source.name} depends on the data of a tensor")
        arguments = map_arg(_arguments(node), self.values.__getitem__)
        if effects.written(node):
            return mapping(builder, *arguments)
        results: Any
        if all(0 in like.dims for like in wanted.values()):
            results = {i: builder.full(like.dims, 0, like.dtype) for i, like in wanted.items()}
        else:
            results = mapping(builder, *arguments)
            results = results if several else [results]
        values = [None if isinstance(like, Value) else like for like in builder.expected]
        for i, like in wanted.items():
            values[i] = builder.result(results[i], like)
        return values if several else values[0]

    def _leave(self, node: Node, reason: str) -> None:
        self.reasons[node] = reason
        self.values[node] = self._described(node.meta.get("val"))
        token = self._tokens[node] = self.builder.token()
        inputs = self._ports(node.all_input_nodes)
        for target in effects.written(node):
            inputs += self._after_readers(target)
        has_effect = effects.has_effect(node)
        if has_effect:
            inputs += self._last_effect
            self._last_effect = [token]
        outputs = [it for it in tree_leaves(self.values[node]) if isinstance(it, Value)]
        self.builder.add(Draft("Wildcard", inputs, [*outputs, token], {}, node, kept=has_effect))

    def _after_readers(self, target: Node) -> list[Value]:
        """What a write by PyTorch waits for."""
        aliases = [target, *(view for view in effects.views(target) if view in self.reasons)]
        memory = set(self._ports(aliases))
        readers = (it for it in self.builder.drafts if not memory.isdisjoint(it.inputs))
        return [draft.outputs[-1] for draft in readers if draft.outputs]

    def _ports(self, nodes: Sequence[Node]) -> list[Value]:
        ports = []
        for node in nodes:
            value = self.values[node]
            ports += [it for it in tree_leaves(value) if isinstance(it, Value)]
            if node in self._tokens and not isinstance(value, Value):
                ports.append(self._tokens[node])
        return list(dict.fromkeys(ports))
