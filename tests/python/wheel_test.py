"""Builds the wheel, installs it away from the checkout, and uses it as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

RUN = """
import numpy as np
g = kerf.Graph()
x, w = g.input("f32", [1, 16, 16, 8]), g.constant("f32", [3, 3, 8, 8])
window = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0]}
g.add("Convolution", [x, w], window)
model = kerf.Executable(g, constants={w: np.ones(w.shape, "f")})
assert np.allclose(model(np.ones(x.shape, "f")), 72)
assert all(folder.startswith(sys.argv[1]) for folder in kerf.__path__), kerf.__path__
"""
COMPILE = """
layer, x = torch.nn.Linear(8, 8), torch.randn(4, 8)
with torch.no_grad():
    torch.testing.assert_close(torch.compile(layer, backend="kerf")(x), layer(x))
assert "kerf.torch" in sys.modules
"""
LIST_LIBRARIES = """
print(*{line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}, sep="\\n")
"""
SCRIPTS = {
    "without_torch": "sys.modules['torch'] = None\nimport kerf" + RUN,
    "torch_first": "import torch, kerf" + RUN,
    "kerf_first": "import kerf" + RUN + "import torch" + COMPILE,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if "KERF_WHEEL_BUILD" not in os.environ:
        pytest.skip("ctest gives the options with which the wheel is built from the cache")
    build, site = os.environ["KERF_WHEEL_BUILD"], tmp_path_factory.mktemp("site")
    options = ["--no-build-isolation", "--no-deps", f"--config-settings=build-dir={build}"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        command = [sys.executable, "-m", "pip", "install", *options, "--target", site, ROOT]
        subprocess.run(command, env=environment, check=True)
    finally:
        shutil.rmtree(build, ignore_errors=True)
    return site


def test_the_wheel_is_typed(site):
    assert (site / "kerf/py.typed").exists() and (site / "kerf/_native.pyi").exists()


@pytest.mark.parametrize("order", SCRIPTS)
def test_it_runs_on_its_own_libraries_and_one_openmp(site, order):
    script = "import sys\n" + SCRIPTS[order] + LIST_LIBRARIES
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-c", script, site]
    output = subprocess.check_output(command, env=environment, cwd=site.parent, text=True)
    loaded = [Path(line) for line in output.splitlines()]

    (openmp,) = (path for path in loaded if path.name.startswith("libgomp"))
    assert openmp.parent.parent.name == ("kerf" if order == "without_torch" else "torch")
    assert len([path for path in loaded if path.name.startswith("libstdc++")]) == 1
    assert not [path for path in loaded if path.is_relative_to(ROOT / ".deps")]
    assert all(path.is_relative_to(site) for path in loaded if path.name.startswith("libkerf"))
