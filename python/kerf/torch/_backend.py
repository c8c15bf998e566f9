"""What `torch.compile` calls."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch._dynamo import disable
from torch._dynamo.utils import counters, flatten_graph_inputs
from torch._functorch.aot_autograd import aot_module_simplified
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from kerf.torch._options import GivenOptions, Settings
from kerf.torch._program import Program
from kerf.torch._translate import decompositions

Compiler = Callable[[GraphModule, str], Callable[..., Any]]


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: GivenOptions = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. `mode` and `name` are Inductor's, and have no effect."""
    if mode is not None:
        warnings.warn(f"mode={mode!r} is Inductor's, and Kerf ignores it", stacklevel=1)
    settings = Settings(options)
    return trace(module, example_inputs, settings, partial(_compile, settings))


def trace(
    module: GraphModule, inputs: Sequence[Any], settings: Settings, compiler: Compiler
) -> Callable[..., Any]:
    """Has AOTAutograd give functional ATen graphs, with their kinds, to the compiler."""
    if any(isinstance(each, list | tuple | dict) for each in inputs):
        again = partial(trace, settings=settings, compiler=compiler)
        return flatten_graph_inputs(module, inputs, again)

    # By this count, Dynamo's cutting for DistributedDataParallel knows that AOTAutograd is used.
    # Its own wrapper, which would count, also imports Inductor.
    counters["aot_autograd"]["total"] += 1

    def compiler_of(kind: str) -> Any:
        return lambda graph, _: compiler(graph, kind)

    # The backward graph is compiled and run later, perhaps within a frame that Dynamo watches.
    backward = disable(lambda graph, _: disable(compiler(graph, "backward")))
    table = decompositions()
    return aot_module_simplified(
        module,
        inputs,
        fw_compiler=compiler_of("forward"),
        bw_compiler=backward,
        inference_compiler=compiler_of("inference"),
        partition_fn=min_cut_rematerialization_partition,
        decompositions={op: rule for op, rule in table.items() if op not in settings.leave},
        keep_inference_input_mutations=True,
    )


def _compile(settings: Settings, module: GraphModule, kind: str) -> Callable[..., Any]:
    return Program(module, settings, kind).boxed()
