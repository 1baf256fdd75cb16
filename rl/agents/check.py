"""Trying a user's network and loss once, on made-up transitions, before anything is trained."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from qsweep.rl.agents.autograd import TorchAgent
from qsweep.rl.agents.settings import LOSSES
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.modules import forked_generators
from qsweep.rl.replay.batches import Batch, States
from qsweep.rl.replay.formats import row_format, stored_shape

_COMPONENTS = 32  # assumed, where only the fit can tell


class _Watched(dict):
    """Parameters that remember which of them were read. A copy is the same object."""

    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__(params)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default

    def __iter__(self) -> Iterator[str]:
        self.read.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        self.read.update(self.keys())
        return super().items()

    def __deepcopy__(self, memo: Any) -> _Watched:
        return self


def check_agent(config: Config) -> list[str]:
    """Make one update on the CPU. Raises ValueError with the user's own line, and returns remarks for the user."""
    if config.network is None and config.loss in LOSSES:
        return []
    config = Config.from_settings(config.settings | {"device": "cpu"})
    config = config.model_copy(update={"params": (params := _Watched(config.params))})
    game, held, random = describe(config), row_format(config), np.random.default_rng(0)
    shape = stored_shape(config, game.shape, config.pca_components or _COMPONENTS)
    size = config.batch_size
    rows = (random.random((1, held.window + 2, math.prod(shape))) / held.unit).astype(held.dtype)
    states, next_states = (States(rows, random.integers(rows.shape[1], size=(1, size, held.window))) for _ in range(2))
    returns = np.ones((3, 1, 1, size), np.float32)
    returns[1, ..., 1:], returns[1, ..., 0] = config.gamma, 0
    batch = Batch(states, next_states, random.integers(game.actions, size=(1, 1, size)), returns)
    with forked_generators():
        agent = TorchAgent(Architecture(config, shape, game.actions, held), [random])
        agent.explore(States(rows, states.slots[:, :1].copy()))
        agent.learn(batch, config.lr, np.ones(1))
    agent.state()
    unread = [name for name in params.keys() if name not in params.read]  # noqa: SIM118  (iterating counts as reading)
    return [f"params.{name} was not read in a first update. Is it spelt as your code spells it?" for name in unread]
