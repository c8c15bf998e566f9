"""Executables in files and buffers."""

from __future__ import annotations

import functools
import os
from typing import TypeAlias

import numpy as np

from kerf import _native
from kerf._arrays import View
from kerf._callbacks import tensors_at
from kerf._engine import Engine, host_engine
from kerf._enums import EngineKind, OpenMode, from_number, to_number
from kerf._graph import Graph
from kerf._paths import Path, encode_path
from kerf._tensor import Tensor

Source: TypeAlias = Path | bytes | bytearray | memoryview


class SavedModel:
    """A file at a path, or its bytes. Opening checks every byte; `Executable.load` takes it.

    By default a file is mapped and bytes are copied.
    """

    def __init__(self, source: Source, *, mode: OpenMode | str = OpenMode.automatic) -> None:
        how = to_number(OpenMode, mode)
        if isinstance(source, str | os.PathLike):
            self._handle = _native.saved_model_open(encode_path(source), how)
        else:
            view = View(np.frombuffer(source, np.uint8))
            self._handle = _native.saved_model_open_buffer(
                view.address, view.nbytes, how, view if mode == OpenMode.in_place else False
            )
        self._info = _native.saved_model_get_info(self._handle)
        self.format_version: int = self._info["format_version"]
        self.engine_kind = from_number(EngineKind, self._info["engine_kind"])
        self.saved_by: str = self._info["saved_by"]

    @functools.cached_property
    def constants(self) -> list[Tensor]:
        """Read-only, and in host memory."""
        tensors = tensors_at(
            self._info["constants"], self._info["constant_data"], host_engine(), writable=False
        )
        for tensor in tensors:
            tensor._memory = self._handle
        return tensors

    @property
    def backends(self) -> dict[str, str]:
        """The version of each back end from outside that the saving engine had, by name."""
        records = _native.saved_model_get_backends(self._handle)
        return {record["name"]: record["version"] for record in records}

    def graph(self) -> Graph:
        return Graph._wrap(_native.saved_model_get_graph(self._handle))

    def has_cache_for(self, engine: Engine) -> bool:
        """Whether loading it on this engine would use its packed weights and device binaries."""
        return _native.saved_model_has_cache_for(self._handle, engine._handle)
