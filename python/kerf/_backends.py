"""Back ends from outside Kerf: loaded from a library, or written in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from kerf import _native
from kerf._enums import EngineKind, Stage, to_number
from kerf._errors import InvalidArgumentError
from kerf._kernels import Compile, KernelState, Subgraph, engine_bits, subgraph_from
from kerf._op import Op
from kerf._paths import Path, encode_path

# Gives the reason, or None to take the ops. An exception declines them too.
Declines: TypeAlias = Callable[[Subgraph], str | None]


@dataclass(frozen=True)
class Pattern:
    """`text` is a tree of op kinds over variables, such as "ReLU|GELU(MatMul(x, w))"."""

    name: str
    text: str
    _: KW_ONLY
    declines: Declines | None = None


class Rewrite:
    """The changes that a pass asks for. They are made and checked once it has returned."""

    def __init__(self, handle: _native.Rewrite) -> None:
        self._handle = handle

    def remove_op(self, op_id: int) -> None:
        self._handle.remove_op(op_id)

    def add_op(self, op: Op) -> None:
        """It may have the id and the outputs of one that is removed."""
        self._handle.add_op(op._handle)

    def new_id(self) -> int:
        return self._handle.new_id()


@dataclass(frozen=True)
class Pass:
    """It keeps the subgraph's outputs, and reads no other inputs."""

    name: str
    stage: Stage | str
    run: Callable[[Subgraph, Rewrite], object]
    _: KW_ONLY
    description: str = ""


class Backend:
    """Takes ops away from an engine that it is attached to, and compiles them itself.

    Args:
        patterns: In priority order. Each match is a partition of its own.
        declines: Asked about each op that no match has. Without it, none of those is taken.
        version: Names all that its saved bytes and packed constants depend on.
        takes_strides: Ports come with any strides, rather than dense and row-major.
    """

    def __init__(
        self,
        name: str,
        compile: Compile,
        *,
        patterns: Iterable[Pattern] = (),
        declines: Declines | None = None,
        passes: Iterable[Pass] = (),
        version: str = "",
        engine_kinds: Iterable[EngineKind | str] = (EngineKind.cpu,),
        takes_strides: bool = False,
    ) -> None:
        patterns, passes = list(patterns), list(passes)
        self._adopt(
            _native.backend_create(
                _Dispatcher(compile, patterns, declines, passes),
                name,
                version,
                engine_bits(engine_kinds),
                [(pattern.name, pattern.text) for pattern in patterns],
                declines is not None,
                [(each.name, each.description, to_number(Stage, each.stage)) for each in passes],
                takes_strides,
            )
        )

    @staticmethod
    def load(path: Path, *, settings: str = "") -> Backend:
        """Loads the shared library at `path`, which is never searched for, and runs its code."""
        backend = Backend.__new__(Backend)
        backend._adopt(_native.backend_load(encode_path(path), settings))
        return backend

    def _adopt(self, handle: _native.Backend) -> None:
        self._handle = handle
        info = _native.backend_get_info(handle)
        self.name: str = info["name"]
        self.version: str = info["version"]

    def __repr__(self) -> str:
        return f"Backend({self.name!r}, version={self.version!r})"


class _Dispatcher:
    """What the extension calls."""

    def __init__(
        self,
        compile: Compile,
        patterns: list[Pattern],
        declines: Declines | None,
        passes: list[Pass],
    ) -> None:
        self._compile = compile
        self._guards: dict[str | None, Declines | None] = {None: declines}
        self._guards.update((each.name, each.declines) for each in patterns)
        self._passes = {each.name: each.run for each in passes}

    def compile(self, record: dict[str, Any]) -> KernelState:
        return KernelState(self._compile, record)

    def declines(self, record: dict[str, Any]) -> str:
        guard = self._guards[record["pattern"]]
        reason: object = guard(subgraph_from(record)) if guard else None
        if not isinstance(reason, str | None):
            raise InvalidArgumentError(f"declines must return a reason or None, not {reason!r}")
        return reason or ""

    def run_pass(self, name: str, record: dict[str, Any], rewrite: _native.Rewrite) -> None:
        self._passes[name](subgraph_from(record), Rewrite(rewrite))
