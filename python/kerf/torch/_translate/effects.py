"""What an FX node does beyond giving its result: writes, aliases and side effects."""

import operator
from collections.abc import Iterator

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node

aten = torch.ops.aten

# These address their first argument's storage, which may reach beyond its elements.
_READ_STORAGE = (aten.as_strided, aten.as_strided_copy, aten.as_strided_scatter)
_COLLECTIVES = ("_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "c10d")


def written(node: Node) -> list[Node]:
    """The arguments that the node changes in place."""
    if not isinstance(node.target, OpOverload) or not node.target._schema.is_mutable:
        return []
    targets: list[Node] = []
    for position, argument in enumerate(node.target._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            given = (
                node.args[position] if position < len(node.args) else node.kwargs.get(argument.name)
            )
            torch.fx.node.map_arg(given, targets.append)
    return targets


def viewed(node: Node) -> Node | None:
    """The node whose memory this one's result shares in PyTorch."""
    source = node.args[0] if node.args else None
    if not isinstance(source, Node):
        return None
    if node.target is operator.getitem:
        return source if viewed(source) else None
    is_view = isinstance(node.target, OpOverload) and node.target.is_view
    return source if is_view or node.target is aten._unsafe_view.default else None


def views(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        source = pending.pop()
        found = [user for user in source.users if viewed(user) is source]
        pending += found
        yield from found


def views_of_read_storage(graph: Graph) -> dict[Node, str]:
    """Kerf's results have memory of their own, so these views stay in PyTorch."""
    reasons = {}
    for node in graph.nodes:
        if isinstance(node.target, OpOverload) and node.target.overloadpacket in _READ_STORAGE:
            view = node.args[0]
            while source := viewed(view):
                reasons[view] = f"{node.name} reads the memory around this view"
                view = source
    return reasons


def _is_random(node: Node) -> bool:
    if not isinstance(node.target, OpOverload):
        return False
    return torch.Tag.nondeterministic_seeded in node.target.tags


def has_effect(node: Node) -> bool:
    """Such nodes keep their order, and run even if nothing reads their results."""
    if isinstance(node.target, OpOverload) and node.target.namespace in _COLLECTIVES:
        return True
    return not node.users and node.meta.get("val") is None or _is_random(node) or node.is_impure()


def why_unmapped(node: Node) -> str:
    if _is_random(node):
        return "it draws from PyTorch's random generator"
    return "Kerf has no such op"
