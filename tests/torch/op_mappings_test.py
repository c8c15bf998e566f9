"""Each mapping and decomposition against PyTorch, on the calls that its OpInfo samples make.

KERF_ALL_SAMPLES=1 runs all those samples in all of Kerf's types, and checks up to 400 calls of
each op. Add -s for the counts.
"""

import math
import os
import re
import warnings
from collections import Counter

import pytest
import torch
import translated
from kerf.torch._translate import DATA_TYPES, decompositions, translate
from kerf.torch._translate.mappings import MAPPINGS
from op_samples import Call, Recorder, is_tensor, record_op_infos, spread
from torch._ops import OpOverload
from torch.testing._internal.common_methods_invocations import op_db

aten, prims = torch.ops.aten, torch.ops.prims
ALL = os.environ.get("KERF_ALL_SAMPLES") == "1"

# translation_test.py has these, control flow, and writes into inputs.
CUDA_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?\.")
MAPPED = [
    op for op in MAPPINGS if isinstance(op, OpOverload) and not CUDA_ATTENTION.search(str(op))
]

# Beside the OpInfos that have the name of an op.
MORE_OP_INFOS = [
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "batch_norm",
    "cdist",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "embedding_bag",
    "group_norm",
    "interpolate",
    "layer_norm",
    "log_softmax",
    "logsigmoid",
    "max_pool2d",
    "max_pool3d",
    "pad",
    "prelu",
    "scaled_dot_product_attention",
    "softmax",
    "to",
    "vector_norm",
]

# The only cases in which an op with a mapping may be left to PyTorch, as doc/pytorch_ops.md has them.
LIMITS = {
    r"bitwise_(and|or|xor)": "only for booleans",
    r"prod|mm|bmm|mv|v?dot|add(mm|mv)|baddbmm|convolution|max_pool.*|avg_pool.d": "of (wide )?integers",
    r"scatter|scatter_reduce|_embedding_bag.*": "scatters can only add",
    r"_embedding_bag.*": "that a backward pass needs",
    r"index|index_put": "selection by a mask|depends on the data",
    r"as_strided": "memory around its input",
    r"arange|linspace": "by a fraction",
    r"max_pool.d_with_indices": "only in windows of up to",
    r"native_dropout": "random generator",
}


def _mixed_types(record):
    """OpInfos give all of a call's tensors one type."""
    tensors = [
        torch.tensor(values).to(dtype)
        for dtype in DATA_TYPES
        for values in ([3.7, 1.2, 100.0, 2.0], 2.6)
    ]
    for x in tensors:
        for y in (*tensors, 3, 2.6, True):
            for function in (torch.add, torch.mul, torch.div, torch.lt, torch.eq):
                record(function, x, y)
            if is_tensor(y):
                record(torch.where, torch.tensor([True, False, True, False]), x, y)
                record(torch.maximum, x, y)
                record(aten.copy, x.expand(4).clone(), y)
                record(torch.cat, [x.reshape(-1), y.reshape(-1)])
                record(aten._to_copy, x, dtype=y.dtype)


def _numbers_beyond_the_type():
    for dtype, number in ((torch.uint8, 257), (torch.int8, 200), (torch.int32, 2**32 + 1)):
        x = torch.tensor([0, 1, 100], dtype=dtype)
        for op in (aten.add.Tensor, aten.mul.Tensor, aten.lt.Scalar, aten.eq.Scalar):
            yield Call(op, (x, number), {})
        for op in (aten.clamp.default, aten.hardtanh.default):
            yield Call(op, (x, 0, number), {})
        yield Call(aten.clamp_max.default, (x, number), {})
        yield Call(aten.clamp_min.default, (x, -number), {})
        yield Call(aten.floor_divide.default, (x, number), {})


