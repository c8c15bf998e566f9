"""Python code that the library calls, and threads."""

import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import kerf
import numpy as np
import pytest


def with_wildcard(run_op, described=True, **options):
    """y = f(x x) + 1 x, where f is the caller's."""
    g = kerf.Graph()
    x = g.input("f32", [4])
    result = kerf.LogicalTensor(100, "f32", [4] if described else None)
    g.add_op(kerf.Op(101, "Wildcard", [g.add("Square", [x])], [result], name="f"))
    g.add("Add", [result, x])
    return kerf.Executable(g, run_op=run_op, **options)


def reverse(call):
    call.outputs[0].numpy()[:] = call.inputs[0].numpy()[::-1]


X = np.arange(4, dtype="f")
Y = [9, 5, 3, 3]


def test_a_callback_runs_what_no_back_end_takes():
    calls = []

    def run(call):
        calls.append((call.op_id, call.op_name, call.context, call.inputs[0].writable))
        reverse(call)

    model = with_wildcard(run, described=False, infer_op=lambda op: op.inputs)
    assert model(X, context="mine").tolist() == Y
    assert calls == [(101, "f", "mine", False)]


def test_a_callbacks_exception_comes_out_unchanged_and_names_the_op():
    failures = [KeyboardInterrupt(), KeyError("lost")]

    def run(call):
        if failures:
            raise failures.pop()
        reverse(call)

    model = with_wildcard(run)
    with pytest.raises(KeyError, match=r"lost(.|\n)*op 101"):
        model(X)
    with pytest.raises(KeyboardInterrupt):
        model(X)
    assert model(X).tolist() == Y


def test_a_callback_cannot_keep_the_librarys_memory():
    kept = []
    with_wildcard(lambda call: kept.append(call.inputs[0]))(X)
    with pytest.raises(kerf.InvalidArgumentError, match="no data"):
        kept[0].numpy()
    with pytest.raises(kerf.InvalidArgumentError, match="kept an array"):
        with_wildcard(lambda call: kept.append(call.inputs[0].numpy()))(X)


def test_a_callback_may_run_another_model_on_its_stream():
    inner = with_wildcard(reverse)

    def run(call):
        ports = {inner.inputs[0]: call.inputs[0]}, {inner.outputs[0]: call.outputs[0]}
        inner.run(call.stream, *ports)

    assert with_wildcard(run)(X).tolist() == [81, 18, 7, 12]


