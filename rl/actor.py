"""Each seed's game, played by its network and feeding its replay."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qsweep.rl.agents.exploration import EpsilonGreedy
from qsweep.rl.config import Config
from qsweep.rl.games.interface import Games
from qsweep.rl.games.shared import SharedGames, shared
from qsweep.rl.native.pointers import at, copy
from qsweep.rl.native.structs import (
    Bools1,
    Bools2,
    Bytes2,
    Doubles1,
    Doubles2,
    Floats2,
    Floats3,
    Ints1,
    MaybeNone,
    Struct,
    callback,
    compiled,
)
from qsweep.rl.networks.values import Values, ValueWriter, writer_of
from qsweep.rl.replay.batches import States
from qsweep.rl.replay.encoders import Encoder, find_ones
from qsweep.rl.replay.formats import stored_dtype
from qsweep.rl.replay.projector import Projector
from qsweep.rl.replay.ring import BEGIN, IDLE, Replay
from qsweep.rl.replay.scaling import ObservationScaler
from qsweep.rl.streams import Uniforms


class Observer(Struct):
    """Observations in, states out. With no `capacity` it holds just enough to act on, and only reads `scaler`.

    Whoever observes writes into `observations` and `masks`, which hold an episode's start at first.
    """

    replay: Replay
    scaler: ObservationScaler | None
    masks: Bools2 | MaybeNone
    trains: bool
    _shown: Bytes2  # the bytes of `observations`
    _previous: Bytes2 | MaybeNone  # and of those before them, if the encoder subtracts
    _rows: Bytes2  # and of their form in replay
    _codes: Floats2  # the same, if compiled code writes it
    _one_hot: Floats2 | MaybeNone  # `observations`, if they are one-hot codes
    _projector: Projector | None
    _encodes: bool
    _scaled: States
    _starts: Ints1
    _no_rewards: Doubles1

    def __init__(
        self,
        config: Config,
        encoder: Encoder,
        scaler: ObservationScaler | None,
        observations: np.ndarray,
        masks: np.ndarray | None = None,
        capacity: int = 0,
    ) -> None:
        self.encoder, self.scaler, self.trains = encoder, scaler, capacity > 0
        self.observations, self.masks, seeds = observations, masks, len(observations)
        dtype, mask_size = stored_dtype(config, observations.dtype), 0 if masks is None else masks.shape[1]
        capacity = capacity or encoder.format.window + 1
        self.replay = Replay(config, seeds, encoder.size, capacity, dtype, mask_size, encoder.classes)
        self._shown = self._rows = observations.reshape(seeds, -1).view(np.uint8)
        self._previous = self._shown.copy() if encoder.subtracts else None
        self._encodes, self._projector = bool(encoder.project or encoder.classes), None
        if self._encodes:
            self._encoded = np.zeros((seeds, encoder.size), dtype)
            self._rows = self._encoded.view(np.uint8)
        if self._rows.shape[1] != self.replay.current.bytes.shape[2]:
            raise ValueError(f"{config.env} gives observations of shape {observations.shape[1:]}, not {encoder.shape}")
        if isinstance(encoder.project, Projector) and not encoder.rebuild:
            self._projector, self._codes = encoder.project, self._encoded
        if encoder.classes:
            self._one_hot, self._codes = observations, self._encoded
        if scaler:
            self._scaled = scaler.room_for(self.replay.current)
        self._starts, self._no_rewards = np.zeros(seeds, np.int64), np.zeros(seeds)
        self.begin(np.ones(seeds, bool))

    @compiled
    def current(self) -> States:
        """The state that each seed has reached, as its network sees it."""
        if not self.scaler:
            return self.replay.current
        self.scaler.scale(self.replay.current, self._scaled)
        return self._scaled

    @compiled
    def begin(self, which: Bools1) -> None:
        for seed in range(len(which)):
            self._starts[seed] = BEGIN if which[seed] else IDLE
        self.remember()
        self.add(self._starts, self._no_rewards, which, which)

    @compiled
    def add(self, actions: Ints1, rewards: Doubles1, terminal: Bools1, cuts: Bools1) -> None:
        """As `Replay.add`."""
        if self._projector:
            self._projector.project(self._shown, self._previous, actions, self._codes)
        elif self._one_hot.size:
            find_ones(self._one_hot, self._codes)
        elif self._encodes:
            self._encode()
        self.replay.add(actions, rewards, terminal, self._rows, self.masks, cuts)
        if self.trains and self.scaler:
            self.scaler.observe(actions, self.replay.current)
        self.remember()

    @callback
    def _encode(self) -> None:
        previous = None if self._previous is None else self._previous.reshape(self.observations.shape)
        self._encoded[...] = self.encoder(self.observations, previous)

    @compiled
    def remember(self) -> None:
        copy(at(self._shown, 0), at(self._previous, 0), self._previous.size)


class Actor(Struct):
    """It plays by `values`, and explores by `randoms`. Given the `capacity` of a replay, it plays to train."""

    observer: Observer
    exploration: EpsilonGreedy
    uniforms: Uniforms
    playing: Bools1  # the other seeds' games stand still
    returns: Doubles1  # of the episodes under way
    ended: Bools1  # the episodes that the last actions ended
    totals: Doubles1  # their returns
    lengths: Ints1  # and their steps
    _games: SharedGames
    _values: ValueWriter
    _q: Floats3
    _draws: Doubles2
    _cuts: Bools1

    def __init__(
        self,
        config: Config,
        games: Games,
        encoder: Encoder,
        scaler: ObservationScaler | None,
        values: Values,
        randoms: Sequence[np.random.Generator],
        capacity: int = 0,
    ) -> None:
        self.games, self._games, self._values, seeds = games, shared(games), writer_of(values), len(randoms)
        self.observer = Observer(config, encoder, scaler, games.observations, games.masks, capacity)
        self.replay = self.observer.replay
        self.exploration = EpsilonGreedy(seeds, config.epsilon_hold if capacity else 1)
        self.uniforms, self.playing, self.returns = Uniforms(randoms), np.ones(seeds, bool), np.zeros(seeds)
        self.ended, self.totals, self.lengths = np.zeros(seeds, bool), np.zeros(seeds), np.zeros(seeds, np.int64)
        self._q, self._draws = np.zeros((seeds, games.actions, 1), np.float32), np.zeros((seeds, 1))
        self._cuts = self.exploration.explored if config.n_step_cut else np.zeros(seeds, bool)

    @compiled
    def act(self, epsilon: float) -> bool:
        """Take one action for each seed that is playing. Returns whether an episode ended."""
        self._values.write(self.observer.current(), self._q)
        self.uniforms.fill(self._draws)
        self.exploration.choose(self._q, self._games.masks, self._draws, epsilon, self.playing)
        return self.step(self.exploration.actions)

    @compiled
    def play(self, epsilon: float, most: int) -> int:
        """Act until an episode ends, or `most` times. Returns how often."""
        taken = 1
        while not self.act(epsilon) and taken < most:
            taken += 1
        return taken

    @compiled
    def step(self, actions: Ints1) -> bool:
        """Returns whether these actions ended an episode. Its game starts again."""
        games, any_ended = self._games, False
        games.step(actions)
        self.observer.add(actions, games.rewards, games.terminal, self._cuts)
        for seed in range(len(actions)):
            self.returns[seed] += games.scores[seed]
            self.ended[seed] = games.over[seed]
            if games.over[seed]:
                self.totals[seed], self.lengths[seed], any_ended = self.returns[seed], games.steps[seed], True
                self.exploration.release(seed)
        if any_ended:
            self._restart(self.ended)
        return any_ended

    @compiled
    def _restart(self, which: Bools1) -> None:
        for seed in range(len(which)):
            if which[seed]:
                self._games.reset(seed)
                self.returns[seed] = 0
        self.observer.begin(which)

    def state(self) -> dict[str, Any]:
        state = {"games": self.games.state(), "returns": self.returns, "replay": self.replay.state()}
        return state | ({"scaler": self.observer.scaler.state()} if self.observer.scaler else {})

    def restore(self, state: dict[str, Any], chunks: Iterator[np.ndarray]) -> None:
        self.replay.restore(state["replay"], chunks)
        self.returns[:] = state["returns"]
        if self.observer.scaler:
            self.observer.scaler.restore(state["scaler"])
        if self.games.restore(state["games"]):
            self.observer.remember()
        else:
            self._restart(np.ones(len(self.returns), bool))
