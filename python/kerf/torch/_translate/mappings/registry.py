"""The table of mappings."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Mapping = TypeVar("Mapping", bound=Callable[..., Any])

MAPPINGS: dict[Any, Callable[..., Any]] = {}


def find(name: str) -> Any:
    """The op of a name such as "relu", "add.Tensor" or "prims::iota". None if PyTorch lacks it."""
    namespace, _, name = name.rpartition("::")
    packet, _, overload = name.partition(".")
    found = getattr(getattr(torch.ops, namespace or "aten"), packet, None)
    return getattr(found, overload or "default", None)


def maps(*ops: Any) -> Callable[[Mapping], Mapping]:
    """Registers a function for ops, or for their names, which may be joined by spaces.

    It gets a Builder and then every argument of the op's schema, in order. It returns the result,
    or a sequence of them. Each is then cast to PyTorch's type, and reshaped if its rank differs.
    """

    def register(mapping: Mapping) -> Mapping:
        for op in ops:
            for target in map(find, op.split()) if isinstance(op, str) else [op]:
                if target is not None:
                    MAPPINGS[target] = mapping
        return mapping

    return register