def _what_op_infos_miss(record):
    x, images = torch.randn(3, 4), torch.randn(2, 4, 3, 3)
    index, truth = torch.tensor([2, 0, 2]), x > 0
    weight, bias = torch.randn(4), torch.randn(4)
    record(prims.convert_element_type, x, torch.bfloat16)
    options = {"dtype": torch.int32, "device": x.device, "requires_grad": False}
    record(prims.iota, 5, start=3, step=-2, **options)
    for op in (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor):
        for other in (truth.flip(0), True, False):
            record(op, truth, other)
    for mode in ("floor", "trunc"):
        record(aten.div.Scalar_mode, x, -0.3, rounding_mode=mode)
    for op in (
        "add",
        "sub",
        "mul",
        "div",
        "rsub",
        "fmod",
        "remainder",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ):
        record(getattr(aten, op).Scalar, x.round(), -1.0)
    for op in (aten.clamp_max, aten.clamp_min, aten.fill.Scalar):
        record(op, x, 0.25)
    for op in (aten.lift_fresh, aten.lift_fresh_copy, aten.zero, aten.alias, aten.detach):
        record(op, x)
    for low, high in ((-0.5, 0.5), (None, 0), (1, -1), (0, math.nan)):
        record(aten.clamp, x, low, high)
        record(aten.clamp, index, low, high)
    record(aten.arange, 5)
    record(aten.arange, False, True, True, dtype=torch.int32)
    record(
        aten._weight_int8pack_mm,
        torch.randn(3, 32),
        torch.randint(-128, 128, (4, 32)).char(),
        weight,
    )
    record(aten.remainder.Scalar_Tensor, 2.5, x)
    record(aten.pow.Scalar, 2.5, x)
    record(aten.fill.Tensor, x, torch.tensor(7))
    record(aten.native_dropout, x, 0.5, False)
    record(aten.unsafe_split_with_sizes, x, [1, 3], 1)
    record(aten._unsafe_index, x, [None, index])
    record(aten._unsafe_index_put, x, [index], weight, True)
    record(aten.index_put, x, [truth], torch.tensor(5.0))
    record(aten.scatter.reduce, x, 0, index[:, None], x, reduce="add")
    record(aten.scatter.value_reduce, x, 1, index[:, None], 2.0, reduce="add")
    for affine in ((weight, bias), (None, bias), (None, None)):
        record(
            aten._native_batch_norm_legit_no_training, images, *affine, bias, weight**2, 0.1, 1e-3
        )
        record(aten._fused_rms_norm.default, x, [4], affine[0], None)
    for mode in (0, 1):
        offsets = torch.tensor([0, 0, 2])
        record(aten._embedding_bag_forward_only, x, index, offsets, False, mode)


def _transformer_kernels(record):
    x, y = torch.randn(2, 2, 5, 8)
    attention = 8, 2, torch.randn(24, 8) / 3, torch.randn(24), torch.randn(8, 8), torch.randn(8)
    rest = 1e-3, *torch.randn(4, 8), torch.randn(6, 8), torch.randn(6), torch.randn(8, 6), x[0, 0]
    masks = [None, torch.rand(5, 5), torch.rand(2, 5), torch.rand(2, 2, 5, 5)]
    for i, mask in enumerate(masks):
        # The first key stays visible.
        mask, kind = (None, None) if mask is None else (mask * torch.arange(5) > 1, i - 1)
        for flags in ((False, True), (True, False), (True, True)):
            record(aten._transformer_encoder_layer_fwd, x, *attention, *flags, *rest, mask, kind)
            record(aten._native_multi_head_attention, x, y, y, *attention, mask, *flags, kind)


@pytest.fixture
def fresh_compiler():
    """Dynamo takes no part here, and resetting it for each op would take most of the time."""


@pytest.fixture(scope="module")
def calls():
    ops = {*MAPPED, *decompositions()}
    names = {op.overloadpacket.__name__ for op in ops}.union(MORE_OP_INFOS)
    infos = [info for info in op_db if info.name.rpartition(".")[2] in names]
    counts = {torch.float32: 12, torch.int64: 3, torch.bfloat16: 2, torch.bool: 1}
    recorder = Recorder(ops)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        record_op_infos(recorder, infos, dict.fromkeys(DATA_TYPES) if ALL else counts)
    torch.manual_seed(0)
    _what_op_infos_miss(recorder.record)
    _mixed_types(recorder.record)
    _transformer_kernels(recorder.record)
    return {op: list(recorder.calls[op].values()) for op in ops}


