"""Compiling before the first real call, and looking at the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from kerf.torch._backend import backend
from kerf.torch._devices import cuda_devices_of
from kerf.torch._examples import Arguments, Examples, calls_in, changing_dims, copy_of
from kerf.torch._options import GivenOptions, Settings, as_dict
from kerf.torch._report import Report, record

Model = TypeVar("Model", bound=Callable[..., Any])


def compile(model: Model, example_inputs: Examples, options: GivenOptions = None) -> Model:
    """Compiles the model and runs each example, so that later calls like them are warm.

    `example_inputs` is one call: a tensor, a tuple of positional arguments, or a dict of keyword
    arguments. A list of tuples or dicts is several calls.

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
    model: Callable[..., Any], example_inputs: Examples, options: GivenOptions = None
) -> Report:
    """Compiles and runs the model as `compile` does, and reports what ran where and why."""
    with record() as report:
        compile(model, example_inputs, options)
    return report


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
