"""Graphs, partitions, executables and saved models."""

import ctypes
import enum
import json
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import kerf
import numpy as np
import pytest
from kerf import _enums, _native

ROOT = Path(__file__).resolve().parents[2]
HEADERS = "".join(path.read_text() for path in sorted((ROOT / "include/kerf").rglob("*.h")))


def test_every_function_of_the_c_api_is_bound():
    sources = "".join(path.read_text() for path in (ROOT / "python/native").iterdir())
    declared = set(re.findall(r"KERF_API [^(]*\b(kerf_\w+)\(", HEADERS))
    done_another_way = {
        "kerf_backend_entry",
        "kerf_decision_name",
        "kerf_op_find_attr",
        "kerf_op_set_attr",
        "kerf_rule_name",
        "kerf_stage_name",
        "kerf_status_name",
    }
    assert declared - set(re.findall(r"\w+", sources)) == done_another_way


ENUMS = [kind for kind in vars(_enums).values() if isinstance(kind, enum.EnumType)]


@pytest.mark.parametrize("kind", [kerf.Status, *filter(len, ENUMS)])
def test_an_enum_is_that_of_the_header(kind):
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()
    body = re.search(rf"typedef enum kerf_(?:op_)?{name} {{(.*?)}}", HEADERS, re.DOTALL)[1]
    declared = {int(value): word for word, value in re.findall(r"(KERF_\w+) = (\d+),", body)}
    assert sorted(declared) == list(range(len(kind)))
    assert all(declared[number].endswith("_" + item.upper()) for number, item in enumerate(kind))


def test_a_member_equals_its_name():
    tensor = kerf.LogicalTensor(0, kerf.DataType.bf16)
    assert tensor.dtype == "bf16" and tensor.dtype in {"bf16"} and tensor.layout != tensor.property


def test_all_that_looks_public_is():
    assert {name for name in dir(kerf) if name[0] != "_"} - {"torch"} == set(kerf.__all__)


def test_the_stub_is_current(tmp_path):
    written = tmp_path / "_native.pyi"
    command = [sys.executable, "-m", "nanobind.stubgen", "-q", "-i", ".", "-m", "_native"]
    subprocess.run([*command, "-o", written], cwd=Path(_native.__file__).parent, check=True)
    kept = ROOT / "python/kerf/_native.pyi"
    assert kept.read_text() == written.read_text(), "build the target kerf_python_stub"


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "doc/python.md").read_text(), re.DOTALL)
    assert blocks
    Path("manual.py").write_text("\n".join(blocks))
    runpy.run_path("manual.py")


def test_a_logical_tensor_is_a_value():
    rows = kerf.Size.symbol("rows", 1, 8)
    tensor = kerf.LogicalTensor(7, "bf16", [2 * rows + 1, None, 3], property="constant")
    assert pickle.loads(pickle.dumps(tensor)) == tensor != tensor.with_id(8)
    assert tensor.dims == (2 * rows + 1, None, 3) and tensor.strides is None
    assert tensor.with_dims([2, 3], [8, 1]).nbytes == 22
    assert kerf.LogicalTensor(0, "f32", ()).shape == () and kerf.LogicalTensor(0).rank is None
    assert kerf.Size.from_text("7/2") == 3


@pytest.mark.parametrize(
    ("error", "words", "act"),
    [
        (kerf.InvalidOpError, "'Nope'", lambda g, x: g.add("Nope", [x])),
        (kerf.InvalidOpError, "axis", lambda g, x: g.add("SoftMax", [x], {"axis": object()})),
        (kerf.InvalidOpError, "axis", lambda g, x: g.add("SoftMax", [x], {"axis": 2**70})),
        (kerf.InvalidShapeError, "MatMul", lambda g, x: g.add("MatMul", [x, x])),
        (kerf.InvalidShapeError, "13", lambda g, x: g.input("f32", [1] * 13)),
        (kerf.InvalidShapeError, "strides", lambda g, x: g.input("f32", [1, 2], [1])),
        (kerf.InvalidShapeError, "64 bits", lambda g, x: g.input("f32", [2**70])),
        (kerf.InvalidArgumentError, "choices are", lambda g, x: g.input("float", [1])),
        (kerf.InvalidArgumentError, "ndarray", lambda g, x: g.add("ReLU", [np.ones(1)])),
        (kerf.InvalidArgumentError, "Engine", lambda g, x: kerf.Executable(g, "cpu")),
        (kerf.InvalidArgumentError, "float64", lambda g, x: g.input(np.float64, [1])),
        (kerf.InvalidArgumentError, "its id", lambda g, x: g.mark_output("x")),
        (kerf.InvalidArgumentError, "op's id", lambda g, x: kerf.Executable(g, pins={x: "cpu"})),
        (kerf.InvalidArgumentError, "ndarray", lambda g, x: kerf.Executable(g, inputs=[np.eye(1)])),
        (kerf.InvalidArgumentError, "list", lambda g, x: kerf.Executable(g, constants=[np.eye(1)])),
        (kerf.InvalidArgumentError, "negative", lambda g, x: kerf.Executable(g, cache_bytes=-1)),
        (kerf.InvalidArgumentError, "this int", lambda g, x: kerf.Tensor(x, kerf.Engine(), 4)),
        (kerf.InvalidArgumentError, "itself", lambda g, x: kerf.invalidate_constants(np.eye(1), 4)),
        (kerf.InvalidFormatError, "", lambda g, x: kerf.Graph.from_json("{")),
        (kerf.InvalidFormatError, "", lambda g, x: kerf.SavedModel(b"no model" * 20)),
        (kerf.FileError, "absent.kerf", lambda g, x: kerf.SavedModel("absent.kerf")),
        (kerf.FileError, "absent.so", lambda g, x: kerf.Backend.load("absent.so")),
    ],
)
def test_a_failure_is_an_exception_that_names_the_cause(error, words, act):
    g = kerf.Graph()
    with pytest.raises(error, match=words or ".") as raised:
        act(g, g.input("f32", [2, 3]))
    assert type(pickle.loads(pickle.dumps(raised.value))) is error
    assert g.ops == []


