"""Deep Q-learning for all the seeds of one configuration, in lockstep. The seeds share nothing but the clock.

The loop is compiled, for every game and network. Those that are written in Python are called from it.
"""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO

import numpy as np

from qsweep.pca.basis import Basis
from qsweep.rl import archive, evaluation
from qsweep.rl.actor import Actor
from qsweep.rl.agents.agent import make_agent
from qsweep.rl.agents.stack import Agent
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import make_games
from qsweep.rl.log import Episode, Evaluation, Log, Metrics, Scalar
from qsweep.rl.native.clock import nanoseconds
from qsweep.rl.native.structs import Doubles1, Doubles2, Floats3, Struct, callback, compiled
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.numerics import fast_numerics
from qsweep.rl.policy import Policy
from qsweep.rl.replay.batches import Batch
from qsweep.rl.replay.encoders import Encoder
from qsweep.rl.replay.scaling import ObservationScaler, Scaling, reward_scale
from qsweep.rl.sampling import random_states
from qsweep.rl.schedules import Schedules
from qsweep.rl.streams import Purpose, generators, sequences

SAMPLE_STATES = 128
_LOOK_SECONDS = 0.001  # how long the loop may keep the interpreter waiting
_LAST_TEST_FACTOR = 10  # the last test phase, which gives the score, may take this many times `eval_max_actions`
_LAST_TEST_EPISODES = 5  # and plays at least this many episodes


