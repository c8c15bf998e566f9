"""The example calls that a model is compiled or saved for."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

import kerf

Call: TypeAlias = tuple[Any, ...] | Mapping[str, Any]
"""Its positional arguments, or its keyword arguments."""
Examples: TypeAlias = Tensor | Call | list[Call]
Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def calls_in(examples: Examples) -> list[Arguments]:
    listed: Sequence[Any] = examples if isinstance(examples, list) else [examples]
    # Elsewhere in PyTorch, a list of tensors is the arguments of one call.
    if len(listed) != 1 and not (listed and all(isinstance(it, tuple | Mapping) for it in listed)):
        raise kerf.InvalidArgumentError(
            "a list in example_inputs holds a tuple or a dict for each call: write (a, b) for one "
            "call with two arguments, and [(a,), (b,)] for two calls"
        )
    return [
        ((), dict(it)) if isinstance(it, Mapping) else (it if isinstance(it, tuple) else (it,), {})
        for it in listed
    ]


def copy_of(arguments: Arguments) -> Arguments:
    """With tensors of its own, which have the same strides and share memory in the same way."""
    storages: dict[int, Any] = {}
    copies: dict[int, Tensor] = {}

    def copy(tensor: Tensor) -> Tensor:
        if type(tensor) is not Tensor or tensor.layout != torch.strided:
            return tensor
        if id(tensor) not in copies:
            storage = tensor.untyped_storage()
            if storage._cdata not in storages:
                storages[storage._cdata] = storage.clone()
            with torch.inference_mode(tensor.is_inference()):
                new = tensor.new_empty(0).set_(
                    storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride()
                )
            new.__dict__.update(deepcopy(tensor.__dict__))  # marks such as mark_dynamic's
            copies[id(tensor)] = new.requires_grad_(tensor.requires_grad)
        return copies[id(tensor)]

    copied: Arguments = pytree.tree_map_only(Tensor, copy, arguments)
    return copied


def changing_dims(examples: Sequence[Arguments]) -> list[list[list[int]]]:
    """For each leaf of each example, the axes on which some like example has another size."""
    flat = [pytree.tree_flatten(example) for example in examples]

    def axes(leaf: Any, others: Sequence[Any]) -> list[int]:
        if not isinstance(leaf, Tensor):
            return []
        shapes = [
            each.shape for each in others if isinstance(each, Tensor) and each.ndim == leaf.ndim
        ]
        return [axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]

    result = []
    for leaves, structure in flat:
        alike = zip(*(others for others, other in flat if other == structure), strict=True)
        result.append(list(map(axes, leaves, alike)))
    return result