@pytest.fixture(scope="module")
def tally():
    counts = Counter()
    yield counts
    print("", *(f"{count} {what}" for what, count in sorted(counts.items())), sep="\n")


def _assert_close(call, got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if "empty" in call.op.__name__:
        return
    tolerance = {}
    if expected.is_floating_point():
        # PyTorch's own tolerances, but an element of a sum may err by a share of the largest.
        types = {it.dtype for it in (expected, *call.tensors)}
        rtol = 1.6e-2 if torch.bfloat16 in types else 2e-3 if torch.float16 in types else 1e-5
        finite = expected[expected.isfinite()].abs()
        sums = torch.Tag.pointwise not in call.op.tags and finite.numel()
        tolerance = {"rtol": rtol, "atol": max(1e-5, rtol * float(finite.max()) if sums else 0)}
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerance)


def _assert_results(call, got, expected, wanted):
    orders = call.op in (aten.topk.default, aten.sort.default, aten.sort.stable)
    # The order of equal elements is open unless the sort is stable.
    if orders and not call.kwargs.get("stable") and 1 in wanted and expected[0].dim():
        names = [it.name for it in call.op._schema.arguments]
        axis = (dict(zip(names, call.args, strict=False)) | call.kwargs).get("dim", -1)
        positions = got[wanted.index(1)]
        assert (positions.sort(axis).values.diff(dim=axis) > 0).all()
        _assert_close(call, call.args[0].gather(axis, positions), expected[0])
        expected = (expected[0], positions)
    expected = [expected] if is_tensor(expected) else [expected[i] for i in wanted]
    for mine, theirs in zip(got, expected, strict=True):
        _assert_close(call, mine, theirs)


def _nearer(got, expected, exact, wanted):
    """Where PyTorch's kernel itself is inexact, its result in f64 is right too."""

    def choose(mine, rough, fine):
        fine = fine.to(rough.dtype)
        return torch.where(mine.isclose(rough, equal_nan=True), rough, fine)

    if is_tensor(expected):
        return choose(got[0], expected, exact)
    return {i: choose(mine, expected[i], exact[i]) for i, mine in zip(wanted, got, strict=True)}


def _is_a_limit(node, reason):
    name = node.target.overloadpacket.__name__
    return any(re.fullmatch(ops, name) and re.search(why, reason) for ops, why in LIMITS.items())


def _check(call, how, tally):
    """Returns whether Kerf ran it. `how` is "static", "real" for traced, or "symbolic"."""
    if call.op is aten.topk.default:
        call = Call(call.op, call.args[:4], {})
    expected = call.copy().run()
    choices = [[0]]
    if not is_tensor(expected):
        every = [i for i, it in enumerate(expected) if is_tensor(it)]
        # Some mappings take another way if only the first result is used.
        choices = [every, every[:1]] if how == "static" and len(every) > 1 else [every]
    ran = False
    for wanted in choices:
        gm = call.graph(expected, wanted) if how == "static" else call.traced(wanted, how)
        translation = translate(gm, checked=True)
        for node, reason in translation.reasons.items():
            assert _is_a_limit(node, reason), f"{node.target} is left: {reason}"
        if translation.reasons:
            tally["left within the limits"] += 1
            continue
        inputs = call.copy().tensors
        got = translated.run(gm, translation, inputs)
        if call.op is aten.copy_.default:
            _assert_close(call, inputs[0], expected)
        try:
            _assert_results(call, got, expected, wanted)
        except AssertionError:
            _assert_results(call, got, _nearer(got, expected, call.in_f64().run(), wanted), wanted)
            tally["of them nearer to PyTorch in f64"] += 1
        tally[f"compared ({how})"] += 1
        ran = True
    return ran


