"""Turns Kerf's partitions into pieces of an ATen graph, and an order in which all of it can run.

Kerf gives each result memory of its own, where PyTorch's views share it. So views belong to no
piece in particular: each piece has those that it reads, and PyTorch makes those that it reads or
returns, from the tensor beneath them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from torch.fx import Graph, Node

import kerf
from kerf.torch._nodes import (
    first_argument,
    is_getitem,
    is_number,
    is_op,
    only_rearranges,
    storage_of,
    tensors_of,
)
from kerf.torch._translate import Translation
from kerf.torch._translate.effects import viewed, written


@dataclass(eq=False)
class Piece:
    """What one executable runs. Each list is in the graph's order."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)


class Cut:
    """`steps` are the pieces, and between them the nodes that PyTorch runs, without the views."""

    def __init__(
        self,
        graph: Graph,
        translation: Translation,
        partitions: Sequence[kerf.Partition],
        min_ops: int,
    ) -> None:
        self.reasons = dict(translation.reasons)
        self.steps: list[Piece | Node] = []
        self._order = {node: index for index, node in enumerate(graph.nodes)}
        ranks = self._rank(graph, translation, partitions)
        self._views = {
            node
            for node in graph.nodes
            if viewed(node) and (maker := _maker(node)) in ranks and maker not in self.reasons
        }
        before, within = self._place_in_levels(graph, ranks)
        for level in sorted(before.keys() | within.keys()):
            self.steps += before[level]
            nodes = within[level]
            size = sum(map(is_op, nodes))
            if size >= max(min_ops, 1):
                self.steps.append(Piece(nodes))
                continue
            self.steps += nodes
            for node in nodes:
                self.reasons[node] = f"its partition has {size} of min_partition_ops = {min_ops}"
        self._connect(graph.output_node())

    def _rank(
        self, graph: Graph, translation: Translation, partitions: Sequence[kerf.Partition]
    ) -> dict[Node, int]:
        """For each node that must run, how often the work has left Kerf before it."""
        ranks = {}
        rank = 0
        in_kerf = False
        for partition in partitions:
            refusal = _refusal(partition)
            rank += in_kerf and refusal is not None
            in_kerf = refusal is None
            for node in map(translation.nodes.__getitem__, partition.op_ids):
                ranks[node] = rank
                if refusal is not None:
                    self.reasons.setdefault(node, refusal)
        # A node that its readers see through has no ops, and goes with the first of them.
        readers: dict[Node, int] = {}
        for node in reversed(graph.nodes):
            if node.op != "call_function" or (node not in ranks and is_number(node)):
                continue
            known = [readers[user] for user in node.users if user in readers]
            if node in ranks or known:
                readers[node] = ranks[node] if node in ranks else min(known)
        return readers

    def _place_in_levels(
        self, graph: Graph, ranks: dict[Node, int]
    ) -> tuple[dict[int, list[Node]], dict[int, list[Node]]]:
        """A level is some nodes in PyTorch, and then some in Kerf.

        A node keeps its rank if it can. It moves later where partitions divide a node's ops, and so
        that PyTorch's nodes, which may have side effects, keep their order.
        """
        before: dict[int, list[Node]] = defaultdict(list)
        within: dict[int, list[Node]] = defaultdict(list)
        # Time 2 * level is PyTorch's turn, and the next is Kerf's.
        times: dict[Node, int] = {}
        last = last_left = barrier = 0
        for node in graph.nodes:
            time = max((times[each] for each in node.all_input_nodes), default=0)
            if _maker(node) not in ranks or node in self._views:
                times[node] = time if node in self._views else 0
                continue
            if written(node):
                # Views read an input late, so nothing may be left to do when it is written.
                time = barrier = last
                if node not in self.reasons and (reason := self._why_not_assigned(node, last)):
                    self.reasons[node] = reason
            elif not is_getitem(node):
                time = max(time, barrier, 2 * ranks[node])
            if _maker(node) in self.reasons:
                if not is_getitem(node):
                    time = last_left = max(time + time % 2, last_left)
                before[time // 2].append(node)
            else:
                time |= 1
                within[time // 2].append(node)
            if written(node):
                barrier = time
            times[node] = time
            last = max(last, time)
        return before, within

    def _why_not_assigned(self, node: Node, time: int) -> str | None:
        if time % 2 == 0:
            return "it writes an input after the last partition"
        target = first_argument(node)
        memory = set(map(storage_of, tensors_of(target)))
        for other in node.graph.find_nodes(op="placeholder"):
            if other is not target and memory & set(map(storage_of, tensors_of(other))):
                return "it writes an input that shares memory with another"
        return None

    def _connect(self, output: Node) -> None:
        pieces = [step for step in self.steps if isinstance(step, Piece)]
        owners = {node: piece for piece in pieces for node in piece.nodes}
        # For each tensor of a piece, the forms in which it is read elsewhere.
        wanted: dict[Node, set[Node]] = defaultdict(set)
        for reader in (output, *(step for step in self.steps if isinstance(step, Node))):
            for node in reader.all_input_nodes:
                wanted[self._beneath(node)[-1]].add(node)
        for piece in pieces:
            read = {each for node in piece.nodes for each in node.all_input_nodes}
            for *views, base in map(self._beneath, read):
                piece.nodes += views
                if owners.get(base) is not piece:
                    wanted[base].add(base)
        for base, forms in wanted.items():
            if base not in owners or written(base):
                continue
            chain = self._beneath(next(iter(forms)))
            # With no other reader of its memory, such a view is as good as a tensor of its own.
            if len(forms) > 1 or not all(map(only_rearranges, chain[:-1])):
                chain = [base]
            owners[base].nodes += chain
            owners[base].outputs.append(chain[0])
        for piece in pieces:
            piece.nodes, piece.outputs = self._sorted(piece.nodes), self._sorted(piece.outputs)
            read = {each for node in piece.nodes for each in node.all_input_nodes}
            piece.inputs = self._sorted(read.difference(piece.nodes))

    def _beneath(self, node: Node) -> list[Node]:
        """The node, and what it is a view of, down to a tensor with memory of its own."""
        chain = [node]
        while chain[-1] in self._views:
            chain.append(first_argument(chain[-1]))
        return chain

    def _sorted(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(set(nodes), key=self._order.__getitem__)


def _maker(node: Node) -> Node:
    """The node whose ops give its value."""
    while is_getitem(node):
        node = first_argument(node)
    return node


def _refusal(partition: kerf.Partition) -> str | None:
    """No back end takes an If or a While, but an executable runs it if they take its graphs."""
    if not partition.nested_names:
        return None if partition.supported else partition.reason
    inner = (each for name in partition.nested_names for each in partition.nested(name))
    return next((reason for reason in map(_refusal, inner) if reason is not None), None)
