"""Races Kerf against its peers on graph JSON files, and checks its results in float64.

Times are the fastest pass in ms, with every core in use. The exit status is 1 if Kerf fails or is
wrong on any graph. peers.txt lists what this script needs, and report.py draws its results.
"""

import argparse
import io
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from report import PEER_NAMES, Result, format_speedup, format_time, summary
from torch_graph import TorchGraph

ROOT = Path(__file__).resolve().parents[2]
# The relative L2 error that is allowed, by the ending of the file's name.
TOLERANCE = {"f32": 1e-4, "bf16": 2e-2, "int4": 2e-2, "int8": 2e-2}

Report = dict[str, Any]
Call = Callable[[], object]


def probe(args: argparse.Namespace, path: Path, library: Path | None, folder: Path) -> Report:
    """One run of graph_probe: on oneDNN Graph, or on Kerf where its library is given."""
    results = folder / ("kerf" if library else "onednn")
    results.mkdir(exist_ok=True)
    command = [args.probe, path, "--seconds", str(args.seconds), "--in", folder, "--out", results]
    env = os.environ | ({"LD_PRELOAD": str(library)} if library else {})
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
    lines = done.stdout.splitlines()
    if not lines or not lines[-1].startswith("{"):
        return {"error": f"exit {done.returncode}"}
    report: Report = json.loads(lines[-1])
    if ("kerf" in report["served_by"]) != bool(library):
        return {"error": f"served by {report['served_by']}"}
    return report


def fastest(call: Call) -> float:
    call()
    call()
    times: list[float] = []
    stop = time.perf_counter() + 1.5
    while len(times) < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # lets this peer's threads stop spinning
    return min(times) * 1e3


def onnx_runtime(model: TorchGraph, inputs: tuple[torch.Tensor, ...]) -> Call:
    import onnxruntime

    buffer: Any = io.BytesIO()  # which this exporter takes, though its annotation does not say so
    torch.onnx.export(model, inputs, buffer, dynamo=False, opset_version=20)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(buffer.getvalue(), options)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


def torch_attention(name: str, inputs: tuple[torch.Tensor, ...]) -> Call:
    q, k, v, *mask = inputs
    if "decode" in name:
        q, k, v = q.squeeze(3), k.squeeze(2), v.squeeze(2)
    bias = mask[0] if mask else None
    return lambda: F.scaled_dot_product_attention(q, k, v, bias, is_causal="causal" in name)


def python_peers(path: Path, wanted: list[str]) -> dict[str, float]:
    import torch._inductor.config

    torch._inductor.config.freezing = True
    torch._dynamo.reset()
    model = TorchGraph(path).eval()
    inputs, compiled = model.example(), torch.compile(model)
    peers: dict[str, Call] = {
        "eager": lambda: model(*inputs),
        "inductor": lambda: compiled(*inputs),
    }
    if path.stem.startswith("attention"):
        peers["sdpa"] = torch_attention(path.stem, inputs)
    if path.stem.endswith("f32") and "ort" in wanted:
        peers["ort"] = onnx_runtime(model, inputs)
    return {name: fastest(call) for name, call in peers.items() if name in wanted}


def race(args: argparse.Namespace, path: Path) -> Report:
    oracle = TorchGraph(path, exact=True)
    expected = oracle(*oracle.example())
    sides = {"onednn": None} | ({"kerf": args.kerf} if args.kerf else {})
    row: Report = {"graph": path.stem}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        oracle.write_inputs(folder)
        rounds = [
            {side: probe(args, path, library, folder) for side, library in sides.items()}
            for _ in range(args.rounds)
        ]
        for side in sides:
            # A round that failed has no time, and so is the one that is reported.
            report = min((r[side] for r in rounds), key=lambda r: r.get("min_ms", -1))
            error = math.inf if "error" in report else oracle.error_of(folder / side, expected)
            report["l2_error"] = error if math.isfinite(error) else None
            row[f"{side}_report"] = report
    row["peers"] = {"onednn": row["onednn_report"].get("min_ms")}
    if set(args.peers) != {"onednn"}:
        row["peers"] |= python_peers(path, args.peers)
    if args.kerf:
        report = row["kerf_report"]
        right = (
            report["l2_error"] is not None and report["l2_error"] < TOLERANCE[precision_of(path)]
        )
        row["kerf"] = report["min_ms"] if right else None
    return row


