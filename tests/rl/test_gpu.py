"""CUDA graphs. tests/rl/test_reference.py holds the GPU's arithmetic to the definition."""

import gc
import sys
import weakref
from dataclasses import astuple

import pytest
import torch
from torch import nn

from qsweep.rl.config import Config
from qsweep.rl.learner import Learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
sys.modules["gpu_code"] = sys.modules[__name__]


class Net(nn.Module):
    def __init__(self, shape, actions, params):
        super().__init__()
        layers = nn.LazyLinear(32), nn.BatchNorm1d(32), nn.Dropout(0.1), nn.ReLU(), nn.Linear(32, actions)
        self.layers, self.waits = nn.Sequential(nn.Flatten(), *layers), params.get("waits")

    def forward(self, states):
        if self.waits and states.abs().max().item() > 1e9:
            raise ValueError("the states are too large")
        assert not (gc.isenabled() and torch.cuda.is_current_stream_capturing())
        return self.layers(states)


def loss(batch, online, target, params):
    errors = batch.td_errors(online, target)
    batch.log(error=errors.abs(), one=1)
    return errors.square()


def train(seeds=(0,), **settings):
    learner = Learner(Config(recipe="modern", env="CartPole-v1", steps=1000, device="cuda", **settings), seeds, None)
    return learner, list(map(astuple, learner.advance(learner.config.budget)))


def graphs(learner):
    return [recorded.graph for update in learner.agent.updates for recorded in update.graphs.values()]


@pytest.mark.parametrize(
    "settings",
    [
        dict(),
        dict(noisy=True, quantiles=8, munchausen=True, priority=0.5),
        dict(layer_norm=True, tau=0.1, max_grad_norm=1.0, activation="tanh"),
        dict(network="gpu_code:Net", loss="gpu_code:loss"),
    ],
    ids=str,
)
def test_an_update_is_a_graph_and_a_seed_repeats_beside_others(settings):
    (_, [alone]), (learner, together) = train([7], **settings), train([3, 7], **settings)
    assert [graph is not None for graph in graphs(learner)] == [True, True]
    assert alone == together[1] != together[0]


def test_a_network_that_waits_for_the_gpu_runs_eagerly_and_learns_the_same():
    captured, eager = (train(network="gpu_code:Net", params={"waits": waits})[0] for waits in (False, True))
    assert graphs(eager) == [None] != graphs(captured)
    torch.testing.assert_close(eager.agent.weights, captured.agent.weights)


def test_the_next_trial_frees_the_graphs_of_the_last():
    held = []
    for _ in range(6):
        dead = weakref.ref(graphs(train()[0])[0])
        learner, _ = train(lr=0.001)
        assert dead() is None
        held.append(torch.cuda.memory_allocated())
        del learner
    assert held[-1] <= held[1]
