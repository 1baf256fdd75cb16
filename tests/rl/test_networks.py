"""The compiled layers against torch's."""

import numpy as np
import pytest
import torch

from qsweep.rl.config import Config
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled.dense import CompiledLayers
from qsweep.rl.networks.compiled.network import Network
from qsweep.rl.networks.compiled.stem import Mode
from qsweep.rl.networks.compiled.wide import WideLayers
from qsweep.rl.networks.parameters import views
from qsweep.rl.replay.formats import row_format


def mlp(features, actions, **settings):
    config = Config(recipe="paper", model="DQN", observation="state", **settings)
    return Architecture(config, (features,), actions, row_format(config))


@pytest.mark.parametrize("batch", [1, 3, 128, 261])
@pytest.mark.parametrize(("features", "layers"), [(1, []), (7, [1]), (300, [33, 5]), (32, [128, 64]), (515, [17, 290])])
def test_products_of_every_shape(features, layers, batch):
    architecture = mlp(features, 3, layers=layers)
    random = np.random.default_rng(0)
    weights, x, g = (
        random.normal(0, 0.3, shape).astype(np.float32)
        for shape in [(2, architecture.size), (2, batch, features), (2, 3, batch)]
    )
    ours, theirs = np.zeros((2, *weights.shape), np.float32)
    tensors = (views(architecture, torch.from_numpy(rows)) for rows in (weights, theirs))
    results = [
        (layers.forward(x, Mode.LEARN), layers.backward(g.copy(), True))
        for layers in (CompiledLayers(architecture, weights, ours), WideLayers(architecture, *tensors))
    ]
    for mine, expected in [*zip(*results, strict=True), (ours, theirs)]:
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(mine, expected, atol=1e-5 * np.abs(expected).max())


def test_large_layers_go_to_torch():
    def kind(layers):
        architecture = mlp(4, 2, layers=layers)
        return type(Network(architecture, torch.zeros(1, architecture.size)).layers)

    assert (kind("128-64"), kind("512-512")) == (CompiledLayers, WideLayers)
