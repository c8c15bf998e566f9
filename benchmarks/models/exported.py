"""Exports a task to ONNX, and runs that in ONNX Runtime or OpenVINO."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tasks
import torch
from torch import Tensor

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


class Exportable(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: tasks.Function) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(*inputs)


def export(name: str, folder: Path) -> None:
    """Writes each part into the folder, for any batch size."""
    task = tasks.load(name, batch=2)
    folder.mkdir(parents=True, exist_ok=True)
    for part, (function, inputs, axes) in task.parts().items():
        module = Exportable(task.model, function).eval()
        torch.onnx.export(
            module,
            (list(inputs),),
            folder / f"{part}.onnx",
            dynamic_shapes=(list(axes),),
            verbose=False,
        )


def onnx_runtime(path: Path, batch: int) -> tasks.Function:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    options.add_free_dimension_override_by_name("batch", batch)
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]

    def run(*inputs: Tensor) -> list[Tensor]:
        feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
        return [torch.from_numpy(y) for y in session.run(None, feed)]

    return run


def openvino(path: Path, batch: int) -> tasks.Function:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    shapes = [openvino.PartialShape([batch, *list(p.partial_shape)[1:]]) for p in model.inputs]
    model.reshape(dict(enumerate(shapes)))
    # It would otherwise compute in bf16 where the processor has that.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run(*inputs: Tensor) -> list[Tensor]:
        results = request.infer([x.numpy() for x in inputs], share_inputs=True)
        return [torch.from_numpy(y) for y in results.to_tuple()]

    return run


LOADERS: dict[str, Callable[[Path, int], tasks.Function]] = {
    "ort": onnx_runtime,
    "openvino": openvino,
}
