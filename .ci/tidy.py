"""Runs clang-tidy in parallel on the sources of the configured build, or on the named ones.

Most of its time goes on headers, so sources with the same flags are checked as one text. A batch
that fails is halved until the fault is one source's own. A source that passed is skipped until it,
a header of the project that it includes, its flags or the checks change.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = ROOT / ".cache" / "clang-tidy"
CLANG_TIDY = ROOT / ".deps-lint" / "bin" / "clang-tidy"
BATCH_SIZE = 12
# The name that an unindented line defines. A miss only costs time.
DEFINITION = re.compile(
    r"^(?!namespace|template)\w[^=({\n]*?([\w:]*[a-z]\w*)(?: final)?(?: ?[=({[]| : )", re.MULTILINE
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=BUILD, stdout=subprocess.PIPE, check=True, text=True).stdout


@dataclass
class Source:
    path: Path
    command: list[str]  # the compiler and its flags
    stamp: Path
    text: str
    names: set[str]

    @classmethod
    def of(cls, entry: dict[str, str], settings: str) -> "Source":
        words = shlex.split(entry["command"])
        command = words[: words.index("-o")]
        digest = hashlib.sha256((settings + entry["command"]).encode())
        rule = output_of(*command, "-MM", entry["file"])
        for name in shlex.split(rule.replace("\\\n", " "))[1:]:
            digest.update((BUILD / name).read_bytes())
        path = Path(entry["file"])
        text = path.read_text(encoding="utf-8")
        return cls(path, command, PASSED / digest.hexdigest(), text, set(DEFINITION.findall(text)))

    def fits_with(self, other: "Source") -> bool:
        # Highway's sources include themselves.
        stands_alone = any("foreach_target.h" in source.text for source in (self, other))
        return self.command == other.command and not stands_alone and not self.names & other.names


def batches_of(sources: list[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sources:
        for batch in batches:
            if len(batch) < BATCH_SIZE and all(map(source.fits_with, batch)):
                batch.append(source)
                break
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def tidy(path: Path, command: list[str]) -> subprocess.CompletedProcess[str]:
    # omp.h comes with the compiler that builds the project.
    headers = output_of(command[0], "-print-file-name=include").strip()
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    return subprocess.run(
        [CLANG_TIDY, *options, path, "--", *command[1:], f"-idirafter{headers}"],
        cwd=BUILD,
        capture_output=True,
        text=True,
        check=False,
    )


def count_failures(batch: list[Source]) -> int:
    first = batch[0]
    if len(batch) == 1:
        result = tidy(first.path, first.command)
    else:
        with tempfile.NamedTemporaryFile(suffix=first.path.suffix) as joined:
            Path(joined.name).write_text("".join(source.text for source in batch), encoding="utf-8")
            result = tidy(Path(joined.name), first.command)
    if result.returncode == 0:
        for source in batch:
            source.stamp.touch()
        return 0
    if len(batch) == 1:
        print(result.stdout + result.stderr, flush=True)
        return 1
    half = len(batch) // 2
    return count_failures(batch[:half]) + count_failures(batch[half:])


def main() -> int:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    entries = {Path(entry["file"]).resolve(): entry for entry in database}
    # nanobind's own sources are built too.
    entries = {path: entry for path, entry in entries.items() if "site-packages" not in path.parts}
    paths = [Path(name).resolve() for name in sys.argv[1:]] or list(entries)
    if unknown := [str(path) for path in paths if path not in entries]:
        sys.exit(f"error: not part of the build: {', '.join(unknown)}")

    settings = "".join(
        (ROOT / name).read_text() for name in (".clang-tidy", "deps/build.txt", "deps/lint.txt")
    )
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = pool.map(lambda path: Source.of(entries[path], settings), paths)
        due = [source for source in sources if not source.stamp.exists()]
        failures = sum(pool.map(count_failures, batches_of(due)))
    print(f"clang-tidy: {len(paths) - failures} of {len(paths)} sources passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
