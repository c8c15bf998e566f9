"""Questions about the nodes of an ATen graph."""

import operator
import os
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from kerf.torch._translate.sizes import NUMBERS

aten = torch.ops.aten

_PYTORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
# These may show some elements twice and others not at all, whatever their number.
_IRREGULAR_VIEWS = (aten.as_strided, aten._reshape_alias, aten.unfold)


def value_of(node: Node) -> Any:
    """What tracing gave for it: fake tensors, or symbolic numbers."""
    return node.meta.get("val")


def tensors_of(node: Node) -> Iterator[torch.Tensor]:
    return (leaf for leaf in pytree.tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor))


def is_number(node: Node) -> bool:
    return isinstance(value_of(node), NUMBERS)


def is_getitem(node: Node) -> bool:
    return node.target is operator.getitem


def first_argument(node: Node) -> Node:
    argument = node.args[0]
    assert isinstance(argument, Node)
    return argument


def only_rearranges(view: Node) -> bool:
    """Whether it shows each element of its argument once."""
    if is_getitem(view) or getattr(view.target, "overloadpacket", None) in _IRREGULAR_VIEWS:
        return False
    after, before = value_of(view), value_of(first_argument(view))
    return (
        isinstance(after, torch.Tensor)
        and after.dtype == before.dtype
        and statically_known_true(after.numel() == before.numel())
    )


def storage_of(tensor: torch.Tensor) -> int | None:
    """Equal for fake tensors that share memory."""
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else None


def op_name(node: Node) -> str:
    """Such as "aten.add.Tensor" or "cond"."""
    return str(node.target) if isinstance(node.target, OpOverload) else node.target.__name__  # type: ignore[union-attr]


def is_op(node: Node) -> bool:
    """Whether it is an operator that works on tensors, and not arithmetic on sizes."""
    return isinstance(node.target, torch._ops.OperatorBase) and any(
        any(True for _ in tensors_of(each)) for each in (node, *node.all_input_nodes)
    )


def attribute_of(node: Node) -> Any:
    """What a `get_attr` node gets."""
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def body_of(node: Node) -> GraphModule | None:
    """The graph that the node stands for, if it is a branch or a loop's body."""
    found = attribute_of(node) if node.op == "get_attr" else None
    return found if isinstance(found, GraphModule) else None


def ops_within(node: Node) -> Iterator[Node]:
    """The node if it is an op, and the ops of its bodies."""
    if is_op(node):
        yield node
    for body in filter(None, map(body_of, node.all_input_nodes)):
        for inner in body.graph.nodes:
            yield from ops_within(inner)


def source_of(node: Node) -> str:
    """The innermost line that it came from, outside PyTorch where there is one."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    outside = [frame for frame in frames if not frame[0].startswith(_PYTORCH_FOLDER)]
    return ":".join((outside or frames)[-1]) if frames else ""
