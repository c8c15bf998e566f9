"""A GPU, alone and beside the CPU. The stand-in for CUDA gives wrong results if a wait is missing."""

import weakref

import kerf
import numpy as np
import pytest


def to_device(array, engine):
    host = kerf.Tensor(kerf.LogicalTensor(0), kerf.Engine(), array)
    tensor = kerf.Tensor.allocate(host.logical, engine)
    engine.stream().copy(tensor, host)
    return tensor


def to_host(tensor):
    host = kerf.Tensor.allocate(tensor.logical, kerf.Engine())
    tensor.engine.stream().copy(host, tensor)
    return host.numpy()


def test_dlpack_orders_the_work_of_different_streams(gpu, layer, normal):
    model, x = layer.compile(gpu), normal(5, 3)
    y = model(to_device(x, gpu), stream=(second := kerf.Stream(gpu)))
    assert y.__dlpack_device__() == (2, 0)
    with pytest.raises(kerf.InvalidArgumentError, match="host memory"):
        y.numpy()
    third = kerf.Stream(gpu)
    y.__dlpack__(stream=third.native)
    host = kerf.Tensor.allocate(y.logical, kerf.Engine())
    third.copy(host, y)
    layer.check(host.numpy(), x)
    second.wait()


def test_a_stream_keeps_what_its_queued_work_reads(gpu, normal):
    x = normal(4)
    alive = weakref.ref(x)
    to_device(x, gpu)
    del x
    assert alive() is not None
    gpu.stream().wait()
    assert alive() is None


def test_a_host_array_is_refused_on_a_gpu(gpu, layer, normal):
    if gpu.device.reads_host_memory:
        pytest.skip("this GPU reads the host's memory")
    with pytest.raises(kerf.InvalidArgumentError, match="on cuda device 0"):
        layer.compile(gpu)(normal(5, 3))


def test_a_kernel_in_python_gets_device_memory_and_the_native_stream(gpu, normal):
    def run(call):
        stream = kerf.Stream(call.outputs[0].engine, call.native_stream)
        stream.copy(call.outputs[0], call.inputs[0])

    kerf.register_op("test.Copy", lambda op: op.inputs, run, engine_kinds="cuda")
    g, x = kerf.Graph(), normal(4)
    g.add("test.Copy", [g.input("f32", [4])])
    assert (to_host(kerf.Executable(g, gpu)(to_device(x, gpu))) == x).all()


def kinds_of(model, layer):
    plan = model.plan([layer.x.with_dims([5, 3])])
    steps = zip(plan.steps, plan.step_engines, strict=True)
    return {engine.kind for step, engine in steps if step.flops}


def test_the_minimum_size_and_pins_choose_the_engine(gpu, cpu, layer, normal):
    x = normal(5, 3)
    small = layer.compile([gpu, cpu], min_partition_flops=0)
    assert kinds_of(small, layer) == {"cuda"}
    layer.check(small(x), x)
    layer.check(to_host(small(to_device(x, gpu))), x)

    pins = {layer.graph.producer(layer.product): kerf.Pin(cpu, "cpu")}
    pinned = layer.compile([gpu, cpu], pins=pins, min_partition_flops=0)
    assert kinds_of(pinned, layer) == {"cpu", "cuda"}
    y = np.empty((5, 4), "f")
    pinned.run(cpu.stream(), {layer.x: to_device(x, gpu)}, {layer.y: y})
    layer.check(y, x)

    copies = pinned.plan([layer.x.with_dims([5, 3])]).explain().copies
    assert (layer.product.id, 80, kerf.EngineKind.cuda) in [
        (copy.tensor_id, copy.nbytes, copy.to_kind) for copy in copies
    ]

    saved = pinned.to_bytes()
    assert "cpu" in kinds_of(kerf.Executable.load(saved, [gpu, cpu]), layer)
    assert kinds_of(kerf.Executable.load(saved, gpu, drop_saved_pins=True), layer) == {"cuda"}


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_a_callback_gets_the_memory_and_stream_of_its_engine(gpu, cpu, where):
    g = kerf.Graph()
    result = kerf.LogicalTensor(100, "f32", [4])
    g.add_op(kerf.Op(101, "Wildcard", [g.input("f32", [4])], [result]))
    kinds = []

    def run(call):
        kinds.append((call.stream.engine.kind, call.inputs[0].engine.kind))
        call.stream.copy(call.outputs[0], call.inputs[0])

    engine = cpu if where == "cpu" else gpu
    model = kerf.Executable(g, [gpu, cpu], run_op=run, callback_engine=engine)
    x = np.arange(4, dtype="f")
    assert (model(x) == x).all() and (to_host(model(to_device(x, gpu))) == x).all()
    assert kinds == [(where, where)] * 2
