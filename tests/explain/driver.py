"""Runs `benchdnn_graph --explain`, and reads what it writes as a JSON parser and Graphviz do.

Usage: driver.py BENCHDNN_GRAPH SOURCE_FOLDER
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

DRIVER, SOURCE = sys.argv[1], Path(sys.argv[2])
HAS_GRAPHVIZ = shutil.which("dot") is not None
SKIPPED = 77
SVG = "{http://www.w3.org/2000/svg}"
MLP = SOURCE / "workloads/small_mlp_f32.json"


class Explain(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def drive(self, case: Path, *flags: str, code: int = 0, path: str | None = None) -> str:
        run = subprocess.run(
            [DRIVER, "--mode=I", *flags, f"--case={case}"],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=os.environ | ({} if path is None else {"PATH": path}),
            check=False,
        )
        self.assertEqual(run.returncode, code, run.stdout + run.stderr)
        return run.stdout + run.stderr

    def with_first_op(self, **changes: object) -> Path:
        graph = json.loads(MLP.read_text())
        graph["graph"][0].update(changes)
        case = self.folder / "case.json"
        case.write_text(json.dumps(graph))
        return case

    def test_every_op_is_explained_and_every_cut_has_a_reason(self) -> None:
        for name in "mobilenet_v2_f32", "bottlenecks_int8", "attention_masked_f32":
            case = SOURCE / f"workloads/{name}.json"
            for flag in "--policy=max", "--policy=fusion", "--compile=exact":
                self.drive(case, flag, "--explain=out.json")
                explained = json.loads((self.folder / "out.json").read_text())
                ops = explained["ops"]
                given = json.loads(case.read_text())["graph"]
                self.assertCountEqual([op["id"] for op in ops], [op["id"] for op in given])
                makers = {port["id"]: op for op in ops for port in op["outputs"]}
                cuts = {
                    (makers[port["id"]]["id"], op["id"])
                    for op in ops
                    for port in op["inputs"]
                    if flag == "--policy=fusion"
                    and makers.get(port["id"], op)["partition"] != op["partition"]
                }
                reasons = [it for it in explained["reasons"] if it["decision"] == "cut"]
                self.assertCountEqual([(it["producer_id"], it["op_id"]) for it in reasons], cuts)

    def test_prints_even_what_it_cannot_run(self) -> None:
        self.assertRegex(self.drive(MLP, "--explain"), r"partition 0: cpu:0.*\n  step 0: ")
        self.assertIn("  ops: MatMul", self.drive(MLP, "--explain", "--mode=L"))
        case = self.with_first_op(kind="Wildcard", attrs={})
        self.assertRegex(self.drive(case, "--explain", code=1), r"(?s)\[wildcard\].*UNIMPLEMENTED")

    def test_refuses_what_it_cannot_write(self) -> None:
        self.assertIn("does not end in", self.drive(MLP, "--explain=out.bmp", code=2))
        flags = "--explain=out.dot", "--policy=max,debug"
        self.assertIn("several cases", self.drive(MLP, *flags, code=2))
        case = self.with_first_op()
        self.assertIn("overwrite", self.drive(case, "--explain=case.json", code=2))
        self.assertIn("cannot write", self.drive(MLP, "--explain=no/out.dot", code=1))
        nowhere = str(self.folder)
        self.assertIn("install Graphviz", self.drive(MLP, "--explain=a.svg", code=1, path=nowhere))
        self.drive(MLP, "--explain=out.dot", path=nowhere)
        self.assertCountEqual(os.listdir(self.folder), ["case.json", "out.dot"])

    @unittest.skipUnless(HAS_GRAPHVIZ, "Graphviz's dot is not on the PATH")
    def test_names_stay_text_in_a_picture(self) -> None:
        name = '<b>"é\\N&amp;</b>]}\\'
        self.drive(self.with_first_op(name=name), "--policy=debug", "--explain=-a $(b).svg")
        picture = ElementTree.parse(self.folder / "-a $(b).svg")
        self.assertIn(name, "".join(text.text or "" for text in picture.iter(f"{SVG}text")))
        clusters = [it for it in picture.iter(f"{SVG}g") if it.get("class") == "cluster"]
        self.assertEqual(len(clusters), len(json.loads(MLP.read_text())["graph"]))

    @unittest.skipUnless(HAS_GRAPHVIZ, "Graphviz's dot is not on the PATH")
    def test_nested_graphs_are_drawn(self) -> None:
        self.drive(SOURCE / "tests/flow/loop.json", "--compile=exact", "--explain=out.svg")
        self.assertIn("body, cpu:0", (self.folder / "out.svg").read_text())


if __name__ == "__main__":
    result = unittest.main(argv=sys.argv[:1], exit=False, verbosity=2).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0)
