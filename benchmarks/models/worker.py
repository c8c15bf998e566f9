"""One run time with one task, in a process of its own, so that none warms another's caches."""

import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

RUNNERS = {
    "kerf": "Kerf",
    "eager": "Eager",
    "inductor": "Inductor",
    "ort": "ONNX Runtime",
    "openvino": "OpenVINO",
}


@dataclass
class FirstResult:
    seconds: float  # from the loaded model, with imports of the compiler
    values: Any  # a NumPy array
    gives_tokens: bool
    share_in_kerf: float | None


def prepare(runner: str, task: Any, batch: int, onnx_folder: Path) -> Callable[[], Any]:
    import torch

    if runner == "kerf":
        import kerf.torch

        task.compile(partial(torch.compile, backend=kerf.torch.backend))
    elif runner == "inductor":
        import torch._inductor.config

        torch._inductor.config.freezing = True
        task.compile(torch.compile)
    elif runner != "eager":
        import exported

        load = exported.LOADERS[runner]
        parts = {path.stem: load(path, batch) for path in onnx_folder.glob("*.onnx")}
        return partial(task.run_parts, parts)
    run: Callable[[], Any] = task.run
    return run


def share_in_kerf(run: Callable[[], Any]) -> float:
    import kerf.torch

    with kerf.torch.record() as report:
        run()
    return report.share_in_kerf


def quieten() -> None:
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    warnings.simplefilter("ignore")
    import torch

    torch.set_grad_enabled(False)


def export(name: str, folder: Path) -> None:
    quieten()
    import exported

    # A folder of the final name is always whole.
    unfinished = folder.with_suffix(".unfinished")
    exported.export(name, unfinished)
    unfinished.rename(folder)


def serve(pipe: Connection, runner: str, name: str, batch: int, cache: Path, fresh: Path) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(fresh / "inductor")
    # Inductor keeps its precompiled headers under this folder, whatever its cache is.
    os.environ["TMPDIR"] = str(fresh)
    quieten()
    import tasks

    task = tasks.load(name, batch)
    start = time.perf_counter()
    run = prepare(runner, task, batch, cache / "onnx" / name)
    values = run().numpy()
    seconds = time.perf_counter() - start
    share = share_in_kerf(run) if runner == "kerf" else None
    pipe.send(FirstResult(seconds, values, task.gives_tokens, share))
    while seconds := pipe.recv():
        times: list[float] = []
        stop = time.perf_counter() + seconds
        while not times or time.perf_counter() < stop:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        time.sleep(0.05)  # lets this run time's threads stop spinning
        pipe.send(min(times))


class Worker:
    """Has given its first result once it is made."""

    def __init__(self, runner: str, name: str, batch: int, cache: Path, fresh: Path) -> None:
        context = multiprocessing.get_context("spawn")
        if runner in ("ort", "openvino") and not (cache / "onnx" / name).is_dir():
            exporter = context.Process(target=export, args=(name, cache / "onnx" / name))
            exporter.start()
            exporter.join()
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=serve, args=(theirs, runner, name, batch, cache, fresh)
        )
        self.process.start()
        theirs.close()
        try:
            self.first: FirstResult = self.pipe.recv()
        except EOFError:
            raise SystemExit(f"{RUNNERS[runner]} failed on {name} at batch {batch}") from None

    def fastest_pass(self, seconds: float) -> float:
        self.pipe.send(seconds)
        fastest: float = self.pipe.recv()
        return fastest

    def close(self) -> None:
        self.pipe.send(0)
        self.process.join()
