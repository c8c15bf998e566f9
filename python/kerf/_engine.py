"""Devices, their queues, and points and times in a queue's work."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from kerf import _native
from kerf._enums import EngineKind, NativeStreamKind, Stage, from_number, to_number
from kerf._records import DeviceInfo, PassInfo, ProfileRecord

if TYPE_CHECKING:
    from kerf._backends import Backend
    from kerf._tensor import Tensor


class Allocator(Protocol):
    """Supplies an engine's memory, on any thread. It must not call Kerf."""

    def allocate(self, nbytes: int, alignment: int, /) -> int:
        """Returns an address, or 0 on failure."""

    def deallocate(self, address: int, nbytes: int, /) -> None: ...


class Engine:
    """A device. Engines of one device may share tensors, streams and what is compiled."""

    def __init__(
        self,
        kind: EngineKind | str = EngineKind.cpu,
        index: int = 0,
        *,
        allocator: Allocator | None = None,
        native_context: int = 0,
    ) -> None:
        self._handle = _native.engine_create(
            to_number(EngineKind, kind), index, allocator, native_context
        )
        self.kind = from_number(EngineKind, _native.engine_get_kind(self._handle))
        self.index = index
        self._threads = threading.local()

    @staticmethod
    def device_count(kind: EngineKind | str) -> int:
        """Zero where this build or this machine has no such device."""
        return _native.engine_get_device_count(to_number(EngineKind, kind))

    @staticmethod
    def describe_device(kind: EngineKind | str, index: int = 0) -> DeviceInfo:
        return DeviceInfo(**_native.engine_get_device_info(to_number(EngineKind, kind), index))

    @functools.cached_property
    def device(self) -> DeviceInfo:
        return self.describe_device(self.kind, self.index)

    @property
    def passes(self) -> list[PassInfo]:
        """The passes in the order in which they run, and then the patterns by priority."""
        count = _native.engine_get_pass_count(self._handle)
        records = (_native.engine_get_pass_info(self._handle, index) for index in range(count))
        return [
            PassInfo(**record | {"stage": from_number(Stage, record["stage"])})
            for record in records
        ]

    def attach(self, backend: Backend) -> None:
        """Puts it behind those attached before and ahead of the engine's own, from now on."""
        _native.engine_attach_backend(self._handle, backend._handle)

    def stream(self, native: int | None = None) -> Stream:
        """The calling thread's own stream, or its wrapper of a native one. Each is made once."""
        streams: dict[int | None, Stream] = self._threads.__dict__.setdefault("streams", {})
        stream = streams.get(native)
        if stream is None:
            stream = streams[native] = Stream(self._without_streams(), native)
        return stream

    def _shares_device_with(self, other: Engine) -> bool:
        return (self.kind, self.index) == (other.kind, other.index)

    def _without_streams(self) -> Engine:
        """The same engine for a stream to hold, since a cycle would delay freeing its scratch."""
        twin = Engine.__new__(Engine)
        twin.__dict__.update(self.__dict__, _threads=threading.local())
        return twin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Engine) and self._handle is other._handle

    def __hash__(self) -> int:
        return id(self._handle)

    def __repr__(self) -> str:
        return f"Engine({self.kind.value!r}, {self.index})"


@functools.cache
def host_engine() -> Engine:
    return Engine()


class Event:
    """A point in a stream's work. One that was never recorded is reached."""

    def __init__(self, engine: Engine, *, timed: bool = False) -> None:
        self._handle = _native.event_create(engine._handle, timed)

    @property
    def reached(self) -> bool:
        return _native.event_is_reached(self._handle)

    @property
    def native(self) -> int:
        return _native.event_get_native(self._handle)

    def wait(self) -> None:
        _native.event_wait(self._handle)

    def seconds_since(self, start: Event) -> float:
        """Waits for two timed and recorded events."""
        return _native.event_get_elapsed(start._handle, self._handle)


_NATIVE_KINDS = {
    EngineKind.cpu: NativeStreamKind.cuda,  # for the library to refuse
    EngineKind.cuda: NativeStreamKind.cuda,
    EngineKind.level_zero: NativeStreamKind.level_zero_queue,
}


class Stream:
    """Runs work in order, for one thread at a time: at once on the CPU, and later on a GPU.

    `native` is the address of a CUDA stream, with 0 for the default one, or of a Level Zero queue.
    """

    def __init__(
        self,
        engine: Engine,
        native: int | None = None,
        *,
        native_kind: NativeStreamKind | str | None = None,
        disable_replay: bool = False,
    ) -> None:
        if native_kind is None:
            native_kind = NativeStreamKind.none if native is None else _NATIVE_KINDS[engine.kind]
        kind = to_number(NativeStreamKind, native_kind)
        handle = _native.stream_create(engine._handle, kind, native or 0, disable_replay)
        self._adopt(engine, handle)

    @staticmethod
    def _wrap(engine: Engine, handle: _native.Stream) -> Stream:
        stream = Stream.__new__(Stream)
        stream._adopt(engine, handle)
        return stream

    def _adopt(self, engine: Engine, handle: _native.Stream) -> None:
        self.engine, self._handle = engine, handle
        self._in_flight: deque[tuple[Event, object]] = deque()
        weakref.finalize(self, _wait_for_last, self._in_flight)

    @property
    def native(self) -> int:
        return _native.stream_get_native(self._handle)

    def wait(self) -> None:
        _native.stream_wait(self._handle)
        self._in_flight.clear()

    def record(self, event: Event) -> None:
        """Moves the event to the end of what is queued."""
        _native.stream_record_event(self._handle, event._handle)

    def wait_for(self, event: Event) -> None:
        """Makes later work wait for an event of any engine."""
        _native.stream_wait_event(self._handle, event._handle)

    def copy(self, destination: Tensor, source: Tensor) -> None:
        """The tensors have one type, dims and layout, and each is of the CPU or of this device."""
        destination._check_writable()
        memory = (destination._memory, source._memory)
        _native.stream_copy(self._handle, destination._handle, source._handle)
        self._hold(memory, [destination])

    def _hold(self, memory: object, written: Iterable[Tensor] = ()) -> None:
        """Keeps what the queued work uses until it is done, and tells its results when that is."""
        if self.engine.kind == EngineKind.cpu:
            return
        while self._in_flight and self._in_flight[0][0].reached:
            self._in_flight.popleft()
        event = Event(self.engine)
        self.record(event)
        self._in_flight.append((event, memory))
        for tensor in written:
            tensor._ready = event


def _wait_for_last(in_flight: deque[tuple[Event, object]]) -> None:
    if in_flight:
        in_flight[-1][0].wait()


class Profile:
    """Gains one record for each step of each execution that it is given to."""

    def __init__(self, engine: Engine) -> None:
        self._handle = _native.profile_create(engine._handle)

    @property
    def records(self) -> list[ProfileRecord]:
        """In the order of queueing. It waits until the steps have run."""
        count = _native.profile_get_size(self._handle)
        return [ProfileRecord(**_native.profile_get_record(self._handle, i)) for i in range(count)]

    def clear(self) -> None:
        _native.profile_clear(self._handle)
