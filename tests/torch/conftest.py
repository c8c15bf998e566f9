import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Also fails a test in which a partition falls back to PyTorch unexpectedly."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Kerf leaves")
        yield


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield
