"""The CUDA engine, on a GPU or on the stand-in, for which PyTorch can make no tensors."""

import os
import types

import kerf.torch
import pytest
import torch
from kerf.torch._devices import Place
from kerf.torch._options import Settings
from torch_support import check, partitions_of

if "KERF_CUDA_STAND_IN" in os.environ and not torch.cuda.is_available():
    os.environ.update(
        KERF_CUDA_LIBRARY=os.environ["KERF_CUDA_STAND_IN"],
        KERF_NVRTC_LIBRARY=os.environ["KERF_NVRTC_STAND_IN"],
        KERF_CACHE_DIR="",
        KERF_CUDA_KERNELS="own",
    )


@pytest.fixture(autouse=True)
def needs_cuda(no_grad):
    if not kerf.Engine.device_count("cuda"):
        pytest.skip("there is no CUDA device, and KERF_CUDA_STAND_IN is not set")


def test_cpu_tensors_go_to_a_gpu_if_the_work_is_large_enough():
    model, x = torch.nn.Linear(8, 4), torch.randn(3, 8)
    assert partitions_of(check(model, x, engines=["cuda", "cpu"]))[0].engines == ("cpu:0",)

    runs = kerf.torch.compile(model, x, {"engines": "cuda:0", "min_partition_flops": 0})
    assert "cuda:0" in partitions_of(check(model, x, runs=runs))[0].engines
    model.weight.mul_(2)
    check(model, x, runs=runs)


def test_work_goes_on_the_current_stream(monkeypatch):
    place = Place(torch.device("cuda", 0), Settings(None))
    streams = [kerf.Stream(place.home), kerf.Stream(place.home)]
    for stream in streams:
        current = types.SimpleNamespace(cuda_stream=stream.native)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device, it=current: it)
        assert place.stream().native == stream.native


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
def test_cuda_tensors():
    model = torch.nn.Sequential(torch.nn.Embedding(9, 8), torch.nn.Linear(8, 4)).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        report = check(model, torch.randint(9, (3,), device="cuda"))
    assert report.share_in_kerf == 1 and partitions_of(report)[0].engines == ("cuda:0",)