def test_threads_share_an_executable(layer, normal):
    model = layer.compile()
    inputs = [normal(1 + i % 5, 3) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            layer.check(y, x)


def test_a_stream_refuses_a_second_thread(cpu):
    stream = kerf.Stream(cpu)

    def run(call):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(stream.wait).result()

    with pytest.raises(kerf.InvalidArgumentError, match="one thread at a time"):
        with_wildcard(run)(X, stream=stream)


def test_another_thread_runs_python_during_a_run():
    g = kerf.Graph()
    flag, spins = g.input("f32", []), g.input("f32", [])
    g.add_while(
        [spins],
        lambda test, now: test.add("Less", [now[0], flag]),
        lambda body, now: body.add("Add", [now[0], body.add("Exp", [spins])]),
    )
    call = kerf.Executable(g).bind()
    limit, zero, count = np.array(1e7, "f"), np.array(0, "f"), np.array(-1, "f")
    started = threading.Event()

    def stop():
        started.wait()
        limit[()] = 0

    stopper, interval = threading.Thread(target=stop), sys.getswitchinterval()
    addresses = [limit.ctypes.data, zero.ctypes.data], [count.ctypes.data]
    stopper.start()
    sys.setswitchinterval(1000)  # only a call that gives up the GIL now lets the other thread in
    try:
        started.set()
        call(*addresses)
    finally:
        sys.setswitchinterval(interval)
    stopper.join()
    assert 0 <= count < 1e7


def test_python_exits_while_a_daemon_thread_is_in_a_run():
    script = """
import threading, numpy as np, kerf
g = kerf.Graph()
g.add("Exp", [g.input("f32", [64])])
model, running = kerf.Executable(g), threading.Event()
def work():
    while True:
        model(np.ones(64, "f"))
        running.set()
threading.Thread(target=work, daemon=True).start()
running.wait()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_a_custom_op_has_a_shape_rule_attributes_and_a_kernel():
    def infer(op):
        if op.inputs[0].rank != 1:
            raise kerf.InvalidShapeError("it takes a vector")
        return [op.inputs[0].with_dims([op.attrs["times"] * op.inputs[0].shape[0]])]

    def run(call):
        attrs = call.subgraph.ops[0].attrs
        call.outputs[0].numpy()[:] = np.tile(call.inputs[0], attrs["times"]) * attrs["scale"]

    kerf.register_op("test.Tile", infer, run, attrs={"times": int, "scale": 2.0})
    g = kerf.Graph()
    x = g.input("f32", [2])
    with pytest.raises(kerf.InvalidOpError, match="times"):
        g.add("test.Tile", [x])
    with pytest.raises(kerf.InvalidShapeError, match=r"a vector(.|\n)*test.Tile"):
        g.add("test.Tile", [g.input("f32", [])], {"times": 1})
    assert g.add("Square", [g.add("test.Tile", [x], {"times": 2})]).shape == (4,)
    model = kerf.Executable.load(kerf.Executable(g).to_bytes())
    assert model(X[1:3]).tolist() == [4, 16, 4, 16]
    with pytest.raises(kerf.Error, match="test.Tile"):
        kerf.register_op("test.Tile", infer, run)


def test_a_back_end_is_loaded_and_attached(cpu, layer, normal):
    if "KERF_EXAMPLE_BACKEND" not in os.environ:
        pytest.skip("KERF_EXAMPLE_BACKEND does not name the example's library")
    cpu.stream()  # which is older than the back end
    cpu.attach(kerf.Backend.load(os.environ["KERF_EXAMPLE_BACKEND"]))
    model, x = layer.compile(cpu), normal(5, 3)
    assert [part.backend for part in model.partitions] == ["example"]
    layer.check(model(x), x)
    assert kerf.SavedModel(model.to_bytes()).backends == {"example": "1"}


class Dense:
    """A back end's compile function, whose kernel packs the weights transposed."""

    def __init__(self):
        self.restored, self.packs = [], 0

    def __call__(self, match):
        self.restored.append(match.saved)
        return kerf.Kernel(
            self.run,
            name="dense",
            workspace_bytes=match.outputs[0].nbytes,
            pack=self.pack,
            packed_bytes=match.inputs[1].nbytes,
            packed_format="transposed",
            save=lambda: b"tuned\0",
        )

    def pack(self, call):
        self.packs += 1
        call.packed.numpy().view("f")[:] = call.inputs[1].numpy().T.ravel()

    def run(self, call):
        x, y = call.inputs[0].numpy(), call.outputs[0].numpy()
        product = call.workspace.numpy().view("f").reshape(y.shape)
        np.matmul(x, call.packed.numpy().view("f").reshape(-1, x.shape[1]).T, out=product)
        np.maximum(product, 0, out=y)


def test_a_back_end_in_python_packs_saves_and_is_released(layer, normal):
    cpu, dense, x = kerf.Engine(), Dense(), normal(5, 3)
    cpu.attach(kerf.Backend("mine", dense, patterns=[kerf.Pattern("dense", "ReLU(MatMul(x, w))")]))
    model = layer.compile(cpu)
    for _ in range(2):
        layer.check(model(x), x)
    assert dense.packs == 1
    layer.check(kerf.Executable.load(model.to_bytes(), cpu)(x), x)
    assert dense.restored == [None, b"tuned\0"]
    alive = weakref.ref(dense)
    del cpu, model, dense
    assert alive() is None


@pytest.mark.parametrize("declines", [lambda _: "no", lambda _: 1 / 0, lambda _: False])
def test_what_a_back_end_declines_goes_to_the_engine(cpu, layer, declines):
    pattern = kerf.Pattern("dense", "ReLU(MatMul(x, w))", declines=declines)
    cpu.attach(kerf.Backend("mine", Dense(), patterns=[pattern], declines=declines))
    assert [part.backend for part in layer.graph.partition(cpu)] == ["cpu"]


def test_a_pass_in_python_rewrites_the_graph(cpu, layer, normal):
    kept = []

    def relu_to_abs(graph, rewrite):
        kept.append(rewrite)
        for op in graph.ops:
            if op.kind == "ReLU":
                rewrite.remove_op(op.id)
                rewrite.add_op(kerf.Op(rewrite.new_id(), "Abs", op.inputs, op.outputs))

    passes = [kerf.Pass("relu_to_abs", "original", relu_to_abs)]
    cpu.attach(kerf.Backend("mine", Dense(), passes=passes))
    x = normal(5, 3)
    np.testing.assert_allclose(layer.compile(cpu)(x), np.abs(x @ layer.weights), 1e-4)
    with pytest.raises(kerf.InvalidArgumentError):
        kept[0].new_id()
