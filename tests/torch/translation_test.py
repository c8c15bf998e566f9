"""The rules of `translate`: what is left and why, order, symbols, checks, control flow and forms."""

import json
import math

import kerf
import pytest
import torch
import torch.nn.functional as F
import translated
from kerf.torch._translate import decompositions, translate
from kerf.torch._translate.mappings import MAPPINGS
from op_samples import Call
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

aten = torch.ops.aten


def trace(function, *inputs, mode="fake"):
    return make_fx(function, decompositions(), mode)(*inputs)


def ops_of(translation):
    return json.loads(translation.graph.to_json())["graph"]


def kinds_of(translation):
    return [op["kind"] for op in ops_of(translation)]


def reasons_of(translation):
    return {node.name: reason for node, reason in translation.reasons.items()}


def order_of(translation):
    partitions = translation.graph.partition(kerf.Engine("cpu"))
    return list({translation.nodes[id].name: 0 for it in partitions for id in it.op_ids})


def check(function, *inputs, mode="fake", others=()):
    """Returns the translation, and the steps of the last plan."""
    gm = trace(function, *inputs, mode=mode)
    translation = translate(gm, checked=True)
    for given in (inputs, *others):
        plan, got = translated.plan_and_run(gm, translation, given)
        assert_close(got, torch.utils._pytree.tree_leaves(function(*given)), rtol=1e-5, atol=1e-5)
    return translation, [step.kernel for step in plan.steps]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (torch.lgamma, "Kerf has no such op"),
        (lambda x: x.double(), "Kerf has no type for torch.float64"),
        (torch.rand_like, "random generator"),
        (lambda x: x.long() & 3, "only for booleans"),
        (lambda x: x.reshape([1] * 12 + [4]), "at most 12 axes"),
        (lambda x: x.to("meta"), "another device"),
    ],
)
def test_what_kerf_lacks_is_one_wildcard(function, reason):
    translation = translate(trace(lambda x: function(x.relu()), torch.ones(4)))
    (given,) = translation.reasons.values()
    assert reason in given
    assert kinds_of(translation).count("Wildcard") == 1
    assert kinds_of(translation)[0] == "ReLU"


def test_a_mapping_that_kerf_refuses_leaves_no_trace(monkeypatch):
    monkeypatch.setitem(
        MAPPINGS, aten.cos.default, lambda b, x: x.apply("Exp").apply("SoftMax", axis=5)
    )
    translation = translate(trace(lambda x: x.sin().cos().tanh(), torch.ones(4)))
    assert kinds_of(translation) == ["Sin", "Wildcard", "Tanh"]
    assert "Kerf refuses it" in reasons_of(translation)["cos"]


def test_a_mapping_that_gives_up_leaves_no_check():
    gm = trace(lambda x, i: x[i, x[0] > 0], torch.ones(3, 3), torch.tensor([0]), mode="real")
    translation = translate(gm, checked=True)
    assert list(reasons_of(translation)) == ["index"]
    assert not translation.checks


def test_leave_and_constants():
    gm = trace(lambda x, w: F.linear(x, w).relu(), torch.ones(2, 3), torch.ones(4, 3))
    x, w = gm.graph.find_nodes(op="placeholder")
    translation = translate(gm, [w], lambda node: "asked" if node.name == "relu" else None)
    assert reasons_of(translation) == {"relu": "asked"}
    assert translation.tensors[w].property == kerf.Property.constant
    assert translation.tensors[x].property == kerf.Property.variable
    product, _ = ops_of(translation)
    assert product["inputs"][1]["id"] == translation.tensors[w].id
    assert product["attrs"]["transpose_b"]["value"]


def test_sizes_that_depend_on_data_stay_in_pytorch():
    def function(x):
        found = x.nonzero()
        return torch.ones(found.shape[0]), (found * 2).sum() + 1

    translation = translate(trace(function, torch.ones(4), mode="symbolic"))
    assert {"nonzero", "ones", "mul", "sum_1"} <= reasons_of(translation).keys()
    assert "add" not in reasons_of(translation)
    order = order_of(translation)
    assert order.index("nonzero") < order.index("ones")


def test_sparse_tensors_stay_in_pytorch():
    call = Call(aten.mm.default, (torch.eye(3).to_sparse(), torch.ones(3, 2)), {})
    assert "no sparse" in reasons_of(translate(call.graph(call.run(), [0])))["mm_default"]


