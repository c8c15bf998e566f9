"""Runs the translation of an ATen graph in one executable, without the back end around it."""

import operator

import kerf
import torch
from kerf.torch._translate import DATA_TYPES
from torch.utils._pytree import tree_leaves

_TORCH_TYPES = {theirs: ours for ours, theirs in DATA_TYPES.items()}


def _symbol_values(translation, placeholders, inputs):
    known = {}
    for node, given in zip(placeholders, inputs, strict=True):
        example = node.meta["val"]
        is_tensor = isinstance(given, torch.Tensor)
        for size, number in (
            zip(example.shape, given.shape, strict=True) if is_tensor else [(example, given)]
        ):
            if isinstance(size, torch.SymInt):
                known[size.node.expr] = number
    return {name: known[symbol] for name, symbol in translation.symbols.items()}


def plan_and_run(gm, translation, inputs):
    """Gives the plan and the graph's flat outputs, or raises the error of a failed check."""
    assert not translation.reasons
    placeholders = gm.graph.find_nodes(op="placeholder")
    data = dict(zip(placeholders, inputs, strict=True))
    data |= {
        node: operator.attrgetter(node.target)(gm)
        for node in gm.graph.find_nodes(op="get_attr", sort=False)
    }
    read = {translation.tensors[node]: it for node, it in data.items() if translation.reads(node)}
    made = {}
    plan = None
    if translation.nodes:
        executable = kerf.Executable(translation.graph, generalised=True)
        ports = [port.with_dims(it.shape, it.stride()) for port, it in read.items()]
        symbols = _symbol_values(translation, placeholders, inputs)
        call = executable.bind(ports, symbols=symbols)
        plan = executable.plan(ports, symbols=symbols)
        for port in call.outputs:
            dtype = _TORCH_TYPES[port.dtype]
            made[port.id] = torch.empty_strided(
                port.shape, port.element_strides, dtype=dtype
            ).fill_(77)
        call([it.data_ptr() for it in read.values()], [it.data_ptr() for it in made.values()])
    for check in translation.checks:
        if made.pop(check.tensor.id):
            raise check.error(check.message)

    results = tree_leaves(gm.graph.output_node().args)
    tensors = [translation.tensors.get(it) if it not in data else None for it in results]
    wanted = {tensor.id for tensor in (*tensors, *translation.unread) if tensor}
    assert made.keys() == wanted, "the graph has other outputs than the translation names"
    return plan, [
        made[it.id] if it else data.get(node) for node, it in zip(results, tensors, strict=True)
    ]


def run(gm, translation, inputs):
    return plan_and_run(gm, translation, inputs)[1]
