"""Holds README.md and doc/ against the project: links, anchors, paths, names and flags.

Usage: manual.py BENCHDNN_GRAPH
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
DRIVER_PAGE = ROOT / "doc/benchdnn_graph.md"
PAGES = [README, *sorted(ROOT.glob("doc/*.md"))]
FOLDERS = [
    "benchdnn_graph",
    "benchmarks",
    "cmake",
    "deps",
    "examples",
    "include",
    "python",
    "src",
    "tests",
    "workloads",
]
SOURCE_ENDINGS = {".c", ".h", ".cpp", ".hpp", ".py", ".txt", ".cmake", ".in"}

BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
SPAN = re.compile(r"`([^`]+)`")
LINK = re.compile(r'\]\(([^)\s]+)\)|src="([^"]+)"')
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z](?![\w-])")
NAME = re.compile(r"\b(?:kerf|KERF)_\w+")
PATH = re.compile(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w./*-]*[\w*]")
DRIVER_COMMAND = re.compile(r"(?:benchdnn_graph|\./dev run)( .*)")

# What only looks like a name or a path of the project.
PLACEHOLDERS = {"kerf_x", "src/dst"}
BENCHDNNS_OWN = {"--cold-cache", "--mode-modifier", "tests/benchdnn/inputs/graph"}
# CMake targets, which the headers do not declare.
TARGETS = {"dnnl"}


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def read_sources(*folders: str) -> str:
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    this = Path(__file__).resolve()
    return "\n".join(read(it) for it in paths if it.suffix in SOURCE_ENDINGS and it != this)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    for match in LINK.finditer(SPAN.sub("", BLOCK.sub("", read(page)))):
        file, _, anchor = (match[1] or match[2]).partition("#")
        if "://" not in file:
            yield (page.parent / file).resolve() if file else page, anchor


def code(page: Path) -> list[str]:
    """The lines of its blocks, and its spans."""
    text = read(page)
    blocks = "\n".join(BLOCK.findall(text)).replace("\\\n", " ")
    return blocks.splitlines() + SPAN.findall(BLOCK.sub("", text))


def faults(driver_flags: set[str]) -> Iterator[tuple[Path, str]]:
    headers = read_sources("include")
    everything = read_sources(*FOLDERS) + read(ROOT / "CMakeLists.txt") + read(ROOT / "dev")
    declared = set(re.findall(r"\w+", re.sub(r"//.*|/\*(?s:.*?)\*/", "", headers)))
    # Variables of the environment, CMake's options and targets, and Python's names are in no header.
    names = declared | set(re.findall(r"\bKERF_\w+", everything))
    names |= set(
        re.findall(r"\b(?:def |\w*add_(?:library|module|custom_target)\()(\w+)", everything)
    )
    other_flags = set(FLAG.findall(read_sources("tests", "benchmarks") + read(ROOT / "dev")))
    pages = {page: anchors(page) for page in PAGES}

    for page in PAGES:
        for file, anchor in links(page):
            if not file.exists() or (anchor and anchor not in pages.get(file, ())):
                yield page, f"the link to {file.name}#{anchor} leads nowhere"
        for text in code(page):
            unknown = {it for it in NAME.findall(text) if it not in names and f"{it}*" not in text}
            for scoped in re.findall(r"\bkerf::([\w:]*\w)", text):
                unknown |= set(scoped.split("::")) - declared - TARGETS
            # A part of a path in capitals stands for any name.
            paths = (re.sub(r"/[A-Z]{2,}\b", "/*", it) for it in PATH.findall(text))
            unknown |= {it for it in paths if not any(ROOT.glob(it))}
            if command := DRIVER_COMMAND.search(text):
                unknown |= set(FLAG.findall(command[1])) - driver_flags
            elif text.startswith("--"):
                known = driver_flags if page == DRIVER_PAGE else driver_flags | other_flags
                unknown |= set(FLAG.findall(text)) - known
            for name in sorted(unknown - PLACEHOLDERS - BENCHDNNS_OWN):
                yield page, f"{name} does not exist"

    for flag in sorted(driver_flags - set(FLAG.findall(read(DRIVER_PAGE)))):
        yield DRIVER_PAGE, f"{flag} is not described"
    for page in sorted(set(PAGES[1:]) - {file for file, _ in links(README)}):
        yield README, f"no link leads to {page.name}"


def main() -> int:
    usage = subprocess.run([sys.argv[1], "--help"], stdout=subprocess.PIPE, text=True, check=True)
    found = list(faults(set(FLAG.findall(usage.stdout))))
    for page, fault in found:
        print(f"{page.relative_to(ROOT)}: {fault}")
    print(f"{len(PAGES)} pages, {len(found)} faults")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
