"""Weights are packed once, and again when they change."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import kerf.torch
import pytest
import torch
from torch import nn
from torch_support import assert_same, check, compiled, packings, partitions_of

pytestmark = pytest.mark.usefixtures("no_grad")


class Net(nn.Module):
    """Its matrix is too large to be compared whole."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 8, 1), nn.BatchNorm2d(8)
        self.linear = nn.Linear(512, 512)
        self.eval()

    def forward(self, x):
        return self.linear(self.norm(self.conv(x)).relu().flatten(1))


def image():
    return torch.randn(3, 2, 8, 8)


def fused_step(model):
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    torch.optim.Adam(model.parameters(), fused=True).step()


def fused_step_of_one_row(model):
    weight = model.linear.weight
    weight.grad = torch.zeros_like(weight).index_fill(0, torch.tensor(100), 1)
    torch.optim.SGD([weight], lr=1, fused=True).step()


def swap_data(model):
    model.linear.weight.data = torch.randn(512, 512) / 20


def replace_parameter(model):
    model.linear.weight = nn.Parameter(torch.randn(512, 512) / 20)


def gather_statistics(model):
    model.norm.train()(torch.randn(4, 8, 2, 2) + 3)
    model.eval()


def through_numpy(model):
    model.linear.weight.detach().numpy()[:] *= 2


CHANGES = {
    "in place": lambda model: model.linear.weight.mul_(2),
    "one column in place": lambda model: model.linear.weight[100:200, 77].add_(5),
    "load_state_dict": lambda model: model.load_state_dict(Net().state_dict()),
    "assign": lambda model: model.load_state_dict(Net().state_dict(), assign=True),
    "swapped .data": swap_data,
    "new parameter": replace_parameter,
    "through .data": lambda model: model.linear.weight.data.normal_(0, 0.05),
    "one element of a small weight through .data": lambda model: model.norm.weight.data[5].add_(3),
    "NumPy": through_numpy,
    "fused optimiser": fused_step,
    "one row by a fused optimiser": fused_step_of_one_row,
    "batch norm's statistics": gather_statistics,
    "another compiled graph": lambda model: compiled(lambda w: w[7].add_(1).sum())(
        model.linear.weight
    ),
}


def unaligned(tensor):
    """As in a mapped file whose header has an odd length."""
    memory = bytearray(tensor.nbytes + 1)
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view_as(tensor).copy_(tensor)


def test_unaligned_weights_are_packed_once_for_all_graphs():
    model, x = Net(), image()
    model.linear.weight.data = weight = unaligned(model.linear.weight)
    runs = compiled(model, dynamic=False)
    assert partitions_of(check(model, x, runs=runs))[0].weight_count == 8
    used = kerf.get_cache_info("constant").used_bytes
    weight.mul_(2)
    check(model, x[:2], runs=runs)
    assert kerf.get_cache_info("constant").used_bytes < used + weight.nbytes
    weight.div_(2)
    check(model, x, runs=runs)
    model.linear.weight[100, 77] = 5
    check(model, x, runs=runs)


def test_unaligned_inputs():
    check(lambda x, y: x.add_(y).sum(), unaligned(torch.randn(5)), unaligned(torch.randn(5)))


def test_a_weight_may_change_its_layout_where_it_is():
    model, x = Net(), image()
    runs = compiled(model)
    runs(x), runs(x), runs(x)
    model.linear.weight.data = model.linear.weight.data.t()
    check(model, x, runs=runs)


def test_each_change_is_noticed_and_nothing_else_is_packed_again():
    model, x = Net(), image()
    runs = compiled(model)
    last = runs(x)
    for name, change in CHANGES.items():
        change(model)
        expected = model(x)
        assert not torch.allclose(expected, last, atol=1e-4), name
        before = packings()
        torch.testing.assert_close(last := runs(x), expected, rtol=1e-4, atol=1e-4, msg=name)
        assert packings() > before, name
        before = packings()
        assert torch.equal(runs(x), last) and packings() == before, name


def test_instances_share_a_graph_but_not_their_weights():
    models, x = [Net(), Net()], image()
    runs = [compiled(model) for model in models]
    runs[0](x)
    with torch.compiler.set_stance("fail_on_recompile"):
        runs[1](x)
        before = packings()
        for _ in range(5):
            for model, run in zip(models, runs, strict=True):
                assert_same(run(x), model(x))
        assert packings() == before


def test_a_freed_model_takes_its_packed_weights_along():
    def used():
        gc.collect()
        return kerf.get_cache_info("constant").used_bytes

    before, model = used(), Net()
    compiled(model)(image())
    assert used() >= before + 512 * 512 * 4
    memory = weakref.ref(model.linear.weight.untyped_storage())
    del model
    assert used() == before and memory() is None


def test_a_weight_that_is_replaced_at_each_call_becomes_an_input():
    model, x = Net(), image()
    runs = compiled(model)
    counts = []
    for _ in range(6):
        replace_parameter(model)
        counts.append(partitions_of(check(model, x, runs=runs))[0].weight_count)
    assert counts[0] == 8 and counts[-1] == 7


def test_weights_without_a_version_are_inputs():
    with torch.inference_mode():
        model, x = Net(), image()
        runs = compiled(model)
        assert partitions_of(check(model, x, runs=runs))[0].weight_count == 0
        model.linear.weight[100, 77] = 5
        check(model, x, runs=runs)


def test_without_constant_weights_even_a_hidden_write_counts():
    model, x = Net(), image()
    runs = compiled(model, constant_weights=False)
    runs(x)
    model.linear.weight.data[100, :] = 5
    check(model, x, runs=runs)


def test_arguments_are_never_constants():
    x, w = torch.randn(3, 512), torch.randn(512, 512)
    assert partitions_of(check(lambda x, w: x @ (w / 20), x, w))[0].weight_count == 0


def test_a_buffer_that_the_model_writes():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(4, 4))

        def forward(self, x):
            y = x @ self.total
            self.total += 1
            return y

    runs, model, x = compiled(Counter()), Counter(), torch.randn(2, 4)
    for _ in range(3):
        assert_same(runs(x), model(x))


def test_threads_share_a_model():
    model, images = Net(), [image() for _ in range(16)]
    runs = torch.no_grad()(compiled(model))
    runs(images[0])
    with ThreadPoolExecutor(4) as pool:
        for got, x in zip(pool.map(runs, images), images, strict=True):
            assert_same(got, model(x))
