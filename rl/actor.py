"""Each seed's game, feeding its replay."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.rl.config import Config
from qsweep.rl.games.interface import Games
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.formats import row_format
from qsweep.rl.replay.ring import BEGIN, IDLE, Replay


class Observer:
    """Observations in, states out. Without a `capacity` it holds just enough to act on."""

    def __init__(self, config: Config, encoder: Encoder, first: np.ndarray, capacity: int = 0) -> None:
        self.encoder, self.clips = encoder, config.clip_rewards
        self.replay = Replay(config, len(first), encoder.size, capacity or row_format(config).window + 1)
        self.previous = first.copy() if encoder.subtracts else None
        self.begin(np.ones(len(first), bool), first)

    def begin(self, which: np.ndarray, observations: np.ndarray) -> None:
        self.remember(observations)
        self.add(np.where(which, BEGIN, IDLE), np.zeros(len(which)), which, observations)

    def add(self, actions: np.ndarray, rewards: np.ndarray, terminal: np.ndarray, observations: np.ndarray) -> None:
        rows = self.encoder(observations, self.previous)
        self.replay.add(actions, rewards.clip(-1, 1) if self.clips else rewards, terminal, rows)
        self.remember(observations)

    def remember(self, observations: np.ndarray) -> None:
        if self.previous is not None:
            self.previous[...] = observations


class Actor:
    def __init__(self, config: Config, games: Games, encoder: Encoder, capacity: int = 0) -> None:
        self.games = games
        self.observer = Observer(config, encoder, games.observations, capacity)
        self.replay = self.observer.replay
        self.returns = np.zeros(len(games.observations))

    def step(self, actions: np.ndarray) -> Sequence[tuple[int, float, int]]:
        """The episodes that these actions ended, as (seed, return, steps). Their games start again."""
        games = self.games
        games.step(actions)
        self.returns += games.rewards
        self.observer.add(actions, games.rewards, games.terminal, games.observations)
        if not np.count_nonzero(games.over):
            return ()
        ended = [(i, float(self.returns[i]), int(games.steps[i])) for i in games.over.nonzero()[0].tolist()]
        self._restart(games.over.copy())
        return ended

    def _restart(self, which: np.ndarray) -> None:
        for i in which.nonzero()[0].tolist():
            self.games.reset(i)
            self.returns[i] = 0
        self.observer.begin(which, self.games.observations)

    def state(self) -> dict[str, Any]:
        return {"games": self.games.state(), "returns": self.returns, "replay": self.replay.state()}

    def restore(self, state: dict[str, Any], chunks: Iterator[np.ndarray]) -> None:
        self.replay.restore(state["replay"])
        for chunk in self.replay.chunks():
            chunk[...] = next(chunks)
        self.returns[:] = state["returns"]
        if self.games.restore(state["games"]):
            self.observer.remember(self.games.observations)
        else:
            self._restart(np.ones(len(self.returns), bool))
