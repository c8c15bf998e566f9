"""Symbolic sizes, and dims as the C API writes them."""

from __future__ import annotations

import operator
from typing import TypeAlias

from kerf import _native
from kerf._errors import InvalidShapeError

UNBOUNDED = 2**63 - 1
_UNKNOWN = -1


class Size:
    """A formula of symbols, which may stand for a dim or for a size in an attribute.

    Arithmetic with ints and sizes gives an int where no symbol is left. Division rounds down.
    """

    __slots__ = ("_raw", "text")

    def __init__(self, raw: int, text: str) -> None:
        self._raw = raw
        self.text = text

    @staticmethod
    def symbol(name: str, lowest: int = 0, highest: int | None = None) -> Size:
        """The range includes both ends. Symbols of one name are one symbol."""
        raw = _native.size_from_symbol(name, lowest, UNBOUNDED if highest is None else highest)
        return Size(raw, _native.size_get_text(raw) or name)

    @staticmethod
    def from_text(text: str) -> Size | int:
        """Reads a formula such as "2*seq[1..512]+1"."""
        return size_or_number(_native.size_from_text(text))

    @staticmethod
    def min(left: Size | int, right: Size | int) -> Size | int:
        return _formula("min({},{})", left, right)

    @staticmethod
    def max(left: Size | int, right: Size | int) -> Size | int:
        return _formula("max({},{})", left, right)

    def __add__(self, other: Size | int) -> Size | int:
        return _formula("{}+{}", self, other)

    def __radd__(self, other: int) -> Size | int:
        return _formula("{}+{}", other, self)

    def __sub__(self, other: Size | int) -> Size | int:
        return _formula("{}-{}", self, other)

    def __rsub__(self, other: int) -> Size | int:
        return _formula("{}-{}", other, self)

    def __mul__(self, other: Size | int) -> Size | int:
        return _formula("{}*{}", self, other)

    def __rmul__(self, other: int) -> Size | int:
        return _formula("{}*{}", other, self)

    def __floordiv__(self, other: Size | int) -> Size | int:
        return _formula("{}/{}", self, other)

    def __rfloordiv__(self, other: int) -> Size | int:
        return _formula("{}/{}", other, self)

    def __mod__(self, other: Size | int) -> Size | int:
        return _formula("{}%{}", self, other)

    def __rmod__(self, other: int) -> Size | int:
        return _formula("{}%{}", other, self)

    def __neg__(self) -> Size | int:
        return 0 - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[object, ...]:
        return Size.from_text, (self.text,)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Size({self.text!r})"


Dim: TypeAlias = int | Size | None


def size_or_number(raw: int) -> Size | int:
    text = _native.size_get_text(raw) if raw < _UNKNOWN else None
    return raw if text is None else Size(raw, text)


def _operand(value: Size | int) -> str:
    if isinstance(value, Size):
        return f"({value.text})"
    number = operator.index(value)
    return str(number) if number >= 0 else f"(0{number})"


def _formula(form: str, left: Size | int, right: Size | int) -> Size | int:
    return Size.from_text(form.format(_operand(left), _operand(right)))


def to_raw(dim: Dim) -> int:
    if dim is None:
        return _UNKNOWN
    raw = dim._raw if isinstance(dim, Size) else operator.index(dim)
    if not -UNBOUNDED - 1 <= raw <= UNBOUNDED:
        raise InvalidShapeError(f"{raw} does not fit in 64 bits")
    return raw


def from_raw(raw: int) -> Dim:
    if raw >= 0:
        return raw
    return None if raw == _UNKNOWN else size_or_number(raw)
