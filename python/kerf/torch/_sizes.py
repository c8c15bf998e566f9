"""PyTorch's symbolic sizes, as Python functions of one tuple of the symbols' values."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from kerf.torch._nodes import value_of
from kerf.torch._translate.sizes import SYMBOLIC

Values: TypeAlias = tuple[int, ...]


class UnknownSizeError(Exception):
    """No input of the graph tells a symbol's value."""


class _Source(NamedTuple):
    """The symbol is (number - offset) / factor, where the number is the input or comes from it."""

    number: torch.SymInt
    input: Node
    method: str | None
    arguments: tuple[int, ...]
    factor: int
    offset: int


def _expression(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else number


def _numbers_in(value: Any) -> Iterable[tuple[Any, str | None, tuple[int, ...]]]:
    if isinstance(value, torch.SymInt):
        yield value, None, ()
    elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        yield from ((size, "size", (axis,)) for axis, size in enumerate(value.shape))
        yield from ((stride, "stride", (axis,)) for axis, stride in enumerate(value.stride()))
        yield value.storage_offset(), "storage_offset", ()


class Symbols:
    """The symbols whose values a graph's inputs tell, in a fixed order."""

    def __init__(self, inputs: Iterable[Node]) -> None:
        self._sources: dict[sympy.Symbol, _Source] = {}
        for node in inputs:
            for number, method, arguments in _numbers_in(value_of(node)):
                if not isinstance(number, torch.SymInt):
                    continue
                offset, term = number.node.expr.as_coeff_Add()
                factor, symbol = term.as_coeff_Mul()
                if symbol.is_Symbol and factor.is_Integer and symbol not in self._sources:
                    source = _Source(number, node, method, arguments, int(factor), int(offset))
                    self._sources[symbol] = source

    def emit(self, graph: Graph, copies: dict[Node, Any]) -> tuple[Node, ...]:
        """Adds nodes that read the values from the inputs' copies."""
        values = []
        for _, node, method, arguments, factor, offset in self._sources.values():
            value = copies[node]
            if method is not None:
                value = graph.call_method(method, (value, *arguments))
            if (factor, offset) != (1, 0):
                value = graph.call_function(_solve, (value, factor, offset))
            values.append(value)
        return tuple(values)

    @property
    def numbers(self) -> list[torch.SymInt]:
        """Sizes that have all the symbols between them."""
        return [source.number for source in self._sources.values()]

    def function(self, numbers: Any) -> Callable[[Values], Any]:
        """It computes a number, or nested tuples of them."""
        names = "".join(f"{symbol}, " for symbol in self._sources)
        text = f"def size(values):\n ({names}) = values\n return {self._text(numbers)}"
        scope = {**SYMPY_INTERP, "__name__": __name__}
        exec(text, scope)  # noqa: S102 (the text has only sizes that PyTorch printed)
        function: Callable[[Values], Any] = scope["size"]  # type: ignore[assignment]
        return function

    def _text(self, numbers: Any) -> str:
        if isinstance(numbers, tuple | list):
            return f"({''.join(f'{self._text(each)}, ' for each in numbers)})"
        expression = _expression(numbers)
        if not isinstance(expression, sympy.Basic):
            return repr(expression)
        if unknown := expression.free_symbols - self._sources.keys():
            raise UnknownSizeError(f"no input tells the size {min(map(str, unknown))}")
        return str(PythonPrinter().doprint(expression))


def _solve(number: int, factor: int, offset: int) -> int:
    return (number - offset) // factor
