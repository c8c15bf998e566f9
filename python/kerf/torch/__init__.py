"""Kerf as a back end of `torch.compile`. See doc/pytorch.md."""

from kerf.torch._ahead import compile, explain
from kerf.torch._backend import backend
from kerf.torch._options import Options
from kerf.torch._report import GraphReport, OpReport, PartitionReport, Report, record
from kerf.torch._saving import save

__all__ = [
    "GraphReport",
    "OpReport",
    "Options",
    "PartitionReport",
    "Report",
    "backend",
    "compile",
    "explain",
    "record",
    "save",
]
