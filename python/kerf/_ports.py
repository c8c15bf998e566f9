"""What compiled partitions and executables both do with the memory of a run."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from kerf import _native
from kerf._arrays import View, view_on
from kerf._engine import Engine, Stream
from kerf._enums import Property
from kerf._errors import InvalidArgumentError
from kerf._logical import LogicalTensor, dense_strides
from kerf._tensor import Arguments, Tensor, as_tensors, read_only, tensors_in


class Ports:
    def __init__(self, ports: Iterable[LogicalTensor], written_ids: Collection[int]) -> None:
        self.by_id = {port.id: port for port in ports}
        self.written_ids = frozenset(written_ids)
        self.constant_ids = frozenset(
            id for id, port in self.by_id.items() if port.property == Property.constant
        )
        self._constants: dict[int, tuple[int, int, object]] = {}
        self._lock = threading.RLock()

    def hold_constant(self, tensor_id: int, address: int, nbytes: int, memory: object) -> None:
        """The library knows a constant by its address, so another array must not come to have it.

        Each port's latest array is kept, and what was made from an earlier one is forgotten.
        """
        with self._lock:
            earlier = self._constants.get(tensor_id)
            if earlier and earlier[0] != address:
                _native.constant_cache_invalidate(earlier[0], earlier[1])
                # Another thread's run may have read a freed array here after it was forgotten.
                _native.constant_cache_invalidate(address, nbytes)
            self._constants[tensor_id] = (address, nbytes, memory)

    def prepare(
        self,
        stream: Stream,
        engines: Sequence[Engine],
        inputs: Arguments,
        outputs: Arguments,
        scratch: Any,
    ) -> Run:
        run = Run(
            as_tensors(inputs, self.by_id, stream, engines),
            as_tensors(outputs, self.by_id, stream, engines),
        )
        if scratch is not None:
            run.use_scratch(view_on(scratch, engines[0], stream), engines[0])
        # A Tensor that is given as an array was wrapped again.
        run.written += tensors_in(outputs) if isinstance(outputs, Mapping) else run.outputs
        for tensor in run.outputs:
            tensor._check_writable()
        if self.written_ids:
            given = tensors_in(inputs) if isinstance(inputs, Mapping) else run.inputs
            run.written += (tensor for tensor in given if tensor.logical.id in self.written_ids)
        if self.written_ids or self.constant_ids:
            for tensor in run.inputs:
                logical = tensor.logical
                if logical.id in self.written_ids and not tensor.writable:
                    raise read_only(logical.id)
                if logical.id in self.constant_ids and tensor._memory is not None:
                    self.hold_constant(logical.id, tensor.address, logical.nbytes, tensor._memory)
        return run


class Run:
    """The arguments of one run, whose memory it keeps even if another thread calls set_data."""

    def __init__(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.written: list[Tensor] = []
        self._memory = [tensor._memory for tensor in inputs + outputs]
        self._scratch = (0, 0)

    def use_scratch(self, view: View, engine: Engine) -> None:
        if not view.writable or view.strides != dense_strides(view.dims):
            raise InvalidArgumentError("the scratch must be a dense array that can be written")
        view.check_device(LogicalTensor(0), engine)
        self._memory.append(view)
        self._scratch = (view.address, view.nbytes)

    def native(self) -> tuple[Sequence[_native.Tensor], Sequence[_native.Tensor], int, int]:
        inputs = [tensor._handle for tensor in self.inputs]
        return inputs, [tensor._handle for tensor in self.outputs], *self._scratch
