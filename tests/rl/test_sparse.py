"""The sparse layers: their products in every shape, and the work that they skip."""

import numpy as np
import pytest
import torch

from qsweep.rl.config import Config
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.compiled import kernels, maps
from qsweep.rl.networks.compiled.network import Network
from qsweep.rl.replay.batches import States
from qsweep.rl.replay.formats import row_format


@pytest.mark.parametrize("batch", [0, 2, 150])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 7), (9, 13), (17, 31), (70, 33), (5, 200), (131, 64)])
def test_products_of_every_shape(inputs, outputs, batch):
    random, places, lanes = np.random.default_rng(0), 3, (0,)
    own = random.random((batch, places)) < 0.6
    samples, where = own.nonzero()
    rows = np.r_[np.arange(places), where].astype(np.uint32)
    layout = maps.Layout(rows, places + np.r_[0, own.sum(1).cumsum()])
    links, result = maps.link(layout, maps.dense_reach(places))
    x, weight, bias, slopes = (
        random.normal(size=shape).astype(np.float32)
        for shape in [(len(rows), inputs), (places, inputs, outputs), (1, outputs), (len(result.places), outputs)]
    )

    g = kernels.convolve(x, layout, links, result, weight, bias, lanes)  # a tile may read past the end of such an array
    z, g[:] = g.copy(), slopes
    gradients = np.full_like(weight, np.nan), np.full_like(bias, np.nan)
    kernels.weight_gradient(g, x, links, result, *gradients, lanes)
    x_gradient = kernels.input_gradient(g, links, layout, weight, lanes)

    values = np.r_[x[:places], x[places:] + x[where]]
    leaves = [torch.tensor(array, dtype=torch.double, requires_grad=True) for array in (values, weight, bias)]
    row_at = np.tile(np.arange(places), (batch + 1, 1))
    row_at[1 + samples, where] = places + np.arange(len(where))
    expected = torch.einsum("bpi,pio->bo", leaves[0][row_at[np.r_[True, own.any(1)]]], leaves[1]) + leaves[2]
    wanted = expected.detach(), *torch.autograd.grad(expected, leaves, torch.tensor(slopes).double())
    for ours, theirs in zip((z, x_gradient, *gradients), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * theirs.abs().max().item())


@pytest.mark.parametrize(("recipe", "blocks", "layers"), [("modern", 8, 3), ("paper", 14, 2)])
def test_only_what_moves_is_computed(recipe, blocks, layers):
    """The paper's recipe takes the first state as the background, and leaves a large dense layer to the BLAS."""
    network = dict(channels="16-32", kernels="8-4", strides="4-2", pool=1, head_layers=256)
    config = Config(recipe=recipe, env="CartPole-v0", model="DQN-GS", observation="frames", history=1, **network)
    architecture = Architecture(config, (80, 80), 2, row_format(config))
    frames = np.tile(np.random.default_rng(0).integers(200, size=(80, 80), dtype=np.uint8), (9, 1, 1))
    frames[range(8), 40, range(0, 80, 10)] = 255  # a sprite in another block of each

    stem = Network(architecture, torch.zeros(1, architecture.size)).stem
    [images] = stem.read(States(frames.reshape(1, 9, -1), np.arange(8).reshape(1, 8, 1)))
    assert (len(images.blocks), len(images.steps)) == (20 * 20 + blocks, layers)
