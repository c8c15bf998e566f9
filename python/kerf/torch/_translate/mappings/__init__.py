"""One function for each ATen op that Kerf takes, in one file for each family."""

from . import (
    arithmetic,
    attention,
    control_flow,
    convolution,
    creation,
    functions,
    indexing,
    normalization,
    pooling,
    products,
    reductions,
    transformer,
    views,
)
from .registry import MAPPINGS

__all__ = [
    "MAPPINGS",
    "arithmetic",
    "attention",
    "control_flow",
    "convolution",
    "creation",
    "functions",
    "indexing",
    "normalization",
    "pooling",
    "products",
    "reductions",
    "transformer",
    "views",
]
