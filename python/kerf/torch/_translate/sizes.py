"""PyTorch's symbolic sizes, as SymPy expressions and as Kerf's formulas."""

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy import functions

import kerf

Dim: TypeAlias = int | sympy.Expr
"""Comparing two of these with == adds no guard, and is true only if they are always equal."""

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
NUMBERS = (int, float, *SYMBOLIC)


class Unsupported(Exception):
    """Kerf cannot do what a node asks for. The message is the reason that users see."""


def plain(number: Any) -> Any:
    """A Python number, unless it has symbols."""
    if isinstance(number, sympy.Basic) and not number.free_symbols:
        if number.is_Boolean:
            return bool(number)
        return int(number) if number.is_Integer else float(number)
    return number


def is_whole(number: Any) -> bool:
    return bool(number.is_integer) if isinstance(number, sympy.Basic) else isinstance(number, int)


def static(numbers: Iterable[Dim], what: str) -> list[int]:
    found = [plain(number) for number in numbers]
    if not all(isinstance(number, int) for number in found):
        raise Unsupported(f"its {what} must not be symbolic")
    return found


def floor_div(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return plain(functions.FloorDiv(sympy.sympify(a), sympy.sympify(b)))


def ceil_div(a: Dim, b: Dim) -> Dim:
    return floor_div(a + b - 1, b)


def larger(a: Dim, b: Dim) -> Dim:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else plain(functions.Max(a, b))


def smaller(a: Dim, b: Dim) -> Dim:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else plain(functions.Min(a, b))


class Sizes:
    """Knows the symbols that the graph's inputs tell. Any other depends on data."""

    def __init__(self, inputs: Iterable[Any]) -> None:
        self._given: set[sympy.Symbol] = set()
        self._may_be_negative: set[sympy.Symbol] = set()
        self._formulas: dict[sympy.Expr, kerf.Size | int] = {}
        for example in inputs:
            for size in example.shape if isinstance(example, torch.Tensor) else [example]:
                if isinstance(size, torch.SymInt):
                    self._add_symbols(size.node)

    def _add_symbols(self, size: Any) -> None:
        for symbol in size.expr.free_symbols - self._given:
            self._given.add(symbol)
            if not symbol.is_nonnegative and size.shape_env.bound_sympy(symbol).lower < 0:
                self._may_be_negative.add(symbol)

    @staticmethod
    def number(example: Any) -> Any:
        return plain(example.node.expr) if isinstance(example, SYMBOLIC) else example

    def follows_from_inputs(self, number: Any) -> bool:
        return not isinstance(number, sympy.Basic) or number.free_symbols <= self._given

    def formula(self, size: Dim) -> kerf.Size | int:
        if isinstance(size, int):
            return size
        if size not in self._formulas:
            if not self.follows_from_inputs(size):
                raise Unsupported(f"{size} depends on the data of a tensor")
            self._formulas[size] = (
                kerf.Size.from_text(self._text(size)) if size.free_symbols else int(size)
            )
        return self._formulas[size]

    def symbols(self) -> dict[str, sympy.Symbol]:
        return {symbol.name: symbol for size in self._formulas for symbol in size.free_symbols}

    def _text(self, size: sympy.Expr) -> str:
        if size.is_Integer:
            return str(size) if size >= 0 else f"(0{size})"
        if size in self._may_be_negative:
            raise Unsupported(f"the symbol {size} may be negative")
        if size.is_Symbol:
            return str(size.name)
        if size.is_Pow or isinstance(size, functions.PowByNatural):
            base, exponent = size.args
            if exponent.is_Integer and exponent > 0:
                return f"({'*'.join([self._text(base)] * int(exponent))})"
        for kinds, form in _FORMS:
            if isinstance(size, kinds):
                return functools.reduce(form.format, map(self._text, size.args))
        raise Unsupported(f"Kerf has no formula for {size}")


_FORMS: tuple[tuple[Any, str], ...] = (
    (sympy.Add, "({}+{})"),
    (sympy.Mul, "({}*{})"),
    (functions.FloorDiv, "({}/{})"),
    ((sympy.Mod, functions.Mod, functions.PythonMod), "({}%{})"),
    ((sympy.Max, functions.Max), "max({},{})"),
    ((sympy.Min, functions.Min), "min({},{})"),
)
