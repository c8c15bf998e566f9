"""Partitions among PyTorch's ops, strides, views, writes, control flow and changing shapes."""

import kerf.torch
import pytest
import torch
from torch_support import (
    add_ten,
    assert_same,
    check,
    compiled,
    ops_in_pytorch,
    partitions_of,
    sharing_of,
)

pytestmark = pytest.mark.usefixtures("no_grad")


def test_an_unknown_op_runs_between_partitions():
    def function(x):
        a = x.relu()
        return a + add_ten(a)

    report = check(function, torch.randn(3, 4))
    assert ops_in_pytorch(report) == ["kerf_test.add_ten.default"]
    assert len(partitions_of(report)) == 2


def test_an_op_of_several_results_feeds_several_partitions():
    def function(x, w):
        y, mean, _ = torch.native_layer_norm(x, [4], add_ten(w), None, 1e-5)
        return add_ten(y) * mean, mean

    assert set(ops_in_pytorch(check(function, torch.randn(3, 4), torch.randn(4)))) == {
        "kerf_test.add_ten.default"
    }


def test_types_that_kerf_lacks_stay_in_pytorch():
    report = check(lambda x: torch.fft.fft(x.sin().double()).abs().float() * 2, torch.randn(8))
    assert report.kerf_op_count == 2


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x.sin() > 0]
        return (kept * 2).sum() + x.cos(), x[:2].argmax().item() * x

    with torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True
    ):
        assert check(function, torch.randn(20)).kerf_op_count >= 4


def test_random_ops_draw_as_in_eager():
    def function(x):
        first = torch.rand_like(add_ten(x.exp()).sin())
        return first * 2 + torch.rand(5), torch.nn.functional.dropout(x + 1, 0.5)

    x, runs = torch.randn(5), compiled(function)
    torch.manual_seed(1)
    got = runs(x)
    torch.manual_seed(1)
    assert_same(got, function(x))


LAYOUTS = {
    "transposed": lambda: torch.randn(6, 4).t(),
    "with gaps": lambda: torch.randn(9, 13)[1::2, 1::2],
    "expanded": lambda: torch.randn(6).expand(4, 6),
    "empty": lambda: torch.randn(0, 6),
    "negated": lambda: torch.randn(4, 6, dtype=torch.complex64).conj().imag,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_inputs_and_outputs_have_any_strides(layout):
    def function(x, w):
        return x * 2, (x @ w).t(), x.sum(0)

    arguments = LAYOUTS[layout](), torch.randn(6, 3)
    assert_same(compiled(function)(*arguments), function(*arguments))


def test_channels_last_is_kept():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(2))
    image = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    assert ops_in_pytorch(check(model, image)) == []


def test_outputs_share_memory_as_in_eager():
    def function(x):
        y = x * 2
        return y, y.t(), y[1:], (x + 1)[0].expand(5, 4), x[1], x, y.clone(), y

    x = torch.randn(3, 4)
    got, expected = compiled(function)(x), function(x)
    assert_same(got, expected)
    assert sharing_of([x, *got]) == sharing_of([x, *expected])


def test_pytorch_reads_the_memory_around_a_view():
    check(lambda x: (x * 2)[1:].as_strided((2, 2), (1, 3), 1) + 1, torch.randn(3, 4))


def test_a_view_of_an_input_is_not_copied_for_pytorch():
    report = check(
        lambda x, w: torch.mm(x.relu(), w.t()),
        torch.randn(3, 4),
        torch.randn(5, 4),
        leave="aten.mm",
    )
    assert ops_in_pytorch(report) == ["aten.t.default", "aten.mm.default"]


def test_an_input_is_written_by_kerf():
    def function(cache, position, row):
        cache.index_copy_(0, position, row * 2)
        return cache.sum(0), cache[0]

    cache = torch.randn(4, 10)[:, ::2]
    version = cache._version
    expected = cache.clone()
    arguments = torch.tensor([2]), torch.randn(1, 5)
    with kerf.torch.record() as report:
        total, first = compiled(function)(cache, *arguments)
    torch.testing.assert_close(total, function(expected, *arguments)[0])
    assert torch.equal(cache, expected) and first.data_ptr() == cache.data_ptr()
    assert cache._version > version
    assert "aten.copy_.default" not in ops_in_pytorch(report)


def test_readers_get_an_input_as_it_was_before_a_write():
    def function(x, y):
        old = x.t().clone()
        x.add_(1)
        y.copy_(old.t())
        return add_ten(add_ten(old) * x.t())

    check(function, torch.randn(3, 4), torch.randn(3, 4))


def swap_sum(a, b):
    a.add_(b)
    return a * b


@pytest.mark.parametrize(
    "parts", [lambda m: (m[:, 0], m[:, 1]), lambda m: (m[:3], m[1:]), lambda m: (m, m)]
)
def test_written_inputs_may_share_memory(parts):
    def function(a, b):
        a.mul_(2)
        return a + b

    memory = torch.randn(4, 2)
    theirs = memory.clone()
    torch.testing.assert_close(compiled(function)(*parts(memory)), function(*parts(theirs)))
    assert torch.equal(memory, theirs)


