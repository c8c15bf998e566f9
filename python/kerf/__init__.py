"""Kerf partitions deep-learning graphs, and compiles and runs the parts. See doc/python.md."""

import importlib as _importlib
import pkgutil as _pkgutil
import typing as _typing

# In a checkout, the compiled half of the package is in the build folder.
__path__ = _pkgutil.extend_path(__path__, __name__)

from kerf import _openmp

_openmp.share_with_pytorch()

from kerf import _native
from kerf._backends import Backend, Pass, Pattern, Rewrite
from kerf._caches import clear_cache, get_cache_info, invalidate_constants, set_cache_capacity
from kerf._callbacks import OpCall, OpShapes
from kerf._custom_ops import register_op
from kerf._engine import Allocator, Engine, Event, Profile, Stream
from kerf._enums import (
    Cache,
    Conflict,
    DataType,
    Decision,
    EngineKind,
    Fate,
    KernelKind,
    Layout,
    MathMode,
    NativeStreamKind,
    OpenMode,
    Policy,
    Property,
    Rule,
    Runner,
    Stage,
)
from kerf._errors import (
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidDataTypeError,
    InvalidFormatError,
    InvalidGraphError,
    InvalidOpError,
    InvalidShapeError,
    OutOfMemoryError,
    RunError,
    Status,
    UnsupportedError,
)
from kerf._executable import Executable
from kerf._explanation import ExplainedCopy, ExplainedOp, ExplainedPartition, Explanation, Reason
from kerf._graph import Graph
from kerf._kernels import Kernel, KernelCall, Subgraph
from kerf._logical import MAX_RANK, LogicalTensor
from kerf._op import Attribute, Op, OpInfo
from kerf._partition import CompiledPartition, Partition
from kerf._placement import Pin
from kerf._plan import BoundCall, Plan
from kerf._records import CacheInfo, DeviceInfo, PassInfo, ProfileRecord, StateInfo, StepInfo
from kerf._saved import SavedModel
from kerf._sizes import Dim, Size
from kerf._tensor import Tensor

__version__: str = _native.version()

__all__ = [
    "MAX_RANK",
    "Allocator",
    "Attribute",
    "Backend",
    "BoundCall",
    "Cache",
    "CacheInfo",
    "CompiledPartition",
    "Conflict",
    "DataType",
    "Decision",
    "DeviceInfo",
    "Dim",
    "Engine",
    "EngineKind",
    "Error",
    "Event",
    "Executable",
    "ExplainedCopy",
    "ExplainedOp",
    "ExplainedPartition",
    "Explanation",
    "Fate",
    "FileError",
    "Graph",
    "InternalError",
    "InvalidArgumentError",
    "InvalidDataTypeError",
    "InvalidFormatError",
    "InvalidGraphError",
    "InvalidOpError",
    "InvalidShapeError",
    "Kernel",
    "KernelCall",
    "KernelKind",
    "Layout",
    "LogicalTensor",
    "MathMode",
    "NativeStreamKind",
    "Op",
    "OpCall",
    "OpInfo",
    "OpShapes",
    "OpenMode",
    "OutOfMemoryError",
    "Partition",
    "Pass",
    "PassInfo",
    "Pattern",
    "Pin",
    "Plan",
    "Policy",
    "Profile",
    "ProfileRecord",
    "Property",
    "Reason",
    "Rewrite",
    "Rule",
    "RunError",
    "Runner",
    "SavedModel",
    "Size",
    "Stage",
    "StateInfo",
    "Status",
    "StepInfo",
    "Stream",
    "Subgraph",
    "Tensor",
    "UnsupportedError",
    "clear_cache",
    "get_cache_info",
    "invalidate_constants",
    "register_op",
    "set_cache_capacity",
]


if _typing.TYPE_CHECKING:
    from kerf import torch as torch
else:

    def __getattr__(name: str) -> object:
        """Imports `kerf.torch`, and with it PyTorch, when it is first used."""
        if name == "torch":
            return _importlib.import_module("kerf.torch")
        raise AttributeError(f"module 'kerf' has no attribute {name!r}")
