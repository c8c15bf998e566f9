"""Random mixtures of Kerf's ops, PyTorch's, views and writes behave as in eager."""

import os
import random

import pytest
import torch
from torch_support import add_ten, compiled, sharing_of

# Each takes two square matrices, and gives one.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: (a @ b).tanh(),
    lambda a, b: a.clone(),
    lambda a, b: torch.native_layer_norm(a + torch.eye(4) * 3, [4], b[0], None, 0.1)[0],
    lambda a, b: a.max(0).values * b,
    lambda a, b: torch.cat([a.chunk(2)[1], b[:2]]),
    lambda a, b: add_ten(a) - 10,
    lambda a, b: add_ten(a.t()).sin() * b,
    lambda a, b: a.double().cos().float(),
    lambda a, b: a.t(),
    lambda a, b: a[None].transpose(0, 1)[:, 0],
    lambda a, b: a.repeat(2, 1)[1::2],
    lambda a, b: a.mul_(0.5),
    lambda a, b: a.copy_(b.sin()),
    lambda a, b: a[1].add_(b.sum(0)) * b,
]


def program_for(seed):
    chance = random.Random(seed)
    steps = [
        (chance.choice(STEPS), chance.randrange(3 + i), chance.randrange(3 + i)) for i in range(9)
    ]
    outputs = [*chance.sample(range(12), 3), 11]

    def program(*values):
        for step, first, second in steps:
            values = (*values, step(values[first], values[second]))
        return [values[index] for index in outputs]

    options = {
        "leave": chance.sample(["aten.t", "aten.add", "aten.slice", "aten.copy_", "aten.mm"], 1),
        "min_partition_ops": chance.choice([1, 1, 3]),
    }
    return program, options


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERF_TORCH_PROGRAMS", "25"))))
def test_a_random_program(seed):
    program, options = program_for(seed)
    ours = [torch.randn(4, 4), torch.randn(4, 4).t(), torch.randn(4, 4)]
    theirs = [each.clone() for each in ours]
    got, expected = compiled(program, **options)(*ours), program(*theirs)
    torch.testing.assert_close([got, ours], [expected, theirs], rtol=1e-4, atol=1e-4)
    assert sharing_of([*ours, *got]) == sharing_of([*theirs, *expected])
