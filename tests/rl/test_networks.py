"""The compiled layers against torch's, whose code is what a GPU runs."""

import numpy as np
import pytest
import torch

from qsweep.rl import native
from qsweep.rl.config import Config
from qsweep.rl.learner import Learner
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.dense import CompiledLayers
from qsweep.rl.networks.network import Network
from qsweep.rl.networks.parameters import views
from qsweep.rl.networks.stem import Mode
from qsweep.rl.networks.stock import StockLayers


@pytest.mark.parametrize("batch", [1, 3, 128, 261])
@pytest.mark.parametrize(("features", "layers"), [(1, []), (7, [1]), (300, [33, 5]), (32, [128, 64]), (515, [17, 290])])
def test_products_of_every_shape(features, layers, batch):
    architecture = Architecture(Config(model="DQN", observation="state", layers=layers), (features,), 3)
    random = np.random.default_rng(0)
    weights, x, g = (
        random.normal(0, 0.3, shape).astype(np.float32)
        for shape in [(2, architecture.size), (2, batch, features), (2, 3, batch)]
    )
    ours, theirs = np.zeros((2, *weights.shape), np.float32)
    tensors = (views(architecture, torch.from_numpy(rows)) for rows in (weights, theirs))
    results = [
        (layers.forward(x, Mode.LEARN), layers.backward(g.copy(), True))
        for layers in (CompiledLayers(architecture, weights, ours), StockLayers(architecture, *tensors))
    ]
    for mine, expected in [*zip(*results, strict=True), (ours, theirs)]:
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(mine, expected, atol=1e-5 * np.abs(expected).max())


def test_large_layers_go_to_torch():
    def kind(layers):
        architecture = Architecture(Config(model="DQN", observation="state", layers=layers), (4,), 2)
        return type(Network(architecture, torch.zeros(1, architecture.size)).layers)

    assert (kind("128-64"), kind("512-512")) == (CompiledLayers, StockLayers)


@pytest.mark.parametrize(
    "settings",
    [
        dict(model="DDQN", observation="state", dueling=True, priority=0.6),
        dict(model="DQN", observation="state", layers="512-512", optimizer="Adam", target_update=2, loss="MSE"),
        dict(model="DDQN-GS", optimizer="RMSProp-Sprague"),
    ],
    ids=lambda settings: settings["model"],
)
def test_the_gpus_code_learns_the_same_on_tensors(settings, monkeypatch):
    def learn():
        config = Config(batch_size=16, epsilon_end=1, learning_starts=100, lr=1e-4, **settings)
        learner = Learner(config, range(2), None)
        before = learner.values(learner.samples)
        learner.advance(4)
        return learner.values(learner.samples) - before, learner.agent.take_loss(4)

    change, loss = learn()
    monkeypatch.setattr(native, "is_stock", lambda tensor: True)
    monkeypatch.setattr(native, "Graphed", lambda function: lambda *arrays: function(*map(torch.from_numpy, arrays)))
    stock_change, stock_loss = learn()
    assert np.abs(change).max() > 1e-4
    np.testing.assert_allclose(stock_change, change, atol=0.01 * np.abs(change).max())
    np.testing.assert_allclose(stock_loss, loss, rtol=1e-3)
