"""Forward and backward graphs, alone and under DistributedDataParallel."""

import copy
import datetime
import multiprocessing
import os

import kerf.torch
import pytest
import torch
from torch import nn
from torch_support import compiled, relative_error


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 32), nn.Linear(32, 20)
        self.layer = nn.TransformerEncoderLayer(
            32, 4, 64, 0.0, "gelu", batch_first=True, norm_first=True
        )

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1] - 1)
        logits = self.head(self.layer(self.embed(tokens[:, :-1]), mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def train(model, runs, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    losses = []
    for batch in batches:
        optimiser.zero_grad()
        loss = runs(batch)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def test_ten_steps_of_a_transformer_follow_eager():
    model, batches = Transformer(), [torch.randint(20, (4, 9))] * 10
    theirs = copy.deepcopy(model)
    with kerf.torch.record() as report:
        losses = train(model, compiled(model), batches)
    assert losses == pytest.approx(train(theirs, theirs, batches), rel=1e-4)
    assert losses[-1] < losses[0] / 2
    assert [(graph.kind, graph.calls) for graph in report.graphs] == [
        ("forward", 10),
        ("backward", 10),
    ]
    assert report.share_in_kerf > 0.8, report


class Classifier(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv2d(2, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16, 3),
        )

    def forward(self, x):
        return super().forward(x).square().mean()


def test_batches_of_changing_size_with_batch_norm():
    model, batches = Classifier(), [torch.randn(size, 2, 4, 4) for size in (5, 7, 6)]
    theirs = copy.deepcopy(model)
    for batch in batches:
        torch._dynamo.mark_dynamic(batch, 0)
    assert train(model, compiled(model), batches) == pytest.approx(
        train(theirs, theirs, batches), rel=1e-4
    )
    torch.testing.assert_close(model.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)


class Regression(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(8, 600), nn.Tanh(), nn.Linear(600, 600), nn.Sigmoid())

    def forward(self, x):
        return (super().forward(x) - x[:, :1]).square().mean()


def train_as_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    limit = datetime.timedelta(seconds=300)
    torch.distributed.init_process_group("gloo", f"file://{store}", limit, world_size=2, rank=rank)
    torch.manual_seed(0)
    model, batches = Regression(), torch.randn(4, 2, 6, 8)
    alone = copy.deepcopy(model)
    # With buckets this small, Dynamo cuts the graph so that reductions overlap the backward pass.
    shared = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    with kerf.torch.record() as report:
        train(model, compiled(shared, fullgraph=False), batches[:, rank])
    train(alone, alone, batches.flatten(1, 2))
    for got, expected in zip(model.parameters(), alone.parameters(), strict=True):
        assert relative_error(got.detach(), expected.detach()) < 1e-4
    kinds = [graph.kind for graph in report.graphs if graph.kerf_op_count]
    assert kinds == ["forward", "forward", "backward", "backward"]

    def reduce_between(x):
        world = torch.distributed.group.WORLD
        return torch.distributed._functional_collectives.all_reduce(x * 2, "sum", world) + 1

    with kerf.torch.record() as report:
        assert compiled(reduce_between)(torch.full((3,), rank + 1.0)).tolist() == [7] * 3
    assert len(report.graphs[0].partitions) == 2
    torch.distributed.destroy_process_group()


def test_two_processes_train_as_one_does_on_both_halves(tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["kerf.torch"])
    torch.multiprocessing.start_processes(
        train_as_rank, (tmp_path / "store",), 2, start_method="forkserver"
    )
