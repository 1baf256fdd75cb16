"""The Random model. Its position counts episodes, and it draws no frame."""

import math
import time
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from qsweep.rl import archive
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games
from qsweep.rl.games.interface import random_actions
from qsweep.rl.log import Episode, Log
from qsweep.rl.streams import Purpose, generators, sequences

_DRAWS = 256  # actions drawn at a time


class RandomPlayer:
    def __init__(self, config: Config, seeds: Sequence[int]) -> None:
        self.config, self.position = config, 0
        self.games = [make_games(config, [sequence], draw=False) for sequence in sequences(seeds, Purpose.GAME)]
        self.randoms = generators(seeds, Purpose.CHOICES)
        self.actions = [0] * len(seeds)
        self.diverged: list[int | None] = [None] * len(seeds)

    @property
    def done(self) -> bool:
        return self.position >= self.config.episodes

    def counts(self, i: int) -> tuple[int, int]:
        return self.position, self.actions[i]

    def advance(self, until: int, seconds: float = math.inf) -> list[Log]:
        logs, deadline = [Log() for _ in self.games], time.monotonic() + seconds
        while self.position < until and not self.done:
            self.position += 1
            for seed, log in enumerate(logs):
                log.episodes.append(Episode(self.position, *self._episode(seed), self.actions[seed]))
            if time.monotonic() >= deadline:
                break
        return logs

    def _episode(self, seed: int) -> tuple[float, int]:
        game, random, total = self.games[seed], self.randoms[seed], 0.0
        while True:
            for action in random.integers(game.actions, size=(_DRAWS, 1), dtype=np.int64):
                game.step(action if game.masks is None else random_actions(game, random))
                self.actions[seed] += 1
                total += float(game.scores[0])
                if game.over[0]:
                    steps = int(game.steps[0])
                    game.reset(0)
                    return total, steps

    def save(self, file: BinaryIO) -> None:
        seeds = [
            (game.state(), random.bit_generator.state) for game, random in zip(self.games, self.randoms, strict=True)
        ]
        archive.write(file, {"position": self.position, "actions": self.actions, "seeds": seeds})

    def load(self, file: BinaryIO) -> None:
        state, _ = archive.read(file)
        if "actions" not in state:  # format 1 did not count them, and playing again does
            self.advance(state["position"])
            return
        self.position, self.actions = state["position"], state["actions"]
        for game, random, (saved, stream) in zip(self.games, self.randoms, state["seeds"], strict=True):
            random.bit_generator.state = stream
            if not game.restore(saved):
                game.reset(0)

    def policy(self, i: int) -> bytes | None:
        return None

    def close(self) -> None:
        for game in self.games:
            game.close()
