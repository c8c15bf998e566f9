"""A decoder's step whose cache grows: new plans keep the code of all but its attention."""

import json

import kerf
import numpy as np
import pytest

WIDTH, LAYERS = 8, 10


class Decoder:
    def __init__(self, rows=1):
        random = np.random.default_rng(0)
        g = self.graph = kerf.Graph()
        self.x = x = g.input("f32", [1, rows, WIDTH])
        self.constants, self.pasts, self.caches = {}, [], []
        shared = self.weight(random)
        self.turned = self.constants[shared].T
        turned = g.add("StaticTranspose", [shared], {"order": [1, 0]})
        self.layers = []
        for layer in range(LAYERS):
            own = self.weight(random)
            # Layers that differ only in an attribute must not share their code.
            slope = 0.5 if layer % 3 else 0.25
            self.layers.append((self.constants[own], slope))
            self.pasts.append(g.input("f32", [1, kerf.Size.symbol(f"past{layer}"), WIDTH]))
            query = g.add("Tanh", [g.add("MatMul", [x, own])])
            cache = g.add("Concat", [self.pasts[-1], g.add("MatMul", [x, turned])], {"axis": 1})
            self.caches.append(cache)
            g.mark_output(cache)
            scores = g.add("MatMul", [query, cache], {"transpose_b": True})
            scores = g.add("LeakyReLU", [scores], {"alpha": slope})
            x = g.add(
                "Add", [x, g.add("MatMul", [g.add("SoftMax", [scores], {"axis": -1}), cache])]
            )
            for _ in range(8):
                x = g.add("Tanh", [x])
            if layer == 4:
                self.middle = x
        self.y = x

    def weight(self, random):
        tensor = self.graph.constant("f32", [WIDTH, WIDTH])
        self.constants[tensor] = random.standard_normal((WIDTH, WIDTH), np.float32)
        return tensor

    def compile(self, **options):
        return kerf.Executable(self.graph, generalised=True, constants=self.constants, **options)

    def expected(self, x, pasts):
        values = {}
        for layer, (own, slope) in enumerate(self.layers):
            cache = values[self.caches[layer]] = np.concatenate([pasts[layer], x @ self.turned], 1)
            scores = np.tanh(x @ own) @ cache.mT
            weights = np.exp(np.maximum(scores, slope * scores))
            x = x + weights / weights.sum(-1, keepdims=True) @ cache
            for _ in range(8):
                x = np.tanh(x)
            if layer == 4:
                values[self.middle] = x
        return values | {self.y: x}

    def check(self, model, past, more=()):
        random = np.random.default_rng(past)
        x = random.standard_normal((1, 1, WIDTH), np.float32)
        lengths = [past + layer // 8 for layer in range(LAYERS)]
        pasts = [random.standard_normal((1, length, WIDTH), np.float32) for length in lengths]
        expected = self.expected(x.astype(np.float64), pasts)
        wanted = [self.y, *self.caches, *more]
        results = {tensor: np.full(expected[tensor].shape, np.nan, "f") for tensor in wanted}
        inputs = {self.x: x} | dict(zip(self.pasts, pasts, strict=True))
        model.run(model.engines[0].stream(), inputs, results)
        for tensor, result in results.items():
            np.testing.assert_allclose(result, expected[tensor], atol=2e-5)


@pytest.mark.parametrize("cache_bytes", [None, 0])
def test_every_length_is_right(cache_bytes):
    decoder = Decoder()
    model = decoder.compile(cache_bytes=cache_bytes, taps={"middle": decoder.middle})
    assert len(model.partitions) == 2 * LAYERS + 1
    for past in [3, 4, 0, 1, 70, 3]:
        decoder.check(model, past)
        decoder.check(model, past, [decoder.middle])
    decoder.check(kerf.Executable.load(model.to_bytes()), 5)


def test_a_later_plan_is_smaller_than_the_first():
    decoder = Decoder()
    model = decoder.compile()
    used = []
    for past in range(2, 5):
        decoder.check(model, past)
        used.append(model.cache_info.used_bytes)
    assert used[2] - used[1] < used[0]


def test_a_graph_whose_rows_change_stays_whole():
    assert len(Decoder(kerf.Size.symbol("rows")).compile().partitions) == 1


def test_the_explanation_has_each_partition_with_its_own_tensors():
    decoder = Decoder()
    shapes = [decoder.x, *(past.with_dims([1, 3, WIDTH]) for past in decoder.pasts)]
    explanation = decoder.compile().plan(shapes).explain()
    assert "has sizes that change" in str(explanation)
    parts = json.loads(explanation.to_json())["partitions"]
    for part, cache in zip(parts[1::2], decoder.caches, strict=True):
        assert cache.id in [port["id"] for port in part["outputs"]]
