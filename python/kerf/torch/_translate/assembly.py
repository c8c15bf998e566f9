"""Puts the drafted ops that are needed into a Kerf graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch.fx import Node

import kerf

from .builder import Builder
from .sizes import Dim, Unsupported
from .translation import Check, Translation
from .values import DATA_TYPES, Draft, Value


def assemble(
    builder: Builder, values: Mapping[Node, Any], outputs: list[Value], reasons: Mapping[Node, str]
) -> tuple[Translation, dict[Node, str]]:
    """Also returns the nodes with an op that Kerf refused. If there are any, start again."""
    outputs = [*outputs, *(failure.flag for failure in builder.failures)]
    needed = set(outputs)
    drafts = _needed_drafts(builder.drafts, needed)
    assembly = _Assembly(builder)
    translation = assembly.translation
    refused: dict[Node, str] = {}
    for draft in drafts:
        try:
            if draft.node not in refused:
                assembly.add(translation.graph, draft, draft.node)
        except (kerf.InvalidOpError, kerf.InvalidShapeError, kerf.InvalidDataTypeError) as error:
            if draft.kind == "Wildcard":
                raise
            refused[draft.node] = f"Kerf refuses it: {error}"
    if refused:
        return translation, refused

    for value in outputs:
        if value.producer:
            translation.graph.mark_output(value.id)
    for draft in drafts:
        if draft.kind == "Wildcard":
            translation.reasons[draft.node] = reasons[draft.node]
        else:
            translation.unread += [assembly.logical(it) for it in draft.outputs if it not in needed]
    for node, value in values.items():
        if isinstance(value, Value) and (value in needed or not value.producer):
            translation.tensors[node] = assembly.logical(value)
    translation.symbols = builder.sizes.symbols()
    translation.checks = [
        Check(assembly.logical(it.flag), it.node, it.error, it.message) for it in builder.failures
    ]
    return translation, {}


def _needed_drafts(drafts: list[Draft], needed: set[Value]) -> list[Draft]:
    """Adds what they read to `needed`."""
    kept = []
    for draft in reversed(drafts):
        if not draft.kept and needed.isdisjoint(draft.outputs):
            continue
        if draft.kind == "Wildcard":
            draft.outputs = [value for value in draft.outputs if value in needed]
        for body in draft.bodies.values():
            needed.update(body.results)
            body.drafts = _needed_drafts(body.drafts, needed)
        needed.update(draft.inputs)
        kept.append(draft)
    return kept[::-1]


class _Assembly:
    def __init__(self, builder: Builder) -> None:
        self.translation = Translation(kerf.Graph())
        self._builder = builder
        self._logicals: dict[Value, kerf.LogicalTensor] = {}

    def add(self, graph: kerf.Graph, draft: Draft, outermost: Node) -> None:
        op = kerf.Op(
            self._builder.new_id(),
            draft.kind,
            self._ports(draft.inputs),
            self._ports(draft.outputs),
            self._builder.attributes(draft.attrs),
            name=draft.node.name,
        )
        for name, body in draft.bodies.items():
            nested = graph.nested()
            for inner in body.drafts:
                self.add(nested, inner, outermost)
            op.set_graph(name, nested, self._ports(body.parameters), self._ports(body.results))
        graph.add_op(op)
        self.translation.nodes[op.id] = outermost

    def logical(self, value: Value) -> kerf.LogicalTensor:
        if value not in self._logicals:
            has_dims = 0 < value.rank <= kerf.MAX_RANK or not value.flaw
            self._logicals[value] = kerf.LogicalTensor(
                value.id,
                DATA_TYPES.get(value.dtype),
                [self._dim(dim, value.declared) for dim in value.dims] if has_dims else None,
                property=kerf.Property.constant if value.constant else kerf.Property.variable,
            )
        return self._logicals[value]

    def _ports(self, values: Iterable[Value]) -> list[kerf.LogicalTensor]:
        return [self.logical(value) for value in values]

    def _dim(self, dim: Dim, declared: bool) -> kerf.Dim:
        try:
            return self._builder.sizes.formula(dim) if declared or isinstance(dim, int) else None
        except Unsupported:
            return None