def test_a_graph_tells_its_ops_and_survives_json(layer):
    product, relu = kerf.Graph.from_json(layer.graph.to_json()).ops
    assert (product.kind, product.name, relu.kind) == ("MatMul", "dense", "ReLU")
    assert product.attrs["transpose_a"] is False and product.inputs[0].dims == layer.x.dims
    assert layer.graph.producer(layer.y) == relu.id
    assert [op.kind for op in layer.graph.extract_graph([relu.id]).ops] == ["ReLU"]


def test_a_framework_loops_over_partitions(cpu, normal):
    g = kerf.Graph()
    x = g.input("f32", [2, 3])
    ours = kerf.LogicalTensor(100, "f32", [2, 3])
    g.add_op(kerf.Op(101, "Wildcard", [g.add("Exp", [x])], [ours], name="cumsum"))
    y = g.add("Add", [ours, x])

    values = {x.id: normal(2, 3)}
    stream, profile = kerf.Stream(cpu), kerf.Profile(cpu)
    partitions = g.partition(cpu)
    for part in partitions:
        if not part.supported:
            values[ours.id] = values[part.inputs[0].id].cumsum(1)
            continue
        compiled = part.compile(cpu)
        outputs = {port.id: np.empty(port.shape, "f") for port in compiled.outputs}
        inputs = {port: values[port.id] for port in compiled.inputs}
        scratch = np.empty(compiled.scratch_bytes, np.uint8)
        compiled.execute(stream, inputs, outputs, scratch=scratch, profile=profile)
        values |= outputs
        assert compiled.kernel_kind == kerf.KernelKind.fused
        assert compiled.steps[0].op_ids == part.op_ids == [op.id for op in part.ops]

    assert [part.supported for part in partitions] == [True, False, True]
    assert [record.execution for record in profile.records] == [0, 1]
    np.testing.assert_allclose(values[y.id], np.exp(values[x.id]).cumsum(1) + values[x.id], 1e-5)


def test_one_executable_runs_many_shapes(layer, normal):
    model = layer.compile(taps={"product": layer.product})
    assert model.symbols == {"rows": (0, 64)}
    for rows in (0, 1, 7, 1):
        x = normal(rows, 3)
        layer.check(model(x), x)
    assert model.cache_info.entry_count == 3
    y, product = model({layer.x: x}, taps="product")
    np.testing.assert_array_equal(np.maximum(product, 0), y)
    assert product.min() < 0
    with pytest.raises(kerf.InvalidShapeError, match="rows is 65"):
        model(normal(65, 3))


def test_a_cache_of_no_bytes_keeps_only_the_last_plan(layer, normal):
    model = layer.compile(cache_bytes=0)
    for rows in (1, 2, 3):
        model(normal(rows, 3))
    assert model.cache_info.entry_count == 1


def test_a_bound_call_takes_addresses(layer, normal):
    call = layer.compile().bind([layer.x.with_dims([5, 3])])
    x, y = normal(5, 3), np.empty(call.outputs[0].shape, "f")
    with pytest.raises(kerf.InvalidArgumentError, match="1 inputs and 1 outputs"):
        call([x.ctypes.data], [])
    with pytest.raises(kerf.InvalidArgumentError):
        call([x.ctypes.data], [0])
    call([x.ctypes.data], [y.ctypes.data])
    layer.check(y, x)


