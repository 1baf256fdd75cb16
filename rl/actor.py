"""Each seed's game, feeding its replay."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.rl.config import Config
from qsweep.rl.games.interface import Games
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.formats import stored_dtype
from qsweep.rl.replay.ring import BEGIN, IDLE, Replay, States
from qsweep.rl.replay.scaling import ObservationScaler


class Observer:
    """Observations in, states out. With no `capacity` it holds just enough to act on, and only reads `scaler`."""

    def __init__(
        self,
        config: Config,
        encoder: Encoder,
        scaler: ObservationScaler | None,
        first: np.ndarray,
        masks: np.ndarray | None = None,
        capacity: int = 0,
    ) -> None:
        self.encoder, self.scaler, self.clips, self.trains = encoder, scaler, config.clip_rewards, capacity > 0
        dtype, mask_size = stored_dtype(config, first.dtype), 0 if masks is None else masks.shape[1]
        self.replay = Replay(config, len(first), encoder.size, capacity or encoder.format.window + 1, dtype, mask_size)
        self.previous = first.copy() if encoder.subtracts else None
        self.begin(np.ones(len(first), bool), first, masks)

    def current(self) -> States:
        """The state that each seed has reached, as its network sees it."""
        return self.scaler(self.replay.current) if self.scaler else self.replay.current

    def begin(self, which: np.ndarray, observations: np.ndarray, masks: np.ndarray | None) -> None:
        self.remember(observations)
        self.add(np.where(which, BEGIN, IDLE), np.zeros(len(which)), which, observations, masks)

    def add(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminal: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray | None = None,
        cuts: np.ndarray | None = None,
    ) -> None:
        rows = self.encoder(observations, self.previous)
        self.replay.add(actions, rewards.clip(-1, 1) if self.clips else rewards, terminal, rows, masks, cuts)
        if self.scaler and self.trains:
            self.scaler.observe(actions, rows)
        self.remember(observations)

    def remember(self, observations: np.ndarray) -> None:
        if self.previous is not None:
            self.previous[...] = observations


class Actor:
    def __init__(
        self, config: Config, games: Games, encoder: Encoder, scaler: ObservationScaler | None, capacity: int = 0
    ) -> None:
        self.games = games
        self.observer = Observer(config, encoder, scaler, games.observations, games.masks, capacity)
        self.replay = self.observer.replay
        self.returns = np.zeros(len(games.observations))

    def step(self, actions: np.ndarray, cuts: np.ndarray | None = None) -> Sequence[tuple[int, float, int]]:
        """The episodes that these actions ended, as (seed, return, steps). Their games start again.

        `cuts` marks the actions before which an n-step return ends.
        """
        games = self.games
        games.step(actions)
        self.returns += games.scores
        self.observer.add(actions, games.rewards, games.terminal, games.observations, games.masks, cuts)
        if not np.count_nonzero(games.over):
            return ()
        ended = [(i, float(self.returns[i]), int(games.steps[i])) for i in games.over.nonzero()[0].tolist()]
        self._restart(games.over.copy())
        return ended

    def _restart(self, which: np.ndarray) -> None:
        for i in which.nonzero()[0].tolist():
            self.games.reset(i)
            self.returns[i] = 0
        self.observer.begin(which, self.games.observations, self.games.masks)

    def state(self) -> dict[str, Any]:
        state = {"games": self.games.state(), "returns": self.returns, "replay": self.replay.state()}
        return state | ({"scaler": self.observer.scaler.state()} if self.observer.scaler else {})

    def restore(self, state: dict[str, Any], chunks: Iterator[np.ndarray]) -> None:
        self.replay.restore(state["replay"], chunks)
        self.returns[:] = state["returns"]
        if self.observer.scaler:
            self.observer.scaler.restore(state["scaler"])
        if self.games.restore(state["games"]):
            self.observer.remember(self.games.observations)
        else:
            self._restart(np.ones(len(self.returns), bool))