def precision_of(path: Path) -> str:
    return path.stem.rpartition("_")[2]


def describe(row: Report) -> str:
    report = row["kerf_report" if "kerf" in row else "onednn_report"]
    error = math.inf if report["l2_error"] is None else report["l2_error"]
    line = f"{row['graph']:28} err={error:.0e}"
    line += "".join(f" {name}={format_time(ms)}" for name, ms in row["peers"].items())
    if "kerf" not in row:
        return line
    if row["kerf"] is None:
        return f"{line} | kerf FAILED: {report.get('error', 'wrong results')}"
    return f"{line} | kerf={format_time(row['kerf'])} {format_speedup(Result.of(row).speedup())}"


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def setup(rows: list[Report]) -> Report:
    """The hardware, and the versions of the peers that ran."""
    reported = (row["onednn_report"].get("onednn_version") for row in rows)
    versions = {"oneDNN": next(filter(None, reported), "unknown"), "PyTorch": torch.__version__}
    if any("ort" in row["peers"] for row in rows):
        versions["ONNX Runtime"] = import_module("onnxruntime").__version__
    return {"processor": processor(), "threads": torch.get_num_threads(), "versions": versions}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", type=Path, help="default: all of workloads/")
    parser.add_argument("--kerf", type=Path, help="the path of libkerf_dnnl.so")
    parser.add_argument(
        "--peers",
        type=lambda text: text.split(","),
        default=list(PEER_NAMES),
        help=f"some of {','.join(PEER_NAMES)}; default: all. oneDNN Graph always runs",
    )
    parser.add_argument(
        "--onednn-only",
        dest="peers",
        action="store_const",
        const=["onednn"],
        help="time no Python peer",
    )
    parser.add_argument("--json", type=Path, help="write all figures to this file")
    parser.add_argument("--probe", type=Path, default=ROOT / "build/bin/graph_probe")
    parser.add_argument("--rounds", type=int, default=3, help="runs of the probe on each side")
    parser.add_argument("--seconds", type=float, default=0.5, help="of timing in each run")
    args = parser.parse_args()
    args.graphs = args.graphs or sorted(ROOT.glob("workloads/*.json"))
    if unknown := set(args.peers) - set(PEER_NAMES):
        parser.error(f"there is no peer {', '.join(sorted(unknown))}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"there is no folder {args.json.parent}")
    if args.rounds < 1 or args.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    for path in [args.probe, *args.graphs, *([args.kerf] if args.kerf else [])]:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    for path in args.graphs:
        if args.kerf and precision_of(path) not in TOLERANCE:
            parser.error(f"the name of {path} must end in one of _{', _'.join(TOLERANCE)}")
    args.probe = args.probe.resolve()
    args.kerf = args.kerf and args.kerf.resolve()
    return args


def main() -> int:
    args = read_arguments()
    warnings.simplefilter("ignore")
    rows = []
    for path in args.graphs:
        with torch.no_grad():
            rows.append(race(args, path))
        print(describe(rows[-1]), flush=True)
        if args.json:  # each time, so that an interrupted race keeps what it has
            document = {"setup": setup(rows), "workloads": rows}
            args.json.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    if not args.kerf:
        return 0
    results = [Result.of(row) for row in rows]
    print(f"against oneDNN Graph: {summary(results, 'onednn')}")
    print(f"against the fastest peer: {summary(results)}")
    return int(any(result.kerf is None for result in results))


if __name__ == "__main__":
    sys.exit(main())
