"""The engines and the stream for a graph's tensors."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Node

import kerf
from kerf.torch._nodes import tensors_of
from kerf.torch._options import Settings, shared_engine

_CPU = torch.device("cpu")


def device_of(nodes: Iterable[Node]) -> torch.device:
    """Where a graph works: on its first accelerator, whatever scalars it has on the CPU."""
    devices = (tensor.device for node in nodes for tensor in tensors_of(node))
    return next((device for device in devices if device != _CPU), _CPU)


def cuda_devices_of(values: Iterable[object]) -> list[torch.device]:
    return list({v.device for v in values if isinstance(v, torch.Tensor) and v.is_cuda})


class Place:
    """The memory of one PyTorch device, and the engines that work on it."""

    def __init__(self, device: torch.device, settings: Settings) -> None:
        """Raises `kerf.UnsupportedError` if Kerf has no engine for that device."""
        kind, index = device.type, device.index or 0
        if kind not in ("cpu", "cuda") or index >= kerf.Engine.device_count(kind):
            raise kerf.UnsupportedError(f"Kerf has no engine for the device {device}")
        self.device, self._settings = device, settings
        self._engines = list(settings.engines)
        own = [each for each in self._engines if (each.kind, each.index) == (kind, index)]
        self.home = own[0] if own else shared_engine(kind, index)
        if not own:
            self._engines.append(self.home)
        self.allocate: Callable[[Any, Any, torch.dtype], torch.Tensor]
        if kind == "cpu":
            # It skips the dispatcher, which takes most of an allocation's time.
            self.allocate = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
        else:
            self.allocate = self._allocate_on_device

    def compile(self, graph: kerf.Graph, constants: list[kerf.Tensor]) -> kerf.Executable:
        """For any shapes. It borrows the constants."""
        graph.set_math_mode(self._settings.precision)
        return kerf.Executable(
            graph,
            self._engines,
            generalised=True,
            constants=constants,
            borrow_constants=True,
            min_partition_flops=self._settings.min_partition_flops,
        )

    def locations(self, ports: Iterable[kerf.LogicalTensor]) -> dict[int, kerf.Engine]:
        return {port.id: self.home for port in ports}

    def stream(self) -> kerf.Stream:
        if self.device == _CPU:
            return self.home.stream()
        return self.home.stream(torch.cuda.current_stream(self.device).cuda_stream)

    def _allocate_on_device(self, sizes: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(sizes, strides, dtype=dtype, device=self.device)
