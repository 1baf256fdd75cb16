"""The floating-point operations of a network's products, for one update of one seed and the actions before it."""

import itertools

import numpy as np

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.learner import Learner
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.replay.formats import row_format, stored_shape


def dense_operations(config: Config) -> float:
    """With nothing skipped."""
    game = describe(config)
    shape = stored_shape(config, game.shape, config.pca_components or 0)
    network = Architecture(config, shape, game.actions, row_format(config))
    return _operations(network, [])


def made_operations(learner: Learner) -> float:
    """Without what the sparse layers skip, on a batch from the learner's replay as it stands."""
    network, size = learner.architecture, learner.config.batch_size
    if not network.convolutions:
        return _operations(network, [])
    batch = learner.actor.replay.sample(np.random.default_rng(0).random((len(learner.seeds), size)), 1.0)
    plans = [seed.steps for seed in learner.agent.online.stem.read(batch.states)]
    shares = [[links.counts.mean() / layout.starts[0] / size for _, links, layout in plan] for plan in plans]
    return _operations(network, np.mean(shares, axis=0).tolist())


def _operations(network: Architecture, shares: list[float]) -> float:
    """`shares`: how much of its dense products each of the first layers makes."""
    config = network.config
    layers = [conv.output_places * conv.kernel**2 * conv.inputs * conv.outputs for conv in network.convolutions]
    layers += [inputs * outputs for inputs, outputs in itertools.pairwise(network.widths)]
    layers = [count * share for count, share in itertools.zip_longest(layers, shares, fillvalue=1)]
    forward = sum(layers)
    backward = 2 * forward - layers[0]  # the input needs no gradient
    on_next_states = 2 if config.kind.double else 1
    acting = config.update_every * (2 if config.twins else 1)
    measuring = (
        sum(layers[: len(network.convolutions)]) if config.batch_norm and (config.twins or config.target_update) else 0
    )
    return 2 * (config.batch_size * ((1 + on_next_states) * forward + measuring + backward) + acting * forward)
