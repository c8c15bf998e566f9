"""Finds GELU where a model spells it out, as GPT-2 does. Kerf's own is faster."""

import math

from numpy.polynomial import Polynomial

from ..values import Value

# GELU is x / 2 * (1 + f(p(x))). For each f: Kerf's mode, and the coefficients of p.
_FORMS = {
    "Erf": ("gelu_erf", [0, math.sqrt(0.5)]),
    "Tanh": ("gelu_tanh", [0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi)]),
}
_DEEPEST = 6


def _polynomial(value: Value, x: Value, depth: int = _DEEPEST) -> Polynomial | None:
    if value is x:
        return Polynomial([0, 1])
    if isinstance(number := value.number(), int | float):
        return Polynomial([number])
    draft = value.made_by("Add", "Multiply", "Divide") if depth else None
    if draft is None:
        return None
    left, right = (_polynomial(it, x, depth - 1) for it in draft.inputs)
    if left is None or right is None:
        return None
    if draft.kind == "Divide":
        return left / right.coef[0] if right.degree() == 0 and right.coef[0] else None
    return left + right if draft.kind == "Add" else left * right


def _mode(gate: Value, x: Value) -> str | None:
    """If the gate is 1 + f(p(x))."""
    total = gate.made_by("Add")
    for one, other in (total.inputs, total.inputs[::-1]) if total else ():
        if one.number() == 1 and (function := other.made_by(*_FORMS)):
            mode, wanted = _FORMS[function.kind]
            found = _polynomial(function.inputs[0], x)
            if found is None or len(found.coef) != len(wanted):
                return None
            pairs = zip(found.coef, wanted, strict=True)
            return mode if all(math.isclose(*pair, rel_tol=1e-7) for pair in pairs) else None
    return None


def as_gelu(product: Value) -> Value:
    """The product itself, unless it is a GELU."""
    draft = product.made_by("Multiply")
    # x may be a product too, so each side in turn is taken whole.
    for whole, rest in (draft.inputs, draft.inputs[::-1]) if draft else ():
        inner = rest.made_by("Multiply")
        factors: list[Value] = [whole, *(inner.inputs if inner else ())]
        others = [it for it in factors if it.number() != 0.5]
        for x, gate in (others, others[::-1]) if (len(factors), len(others)) == (3, 2) else ():
            if x.dims == product.dims and (mode := _mode(gate, x)):
                return x.apply("GELU", mode=mode)
    return product