def test_random_draws_keep_their_order():
    def function(x):
        first = torch.bernoulli(x.sigmoid().lgamma().sigmoid())
        torch.randn(3)
        return torch.rand(3), first

    order = order_of(translate(trace(function, torch.ones(4))))
    assert order.index("bernoulli") < order.index("randn") < order.index("rand")


def test_a_closing_copy_is_an_assign():
    def function(cache, position, row):
        aten.copy_(cache, cache.index_copy(0, position, row))

    inputs = torch.zeros(5, 3), torch.tensor([2]), torch.ones(1, 3)
    gm = trace(function, *inputs)
    translation = translate(gm, gm.graph.find_nodes(op="placeholder"))
    assert kinds_of(translation) == ["Scatter", "Assign"]
    plan, _ = translated.plan_and_run(gm, translation, inputs)
    assert plan.states[0].in_place
    assert inputs[0].sum(1).tolist() == [0, 0, 3, 0, 0]


def test_a_write_by_pytorch_waits_for_the_readers():
    def function(x, y):
        late = y.lgamma() @ x.t().clone()
        aten.copy_(x, y)
        return late

    gm = trace(function, torch.ones(3, 3), torch.ones(3, 3))
    order = order_of(translate(gm, leave=lambda node: "asked" if node.name == "copy_" else None))
    assert order.index("mm") < order.index("copy_")


def test_views_beneath_as_strided_stay_in_pytorch():
    translation = translate(trace(lambda x: x.exp()[2:4].as_strided([3], [1], 0), torch.ones(6)))
    assert list(reasons_of(translation)) == ["slice_1", "as_strided"]


def test_as_strided_of_a_result():
    check(lambda x: x.t().exp().as_strided([2, 3], [1, 4], 1), torch.randn(3, 4))
    check(lambda x: x.exp().as_strided([3, 3], [1, 3]), torch.randn(3, 3))
    translation, _ = check(lambda x: x.exp().as_strided([3, 1], [1, 7]), torch.randn(3, 1))
    assert "Gather" not in kinds_of(translation)


