"""Takes apart the masks that models build for attention, so that Kerf need not read all of one.

It skips the blocks that a causal flag hides, and adds a number for each key at no cost.
"""

import functools
import math

import torch

from ..sizes import Dim
from ..values import Value


def _visible(mask: Value) -> Value | None:
    """The booleans that a mask stands for, if it only shows and hides."""
    mask = mask.unexpanded()
    choice = mask.made_by("Select")
    shown_and_hidden = [0, -math.inf] if mask.is_floating else [1, 0]
    if choice and [it.number() for it in choice.inputs[1:]] == shown_and_hidden:
        return choice.inputs[0]
    return None if mask.is_floating else mask


def _conditions(visible: Value) -> list[Value]:
    """A key is visible where all of them hold."""
    pending, found = [visible], []
    while pending:
        condition = _visible(pending.pop())
        assert condition is not None
        both = condition.made_by("LogicalAnd")
        pending += both.inputs if both else []
        found += [] if both else [condition]
    return found


def _first_position(positions: Value, axis: int, count: Dim) -> Dim | None:
    """If the tensor counts all the way along that axis of the scores."""
    along = (1, 1, *positions.dims)[axis]
    return positions.counts_from() if along == positions.count == count else None


def _corner(condition: Value, queries: Dim, keys: Dim) -> str | None:
    test = condition.made_by("LessEqual", "GreaterEqual")
    if test is None:
        return None
    columns, rows = test.inputs if test.kind == "LessEqual" else test.inputs[::-1]
    column, row = _first_position(columns, -1, keys), _first_position(rows, -2, queries)
    if column is None or row is None:
        return None
    if row - column == keys - queries:
        return "none" if queries == 1 else "bottom_right"
    return "top_left" if row == column else None


def split_mask(mask: Value, queries: Dim, keys: Dim) -> tuple[str, Value | None]:
    """Kerf's `causal` attribute, and what is left of the mask."""
    visible = _visible(mask)
    conditions = _conditions(visible) if visible else []
    for i, condition in enumerate(conditions):
        if corner := _corner(condition, queries, keys):
            rest = conditions[:i] + conditions[i + 1 :]
            if not rest:
                return corner, None
            return corner, functools.reduce(Value.__and__, rest).select(0, -math.inf, torch.float32)
    return "none", mask.unexpanded()
