"""compile, explain, record, save and the options."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import kerf.torch
import numpy as np
import pytest
import torch
from torch import nn
from torch_support import (
    add_ten,
    assert_same,
    check,
    compiled,
    ops_in_pytorch,
    packings,
    relative_error,
)


def mlp():
    return nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8))


@pytest.mark.usefixtures("no_grad")
def test_compile_leaves_nothing_for_the_first_calls():
    model, examples = mlp(), [torch.randn(5, 64), torch.randn(40, 64)]
    runs = kerf.torch.compile(model, [(x,) for x in examples])
    before = packings()
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in examples:
            assert_same(runs(x), model(x))
        assert packings() == before
        check(model, torch.randn(9, 64), runs=runs)


@pytest.mark.parametrize("examples", [[torch.ones(2), torch.ones(2)], [(), torch.ones(2)], []])
def test_a_list_that_may_be_the_arguments_of_one_call_is_refused(examples):
    with pytest.raises(kerf.InvalidArgumentError, match="a tuple or a dict for each call"):
        kerf.torch.compile(lambda x, mask=1: x * mask, examples)


def test_compile_warms_the_backward_pass_and_changes_nothing():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x, *, scale):
            x.add_(1)
            return self.norm(x) * scale * torch.rand(4)

    model, example = Model(), {"x": torch.ones(3, 4), "scale": 2}
    state, generator = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    report = kerf.torch.explain(model, example)
    assert [graph.kind for graph in report.graphs] == ["forward", "backward"]
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)
    assert model.norm.weight.grad is None and torch.equal(example["x"], torch.ones(3, 4))


@pytest.mark.usefixtures("no_grad")
def test_compile_restores_an_example_that_is_a_parameter():
    weight = nn.Parameter(torch.ones(3))
    options = {"leave": None, "engines": torch.device("cpu")}
    kerf.torch.compile(lambda x: x.add_(1) * 2, weight, options)
    assert weight.tolist() == [1] * 3


def test_explain_tells_what_ran_where_and_why():
    report = kerf.torch.explain(lambda x: add_ten(x @ x).relu(), torch.randn(4, 4))
    (graph,) = report.graphs
    assert [(op.op, op.partition) for op in graph.ops] == [
        ("aten.mm.default", 0),
        ("kerf_test.add_ten.default", None),
        ("aten.relu.default", 1),
    ]
    assert (report.op_count, report.kerf_op_count) == (3, 2)
    assert graph.ops[1].source.startswith(__file__)
    assert [(op.kind, op.name) for op in graph.partitions[0].explanation.ops] == [("MatMul", "mm")]
    assert "2 of 3 ATen ops ran in Kerf (66.7%)" in str(report)
    assert f"kerf_test.add_ten.default at {graph.ops[1].source}: Kerf has no such op" in str(report)


def test_record_counts_the_calls_within_it():
    runs, x = compiled(lambda x: x + 1), torch.ones(3)
    runs(x)
    with kerf.torch.record() as report:
        runs(x), runs(x)
    runs(x)
    assert [graph.calls for graph in report.graphs] == [2]


@pytest.mark.usefixtures("no_grad")
@pytest.mark.parametrize("name", ["aten.gelu", "aten::gelu.default", "gelu", [torch.ops.aten.gelu]])
def test_leave(name):
    assert ops_in_pytorch(check(mlp(), torch.randn(3, 64), leave=name)) == ["aten.gelu.default"]


@pytest.mark.usefixtures("no_grad")
def test_leave_takes_every_name_that_a_report_shows():
    layers = nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.Upsample(scale_factor=2), nn.LayerNorm(4)
    model, x = nn.Sequential(*layers).eval(), torch.randn(1, 2, 2, 2)

    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (model(x).softmax(-1),))

    names = {op.op for graph in check(function, x).graphs for op in graph.ops}
    assert "cond" in names and check(function, x, leave=names).kerf_op_count == 0


def test_a_mode_of_inductor_is_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="Kerf ignores it"):
        torch.compile(lambda x: x + 1, backend="kerf", mode="max-autotune")(torch.ones(2))


def test_all_that_looks_public_is():
    assert {name for name in dir(kerf.torch) if name[0] != "_"} == set(kerf.torch.__all__)


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).resolve().parents[2] / "doc/pytorch.md").read_text()
    Path("manual.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    assert runpy.run_path("manual.py")["report"].share_in_kerf == 1
    assert kerf.Executable.load("model.kerf")(torch.ones(3, 64)).shape == (3, 8)


def test_min_partition_ops():
    report = check(
        lambda x: add_ten(x.sin().t().cos()).exp(), torch.randn(3, 4), min_partition_ops=2
    )
    assert ops_in_pytorch(report) == ["kerf_test.add_ten.default", "aten.exp.default"]
    assert "1 of min_partition_ops = 2" in str(report)


@pytest.mark.usefixtures("no_grad")
def test_precision(tmp_path):
    model, x, options = mlp(), torch.randn(32, 64), kerf.torch.Options(precision=torch.bfloat16)
    assert relative_error(kerf.torch.compile(model, x, options)(x), model(x)) < 2**-6
    kerf.torch.save(model, x, tmp_path / "model.kerf", options)
    assert '"fpmath_mode":"bf16"' in kerf.SavedModel(tmp_path / "model.kerf").graph().to_json()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"precison": "bf16"}, "'precison' is no option"),
        ({"precision": "half"}, "'half' is no precision"),
        ({"precision": torch.float64}, "torch.float64 is no precision"),
        ({"leave": "aten.linear"}, "cannot take aten.linear"),
        ({"leave": torch.ops.aten.softmax}, "cannot take aten.softmax"),
        ({"leave": "aten.max.other"}, "cannot take aten.max.other"),
        ({"leave": "aten.hardshrink"}, "cannot take aten.hardshrink"),
        ({"leave": "aten.relu_"}, "cannot take aten.relu_"),
        ({"engines": ["tpu"]}, "'tpu' is no EngineKind"),
        ({"engines": "cpu:first"}, "is no engine"),
        ({"leave": ["aten.no_such_op"]}, "is no operator"),
        ({"min_partition_ops": -1}, "whole number"),
        ({"constant_weights": "no"}, "must be True, False or None"),
        ({"leave": nn.functional.gelu}, "is no operator"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(kerf.InvalidArgumentError, match=message):
        kerf.torch.compile(mlp(), torch.randn(3, 64), options)


class Scorer(nn.Module):
    """Its outputs are in another order than it computes them, and it ignores an argument."""

    def __init__(self):
        super().__init__()
        self.mlp, self.shift = mlp(), torch.randn(8)

    def forward(self, x, ignored, bias):
        hidden = self.mlp(x) + self.shift + bias * torch.tensor([2.0] * 8)
        return {"scores": hidden.softmax(-1), "hidden": hidden.t()}


@pytest.mark.usefixtures("no_grad")
def test_a_saved_model_keeps_its_order_and_takes_other_sizes(tmp_path):
    def example(rows):
        return torch.randn(rows, 64), torch.zeros(2), torch.randn(8)

    model = Scorer()
    kerf.torch.save(model, [example(1), example(5)], tmp_path / "model.kerf")
    loaded = kerf.Executable.load(tmp_path / "model.kerf")
    for rows in 1, 5, 12:
        arguments = example(rows)
        torch.testing.assert_close(loaded(*arguments), tuple(model(*arguments).values()))


@pytest.mark.usefixtures("no_grad")
def test_a_saved_model_writes_its_arguments(tmp_path):
    class Accumulate(nn.Module):
        def forward(self, total, x):
            return total.add_(x).sum()

    total, x = torch.ones(4), torch.full((4,), 2.0)
    kerf.torch.save(Accumulate(), (total, x), tmp_path / "model.kerf")
    assert kerf.Executable.load(tmp_path / "model.kerf")(total, x) == 12
    assert total.tolist() == [3] * 4


@pytest.mark.usefixtures("no_grad")
def test_a_saved_loop_gives_its_results_first(tmp_path):
    class Doubling(nn.Module):
        def forward(self, x):
            start = torch.zeros((), dtype=torch.int64), x
            return torch.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), start)[1]

    kerf.torch.save(Doubling(), torch.ones(2), tmp_path / "model.kerf")
    assert kerf.Executable.load(tmp_path / "model.kerf")(torch.ones(2))[0].tolist() == [8, 8]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def saved(function, examples, folder):
    kerf.torch.save(Function(function), examples, folder / "model.kerf")
    return kerf.Executable.load(folder / "model.kerf")


def calls_with(*shapes):
    return [(torch.ones(shape),) for shape in shapes]


def test_an_example_may_give_one_tensor_for_two_inputs(tmp_path):
    x = torch.ones(2)
    assert saved(lambda a, b: a - 2 * b, (x, x), tmp_path)(x, x * 3).tolist() == [-5, -5]


@pytest.mark.parametrize(
    "condition, lowest, highest",
    [(lambda n: n > 4, 5, None), (lambda n: n < 20, 2, 19), (lambda n: n // 2 != 1, 4, None)],
)
def test_a_saved_model_refuses_sizes_that_take_another_branch(condition, lowest, highest, tmp_path):
    examples = calls_with(6, 8)
    loaded = saved(lambda x: x * (2 if condition(x.shape[0]) else 3), examples, tmp_path)
    assert list(loaded.symbols.values()) == [(lowest, highest)]
    assert loaded(torch.ones(lowest)).tolist() == [2] * lowest
    with pytest.raises(kerf.InvalidShapeError, match="outside its range"):
        loaded(torch.ones(highest + 1 if highest else lowest - 1))


@pytest.mark.parametrize(
    "function, examples, message",
    [
        (lambda x: x * (3 if x.shape[0] % 2 else 2), calls_with(6, 8), "depends on"),
        (lambda x: x * (2 if x.shape[0] > 1 else 3), calls_with(1, 8), "other code"),
        (lambda x: x.squeeze().sum(0), calls_with((1, 3), (8, 3)), "other code"),
        (torch.mul, [(torch.ones(2), 2), (torch.ones(3), 3)], "differ only in their tensors"),
    ],
)
def test_examples_that_one_graph_cannot_serve_are_refused(function, examples, message, tmp_path):
    with pytest.raises(kerf.Error, match=message):
        saved(function, examples, tmp_path)


def test_saving_names_what_needs_pytorch(tmp_path):
    class Model(nn.Module):
        def forward(self, x):
            return add_ten(x)

    with pytest.raises(
        kerf.UnsupportedError, match="1 kerf_test.add_ten.default: Kerf has no such"
    ):
        kerf.torch.save(Model(), torch.ones(3), tmp_path / "model.kerf")
    with pytest.raises(kerf.UnsupportedError, match="writes into"):
        kerf.torch.save(nn.BatchNorm1d(3), torch.randn(4, 3), tmp_path / "model.kerf")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("no_grad")
def test_a_c_program_runs_a_saved_model(tmp_path):
    program = os.environ.get("KERF_RUN_MODEL")
    if not program:
        pytest.skip("KERF_RUN_MODEL does not name the program of examples/run_model.c")
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 5)
    )
    x = torch.randn(2, 3, 8, 8)
    kerf.torch.save(model.eval(), x, tmp_path / "model.kerf")
    x.numpy().tofile(tmp_path / "input")
    subprocess.run([program, "model.kerf", "input", "output"], cwd=tmp_path, check=True)
    got = torch.from_numpy(np.fromfile(tmp_path / "output", np.float32))
    assert_same(got.view(2, 5), model(x))
