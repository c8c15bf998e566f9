"""torch.cond and torch.while_loop. A body is a function from its arguments to its results."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..builder import Builder, Failure
from ..sizes import Unsupported
from ..values import Value
from .registry import maps

Function = Callable[[Sequence[Any]], list[Any]]


def _tensors(values: Sequence[Any]) -> list[Value]:
    for value in values:
        if not isinstance(value, Value):
            raise Unsupported("Kerf's branches and loops test and give only tensors")
        value.require_known()
    return list(values)


def _call(
    b: Builder, function: Function, arguments: list[Any]
) -> tuple[list[Value], list[Failure]]:
    """The body's checks cannot be outputs of the graph until they have left the body."""
    node, known = b.node, len(b.failures)
    results = _tensors(function(arguments))
    failures, b.failures[known:] = b.failures[known:], []
    b.node = node
    return results, failures


def _like(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [Value(b, value.dtype, value.dims) for value in values]


def _results(b: Builder, outputs: list[Value], failures: list[Failure]) -> list[Value]:
    count = len(b.expected)
    for failure, flag in zip(failures, outputs[count:], strict=True):
        b.failures.append(dataclasses.replace(failure, flag=flag))
    return outputs[:count]


@maps(torch.ops.higher_order.cond)
def cond(
    b: Builder, condition: Any, if_true: Function, if_false: Function, operands: Sequence[Any]
) -> list[Value]:
    test = _tensors([condition])[0].to(torch.bool)
    outputs = _like(b, _tensors(b.expected))
    never = b.tensor(False, torch.bool)
    with b.body() as then:
        then.results, first = _call(b, if_true, list(operands))
    with b.body() as otherwise:
        otherwise.results, second = _call(b, if_false, list(operands))
    then.results += [it.flag for it in first] + [never] * len(second)
    otherwise.results += [never] * len(first) + [it.flag for it in second]
    outputs += _like(b, [never] * len(first + second))
    b.ops("If", [test], outputs).bodies = {"then": then, "else": otherwise}
    return _results(b, outputs, first + second)


@maps(torch.ops.higher_order.while_loop)
def while_loop(
    b: Builder, test: Function, step: Function, carried: Sequence[Any], outer: Sequence[Any]
) -> list[Value]:
    initial = _tensors(carried)
    values = _like(b, initial)
    for value in values:
        value.declared = True
    with b.body() as body:
        body.results, failures = _call(b, step, [*values, *outer])
        failed = _like(b, [it.flag for it in failures])
        body.results += [it.flag for it in failures]
    body.parameters = values + failed
    with b.body() as condition:
        (go_on,), unchecked = _call(b, test, [*values, *outer])
        # PyTorch would have raised, so the loop may never end otherwise.
        for flag in failed:
            go_on &= ~flag
        condition.results = [go_on]
    condition.parameters = body.parameters
    if unchecked:
        raise Unsupported("its condition may fail on an index or a divisor")
    initial += [b.tensor(False, torch.bool) for _ in failed]
    outputs = _like(b, initial)
    b.ops("While", initial, outputs).bodies = {"condition": condition, "body": body}
    return _results(b, outputs, failures)
