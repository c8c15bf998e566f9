"""Saves a model whose ops are all Kerf's, so that it runs without Python."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

import kerf
from kerf.torch._backend import trace
from kerf.torch._devices import Place, device_of
from kerf.torch._examples import Arguments, Examples, calls_in, changing_dims
from kerf.torch._nodes import attribute_of, op_name, value_of
from kerf.torch._options import GivenOptions, Settings
from kerf.torch._program import translate_for
from kerf.torch._ranges import LOWEST_TRACED, sizes_with_ranges
from kerf.torch._translate.effects import written
from kerf.torch._translate.sizes import Sizes
from kerf.torch._weights import is_aligned

_LATE_IDS = 2**32


def save(
    model: torch.nn.Module,
    example_inputs: Examples,
    path: str | os.PathLike[str],
    options: GivenOptions = None,
) -> None:
    """Writes the model's inference, with its weights, as a saved Kerf model.

    `example_inputs` is as in `compile`.
    Its inputs are the examples' tensors and its outputs are the result's, both in PyTorch's order.
    Dims in which the examples differ may have any size for which the model runs the same code.

    Raises:
        kerf.UnsupportedError: It names each op that would need PyTorch, or what depends on sizes.
    """
    settings = Settings(options)
    examples = list(map(_with_own_tensors, calls_in(example_inputs)))
    if any(_fixed_part(each) != _fixed_part(examples[0]) for each in examples):
        raise kerf.InvalidArgumentError(
            "the examples of a saved model may differ only in their tensors"
        )
    with torch.no_grad():
        exported = _export(model, examples)
        module = _functional(exported, settings)

    inputs = module.graph.find_nodes(op="placeholder")
    state = {**exported.state_dict, **exported.constants}
    weights: dict[Node, Any] = {}
    given = []
    for node, spec in zip(inputs, exported.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            given.append(node)
        elif any(node in written(user) for user in node.users):
            raise kerf.UnsupportedError(f"the model writes into {spec.target}; make it an argument")
        else:
            weights[node] = state[str(spec.target)]
    for node in module.graph.find_nodes(op="get_attr"):
        if isinstance(attribute_of(node), Tensor):
            weights[node] = attribute_of(node)

    place = Place(device_of(module.graph.nodes), settings)
    translation = translate_for(module, place.device, settings, weights)
    if translation.reasons:
        left = Counter((op_name(node), why) for node, why in translation.reasons.items())
        lines = (f"\n  {count} {op}: {why}" for (op, why), count in left.items())
        raise kerf.UnsupportedError(
            "the model cannot be saved, as it needs PyTorch for" + "".join(lines)
        )
    graph, ports = translation.graph, translation.tensors
    ranged = sizes_with_ranges(dim for each in examples for dim in _symbolic_dims(given, each))
    # An End keeps an input that nothing reads, and gives the symbols their ranges.
    for node in filter(ports.__contains__, given):
        dims = zip(map(Sizes.number, value_of(node).shape), ports[node].dims or (), strict=True)
        port = ports[node].with_dims([ranged.get(traced, dim) for traced, dim in dims])
        graph.add_op(kerf.Op(graph.new_id(), "End", [port]))
    # Outputs that nobody wants, such as a loop's counter, get ids after those of the model's own.
    for port in translation.unread:
        last = port.with_id(_LATE_IDS + port.id)
        graph.add_op(kerf.Op(graph.new_id(), "Reorder", [port], [last]))
    constants = [
        kerf.Tensor(ports[node], place.home, data if is_aligned(data) else data.clone())
        for node, data in weights.items()
        if translation.reads(node)
    ]
    executable = place.compile(graph, constants)
    for example in examples:
        leaves = zip(given, pytree.tree_leaves(example), strict=True)
        shapes = [ports[node].with_dims(leaf.shape) for node, leaf in leaves if node in ports]
        executable.prewarm(shapes)
        if any(number < LOWEST_TRACED for _, number in _symbolic_dims(given, example)):
            _check_small_example(model, exported, example, executable.bind(shapes).outputs)
    executable.save(path)


def _with_own_tensors(example: Arguments) -> Arguments:
    """Tracing would take a tensor that is given twice for one input."""
    copied: Arguments = pytree.tree_map_only(Tensor, lambda t: t.detach().clone(), example)
    return copied


def _fixed_part(example: Arguments) -> object:
    leaves, structure = pytree.tree_flatten(example)
    return structure, [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]


def _symbolic_dims(inputs: list[Node], example: Arguments) -> Iterator[tuple[torch.SymInt, int]]:
    for node, leaf in zip(inputs, pytree.tree_leaves(example), strict=True):
        if isinstance(leaf, Tensor):
            for size, number in zip(value_of(node).shape, leaf.shape, strict=True):
                if isinstance(size, torch.SymInt):
                    yield size, number


def _check_small_example(
    model: torch.nn.Module,
    exported: torch.export.ExportedProgram,
    example: Arguments,
    outputs: Sequence[kerf.LogicalTensor],
) -> None:
    """Only running it tells whether the model treats a size of 0 or 1 apart."""

    @torch.no_grad()
    def results(module: Callable[..., Any]) -> list[Tensor]:
        args, kwargs = _with_own_tensors(example)
        return [it for it in pytree.tree_leaves(module(*args, **kwargs)) if isinstance(it, Tensor)]

    got, expected = results(exported.module(check_guards=False)), results(model)
    try:
        torch.testing.assert_close(got, expected, equal_nan=True)
        # An exported `squeeze` still looks at the sizes, where Kerf's axes are fixed.
        dims = [port.dims for port in outputs[: len(expected)]]
        torch.testing.assert_close(dims, [each.shape for each in expected], rtol=0, atol=0)
    except AssertionError as error:
        raise kerf.UnsupportedError(
            "the model runs other code for an example with a size of 0 or 1; save that one apart"
        ) from error


def _export(model: torch.nn.Module, examples: list[Arguments]) -> torch.export.ExportedProgram:
    def size(example: Arguments) -> int:
        return sum(leaf.numel() for leaf in pytree.tree_leaves(example) if isinstance(leaf, Tensor))

    # A dim of 1 would be taken for fixed.
    example, dims = max(
        zip(examples, changing_dims(examples), strict=True), key=lambda e: size(e[0])
    )
    shapes = torch.export.ShapesCollection()
    for tensor, axes in zip(pytree.tree_leaves(example), dims, strict=True):
        if axes:
            shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return torch.export.export(model, *example, dynamic_shapes=shapes if any(dims) else None)


def _functional(exported: torch.export.ExportedProgram, settings: Settings) -> GraphModule:
    """The graph that `torch.compile` would give, with a dense result of its own for each output."""
    source = exported.graph_module
    output = source.graph.output_node()
    results = [each for each in output.args[0] if isinstance(each, Node)]
    # Ports are listed by id, and these copies get theirs in order.
    with source.graph.inserting_before(output):
        dense = {"memory_format": torch.contiguous_format}
        copies = [
            source.graph.call_function(torch.ops.aten.clone.default, (each,), dense)
            for each in results
        ]
    output.args = (tuple(copies),)
    source.recompile()

    found: list[GraphModule] = []

    def keep(module: GraphModule, _: str) -> Callable[..., Any]:
        found.append(module)
        return make_boxed_func(module)

    trace(source, list(map(value_of, source.graph.find_nodes(op="placeholder"))), settings, keep)
    return found[0]
