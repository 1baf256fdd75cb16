"""What the learner adds to a Python game's own step and to the network's arithmetic, under the default recipe."""

import time
from collections.abc import Callable, Sequence
from timeit import timeit
from unittest import mock

import numpy as np

from benchmarks.machine import hardware, print_table
from qsweep.rl.agents.compiled import CompiledAgent
from qsweep.rl.config import Config
from qsweep.rl.games.catalog import describe
from qsweep.rl.games.gymnasium.registry import make_env
from qsweep.rl.learner import Learner
from qsweep.rl.native.structs import Doubles1, Floats3, compiled
from qsweep.rl.networks.architecture import Architecture
from qsweep.rl.networks.values import ValueWriter
from qsweep.rl.replay.batches import Batch, States

GAMES = ("LunarLander-v3", "FrozenLake-v1", "Taxi-v4", "MinAtar/Breakout-v1")
_ACTIONS, _ROUNDS = 2000, 15


class _NoValues(ValueWriter):
    @compiled
    def write(self, states: States, q: Floats3) -> None:
        pass


class _NoNetwork(CompiledAgent):
    """It neither values nor learns. So acting, replay, sampling, scaling and the game are all that is left."""

    def __init__(self, architecture: Architecture, randoms: Sequence[np.random.Generator]) -> None:
        super().__init__(architecture, randoms)
        self.explore = _NoValues(self.values)

    @compiled
    def update(self, batch: Batch, lr: float, coins: Doubles1, errors: Floats3) -> None:
        pass


def _bare(config: Config) -> Callable[[], None]:
    """Random legal actions, in the game without gymnasium's wrappers. It is seeded only once."""
    game, info = make_env(config).unwrapped, describe(config)
    draws, (_, extras), steps = np.random.default_rng(0).random(_ACTIONS).tolist(), game.reset(seed=0), 0
    actions, choices = [int(draw * info.actions) for draw in draws], {}

    def play() -> None:
        nonlocal extras, steps
        for draw, action in zip(draws, actions, strict=True):
            if info.masked:
                key = extras["action_mask"].tobytes()
                legal = choices.get(key) or choices.setdefault(key, extras["action_mask"].nonzero()[0].tolist())
                action = legal[int(draw * len(legal))]
            _, _, terminal, cut, extras = game.step(action)
            steps += 1
            if terminal or cut or steps == info.limit:
                (_, extras), steps = game.reset(), 0

    return play


def _player(learner: Learner) -> Callable[[], object]:
    learner.advance(5000)
    return lambda: learner.advance(learner.position + _ACTIONS)


def _row(env: str) -> list[str]:
    random = {"epsilon_start": 1, "epsilon_end": 1, "epsilon_hold": 1, "eval_every": 0}
    config = Config(recipe="modern", env=env, **random)
    with mock.patch("qsweep.rl.learner.make_agent", _NoNetwork):
        plays = [_bare(config), _player(Learner(config, [0], None))]
    plays.append(_player(Learner(config, [0], None)))
    rounds = [[timeit(play, timer=time.process_time, number=1) for play in plays] for _ in range(_ROUNDS)]
    own, without, whole = np.array(rounds).T / _ACTIONS * 1e6
    return [env, *(f"{np.median(times):.1f}" for times in (own, without - own, whole - without, whole))]


def added(games: Sequence[str]) -> None:
    print_table(["Game", "Its own step", "Added", "The network", "In all"], map(_row, games or GAMES))
    print(hardware("gymnasium"), f"CPU µs for an action of one seed, played at random; medians of {_ROUNDS} rounds.")
