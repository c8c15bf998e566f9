"""A GPU, alone and beside the CPU. The stand-in for CUDA gives wrong results if a wait is missing."""

import weakref

import kerf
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