def _check_all(calls, how, tally):
    """Returns how many of them Kerf ran."""
    ran, failures = 0, []
    for call in calls:
        try:
            ran += _check(call, how, tally)
        except Exception as error:  # noqa: BLE001
            tally["failed"] += 1
            failures.append(f"{call}: {' '.join(repr(error).split())[:400]}")
    assert not failures, "\n".join([f"{len(failures)} of {len(calls)}:", *spread(failures, 5)])
    return ran


@pytest.mark.parametrize("op", [op for op in MAPPED if op is not aten.as_strided.default], ids=str)
def test_mapping(op, calls, tally):
    assert _check_all(spread(calls[op], 400 if ALL else 16), "static", tally) > 0


# On the CPU, tracing spells out the RMS norm. Elementwise ops share their handling of sizes.
SYMBOLIC = [
    op
    for op in MAPPED
    if op is not aten._fused_rms_norm.default
    and (ALL or torch.Tag.pointwise not in op.tags or op is aten.add.Tensor)
]


@pytest.mark.parametrize("op", SYMBOLIC, ids=str)
def test_mapping_with_symbolic_sizes(op, calls, tally):
    # PyTorch takes the sizes 0 and 1 as fixed.
    varied = [it for it in calls[op] if it.tensors and it.tensors[0].numel() > 1]
    _check_all(spread(varied[::-1] or calls[op], 4 if ALL else 1), "symbolic", tally)


@pytest.mark.parametrize("name", sorted({op.overloadpacket.__name__ for op in decompositions()}))
def test_decomposition(name, calls, tally):
    found = [
        it for op in decompositions() if op.overloadpacket.__name__ == name for it in calls[op]
    ]
    if not found:
        pytest.skip("no sample calls it")
    if re.match("upsample_(?!nearest)", name):
        found = [it for it in found if it.tensors[0].is_floating_point()]
    # Beyond f32, PyTorch's decompositions round otherwise than its kernels.
    found = [it for it in found if all(x.element_size() != 2 for x in it.tensors)]
    _check_all(
        spread(found[len(found) // 2 :] + found[: len(found) // 2], 8 if ALL else 1), "real", tally
    )


def test_numbers_beyond_the_type(tally):
    calls = list(_numbers_beyond_the_type())
    assert _check_all(calls, "static", tally) == len(calls)


SPECIAL = [0, 1e-30, 1e-8, 1e-3, 0.3, 0.5, 0.99999, 1, 1.00001, 1.5, 2, 3, 8, 20, 89, 1e4, 1e30]


@pytest.mark.parametrize("op", [op for op in MAPPED if torch.Tag.pointwise in op.tags], ids=str)
def test_special_values(op, calls, tally):
    """Small results must be right in relative terms too, where PyTorch's own are."""
    fit = [it for it in calls[op] if {x.dtype for x in it.tensors} == {torch.float32}]
    if not fit:
        pytest.skip("it takes no floating tensors alone")
    values = torch.tensor([*SPECIAL, math.inf, math.nan])
    if op is aten.gelu_backward.default:
        # Beyond this, PyTorch gives NaN where Kerf gives the limit.
        values = values[~(values > 1e12)]
    values = torch.cat([values, -values])
    grid = torch.meshgrid(values, values, indexing="ij")
    call = fit[0].with_tensors(grid[i % 2].contiguous() for i in range(len(fit[0].tensors)))
    expected = call.run()
    gm = call.graph(expected, [0])
    (got,) = translated.run(gm, translate(gm), call.tensors)
    expected = _nearer([got], expected, call.in_f64().run(), [0])
    cancels = re.match("gelu|add|sub|rsub|hard", op.__name__)
    rtol, atol = (1e-5, 1e-6) if cancels else (2e-6, 1e-36)
    torch.testing.assert_close(got, expected, rtol=rtol, atol=atol, equal_nan=True)
