"""What the tests of the PyTorch back end share."""

import kerf.torch
import torch
from torch.utils import _pytree as pytree


def compiled(model, *, dynamic=None, fullgraph=True, **options):
    return torch.compile(
        model, backend=kerf.torch.backend, dynamic=dynamic, fullgraph=fullgraph, options=options
    )


def relative_error(got, expected):
    return float((got.double() - expected.double()).norm() / expected.double().norm())


def assert_same(got, expected):
    """In values, types and strides."""
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)
    for a, b in zip(pytree.tree_leaves(got), pytree.tree_leaves(expected), strict=True):
        if isinstance(a, torch.Tensor):
            assert strides_of(a) == strides_of(b)


def strides_of(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def sharing_of(tensors):
    """For each, the first that has the same memory, and where it begins in that."""
    memories = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [
        (memories.index(at), t.storage_offset()) for at, t in zip(memories, tensors, strict=True)
    ]


def check(function, *arguments, runs=None, **options):
    """Compares one call with eager's, also in what it does to its arguments. Gives the report."""
    theirs = [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]
    with kerf.torch.record() as report:
        got = (runs or compiled(function, **options))(*arguments)
    assert_same(got, function(*theirs))
    torch.testing.assert_close(list(arguments), theirs, rtol=1e-4, atol=1e-5)
    return report


def ops_in_pytorch(report):
    return [op.op for graph in report.graphs for op in graph.ops if op.partition is None]


def partitions_of(report):
    return [partition for graph in report.graphs for partition in graph.partitions]


def packings():
    """How often the process has folded or packed constants."""
    return kerf.get_cache_info("constant").misses


@torch.library.custom_op("kerf_test::add_ten", mutates_args=())
def add_ten(x: torch.Tensor) -> torch.Tensor:
    return x + 10


add_ten.register_fake(torch.empty_like)