def test_one_translation_serves_other_sizes():
    def function(x, past):
        rows = x.shape[0]
        joined = torch.cat([past, x])[1:-1:2]
        positions = torch.arange(past.shape[0], past.shape[0] + rows)
        pooled = F.max_pool2d(x[None], 3, 2, ceil_mode=True)
        return joined / math.sqrt(2) / rows**0.5, positions % rows, x[-rows // 2 :], x[-1], pooled

    others = [(torch.randn(rows, 4), torch.randn(past, 4)) for rows, past in ((6, 9), (11, 5))]
    translation, _ = check(
        function, torch.randn(7, 4), torch.randn(5, 4), mode="symbolic", others=others
    )
    assert len(translation.symbols) == 3


@pytest.mark.parametrize(
    ("function", "good", "bad", "error"),
    [
        (lambda x, i: F.embedding(i, x), 2, -1, IndexError),
        (lambda x, i: x[i], -3, 3, IndexError),
        (lambda x, i: x[i - i, i], -4, 4, IndexError),
        (lambda x, i: x.index_put([i], x[0]), -3, -4, IndexError),
        (lambda x, i: x.gather(1, i[None]), 3, 4, RuntimeError),
        (lambda x, i: x.long() // i, -1, 0, RuntimeError),
        (lambda x, i: x.long() % i, 2, 0, RuntimeError),
    ],
)
def test_checks_fail_where_pytorch_raises(function, good, bad, error):
    x = torch.randn(3, 4)
    check(function, x, torch.tensor([good]))
    with pytest.raises(error):
        function(x, torch.tensor([bad]))
    gm = trace(function, x, torch.tensor([good]))
    with pytest.raises(error):
        translated.run(gm, translate(gm, checked=True), [x, torch.tensor([bad])])


def _branch(x, index):
    return torch.ops.higher_order.cond(
        x.sum() > 0, lambda x, i: (x[i].sin(),), lambda x, i: (x[:1] * 2,), (x, index)
    )


def _loop(x, count):
    def step(i, total, x, count):
        return i + 1, total + x.index_select(0, i[None])

    start = torch.zeros((), dtype=torch.int64), torch.zeros(1, x.shape[1])
    return torch.ops.higher_order.while_loop(lambda i, _, x, n: i < n, step, start, (x, count))[1]


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_cond(mode):
    x, index = torch.rand(3, 4), torch.tensor([1])
    # The branch that does not run cannot fail.
    others = [(-x, index), (-x, index + 5)]
    translation, _ = check(_branch, x, index, mode=mode, others=others)
    assert kinds_of(translation).count("If") == 1
    gm = trace(_branch, x, index)
    with pytest.raises(IndexError):
        translated.run(gm, translate(gm, checked=True), [x, index + 5])


@pytest.mark.parametrize("mode", ["fake", "symbolic"])
def test_while_loop(mode):
    x = torch.rand(3, 4)
    translation, _ = check(_loop, x, torch.tensor(3), mode=mode, others=[(x, torch.tensor(0))])
    assert kinds_of(translation).count("While") == 1
    gm = trace(_loop, x, torch.tensor(3))
    with pytest.raises(IndexError):
        translated.run(gm, translate(gm, checked=True), [x, torch.tensor(2**60)])


def test_a_body_that_is_not_taken_whole_is_left():
    gm = trace(_branch, torch.rand(3, 4), torch.tensor([1]))
    translation = translate(
        gm, leave=lambda it: "asked" if it.name == "sin" else None, checked=True
    )
    assert reasons_of(translation) == {"cond": "its body has aten.sin.default, and asked"}
    assert not translation.checks


def _attention(query, key, value, bias, visible):
    key, value = (it.repeat_interleave(query.shape[1] // it.shape[1], 1) for it in (key, value))
    scores = (query @ key.mT * 0.3 + bias).masked_fill(~visible, -math.inf)
    return scores.softmax(-1) @ value, scores.logsumexp(-1)


def _run_by_names(op, given, wanted):
    """PyTorch gives the shapes of a CUDA kernel's results without a device."""
    names = [argument.name for argument in op._schema.arguments]
    call = Call(op, (), {name: given[name] for name in names if name in given})
    examples = call.with_tensors(it.to("meta") for it in call.tensors).run()
    gm = call.graph(examples, wanted)
    return examples, translated.run(gm, translate(gm), call.tensors)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("form", ["flash", "efficient", "cudnn"])
def test_the_attention_of_cuda(form, causal):
    heads = 4 if form == "efficient" else 2
    query, key, value = torch.randn(2, 4, 5, 8), *torch.randn(2, 2, heads, 7, 8)
    bias = torch.zeros(()) if form == "flash" else torch.randn(2, 4, 5, 7)
    visible = torch.ones(5, 7, dtype=torch.bool).tril(
        (2 if form == "flash" else 0) if causal else 7
    )
    inputs = [it.clone().requires_grad_() for it in (query, key, value, bias)]
    result, log_sums = _attention(*inputs, visible)
    gradient = torch.randn_like(result)
    gradients = torch.autograd.grad(result, inputs, gradient)

    given = {"query": query, "key": key, "value": value, "attn_bias": bias, "scale": 0.3}
    given |= {"compute_log_sumexp": True, "dropout_p": 0.0, "is_causal": causal}
    forward = getattr(aten, f"_scaled_dot_product_{form}_attention").default
    assert_close(_run_by_names(forward, given, [0])[1], [result])
    examples, (out, saved) = _run_by_names(forward, given, [0, 1])
    assert saved.shape == examples[1].shape
    assert_close([out, saved.flatten(2)[..., :5]], [result, log_sums])

    unused = ("cum_seq_q", "cum_seq_k", "philox_seed", "philox_offset")
    given |= {name: torch.zeros(1, dtype=torch.uint64) for name in unused}
    given |= {"grad_out": gradient, "grad_out_": gradient, "out": out, "logsumexp": saved}
    given |= {"max_q": 5, "max_k": 7, "grad_input_mask": [True] * 4}
    wanted = [0, 1, 2, 3] if form == "efficient" else [0, 1, 2]
    backward = getattr(aten, f"_scaled_dot_product_{form}_attention_backward").default
    assert_close(_run_by_names(backward, given, wanted)[1], gradients[: len(wanted)])


def test_attention_reads_shared_heads_and_a_padding_mask_as_they_are():
    def function(query, key, padding):
        every_query = torch.arange(16)[None, None, :, None] >= 0
        mask = every_query & padding[torch.arange(2)[:, None, None, None], torch.arange(16)]
        key = key[:, :, None].expand(2, 2, 3, 16, 8).reshape(2, 6, 16, 8)
        return F.scaled_dot_product_attention(query, key, key, mask)

    inputs = torch.randn(2, 6, 16, 8), torch.randn(2, 2, 16, 8), torch.rand(2, 16) > 0.3
    translation, _ = check(function, *inputs)
    (op,) = (it for it in ops_of(translation) if it["kind"] == "ScaledDotProductAttention")
    assert [it["shape"] for it in op["inputs"][1:]] == [[2, 2, 16, 8]] * 2 + [[2, 1, 1, 16]]
    assert not translation.checks


def test_inference_has_whole_norms_and_pools():
    def function(x, weight, mean, variance):
        x = aten._native_batch_norm_legit_no_training(
            F.conv2d(x, weight), None, None, mean, variance, 0.1, 1e-5
        )[0]
        return F.gelu(F.layer_norm(F.max_pool2d(x, 2), [4])).softmax(-1)

    translation, _ = check(
        function, torch.randn(1, 3, 8, 8), torch.randn(4, 3, 1, 1), *torch.rand(2, 4)
    )
    kinds = [kind for kind in kinds_of(translation) if kind not in ("Fill", "Broadcast")]
    assert kinds == ["Convolution", "BatchNormInference", "MaxPool", "LayerNorm", "GELU", "SoftMax"]


def _tanh_gelu(x, half=0.5, one=1.0, cubic=0.044715):
    return half * x * (one + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * torch.pow(x, 3.0))))


@pytest.mark.parametrize(
    ("function", "is_gelu"),
    [
        (lambda x: _tanh_gelu(x), True),
        (lambda x: _tanh_gelu(x * x), True),
        (lambda x: x * 0.5 * (1.0 + torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x))), True),
        (lambda x: x * (0.5 * (torch.erf(x / math.sqrt(2)) + 1)), True),
        (lambda x: _tanh_gelu(x, half=0.4), False),
        (lambda x: _tanh_gelu(x, one=2.0), False),
        (lambda x: _tanh_gelu(x, cubic=0.0447), False),
        (lambda x: x * 0.5 * (1 + torch.erf(x.flip(0) / math.sqrt(2))), False),
        (lambda x: x * 0.5 * (1 + torch.tanh(x / math.sqrt(2))), False),
    ],
)
def test_gelu_that_is_spelled_out(function, is_gelu):
    translation, _ = check(function, torch.randn(40) * 2)
    assert ("GELU" in kinds_of(translation)) == is_gelu