class Learner(Struct):
    actor: Actor
    agent: Agent
    scaler: ObservationScaler | None
    schedules: Schedules
    updates: int
    actions: int
    owed: int  # updates that are due before the next action
    live: bool  # a seed has not diverged
    _counts_steps: bool
    _budget: int
    _first_update: int
    _update_every: int
    _updates_per_action: int
    _target_update: int
    _eval_every: int
    _log_every: int
    _next_look: int  # when the interpreter is next due, in nanoseconds
    _scales_rewards: bool
    _coins: Doubles1
    _draws: Doubles2
    _drawn: Batch
    _batch: Batch  # as the network sees it
    _errors: Floats3

    def __init__(self, config: Config, seeds: Sequence[int], basis: Basis | None) -> None:
        self.config, self.seeds, self.basis, count = config, list(seeds), basis, len(seeds)
        games = make_games(config, sequences(seeds, Purpose.GAME))
        self.encoder = Encoder(config, games.observations.shape[1:], basis, games.info.one_hot)
        self.scaler = scaler = self.encoder.scaler(count, games.observations.dtype)
        self.architecture = Architecture(config, self.encoder.shape, games.actions, self.encoder.format)
        self.agent = make_agent(self.architecture, generators(seeds, Purpose.WEIGHTS))
        self.values, randoms = self.agent.values, generators(seeds, Purpose.CHOICES)
        self.actor = Actor(config, games, self.encoder, scaler, self.agent.explore, randoms, config.replay_size)
        windows, masks = random_states(config, SAMPLE_STATES, config.history + 1, 0)
        self.samples, self.sample_masks = self.encoder.states(windows, count), None if masks is None else masks.T
        self._scaled_samples = scaler.room_for(self.samples) if scaler else self.samples
        self.schedules, self.live = Schedules(config), True
        self.diverged: list[int | None] = [None] * count

        self._counts_steps, self._budget, self._first_update = bool(config.steps), config.budget, config.first_update
        self._update_every, self._updates_per_action = config.update_every, config.updates_per_action
        self._target_update, self._eval_every = config.target_update, config.eval_every
        self._log_every, self._scales_rewards = max(100, config.total_updates // 1000), config.scale_rewards
        self._coins, self._draws = np.zeros(count), np.zeros((count, config.batch_size))
        self._drawn = drawn = self.actor.replay.empty_batch(config.batch_size)
        self._batch = drawn.of(scaler.room_for(drawn.states), scaler.room_for(drawn.next_states)) if scaler else drawn
        self._errors = np.zeros((count, 1, config.batch_size), np.float32)

    @property
    def position(self) -> int:
        return self._position()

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
        self._logs, self._deadline = [Log() for _ in self.seeds], time.monotonic() + seconds
        self._is_late()
        self._retire()
        with fast_numerics():
            self._run(min(until, self._budget))
        return self._logs

    @compiled
    def _run(self, until: int) -> None:
        position = self._position()
        while position < until and self.live:
            if not self.owed:
                self._act()
            for _ in range(self.owed if self._counts_steps else min(self.owed, 1)):
                self._learn()
                if self.updates % self._log_every == 0 and self.updates < self.schedules.total_updates:
                    self._measure()
            if self._position() > position:
                position = self._position()
                if position == self._budget:
                    self._measure()
                if self._eval_every and (position == self._budget or position % self._eval_every == 0):
                    self._test()
            if nanoseconds() >= self._next_look and self._is_late():
                break

    @compiled
    def _position(self) -> int:
        return self.actions if self._counts_steps else self.updates

    @compiled
    def _act(self) -> None:
        actor = self.actor
        any_ended = actor.act(self.schedules.epsilon(self.actions))
        self.actions += 1
        for seed in range(len(actor.ended) if any_ended else 0):
            if actor.ended[seed]:
                update = min(self.updates + 1, self.schedules.total_updates)
                self._log_episode(seed, update, actor.totals[seed], actor.lengths[seed], self.actions)
        if self.actions % self._update_every == 0:
            if self.actions >= self._first_update:
                self.owed = self._updates_per_action
            else:
                self._draw()  # the stream moves on as if there had been an update

    @compiled
    def _draw(self) -> None:
        for seed in range(len(self._coins)):
            self._coins[seed] = self.actor.uniforms.next(seed)
        self.actor.uniforms.fill(self._draws)

    @compiled
    def _learn(self) -> None:
        replay, drawn, batch = self.actor.observer.replay, self._drawn, self._batch
        self._draw()
        replay.sample_into(drawn, self._draws, self.schedules.priority_beta(self.updates))
        if self.scaler:
            self.scaler.scale(drawn.states, batch.states)
            self.scaler.scale(drawn.next_states, batch.next_states)
        for seed in range(len(self._coins) if self._scales_rewards else 0):
            returns, scale = batch.returns[0, seed, 0], self.reward_scale(seed)
            for i in range(len(returns)):
                returns[i] /= scale
        self.agent.update(batch, self.schedules.learning_rate(self.updates), self._coins, self._errors)
        if replay.priority:
            replay.prioritise(drawn, self._errors)
        self.updates, self.owed = self.updates + 1, self.owed - 1
        if self._target_update and self.updates % self._target_update == 0:
            self.agent.update_target()

    @compiled
    def reward_scale(self, seed: int) -> float:
        """What a seed's rewards are divided by, and so what one unit of its Q-values is worth."""
        sizes, largest = self.actor.observer.replay.reward_sizes, self.actor.observer.replay.largest_rewards
        return reward_scale(sizes[seed, 0], sizes[seed, 1], largest[seed]) if self._scales_rewards else 1.0

    @callback
    def _is_late(self) -> bool:
        """The interpreter also handles signals here, and lets other threads run."""
        left = self._deadline - time.monotonic()
        self._next_look = nanoseconds() + int(min(left, _LOOK_SECONDS) * 1e9)
        return left <= 0

    @callback
    def _log_episode(self, seed: int, update: int, total: float, length: int, step: int) -> None:
        self._logs[seed].episodes.append(Episode(update, total, length, step))

    @callback
    def _measure(self) -> None:
        """Log the loss and the sample Q, and retire each seed for which either is not a number."""
        actor, updates, actions = self.actor, self.updates, self.actions
        losses = self.agent.take_loss((updates - 1) % self._log_every + 1).tolist()
        if self.scaler:
            self.scaler.scale(self.samples, self._scaled_samples)
        q = self.values(self._scaled_samples)
        best = (q if self.sample_masks is None else np.where(self.sample_masks, q, -np.inf)).max(1)
        sums, scalars = best.sum(1, dtype=float).tolist(), self.agent.take_scalars()
        scheduled = self.schedules.epsilon(actions), self.schedules.learning_rate(updates)
        for seed in actor.playing.nonzero()[0].tolist():
            loss, sample_q, log = losses[seed], sums[seed] / SAMPLE_STATES * self.reward_scale(seed), self._logs[seed]
            if math.isfinite(loss + sample_q):
                limit = float(actor.replay.largest_rewards[seed] / (1 - self.config.gamma))
                running = float(actor.returns[seed]), int(actor.games.steps[seed])
                log.metrics.append(Metrics(updates, loss, sample_q, *scheduled, actions, limit, *running))
                log.scalars += [
                    Scalar(updates, name, float(means[seed]), actions)
                    for name, means in scalars.items()
                    if math.isfinite(means[seed])
                ]
            else:
                self.diverged[seed] = self.position
                self._retire()

    def _retire(self) -> None:
        self.actor.playing[:], self.live = self.playing, None in self.diverged

    @callback
    def _test(self) -> None:
        """A test phase on games of its own, which leaves training as it would have been."""
        config = self.config
        randoms = generators(self.seeds, Purpose.TEST_CHOICES, self.position)
        with closing(make_games(config, sequences(self.seeds, Purpose.TEST_GAME, self.position))) as games:
            last = self.position == config.budget
            actor = Actor(config, games, self.encoder, self.scaler, self.values, randoms)
            actor.playing[:] = self.playing
            results = evaluation.score(
                actor,
                config.eval_epsilon,
                config.eval_episodes,
                config.eval_actions,
                max_actions=config.eval_max_actions * (_LAST_TEST_FACTOR if last else 1),
                min_episodes=_LAST_TEST_EPISODES if last else 1,
            )
        for log, episodes in zip(self._logs, results, strict=True):
            if episodes:
                log.evaluations.append(
                    Evaluation(self.updates, float(np.mean(episodes, 0)[0]), len(episodes), self.actions)
                )

    def save(self, file: BinaryIO) -> None:
        state = {
            "clock": (self.updates, self.actions, self.diverged),
            "owed": self.owed,
            "exploration": self.actor.exploration.state(),
            "randoms": self.actor.uniforms.state(),
            "agent": self.agent.state(),
            "actor": self.actor.state(),
        }
        archive.write(file, state, self.actor.replay.chunks())

    def load(self, file: BinaryIO) -> None:
        state, chunks = archive.read(file)
        self.updates, self.actions, self.diverged = state["clock"]
        self.owed = state.get("owed", 0)  # format 1 has neither of these
        self.actor.exploration.restore(state.get("exploration", {}))
        self.actor.uniforms.restore(state["randoms"])
        self.agent.restore(state["agent"])
        self.actor.restore(state["actor"], chunks)

    def policy(self, i: int) -> bytes | None:
        if self.diverged[i] is not None:
            return None
        observations = self.actor.games.observations
        scaling = Scaling(
            str(observations.dtype),
            self.scaler.terms[i].tolist() if self.scaler else None,
            self.reward_scale(i),
        )
        return Policy.pack(self.architecture, self.agent.policy_tensors(i), self.actor.games.info, self.basis, scaling)

    def close(self) -> None:
        self.actor.games.close()