def test_constants_are_copied_unless_borrowed(layer, normal):
    x = normal(32, 3)
    copied, borrowed = layer.compile(), layer.compile(borrow_constants=True)
    before = borrowed(x)
    layer.weights *= -1
    kerf.invalidate_constants(layer.weights)
    np.testing.assert_array_equal(copied(x), before)
    layer.check(borrowed(x), x)


def test_a_new_constant_at_a_freed_address_is_not_taken_for_the_old(normal):
    g = kerf.Graph()
    g.add("Add", [g.input("f32", [4]), g.add("Square", [g.constant("f32", [4])])])
    model = kerf.Executable(g)
    for value in range(8):
        assert (model(np.zeros(4, "f"), np.full(4, value, "f")) == value**2).all()


def test_control_flow_and_state():
    g = kerf.Graph()
    total, limit, flag = g.input("f32", []), g.input("f32", []), g.input("boolean", [])
    (doubled,) = g.add_while(
        [total],
        lambda test, now: test.add("Less", [now[0], limit]),
        lambda body, now: body.add("Add", [now[0], now[0]]),
    )
    (chosen,) = g.add_if(flag, lambda then: then.add("Square", [doubled]), lambda _: doubled)
    g.assign(total, chosen)
    model, state = kerf.Executable(g), np.array(3, "f")
    assert model(state, 20.0, False) == () and state == 24
    assert model(state, 20.0, True) == () and state == 576
    assert [info.tensor_id for info in model.plan().states] == [total.id]
    state.flags.writeable = False
    with pytest.raises(kerf.InvalidArgumentError, match="read-only"):
        model(state, 20.0, True)


def test_a_model_is_saved_and_loaded(layer, normal, tmp_path):
    model, x = layer.compile(), normal(2, 3)
    model.save(tmp_path / "größe.kerf")
    for source in (tmp_path / "größe.kerf", model.to_bytes(portable_only=True)):
        layer.check(kerf.Executable.load(source)(x), x)
    opened = kerf.SavedModel(tmp_path / "größe.kerf", mode="copy")
    layer.check(kerf.Executable.load(opened, engines=[kerf.Engine()])(x), x)
    weights = kerf.SavedModel(model.to_bytes()).constants[0].numpy()
    np.testing.assert_array_equal(weights, layer.weights)
    assert not weights.flags.writeable


def test_passes_are_listed_switched_off_and_dumped(cpu, layer, tmp_path):
    assert len(layer.graph.partition(cpu, "fusion")) == 1
    for each in cpu.passes:
        if each.is_pattern:
            layer.graph.disable_pass(each.name)
    assert len(layer.graph.partition(cpu, "fusion")) == 2
    layer.graph.set_dump_folder(tmp_path)
    layer.compile(cpu)
    assert list(tmp_path.iterdir())


def test_an_explanation_tells_what_runs_where_and_why(cpu, layer):
    g = layer.graph
    g.add_op(kerf.Op(101, "Wildcard", [layer.y], [kerf.LogicalTensor(100, "f32", [1])], name="é"))
    plan = layer.compile(run_op=print).plan([layer.x.with_dims([5, 3])])
    whole, parts = plan.explain(), kerf.Explanation.from_partitions(g.partition(cpu))
    for report in (whole, parts):
        assert [part.runner for part in report.partitions] == ["backend", "caller"]
        assert [(op.name, op.partition) for op in report.ops] == [("dense", 0), ("", 0), ("é", 1)]
        assert (101, kerf.Rule.wildcard) in [(why.op_id, why.rule) for why in report.reasons]
        assert "é" in str(report) and report.to_dot().startswith("digraph")
        assert len(json.loads(report.to_json())["partitions"]) == 2
    assert whole.partitions[0].steps == plan.steps[:-1]
    assert (whole.ops[0].fate, parts.ops[0].fate) == (kerf.Fate.in_step, kerf.Fate.not_compiled)


def test_an_allocator_gets_back_all_that_it_gave(layer, normal):
    class Counting:
        def __init__(self):
            self.blocks, self.count = {}, 0

        def allocate(self, nbytes, alignment):
            block = ctypes.create_string_buffer(nbytes + alignment)
            address = -(-ctypes.addressof(block) // alignment) * alignment
            self.blocks[address] = block
            self.count += 1
            return address

        def deallocate(self, address, nbytes):
            del self.blocks[address]

    allocator, x = Counting(), normal(4, 3)
    y = layer.compile(kerf.Engine(allocator=allocator))(x)
    layer.check(y, x)
    assert y.ctypes.data in allocator.blocks
    del y
    assert allocator.count > 1 and not allocator.blocks
