"""Calls of single ATen ops, as PyTorch's own OpInfo samples make them, forward and backward."""

import contextlib
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from kerf.torch._translate import DATA_TYPES, decompositions
from torch.fx import Graph, GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten


def is_tensor(value):
    return isinstance(value, torch.Tensor)


def _copy(tensor):
    """With its strides, and with the memory around it."""
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


@dataclass
class Call:
    op: Any
    args: tuple
    kwargs: dict

    @property
    def tensors(self):
        return list(filter(is_tensor, tree_leaves((self.args, self.kwargs))))

    def with_tensors(self, tensors):
        leaves, structure = tree_flatten((self.args, self.kwargs))
        tensors = iter(tensors)
        leaves = [next(tensors) if is_tensor(leaf) else leaf for leaf in leaves]
        return Call(self.op, *tree_unflatten(leaves, structure))

    def copy(self):
        return self.with_tensors(map(_copy, self.tensors))

    def in_f64(self):
        return self.with_tensors(
            it.double() if it.is_floating_point() else it for it in self.tensors
        )

    def run(self):
        return self.op(*self.args, **self.kwargs)

    def graph(self, result, wanted):
        """Of this one call. Tracing would take many times as long."""
        graph = Graph()

        def noted(node, value):
            node.meta["val"] = value
            return node

        inputs = [noted(graph.placeholder(f"x{i}"), it) for i, it in enumerate(self.tensors)]
        call = self.with_tensors(inputs)
        node = noted(graph.call_function(self.op, call.args, call.kwargs), result)
        if is_tensor(result):
            graph.output([node])
        else:
            items = [
                noted(graph.call_function(operator.getitem, (node, i)), result[i]) for i in wanted
            ]
            graph.output(items)
        return GraphModule({}, graph)

    def traced(self, wanted, mode):
        def function(*tensors):
            result = self.with_tensors(tensors).run()
            return [result] if is_tensor(result) else [result[i] for i in wanted]

        return make_fx(function, decompositions(), mode)(*self.copy().tensors)

    def __str__(self):
        def brief(tensor):
            return f"{tensor.dtype}{list(tensor.shape)}{tensor.stride()}".removeprefix("torch.")

        args, kwargs = tree_map_only(torch.Tensor, brief, (self.args, self.kwargs))
        return f"{self.op}{args} {kwargs}".replace("'", "")


def _kerf_has_the_types(values):
    for value in tree_leaves(values):
        if is_tensor(value) and (value.layout != torch.strided or value.is_neg()):
            return False
        dtype = value.dtype if is_tensor(value) else value
        if isinstance(value, complex) or isinstance(dtype, torch.dtype) and dtype not in DATA_TYPES:
            return False
    return True


class Recorder(TorchDispatchMode):
    """Keeps each call of the given ops, once for each combination of types, sizes and options."""

    def __init__(self, ops):
        super().__init__()
        self.ops = ops
        self.calls = defaultdict(dict)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        call = Call(op, args, kwargs or {})
        if op not in self.ops or not _kerf_has_the_types((args, kwargs)):
            return call.run()
        text = str(call)
        before = None if text in self.calls[op] else call.copy()
        result = call.run()
        if before and _kerf_has_the_types(result):
            self.calls[op][text] = before
        return result

    def record(self, function, *args, **kwargs):
        """With the backward pass, if any argument asks for it."""
        if function in self.ops:
            # PyTorch may spell the op out before a mode sees it.
            self.__torch_dispatch__(function, (), args, kwargs)
            return
        with self:
            results = tree_leaves(function(*args, **kwargs))
        results = [it for it in results if is_tensor(it) and it.requires_grad]
        gradients = [torch.randn(it.shape, dtype=it.dtype) for it in results]
        # PyTorch lacks some gradients.
        with self, contextlib.suppress(RuntimeError):
            torch.autograd.backward(results, gradients)


def spread(items, count):
    """At most so many, from the first to the last. None is no limit."""
    items = list(items)
    if count is None or len(items) <= count:
        return items
    return [items[round(i * (len(items) - 1) / max(count - 1, 1))] for i in range(count)]


def record_op_infos(recorder, infos, counts):
    """`counts` has the number of samples for each type."""
    for info in infos:
        for dtype in (it for it in counts if info.supports_dtype(it, "cpu")):
            backward = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
            torch.default_generator.manual_seed(0)
            # sample_inputs would walk the stack for each call.
            samples = info.sample_inputs_func(info, "cpu", dtype, backward)
            for sample in spread(samples, counts[dtype]):
                recorder.record(info.op, sample.input, *sample.args, **sample.kwargs)
