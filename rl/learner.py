"""Deep Q-learning for all the seeds of one configuration, in lockstep. The seeds share nothing but the clock."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl import archive, evaluation, schedules
from qsweep.rl.actor import Actor
from qsweep.rl.agents.agent import make_agent
from qsweep.rl.agents.exploration import EpsilonGreedy
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games
from qsweep.rl.log import Episode, Evaluation, Log, Metrics, Scalar
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.numerics import fast_numerics
from qsweep.rl.policy import Policy
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.ring import Batch
from qsweep.rl.replay.scaling import Scaling, reward_scales
from qsweep.rl.sampling import random_states
from qsweep.rl.streams import Purpose, Uniforms, generators, sequences

SAMPLE_STATES = 128
_LAST_TEST_FACTOR = 10  # the last test phase, which gives the score, may take this many times `eval_max_actions`
_LAST_TEST_EPISODES = 5  # and plays at least this many episodes


class Learner:
    def __init__(self, config: Config, seeds: Sequence[int], basis: Basis | None) -> None:
        self.config, self.seeds, self.basis = config, list(seeds), basis
        games = make_games(config, sequences(seeds, Purpose.GAME))
        self.encoder = Encoder(config, games.observations.shape[1:], basis)
        self.scaler = self.encoder.scaler(len(seeds), games.observations.dtype)
        self.actor = Actor(config, games, self.encoder, self.scaler, config.replay_size)
        self.architecture = Architecture(config, self.encoder.shape, games.actions, self.encoder.format)
        self.agent = make_agent(self.architecture, generators(seeds, Purpose.WEIGHTS))
        self.values = self.agent.values
        windows, masks = random_states(config, SAMPLE_STATES, config.history + 1, 0)
        self.samples, self.sample_masks = self.encoder.states(windows, len(seeds)), True if masks is None else masks.T
        self.uniforms = Uniforms(generators(seeds, Purpose.CHOICES))
        self.exploration = EpsilonGreedy(len(seeds), config.epsilon_hold)
        self.log_every = max(100, config.total_updates // 1000)
        self.updates = self.actions = 0
        self.owed = 0  # updates that are due before the next action
        self.diverged: list[int | None] = [None] * len(seeds)

    @property
    def position(self) -> int:
        return self.actions if self.config.steps else self.updates

    @property
    def playing(self) -> np.ndarray:
        return np.array([position is None for position in self.diverged])

    @property
    def done(self) -> bool:
        return self.position >= self.config.budget or None not in self.diverged

    def counts(self, i: int) -> tuple[int, int]:
        diverged = self.diverged[i]
        return (self.updates, self.actions) if diverged is None else self.config.counts_at(diverged)

    def advance(self, until: int, seconds: float = math.inf) -> list[Log]:
        """A position is reached once the updates that its action makes due are done, and its test phase too."""
        config, logs, deadline = self.config, [Log() for _ in self.seeds], time.monotonic() + seconds
        playing, budget, position = self.playing, config.budget, self.position
        with fast_numerics():
            while position < min(until, budget) and None in self.diverged:
                if not self.owed:
                    self._act(playing, logs)
                for _ in range(self.owed if config.steps else min(self.owed, 1)):
                    self._learn()
                    if self.updates % self.log_every == 0 and self.updates < config.total_updates:
                        self._measure(logs)
                        playing = self.playing
                if self.position > position:
                    position = self.position
                    if position == budget:
                        self._measure(logs)
                    if config.eval_every and (position == budget or position % config.eval_every == 0):
                        self._test(logs)
                if time.monotonic() >= deadline:
                    break
        return logs

    def _act(self, playing: np.ndarray, logs: list[Log]) -> None:
        config, actor, exploration = self.config, self.actor, self.exploration
        q, epsilon = self.agent.explore(actor.observer.current()), schedules.epsilon(config, self.actions)
        actions = exploration.choose(q, actor.games.masks, self.uniforms.take(1), epsilon, playing)
        self.actions += 1
        for seed, total, steps in actor.step(actions, exploration.explored if config.n_step_cut else None):
            exploration.release(seed)
            logs[seed].episodes.append(Episode(min(self.updates + 1, config.total_updates), total, steps, self.actions))
        if self.actions % config.update_every == 0:
            if self.actions >= max(config.batch_size, config.learning_starts):
                self.owed = config.updates_per_action
            else:
                self.uniforms.take(1 + config.batch_size)  # the stream moves on as if there had been an update

    def reward_scales(self) -> np.ndarray:
        """What each seed's rewards are divided by, and so what one unit of its Q-values is worth."""
        replay = self.actor.replay
        if not self.config.scale_rewards:
            return np.ones(len(self.seeds))
        return reward_scales(replay.reward_sizes, replay.largest_rewards)

    def _learn(self) -> None:
        config, replay = self.config, self.actor.replay
        coins, draws = self.uniforms.take(1)[:, 0], self.uniforms.take(config.batch_size)
        drawn = batch = replay.sample(draws, schedules.priority_beta(config, self.updates))
        if self.scaler:
            batch = Batch(self.scaler(drawn.states), self.scaler(drawn.next_states), *drawn[2:])
        if config.scale_rewards:
            batch.returns[0] /= self.reward_scales()[:, None, None]
        errors = self.agent.learn(batch, schedules.learning_rate(config, self.updates), coins)
        if config.priority:
            replay.prioritise(drawn, errors[:, 0])
        self.updates, self.owed = self.updates + 1, self.owed - 1
        if config.target_update and self.updates % config.target_update == 0:
            self.agent.update_target()

    def _measure(self, logs: list[Log]) -> None:
        """Log the loss and the sample Q, and retire each seed for which either is not a number."""
        losses = self.agent.take_loss((self.updates - 1) % self.log_every + 1)
        samples = self.scaler(self.samples) if self.scaler else self.samples
        sample_q = np.where(self.sample_masks, self.values(samples), -np.inf).max(1).mean(1, dtype=float)
        sample_q *= self.reward_scales()
        epsilon, lr = schedules.epsilon(self.config, self.actions), schedules.learning_rate(self.config, self.updates)
        scalars = self.agent.take_scalars()
        limits = self.actor.replay.largest_rewards / (1 - self.config.gamma)
        for seed in self.playing.nonzero()[0]:
            if math.isfinite(losses[seed] + sample_q[seed]):
                learnt = float(losses[seed]), float(sample_q[seed]), epsilon, lr
                running = float(self.actor.returns[seed]), int(self.actor.games.steps[seed])
                logs[seed].metrics.append(Metrics(self.updates, *learnt, self.actions, float(limits[seed]), *running))
                logs[seed].scalars += [
                    Scalar(self.updates, name, float(means[seed]), self.actions)
                    for name, means in scalars.items()
                    if math.isfinite(means[seed])
                ]
            else:
                self.diverged[seed] = self.position

    def _test(self, logs: list[Log]) -> None:
        """A test phase on games of its own, which leaves training as it would have been."""
        config = self.config
        randoms = generators(self.seeds, Purpose.TEST_CHOICES, self.position)
        with closing(make_games(config, sequences(self.seeds, Purpose.TEST_GAME, self.position))) as games:
            last = self.position == config.budget
            results = evaluation.score(
                Actor(config, games, self.encoder, self.scaler),
                self.values,
                config.eval_epsilon,
                randoms,
                self.playing,
                config.eval_episodes,
                config.eval_actions,
                max_actions=config.eval_max_actions * (_LAST_TEST_FACTOR if last else 1),
                min_episodes=_LAST_TEST_EPISODES if last else 1,
            )
        for log, episodes in zip(logs, results, strict=True):
            if episodes:
                log.evaluations.append(
                    Evaluation(self.updates, float(np.mean(episodes, 0)[0]), len(episodes), self.actions)
                )

    def save(self, file: BinaryIO) -> None:
        state = {
            "clock": (self.updates, self.actions, self.diverged),
            "owed": self.owed,
            "exploration": self.exploration.state(),
            "randoms": self.uniforms.state(),
            "agent": self.agent.state(),
            "actor": self.actor.state(),
        }
        archive.write(file, state, self.actor.replay.chunks())

    def load(self, file: BinaryIO) -> None:
        state, chunks = archive.read(file)
        self.updates, self.actions, self.diverged = state["clock"]
        self.owed = state.get("owed", 0)  # format 1 has neither of these
        self.exploration.restore(state.get("exploration", {}))
        self.uniforms.restore(state["randoms"])
        self.agent.restore(state["agent"])
        self.actor.restore(state["actor"], chunks)

    def policy(self, i: int) -> bytes | None:
        if self.diverged[i] is not None:
            return None
        observations = self.actor.games.observations
        scaling = Scaling(
            str(observations.dtype),
            self.scaler.terms[i].tolist() if self.scaler else None,
            float(self.reward_scales()[i]),
        )
        return Policy.pack(self.architecture, self.agent.policy_tensors(i), self.actor.games.info, self.basis, scaling)

    def close(self) -> None:
        self.actor.games.close()
