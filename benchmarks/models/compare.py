"""Times published models under torch.compile with Kerf, beside four peers, and checks them.

Times are the fastest pass in ms. The exit status is 1 if Kerf's result differs from eager's.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from worker import RUNNERS, FirstResult, Worker

MODELS = ["minilm", "bert", "resnet", "vit", "gpt2", "whisper"]
TOLERANCE = 1e-4


@dataclass
class Row:
    model: str
    batch: int
    ms: dict[str, float]
    first_seconds: dict[str, float]
    errors: dict[str, float]
    share_in_kerf: float | None

    def speedup(self, peers: list[str]) -> float:
        return min(self.ms[peer] for peer in peers if peer in self.ms) / self.ms["kerf"]


def error(result: FirstResult, expected: FirstResult) -> float:
    """The relative L2 error, or for tokens the share that differs."""
    if result.values.shape != expected.values.shape:
        return math.inf
    if result.gives_tokens:
        return float(np.mean(result.values != expected.values))
    return float(np.linalg.norm(result.values - expected.values) / np.linalg.norm(expected.values))


def measure(args: argparse.Namespace, model: str, batch: int) -> Row:
    with tempfile.TemporaryDirectory() as empty:
        fresh = args.cache if batch in args.warm else Path(empty)
        workers = {r: Worker(r, model, batch, args.cache, fresh) for r in args.runners}
        # Turns are short, so that a slow spell of the machine falls on all alike.
        rounds = [
            {runner: worker.fastest_pass(args.seconds) for runner, worker in workers.items()}
            for _ in range(args.rounds)
        ]
        for worker in workers.values():
            worker.close()
    firsts = {runner: worker.first for runner, worker in workers.items()}
    return Row(
        model,
        batch,
        ms={runner: 1e3 * min(times[runner] for times in rounds) for runner in workers},
        first_seconds={} if batch in args.warm else {r: one.seconds for r, one in firsts.items()},
        errors={runner: error(first, firsts["eager"]) for runner, first in firsts.items()},
        share_in_kerf=firsts["kerf"].share_in_kerf if "kerf" in firsts else None,
    )


def print_cells(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_row(row: Row) -> None:
    cells = [f"{ms:.1f}" if ms < 100 else f"{ms:.0f}" for ms in row.ms.values()]
    if "kerf" in row.ms:
        firsts = [row.first_seconds[r] for r in ("kerf", "inductor") if r in row.first_seconds]
        cells += [
            f"{row.speedup(['eager', 'inductor']):.2f}x",
            " / ".join(f"{seconds:.1f}" for seconds in firsts),
            f"{row.errors['kerf']:.0e}" if row.errors["kerf"] else "0",
            f"{row.share_in_kerf or 0:.1%}",
        ]
    print_cells(row.model, row.batch, *cells)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument(
        "--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS), help="eager always runs"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns of each runner")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least length of a turn")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "build/models",
        help="keeps the ONNX exports",
    )
    parser.add_argument(
        "--warm",
        nargs="+",
        type=int,
        default=[],
        metavar="BATCH",
        help="at these sizes keep Inductor's cache there too, and do not time the first result",
    )
    parser.add_argument("--json", type=Path, help="write all figures to this file")
    args = parser.parse_args()
    if min(args.rounds, args.seconds, *args.batches) <= 0:
        parser.error("--rounds, --seconds and --batches must be positive")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"there is no folder {args.json.parent}")
    args.runners = [runner for runner in RUNNERS if runner in ["eager", *args.runners]]
    return args


def main() -> int:
    args = read_arguments()
    args.cache.mkdir(parents=True, exist_ok=True)
    heads = [RUNNERS[runner] for runner in args.runners]
    if "kerf" in args.runners:
        heads += ["Over PyTorch", "First result (s), Kerf / Inductor", "Error", "Ops in Kerf"]
    print_cells("Model", "Batch", *heads)
    print("|---|" + "--:|" * (len(heads) + 1))
    rows = []
    for model in args.models:
        for batch in args.batches:
            rows.append(measure(args, model, batch))
            print_row(rows[-1])
            if args.json:
                args.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    if "kerf" not in args.runners:
        return 0
    for title, peers in ("PyTorch", ["eager", "inductor"]), ("all peers", args.runners[1:]):
        speedups = [row.speedup(peers) for row in rows]
        mean = statistics.geometric_mean(speedups)
        print(
            f"\nOver the fastest of {title}: geometric mean {mean:.2f}x, worst {min(speedups):.2f}x"
        )
    return 0 if all(row.errors["kerf"] < TOLERANCE for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
