"""The sizes for which an exported graph is still the model.

Tracing follows one way through the model's Python, and notes the conditions on sizes that chose it.
A saved model has no such guards, so they become the ranges of its symbols.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import sympy
import torch
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

import kerf

# PyTorch takes a symbolic size to be at least this, and notes no condition for it.
LOWEST_TRACED = 2


def sizes_with_ranges(seen: Iterable[tuple[torch.SymInt, int]]) -> dict[sympy.Expr, kerf.Size]:
    """Takes the inputs' symbolic dims, each with its number in an example.

    Raises:
        kerf.UnsupportedError: No ranges express a condition.
    """
    smallest: dict[Any, int] = {}
    environment: Any = None
    for size, number in seen:
        environment = size.node.shape_env
        if (symbol := size.node.expr).is_Symbol:
            smallest[symbol] = min(number, smallest.get(symbol, number))
    if environment is None:
        return {}
    allowed = environment.var_to_range
    asserts = (each for some in environment.deferred_runtime_asserts.values() for each in some)
    conditions = {environment.simplify(each.expr) for each in (*environment.guards, *asserts)}

    def unproven(lowest: Mapping[Any, int]) -> Any:
        ranges = allowed | {s: ValueRanges(n, allowed[s].upper) for s, n in lowest.items()}
        open_ones = (c for c in conditions if bound_sympy(c, ranges).lower is not sympy.true)
        return min(open_ones, key=str, default=None)

    lowest = {symbol: max(n, int(allowed[symbol].lower)) for symbol, n in smallest.items()}
    if (condition := unproven(lowest)) is not None:
        raise kerf.UnsupportedError(
            f"the model's code depends on {condition}, which no range of sizes ensures; "
            "give examples that agree in those sizes"
        )

    def may_start_at(symbol: Any, number: int) -> bool:
        return unproven(lowest | {symbol: number}) is None

    sizes = {}
    for symbol, number in smallest.items():
        candidates = range(int(allowed[symbol].lower), lowest[symbol] + 1)
        first = bisect.bisect(candidates, False, key=partial(may_start_at, symbol))
        lowest[symbol] = candidates[first]
        start = min(number, LOWEST_TRACED) if lowest[symbol] == LOWEST_TRACED else lowest[symbol]
        end = allowed[symbol].upper
        sizes[symbol] = kerf.Size.symbol(symbol.name, start, int(end) if end.is_Integer else None)
    return sizes