@pytest.mark.parametrize(
    ("visible", "queries", "causal", "mask"),
    [
        (lambda i, j, padding: j <= i, 5, "top_left", None),
        (lambda i, j, padding: (i + 4 >= j) & padding, 5, "bottom_right", [2, 1, 1, 9]),
        (lambda i, j, padding: padding & (j - 8 <= i), 1, "none", [2, 1, 1, 9]),
        (lambda i, j, padding: torch.ones(5, 9, dtype=torch.bool).tril(4), 5, "bottom_right", None),
        (lambda i, j, padding: (j <= i) & (j > i - 2), 5, "top_left", [5, 9]),
        (lambda i, j, padding: j <= i + 1, 5, "none", [5, 9]),
        (lambda i, j, padding: j >= i, 9, "none", [9, 9]),
        (lambda i, j, padding: (j <= i) | padding, 5, "none", [2, 1, 5, 9]),
        (lambda i, j, padding: j <= i[..., None].expand(2, 1, 9), 2, "none", [2, 1, 9]),
    ],
)
def test_a_causal_mask_becomes_a_flag(visible, queries, causal, mask):
    def function(query, key, padding):
        shown = visible(torch.arange(queries)[:, None], torch.arange(9), padding)
        return F.scaled_dot_product_attention(query, key, key, shown.expand(2, 2, queries, 9))

    padding = torch.arange(9) >= torch.tensor([0, 6]).view(2, 1, 1, 1)
    translation, _ = check(
        function, torch.randn(2, 2, queries, 8), torch.randn(2, 2, 9, 8), padding
    )
    (op,) = (it for it in ops_of(translation) if it["kind"] == "ScaledDotProductAttention")
    assert op["attrs"]["causal"]["value"] == causal
    assert [it["shape"] for it in op["inputs"][3:]] == ([mask] if mask else [])


def test_attention_that_is_spelled_out_copies_no_heads():
    def function(*inputs):
        query, key, value = (it.transpose(1, 2) for it in inputs)
        return (query @ key.mT * 0.25).softmax(-1) @ value

    _, kernels = check(function, *torch.randn(3, 2, 40, 4, 16))
    assert len(kernels) == 1 and "attention" in kernels[0]
