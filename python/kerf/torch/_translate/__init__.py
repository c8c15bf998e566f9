"""Translates a functionalised ATen graph, as AOTAutograd gives it, to a Kerf graph."""

from .decomposition import decompositions
from .translation import Check, Translation
from .translator import translate
from .values import DATA_TYPES

__all__ = ["DATA_TYPES", "Check", "Translation", "decompositions", "translate"]
