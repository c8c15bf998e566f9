import os

import kerf
import numpy as np
import pytest

if "KERF_CUDA_STAND_IN" in os.environ:
    os.environ.update(
        KERF_CUDA_LIBRARY=os.environ["KERF_CUDA_STAND_IN"],
        KERF_NVRTC_LIBRARY=os.environ["KERF_NVRTC_STAND_IN"],
        KERF_CACHE_DIR="",
        KERF_CUDA_KERNELS="own",
    )


@pytest.fixture
def cpu():
    return kerf.Engine()


@pytest.fixture
def gpu():
    if not kerf.Engine.device_count("cuda"):
        pytest.skip("there is no CUDA device, and KERF_CUDA_STAND_IN is not set")
    return kerf.Engine("cuda")


@pytest.fixture
def normal():
    generator = np.random.default_rng(0)
    return lambda *dims: generator.standard_normal(dims, np.float32)


class Layer:
    """y = ReLU(x W), for x of 3 columns and any number of rows up to 64."""

    def __init__(self, weights):
        self.weights = weights
        self.graph = g = kerf.Graph()
        self.x = g.input("f32", [kerf.Size.symbol("rows", 0, 64), 3])
        self.w = g.constant("f32", weights.shape)
        self.product = g.add("MatMul", [self.x, self.w], name="dense")
        self.y = g.add("ReLU", [self.product])

    def compile(self, engines=None, **options):
        constants = {self.w: self.weights}
        return kerf.Executable(
            self.graph, engines, generalised=True, constants=constants, **options
        )

    def check(self, result, x):
        expected = np.maximum(np.asarray(x, np.float64) @ self.weights, 0)
        np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-5, atol=1e-6, strict=False)
        assert np.shape(result) == expected.shape


@pytest.fixture
def layer(normal):
    return Layer(normal(3, 4))
