"""Holds the C ABI against abi.txt: its functions, constants and struct layouts.

A line of that list never changes or goes. With --add, what the headers gained is added to it.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
LIST = HERE / "abi.txt"
HEADERS = "".join(
    f"#include <{path.relative_to(INCLUDE)}>\n" for path in sorted(INCLUDE.rglob("*.h"))
)


def output(*command, source=None):
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def without_parameter_names(declaration):
    return re.sub(r"(?<=[\w*]) \w+(?=[,)])", "", declaration)


def read_headers(compiler):
    """Gives the lines of the list, as printf formats with their arguments."""
    command = [compiler, "-std=c99", f"-I{INCLUDE}", "-xc", "-E", "-P", "-"]
    macros = output(*command, "-dM", source=HEADERS)
    for name in re.findall(r"#define (KERF_(?!VERSION_)\w+) \(?-?\d", macros):
        yield f"constant {name} = %lld", [name]

    text = " ".join(output(*command, source=HEADERS).split())
    for name, body in re.findall(r"enum (kerf_\w+) {(.*?)}", text):
        for value in re.findall(r"(?:^|,) (\w+)", body):
            yield f"enum {name}: {value} = %lld", [value]
    for name, body in re.findall(r"(?:struct|union) (kerf_\w+) {(.*?)}", text):
        fields = [field.strip() for field in body.split(";")[:-1]]
        # Such a struct may grow at its end.
        if fields[0] != "size_t struct_size":
            yield f"struct {name}: %lld bytes", [f"sizeof({name})"]
        for field in fields:
            member = re.search(r"(\w+)(?:\)\(|\[|$)", field)[1]
            yield (
                f"struct {name}: at %lld, {without_parameter_names(field)}",
                [f"offsetof({name}, {member})"],
            )
    for pointer in re.findall(r"typedef ([^;{}]*\(\*kerf_[^;]*);", text):
        yield f"type {without_parameter_names(pointer)}", []
    for result, name, parameters in re.findall(r'"default"\)\)\) ([^;]*?) (\w+)(\([^;]*);', text):
        yield (
            f"function {name}{without_parameter_names(parameters)}: {result}".replace("( ", "("),
            [],
        )


def current_lines(compiler):
    calls = [
        f'printf("{form}\\n"{"".join(f", (long long){value}" for value in values)});\n'
        for form, values in read_headers(compiler)
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = f"{HEADERS}#include <stdio.h>\nint main(void) {{\n{''.join(calls)}}}\n"
        output(compiler, f"-I{INCLUDE}", "-xc", "-", "-o", f"{folder}/abi", source=source)
        return set(output(f"{folder}/abi").splitlines())


def library_faults(library, lines):
    # An outside back end defines this one.
    declared = {line.split()[1].split("(")[0] for line in lines if line.startswith("function")}
    declared.remove("kerf_backend_entry")
    exported = set(output("nm", "-Dgj", "--defined-only", library).split())
    yield from (f"declared but not exported: {name}" for name in sorted(declared - exported))
    yield from (f"exported but not declared: {name}" for name in sorted(exported - declared))
    if not re.search(r"soname: \[libkerf\.so\.\d+\]", output("readelf", "-d", library)):
        yield "the soname has no version"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--compiler", default="cc")
    parser.add_argument("--add", action="store_true")
    args = parser.parse_args()
    lines = current_lines(args.compiler)
    listed = set(LIST.read_text().splitlines())
    if args.add:
        listed |= lines
        LIST.write_text("".join(f"{line}\n" for line in sorted(listed)))
    faults = [
        *(f"changed or gone: {line}" for line in sorted(listed - lines)),
        *(f"new, so run with --add: {line}" for line in sorted(lines - listed)),
        *library_faults(args.library, lines),
    ]
    print(*faults, f"{len(lines)} facts, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
