"""Python functions that run the ops which no back end takes."""

from __future__ import annotations

import gc
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from kerf import _native
from kerf._engine import Engine, Stream
from kerf._errors import InvalidArgumentError
from kerf._logical import LogicalTensor, raw_list, wrap_list
from kerf._tensor import Tensor


@dataclass(frozen=True, kw_only=True)
class OpShapes:
    """An op whose outputs the graph describes only in part."""

    op_id: int
    op_kind: str
    op_name: str
    symbols: dict[str, int]
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]


@dataclass(frozen=True, kw_only=True)
class OpCall:
    """An op to run. Its tensors, and arrays made of them, end when the function returns."""

    op_id: int
    op_kind: str
    op_name: str
    symbols: dict[str, int]
    inputs: list[Tensor]
    outputs: list[Tensor]
    stream: Stream
    context: Any


RunOp: TypeAlias = Callable[[OpCall], object]
InferOp: TypeAlias = Callable[[OpShapes], Iterable[LogicalTensor]]


class _Loan:
    """Stands as the owner of memory that is the library's, to tell whether an array still has it."""


@contextmanager
def lent(tensors: list[Tensor], borrower: str, stream: Stream | None = None) -> Iterator[None]:
    """Takes the tensors' memory back afterwards, and fails if an array of it was kept."""
    loan = _Loan()
    for tensor in tensors:
        tensor._memory = loan
    outstanding = weakref.ref(loan)
    del loan
    try:
        yield
    except BaseException as error:
        # A debugger or a test's report would print the arrays in these frames.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        for tensor in tensors:
            tensor.set_address(0)
            tensor._memory = None
    if outstanding() is not None and stream is not None:
        stream.wait()  # it holds what the work that the callback queued uses
    if outstanding() is not None:
        gc.collect()
    if outstanding() is not None:
        raise InvalidArgumentError(
            f"{borrower} kept an array of one of its tensors, whose memory is no longer valid; "
            "keep a copy instead"
        )


def tensors_at(
    ports: Iterable[_native.LogicalTensor], data: Iterable[int], engine: Engine, writable: bool
) -> list[Tensor]:
    placed = zip(wrap_list(ports), data, strict=True)
    tensors = [Tensor.from_address(port, engine, address) for port, address in placed]
    for tensor in tensors:
        tensor._writable = writable
    return tensors


def inferred_outputs(
    op_id: int, ports: Sequence[LogicalTensor], inferred: Iterable[LogicalTensor]
) -> list[_native.LogicalTensor]:
    """A shape rule may return descriptions of other tensors, such as the op's inputs."""
    outputs = list(inferred)
    if len(outputs) != len(ports):
        raise InvalidArgumentError(
            f"op {op_id} has {len(ports)} outputs, but {len(outputs)} were inferred"
        )
    return raw_list(
        LogicalTensor(port.id, output.dtype, output.dims, port.strides)
        for output, port in zip(outputs, ports, strict=True)
    )


class Dispatcher:
    """What the extension calls."""

    def __init__(self, run_op: RunOp, infer_op: InferOp | None, engines: Sequence[Engine]) -> None:
        self._run_op, self._infer_op, self._engines = run_op, infer_op, engines
        self.infers = infer_op is not None

    def run(self, call: dict[str, Any], handle: _native.Stream, run: tuple[Stream, Any]) -> None:
        stream, context = run
        engine = self._engines[call["engine_index"]]
        if not engine._shares_device_with(stream.engine):
            stream = Stream._wrap(engine, handle)
        inputs = tensors_at(call["inputs"], call["input_data"], engine, writable=False)
        outputs = tensors_at(call["outputs"], call["output_data"], engine, writable=True)
        with lent(inputs + outputs, f"the callback of op {call['op_id']}", stream):
            self._run_op(
                OpCall(
                    **_identity(call),
                    inputs=inputs,
                    outputs=outputs,
                    stream=stream,
                    context=context,
                )
            )

    def infer(self, call: dict[str, Any]) -> list[_native.LogicalTensor]:
        assert self._infer_op is not None
        shapes = OpShapes(
            **_identity(call), inputs=wrap_list(call["inputs"]), outputs=wrap_list(call["outputs"])
        )
        return inferred_outputs(shapes.op_id, shapes.outputs, self._infer_op(shapes))


def _identity(call: dict[str, Any]) -> dict[str, Any]:
    return {name: call[name] for name in ("op_id", "op_kind", "op_name", "symbols")}


def dispatcher_for(
    run_op: RunOp | None, infer_op: InferOp | None, engines: Sequence[Engine]
) -> Dispatcher | None:
    if run_op is None and infer_op is not None:
        raise InvalidArgumentError("infer_op needs run_op")
    return Dispatcher(run_op, infer_op, engines) if run_op is not None else None
