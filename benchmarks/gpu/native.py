"""The few calls of Kerf's C API, and of cuDNN's, that run.py needs."""

import ctypes
import json
import os
import statistics
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

MAX_RANK = 12
ENGINE_CUDA = NATIVE_STREAM_CUDA = 1


class LogicalTensor(ctypes.Structure):
    _fields_ = (
        ("id", c_uint64),
        ("data_type", c_int32),
        ("layout", c_int32),
        ("property", c_int32),
        ("rank", c_int32),
        ("dims", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("layout_id", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class StreamOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("native_kind", c_int32),
        ("disable_replay", c_int32),
        ("native", c_void_p),
    )


class EventOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("timed", c_int32), ("reserved", c_int32))


class PartitionInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("supported", c_int32),
        ("engine_kind", c_int32),
        ("backend", c_char_p),
        ("pattern", c_char_p),
        ("reason", c_char_p),
        ("op_count", c_size_t),
        ("op_ids", c_void_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(LogicalTensor)),
        ("output_count", c_size_t),
        ("outputs", POINTER(LogicalTensor)),
        ("written_input_count", c_size_t),
        ("written_input_ids", c_void_p),
        ("nested_count", c_size_t),
        ("nested_names", c_void_p),
    )


class CompiledInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernel_kind", c_int32),
        ("reserved", c_int32),
        ("step_count", c_size_t),
        ("main_step_count", c_size_t),
        ("scratch_bytes", c_size_t),
        ("constant_bytes", c_size_t),
        ("input_count", c_size_t),
        ("inputs", POINTER(LogicalTensor)),
        ("output_count", c_size_t),
        ("outputs", POINTER(LogicalTensor)),
        ("inplace_pair_count", c_size_t),
        ("inplace_pairs", c_void_p),
        ("description", c_char_p),
    )


def sized(kind: type[ctypes.Structure], **fields: int) -> Any:
    return kind(struct_size=ctypes.sizeof(kind), **fields)


class Kerf:
    """On the first GPU's default stream, which is PyTorch's too. Handles are never destroyed."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.kerf_last_error.restype = c_char_p
        self.engine = self.create("engine_create", ENGINE_CUDA, None)
        options = sized(StreamOptions, native_kind=NATIVE_STREAM_CUDA)
        self.stream = self.create("stream_create", self.engine, byref(options))
        timed = sized(EventOptions, timed=1)
        self.events = [self.create("event_create", self.engine, byref(timed)) for _ in range(2)]

    def require(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.kerf_last_error().decode())

    def call(self, name: str, *arguments: object) -> None:
        self.require(getattr(self.library, f"kerf_{name}")(*arguments))

    def create(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def compile(self, text: bytes) -> tuple[c_void_p, CompiledInfo]:
        graph = self.create("graph_create_from_json", text, c_size_t(len(text)))
        partitions, partition, compiled, count = c_void_p(), c_void_p(), c_void_p(), c_size_t()
        self.call("graph_partition", graph, self.engine, None, byref(partitions))
        self.call("partition_list_get_size", partitions, byref(count))
        if count.value != 1:
            raise RuntimeError(f"the graph became {count.value} partitions")
        self.call("partition_list_get", partitions, c_size_t(0), byref(partition))
        found = sized(PartitionInfo)
        self.call("partition_get_info", partition, byref(found))
        inputs = (found.inputs, c_size_t(found.input_count))
        outputs = (found.outputs, c_size_t(found.output_count))
        self.call(
            "partition_compile", partition, self.engine, *inputs, *outputs, None, byref(compiled)
        )
        info: CompiledInfo = sized(CompiledInfo)
        self.call("compiled_partition_get_info", compiled, byref(info))
        return compiled, info

    def bind(
        self, compiled: c_void_p, info: CompiledInfo, addresses: dict[int, int]
    ) -> Callable[[], None]:
        """A call that executes on these addresses, by tensor id."""

        def tensors(ports: list[LogicalTensor]) -> tuple[object, c_size_t]:
            handles = [
                self.create("tensor_create", byref(port), self.engine, c_void_p(addresses[port.id]))
                for port in ports
            ]
            return (c_void_p * len(handles))(*handles), c_size_t(len(handles))

        inputs = tensors(info.inputs[: info.input_count])
        outputs = tensors(info.outputs[: info.output_count])
        arguments = (compiled, self.stream, *inputs, *outputs, None)
        execute = self.library.kerf_compiled_partition_execute
        return lambda: self.require(execute(*arguments))

    def wait(self) -> None:
        self.call("stream_wait", self.stream)

    def seconds_of(self, work: Callable[[], object], calls: int) -> float:
        """Of one call, between two events around so many."""
        start, end = self.events
        self.call("stream_record_event", self.stream, start)
        for _ in range(calls):
            work()
        self.call("stream_record_event", self.stream, end)
        self.call("event_wait", end)
        seconds = ctypes.c_double()
        self.call("event_get_elapsed", start, end, byref(seconds))
        return seconds.value / calls

    def race(self, sides: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
        """Median seconds. The sides take turns of about 20 ms, so that drift hits all alike."""
        calls = {}
        for name, work in sides.items():
            self.seconds_of(work, 3)
            calls[name] = max(1, min(20 * rounds, int(0.02 / self.seconds_of(work, 1))))
        turns = [
            {name: self.seconds_of(work, calls[name]) for name, work in sides.items()}
            for _ in range(rounds)
        ]
        return {name: statistics.median(turn[name] for turn in turns) for name in sides}


def device_as_cudnn_sees_it() -> dict[str, Any]:
    """The description from which cuDNN can build plans without a device. Needs a current context."""
    cudnn = ctypes.CDLL(os.environ.get("KERF_CUDNN_LIBRARY", "libcudnn.so.9"))
    properties_descriptor, handle_attribute, json_attribute = 38, 2701, 2702
    handle_type, char_type = 0, 24

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cudnn, name)(*arguments):
            raise RuntimeError(f"{name} gave the status {status}")

    handle, properties, size = c_void_p(), c_void_p(), c_int64()
    text = ctypes.create_string_buffer(1 << 16)
    call("cudnnCreate", byref(handle))
    call("cudnnBackendCreateDescriptor", properties_descriptor, byref(properties))
    one = c_int64(1)
    call("cudnnBackendSetAttribute", properties, handle_attribute, handle_type, one, byref(handle))
    call("cudnnBackendFinalize", properties)
    room = c_int64(len(text))
    call("cudnnBackendGetAttribute", properties, json_attribute, char_type, room, byref(size), text)
    return {"cudnnVersion": cudnn.cudnnGetVersion(), **json.loads(text.value)}
