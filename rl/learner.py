"""Deep Q-learning for all the seeds of one configuration, in lockstep. The seeds share nothing but the clock."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl import archive, evaluation, native, schedules
from qsweep.rl.actor import Actor
from qsweep.rl.agent import Agent, Values
from qsweep.rl.agents.exploration import choose
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games
from qsweep.rl.log import Episode, Evaluation, Log, Metrics
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.numerics import fast_numerics
from qsweep.rl.policy import Policy
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.sampling import random_windows
from qsweep.rl.streams import Purpose, generators, sequences

SAMPLE_STATES = 128


class Learner:
    def __init__(self, config: Config, seeds: Sequence[int], basis: Basis | None) -> None:
        self.config, self.seeds, self.basis = config, list(seeds), basis
        games = make_games(config, sequences(seeds, Purpose.GAME))
        self.encoder = Encoder(config, games.observations.shape[1:], basis)
        self.actor = Actor(config, games, self.encoder, config.replay_size)
        self.architecture = Architecture(config, self.encoder.shape, games.actions)
        self.agent = Agent(self.architecture, generators(seeds, Purpose.WEIGHTS))
        self.values = Values(self.architecture, self.agent.acting)
        self.sample_values = Values(self.architecture, self.agent.acting)
        self.samples = self.encoder.states(random_windows(config, SAMPLE_STATES, config.history + 1, 0), len(seeds))
        self.randoms = generators(seeds, Purpose.CHOICES)
        self.uniforms = np.empty((len(seeds), config.update_every + 1 + config.batch_size))  # actions, coin, batch
        self.log_every = max(100, config.updates // 1000)
        self.position = self.actions = 0
        self.diverged: list[int | None] = [None] * len(seeds)

    @property
    def playing(self) -> np.ndarray:
        return np.array([update is None for update in self.diverged])

    @property
    def done(self) -> bool:
        return self.position >= self.config.updates or None not in self.diverged

    def counts(self, i: int) -> tuple[int, int]:
        return self.position, self.actions

    def advance(self, until: int, seconds: float = math.inf) -> list[Log]:
        config, logs, deadline = self.config, [Log() for _ in self.seeds], time.monotonic() + seconds
        playing = self.playing
        with fast_numerics():
            while self.position < until and not self.done:
                for random, row in zip(self.randoms, self.uniforms, strict=True):
                    random.random(out=row)
                self._act(playing, logs)
                if self.actions >= max(config.batch_size, config.learning_starts):
                    self._learn()
                    last = self.position == config.updates
                    if last or self.position % self.log_every == 0:
                        self._measure(logs)
                        playing = self.playing
                    if config.eval_every and (last or self.position % config.eval_every == 0):
                        self._test(logs)
                if time.monotonic() >= deadline:
                    break
        return logs

    def _act(self, playing: np.ndarray, logs: list[Log]) -> None:
        for i in range(self.config.update_every):
            epsilon = schedules.epsilon(self.config, self.actions)
            actions = choose(self.values(self.actor.replay.current), self.uniforms[:, i].copy(), epsilon, playing)
            self.actions += 1
            for seed, total, steps in self.actor.step(actions):
                logs[seed].episodes.append(Episode(self.position + 1, total, steps, self.actions))

    def _learn(self) -> None:
        config, replay = self.config, self.actor.replay
        coins, draws = self.uniforms[:, config.update_every], self.uniforms[:, config.update_every + 1 :].copy()
        batch = replay.sample(draws, schedules.priority_beta(config, self.position))
        errors = self.agent.learn(batch, schedules.learning_rate(config, self.position), coins)
        if config.priority:
            replay.prioritise(batch, native.to_host(errors)[:, 0])
        self.position += 1
        if config.target_update and self.position % config.target_update == 0:
            self.agent.copy_to_target()

    def _measure(self, logs: list[Log]) -> None:
        """Log the loss and the sample Q, and retire each seed for which either is not a number."""
        losses = self.agent.take_loss((self.position - 1) % self.log_every + 1)
        sample_q = self.sample_values(self.samples).max(1).mean(1, dtype=float)
        epsilon, lr = schedules.epsilon(self.config, self.actions), schedules.learning_rate(self.config, self.position)
        limits = self.actor.replay.largest_rewards / (1 - self.config.gamma)
        for seed in self.playing.nonzero()[0]:
            if math.isfinite(losses[seed] + sample_q[seed]):
                learnt = float(losses[seed]), float(sample_q[seed]), epsilon, lr
                running = float(self.actor.returns[seed]), int(self.actor.games.steps[seed])
                logs[seed].metrics.append(Metrics(self.position, *learnt, self.actions, float(limits[seed]), *running))
            else:
                self.diverged[seed] = self.position

    def _test(self, logs: list[Log]) -> None:
        """A test phase on games of its own, which leaves training as it would have been."""
        config = self.config
        randoms = generators(self.seeds, Purpose.TEST_CHOICES, self.position)
        with closing(make_games(config, sequences(self.seeds, Purpose.TEST_GAME, self.position))) as games:
            actor, length = Actor(config, games, self.encoder), (config.eval_episodes, config.eval_actions)
            results = evaluation.score(actor, self.values, config.eval_epsilon, randoms, self.playing, *length)
        for log, episodes in zip(logs, results, strict=True):
            if episodes:
                log.evaluations.append(
                    Evaluation(self.position, float(np.mean(episodes, 0)[0]), len(episodes), self.actions)
                )

    def save(self, file: BinaryIO) -> None:
        state = {
            "clock": (self.position, self.actions, self.diverged),
            "randoms": [random.bit_generator.state for random in self.randoms],
            "agent": self.agent.state(),
            "actor": self.actor.state(),
        }
        archive.write(file, state, self.actor.replay.chunks())

    def load(self, file: BinaryIO) -> None:
        state, chunks = archive.read(file)
        self.position, self.actions, self.diverged = state["clock"]
        for random, saved in zip(self.randoms, state["randoms"], strict=True):
            random.bit_generator.state = saved
        self.agent.restore(state["agent"])
        self.actor.restore(state["actor"], chunks)

    def policy(self, i: int) -> bytes | None:
        if self.diverged[i] is not None:
            return None
        return Policy.pack(
            self.architecture, self.agent.acting[:, i], self.actor.games.observations.shape[1:], self.basis
        )

    def close(self) -> None:
        self.actor.games.close()
