"""One case in a process of its own. Many prepare at once, and then each has the GPU to itself."""

import ctypes
import math
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from native import Kerf, device_as_cudnn_sees_it
from race import TOLERANCE, precision_of, torch_attention
from torch_graph import DTYPES, TorchGraph, worst_error

Report = dict[str, Any]


class Trial:
    def __init__(self, path: Path, device: str) -> None:
        """Compiles the peers."""
        warnings.simplefilter("ignore")
        torch.set_grad_enabled(False)
        torch._inductor.config.freezing = True
        # Every graph is in Kerf's strict math mode.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.path, self.device = path, device
        self.model = TorchGraph(path).eval().to(device).to(memory_format=torch.channels_last)
        self.inputs = tuple(x.to(device) for x in self.model.example())
        compiled: Callable[..., object] = torch.compile(self.model)
        self.sides: dict[str, Callable[[], object]] = {
            "eager": lambda: self.model(*self.inputs),
            "compile": lambda: compiled(*self.inputs),
        }
        if path.stem.startswith("attention"):
            self.sides["sdpa"] = torch_attention(path.stem, self.inputs)
        self.sides["compile"]()
        torch.cuda.empty_cache()

    def compile_kerf(self, library: Path) -> Report:
        self.kerf = Kerf(library)
        start = time.perf_counter()
        compiled, info = self.kerf.compile(self.path.read_bytes())
        seconds = time.perf_counter() - start
        self.tensors = {i: self.model.stored(i).to(self.device) for i in self.model.values}
        for port in info.outputs[: info.output_count]:
            dtype = DTYPES[self.model.described[port.id]["dtype"]]
            poison = math.nan if dtype.is_floating_point else 255
            shape = port.dims[: port.rank]
            self.tensors[port.id] = torch.full(shape, poison, dtype=dtype, device=self.device)
        addresses = {i: x.data_ptr() for i, x in self.tensors.items()}
        self.sides["kerf"] = self.kerf.bind(compiled, info, addresses)
        return {
            "compile_seconds": seconds,
            "bytes": sum(x.nbytes for x in self.tensors.values()),
            "steps": info.description.decode().splitlines(),
        }

    def measure(self, rounds: int) -> Report:
        """A wrong result is never timed. The third execution is the first that replays."""
        execute = self.sides["kerf"]
        for _ in range(3):
            execute()
        self.kerf.wait()
        oracle = TorchGraph(self.path, exact=True).to(self.device)
        error = worst_error([self.tensors[i] for i in oracle.output_ids], oracle(*self.inputs))
        if not error < TOLERANCE[precision_of(self.path)]:
            return {"error": f"the relative error is {error:.1e}"}
        seconds = self.kerf.race(self.sides, rounds)
        # Few calls, so that the driver's queue never fills.
        calls, start = 2 * rounds, time.perf_counter()
        for _ in range(calls):
            execute()
        host_seconds = (time.perf_counter() - start) / calls
        self.kerf.wait()
        return {"relative_error": error, "seconds": seconds, "host_seconds": host_seconds}


trials: list[Trial] = []


def prepare(path: Path, device: str) -> Report:
    trials.append(Trial(path, device))
    return {}


def compile_kerf(library: Path) -> Report:
    return trials[0].compile_kerf(library)


def measure(rounds: int) -> Report:
    return trials[0].measure(rounds)


def describe_device(library: Path, device: str, copy_bytes: int) -> Report:
    kerf = Kerf(library)
    driver = ctypes.CDLL(os.environ.get("KERF_CUDA_LIBRARY", "libcuda.so.1"))
    context = ctypes.c_void_p()
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxPushCurrent_v2(
        context
    ):
        raise RuntimeError("cannot open the device's primary context")
    source = torch.randn(copy_bytes // 4, device=device)
    copy = torch.empty_like(source)
    seconds = kerf.race({"copy": lambda: copy.copy_(source)}, 5)["copy"]
    return {
        "torch": str(torch.__version__),
        "copy_bytes_per_second": 2 * copy_bytes / seconds,
        "properties": device_as_cudnn_sees_it(),
    }
