"""Compiling before the first real call, and looking at the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from kerf.torch._backend import backend
from kerf.torch._devices import cuda_devices_of
from kerf.torch._options import GivenOptions, Settings, as_dict
from kerf.torch._report import Report, record

Model = TypeVar("Model", bound=Callable[..., Any])
Example: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any]
"""One call's only argument, its positional arguments, or its keyword arguments."""
Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


def compile(
    model: Model, example_inputs: Example | list[Example], options: GivenOptions = None
) -> Model:
    """Compiles the model and runs each example, so that later calls like them are warm.

    Call it in the grad mode and under the autocast of those calls. Dims in which the examples
    differ are compiled for any size. The examples, the model's buffers and gradients, and the
    random generators stay as they were.
    """
    Settings(options)
    compiled: Any = torch.compile(model, backend=backend, options=as_dict(options))
    examples = [copy_of(arguments) for arguments in calls_in(example_inputs)]
    for example, dims in zip(examples, changing_dims(examples), strict=True):
        for tensor, axes in zip(pytree.tree_leaves(example), dims, strict=True):
            for axis in axes:
                torch._dynamo.maybe_mark_dynamic(tensor, axis)
    with _restoring(model, examples):
        for args, kwargs in examples:
            _run_backward(compiled(*args, **kwargs), model, (args, kwargs))
    result: Model = compiled
    return result


def explain(
    model: Callable[..., Any], example_inputs: Example | list[Example], options: GivenOptions = None
) -> Report:
    """Compiles and runs the model as `compile` does, and reports what ran where and why."""
    with record() as report:
        compile(model, example_inputs, options)
    return report


def calls_in(examples: Example | list[Example]) -> list[Arguments]:
    calls: list[Arguments] = []
    for example in examples if isinstance(examples, list) else [examples]:
        if isinstance(example, Mapping):
            calls.append(((), dict(example)))
        else:
            calls.append((example if isinstance(example, tuple) else (example,), {}))
    return calls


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


def _modules_of(model: object) -> list[torch.nn.Module]:
    owner = getattr(model, "__self__", model)
    return [owner] if isinstance(owner, torch.nn.Module) else []


@contextmanager
def _restoring(model: object, examples: Sequence[Arguments]) -> Iterator[None]:
    saved = [
        (module, name, buffer, buffer.clone())
        for outer in _modules_of(model)
        for module in outer.modules()
        for name, buffer in module.named_buffers(recurse=False)
    ]
    # `copy_of` leaves parameters as they are, since they count as weights.
    given = [each for each in pytree.tree_leaves(examples) if isinstance(each, torch.nn.Parameter)]
    contents: list[tuple[Tensor, Tensor]] = [(each, each.detach().clone()) for each in given]
    weights = [weight for module in _modules_of(model) for weight in module.parameters()]
    try:
        with torch.random.fork_rng(cuda_devices_of([*weights, *pytree.tree_leaves(examples)])):
            yield
    finally:
        with torch.no_grad():
            for module, name, buffer, before in saved:
                setattr(module, name, buffer)
                contents.append((buffer, before))
            for tensor, before in contents:
                # A needless write would make Kerf pack again what depends on the tensor.
                if not torch.equal(tensor, before):
                    tensor.copy_(before)


def _run_backward(result: Any, model: object, arguments: Arguments) -> None:
    def differentiable(values: Any) -> list[Tensor]:
        return [v for v in pytree.tree_leaves(values) if isinstance(v, Tensor) and v.requires_grad]

    outputs = differentiable(result)
    inputs = differentiable([arguments, [list(each.parameters()) for each in _modules_of(model)]])
    if outputs and inputs:
        torch.autograd.grad(outputs, inputs, list(map(torch.ones_like, outputs)), allow_unused=True)
