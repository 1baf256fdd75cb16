"""The floating-point operations that a configuration needs when nothing is skipped."""

import itertools

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.observations import stored_shape


def operations(config: Config, components: int) -> int:
    """For one update of one seed and the actions before it: the network's products alone, zeros included."""
    layers = _products(config, components)
    forward = sum(layers)
    backward = 2 * forward - layers[0]  # the input needs no gradient
    on_next_states = 2 if config.kind.double else 1
    acting = config.update_every * (2 if config.twins else 1)
    return 2 * (config.batch_size * ((1 + on_next_states) * forward + backward) + acting * forward)


def _products(config: Config, components: int) -> list[int]:
    game = describe(config)
    network = Architecture(config, stored_shape(config, game.shape, components), game.actions)
    convolutions = [c.output_side**2 * c.kernel**2 * c.inputs * c.outputs for c in network.convolutions]
    return convolutions + [inputs * outputs for inputs, outputs in itertools.pairwise(network.widths)]
