"""What `translate` gives, and the rules that whoever runs it can rely on."""

from dataclasses import dataclass, field

import sympy
from torch.fx import Node

import kerf


@dataclass(frozen=True)
class Check:
    """A 0-d boolean output of the graph. Where it is true, PyTorch would have raised `error`."""

    tensor: kerf.LogicalTensor
    node: Node
    error: type[Exception]
    message: str


@dataclass
class Translation:
    """A Kerf graph, and how its parts answer to the nodes of an FX graph.

    A node is one of these:

    - A placeholder or `get_attr` of a tensor: an input of the graph.
    - Taken: one or more ops with the node's name. Each result that is used has a tensor of its
      own, also where PyTorch gives a view. A closing `copy_` is an Assign, and has the tensor
      that is assigned.
    - Left: exactly one Wildcard. Run the node by its own arguments, and give it tensors with the
      strides of their `meta["val"]`. The Wildcard's ports only order it: beside the node's tensors
      they may hold tokens, which have no type and no data, and the results of ops that must come
      before a write.
    - Without an op: a `getitem`, a number that follows from the inputs' sizes alone, or a node
      that no output and no side effect needs. That includes a view that its readers see through,
      as a MatMul does a transpose. So to run a taken node in PyTorch, translate again and `leave` it.

    Tensors have no strides, so give those when planning. A type or a dim that Kerf cannot describe
    is unknown, and only Wildcards touch such a tensor. The FX graph's outputs are marked.
    """

    graph: kerf.Graph
    tensors: dict[Node, kerf.LogicalTensor] = field(default_factory=dict)
    """Each input, and each needed node whose value is one tensor, `getitem` included."""
    nodes: dict[int, Node] = field(default_factory=dict)
    """The node of each op, by the op's id."""
    reasons: dict[Node, str] = field(default_factory=dict)
    """Why each Wildcard's node was left."""
    symbols: dict[str, sympy.Symbol] = field(default_factory=dict)
    """PyTorch's symbol for each of Kerf's. Pass all their values to a plan or a run."""
    checks: list[Check] = field(default_factory=list)
    """With `translate(..., checked=True)`: indices out of range, and integer divisors of 0."""
    unread: list[kerf.LogicalTensor] = field(default_factory=list)
    """Outputs of the graph that need memory though nothing wants them, such as a loop's counter."""

    def reads(self, node: Node) -> bool:
        """Whether an op reads this input. The graph knows no other, as that of `zeros_like`."""
        try:
            self.graph.logical(self.tensors[node])
        except (KeyError, kerf.InvalidArgumentError):
            return False
        return True
