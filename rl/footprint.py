"""An estimate of the memory that a trial needs, made before anything is allocated."""

import math

from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.replay.formats import row_format, stored_dtype, stored_shape

_PROCESS = 550 << 20  # Python with torch's CUDA build, numba and Ray
_TRAINER_SEED = 200 << 20  # a guess at what a user's own function adds to the libraries that its seeds share
_BOOKKEEPING = 20  # bytes for each slot of replay; its sum tree takes up to 32 more
_MOST_COMPONENTS = 2000  # assumed, where only the fit can tell; the paper's games keep at most 400 of 1,000 states


def trial_bytes(config: Config, seeds: int) -> int:
    if config.trainer:
        return _PROCESS + seeds * _TRAINER_SEED
    if not config.kind.learns:
        return _PROCESS
    game = describe(config)
    components = config.pca_components or min(config.pca_states // 2, _MOST_COMPONENTS)
    shape = stored_shape(config, game.shape, components)
    row = (game.one_hot or math.prod(shape)) * stored_dtype(config, game.dtype).itemsize + game.actions * game.masked
    # Pages that a short run never reaches are never committed. At worst each action ends an episode.
    slots = min(config.replay_size, 2 * config.total_steps)
    replay = slots * (row + _BOOKKEEPING + 32 * bool(config.priority))

    network = Architecture(config, shape, game.actions, row_format(config))
    weights = network.size * (7 if config.twins else 5)  # with gradients and moments
    maps = sum(
        c.height * c.width * c.inputs + c.output_places * (c.outputs + c.kernel**2) for c in network.convolutions
    )
    activations = 2 * max(config.batch_size, 128) * (sum(network.widths) + maps)
    training = seeds * (replay + 4 * (weights + activations))
    if not config.kind.uses_pca:
        return _PROCESS + training
    pixels = math.prod(game.shape)
    basis, fit = 3 * components * pixels, 4 * min(config.pca_states, pixels) * pixels  # floats, with working copies
    return _PROCESS + max(training + 4 * basis, 4 * fit)