def test_written_inputs_may_interleave_after_tracing():
    runs = compiled(swap_sum)
    runs(torch.randn(4, 2)[:, 0], torch.randn(4, 2)[:, 1])
    memory = torch.randn(4, 2)
    theirs = memory.clone()
    with pytest.warns(RuntimeWarning, match="Kerf leaves .* overlap"):
        got = runs(*memory.unbind(1))
    torch.testing.assert_close((got, memory), (swap_sum(*theirs.unbind(1)), theirs))


def test_an_index_out_of_range_is_an_error():
    runs = compiled(torch.nn.Embedding(5, 4))
    runs(torch.tensor([0, 4]))
    with pytest.raises(IndexError):
        runs(torch.tensor([0, 5]))


def test_autocast():
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 8))
    x, runs = torch.randn(4, 16), compiled(model)
    with torch.autocast("cpu", torch.bfloat16), kerf.torch.record() as report:
        got, expected = runs(x), model(x)
    # Each of the three results is rounded to 8 bits in eager.
    torch.testing.assert_close(got, expected, rtol=2**-6, atol=2**-7)
    assert got.dtype == torch.bfloat16 and report.share_in_kerf == 1
    assert_same(runs(x), model(x))


def test_one_graph_serves_all_shapes():
    def function(x, w):
        rows = x.shape[0] * x.shape[1]
        y = add_ten((x @ w).reshape(rows, -1))
        return y[: rows // 2] / rows, torch.arange(rows).double(), rows + 1

    runs = compiled(function, dynamic=True)
    check(function, torch.randn(3, 5, 4), torch.randn(4, 6), runs=runs)
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in (2, 7, 4), (9, 3, 4), (3, 5, 4):
            assert (
                len(
                    partitions_of(check(function, torch.randn(shape), torch.randn(4, 6), runs=runs))
                )
                == 2
            )


@pytest.mark.parametrize("inner", [torch.sin, add_ten])
def test_cond(inner):
    def function(x, w):
        return (
            torch.cond(x.sum() > 0, lambda x: inner(x @ w).relu(), lambda x: (x @ w) * 2, (x,)) + 1
        )

    runs, w = compiled(function), torch.randn(4, 4)
    for x in torch.rand(3, 4), -torch.rand(3, 4):
        with kerf.torch.record() as report:
            got = runs(x, w)
        assert_same(got, (inner(x @ w).relu() if x.sum() > 0 else (x @ w) * 2) + 1)
        assert set(ops_in_pytorch(report)) <= (
            {"cond", "kerf_test.add_ten.default"} if inner is add_ten else set()
        )
        assert "aten.mm.default" in [op.op for graph in report.graphs for op in graph.ops]


@pytest.mark.parametrize("inner", [torch.sin, add_ten])
def test_while_loop(inner):
    def function(x, w, turns):
        def body(i, x):
            return i + 1, inner(x @ w).tanh()

        return torch.while_loop(lambda i, x: i < turns, body, (torch.tensor(0), x))[1]

    runs, x, w = compiled(function), torch.randn(3, 4), torch.randn(4, 4) * 3
    for turns in 0, 3:
        expected = x
        for _ in range(turns):
            expected = inner(expected @ w).tanh()
        with kerf.torch.record() as report:
            got = runs(x, w, torch.tensor(turns))
        assert_same(got, expected)
        assert got.data_ptr() != x.data_ptr()
    assert "aten.mm.default" in [
        op.op for g in report.graphs for op in g.ops if op.partition is not None
    ]


def test_a_nested_region_is_partitioned():
    @torch.compiler.nested_compile_region
    def block(layer, x):
        return layer(x).relu()

    first, second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    report = check(lambda x: block(second, block(first, x)), torch.randn(3, 4))
    assert ops_in_pytorch(report) == ["invoke_subgraph"] * 2 and report.kerf_op_count


@pytest.mark.parametrize("norm_first, activation", [(False, "relu"), (True, "gelu")])
def test_the_fast_paths_of_transformer_layers(norm_first, activation):
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 16, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    for weight in layer.parameters():
        weight.normal_(0, 0.3)

    def function(x, padding, future):
        return (
            layer(x, future if norm_first else None, padding),
            layer.self_attn(x, x, x, padding, average_attn_weights=norm_first),
            layer.self_attn(x, x, x, need_weights=False),
        )

    padding, future = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5).triu(1).bool()
    assert check(function, torch.randn(2, 5, 8), padding, future).share_in_kerf == 1


def test_a_device_without_an_engine_stays_in_pytorch():
    with kerf.torch.record() as report:
        assert compiled(lambda x: x.sin() + 1)(torch.empty(3, device="meta")).is_meta
    assert "no engine for the device meta" in str(report) and report.kerf_op_count == 0
